"""`datasets4d demo`: generated data in the form of the published sets."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dir", nargs="?", type=Path, metavar="DIR", help="keep the sample here")


def run(args: argparse.Namespace) -> int:
    from datasets4d.cli.demo.tour import demo

    demo(args.dir)
    return 0
