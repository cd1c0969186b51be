"""k-means."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from nearcode import _core
from nearcode._contexts import context_for
from nearcode._frameworks import common_stream, framework_of
from nearcode._scalars import _flag, _seed, _within
from nearcode._search import Array


@dataclasses.dataclass(frozen=True, eq=False)
class KMeans:
    """What `kmeans` found. For a batch each field has a first axis of problems.

    Attributes:
        centroids: (k, dimension), of the rows' framework and on their device; float64 if the rows are, and
            otherwise float32.
        labels: the nearest centroid of each row.
        inertia: the weighted sum of the rows' squared, or cosine, distances from their centroids.
        used: how many centroids are nearest to some row of positive weight.
    """

    centroids: Array
    labels: Array
    inertia: Any
    used: Any


def kmeans(
    rows: Array,
    k: int,
    *,
    seed: int = 0,
    method: Literal["auto", "lloyd", "minibatch"] = "auto",
    iterations: int | None = None,
    initial: Array | None = None,
    weights: Array | None = None,
    spherical: bool = False,
    revive: bool = True,
    labels: bool = True,
    progress: Callable[[float], object] | None = None,
    device: str = "auto",
    memory: int | str | None = None,
    threads: int = 0,
) -> KMeans:
    """Finds `k` centroids. A seed gives the same bits on every device, thread count and memory budget.

    Args:
        rows: (n, dimension), or (problems, n, dimension) for a batch. They need not fit in `memory`.
        method: `auto` takes mini-batches if there are rows enough for them.
        iterations: the most passes over the rows; by default what suits the size.
        initial: centroids to start from, shaped as the result. By default they are drawn from the rows.
        weights: (n,), each 0 or more.
        spherical: cluster directions, with centroids of length 1 and cosine distances.
        revive: move centroids that are empty, or of little use, into the clusters that gain most.
        labels: if false, the last pass over the rows is saved, and every field but the centroids is None.
        progress: called with the share of the work that is done. An exception from it stops the training.
    """
    context = context_for(device, threads, memory)
    seed = _seed(seed)
    labels = _flag("labels", labels)
    passes = -1 if iterations is None else _within("iterations", iterations, 0, _core.max_rows)
    if progress is not None and not callable(progress):
        raise TypeError(f"progress is {progress!r}; expected a function of the share that is done")
    framework = framework_of(rows)
    rows = framework.accept(rows, "rows")
    if rows.ndim not in (2, 3):
        raise ValueError(
            f"the shape of the rows is {tuple(rows.shape)}; "
            "expected (n, dimension) or (problems, n, dimension)"
        )
    *batch, count, dimension = rows.shape
    # Before they size the arrays.
    k = _within("k", k, 1, _core.max_rows // max([1, *batch]))
    _within("the number of rows", count, 1, _core.max_rows)

    stream = framework.stream(rows)
    given: list[object] = []
    for name, data, shape in (
        ("initial centroids", initial, (*batch, k, dimension)),
        ("weights", weights, (count,)),
    ):
        if data is None:
            given.append(None)
            continue
        own = framework_of(data)
        array = own.accept(data, name)
        if tuple(array.shape) != shape:
            raise ValueError(f"the shape of the {name} is {tuple(array.shape)}; expected {shape}")
        given.append(own.export(array[:, None] if array.ndim == 1 else array))
        stream = common_stream(own, array, stream)

    dtype = "float64" if str(rows.dtype).endswith("float64") else "float32"
    centroids = framework.empty(rows, (*batch, k, dimension), dtype)
    ids = framework.empty(rows, (*batch, count), "int64") if labels else None
    fits = _core.kmeans(
        context,
        framework.export(rows),
        framework.export(centroids),
        None if ids is None else framework.export(ids),
        given[0],
        given[1],
        seed,
        str(method),
        passes,
        _flag("spherical", spherical),
        _flag("revive", revive),
        progress,
        stream or 0,
    )
    if ids is None:
        return KMeans(centroids, None, None, None)
    if not batch:
        return KMeans(centroids, framework.native_ids(ids), *fits[0])
    inertia = np.array([fit[0] for fit in fits], np.float64)
    return KMeans(centroids, framework.native_ids(ids), inertia, np.array([fit[1] for fit in fits], np.int64))
