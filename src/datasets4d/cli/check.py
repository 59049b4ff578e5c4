"""`datasets4d check`."""

import argparse
import json
import sys
from contextlib import redirect_stdout

from datasets4d.cli import arguments
from datasets4d.io import Access, Source
from datasets4d.runtime.text import print_lines, table
from datasets4d.sets.checks import check
from datasets4d.sets.findings import Findings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_source(parser)
    arguments.add_configs(parser)
    about_deep = "decode every chunk and frame, and compare each file with the hash that the Hub lists"
    parser.add_argument("--deep", action="store_true", help=about_deep)
    about_repo = "with --deep: the repo that a folder is a copy of; one for SOURCE and then each --extra, in order"
    parser.add_argument("--repo", action="append", metavar="ORG/NAME[@REV]", help=about_repo)
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    source, options = arguments.open_source(args)
    repos = _repos_of_folders(args, source, options.access)
    configs = arguments.chosen_configs(args, source)
    with redirect_stdout(sys.stderr):  # OpenEXR prints its warnings, which would break the JSON
        found = {config: check(config, source, options, deep=args.deep, repos=repos) for config in configs}
    faulty = any(findings.faults for findings in found.values())
    if args.json:
        reports = {config: _as_json(findings) for config, findings in found.items()}
        print(json.dumps({"source": source.uri, "ok": not faulty, "configs": reports}))
        return int(faulty)
    for config, findings in found.items():
        print_lines(f"{config}: {findings.cases:,} cases, {len(findings.faults) or 'no'} faults")
        print_lines(*(f"  fault: {fault}" for fault in findings.faults))
        print_lines(*(f"  note: {note}" for note in findings.notes))
        print_lines(*(f"  {line}" for line in _origin_lines(findings)))
    return int(faulty)


def _as_json(findings: Findings) -> dict[str, object]:
    return vars(findings) | {"origins": [origin._asdict() for origin in findings.origins]}


def _origin_lines(findings: Findings) -> list[str]:
    """A table of where each column comes from. The value and the file are those of its first case."""
    rows = [(own.column, own.cases, own.value, own.file, own.key, own.rule) for own in findings.origins]
    return table([("column", "cases", "first value", "file", "key", "rule"), *rows]).split("\n") if rows else []


def _repos_of_folders(args: argparse.Namespace, source: Source, access: Access) -> dict[str, Source]:
    """The repos of `--repo`, by the uri of each one's folder. The last folders may have none."""
    if not args.repo:
        return {}
    if not args.deep:
        raise ValueError("--repo names the repo whose hashes --deep compares. Add --deep")
    folders = [own for own in (source, *map(access.open, args.extra or ())) if not own.remote]
    if len(args.repo) > len(folders):
        raise ValueError(
            f"Give --repo at most once for each folder: there are {len(folders)} folders and {len(args.repo)} repos"
        )
    return {folder.uri: access.open(f"hf://datasets/{repo}") for folder, repo in zip(folders, args.repo)}
