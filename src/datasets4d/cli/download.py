"""`datasets4d download`."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from datasets4d.cli import arguments
from datasets4d.runtime.text import print_lines, size
from datasets4d.sets.checkout.download import Download
from datasets4d.sets.registry import all_configs, set_in


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_source(parser)
    parser.add_argument("config", metavar="CONFIG", choices=all_configs())
    parser.add_argument("cases", nargs="*", metavar="CASE", help="names or glob patterns (default: all)")
    parser.add_argument("--into", required=True, type=Path, metavar="CHECKOUT", help="the benchmark's folder")
    parser.add_argument("--dry-run", action="store_true", help="say the size, and write nothing")
    parser.add_argument("--overwrite", action="store_true", help="replace files that differ from the source's")


def run(args: argparse.Namespace) -> int:
    folder = args.into.expanduser()
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder}: --into must be a folder, and this is a file")
    source, options = arguments.open_source(args)
    case_set = set_in(source, args.config, options.root)
    catalog = case_set.open(args.config, source, replace(options, cases=args.cases or None))
    checkout = case_set.checkout(catalog)
    download = Download(checkout, folder, overwrite=args.overwrite)

    total = sum(original.size() for original in download.originals)
    _say(
        f"{args.config}: {_count(len(catalog.cases), 'case')}, {_count(len(download.originals), 'file')}, {size(total)}"
    )
    print_lines(*checkout.notes, file=sys.stderr)
    _say(f"{size(download.survey())} left to fetch into {folder}")
    if not args.dry_run:
        download.run()

    print_lines(*sorted(download.faults), file=sys.stderr)
    for path in sorted(download.kept):
        print_lines(f"{path}: kept, since it differs from the source's. --overwrite replaces it", file=sys.stderr)
    if download.faults or download.kept:
        return 1
    _say("Nothing was written." if args.dry_run else "Done.")
    return 0


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _say(line: str) -> None:
    print_lines(line)
    sys.stdout.flush()  # in a pipe too, the size comes before the wait
