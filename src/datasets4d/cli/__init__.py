"""The `datasets4d` command. Only the chosen subcommand's module is imported, so that `--help` answers at once."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib import import_module

from datasets4d.runtime.text import print_lines

# Each is a module of this package, with `add_arguments(parser)` and `run(args)`, which returns the exit status.
COMMANDS = {
    "demo": "Stream generated sample data through a DataLoader, with no network.",
    "info": "List a source's configs, cases, columns and sizes.",
    "show": "Draw one case as a contact sheet, a video or a 3D recording.",
    "check": "Test a source against its format. The exit status is 1 on any fault.",
    "cache": "Show the frame cache, clear it, or fill it ahead of a run with the frames of a source.",
    "download": "Put the files of some cases where the benchmark's own scorer reads them.",
    "build": "Write the hub package of whichever configs the sources hold.",
    "extract": "Compute ground-truth depth, flow and tracks from 4DCodeBench's synthetic worlds.",
    "score": "Score the outputs of one or more models, and print the report.",
}


def _chosen_command(argv: Sequence[str]) -> str:
    parser = argparse.ArgumentParser(prog="datasets4d", description="Fast, lazy datasets for 4D vision.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, about in COMMANDS.items():
        commands.add_parser(name, help=about)
    return parser.parse_args(argv[:1]).command


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    name = _chosen_command(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names and faults may be Korean, and the terminal ASCII
    try:
        command = import_module(f"datasets4d.cli.{name}")
        parser = argparse.ArgumentParser(prog=f"datasets4d {name}", description=COMMANDS[name])
        command.add_arguments(parser)
        return command.run(parser.parse_intermixed_args(argv[1:]))
    except (OSError, ValueError, ModuleNotFoundError) as error:
        print_lines(f"datasets4d: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("datasets4d: interrupted. Finished work is kept, and the same command resumes it.", file=sys.stderr)
        return 130
