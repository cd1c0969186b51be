"""Loading what `save` wrote."""

from typing import Any

from nearcode import _core
from nearcode._codecs import load_codec
from nearcode._contexts import context_for
from nearcode._index import Index
from nearcode._scalars import Path, _flag, _path


def load(
    path: Path,
    device: str = "auto",
    *,
    memory: int | str | None = None,
    threads: int = 0,
    borrow: bool = False,
) -> Any:
    """The `Index` or the `Codec` in a file. Every byte of it is checked, and it is not needed afterwards.

    The other arguments are those of `Index`, and do not matter to a codec. With `borrow`, an index that has
    a codec reads its rows and codes from the mapped file, which must then not be changed in place.
    """
    if _core.saved_kind(_path(path)) == "codec":
        return load_codec(path)
    place = str(device), threads, memory
    return Index._wrap(_core.load_index(context_for(*place), _path(path), _flag("borrow", borrow)), place)
