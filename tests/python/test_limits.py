"""Input past a limit of docs/limits.md is refused by name, before anything is sized by it."""

import gzip
import subprocess
import tracemalloc

import numpy as np
import pytest

import nearcode
from manual.session import BUILD
from support import ROWS, needs_gpu, run_script

MOST_ROWS = 2_000_000_000


def zeros(*shape, dtype=np.float32):
    """Of any size, in the memory of one value."""
    return np.broadcast_to(dtype(0), shape)


ONE, LONG, WIDE = zeros(1, 1), zeros(MOST_ROWS + 1, 1), zeros(2, 65_537)
TOO_LONG, TOO_WIDE = "2000000001.* 2000000000", "65537; expected 1 to 65536"

REFUSALS = {
    "rows of an index": (lambda: nearcode.Index(LONG, labels=1), TOO_LONG),
    "rows of a search": (lambda: nearcode.search(LONG, ONE), TOO_LONG),
    "rows of a graph": (lambda: nearcode.search_self(LONG), TOO_LONG),
    "rows of a plan": (lambda: nearcode.explain(MOST_ROWS + 1, 1, 1), TOO_LONG),
    "new rows": (lambda: nearcode.Index(ONE).add(LONG, labels=1), TOO_LONG),
    "old and new rows": (lambda: nearcode.Index(ONE).add(LONG[1:]), f"would have {TOO_LONG}"),
    "rows of k-means": (lambda: nearcode.kmeans(LONG, 1), TOO_LONG),
    "centroids": (lambda: nearcode.kmeans(ONE, MOST_ROWS + 1), TOO_LONG),
    "centroids of all problems": (lambda: nearcode.kmeans(zeros(2, 1, 1), 10**9 + 1), "1 to 1000000000"),
    "centroids of lists": (lambda: nearcode.Index(ONE, lists=LONG), TOO_LONG),
    "codewords": (lambda: nearcode.assign(LONG, ONE), TOO_LONG),
    "sample": (lambda: nearcode.train_codec(ONE, "pq1", sample=MOST_ROWS + 1), TOO_LONG),
    "k": (lambda: nearcode.search(ONE, ONE, MOST_ROWS + 1), TOO_LONG),
    "dimension of an index": (lambda: nearcode.Index(WIDE), TOO_WIDE),
    "dimension of bits": (lambda: nearcode.Index(zeros(2, 65_537, dtype=np.uint8), "hamming"), TOO_WIDE),
    "dimension of k-means": (lambda: nearcode.kmeans(WIDE, 1), TOO_WIDE),
    "dimension of a codec": (lambda: nearcode.train_codec(WIDE, "sq8"), TOO_WIDE),
    "dimension of assign": (lambda: nearcode.assign(WIDE, WIDE), TOO_WIDE),
    "dimension of distances": (lambda: nearcode.pairwise(WIDE), TOO_WIDE),
    "dimension of a file": (lambda: nearcode.write("wide.npy", WIDE), TOO_WIDE),
    "writing gzip": (lambda: nearcode.write("rows.npy.gz", ONE), "expected a name"),
    "size of a model": (lambda: nearcode.least_squares(zeros(2049, 2049), zeros(2049)), "at most 2048"),
    "cutoff": (lambda: nearcode.least_squares(ONE, [0], cutoff=1), "less than 1"),
    "threads": (lambda: nearcode.search(ONE, ONE, threads=4097), "4097; expected 1 to 4096"),
    "seed": (lambda: nearcode.kmeans(ONE, 1, seed=2**64), f"seed is {2**64}"),
    "id": (lambda: nearcode.Index(ONE, ids=[2**63]), r"at most 2\^63 - 1"),
    "large integer": (lambda: nearcode.search([[2**53 + 1]], ONE), r"base is beyond 2\^53"),
    "large negative integer": (lambda: nearcode.search(ONE, [[-(2**53) - 1]]), r"queries is beyond 2\^53"),
    "rows without labels": (lambda: nearcode.Index(ONE, labels=1).add(ONE), "have no labels"),
    "label of an absent id": (lambda: nearcode.Index(ONE, labels=1).labels_of([5]), "no row with id 5"),
    "manhattan in assign": (lambda: nearcode.assign(ONE, ONE, "manhattan"), "metric is manhattan"),
    "hamming in assign": (lambda: nearcode.assign(ONE, ONE, "hamming"), "metric is hamming"),
    "recall": (lambda: nearcode.Index(ONE, lists=1).tune(ONE, 0), "recall is 0"),
    "pairs without rows": (
        lambda: nearcode.Index(ONE, codec="sq8", keep_rows=False).near_duplicates(1),
        "need the full rows",
    ),
    "rotation": (lambda: nearcode.train_codec(zeros(1, 32_769), "opq1x1"), "at most 1073741824"),
    "parallel weight": (lambda: nearcode.train_codec(ONE, "pq1", parallel_weight=1001), "1 to 1000"),
    "score-aware width": (
        lambda: nearcode.train_codec(zeros(1, 257), "pq1", metric="inner_product"),
        "257 columns; expected at most 256",
    ),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_past_a_limit(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    call, message = REFUSALS[name]
    tracemalloc.start()  # which sees NumPy's arrays, even those that are never touched
    try:
        with pytest.raises(ValueError, match=message):
            call()
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()
    assert list(tmp_path.iterdir()) == []


def test_at_the_limits():
    index = nearcode.Index([[2**53], [-(2**53)]], ids=[2**63 - 1, 0], seed=2**64 - 1)
    assert index.search([2**53], k=2)[1].tolist() == [2**63 - 1, 0]
    assert len(nearcode.Index(WIDE[:, 1:])) == 2
    assert nearcode.pairwise(WIDE + 1, metric="inner_product").tolist() == [[65_537] * 2] * 2
    assert nearcode.least_squares(zeros(2049, 1) + 1, zeros(2049) + 3).round(9).tolist() == [3]
    assert nearcode.Index(ROWS, lists=MOST_ROWS).lists == len(ROWS)


@pytest.mark.parametrize("name", ["rows.npy", "rows.hdf5"])
def test_files_that_cannot_be_read_in_order_must_be_unpacked(name, tmp_path):
    np.save(tmp_path / "rows.npy", np.zeros((10_000, 64), np.float32, order="F"))  # a tiny one is buffered
    nearcode.write(tmp_path / "rows.hdf5", ROWS)
    (tmp_path / f"{name}.gz").write_bytes(gzip.compress((tmp_path / name).read_bytes()))
    with pytest.raises(ValueError, match="must be in a file, and unpacked"):
        nearcode.read(tmp_path / f"{name}.gz")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("search a b -k 2000000001", "from 1 to 2000000000"),
        ("build a -o b --lists 2000000001", "from 1 to 2000000000"),
        ("train a -o b --codes 2000000001", "from 1 to 2000000000"),
        ("train a -o b --codec rq8 --beam 33", "from 1 to 32"),
        ("info --rows 1 --dimension 65537", "from 1 to 65536"),
        ("info --rows 2000000001 --dimension 1", "at most 2000000000"),
        ("demo --threads 4097", "1 to 4096"),
        ("search a --self --allow b", "excludes"),
        ("search a b --truth c --deny d", "excludes"),
        ("search a b --radius 1 --ids c", "excludes"),
    ],
)
def test_the_command_line_refuses_before_it_opens_a_file(command, message):
    done = subprocess.run([BUILD / "bin/nearcode", *command.split()], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@needs_gpu
@pytest.mark.parametrize("options", [{"lists": 4}, {"codec": "sq8"}])
def test_approximate_search_needs_the_routes_of_ampere(options):
    with pytest.raises(RuntimeError, match=r"compute capability 8\.0 or later"):
        nearcode.Index(ROWS, device="cuda", route="direct", **options)


@needs_gpu
def test_a_codecs_sample_must_fit_in_a_gpus_budget():
    with pytest.raises(MemoryError, match="budget"):
        nearcode.train_codec(zeros(10_000, 64), "pq8", device="cuda", memory="1M")


@needs_gpu
def test_a_forked_child_is_refused_the_gpu(tmp_path):
    script = """
        import os, signal
        import nearcode

        nearcode.search([[0]], [0], device="cuda")
        if os.fork() == 0:
            signal.alarm(10)
            try:
                nearcode.search([[0]], [0], device="cuda")
            except RuntimeError:
                print("refused", flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_script(tmp_path, script) == "refused\n"
