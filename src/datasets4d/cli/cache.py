"""`datasets4d cache`."""

import argparse
from typing import get_args

from datasets4d.cli import arguments
from datasets4d.clips.cache.folder import CacheFolder
from datasets4d.kinds.warp import Fit
from datasets4d.runtime import text
from datasets4d.sets.registry import all_configs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_source(parser, optional=True)
    parser.add_argument("config", nargs="?", choices=all_configs(), metavar="CONFIG", help="the config to fill it with")
    parser.add_argument("cases", nargs="*", metavar="CASE", help="case names or glob patterns (default: every case)")
    parser.add_argument("--columns", metavar="NAME[,NAME...]", help="as for Clips (default: every array)")
    parser.add_argument("--size", type=int, nargs=2, metavar=("HEIGHT", "WIDTH"), help="as for Clips")
    parser.add_argument("--fit", choices=get_args(Fit), default="stretch", help="as for Clips")
    parser.add_argument("--cache", metavar="DIR", help="the folder (default: that of cache=True)")
    parser.add_argument("--cache-size", metavar="SIZE", help="its bound, such as 20GB")
    parser.add_argument("--clear", action="store_true", help="remove every entry first")


def run(args: argparse.Namespace) -> int:
    if args.source is not None and args.config is None:
        raise ValueError("To fill the cache give SOURCE and CONFIG, to show it neither, and to clear it --clear")
    folder = CacheFolder(args.cache, args.cache_size)
    if args.clear:
        text.print_lines(f"Removed {text.size(folder.trim(0))}")
    share = 1.0 if args.source is None else _fill(args, folder)
    entries = folder.entries()
    used = sum(entry.size for entry in entries)
    text.print_lines(f"{folder.path}: {len(entries):,} entries, {text.size(used)} of {text.size(folder.bound(used))}")
    return int(share < 1)


def _fill(args: argparse.Namespace, folder: CacheFolder) -> float:
    from datasets4d.clips.windows import Clips
    from datasets4d.hf.loading import load_dataset

    options = {"extra_sources": args.extra, "root": args.root, "names": args.names, "rewrite": args.rewrite}
    cases = load_dataset(args.source, args.config, streaming=True, cases=args.cases or None, **options)
    columns = args.columns and args.columns.split(",")
    return Clips(
        cases, columns=columns, size=args.size, fit=args.fit, cache=folder.path, cache_size=args.cache_size
    ).fill()  # type: ignore[arg-type]
