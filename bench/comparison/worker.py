"""Measures cases in a child process, so that a crash, a hang or a faulted GPU costs one row and no more."""

import faulthandler
import multiprocessing
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from comparison.cases import Case
from comparison.settings import Settings

Figures = dict[str, dict[str, Any]]


def _in_child(case: Case, settings: Settings, timeout: float) -> Figures:
    from comparison.measuring import measure  # PyTorch loads in the child alone

    faulthandler.enable()
    faulthandler.dump_traceback_later(timeout, exit=True)
    try:
        return measure(case, settings)
    finally:
        faulthandler.cancel_dump_traceback_later()


def measure_all(cases: Iterable[Case], settings: Settings, timeout: float) -> Iterator[tuple[Case, Figures]]:
    remaining = list(cases)
    while remaining:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
            while remaining:
                case = remaining.pop(0)
                try:
                    figures = child.submit(_in_child, case, settings, timeout).result()
                except Exception as error:
                    failure = {"error": f"{type(error).__name__}: {error}"}
                    yield case, dict.fromkeys(settings.engines, failure)
                    break
                yield case, figures
