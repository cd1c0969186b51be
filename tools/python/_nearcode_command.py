"""The `nearcode` command of the wheel. It is outside the package so that it starts without loading NumPy."""

import os
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "nearcode", "bin", "nearcode")
    os.execv(program, ["nearcode", *sys.argv[1:]])
