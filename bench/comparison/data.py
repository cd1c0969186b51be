"""Makes the rows and the queries of a case, as float32 tensors on its device."""

import functools
import math
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from comparison import sift
from comparison.cases import Case

Pair = tuple[Tensor, Tensor]


class Draws:
    """Seeded random tensors on one device."""

    def __init__(self, device: str, seed: int) -> None:
        self._where = {"device": device, "generator": torch.Generator(device).manual_seed(seed)}

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, **self._where)

    def below(self, end: int, count: int) -> Tensor:
        return torch.randint(end, (count,), **self._where)

    def order(self, count: int) -> Tensor:
        return torch.randperm(count, **self._where)


def _gauss(draws: Draws, rows: int, queries: int, dimension: int) -> Pair:
    """Independent normal values, with no structure to exploit."""
    return draws.normal(rows, dimension), draws.normal(queries, dimension)


def _embed(draws: Draws, rows: int, queries: int, dimension: int) -> Pair:
    """Like text embeddings: unit length, 1,000 topics, a variance of 1/i along axis i, and a shared mean."""
    axes = torch.linalg.qr(draws.normal(dimension, dimension)).Q
    spread = torch.arange(1, dimension + 1, dtype=torch.float32, device=axes.device).pow(-0.5)
    topics = draws.normal(1000, dimension)
    mean = draws.normal(dimension) * spread.norm() / math.sqrt(dimension) / 2

    def vectors(count: int) -> Tensor:
        points = topics[draws.below(len(topics), count)]
        points = points.add_(draws.normal(count, dimension)).mul_(spread) @ axes
        points += mean
        return points.div_(points.norm(dim=1, keepdim=True))

    return vectors(rows), vectors(queries)


def _embed_bytes(draws: Draws, rows: int, queries: int, dimension: int) -> Pair:
    """The same, rounded to whole numbers from 0 to 255."""
    base, asked = _embed(draws, rows, queries, dimension)
    gain = 127 / base.abs().max()
    for vectors in (base, asked):
        vectors.mul_(gain).add_(128).round_().clamp_(0, 255)
    return base, asked


RECIPES = {"gauss": _gauss, "embed": _embed, "embed_bytes": _embed_bytes}


def _sift(cache: Path, device: str, rows: int, queries: int, dimension: int) -> Pair:
    """The first rows and queries. Past 128 dimensions, each vector runs on into those that follow it."""

    def fit(descriptors: sift.Bytes, count: int) -> Tensor:
        vectors = torch.from_numpy(descriptors[:count]).to(device)
        joined = torch.cat([vectors.roll(-shift, 0) for shift in range(math.ceil(dimension / 128))], 1)
        return joined[:, :dimension].float().contiguous()

    base, asked = sift.load(cache)
    return fit(base, rows), fit(asked, queries)


def _scale_every(step: int, factor: float) -> Callable[[Draws, Tensor, Tensor], Pair]:
    def twist(draws: Draws, base: Tensor, queries: Tensor) -> Pair:
        base = base.clone()
        base[min(step, len(base)) // 2 :: step] *= factor
        return base, queries

    return twist


def _copies(draws: Draws, base: Tensor, queries: Tensor) -> Pair:
    """Every query equals a row that makes up a twentieth of the base."""
    base = base.clone()
    base[draws.order(len(base))[: len(base) // 20]] = queries[0]
    return base, queries[0].repeat(len(queries), 1)


def _hidden_cluster(draws: Draws, base: Tensor, queries: Tensor) -> Pair:
    """The queries are near a cluster that is one short run of rows, which a strided sample steps over."""
    base = base.clone()
    away = 10 * base.norm(dim=1).mean() / math.sqrt(base.shape[1])
    first = len(base) // 2 + 1009 % (len(base) // 4)
    base[first : first + len(base) // 400] += away
    return base, queries + away


def _far_clusters(draws: Draws, base: Tensor, queries: Tensor) -> Pair:
    """100 clusters, about 100 row lengths apart."""
    dimension = base.shape[1]
    centres = draws.normal(100, dimension) * (100 * base.norm(dim=1).mean() / math.sqrt(2 * dimension))
    return base + centres[draws.below(100, len(base))], queries + centres[draws.below(100, len(queries))]


TWISTS: dict[str, Callable[[Draws, Tensor, Tensor], Pair]] = {
    "sorted": lambda _, base, queries: (base[base[:, base.var(0).argmax()].argsort()], queries),
    "shuffled": lambda draws, base, queries: (base[draws.order(len(base))], queries),
    "outliers": _scale_every(10_000, 1e3),
    "identical": lambda _, base, queries: (base[0].repeat(len(base), 1), queries),
    "copies": _copies,
    "hidden-cluster": _hidden_cluster,
    "queries-1e6": lambda _, base, queries: (base, queries * 1e6),
    "queries-1e15": lambda _, base, queries: (base, queries * 1e15),
    "long-row": _scale_every(2**31, 1e6),
    "far-clusters": _far_clusters,
}


@functools.lru_cache(maxsize=1)  # neighbouring cases often share it
def _plain(data: str, rows: int, queries: int, dimension: int, device: str, cache: Path) -> Pair:
    if data == "sift":
        return _sift(cache, device, rows, queries, dimension)
    return RECIPES[data](Draws(device, seed=0), rows, queries, dimension)


def make(case: Case, cache: Path) -> Pair:
    base, queries = _plain(case.data, case.rows, case.queries, case.dimension, case.device, cache)
    return TWISTS[case.twist](Draws(case.device, seed=1), base, queries) if case.twist else (base, queries)
