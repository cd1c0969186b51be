#!/usr/bin/env python3
"""Times search by `manhattan` and `hamming` on each route, and counts wrong answers among a few queries.

A time is the median wall time of a warm call for the 10 nearest, with random rows and queries on the device.
On the CPU, Faiss is timed too if it is installed.
"""

import argparse
import importlib
import importlib.util
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import nearcode

K = 10
CHECKED = 4


def _milliseconds(call: Callable[[], object]) -> float:
    call()
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.05:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def _true_ids(rows: Tensor, query: Tensor) -> Tensor:
    if rows.dtype == torch.uint8:
        differing = rows ^ query
        keys = torch.stack([(differing >> bit & 1).sum(1) for bit in range(8)]).sum(0)
    else:
        keys = (rows.double() - query).abs().sum(1)
    return keys.argsort(stable=True)[:K]


def _faiss(rows: Tensor, queries: Tensor, threads: int) -> float:
    faiss = importlib.import_module("faiss")
    faiss.omp_set_num_threads(threads)
    if rows.dtype == torch.uint8:
        index = faiss.IndexBinaryFlat(8 * rows.shape[1])
    else:
        index = faiss.IndexFlat(rows.shape[1], faiss.METRIC_L1)
    index.add(rows.numpy())
    return _milliseconds(partial(index.search, queries.numpy(), K))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--queries", type=int, default=10_000)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--routes", type=lambda text: text.split(","), default=["auto"])
    arguments = parser.parse_args()
    torch.manual_seed(0)
    count = arguments.rows + arguments.queries
    shapes: list[tuple[Any, int]] = [
        ("hamming", 8),
        ("hamming", 32),
        ("hamming", 128),
        ("manhattan", 128),
    ]
    for metric, dimension in shapes:
        values = torch.randn(count, dimension, device=arguments.device)
        if metric == "hamming":
            values = torch.randint_like(values, 256, dtype=torch.uint8)
        rows, queries = values[: arguments.rows], values[arguments.rows :]
        truth = torch.stack([_true_ids(rows, query) for query in queries[:CHECKED]])
        cells = []
        for route in arguments.routes:
            index = nearcode.Index(rows, metric, arguments.device, threads=arguments.threads, route=route)
            wrong = int((index.search(queries, K)[1][:CHECKED] != truth).any(1).sum())
            cells.append(f"{route} {_milliseconds(partial(index.search, queries, K)):.3g} ms ({wrong} wrong)")
        if not rows.is_cuda and importlib.util.find_spec("faiss"):
            cells.append(f"Faiss {_faiss(rows, queries, arguments.threads):.3g} ms")
        print(f"{metric} in {dimension} columns:", ", ".join(cells))


if __name__ == "__main__":
    main()
