"""The C++ contexts behind Python calls. A context holds threads and scratch memory, so calls share them."""

import functools

from nearcode import _core
from nearcode._scalars import _sized


@functools.lru_cache(maxsize=8)
def _shared(device: str, threads: int) -> _core.Context:
    return _core.Context(device, threads, "0")


def context_for(device: object, threads: int, memory: int | str | None) -> _core.Context:
    """A budget covers all that its context allocates, so whoever names one gets a context to themselves."""
    name = str(device)  # a torch.device will do
    threads = _sized("threads", threads)
    if memory is None:
        return _shared("cuda:0" if name == "cuda" else name, threads)
    return _core.Context(name, threads, str(memory))


def clear_cache() -> None:
    """Lets go of the threads and scratch memory kept between calls. They last while an index uses them."""
    _shared.cache_clear()
