"""`datasets4d build`."""

import argparse
import sys
from pathlib import Path

from datasets4d.cli import arguments
from datasets4d.io import Access
from datasets4d.runtime.text import abbreviate, print_lines
from datasets4d.sets.catalog import LoadOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument(
        "sources", nargs="+", metavar="SOURCE", help="folders and Hub repos; the first to hold a file wins"
    )
    about_repo = "the repo that a folder is a copy of; one for each folder, in order"
    parser.add_argument("--repo", action="append", metavar="ORG/NAME", help=about_repo)
    parser.add_argument("--local", action="store_true", help="refer to local files: the package must not be published")
    arguments.add_configs(parser)
    arguments.add_names(parser)


def run(args: argparse.Namespace) -> int:
    from datasets4d.publish.build import build
    from datasets4d.publish.copies import Copy, open_sources

    options = LoadOptions(Access.grant(), names=args.names, rewrite=args.rewrite)
    sources = open_sources(args.sources, args.repo or [], options.access, local=args.local)
    counts = build(args.out, sources, options, local=args.local, configs=args.config or ())
    for source in sources:
        if not isinstance(source, Copy):
            continue
        if missing := source.missing():
            print_lines(f"Left out, since {source} does not have them: {abbreviate(missing)}", file=sys.stderr)
        if source.hidden:
            hidden = abbreviate(sorted(source.hidden))
            print_lines(f"Left out, since {source.repo} does not have them: {hidden}", file=sys.stderr)
    print_lines(f"Wrote {args.out}: {', '.join(f'{config} ({count:,} cases)' for config, count in counts.items())}")
    if args.local:
        print_lines("It is for this machine only.")
    else:
        print_lines("Publish it with: hf upload ORG/NAME FOLDER --repo-type dataset")
    return 0
