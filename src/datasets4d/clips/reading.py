"""Reading the windows of one batch: through the cache, side by side, and straight into the batch's memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from datasets4d.clips.cache.frames import FrameCache
from datasets4d.clips.cases import Case
from datasets4d.clips.clip import Clip
from datasets4d.clips.column import Column
from datasets4d.runtime.batch_memory import Allocate
from datasets4d.runtime.threads import parallel_map

THREAD_BYTES = 1 << 20  # less than this from a cache is quicker than waking a thread


class Window(NamedTuple):
    """The frames of a case that one clip has."""

    case: Case
    start: int
    stop: int


class _Read(NamedTuple):
    column: Column
    frames: Sequence[int]
    out: np.ndarray


def read_windows(windows: Sequence[Window], cache: FrameCache | None, allocate: Allocate | None) -> list[Clip]:
    """The clips. With `allocate`, the arrays of a column that stack as they are lie in one batch from it."""
    wanted = [
        {name: (column, case.frames_of(name, start, stop)) for name, column in case.columns.items()}
        for case, start, stop in windows
    ]
    remote = any(window.case.remote for window in windows)
    if cache:
        cache.prepare((request for own in wanted for request in own.values()), remote=remote)
    batches = _batches(wanted, allocate) if allocate else {}
    reads = [
        {
            name: _Read(column, frames, batches[name][position] if name in batches else column.empty(len(frames)))
            for name, (column, frames) in own.items()
        }
        for position, own in enumerate(wanted)
    ]
    _run([read for own in reads for read in own.values()], cache, remote)
    return [
        case.clip(start, stop, {name: read.out for name, read in own.items()})
        for (case, start, stop), own in zip(windows, reads)
    ]


def _batches(wanted: list[dict[str, tuple[Column, Sequence[int]]]], allocate: Allocate) -> dict[str, np.ndarray]:
    stacked = {}
    for name in wanted[0] if wanted else ():
        requests = [own[name] for own in wanted if name in own and own[name][0].meaning.time_axis == 0]
        layouts = {(len(frames), column.layout) for column, frames in requests}
        if len(requests) == len(wanted) and len(layouts) == 1:
            ((count, (shape, dtype)),) = layouts
            if dtype.isnative:
                stacked[name] = (len(wanted), count, *shape), dtype
    return dict(zip(stacked, allocate(list(stacked.values()))))


def _run(reads: list[_Read], cache: FrameCache | None, remote: bool) -> None:
    """Reads of one video go in the order of their frames, so that a decoder goes on where it stopped."""

    def run(group: list[_Read]) -> None:
        for read in sorted(group, key=lambda read: min(read.frames, default=0)):
            if cache:
                cache.read(*read)
            else:
                read.column.read(read.frames, read.out)

    is_cached = [cache is not None and cache.has(read.column, read.frames) for read in reads]
    groups: dict[object, list[_Read]] = {}
    for position, read in enumerate(reads):
        reference = read.column.array.reference
        is_video = getattr(read.column.array.format, "sequential", False) and not is_cached[position]
        groups.setdefault((reference.source, reference.path) if is_video else position, []).append(read)
    if all(is_cached):
        is_small = sum(read.out.nbytes for read in reads) < THREAD_BYTES
        parallel_map(run, list(groups.values()), most=1 if is_small else None)
    else:
        parallel_map(run, list(groups.values()), remote=remote)
