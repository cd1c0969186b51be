"""usage: parse_only.py SCRIPT [ARGUMENTS]. Runs a benchmark until its own parser has taken the arguments."""

import argparse
import runpy
import sys
from pathlib import Path
from unittest import mock

# The benchmarks import these at once, and the tests do not install them.
PEERS = ["torch", "torch.nn", "torch.nn.functional", "sklearn", "sklearn.metrics", "threadpoolctl"]


def parse_and_exit(parser, *arguments, parse=argparse.ArgumentParser.parse_args):
    parse(parser, *arguments)
    sys.exit(0)


if __name__ == "__main__":
    del sys.argv[0]
    sys.path[0] = str(Path(sys.argv[0]).parent)
    sys.modules.update({name: mock.MagicMock() for name in PEERS})
    argparse.ArgumentParser.parse_args = parse_and_exit
    runpy.run_path(sys.argv[0], run_name="__main__")
    sys.exit(f"{sys.argv[0]} parsed no arguments")
