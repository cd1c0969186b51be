"""Loading what `save` wrote."""

import os

from nearcode import _core
from nearcode._contexts import context_for
from nearcode._files import Path
from nearcode._index import Index
from nearcode._search import _integer


def load(path: Path, device: str = "auto", *, memory: int | str | None = None, threads: int = 0) -> Index:
    """A saved index, on any device. Every byte of the file is checked, and it is not needed afterwards."""
    place = str(device), _integer("threads", threads), memory
    return Index._wrap(_core.load_index(context_for(*place), os.fspath(path)), place)
