"""Many cases: progress, and a report of those that fail."""

import errno
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tqdm import tqdm

from datasets4d.extract.cases import Fetch, find_worlds
from datasets4d.extract.devices import DeviceError, open_rasteriser
from datasets4d.extract.ranks import Rank
from datasets4d.extract.write.output import is_finished
from datasets4d.runtime.selection import choose_cases
from datasets4d.runtime.text import printable

_BAR = "{desc}: {percentage:3.0f}%|{bar}| {n:.1f}/{total} cases [{elapsed}, {remaining} left]"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


def extract_cases(wanted: Sequence[str], *, data: str, out: Path, device: str, overwrite: bool) -> int:
    """Extract this rank's share of the cases, and give the exit status."""
    rank = Rank(0, 1, 0)
    try:
        rank = Rank.from_environment()
        worlds = find_worlds(data)
        cases = rank.share(choose_cases(worlds, wanted or None))
        todo = {case: worlds[case] for case in cases if overwrite or not is_finished(out / case)}
        written = _extract(todo, out, device, overwrite, rank) if todo else 0
        failed = len(todo) - written
        _say(rank, f"{written} extracted, {len(cases) - len(todo)} already finished, {failed} failed, in {out}")
    except (ValueError, OSError, DeviceError) as error:
        _say(rank, f"error: {_describe(error)}", error=True)
        failed = 1
    rank.wait_for_others()
    return int(failed > 0)


def _extract(worlds: dict[str, Fetch], out: Path, device: str, overwrite: bool, rank: Rank) -> int:
    """The number of cases written."""
    rasteriser, choice = open_rasteriser(device, gpu=rank.local)
    _say(rank, f"Device: {choice}")
    from datasets4d.extract.pipeline import extract_world  # a run with nothing to do never loads numba

    written = 0
    interval = 0.2 if sys.stderr.isatty() else 10  # a log file keeps every refresh
    with tqdm(
        total=len(worlds), bar_format=_BAR, position=rank.local, mininterval=interval, miniters=0, smoothing=0
    ) as bar:
        for index, (case, fetch) in enumerate(worlds.items()):
            bar.set_description_str(printable(case), refresh=False)
            advance = partial(_advance, bar, index)
            try:
                extract_world(fetch(), out / case, overwrite=overwrite, rasteriser=rasteriser, progress=advance)
                written += 1
            except (
                ValueError,
                OSError,
                MemoryError,
                RuntimeError,
            ) as error:  # torch raises the last for a GPU's faults
                if isinstance(error, OSError) and error.errno in _NO_ROOM:
                    advice = "The disk is full. Finished cases are kept; free some space and run again to resume"
                    raise OSError(f"{case}: {_describe(error)}. {advice}") from error
                _say(rank, f"error: {case}: {_describe(error)}", error=True)
            advance(1, 1)
    return written


def _advance(bar: tqdm, cases: int, done: int, total: int) -> None:
    bar.n = cases + max(done, 0) / total
    bar.update(0)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__


def _say(rank: Rank, text: str, *, error: bool = False) -> None:
    prefix = f"[rank {rank.index}] " if rank.count > 1 else ""
    file = sys.stderr if error else sys.stdout
    tqdm.write(f"{prefix}{printable(text)}\n", file=file, end="")
    file.flush()
