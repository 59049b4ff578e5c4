"""The `datasets4d` command. Each subcommand imports what it needs, so that `--help` answers at once."""

import argparse
import io
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from datasets4d.cli import extract
from datasets4d.runtime.errors import DataError
from datasets4d.sets.schema import CONFIGS

SOURCE = "a folder, a Hub repo (org/name or org/name@revision), or a hub package"


def _demo(args: argparse.Namespace) -> int:
    from datasets4d.cli.demo.run import demo

    demo(args.dir)
    return 0


def _opened(args: argparse.Namespace) -> tuple[Any, list[str], dict[str, Any]]:
    """The source, the configs to look at, and the options of their catalogs."""
    from datasets4d.io import open_source
    from datasets4d.sets.registry import any_configs

    source = open_source(args.source)
    configs = args.config or any_configs(source)
    if not configs:
        held = ", ".join(sorted(source.children())[:20]) or "nothing"
        raise DataError(
            f"{source}: found none of {', '.join(CONFIGS)}. It holds: {held}. If it is one, name it with --config"
        )
    return source, configs, {"extra_sources": args.extra, "names": args.names, "root": args.root}


def _info(args: argparse.Namespace) -> int:
    from datasets4d.cli.info import as_text, info
    from datasets4d.sets.registry import any_catalog

    source, configs, options = _opened(args)
    found = {config: info(any_catalog(config, source, **options)) for config in configs}
    print(
        json.dumps({"source": source.uri, "configs": found})
        if args.json
        else "\n".join(map(as_text, found, found.values()))
    )
    return 0


def _check(args: argparse.Namespace) -> int:
    from datasets4d.sets.checks import check

    source, configs, options = _opened(args)
    found = {config: check(config, source, deep=args.deep, **options) for config in configs}
    faulty = any(findings.faults for findings in found.values())
    if args.json:
        print(
            json.dumps({"source": source.uri, "ok": not faulty, "configs": {c: vars(own) for c, own in found.items()}})
        )
    for config, findings in {} if args.json else found.items():
        print(f"{config}: {findings.cases:,} cases, {len(findings.faults) or 'no'} faults")
        for kind, lines in (("fault", findings.faults), ("note", findings.notes)):
            print(*(f"  {kind}: {line}\n" for line in lines), sep="", end="")
    return int(faulty)


def _show(args: argparse.Namespace) -> int:
    from datasets4d.formats.lazy import lazy_row
    from datasets4d.sets.registry import any_catalog
    from datasets4d.viz.show import show

    source, (config,), options = _opened(args)
    catalog = any_catalog(config, source, cases=args.case, **options)
    if len(catalog.cases) > 1:
        raise ValueError(f"{args.case!r} matches {len(catalog.cases)} cases, and one is drawn at a time")
    show(lazy_row(catalog.shard_rows(0)[0]), args.output)
    print(f"Wrote {args.output}")
    return 0


def _build(args: argparse.Namespace) -> int:
    from datasets4d.publish.build import build
    from datasets4d.publish.copies import Copy, open_sources
    from datasets4d.runtime.text import abbreviate

    sources = open_sources(args.sources, args.repo or [])
    counts = build(args.out, sources, local=args.local, configs=args.config or (), names=args.names)
    for source in sources:
        if isinstance(source, Copy) and source.hidden:
            print(
                f"Left out, since {source.repo} does not have them: {abbreviate(sorted(source.hidden))}",
                file=sys.stderr,
            )
    print(f"Wrote {args.out}: {', '.join(f'{config} ({count:,} cases)' for config, count in counts.items())}")
    print(
        "It is for this machine only."
        if args.local
        else "Publish it with: hf upload ORG/NAME FOLDER --repo-type dataset"
    )
    return 0


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="datasets4d", description="Fast, lazy datasets for 4D vision.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable[[argparse.Namespace], int], about: str) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=about, description=about)
        own.set_defaults(run=run)
        return own

    demo = command("demo", _demo, "Stream generated sample data through a DataLoader, with no network.")
    demo.add_argument("dir", nargs="?", type=Path, metavar="DIR", help="keep the sample here")
    info = command("info", _info, "List a source's configs, cases, columns and sizes.")
    show = command("show", _show, "Draw one case as a contact sheet or a video.")
    check = command("check", _check, "Test a source against its format. The exit status is 1 on any fault.")
    build = command("build", _build, "Write the hub package of whichever configs the sources hold.")
    extract.add_arguments(command("extract", extract.run, extract.DESCRIPTION))

    for own in (info, show, check):
        own.add_argument("source", metavar="SOURCE", help=SOURCE)
        own.add_argument("--extra", action="append", metavar="SOURCE", help="more files for `real` and `synthetic`")
        own.add_argument("--root", metavar="DIR", help="a local copy of the files that a hub package refers to")
    show.add_argument("config", nargs=1, choices=CONFIGS, metavar="CONFIG", help=", ".join(CONFIGS))
    show.add_argument("case", metavar="CASE")
    show.add_argument("-o", "--output", required=True, type=Path, metavar="FILE", help="a .png or an .mp4")
    check.add_argument("--deep", action="store_true", help="decode every chunk and frame")
    build.add_argument("out", type=Path, metavar="OUT")
    build.add_argument(
        "sources", nargs="+", metavar="SOURCE", help="folders and Hub repos; the first to hold a file wins"
    )
    build.add_argument(
        "--repo",
        action="append",
        metavar="ORG/NAME",
        help="the repo that a folder is a copy of; one for each folder, in order",
    )
    build.add_argument("--local", action="store_true", help="refer to local files: the package must not be published")
    for own in (info, check):
        own.add_argument("--json", action="store_true", help="print JSON")
    for own in (info, check, build):
        own.add_argument("--config", action="append", choices=CONFIGS, help="only this config; may be repeated")
    for own in (info, show, check, build):
        own.add_argument("--names", metavar="FILE", help="JSON overrides of the names assumed for geo4d")
    if argv and argv[0] in commands.choices:  # only a command's own parser takes options between its names
        return commands.choices[argv[0]].parse_intermixed_args(argv[1:])
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    args = _parse(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names and faults may be Korean, and the terminal ASCII
    try:
        return args.run(args)
    except (OSError, ValueError) as error:
        print(f"datasets4d: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("datasets4d: interrupted. Finished work is kept, and the same command resumes it.", file=sys.stderr)
        return 130
