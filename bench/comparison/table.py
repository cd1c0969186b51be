"""A measured row as a record for JSON, with its verdict, and as a line of a Markdown table."""

from collections.abc import Iterable, Sequence
from typing import Any

from comparison.cases import Case

Record = dict[str, Any]


def record(case: Case, engines: dict[str, dict[str, Any]]) -> Record:
    limit = case.limit_ms({engine: figures["ms"] for engine, figures in engines.items() if "ms" in figures})
    fields = ["name", "data", "twist", "rows", "dimension", "queries", "k", "metric", "device", "from_host"]
    return {field: getattr(case, field) for field in fields} | {
        "limit_ms": limit,
        "build_limit_ms": case.build_limit_ms,
        "verdict": _verdict(engines.get("nearcode"), limit, case.build_limit_ms),
        "engines": engines,
    }


def _verdict(ours: dict[str, Any] | None, limit: float | None, build_limit: float | None) -> str:
    if ours is None:
        return "not run"
    if "error" in ours:
        return "FAILED"
    if ours["wrong"]:
        return "WRONG"
    if limit is not None and ours["ms"] > limit:
        return "slow"
    if build_limit is not None and ours["build_ms"] > build_limit:
        return "slow build"
    if not ours["checked"]:
        return "unchecked"
    return "no limit" if limit is None else "met"


def number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def _time(figures: dict[str, Any] | None) -> str:
    if figures is None:
        return ""
    if "error" in figures:
        return "error"
    return number(figures["ms"]) + (f" ({figures['wrong']} wrong)" if figures["wrong"] else "")


def _line(cells: Iterable[str], engines: Sequence[str]) -> str:
    widths = [26, 34, *[10] * len(engines), 7, 9, 7, 9, 6]
    return "| " + " | ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)) + " |"


def heading(engines: Sequence[str]) -> str:
    names = [
        "row",
        "rows x dimension, queries, k",
        *engines,
        "limit",
        "verdict",
        "build",
        "checked",
        "passes",
    ]
    return f"{_line(names, engines)}\n{_line(['---'] * len(names), engines)}"


def line(row: Record, engines: Sequence[str]) -> str:
    ours = row["engines"].get("nearcode", {})
    cells = [
        row["name"],
        "{rows} x {dimension}, {queries}, {k}".format_map(row),
        *(_time(row["engines"].get(engine)) for engine in engines),
        number(row["limit_ms"]),
        row["verdict"],
        number(ours.get("build_ms")),
        str(ours.get("checked", "")),
        ", ".join("{route} {precision} {queries}".format_map(step) for step in ours.get("passes", [])),
    ]
    return _line(cells, engines)
