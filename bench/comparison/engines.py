"""nearcode and its peers behind one signature.

An engine builds its index of `base` and returns a call that searches `queries`, or None if it has no way to
run the case. `queries` is a NumPy array when they are in host memory, and otherwise a tensor.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

import nearcode
from comparison.cases import Case
from comparison.settings import Settings

# Returns the distances and the ids; nearcode adds its report.
Search = Callable[[], tuple[Any, ...]]


def _nearcode(case: Case, base: Tensor, queries: Any, settings: Settings) -> Search:
    metric: Any = case.metric
    index = nearcode.Index(
        base,
        metric,
        case.device,
        memory=None if case.budget_share is None else int(case.budget_share * base.nbytes),
        threads=settings.threads,
        route=settings.route,
        precision=settings.precision,
    )
    return functools.partial(index.search_with_report, queries, case.k)


@functools.cache
def _faiss_resources() -> Any:
    import faiss

    return faiss.StandardGpuResources()


def _faiss(case: Case, base: Tensor, queries: Any, settings: Settings) -> Search | None:
    import faiss
    import faiss.contrib.torch_utils  # lets indexes take tensors

    if case.device == "cuda" and (not hasattr(faiss, "GpuIndexFlat") or case.k > 2048):
        return None
    faiss.omp_set_num_threads(settings.threads)
    metric = faiss.METRIC_INNER_PRODUCT if case.metric in ("cosine", "inner_product") else faiss.METRIC_L2
    index: Any
    if case.device == "cuda":
        index = faiss.GpuIndexFlat(_faiss_resources(), case.dimension, metric)
    else:
        index = faiss.IndexFlat(case.dimension, metric)
    index.add(normalize(base) if case.metric == "cosine" else base)
    return lambda: index.search(queries, case.k)


def _with_transfers(case: Case, queries: Any, search: Callable[[Tensor], tuple[Any, ...]]) -> Search:
    """For peers that take and give device memory alone."""
    if case.device == "cuda" and not case.from_host:
        return lambda: search(queries)
    return lambda: tuple(part.cpu() for part in search(torch.as_tensor(queries).to(case.device)))


def _cuvs(case: Case, base: Tensor, queries: Any, settings: Settings) -> Search | None:
    if case.device != "cuda":
        return None
    from cuvs.neighbors import brute_force

    index = brute_force.build(base, metric=case.metric)

    def search(batch: Tensor) -> tuple[Tensor, Tensor]:
        distances = batch.new_empty(len(batch), case.k)
        ids = batch.new_empty(len(batch), case.k, dtype=torch.int64)
        brute_force.search(index, batch, case.k, neighbors=ids, distances=distances)
        return distances, ids

    return _with_transfers(case, queries, search)


def _flashlib(dtype: Any, case: Case, base: Tensor, queries: Any, settings: Settings) -> Search | None:
    """It is given data that is already of `dtype`. For codebooks it has a quicker call, with no distances."""
    if case.device != "cuda" or case.metric not in ("sqeuclidean", "euclidean") or case.k > 128:
        return None
    from flashlib.primitives.kmeans import euclid_assign_triton
    from flashlib.primitives.knn import flash_knn

    rows = base.to(dtype)
    queries = torch.as_tensor(queries).to(dtype)
    if case.k > 1 or case.queries < case.rows or case.dimension < 16:
        return _with_transfers(case, queries, lambda batch: flash_knn(batch, rows, case.k))
    squares = rows.float().square().sum(1)[None]
    no_distances = torch.empty(0)
    return _with_transfers(
        case,
        queries,
        lambda batch: (no_distances, euclid_assign_triton(batch[None], rows[None], c_sq=squares).T),
    )


def _torch(case: Case, base: Tensor, queries: Any, settings: Settings) -> Search:
    """A float32 matrix product of at most 4 GiB at a time (256 MiB on the CPU), then a selection."""
    rows = normalize(base) if case.metric == "cosine" else base
    squares = (
        rows.square().sum(1) if case.metric in ("sqeuclidean", "euclidean") else rows.new_zeros(len(rows))
    )
    step = max(1, (2**30 if base.is_cuda else 2**26) // len(rows))

    def nearest(batch: Tensor) -> tuple[Any, ...]:
        scores = torch.addmm(squares, batch, rows.T, alpha=-2)
        return tuple(scores.min(1, keepdim=True) if case.k == 1 else scores.topk(case.k, largest=False))

    def search(batch: Tensor) -> tuple[Any, ...]:
        if len(batch) <= step:
            return nearest(batch)
        return tuple(map(torch.cat, zip(*map(nearest, batch.split(step)), strict=True)))

    return _with_transfers(case, queries, search)


BUILDERS: dict[str, Callable[[Case, Tensor, Any, Settings], Search | None]] = {
    "nearcode": _nearcode,
    "faiss": _faiss,
    "cuvs": _cuvs,
    "flashlib32": functools.partial(_flashlib, torch.float32),
    "flashlib16": functools.partial(_flashlib, torch.float16),
    "torch": _torch,
}
