"""Files of vectors, in the formats that the command line reads."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, TypeAlias, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nearcode import _core
from nearcode._host import as_numpy
from nearcode._scalars import Path, _flag, _integer, _path, _sized

Labelled: TypeAlias = tuple[NDArray[Any], list[str] | None]


class ReadOptions(TypedDict, total=False):
    """The keywords of `read` and `read_batches`. Each has a default that suits most files."""

    start: int  # the first row
    stop: int | None  # the row after the last
    format: str  # an extension to go by in place of the name's
    dtype: DTypeLike | None  # of a plain .bin file, or float32 or float64 for text
    header: bool | None
    label_columns: Sequence[int | str] | int | str | None  # names, or numbers from 0
    decimal: Literal[".", ","] | None


@overload
def read(
    path: Path, *, with_labels: Literal[False] = False, **options: Unpack[ReadOptions]
) -> NDArray[Any]: ...
@overload
def read(path: Path, *, with_labels: Literal[True], **options: Unpack[ReadOptions]) -> Labelled: ...
def read(path: Path, *, with_labels: bool = False, **options: Unpack[ReadOptions]) -> NDArray[Any] | Labelled:
    """A file's vectors as a matrix of the type that it stores; `with_labels` adds its labels, or None."""
    with_labels = _flag("with_labels", with_labels)
    labelled = _unpack(options.get("dtype"), *_core.read(_path(path), _read_options(**options)))
    return labelled if with_labels else labelled[0]


def read_batches(path: Path, rows: int = 65_536, **options: Unpack[ReadOptions]) -> Iterator[NDArray[Any]]:
    """A file's vectors, so many `rows` at a time, as `Index.search_batches` takes them."""
    if _sized("rows", rows, 64) < 1:
        raise ValueError(f"rows is {rows}; expected 1 or more")
    batches = _core.Batches(_path(path), _read_options(**options))
    while len(batch := _unpack(options.get("dtype"), *batches.next(rows))[0]):
        yield batch


def write(
    path: Path,
    rows: Any,
    *,
    labels: Iterable[object] | None = None,
    dtype: DTypeLike | None = None,
    round: bool = False,
) -> None:
    """Saves a matrix from host memory in the format that `path` names. The file appears whole or not at all.

    Args:
        labels: one for each row, for the text formats.
        dtype: the type to store. Without one it is the format's own, or else that of `rows`.
        round: store the nearest value where the type lacks the exact one, instead of refusing it.
    """
    given = np.asanyarray(rows) if hasattr(rows, "__array__") and not hasattr(rows, "to_pylist") else rows
    if isinstance(given, list | tuple):
        given = np.asarray(given)
    array = as_numpy(given, "rows")
    if array.ndim != 2:
        raise ValueError(f"the shape of the rows is {array.shape}; expected (rows, dimension)")
    usual = array.dtype
    if isinstance(given, np.ndarray) and given.dtype.kind in "iu":
        usual = given.dtype
    if not isinstance(labels, Iterable | None):
        raise TypeError(f"labels is {labels!r}; expected one for each row")
    texts = None if labels is None else [_encode(label) for label in labels]
    if texts is not None and len(texts) != len(array):
        raise ValueError(f"there are {len(texts)} labels; expected {len(array)}, one for each row")
    _core.write(_path(path), array, texts, _type_name(dtype) or "", usual.name, _flag("round", round))


def _encode(label: object) -> bytes:
    return label if isinstance(label, bytes) else str(label).encode(errors="surrogateescape")


def _type_name(dtype: DTypeLike | None) -> str | None:
    if dtype is None:
        return None
    try:
        return "bfloat16" if isinstance(dtype, str) and dtype == "bfloat16" else np.dtype(dtype).name
    except TypeError:
        raise TypeError(f"dtype is {dtype!r}; expected an element type such as 'float32'") from None


def _column_names(columns: Sequence[int | str] | int | str) -> list[str]:
    """As the command line spells them, which counts from 1."""
    each = columns if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]
    return [c if isinstance(c, str) else str(_integer("one of label_columns", c) + 1) for c in each]


def _read_options(
    *,
    start: int = 0,
    stop: int | None = None,
    format: str = "",
    dtype: DTypeLike | None = None,
    header: bool | None = None,
    label_columns: Sequence[int | str] | int | str | None = None,
    decimal: str | None = None,
) -> _core.ReadOptions:
    start = _sized("start", start, 64)
    if stop is not None and _sized("stop", stop, 64) < start:
        raise ValueError(f"stop is {stop}; expected {start} or more")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal is {decimal!r}; expected '.' or ','")
    if header not in (None, True, False) or type(header) is int:  # to pandas, 0 means that there is one
        raise TypeError(f"header is {header!r}; expected True, False or None")
    names = None if label_columns is None else _column_names(label_columns)
    limit = None if stop is None else stop - start
    return _core.ReadOptions(start, limit, str(format), _type_name(dtype), header, names, decimal)


def _unpack(
    asked: DTypeLike | None, data: NDArray[np.uint8], delivered: str, stored: str, labels: list[bytes] | None
) -> Labelled:
    if _type_name(asked) not in (None, stored):
        raise ValueError(f"dtype is {_type_name(asked)}, but the file holds {stored}; convert it with astype")
    rows: NDArray[Any]
    if delivered == "bfloat16":  # which NumPy lacks
        rows = (data.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    else:
        rows = data.view(delivered).astype(stored, copy=False)
    return rows, None if labels is None else [label.decode(errors="surrogateescape") for label in labels]
