"""Judges answers by exhaustive float64 search, in PyTorch, on the device that holds the data.

A matrix product with a margin for its rounding finds every row that could be as near as the farthest one
answered. Those rows get their keys in the arithmetic of kernels/distance.hpp, bit for bit, so ties and
near-ties are decided with no tolerance. A key is a distance before any root; smaller is nearer.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

_PARTIAL_SUMS = 8


def _ordered_sum(left: Tensor, right: Tensor) -> Tensor:
    """The sum of products along each row, in the library's order."""
    sums = left.new_zeros(len(left), _PARTIAL_SUMS)
    for ours, theirs in zip(left.split(_PARTIAL_SUMS, 1), right.split(_PARTIAL_SUMS, 1), strict=True):
        sums[:, : ours.shape[1]].addcmul_(ours, theirs)
    while sums.shape[1] > 1:
        sums = torch.add(*sums.chunk(2, 1))
    return sums[:, 0]


def _root(values: Tensor) -> Tensor:
    """PyTorch's square root is not correctly rounded on the CPU."""
    return values.sqrt() if values.is_cuda else torch.from_numpy(np.sqrt(values.numpy()))


class Judge:
    def __init__(self, base: Tensor, metric: str) -> None:
        self._base, self._metric = base, metric
        # The most elements in one working array.
        self._room = (
            torch.cuda.get_device_properties(base.device).total_memory // 256 if base.is_cuda else 2**21
        )
        near_one = base.new_full((3, _PARTIAL_SUMS), 1 + 2**-30, dtype=torch.float64)
        if not torch.addcmul(-near_one * near_one, near_one, near_one).all():
            raise RuntimeError("the check needs a fused multiply-add, and this PyTorch's addcmul is not one")

    def count_wrong(self, queries: Tensor, ids: Tensor, distances: Tensor | None = None) -> int:
        """How many queries have a wrong answer.

        With `distances`, the answer is held to nearcode's contract: ids in the order of (key, id), and every
        bit of each distance. Without, as for peers, it is wrong only if it leaves out a strictly nearer row.
        """
        count, k = ids.shape
        wrong = ((ids < 0) | (ids >= len(self._base))).any(1)
        ids = ids.long().clamp(0, len(self._base) - 1)
        owners = torch.arange(count, device=ids.device).repeat_interleave(k)
        keys = self._keys(queries, owners, ids.flatten()).view(count, k)
        bar = keys.amax(1)
        if distances is None:
            wrong |= (ids.sort().values.diff() == 0).any(1)
            last_id, expected = torch.full_like(ids[:, 0], -1), (keys < bar[:, None]).sum(1)
        else:
            rises = (keys.diff() > 0) | ((keys.diff() == 0) & (ids.diff() > 0))
            wrong |= ~rises.all(1) | (distances != self._distances(keys).to(distances.dtype)).any(1)
            last_id, expected = ids[:, -1], torch.full_like(ids[:, 0], k)
        ahead = torch.zeros_like(expected)
        for owners, rows in self._contenders(queries, bar):
            keys, bars = self._keys(queries, owners, rows), bar[owners]
            ahead.index_add_(0, owners, ((keys < bars) | ((keys == bars) & (rows <= last_id[owners]))).long())
        return int((wrong | (ahead != expected)).sum())

    def _distances(self, keys: Tensor) -> Tensor:
        if self._metric == "euclidean":
            return _root(keys)
        return -keys if self._metric == "inner_product" else keys

    def _keys(self, queries: Tensor, owners: Tensor, rows: Tensor) -> Tensor:
        """The key of each pair of a query and a row."""
        step = max(1, self._room // self._base.shape[1])
        parts = zip(owners.split(step), rows.split(step), strict=True)
        return torch.cat([self._key(queries[some].double(), self._base[ids].double()) for some, ids in parts])

    def _key(self, left: Tensor, right: Tensor) -> Tensor:
        if self._metric == "inner_product":
            return -_ordered_sum(left, right)
        if self._metric == "cosine":
            squares = _ordered_sum(left, left) * _ordered_sum(right, right)
            return torch.where(squares > 0, 1 - _ordered_sum(left, right) / _root(squares), 1).clamp(0, 2)
        difference = left.sub_(right)
        return _ordered_sum(difference, difference)

    def _contenders(self, queries: Tensor, bar: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Pairs of a query and a row, which include all whose key is at most the query's bar."""
        dimension = self._base.shape[1]
        # Twice the worst relative error of the product here and of the key together.
        margin = (dimension + 16) * 2**-50
        rows_at_once = min(len(self._base), max(1, self._room // max(dimension, min(len(queries), 2048))))
        queries_at_once = max(1, self._room // max(dimension, rows_at_once))
        for first_row in range(0, len(self._base), rows_at_once):
            rows = self._base[first_row : first_row + rows_at_once].double()
            for first in range(0, len(queries), queries_at_once):
                part = slice(first, first + queries_at_once)
                pairs = self._may_reach(queries[part].double(), rows, bar[part, None], margin).nonzero()
                yield pairs[:, 0] + first, pairs[:, 1] + first_row

    def _may_reach(self, queries: Tensor, rows: Tensor, bar: Tensor, margin: float) -> Tensor:
        if self._metric == "cosine":
            return normalize(queries, eps=1e-300) @ normalize(rows, eps=1e-300).T >= 1 - bar - margin
        if self._metric == "inner_product":
            slack = margin * queries.norm(dim=1, keepdim=True) * rows.norm(dim=1).max()
            return queries @ rows.T >= -bar - slack
        scores = torch.addmm((1 - margin) * rows.square().sum(1), queries, rows.T, alpha=-2)
        return scores <= bar - (1 - margin) * queries.square().sum(1, keepdim=True)
