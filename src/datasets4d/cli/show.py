"""`datasets4d show`."""

import argparse
from dataclasses import replace
from pathlib import Path

from datasets4d.cli import arguments
from datasets4d.runtime.text import print_lines
from datasets4d.sets.registry import all_configs, set_in


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_source(parser)
    parser.add_argument("config", choices=all_configs(), metavar="CONFIG", help=", ".join(all_configs()))
    parser.add_argument("case", metavar="CASE")
    about_output = "a .png, an .mp4, or an .rrd for the Rerun viewer"
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="FILE", help=about_output)
    parser.add_argument("--column", action="append", metavar="NAME", help="draw only this column; may be repeated")


def run(args: argparse.Namespace) -> int:
    from datasets4d.viz.show import show

    source, options = arguments.open_source(args)
    catalog = set_in(source, args.config, args.root).open(args.config, source, replace(options, cases=args.case))
    if len(catalog.cases) > 1:
        raise ValueError(f"{args.case!r} matches {len(catalog.cases)} cases, and one is drawn at a time")
    show(catalog.shard_rows(0)[0], args.output, columns=args.column)
    print_lines(f"Wrote {args.output}")
    return 0
