"""The suite `auto`: how well `device="auto"` chooses for one search of host arrays, with no index to keep."""

import functools
import json
import math
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import nearcode
from comparison.cases import Case
from comparison.settings import Settings
from comparison.table import Record, number

LIMIT = 1.5  # times the better device

_NO_GPU = 3  # the command's exit status


def program() -> Path:
    """The command that was built with the package: in its wheel, or in its build tree."""
    package = Path(nearcode.__file__).parent
    for folder in (package, package.parent.parent):
        if (folder / "bin/nearcode").is_file():
            return folder / "bin/nearcode"
    raise ValueError(f"the suite auto needs the command, which is not built beside {package}")


def _least_ms(call: Callable[[], object], seconds: float) -> float:
    """Of at least two calls, since the first may load kernels or start threads."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times)


def _cold(case: Case, base: NDArray[Any], queries: NDArray[Any], settings: Settings) -> Record:
    figures: Record = {}
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "base.npy"), base)
        np.save(Path(folder, "queries.npy"), queries)
        command = [str(program()), "search", "base.npy", "queries.npy", "--ids=ids.npy", "--verbose"]
        command += ["-k", str(case.k), f"--threads={settings.threads}"]

        def run(device: str) -> None:
            done = subprocess.run(
                [*command, f"--device={device}"], cwd=folder, capture_output=True, check=True
            )
            figures["chosen"] = done.stderr.split()[1].decode()

        for device in ("cpu", "cuda", "auto"):
            try:
                figures[device] = _least_ms(functools.partial(run, device), settings.seconds)
            except subprocess.CalledProcessError as error:
                if device != "cuda" or error.returncode != _NO_GPU:
                    error.add_note(error.stderr.decode())
                    raise
    return figures


def _warm(case: Case, base: NDArray[Any], queries: NDArray[Any], settings: Settings) -> Record:
    search = functools.partial(nearcode.search, base, queries, case.k, threads=settings.threads)
    devices = ("cpu", "cuda", "auto") if len(nearcode.devices()) > 1 else ("cpu", "auto")
    figures = {
        device: _least_ms(functools.partial(search, device=device), settings.seconds) for device in devices
    }
    plan = nearcode.explain(case.rows, case.dimension, case.queries, case.k, threads=settings.threads)
    return figures | {"chosen": plan.split()[1]}


def measure(cases: list[Case], settings: Settings) -> Iterator[Record]:
    settings = replace(settings, seconds=settings.seconds / 3)  # shared by the three devices
    most = max((case.rows + case.queries) * case.dimension for case in cases)
    values = np.random.default_rng(0).standard_normal(most, dtype=np.float32)
    for case in cases:
        vectors = values[: (case.rows + case.queries) * case.dimension].reshape(-1, case.dimension)
        timed = _cold if case.name.startswith("auto/cold") else _warm
        row = {field: getattr(case, field) for field in ("name", "rows", "dimension", "queries", "k")}
        row |= timed(case, vectors[: case.rows], vectors[case.rows :], settings)
        ratio = row["auto"] / min(row["cpu"], row.get("cuda", math.inf))
        verdict = "no GPU" if "cuda" not in row else "met" if ratio <= LIMIT else "slow"
        yield row | {"ratio": ratio, "verdict": verdict}


def _line(*cells: str) -> str:
    widths = [12, 28, 7, 7, 7, 6, 5, 7]
    return "| " + " | ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)) + " |"


def run(cases: list[Case], settings: Settings, out: Path) -> list[Record]:
    """Prints each row as it finishes, and writes auto.md and auto.json."""
    out.mkdir(parents=True, exist_ok=True)
    names = ["row", "rows x dimension, queries, k", "cpu", "cuda", "auto", "chosen", "ratio", "verdict"]
    lines = [_line(*names), _line(*["---"] * len(names))]
    print(*lines, sep="\n", flush=True)
    rows = []
    for row in measure(cases, settings):
        rows.append(row)
        shape = "{rows} x {dimension}, {queries}, {k}".format_map(row)
        times = [number(row.get(device)) for device in ("cpu", "cuda", "auto")]
        lines.append(_line(row["name"], shape, *times, row["chosen"], number(row["ratio"]), row["verdict"]))
        print(lines[-1], flush=True)
        (out / "auto.md").write_text("\n".join(lines) + "\n")
        (out / "auto.json").write_text(json.dumps(rows, indent=1) + "\n")
    return rows
