"""nearcode for ann-benchmarks. Copy this folder to ann_benchmarks/algorithms/nearcode in its checkout."""

from typing import Any

import numpy as np
from ann_benchmarks.algorithms.base.module import BaseANN
from numpy.typing import NDArray

import nearcode

_METRICS: dict[str, Any] = {"euclidean": "sqeuclidean", "angular": "cosine", "hamming": "hamming"}


def _without_padding(ids: NDArray[np.int64]) -> NDArray[np.int64]:
    """The runner would score -1 as the last row."""
    return ids[ids >= 0]


class Nearcode(BaseANN):  # type: ignore[misc]
    def __init__(self, metric: str, device: str) -> None:
        if metric not in _METRICS:
            raise ValueError(f"metric is '{metric}'; expected one of {', '.join(_METRICS)}")
        self._metric = _METRICS[metric]
        self._device = device
        self.name = f"nearcode({device})"

    def _packed(self, vectors: NDArray[Any]) -> NDArray[Any]:
        """The runner gives a column for each bit."""
        return np.packbits(vectors != 0, axis=-1) if self._metric == "hamming" else vectors

    def fit(self, rows: NDArray[Any]) -> None:
        self._index = nearcode.Index(self._packed(rows), self._metric, self._device)

    def set_query_arguments(self) -> None:
        """Exact search has nothing to tune."""

    def query(self, vector: NDArray[Any], k: int) -> NDArray[np.int64]:
        return _without_padding(self._index.search(self._packed(vector), k)[1])

    def batch_query(self, vectors: NDArray[Any], k: int) -> None:
        self._ids = self._index.search(self._packed(vectors), k)[1]

    def get_batch_results(self) -> list[NDArray[np.int64]]:
        return [_without_padding(ids) for ids in self._ids]
