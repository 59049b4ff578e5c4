"""The command line of `datasets4d extract` and `scripts/extract_synthetic.py`."""

import argparse
import atexit
import gc
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from datasets4d.cli import COMMANDS
from datasets4d.extract import HUB_REPO
from datasets4d.extract.outputs import EXTRAS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cases", nargs="*", metavar="CASE", help="case names or glob patterns (default: every case)")
    parser.add_argument(
        "--data",
        default="data",
        metavar="DIR",
        help=f"a folder with synthetic/<case>/world/ or worlds/<case>.h5, or the Hub repo {HUB_REPO} (default: data)",
    )
    parser.add_argument(
        "--out", type=Path, default=Path("synthetic"), metavar="DIR", help="writes DIR/<case>/ (default: synthetic)"
    )
    parser.add_argument(
        "--device",
        choices=("auto", "cuda", "cpu"),
        default="auto",
        help="where to render; cuda needs nvdiffrast (default: the faster one for this many cases and cores)",
    )
    parser.add_argument(
        "--with",
        dest="extras",
        action="append",
        default=[],
        metavar="NAME[,NAME...]",
        help=f"more ground truth, in files of its own: {', '.join(EXTRAS)}, or all",
    )
    parser.add_argument(
        "--jobs", type=_positive, metavar="N", help="cases at once (default: as many as the cores and memory allow)"
    )
    parser.add_argument("--overwrite", action="store_true", help="extract finished cases again")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)


def run(args: argparse.Namespace) -> int:
    """Extract the cases. The exit status is 0, 1 after any fault, or 130 when interrupted."""
    try:
        with _process_settings():
            from datasets4d.extract.batch import Options, extract_cases

            options = Options(args.out, args.device, args.extras, args.overwrite, args.jobs)
            return extract_cases(args.cases, args.data, options)
    except KeyboardInterrupt:
        print("Interrupted. Finished cases are kept; run the same command again to resume.", file=sys.stderr)
        return 130


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=COMMANDS["extract"])
    add_arguments(parser)
    return run(parser.parse_intermixed_args(argv))


@contextmanager
def _process_settings() -> Iterator[None]:
    with ExitStack() as stack:
        # Schedulers and torchrun stop a job with SIGTERM, which should clean up as Ctrl-C does.
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        # numba makes many objects that live to the end, and scanning them slows both start-up and exit.
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        yield
