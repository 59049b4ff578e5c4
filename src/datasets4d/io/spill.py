"""Bytes from the Hub that are read again and again, kept in a temporary file so that a process fetches them once.

Every clip of a video starts at a keyframe, and every clip of an npz member needs all of it. The file has no name, so it
goes with its process however that ends.
"""

import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from datasets4d.io.files import File, unchanged
from datasets4d.io.temporary import temporary_folder
from datasets4d.runtime.process import PerProcess

MOST_BYTES = 4 << 30
DISK_SHARE = 0.02  # of the free space, since each worker has a file of its own

Span = tuple[int, int]  # (start, stop)


@dataclass
class _Region:
    """The part of the temporary file that mirrors one remote file. What has not been fetched takes no space."""

    start: int
    spans: list[Span] = field(default_factory=list)
    lock: Any = field(default_factory=threading.Lock)  # threads that want the same bytes wait for the first

    def gaps(self, start: int, stop: int) -> list[Span]:
        gaps = []
        for first, last in self.spans:
            if first < stop and last > start:
                gaps += [(start, first)] if first > start else []
                start = last
        return [*gaps, (start, stop)] if start < stop else gaps

    def add(self, start: int, stop: int) -> None:
        touching = [span for span in self.spans if span[0] <= stop and span[1] >= start]
        merged = min([start, *(span[0] for span in touching)]), max([stop, *(span[1] for span in touching)])
        self.spans = sorted({*self.spans, merged}.difference(span for span in touching if span != merged))


class _Spill:
    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(dir=temporary_folder(), buffering=0)  # noqa: SIM115  (it lives with self)
        weakref.finalize(self, self.file.close).atexit = False  # a thread may still be reading at exit
        self.room = min(MOST_BYTES, int(DISK_SHARE * shutil.disk_usage(temporary_folder()).free))
        self._regions: dict[Hashable, _Region] = {}
        self._end, self._lock = 0, threading.Lock()

    def region_of(self, file: File) -> _Region:
        size = file.size
        with self._lock:
            if file.identity not in self._regions:
                self._regions[file.identity], self._end = _Region(self._end), self._end + size
            return self._regions[file.identity]


@PerProcess
def _spill() -> _Spill | None:
    with suppress(OSError):
        return _Spill()
    return None


class _SpilledFile(File):
    """Once the temporary file is full it keeps what it has, and the rest is fetched each time."""

    remote = True

    def __init__(self, file: File, spill: _Spill) -> None:
        self._file, self._spill, self.name, self.identity = file, spill, file.name, file.identity

    @property
    def size(self) -> int:
        return self._file.size

    def read_into(self, start: int, buffer: memoryview) -> None:
        stop, region, descriptor = start + len(buffer), self._spill.region_of(self._file), self._spill.file.fileno()
        self.require(stop)
        with region.lock:
            gaps = region.gaps(start, stop)
            if gaps != [(start, stop)]:
                os.preadv(descriptor, [buffer], region.start + start)
            for first, last in gaps:
                part = buffer[first - start : last - start]
                self._file.read_into(first, part)
                with suppress(OSError):
                    if len(part) <= self._spill.room and os.pwrite(descriptor, part, region.start + first) == len(part):
                        self._spill.room -= len(part)
                        region.add(first, last)

    def cached[T](self, topic: str, compute: Callable[[Self], T], from_json: Callable[[Any], T] = unchanged) -> T:
        return self._file.cached(topic, lambda _: compute(self), from_json)

    def close(self) -> None:
        pass


def fetched_once(file: File) -> File:
    """The same file. If it is on the Hub, the bytes that are read through this one are not fetched again."""
    spill = _spill() if file.remote and file.size < 1 << 31 else None  # one `preadv` moves at most that
    return file if spill is None else _SpilledFile(file, spill)
