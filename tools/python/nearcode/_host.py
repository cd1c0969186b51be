"""Turns host data into a NumPy array that DLPack can describe, copying only what it cannot."""

import sys
from collections.abc import Iterator, Set, ValuesView
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

_READ_IN_PLACE = frozenset(map(np.dtype, ["float32", "float64", "float16", "int8", "uint8"]))


def as_numpy(data: Any, what: str) -> NDArray[Any]:
    array = data if type(data) is np.ndarray else _gather(data, what)
    if array.dtype == object:  # a pandas column of vectors
        array = _gather(array.tolist(), what)
    if array.dtype not in _READ_IN_PLACE:
        _refuse_rounding(array, what)
        array = array.astype(_type_that_holds(array.dtype, what))
    if array.shape == (0,):  # an empty list is no vectors, not one vector of no values
        return array.reshape(0, 0)
    return array if array.flags.aligned else array.copy()


def as_int64(data: Any, what: str) -> NDArray[np.int64]:
    if isinstance(data, range):
        data = np.arange(data.start, data.stop, data.step)
    if isinstance(data, Iterator):  # a later batch, or `add`'s caller, would find it used up
        raise TypeError(f"the {what} are an iterator; expected a list or an array")
    _refuse_masked(data, what)
    array = np.asarray(list(data) if isinstance(data, Set | ValuesView) else data)
    if array.size and array.dtype.kind not in "iu":
        refuse_as_integers(array.dtype, what)
    if array.dtype == np.uint64 and array.max(initial=0) >= 2**63:
        raise ValueError(f"the {what} hold {array.max()}; expected at most 2^63 - 1")
    return np.require(array, np.int64, ["C_CONTIGUOUS", "ALIGNED"])


def refuse_as_integers(dtype: object, what: str) -> NoReturn:
    hint = "; `nonzero` gives the positions of a mask" if "bool" in str(dtype) else ""
    raise TypeError(f"the element type of the {what} is {dtype}; expected integers that int64 holds{hint}")


def _refuse_masked(data: Any, what: str) -> None:
    # To name `np.ma` imports it, which takes milliseconds.
    if "numpy.ma" in sys.modules and np.ma.is_masked(data):
        raise ValueError(f"some values of the {what} are masked; expected a number in every place")


def _refuse_rounding(array: NDArray[Any], what: str) -> None:
    is_wide = array.dtype.kind in "iu" and array.itemsize == 8
    if is_wide and max(int(array.max(initial=0)), -int(array.min(initial=0))) > 2**53:
        raise ValueError(f"an integer in the {what} is beyond 2^53, where float64 rounds; expected none")


def _type_that_holds(dtype: np.dtype[Any], what: str) -> np.dtype[Any]:
    for wider in map(np.dtype, ["uint8", "int8", "float16", "float32", "float64"]):
        if np.can_cast(dtype, wider):
            return wider
    raise TypeError(f"the element type of the {what} is {dtype}; expected real numbers of at most 64 bits")


def _gather(data: Any, what: str) -> NDArray[Any]:
    arrow = sys.modules.get("pyarrow")
    if arrow is not None and isinstance(data, arrow.Array | arrow.ChunkedArray):
        return _from_arrow(arrow, data, what)
    _refuse_masked(data, what)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"the {what} cannot be read as vectors of one length: {error}") from None
    if array.ndim == 0:
        raise TypeError(f"the type of the {what} is {type(data).__name__}; expected an array or a list")
    return array


def _from_arrow(arrow: Any, column: Any, what: str) -> NDArray[Any]:
    """A column of lists, as a matrix. One chunk is not copied. A null number becomes NaN, to be refused."""
    chunks = column.chunks if isinstance(column, arrow.ChunkedArray) else [column]
    parts: list[NDArray[Any]] = []
    first_row = 0
    for chunk in filter(len, chunks):
        lists = chunk.storage if isinstance(chunk, arrow.ExtensionArray) else chunk
        if not hasattr(lists, "value_lengths"):  # numbers: one vector
            return np.asarray(column)
        if lists.null_count:
            row = first_row + lists.is_null().index(True).as_py()
            raise ValueError(f"row {row} of the {what} is null; expected a list of numbers")
        lengths = lists.value_lengths().to_numpy()
        dimension = parts[0].shape[1] if parts else lengths[0]
        if (odd := np.flatnonzero(lengths != dimension)).size:
            raise ValueError(
                f"row {first_row + odd[0]} of the {what} has {lengths[odd[0]]} values; "
                f"expected {dimension}, as in row 0"
            )
        parts.append(lists.flatten().to_numpy(zero_copy_only=False).reshape(len(lists), dimension))
        first_row += len(lists)
    if not parts:
        return np.empty((0, getattr(column.type, "list_size", 0)), np.float32)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
