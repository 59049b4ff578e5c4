"""The arguments that several commands share."""

import argparse
import runpy
from pathlib import Path

from datasets4d.io import Access, Source
from datasets4d.runtime.errors import DataError
from datasets4d.sets.catalog import LoadOptions, Rewrite
from datasets4d.sets.registry import all_configs, configs_in


def add_source(parser: argparse.ArgumentParser, *, optional: bool = False) -> None:
    """SOURCE, and the options that say how to read it."""
    about = "a folder, a Hub repo (org/name or org/name@revision), or a hub package"
    parser.add_argument("source", nargs="?" if optional else None, metavar="SOURCE", help=about)
    parser.add_argument("--extra", action="append", metavar="SOURCE", help="more files for `real` and `synthetic`")
    parser.add_argument("--root", metavar="DIR", help="a local copy of the files that a hub package refers to")
    add_names(parser)


def add_names(parser: argparse.ArgumentParser) -> None:
    """`--names` and `--rewrite`."""
    parser.add_argument("--names", metavar="FILE", help="for geo4d: JSON with the names of keys and files, by role")
    about = "for geo4d: a Python file whose function `rewrite` is given each entry of a manifest, and returns it mended"
    parser.add_argument("--rewrite", metavar="FILE", type=_rewrite_in, help=about)


def _rewrite_in(path: str) -> Rewrite:
    function = runpy.run_path(path).get("rewrite") if Path(path).is_file() else None
    if not callable(function):
        raise argparse.ArgumentTypeError(f"{path} must be a Python file that defines rewrite(entry)")
    return function


def add_configs(parser: argparse.ArgumentParser) -> None:
    """`--config`."""
    parser.add_argument("--config", action="append", choices=all_configs(), help="only this config; may be repeated")


def open_source(args: argparse.Namespace) -> tuple[Source, LoadOptions]:
    """What the arguments of `add_source` name."""
    access = Access.grant()
    options = LoadOptions(access, extra_sources=args.extra, names=args.names, root=args.root, rewrite=args.rewrite)
    return access.open(args.source), options


def chosen_configs(args: argparse.Namespace, source: Source) -> list[str]:
    """Those of `--config`, or else all that the source holds."""
    configs = args.config or configs_in(source)
    if not configs:
        held = ", ".join(sorted(source.children())[:20]) or "nothing"
        known = ", ".join(all_configs())
        raise DataError(f"{source}: found none of {known}. It holds: {held}. If it is one, name it with --config")
    return configs
