"""Checks of the arguments that are not arrays. Each refusal names the argument; C++'s bindings would not."""

import operator
import os
from typing import Any, TypeAlias

import numpy as np

Path: TypeAlias = str | os.PathLike[str]


def _integer(name: str, value: int) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} is {value!r}; expected an integer") from None


def _within(name: str, value: int, least: int, most: int) -> int:
    if not least <= (value := _integer(name, value)) <= most:
        raise ValueError(f"{name} is {value}; expected {least} to {most}")
    return value


def _sized(name: str, value: int, bits: int = 32) -> int:
    """Any integer that C++ can be given, and will then judge."""
    if abs(value := _integer(name, value)) >= 2 ** (bits - 1):
        raise ValueError(f"{name} is {value}; expected a count below 2**{bits - 1}")
    return value


def _count(name: str, value: int | None) -> int | None:
    return None if value is None else _sized(name, value)


def _seed(seed: int) -> int:
    return _within("seed", seed, 0, 2**64 - 1)


def _real(name: str, value: float) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise TypeError(f"{name} is {value!r}; expected a floating-point number") from None


def _flag(name: str, value: Any) -> bool:
    """`bool` would take "no" for true."""
    if not isinstance(value, int | np.bool_ | np.integer) or value not in (0, 1):
        raise TypeError(f"{name} is {value!r}; expected True or False")
    return bool(value)


def _path(path: Path) -> str:
    try:
        return os.fspath(path)
    except TypeError:
        raise TypeError(f"path is {path!r}; expected the name of a file") from None
