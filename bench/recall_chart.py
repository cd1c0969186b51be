#!/usr/bin/env python3
"""Draws recall against queries per second from the JSON of `nearcode eval`, with a line for each tool."""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

Point = tuple[float, float]  # recall, and queries per second
_SHAPE = ("rows", "dimension", "queries", "metric", "k")


def points_by_tool(reports: list[dict[str, Any]], recall: str) -> dict[str, list[Point]]:
    """nearcode counts as a tool of its own on each device."""
    points = defaultdict(list)
    for report in reports:
        for field in _SHAPE:
            if report[field] != reports[0][field]:
                raise ValueError(f"the reports differ in {field}: {reports[0][field]} and {report[field]}")
        for number, run in enumerate(report["runs"]):
            if run["queries_per_second"] is None:
                raise ValueError(f"{run['name']} has no speed; give its time to nearcode eval with --seconds")
            tool = f"{run['tool']}, {run['name']}" if number == 0 and "name" in run else run["tool"]
            points[tool].append((run[recall], run["queries_per_second"]))
    return points


def frontier(points: list[Point]) -> list[Point]:
    """The points that no other betters in both recall and speed, from the highest recall down."""
    best: list[Point] = []
    for point in sorted(points, reverse=True):
        if not best or point[1] > best[-1][1]:
            best.append(point)
    return best


def draw(reports: list[dict[str, Any]], recall: str, file: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    lines = {}
    for tool, points in points_by_tool(reports, recall).items():
        (lines[tool],) = axes.plot(*zip(*frontier(points), strict=True), marker="o")
        recalls, speeds = zip(*points, strict=True)
        axes.scatter(recalls, speeds, color=lines[tool].get_color(), s=12, alpha=0.4)
    axes.set_yscale("log")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_minor_formatter(NullFormatter())
    bottom, top = axes.get_ylim()
    axes.set_ylim(bottom / 2, top * 2)  # room for a tick or two, however close the points
    axes.set_xlabel(f"recall at k = {reports[0]['k']}")
    axes.set_ylabel("queries per second")
    axes.grid(color="0.9")
    axes.set_axisbelow(True)
    title = axes.set_title("{set}: {rows:,} x {dimension}, {metric}".format_map(reports[0]))
    legend = axes.legend(lines.values(), [""] * len(lines))
    for text, tool in zip(legend.get_texts(), lines, strict=True):
        text.set_text(tool)  # as a label, a name that starts with "_" would be left out
    for text in (title, *legend.get_texts()):
        text.set_parse_math(False)
    figure.savefig(file, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", type=Path, nargs="+", help="files from nearcode eval --json, for one set")
    parser.add_argument("--out", type=Path, required=True, help="a .png, .svg or .pdf file to write")
    parser.add_argument("--ann-benchmarks", action="store_true", help="allow its further 0.001 of distance")
    arguments = parser.parse_args()
    try:
        reports = [json.loads(file.read_bytes()) for file in arguments.reports]
        draw(reports, "recall_ann_benchmarks" if arguments.ann_benchmarks else "recall", arguments.out)
    except KeyError as error:
        parser.error(f"a report has no {error}; expected the output of nearcode eval --json")
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
