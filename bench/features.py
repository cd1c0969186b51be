#!/usr/bin/env python3
"""Times every feature through C++, Python and the command line, and says where the gaps are.

A cell has the milliseconds of each size. `tenfold` has ten times the work of `usual`, so it should take at
most ten times as long, unless `usual` fits in a cache. C++ and Python find their arrays in the device's
memory, and Python also allocates its results; a command starts the device, reads its files and writes its
results. The peer is PyTorch on dense float32, or NumPy for files. With one thread on the CPU the times are
processor times, and otherwise wall times.
"""

import argparse
import collections
import functools
import json
import math
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

import nearcode
from comparison import data
from comparison.table import number

Call = Callable[[], Any]
Times = dict[tuple[str, str], float]  # by column and size


class Layout(NamedTuple):
    dimension: int
    type: str
    order: str


LAYOUTS = {
    "half": Layout(96, "float16", "C"),
    "fortran": Layout(200, "float64", "F"),
    "single": Layout(384, "float32", "C"),
}
SIZES = ["small", "usual", "tenfold"]
COLUMNS = ["C++", "Python", "CLI", "peer"]
CODECS = {"pq": "pq24", "opq": "opq12x4", "rq": "rq3x6", "sq": "sq4"}
K, CENTROIDS, SAMPLES, FEATURES = 12, 301, 101, 7


class Survey:
    """One layout at one size: its arrays, its files, and a clock."""

    def __init__(self, layout: Layout, size: str, folder: Path, options: argparse.Namespace) -> None:
        self.size, self.folder, self.options = size, folder, options
        self.on_gpu = options.device != "cpu"
        self.clock = _processor_time if options.threads == 1 and not self.on_gpu else time.perf_counter
        self.place: dict[str, Any] = {"device": options.device, "threads": options.threads}
        self.times: dict[str, Times] = collections.defaultdict(dict)

        count = {"small": 1003, "usual": options.rows, "tenfold": 10 * options.rows}[size]
        asked = 7 if size == "small" else options.queries
        draws = data.Draws(options.device, seed=5)
        self.dense_rows, self.dense_queries = data.RECIPES["embed"](draws, count, asked, layout.dimension)
        few = min(count, math.isqrt(count * asked))  # so a search among them has as many pairs as the others
        self.rows = self._share("rows", _laid_out(self.dense_rows, layout))
        self.queries = self._share("queries", _laid_out(self.dense_queries, layout))
        self.few = self._share("few", torch.as_tensor(self.rows)[:few])
        self.one = self._share("one", torch.as_tensor(self.queries)[:1])
        self.allowed = self._share("allowed", draws.order(count)[: count // 3])
        self.chosen = self._share("chosen", draws.order(count)[:asked])
        distances, ids = nearcode.search(self.rows, self.queries, K, **self.place)
        self._share("truth", torch.as_tensor(ids))
        self.radius = float(torch.as_tensor(distances)[:, -1].median())
        self.lists = math.isqrt(count)
        plan = {"rows": count, "queries": asked, "few": few, "radius": self.radius, "lists": self.lists}
        plan |= {"k": K, "centroids": CENTROIDS, "samples": SAMPLES, "features": FEATURES}
        lines = plan | layout._asdict() | self.place | CODECS
        (folder / "plan.txt").write_text("".join(f"{name} {value}\n" for name, value in lines.items()))

    def time(self, feature: str, call: Call | None, command: str = "", peer: Call | None = None) -> Any:
        """Returns the Python call's result, or None if that column is left out."""
        result = None
        for column, step in ("peer", peer), ("CLI", self._command(command)), ("Python", call):
            result = None
            if step is not None and column in self.options.columns:
                self.times[feature][column, self.size], result = self._median(step, column != "CLI")
        return result

    def time_cpp(self, groups: list[str]) -> None:
        words = [self.options.programs / "nearcode_bench", self.folder, "--benchmark_format=json"]
        words += [f"--benchmark_filter=^({'|'.join(groups)})", f"--benchmark_min_time={self.options.seconds}"]
        for run in json.loads(subprocess.check_output(words))["benchmarks"]:
            name = run["name"].removesuffix("/real_time")
            self.times[name]["C++", self.size] = run["cpu_time" if name == run["name"] else "real_time"]

    def _share(self, name: str, tensor: Tensor) -> Any:
        """Saves it for the other interfaces, and returns what Python is given."""
        array = tensor.cpu().numpy()
        np.save(self.folder / name, array)
        return tensor if self.on_gpu else array

    def _command(self, line: str) -> Call | None:
        if not line:
            return None
        words = [self.options.programs / "nearcode", *line.split()]
        if not line.startswith("convert"):
            words += [f"--{name}={value}" for name, value in self.place.items()]
        return lambda: subprocess.run(words, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def _median(self, call: Call, warms_up: bool) -> tuple[float, Any]:
        """A GPU's first call loads kernels and fills pools, so it is not counted."""
        uncounted = int(warms_up and self.on_gpu)
        times: list[float] = []
        while len(times) <= uncounted or sum(times[uncounted:]) < self.options.seconds:
            result = None  # so that the call can use its memory again
            start = self.clock()
            result = call()
            if self.on_gpu:
                torch.cuda.synchronize()
            times.append(self.clock() - start)
        return 1e3 * statistics.median(times[uncounted:]), result


def _processor_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _laid_out(vectors: Tensor, layout: Layout) -> Tensor:
    vectors = vectors.to(getattr(torch, layout.type))
    return vectors.T.contiguous().T if layout.order == "F" else vectors


def _nearest(rows: Tensor, queries: Tensor) -> object:
    return [torch.cdist(part, rows).topk(K, largest=False) for part in queries.split(2**28 // len(rows))]


def exact(s: Survey) -> None:
    rows, queries, dense, saved = s.rows, s.queries, s.dense_rows, s.folder / "exact.index"
    found, radius = f"-k {K} --ids out.npy", f"--radius {s.radius}"
    index = s.time("exact/build", lambda: nearcode.Index(rows, **s.place), "build rows.npy -o exact.index")
    s.time(
        "exact/search",
        lambda: index.search(queries, K),
        f"search exact.index queries.npy {found}",
        lambda: _nearest(dense, s.dense_queries),
    )
    s.time(
        "exact/one query",
        lambda: index.search(s.one, K),
        f"search exact.index one.npy {found}",
        lambda: (dense @ s.dense_queries[0]).topk(K),
    )
    s.time(
        "exact/no index",
        lambda: nearcode.search(rows, queries, K, **s.place),
        f"search rows.npy queries.npy {found}",
    )
    s.time(
        "exact/allow",
        lambda: index.search(queries, K, allow=s.allowed),
        f"search exact.index queries.npy --allow allowed.npy {found}",
    )
    s.time(
        "exact/range",
        lambda: index.range_search(queries, s.radius),
        f"search exact.index queries.npy {radius}",
    )
    s.time("exact/self", lambda: nearcode.search_self(s.few, K, **s.place), f"search few.npy --self {found}")
    s.time(
        "exact/duplicates",
        lambda: nearcode.Index(s.few, **s.place).near_duplicates(s.radius),
        f"search few.npy --self {radius}",
    )
    s.time("exact/add", lambda: index.snapshot().add(queries))
    s.time("exact/remove", lambda: index.snapshot().remove(s.chosen))
    s.time("exact/get", lambda: index.get(s.chosen))
    s.time("exact/save", lambda: index.save(saved))
    s.time("exact/load", lambda: nearcode.load(saved, **s.place))


def approximate(group: str, codec: str | None, s: Survey) -> None:
    index = s.time(
        f"{group}/build",
        lambda: nearcode.Index(s.rows, lists=s.lists, codec=codec, **s.place),
        f"build rows.npy --lists {s.lists} {f'--codec {codec}' if codec else ''} -o lists.index",
    )
    s.time(
        f"{group}/search",
        lambda: index.search(s.queries, K),
        f"search lists.index queries.npy -k {K} --ids out.npy",
    )
    s.time(
        f"{group}/tune",
        lambda: index.snapshot().tune(s.queries),
        "build lists.index --tune queries.npy -o out.index",
    )


def kmeans(s: Survey) -> None:
    fit = s.time(
        "kmeans/train",
        lambda: nearcode.kmeans(s.rows, CENTROIDS, **s.place),
        f"train rows.npy --codes {CENTROIDS} -o centroids.npy",
    )
    centroids = fit and torch.as_tensor(fit.centroids).float()
    s.time(
        "kmeans/assign",
        lambda: nearcode.assign(centroids, s.rows, **s.place),
        "search centroids.npy rows.npy -k 1 --ids out.npy",
        lambda: torch.cdist(s.dense_rows, s.dense_rows[:CENTROIDS]).argmin(1),
    )


def coding(spec: str, s: Survey) -> None:
    codec = s.time(
        f"{spec}/train",
        lambda: nearcode.train_codec(s.rows, spec, **s.place),
        f"train rows.npy --codec {spec} -o a.codec",
    )
    codes = s.time(
        f"{spec}/encode", lambda: codec.encode(s.rows, **s.place), "encode a.codec rows.npy -o codes.npy"
    )
    s.time(f"{spec}/decode", lambda: codec.decode(codes, **s.place), "decode a.codec codes.npy -o out.npy")


def matrices(s: Survey) -> None:
    dense = s.dense_rows
    s.time(
        "matrices/pairwise",
        lambda: nearcode.pairwise(s.few, s.queries, "euclidean", **s.place),
        "pairwise few.npy queries.npy --metric euclidean -o out.npy",
        lambda: torch.cdist(dense[: len(s.few)], s.dense_queries),
    )
    s.time(
        "matrices/one vector",
        lambda: nearcode.pairwise(s.rows, s.one, "inner_product", **s.place),
        "pairwise rows.npy one.npy --metric inner_product -o out.npy",
        lambda: dense @ s.dense_queries[0],
    )
    ours, theirs = (
        rows[: len(rows) // SAMPLES * SAMPLES].reshape(-1, SAMPLES, rows.shape[1]) for rows in (s.rows, dense)
    )
    s.time(
        "matrices/least squares",
        lambda: nearcode.least_squares(ours[..., :FEATURES], ours[..., FEATURES], **s.place),
        peer=lambda: torch.linalg.lstsq(theirs[:, :, :FEATURES], theirs[:, :, FEATURES, None]),
    )


def files(s: Survey) -> None:
    rows, text = s.folder / "rows.npy", s.folder / "few.csv"
    few = np.load(s.folder / "few.npy")
    s.time(
        "files/convert",
        lambda: nearcode.write(s.folder / "out.fbin", nearcode.read(rows), round=True),
        "convert rows.npy out.fbin --round",
        lambda: np.load(rows).astype(np.float32, order="C", copy=False).tofile(s.folder / "out.bin"),
    )
    s.time("files/write text", lambda: nearcode.write(text, few), "convert few.npy few.csv")
    s.time("files/read text", lambda: nearcode.read(text), "convert few.csv out.npy")
    s.time("files/eval", None, "eval rows.npy queries.npy truth.npy --single-queries 10")


# A group's later features use what its earlier ones made.
GROUPS: dict[str, Callable[[Survey], None]] = {
    "exact": exact,
    "lists": functools.partial(approximate, "lists", None),
    "codes": functools.partial(approximate, "codes", CODECS["pq"]),
    "kmeans": kmeans,
    **{kind: functools.partial(coding, spec) for kind, spec in CODECS.items()},
    "matrices": matrices,
    "files": files,
}


def gaps(times: Times, start: Times) -> list[str]:
    """The worst ratio of each kind, if it is large. `start` is what any command on these rows takes."""
    found: dict[str, float] = {}

    def compare(kind: str, slow: float | None, quick: float | None, limit: float) -> None:
        if slow and quick and slow > limit * quick + 0.05:
            found[kind] = max(found.get(kind, 0), slow / quick)

    for size in SIZES:
        cpp, python, cli, peer = (times.get((column, size)) for column in COLUMNS)
        library = python or cpp
        compare("Python / C++", python, cpp, 1.5)
        compare("ours / peer", library, peer, 1.2)
        compare("CLI / (start + library)", cli, library and library + start.get(("CLI", size), 0), 2)
    for column in COLUMNS[:3]:
        compare("tenfold / usual", times.get((column, "tenfold")), times.get((column, "usual")), 15)
    return [f"{kind} {ratio:.1f}" for kind, ratio in found.items()]


def table(results: dict[str, Times], sizes: list[str], columns: list[str]) -> str:
    lines = [["feature", *columns, "gaps"]]
    for feature, times in results.items():
        cells = [" / ".join(number(times[c, size]) for size in sizes if (c, size) in times) for c in columns]
        lines.append([feature, *cells, "; ".join(gaps(times, results.get("start", {})))])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    lists = {"groups": list(GROUPS), "layouts": list(LAYOUTS), "sizes": SIZES, "columns": COLUMNS}
    for name, choices in lists.items():
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=0, help="every core by default")
    parser.add_argument("--rows", type=int, default=100_003, help="of the usual size")
    parser.add_argument("--queries", type=int, default=1001)
    parser.add_argument(
        "--seconds", type=float, default=0.1, help="for each figure, unless one call takes more"
    )
    parser.add_argument(
        "--programs",
        type=lambda folder: Path(folder).resolve(),
        default=Path(__file__).resolve().parents[1] / "build/bin",
        help="the folder of nearcode and nearcode_bench",
    )
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    if options.threads:
        torch.set_num_threads(options.threads)
    for layout in map(LAYOUTS.__getitem__, options.layouts):
        results: dict[str, Times] = collections.defaultdict(dict)
        for size in options.sizes:
            with tempfile.TemporaryDirectory() as folder:
                survey = Survey(layout, size, Path(folder), options)
                survey.time("start", None, "search rows.npy one.npy --ids out.npy")
                for group in options.groups:
                    GROUPS[group](survey)
                if "C++" in options.columns and options.groups != ["files"]:
                    survey.time_cpp(options.groups)
            for feature, times in survey.times.items():
                results[feature] |= times
        print(f"{layout.dimension} x {layout.type} in {layout.order} order on {options.device}; ", end="")
        print(f"usually {options.rows:,} rows and {options.queries:,} queries; {' / '.join(options.sizes)}\n")
        print(table(results, options.sizes, options.columns), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
