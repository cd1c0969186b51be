from typing import final

version: str
max_rows: int

@final
class Pass:
    @property
    def route(self) -> str: ...
    @property
    def precision(self) -> str: ...
    @property
    def queries(self) -> int: ...

@final
class Report:
    @property
    def passes(self) -> list[Pass]: ...
    @property
    def seconds(self) -> float: ...

@final
class DeviceInfo:
    @property
    def device(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def processors(self) -> int: ...
    @property
    def capability(self) -> int: ...
    @property
    def memory(self) -> int: ...

@final
class Context:
    def __init__(self, device: str, threads: int, memory: str, /) -> None: ...

@final
class IndexOptions:
    def __init__(self, metric: str, borrow: bool, route: str, precision: str, /) -> None: ...

@final
class Index:
    def __init__(self, context: Context, rows: object, options: IndexOptions, stream: int, /) -> None: ...
    def search(self, queries: object, k: int, distances: object, ids: object, stream: int, /) -> Report: ...
    @property
    def size(self) -> int: ...
    @property
    def dimension(self) -> int: ...
    @property
    def metric(self) -> str: ...
    @property
    def device(self) -> str: ...

def devices() -> list[DeviceInfo]: ...
def search(
    context: Context,
    rows: object,
    metric: str,
    queries: object,
    k: int,
    distances: object,
    ids: object,
    stream: int,
    /,
) -> Report: ...
def explain(
    context: Context, options: IndexOptions, rows: int, dimension: int, queries: int, k: int, /
) -> str: ...
