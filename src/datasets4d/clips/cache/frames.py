"""Reading through the frame cache, and filling it without doing any work twice."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np
from filelock import Timeout

from datasets4d.clips.cache.entry import Entry, code_version, name_of
from datasets4d.clips.cache.folder import CacheFolder
from datasets4d.clips.column import Column
from datasets4d.formats.base import FrameFormat
from datasets4d.formats.lazy import LazyArray
from datasets4d.runtime.errors import DataError, HubError
from datasets4d.runtime.process import PerProcess
from datasets4d.runtime.threads import parallel_map

PIECE_FRAMES = 8  # of a file whose frames are stored apart, under one lock
VIDEO_PIECE_FRAMES = 1000  # of a video, decoded in one pass when any of them is wanted
WAIT_SECONDS = 120  # for a piece that another process is decoding. It may have been stopped
RETRY_SECONDS = 60  # before a folder that was full or could not be written is tried again
MARK_SECONDS = 60

Request = tuple[Column, Sequence[int]]  # a column and some of its frames
Piece = tuple[object, ...]  # a file and a stretch of its frames, which one process decodes for all of its columns


@dataclass
class _Known:
    """What this process has learnt of an entry. Every read is checked all the same."""

    entry: Entry
    present: set[int] = field(default_factory=set)
    is_whole: bool = False
    is_faulty: bool = False  # a frame could not be decoded, so only those that are asked for are tried
    mark_after: float = 0  # when the entry is next marked as used

    def has(self, frames: Sequence[int]) -> bool:
        return self.is_whole or self.present.issuperset(frames)


@dataclass
class _State:
    """What one process has learnt of a cache."""

    entries: dict[str, _Known] = field(default_factory=dict)
    by_column: WeakKeyDictionary[Column, _Known | None] = field(default_factory=WeakKeyDictionary)
    needed: set[str] | None = None
    room: int = 0  # no larger entry fits...
    until: float = 0  # ...before this time


_states: PerProcess[WeakKeyDictionary[FrameCache, _State]] = PerProcess(WeakKeyDictionary)


class FrameCache:
    """Whatever goes wrong with the folder, a read falls back to the source. `columns` gives all that a job reads."""

    def __init__(self, folder: CacheFolder, columns: Callable[[], Iterable[Column]]) -> None:
        self.folder, self._columns, self._since = folder, columns, time.time()
        code_version()  # before workers fork
        with suppress(OSError, NotImplementedError):
            folder.trim()

    @property
    def _state(self) -> _State:
        states = _states()
        return states.get(self) or states.setdefault(self, _State())

    def _known(self, column: Column) -> _Known | None:
        """None for a column that is as quick to read from its source."""
        state = self._state
        if column not in state.by_column:
            known = None
            if _is_worth_caching(column):
                name = name_of(column)
                known = state.entries.setdefault(name, _Known(Entry(str(self.folder.path), name, column)))
            state.by_column[column] = known
        return state.by_column[column]

    def entry_of(self, column: Column) -> Entry | None:
        """The entry that holds a column's frames, or will. None for a column that is never cached."""
        known = self._known(column)
        return known.entry if known else None

    def forget(self) -> None:
        """Drop what this process has learnt of the folder."""
        _states().pop(self, None)

    def has(self, column: Column, frames: Sequence[int]) -> bool:
        """Whether `prepare` found the frames in the cache, or put them there."""
        known = self._known(column) if frames else None
        return known is not None and known.has(frames)

    def read(self, column: Column, frames: Sequence[int], out: np.ndarray) -> None:
        """Fill `out` with the frames. Call `prepare` first, or they are decoded each time."""
        known = self._known(column) if frames else None
        if known is None or not known.has(frames):
            column.read(frames, out)
            return
        if _has_read(known, frames, out):
            return
        known.is_whole, known.present = False, set()  # it was deleted or damaged, or its source has changed
        self.prepare([(column, frames)])
        if not _has_read(known, frames, out):
            self._mend(known, frames, out)

    def _mend(self, known: _Known, frames: Sequence[int], out: np.ndarray) -> None:
        stamps = None
        with suppress(OSError):
            stamps = known.entry.stamps(frames)
        known.entry.column.read(frames, out)
        with suppress(OSError):
            known.entry.write(frames, stamps or (), out)

    def prepare(self, requests: Iterable[Request], *, remote: bool = False) -> None:
        """Have the frames in the cache, if there is room. What another process is decoding is left until last."""
        pieces = self.pieces(requests)
        if pieces:
            done = parallel_map(lambda piece: self.fill(piece, pieces[piece], 0), list(pieces), remote=remote, most=8)
            for piece, is_done in zip(pieces, done):
                if not is_done:
                    self.fill(piece, pieces[piece], WAIT_SECONDS)

    def pieces(self, requests: Iterable[Request]) -> dict[Piece, dict[str, set[int]]]:
        """The frames that are not in the cache and have room there, by piece and by entry. Videos come first."""
        pieces: dict[Piece, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        for column, frames in requests:
            known = self._known(column) if frames else None
            if known is None:
                continue
            for frame in self._missing(known, frames):
                piece, together = _piece_of(column, frame)
                pieces[piece][known.entry.name].update([frame] if known.is_faulty else together)
        return dict(sorted(pieces.items(), key=lambda item: -max(map(len, item[1].values()))))

    def _missing(self, known: _Known, frames: Sequence[int]) -> list[int]:
        """One frame of each piece that is absent. None are, where there is no room for them."""
        if known.has(frames):
            return []
        state, entry = self._state, known.entry
        try:
            looked_at = (
                frames if known.present or entry.has_file_per_frame else range(len(entry.column))
            )  # all, at first
            absent = set(entry.missing(looked_at))
            known.present.update(set(looked_at) - absent)
            missing = [frame for frame in frames if frame in absent]
            known.is_whole = len(known.present) == len(entry.column)
            if known.is_whole:
                known.present = set()
            if not missing or (entry.size > state.room and time.monotonic() < state.until):
                return []
            left = 0 if known.present else self.folder.create(entry.name, entry.size, self._since, self._needed)
        except OSError, NotImplementedError:
            left = -entry.size
        if left < 0:
            state.room, state.until = entry.size + left, time.monotonic() + RETRY_SECONDS
            return []
        return list({_piece_of(entry.column, frame): frame for frame in missing}.values())

    def _needed(self) -> set[str]:
        state = self._state
        if state.needed is None:
            state.needed = {name_of(column) for column in self._columns() if isinstance(column.array, LazyArray)}
        return state.needed

    def fill(self, piece: Piece, wanted: dict[str, set[int]], wait_seconds: float) -> bool:
        """Decode what is still missing of a piece. False if another process is at it, and has not ended in time."""
        state = self._state
        try:
            with self.folder.lock(piece).acquire(timeout=wait_seconds, poll_interval=0.002):
                for name, frames in wanted.items():
                    _decode(state.entries[name], sorted(frames))
        except Timeout:
            return False
        except HubError:
            raise
        except OSError, NotImplementedError:
            state.room, state.until = 0, time.monotonic() + RETRY_SECONDS
        return True


def _is_worth_caching(column: Column) -> bool:
    array = column.array
    if not isinstance(array, LazyArray):
        return False
    is_stored_as_it_is = array.reference.data is not None or (array.is_users and column.warp is None)
    return not is_stored_as_it_is and array.size > 0


def _piece_of(column: Column, frame: int) -> tuple[Piece, range]:
    """The piece that a frame is in, and the frames that are decoded whenever it is."""
    reference, format = column.array.reference, column.array.format
    file = reference.source, reference.path
    if not isinstance(format, FrameFormat) or column.meaning.time_axis != 0:
        return file, range(len(column))
    if not format.sequential:
        return (*file, frame // PIECE_FRAMES), range(frame, frame + 1)
    start = frame - frame % VIDEO_PIECE_FRAMES
    return (*file, start), range(start, min(start + VIDEO_PIECE_FRAMES, len(column)))


def _decode(known: _Known, wanted: list[int]) -> None:
    entry = known.entry
    frames = entry.missing(wanted)
    stamps = entry.stamps(frames)

    def write(position: int, values: np.ndarray) -> None:
        stop = position + len(values)
        entry.write(frames[position:stop], stamps[position:stop], values)

    try:
        if frames:
            entry.column.read_each(frames, write, keep=False)
    except DataError:  # it is raised again for the clips that have the faulty frame, and for no others
        known.is_faulty = True
        wanted = sorted(set(wanted).difference(entry.missing(wanted)))
    known.present.update(wanted)


def _has_read(known: _Known, frames: Sequence[int], out: np.ndarray) -> bool:
    if time.monotonic() > known.mark_after:
        known.mark_after = time.monotonic() + MARK_SECONDS
        known.entry.mark_used()
    try:
        return known.entry.read(frames, out)
    except OSError:
        return False
