"""The ann-benchmarks plug-in, on a stand-in for its base class, and the chart of recall against speed."""

import importlib
import json
import subprocess
import sys
import types
from pathlib import Path

import h5py
import numpy as np
import pytest

import nearcode
import recall_chart
from support import QUERIES, ROWS, needs_gpu, oracle, run_python

BENCH = Path(__file__).parents[2] / "bench"
PROGRAM = Path(nearcode.__file__).parents[2] / "bin/nearcode"


class BaseANN:
    def __str__(self):
        return self.name


@pytest.fixture(params=["nearcode", pytest.param("nearcode-cuda", marks=needs_gpu)])
def make_plugin(request, monkeypatch):
    """Makes it from config.yml, as the runner does."""
    monkeypatch.setitem(
        sys.modules, "ann_benchmarks.algorithms.base.module", types.SimpleNamespace(BaseANN=BaseANN)
    )
    module = importlib.import_module("ann_benchmarks_plugin.module")
    yaml = pytest.importorskip("yaml")
    config = yaml.safe_load((BENCH / "ann_benchmarks_plugin/config.yml").read_text())

    def make(metric):
        entries = config["bit"]["hamming"] if metric == "hamming" else config["float"]["any"]
        (entry,) = [entry for entry in entries if entry["name"] == request.param]
        arguments = [metric if word == "@metric" else word for word in entry["base_args"]]
        return getattr(module, entry["constructor"])(*arguments)

    return make


@pytest.mark.parametrize("metric", ["euclidean", "angular", "hamming"])
def test_the_plugin_is_exact_singly_and_in_a_batch(make_plugin, metric):
    rows, queries = (ROWS > 50, QUERIES > 50) if metric == "hamming" else (ROWS, QUERIES)
    expected = oracle(rows, queries, 5, "cosine" if metric == "angular" else "sqeuclidean")[1]
    plugin = make_plugin(metric)
    assert isinstance(plugin, BaseANN)
    assert str(plugin).startswith("nearcode")
    plugin.fit(rows)
    plugin.set_query_arguments()
    np.testing.assert_array_equal([plugin.query(query, 5) for query in queries], expected)
    plugin.batch_query(queries, 5)
    np.testing.assert_array_equal(plugin.get_batch_results(), expected)


def test_the_plugin_strips_padding_and_refuses_other_metrics(make_plugin):
    plugin = make_plugin("euclidean")
    plugin.fit(ROWS[:3])
    assert sorted(plugin.query(QUERIES[0], 10)) == [0, 1, 2]
    plugin.batch_query(QUERIES, 10)
    assert [sorted(ids) for ids in plugin.get_batch_results()] == [[0, 1, 2]] * len(QUERIES)
    with pytest.raises(ValueError, match="jaccard"):
        make_plugin("jaccard")


@pytest.fixture
def program():
    if not PROGRAM.exists():
        pytest.skip("the command is not built beside the package")
    return PROGRAM


@pytest.mark.parametrize("text", ["angular", "", "é" * 5000], ids=["word", "empty", "long"])
@pytest.mark.parametrize("options", [{}, {"libver": ("v110", "v110")}, {"userblock_size": 1024}], ids=str)
def test_the_metric_among_the_attributes_that_h5py_writes(program, tmp_path, options, text):
    with h5py.File(tmp_path / "set.hdf5", "w", **options) as file:
        file.attrs.update({f"note {length}": "x" * length for length in range(12)})
        file.attrs["distance"] = "replaced"
        file.attrs["distance"] = text
    printed = subprocess.check_output([program, "info", tmp_path / "set.hdf5"], encoding="utf-8")
    assert printed == f"format: HDF5\ndistance: {text}\n"


@pytest.fixture
def report(program, tmp_path):
    """From the real command, with truth from NumPy and a rival that finds half of it."""
    ids = oracle(ROWS, QUERIES, len(ROWS))[1]
    half = np.hstack([ids[:, :5], ids[:, -5:]])
    for name, values in {"base": ROWS, "queries": QUERIES, "truth": ids[:, :10], "_$\\half$": half}.items():
        np.save(tmp_path / name, values)
    words = "eval base.npy queries.npy truth.npy --results _$\\half$.npy --seconds 0.01 --device cpu --json"
    return json.loads(subprocess.check_output([program, *words.split()], cwd=tmp_path))


def test_the_charts_points_are_those_of_the_report(report):
    assert recall_chart.points_by_tool([report], "recall") == {
        "nearcode, cpu": [(1, report["runs"][0]["queries_per_second"])],
        "_$\\half$": [(0.5, 2000)],
    }
    with pytest.raises(ValueError, match="differ in k: 10 and 5"):
        recall_chart.points_by_tool([report, report | {"k": 5}], "recall")
    report["runs"][1]["queries_per_second"] = None
    with pytest.raises(ValueError, match="--seconds"):
        recall_chart.points_by_tool([report], "recall")


def test_the_line_joins_the_points_that_nothing_betters():
    assert recall_chart.frontier([(0.5, 90), (0.9, 10), (0.7, 5), (0.9, 20)]) == [(0.9, 20), (0.5, 90)]


def test_the_chart_shows_names_as_they_are(report, tmp_path):
    pytest.importorskip("matplotlib")
    (tmp_path / "report.json").write_text(json.dumps(report))
    run_python(BENCH / "recall_chart.py", tmp_path / "report.json", "--out", tmp_path / "chart.svg")
    assert "<!-- _$\\half$ -->" in (tmp_path / "chart.svg").read_text()
