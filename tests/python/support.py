"""Data whose float64 distances are exact in any order of summation, and their plain oracle."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest

import nearcode

needs_gpu = pytest.mark.skipif(len(nearcode.devices()) == 1, reason="there is no usable GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


def whole_numbers(rows, dimension, seed):
    """From 0 to 99, which every element type holds."""
    return np.random.default_rng(seed).integers(100, size=(rows, dimension)).astype(np.float32)


ROWS = whole_numbers(300, 12, seed=0)
QUERIES = whole_numbers(20, 12, seed=1)


def oracle(rows, queries, k, metric="sqeuclidean"):
    rows, queries = np.asarray(rows, np.float64), np.asarray(queries, np.float64)
    products = queries @ rows.T
    of_queries, of_rows = (queries**2).sum(1)[:, None], (rows**2).sum(1)
    if metric == "cosine":
        keys = 1 - products / np.sqrt(of_queries * of_rows)
    else:
        keys = -products if metric == "inner_product" else of_queries + of_rows - 2 * products
    ids = np.argsort(keys, axis=1, kind="stable")[:, :k]
    keys = np.take_along_axis(keys, ids, axis=1)
    return {"euclidean": np.sqrt, "inner_product": np.negative}.get(metric, np.positive)(keys), ids


def assert_exact(results, rows, queries, k, metric="sqeuclidean"):
    distances, ids = map(np.asarray, results)
    right_distances, right_ids = oracle(rows, queries, k, metric)
    np.testing.assert_array_equal(ids, right_ids)
    np.testing.assert_array_equal(distances, right_distances.astype(distances.dtype))


def run_python(*arguments):
    """The output of a new interpreter, which must succeed."""
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_script(folder, source):
    (folder / "script.py").write_text(textwrap.dedent(source))
    return run_python(folder / "script.py")
