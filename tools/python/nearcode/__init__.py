"""Exact nearest-neighbour search on NVIDIA GPUs and CPUs."""

from nearcode._assign import assign
from nearcode._codecs import Codec, train_codec
from nearcode._contexts import clear_cache
from nearcode._core import DeviceInfo, Pass, Report
from nearcode._core import version as __version__
from nearcode._files import read, read_batches, write
from nearcode._index import Index, Tuning
from nearcode._kmeans import KMeans, kmeans
from nearcode._matrices import least_squares, pairwise
from nearcode._saved import load
from nearcode._search import devices, explain, search, search_self

__all__ = [
    "Codec",
    "DeviceInfo",
    "Index",
    "KMeans",
    "Pass",
    "Report",
    "Tuning",
    "__version__",
    "assign",
    "clear_cache",
    "devices",
    "explain",
    "kmeans",
    "least_squares",
    "load",
    "pairwise",
    "read",
    "read_batches",
    "search",
    "search_self",
    "train_codec",
    "write",
]
