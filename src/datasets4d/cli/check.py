"""`datasets4d check`."""

import argparse
import json

from datasets4d.cli import arguments
from datasets4d.sets.checks import check


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_source(parser)
    arguments.add_configs(parser)
    parser.add_argument("--deep", action="store_true", help="decode every chunk and frame")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    source, options = arguments.open_source(args)
    found = {
        config: check(config, source, options, deep=args.deep) for config in arguments.chosen_configs(args, source)
    }
    faulty = any(findings.faults for findings in found.values())
    if args.json:
        configs = {config: vars(findings) for config, findings in found.items()}
        print(json.dumps({"source": source.uri, "ok": not faulty, "configs": configs}))
        return int(faulty)
    for config, findings in found.items():
        print(f"{config}: {findings.cases:,} cases, {len(findings.faults) or 'no'} faults")
        for fault in findings.faults:
            print(f"  fault: {fault}")
        for note in findings.notes:
            print(f"  note: {note}")
    return int(faulty)
