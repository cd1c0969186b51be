import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nearcode
from support import QUERIES, ROWS, assert_exact, whole_numbers


def field_of_records(vectors):
    """Rows one byte out of alignment."""
    records = np.zeros(len(vectors), [("flag", "u1"), ("vector", "f4", vectors.shape[1])])
    records["vector"] = vectors
    return records["vector"]


def column_of_objects(vectors):
    """What pandas makes of a list column."""
    return np.fromiter(vectors, object)


def read_only(vectors):
    return np.broadcast_to(vectors, vectors.shape)


def fixed_lists(vectors):
    return pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])


def lists(vectors):
    return pa.ListArray.from_arrays(np.arange(len(vectors) + 1) * vectors.shape[1], vectors.ravel())


IN_PLACE = {
    **{name: lambda x, name=name: x.astype(name) for name in ["float64", "float16", "int8", "uint8"]},
    "fortran": np.asfortranarray,
    "every other column": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "column slice": lambda x: np.hstack([x[:, :1], x])[:, 1:],
    "read-only": read_only,
    "arrow fixed lists": fixed_lists,
    "arrow lists": lists,
    "arrow slice": lambda x: lists(np.vstack([x[:3] + 1, x]))[3:],
    "arrow fixed slice": lambda x: fixed_lists(np.vstack([x[:3] + 1, x]))[3:],
    "arrow tensors": pa.FixedShapeTensorArray.from_numpy_ndarray,
}
CONVERTED = {
    **{name: lambda x, name=name: x.astype(name) for name in [">f4", ">f2", "int16", "int64"]},
    "list": np.ndarray.tolist,
    "list of arrays": list,
    "records": field_of_records,
    "objects": column_of_objects,
    "arrow large lists": lambda x: pa.array(x.tolist(), pa.large_list(pa.int64())),
    "arrow chunks": lambda x: pa.chunked_array([lists(x[:7]), lists(x[:0]), lists(x[7:])]),
}


@pytest.mark.parametrize("form", IN_PLACE | CONVERTED)
@pytest.mark.parametrize("borrow", [False, True])
def test_every_form_gives_the_plain_answer(form, borrow):
    convert = (IN_PLACE | CONVERTED)[form]
    results = nearcode.Index(convert(ROWS), borrow=borrow).search(convert(QUERIES), 5)
    assert_exact(results, ROWS, QUERIES, 5)


def bytes_allocated_to_index(rows):
    """By NumPy, which reports to tracemalloc. The index's own copy is not counted."""
    tracemalloc.start()
    try:
        nearcode.Index(rows, device="cpu")
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("form", IN_PLACE)
def test_no_conversion_copy(form):
    rows = whole_numbers(1000, 512, seed=2)
    convert = IN_PLACE[form]
    bytes_allocated_to_index(convert(ROWS))  # imports
    assert (
        bytes_allocated_to_index(convert(rows)) < rows.size / 4 < bytes_allocated_to_index(rows.astype(">f4"))
    )


def test_memory_map(tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    index = nearcode.Index(np.load(tmp_path / "rows.npy", mmap_mode="r"), borrow=True)
    distances, ids = index.search(np.load(tmp_path / "rows.npy", mmap_mode="r")[:9], 5)
    assert type(ids) is np.ndarray
    assert_exact((distances, ids), ROWS, ROWS[:9], 5)


def test_large_integers_keep_their_digits():
    assert nearcode.search([[2**40 + 2], [2**40 + 1]], [2**40], k=2)[1].tolist() == [1, 0]


@pytest.mark.parametrize("column", [lists, fixed_lists])
def test_parquet(tmp_path, column):
    pq.write_table(pa.table({"vector": column(ROWS)}), tmp_path / "rows.parquet", row_group_size=64)
    index = nearcode.Index(pq.read_table(tmp_path / "rows.parquet")["vector"])
    batches = (batch["vector"] for batch in pq.ParquetFile(tmp_path / "rows.parquet").iter_batches(50))
    distances, ids = zip(*index.search_batches(batches, 3), strict=True)
    assert_exact((np.vstack(distances), np.vstack(ids)), ROWS, ROWS, 3)


def test_arrow_numbers_are_one_vector_and_an_empty_column_is_none():
    index = nearcode.Index(ROWS)
    assert index.search(pa.array(ROWS[8]), 1)[1].tolist() == [8]
    assert index.search(lists(ROWS[:0]), 2)[1].shape == (0, 2)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (None, "row 3 of the base is null"),
        ([1.0], "row 3 of the base has 1 values; expected 2"),
        ([1.0, None], "row 3 of the base holds NaN"),
    ],
)
def test_a_bad_arrow_row_is_named(last, message):
    column = pa.chunked_array([[[0.0, 0.0], [1.0, 1.0]], [[2.0, 2.0], last]])
    with pytest.raises(ValueError, match=message):
        nearcode.Index(column)
