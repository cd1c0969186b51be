"""The choices of a run that apply to all its rows."""

from dataclasses import dataclass
from pathlib import Path

# Each engine, and the module that it needs.
ENGINES = {
    "nearcode": "nearcode",
    "faiss": "faiss",
    "cuvs": "cuvs",
    "flashlib32": "flashlib",
    "flashlib16": "flashlib",
    "torch": "torch",
}


@dataclass(frozen=True)
class Settings:
    engines: tuple[str, ...]
    cache: Path
    threads: int
    seconds: float  # spent on timing each engine on each row
    most_checked: int | None = None
    route: str = "auto"
    precision: str = "auto"
