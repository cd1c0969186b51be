"""Exact search with no index to keep, and what it shares with an index."""

import functools
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from nearcode import _core
from nearcode._contexts import context_for
from nearcode._frameworks import Framework, common_stream, framework_of
from nearcode._scalars import _sized, _within

# An array of NumPy, PyTorch, CuPy or JAX, a list, or an Arrow column. They share no static type.
Array: TypeAlias = Any
Metric: TypeAlias = Literal["sqeuclidean", "euclidean", "cosine", "inner_product", "manhattan", "hamming"]
DistanceType: TypeAlias = Literal["float32", "float64"]


def search(
    rows: Array,
    queries: Array,
    k: int = 10,
    metric: Metric = "sqeuclidean",
    device: str = "auto",
    *,
    memory: int | str | None = None,
    threads: int = 0,
    distance_type: DistanceType = "float32",
) -> tuple[Array, Array]:
    """One search with no index to keep. The arguments and results are those of `Index` and its `search`."""
    context = context_for(device, threads, memory)
    of_rows, of_queries = framework_of(rows), framework_of(queries)
    rows, queries = of_rows.accept(rows, "base"), of_queries.accept(queries, "queries")
    stream = common_stream(of_rows, rows, of_queries.stream(queries))
    call = functools.partial(_core.search, context, of_rows.export(rows), str(metric))
    return _run(call, of_queries, queries, k, distance_type, stream)[:2]


def search_self(
    rows: Array,
    k: int = 10,
    metric: Metric = "sqeuclidean",
    device: str = "auto",
    *,
    memory: int | str | None = None,
    threads: int = 0,
    distance_type: DistanceType = "float32",
) -> tuple[Array, Array]:
    """The `k` nearest other rows of each row. A row is left out by its id, so its duplicates are found."""
    context = context_for(device, threads, memory)
    framework = framework_of(rows)
    rows = framework.accept(rows, "base")
    _check_row_count(rows)
    call = functools.partial(_core.search_self, context, str(metric))
    return _run(call, framework, rows, k, distance_type, framework.stream(rows))[:2]


def explain(
    rows: int,
    dimension: int,
    queries: int,
    k: int = 10,
    metric: Metric = "sqeuclidean",
    device: str = "auto",
    *,
    threads: int = 0,
    route: str = "auto",
    precision: str = "auto",
) -> str:
    """The device and the passes that a search of this shape from host memory would take, a line each."""
    options = _core.IndexOptions(str(metric), False, str(route), str(precision))
    context = context_for(device, threads, None)
    shape = {"rows": rows, "dimension": dimension, "queries": queries, "k": k}
    return _core.explain(context, options, *(_sized(name, count, 64) for name, count in shape.items()))


def devices() -> list[_core.DeviceInfo]:
    """The CPU, then every usable GPU."""
    return _core.devices()


def _check_row_count(base: Array) -> None:
    """C++ refuses it too, but only after the count has sized an array."""
    if base.ndim == 2 and base.shape[0] > _core.max_rows:
        raise ValueError(f"the base has {base.shape[0]} rows; an index holds at most {_core.max_rows}")


def _check_distance_type(distance_type: DistanceType) -> None:
    if distance_type not in ("float32", "float64"):
        raise ValueError(f"distance_type is {distance_type!r}; expected 'float32' or 'float64'")


def _run(
    call: Callable[[object, int, object, object, int], _core.Report],
    framework: Framework,
    queries: Array,
    k: int,
    distance_type: DistanceType,
    stream: int | None,
) -> tuple[Array, Array, _core.Report]:
    """Makes the arrays for the results, and has `call` fill them."""
    k = _within("k", k, 1, _core.max_rows)  # before it sizes an array
    _check_distance_type(distance_type)
    shape = (queries.shape[0], k) if queries.ndim == 2 else (k,)
    distances, ids = framework.empty_results(queries, shape, distance_type == "float64")
    export = framework.export
    report = call(export(queries), k, export(distances), export(ids), stream or 0)
    return distances, framework.native_ids(ids), report
