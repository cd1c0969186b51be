#!/usr/bin/env python3
"""Trains codecs beside Faiss's, and reports their times and their error on rows that they have not seen.

    bench/quantizing.py TRAINING HELD_OUT pq32 opq16 rq8 sq8 [--device cuda] [--threads N]

With --recall it compares plain and score-aware training instead: the training rows, scaled to length 1 unless
--keep-lengths is given, are encoded and searched by inner product for the held-out ones.
"""

import argparse
import importlib
import statistics
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

import nearcode

T = TypeVar("T")
Rows = NDArray[np.float32]


def _timed(call: Callable[[], T], arguments: argparse.Namespace) -> tuple[float, T]:
    """The median milliseconds of repeated calls, and the last result. One thread's time is its CPU time."""
    clock = time.process_time if (arguments.threads, arguments.device) == (1, "cpu") else time.perf_counter
    times: list[float] = []
    while not times or sum(times) < arguments.seconds:
        start = clock()
        result = call()
        times.append(clock() - start)
    return 1e3 * statistics.median(times), result


def _error(restored: Rows, rows: Rows) -> float:
    return float(np.square(restored - rows, dtype=np.float64).sum(1).mean())


def _ours(spec: str, training: Rows, held_out: Rows, arguments: argparse.Namespace) -> list[float]:
    where = {"device": arguments.device, "threads": arguments.threads}
    rows: Any = training
    if arguments.device != "cpu":
        rows = importlib.import_module("torch").from_numpy(training).to(arguments.device)
        nearcode.train_codec(rows[:1000], spec, **where)  # loads the kernels
    train_ms, codec = _timed(lambda: nearcode.train_codec(rows, spec, **where), arguments)
    timed_rows = rows if arguments.encode_training else held_out
    encode_ms = _timed(lambda: codec.encode(timed_rows, **where), arguments)[0]
    return [train_ms, encode_ms, _error(codec.decode(codec.encode(held_out)), held_out)]


def _faiss(spec: str, training: Rows, held_out: Rows, arguments: argparse.Namespace) -> list[float]:
    """Its defaults, less the polysemous reordering, which takes long and changes no error."""
    faiss = importlib.import_module("faiss")
    faiss.omp_set_num_threads(arguments.threads or nearcode.devices()[0].processors)
    kind = spec.partition("q")[0]
    books, _, bits = spec.partition("q")[2].partition("x")
    product = f"PQ{books}x{bits or 8}np"
    name = {"p": product, "op": f"OPQ{books},{product}", "r": f"RQ{books}x{bits or 8}", "s": f"SQ{books}"}[
        kind
    ]

    def train() -> Any:
        index = faiss.index_factory(training.shape[1], name)
        index.train(training)
        return index

    timed_rows = training if arguments.encode_training else held_out
    train_ms, index = _timed(train, arguments)
    encode_ms = _timed(lambda: index.sa_encode(timed_rows), arguments)[0]
    if kind == "r":  # it can also search its beam with tables
        index.rq.use_beam_LUT = 1
        index.rq.compute_codebook_tables()
        tabled_ms = _timed(lambda: index.sa_encode(timed_rows), arguments)[0]
        encode_ms = min(encode_ms, tabled_ms)
    return [train_ms, encode_ms, _error(index.sa_decode(index.sa_encode(held_out)), held_out)]


def _compare(training: Rows, held_out: Rows, arguments: argparse.Namespace) -> None:
    print("| codec | library | training, ms | encoding, ms | error |\n|---|---|---|---|---|")
    for spec in arguments.specs:
        for library in arguments.libraries.split(","):
            figures = {"nearcode": _ours, "faiss": _faiss}[library](spec, training, held_out, arguments)
            print("| {} | {} | {:.2f} | {:.2f} | {:.6g} |".format(spec, library, *figures), flush=True)


def _recall(base: Rows, queries: Rows, arguments: argparse.Namespace) -> None:
    if not arguments.keep_lengths:
        base = base / np.maximum(np.linalg.norm(base, axis=1, keepdims=True), np.float32(1e-30))
    where = {"device": arguments.device, "threads": arguments.threads}
    truth = nearcode.search(base, queries, 10, "inner_product", **where)[1]
    print("| codec | parallel weight | recall of the top 10 |\n|---|---|---|")
    for spec in arguments.specs:
        for weight in (1, *(arguments.weights or [None])):
            codec = nearcode.train_codec(base, spec, metric="inner_product", parallel_weight=weight, **where)
            restored = codec.decode(codec.encode(base, **where), **where)
            found = nearcode.search(restored, queries, 10, "inner_product", **where)[1]
            recall = (found[:, :, None] == truth[:, None, :]).sum() / truth.size
            print(f"| {spec} | {codec.parallel_weight:g} | {recall:.4f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("training", help="a vector file")
    parser.add_argument("held_out", help="a vector file")
    parser.add_argument("specs", nargs="+")
    parser.add_argument("--device", default="cpu", help="for nearcode, with the rows in its memory")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--libraries", default="nearcode,faiss")
    parser.add_argument("--every", type=int, default=1, help="take only every Nth training row")
    parser.add_argument("--encode-training", action="store_true", help="time that, not the held-out rows")
    parser.add_argument("--seconds", type=float, default=0.5, help="how long to repeat each call")
    parser.add_argument("--recall", action="store_true")
    parser.add_argument("--keep-lengths", action="store_true")
    parser.add_argument("--weights", type=float, nargs="+", help="in place of the default parallel weight")
    arguments = parser.parse_args()
    training = nearcode.read(arguments.training)[:: arguments.every].astype(np.float32)
    held_out = nearcode.read(arguments.held_out).astype(np.float32)
    (_recall if arguments.recall else _compare)(training, held_out, arguments)


if __name__ == "__main__":
    main()
