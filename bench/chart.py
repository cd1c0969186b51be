#!/usr/bin/env python3
"""Draws the results.json of compare.py: for each row, every engine's time as a multiple of nearcode's."""

import argparse
import json
from pathlib import Path
from typing import Any

from comparison.table import number

_STYLES = {
    "faiss": ("Faiss", "o", "#0072b2"),
    "cuvs": ("cuVS", "v", "#009e73"),
    "flashlib32": ("FlashLib, float32", "s", "#e69f00"),
    "flashlib16": ("FlashLib, float16", "D", "#d55e00"),
    "torch": ("PyTorch", "^", "#cc79a7"),
}


def draw(results: dict[str, Any], file: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    rows = [row for row in results["rows"] if "ms" in row["engines"].get("nearcode", {})]
    ours = [row["engines"]["nearcode"] for row in rows]
    figure = Figure(figsize=(9, 1.7 + 0.28 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color="black", label="nearcode")
    for engine, (name, marker, colour) in _STYLES.items():
        timed = [
            (y, row["engines"][engine])
            for y, row in enumerate(rows)
            if "ms" in row["engines"].get(engine, {})
        ]
        if not timed:
            continue
        ratios = [theirs["ms"] / ours[y]["ms"] for y, theirs in timed]
        fills = ["none" if theirs["wrong"] else colour for _, theirs in timed]
        axes.scatter(
            ratios, [y for y, _ in timed], marker=marker, facecolors=fills, edgecolors=colour, zorder=3
        )
        axes.scatter([], [], marker=marker, color=colour, label=name)
    labels = [
        f"{row['name']}: {number(figures['ms'])} ms" + (", WRONG" if figures["wrong"] else "")
        for row, figures in zip(rows, ours, strict=True)
    ]
    axes.set_yticks(range(len(rows)), labels)
    axes.set_ylim(max(1, len(rows)) - 0.5, -0.5)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel("time as a multiple of nearcode's (hollow: some answers were wrong)")
    axes.set_title("Exact search on " + " and ".join(results["devices"]))
    axes.grid(color="0.9")
    figure.legend(loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(file, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path, help="a .png, .svg or .pdf file to write")
    arguments = parser.parse_args()
    draw(json.loads(arguments.results.read_text()), arguments.picture)


if __name__ == "__main__":
    main()
