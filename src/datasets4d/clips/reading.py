"""Reading the windows of one batch: through the cache, side by side, and straight into the batch's memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from datasets4d.clips.cache.frames import FrameCache
from datasets4d.clips.cases import Case
from datasets4d.clips.clip import Clip
from datasets4d.clips.column import Column
from datasets4d.formats.lazy import LazyArray
from datasets4d.runtime.batch_memory import Allocate
from datasets4d.runtime.threads import parallel_map

THREAD_BYTES = 1 << 20  # less than this from a cache is quicker than waking a thread


class Window(NamedTuple):
    """The frames of a case that one clip has."""

    case: Case
    frames: Sequence[int]
    padded_to: int | None  # the clip's length, if short clips are padded


class _Request(NamedTuple):
    column: Column
    frames: Sequence[int]
    length: int  # with the padding


class _Read(NamedTuple):
    column: Column
    frames: Sequence[int]
    out: np.ndarray


def read_windows(windows: Sequence[Window], cache: FrameCache | None, allocate: Allocate | None) -> list[Clip]:
    """The clips. With `allocate`, the arrays of a column that stack as they are lie in one batch from it."""
    requests = [_requests(window) for window in windows]
    remote = any(window.case.remote for window in windows)
    if cache:
        cache.prepare(((own.column, own.frames) for clip in requests for own in clip.values()), remote=remote)
    batches = _batches(requests, allocate) if allocate else {}
    arrays = [
        {
            name: batches[name][position] if name in batches else own.column.empty(own.length)
            for name, own in clip.items()
        }
        for position, clip in enumerate(requests)
    ]
    filled = [(own, outs[name]) for clip, outs in zip(requests, arrays) for name, own in clip.items()]
    _run([_Read(own.column, own.frames, out[: len(own.frames)]) for own, out in filled if own.frames], cache, remote)
    for own, out in filled:
        if own.length > len(own.frames):
            own.column.pad(out, len(own.frames))
    return [case.clip(frames, own, padded_to) for (case, frames, padded_to), own in zip(windows, arrays)]


def _requests(window: Window) -> dict[str, _Request]:
    case, padding = window.case, (window.padded_to or len(window.frames)) - len(window.frames)
    return {
        name: _Request(case.columns[name], frames, len(frames) + padding * (case.meanings[name].time_axis is not None))
        for name, frames in case.frames_by_column(window.frames).items()
    }


def _batches(requests: list[dict[str, _Request]], allocate: Allocate) -> dict[str, np.ndarray]:
    stacked = {}
    for name in requests[0] if requests else ():
        of_column = [clip[name] for clip in requests if name in clip and clip[name].column.meaning.time_axis == 0]
        layouts = {(own.length, own.column.layout) for own in of_column}
        if len(of_column) == len(requests) and len(layouts) == 1:
            ((length, (shape, dtype)),) = layouts
            if dtype.isnative:
                stacked[name] = (len(requests), length, *shape), dtype
    return dict(zip(stacked, allocate(list(stacked.values()))))


def _run(reads: list[_Read], cache: FrameCache | None, remote: bool) -> None:
    """Reads of one video go in the order of their frames, so that a decoder goes on where it stopped."""

    def run(group: list[_Read]) -> None:
        for read in sorted(group, key=lambda read: read.frames[0]):
            if cache:
                cache.read(*read)
            else:
                read.column.read(read.frames, read.out)

    groups: dict[object, list[_Read]] = {}
    is_all_at_hand = True
    for position, read in enumerate(reads):
        array = read.column.array
        has_file = isinstance(array, LazyArray) and array.reference.data is None
        is_decoded = has_file and not (cache and cache.has(read.column, read.frames))
        is_video = is_decoded and getattr(array.format, "sequential", False)
        groups.setdefault(array.reference.name if is_video else position, []).append(read)
        is_all_at_hand &= not is_decoded
    is_small = is_all_at_hand and sum(read.out.nbytes for read in reads) < THREAD_BYTES
    parallel_map(run, list(groups.values()), remote=remote and not is_all_at_hand, most=1 if is_small else None)
