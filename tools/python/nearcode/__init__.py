"""Exact nearest-neighbour search on NVIDIA GPUs and CPUs."""

from nearcode._contexts import clear_cache
from nearcode._core import DeviceInfo, Pass, Report
from nearcode._core import version as __version__
from nearcode._search import Index, devices, explain, search

__all__ = [
    "DeviceInfo",
    "Index",
    "Pass",
    "Report",
    "__version__",
    "clear_cache",
    "devices",
    "explain",
    "search",
]
