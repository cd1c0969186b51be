#!/usr/bin/env python3
"""Reports the time that Python adds to a search: the wall time of a call, less the part spent in C++.

It counts reading the queries, finding the stream, and making and freeing the two arrays of results.
"""

import importlib
import importlib.util
import statistics
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import nearcode


def _arrays(values: Any) -> Iterator[tuple[str, Any]]:
    has_gpu = len(nearcode.devices()) > 1
    yield "NumPy", values
    if importlib.util.find_spec("torch"):
        tensor = importlib.import_module("torch").from_numpy(values)
        yield "PyTorch, CPU", tensor
        if has_gpu:
            yield "PyTorch, CUDA", tensor.cuda()
    if has_gpu and importlib.util.find_spec("cupy"):
        yield "CuPy", importlib.import_module("cupy").asarray(values)


def _microseconds(vectors: Any, device: str) -> tuple[float, float]:
    """The medians of the time in C++ and of the time around it."""
    index = nearcode.Index(vectors, device=device, threads=1)
    queries = vectors[:4]
    inside, around = [], []
    for _ in range(3000):
        start = time.perf_counter()
        seconds = index.search_with_report(queries, 10)[2].seconds
        around.append(time.perf_counter() - start - seconds)
        inside.append(seconds)
    return 1e6 * statistics.median(inside), 1e6 * statistics.median(around)


def main() -> None:
    print("| arrays | C++, microseconds | Python adds |\n|---|---|---|")
    for name, vectors in _arrays(np.random.default_rng(0).standard_normal((256, 64), np.float32)):
        inside, around = _microseconds(vectors, "cuda" if "cuda" in str(vectors.device).lower() else "cpu")
        print(f"| {name} | {inside:.1f} | {around:.1f} |", flush=True)


if __name__ == "__main__":
    main()
