"""Many cases: progress, and a report of those that fail."""

import errno
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from datasets4d.extract.cases import Fetch, find_worlds
from datasets4d.extract.devices import DeviceError, open_rasteriser
from datasets4d.extract.outputs import files_for
from datasets4d.extract.ranks import Rank
from datasets4d.extract.workers import can_fork, count_workers, run_in_turn, run_side_by_side
from datasets4d.extract.write.output import files_to_write
from datasets4d.runtime.selection import choose_cases
from datasets4d.runtime.text import printable
from datasets4d.runtime.threads import cores

_BAR = "{desc}: {percentage:3.0f}%|{bar}| {n:.1f}/{total} cases [{elapsed}, {remaining} left]"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


@dataclass(frozen=True)
class Options:
    """The command's arguments that hold for every case."""

    out: Path
    device: str = "auto"
    extras: Sequence[str] = ()
    overwrite: bool = False
    jobs: int | None = None  # cases at once; None chooses by cores and memory


def extract_cases(wanted: Sequence[str], data: str, options: Options) -> int:
    """Extract this rank's share of the cases, and give the exit status."""
    rank, out = Rank(0, 1, 0), options.out
    try:
        rank = Rank.from_environment()
        files = files_for(options.extras)
        worlds = find_worlds(data)
        cases = rank.share(choose_cases(worlds, wanted or None))
        todo = {case: worlds[case] for case in cases if files_to_write(out / case, files, overwrite=options.overwrite)}
        written = _extract(todo, options, rank) if todo else 0
        failed = len(todo) - written
        _say(rank, f"{written} extracted, {len(cases) - len(todo)} already finished, {failed} failed, in {out}")
    except (ValueError, OSError, DeviceError) as error:
        _say(rank, f"error: {_describe(error)}", error=True)
        failed = 1
    rank.wait_for_others()
    return int(failed > 0)


def _extract(worlds: dict[str, Fetch], options: Options, rank: Rank) -> int:
    """The number of cases written."""
    rasteriser, choice = open_rasteriser(options.device, gpu=rank.local, cases=len(worlds))
    _say(rank, f"Device: {choice}")
    # A run with nothing to do never loads numba.
    from datasets4d.extract.pipeline import extract_world
    from datasets4d.extract.render.rendering import MOST_THREADS
    from datasets4d.extract.render.zbuffer import ZBuffer

    jobs = min(options.jobs or count_workers(len(worlds), cores()), len(worlds))
    # With at least two threads each, the last case still fills the cores that the others have left.
    threads = min(max(cores() // jobs, 2), cores(), MOST_THREADS)

    def extract(case: str, world: Path, progress: Callable[[int, int], None]) -> None:
        extract_world(
            world,
            options.out / case,
            extras=options.extras,
            overwrite=options.overwrite,
            rasteriser=rasteriser,
            threads=threads,
            progress=progress,
        )

    written = 0
    with closing(_Progress(len(worlds), rank)) as bar:
        if jobs == 1:
            outcomes = run_in_turn(worlds.items(), extract, bar.report)
        else:
            fork = isinstance(rasteriser, ZBuffer) and can_fork()
            outcomes = run_side_by_side(worlds.items(), extract, bar.report, count=jobs, fork=fork)
        with closing(outcomes):
            for case, fault in outcomes:
                if isinstance(fault, OSError) and fault.errno in _NO_ROOM:
                    advice = "The disk is full. Finished cases are kept; free some space and run again to resume"
                    raise OSError(f"{case}: {_describe(fault)}. {advice}") from fault
                if fault is not None:
                    _say(rank, f"error: {case}: {_describe(fault)}", error=True)
                written += fault is None
                bar.report(case, 1)
    return written


class _Progress:
    """One bar for all the cases."""

    def __init__(self, cases: int, rank: Rank) -> None:
        interval = 0.2 if sys.stderr.isatty() else 10  # a log file keeps every refresh
        self._bar = tqdm(
            total=cases, bar_format=_BAR, position=rank.local, mininterval=interval, miniters=0, smoothing=0
        )
        self._shares: dict[str, float] = {}

    def report(self, case: str, share: float) -> None:
        if case not in self._shares:
            self._bar.set_description_str(printable(case), refresh=False)
        self._shares[case] = share
        self._bar.n = sum(self._shares.values())
        self._bar.update(0)

    def close(self) -> None:
        self._bar.close()


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__


def _say(rank: Rank, text: str, *, error: bool = False) -> None:
    prefix = f"[rank {rank.index}] " if rank.count > 1 else ""
    file = sys.stderr if error else sys.stdout
    tqdm.write(f"{prefix}{printable(text)}\n", file=file, end="")
    file.flush()
