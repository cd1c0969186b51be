import gc
import itertools
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nearcode
from support import DEVICES, QUERIES, ROWS, assert_exact, oracle


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean", "cosine", "inner_product"])
@pytest.mark.parametrize("distance_type", ["float32", "float64"])
def test_both_forms_equal_the_oracle(device, metric, distance_type):
    index = nearcode.Index(ROWS, metric=metric, device=device)
    for distances, ids in [
        index.search(QUERIES, k=7, distance_type=distance_type),
        nearcode.search(ROWS, QUERIES, k=7, metric=metric, device=device, distance_type=distance_type),
    ]:
        assert (distances.dtype, ids.dtype) == (distance_type, np.int64)
        assert_exact((distances, ids), ROWS, QUERIES, 7, metric)


@pytest.mark.parametrize("device", DEVICES)
def test_manhattan_and_hamming(device):
    rows, queries = np.median(ROWS) < ROWS, np.median(ROWS) < QUERIES
    for metric, base, asked, keys in [
        ("manhattan", ROWS, QUERIES, abs(QUERIES[:, None].astype(float) - ROWS).sum(2)),
        ("hamming", np.packbits(rows, 1), np.packbits(queries, 1), (queries[:, None] != rows).sum(2)),
    ]:
        distances, ids = nearcode.search(base, asked, k=7, metric=metric, device=device)
        np.testing.assert_array_equal(ids, keys.argsort(1, kind="stable")[:, :7])
        np.testing.assert_array_equal(distances, np.sort(keys)[:, :7])


def test_an_index_describes_itself():
    index = nearcode.Index(ROWS, "cosine", "cpu")
    assert (len(index), index.dimension, index.metric, index.device) == (300, 12, "cosine", "cpu")
    assert repr(index) == "<nearcode.Index of 300 x 12, cosine, on cpu>"


def test_a_single_vector_gets_a_single_list():
    distances, ids = nearcode.Index(ROWS).search(QUERIES[3], k=np.int32(4))
    assert distances.shape == ids.shape == (4,)
    assert_exact((distances[None], ids[None]), ROWS, QUERIES[3:4], 4)


def test_missing_results_are_padded():
    distances, ids = nearcode.search([[5, 0], [2, 0]], [0, 0], k=4)
    assert (ids.tolist(), distances.tolist()) == ([1, 0, -1, -1], [4, 25, np.inf, np.inf])
    assert nearcode.search(ROWS[:0], QUERIES, k=2)[1].tolist() == [[-1, -1]] * 20


@pytest.mark.parametrize("nothing", [QUERIES[:0], []])
def test_no_queries_give_no_results(nothing):
    for results in (nearcode.Index(ROWS).search(nothing, k=4), nearcode.search(ROWS, nothing, k=4)):
        assert [part.shape for part in results] == [(0, 4), (0, 4)]


def test_batches_are_read_only_as_results_are_asked_for():
    read = []
    endless = (read.append(number) or QUERIES[number:] for number in itertools.count())
    results = nearcode.Index(ROWS).search_batches(endless, k=3)
    assert read == []
    for number in range(3):
        assert_exact(next(results), ROWS, QUERIES[number:], 3)
        assert len(read) == number + 1


def test_a_bad_batch_is_named_after_the_good_ones_are_delivered():
    results = nearcode.Index(ROWS).search_batches([QUERIES, QUERIES[:, :5]], k=3)
    assert_exact(next(results), ROWS, QUERIES, 3)
    with pytest.raises(ValueError, match="dimension 5") as raised:
        next(results)
    assert raised.value.__notes__ == ["in batch 1, counting from 0"]


def test_an_index_copies_its_rows():
    rows = ROWS.copy()
    index, watch = nearcode.Index(rows), weakref.ref(rows)
    rows[:] = 0
    del rows
    assert watch() is None
    assert_exact(index.search(QUERIES, 3), ROWS, QUERIES, 3)


def test_borrowed_rows_live_as_long_as_the_index():
    rows = ROWS.copy()
    index, watch = nearcode.Index(rows, borrow=True), weakref.ref(rows)
    del rows
    gc.collect()
    assert watch() is not None
    assert_exact(index.search(QUERIES, 3), ROWS, QUERIES, 3)
    del index
    assert watch() is None


def test_the_report_shows_the_forced_pass():
    index = nearcode.Index(ROWS, route="highway", precision="float64")
    distances, ids, report = index.search_with_report(QUERIES, 3)
    assert_exact((distances, ids), ROWS, QUERIES, 3)
    assert [(step.route, step.precision, step.queries) for step in report.passes] == [
        ("highway", "float64", 20)
    ]
    assert report.seconds > 0


def test_devices_and_explain():
    cpu = nearcode.devices()[0]
    assert cpu.device == "cpu"
    lines = nearcode.explain(100_000, 64, 1000, k=5, device="cpu").splitlines()
    assert lines[0] == f"device: cpu ({cpu.name})"
    assert lines[1].startswith("pass 1: highway int8")


def test_threads_share_an_index():
    index = nearcode.Index(ROWS)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda k: index.search(QUERIES, k)[1], range(1, 201)))
    all_ids = oracle(ROWS, QUERIES, 200)[1]
    for k, ids in enumerate(found, 1):
        np.testing.assert_array_equal(ids, all_ids[:, :k])


def with_value(vectors, row, value):
    changed = vectors.copy()
    changed[row, 1] = value
    return changed


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"rows": with_value(ROWS, 17, np.nan)}, ValueError, "row 17 of the base holds NaN"),
        ({"queries": with_value(QUERIES, 5, np.inf)}, ValueError, "row 5 of the queries"),
        ({"queries": QUERIES[:, :11]}, ValueError, "dimension 11 but the base has dimension 12"),
        ({"rows": ROWS[0]}, ValueError, r"shape of the base is \(12,\)"),
        ({"queries": QUERIES[None]}, ValueError, r"shape of the queries is \(1, 20, 12\)"),
        ({"queries": [[1, 2], [3]]}, ValueError, "queries cannot be read as vectors of one length"),
        ({"queries": QUERIES.astype(complex)}, TypeError, "queries is complex128"),
        ({"queries": [["1", "2"]]}, TypeError, "element type of the queries"),
        ({"queries": [[1.0, None]]}, TypeError, "element type of the queries is object"),
        ({"queries": None}, TypeError, "type of the queries is NoneType"),
        ({"rows": "rows.npy"}, TypeError, "type of the base is str"),
        ({"k": 0}, ValueError, "k is 0"),
        ({"k": 10**30}, ValueError, f"k is {10**30}"),
        ({"k": 2.5}, TypeError, "k is 2.5"),
        ({"metric": "l2"}, ValueError, "sqeuclidean .* or euclidean"),
        ({"device": "tpu"}, ValueError, "device is 'tpu'"),
        ({"device": "cuda:99"}, RuntimeError, "(?i)cuda|gpu"),
        ({"metric": None}, ValueError, "metric is 'None'"),
        ({"queries": np.ma.masked_less(QUERIES, 50)}, ValueError, "values of the queries are masked"),
        ({"threads": None}, TypeError, "threads is None"),
        ({"threads": -1}, ValueError, "threads is -1"),
        ({"memory": "lots"}, ValueError, "memory size is 'lots'"),
        ({"memory": 16, "device": "cpu"}, MemoryError, "budget"),
        ({"distance_type": "float16"}, ValueError, "distance_type is 'float16'"),
    ],
)
def test_bad_input_raises_an_ordinary_exception_that_names_it(changes, error, message):
    with pytest.raises(error, match=message):
        nearcode.search(**{"rows": ROWS, "queries": QUERIES} | changes)
