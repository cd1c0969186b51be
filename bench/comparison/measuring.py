"""Times and checks every engine on one case."""

import statistics
import time
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from comparison import data
from comparison.cases import Case
from comparison.checking import Judge
from comparison.engines import BUILDERS, Search
from comparison.settings import Settings

T = TypeVar("T")


def measure(case: Case, settings: Settings) -> dict[str, dict[str, Any]]:
    """The figures of each engine that can run the case, or its error."""
    torch.set_num_threads(settings.threads)
    base, queries = data.make(case, settings.cache)
    figures = {}
    for engine in settings.engines:
        try:
            if found := _measure_engine(engine, case, base, queries, settings):
                figures[engine] = found
        except Exception as error:
            figures[engine] = {"error": f"{type(error).__name__}: {error}"}
            if base.is_cuda and not _gpu_works():
                raise
    return figures


def _gpu_works() -> bool:
    """After a kernel has faulted, every CUDA call of the process fails."""
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


def _timed(call: Callable[[], T], on_gpu: bool) -> tuple[float, T]:
    """The wall time in milliseconds until the device is idle again, and the call's result."""
    start = time.perf_counter()
    result = call()
    if on_gpu:
        torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - start), result


def _warm_calls(search: Search, on_gpu: bool, seconds: float) -> tuple[list[float], tuple[Any, ...]]:
    """At least five calls, or as many as fit in ten times `seconds`, and the last one's answer."""
    times: list[float] = []
    spent = 0.0
    while True:
        milliseconds, answer = _timed(search, on_gpu)
        times.append(milliseconds)
        spent += milliseconds / 1e3
        if spent >= (seconds if len(times) >= 5 else 10 * seconds):
            return times, answer


def _measure_engine(
    engine: str, case: Case, base: Tensor, queries: Tensor, settings: Settings
) -> dict[str, Any] | None:
    if case.budget_share is not None and engine != "nearcode":
        return None  # the peers take no budget
    on_gpu = base.is_cuda
    rows = base if case.budget_share is None else base.cpu()
    given = queries.cpu().numpy() if case.from_host or not on_gpu else queries
    if on_gpu:
        torch.cuda.empty_cache()  # what PyTorch keeps, other allocators cannot have

    def build() -> Search | None:
        return BUILDERS[engine](case, rows, given, settings)

    _timed(build, on_gpu)  # loads the engine and its kernels
    build_ms, search = _timed(build, on_gpu)
    if search is None:
        return None
    first_ms = _timed(search, on_gpu)[0]
    times, answer = _warm_calls(search, on_gpu, settings.seconds)
    figures: dict[str, Any] = {
        "ms": statistics.median(times),
        "least_ms": min(times),
        "calls": len(times),
        "first_call_ms": first_ms,
        "build_ms": build_ms,
    }
    if engine == "nearcode":
        passes = answer[2].passes
        figures["passes"] = [
            {"route": p.route, "precision": p.precision, "queries": p.queries} for p in passes
        ]
    return figures | _check(engine == "nearcode", case, base, queries, answer, settings)


def _check(
    exactly: bool, case: Case, base: Tensor, queries: Tensor, answer: tuple[Any, ...], settings: Settings
) -> dict[str, int]:
    count = min(
        limit for limit in (case.queries, case.most_checked, settings.most_checked) if limit is not None
    )
    if count == 0:
        return {"checked": 0, "wrong": 0}
    spread = torch.arange(count, device=base.device) * (case.queries - 1) // max(1, count - 1)
    ids = torch.as_tensor(answer[1]).to(base.device)[spread]
    distances = torch.as_tensor(answer[0]).to(base.device)[spread] if exactly else None
    return {"checked": count, "wrong": Judge(base, case.metric).count_wrong(queries[spread], ids, distances)}
