"""One column of one case in the frame cache.

The file is a record for each frame, and then the frames. A frame counts only if its record has the stamp of the source
as it is now, and the CRC of its bytes. So a write that was cut short, damage and a changed source all look like a frame
that is not there yet, and the file needs neither a header nor a moment at which it is complete.
"""

import hashlib
import math
import os
import struct
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import deflate
import numpy as np

from datasets4d import formats, kinds
from datasets4d.clips.column import Column
from datasets4d.formats.base import FrameFormat
from datasets4d.runtime.process import no_fork
from datasets4d.runtime.threads import parallel_map

SUFFIX = ".frames"
PAGE_BYTES = 4096
THREAD_BYTES = 4 << 20  # a smaller read is quicker than waking a thread

_RECORD = struct.Struct("<8sII")  # the stamp, the frame's number, and the CRC-32 of its bytes


@cache
def code_version() -> str:
    """A hash of the code that decodes and resizes."""
    with no_fork():
        import av

    digest = hashlib.sha256(repr(av.library_versions).encode())
    for package in (formats, kinds):
        for path in sorted(Path(package.__path__[0]).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def name_of(column: Column) -> str:
    """The entry's file name. It covers all that decides the values, but for the content of files on disk."""
    reference, meaning = column.array.reference, column.meaning
    place = reference.replace(size=None, offsets=None, lengths=None, codecs=None, crc=None)
    fields = [list(field) if type(field) is tuple else field for field in place]
    key = code_version(), fields, meaning.kind.name, meaning.time_axis, meaning.grid, column.warp
    return hashlib.sha256(repr(key).encode()).hexdigest()[:32] + SUFFIX


class Entry:
    """Its methods raise `OSError` if the file cannot be used."""

    def __init__(self, folder: str, name: str, column: Column) -> None:
        self.name, self.path, self.column = name, f"{folder}/{name}", column
        self.frame_bytes = math.prod(column.layout.shape) * column.layout.dtype.itemsize
        self._start = _whole_pages(len(column) * _RECORD.size)
        self.size = self._start + _whole_pages(len(column) * self.frame_bytes)
        array = column.array
        self._sources = [] if array.source.remote else [f"{array.source.uri}/{path}" for path in array.files]
        self.has_file_per_frame = isinstance(array.format, FrameFormat) and array.format.file_per_frame

    def stamps(self, frames: Sequence[int]) -> list[bytes]:
        """For each frame, a hash of the length and modification time of its files. A Hub commit is in the name."""
        if not (self.has_file_per_frame and self._sources):
            return [self._stamp(self._sources)] * len(frames)
        stored = self.column.array.reference.frames or range(len(self._sources))
        return [self._stamp([self._sources[stored[frame]]]) for frame in frames]

    def _stamp(self, paths: Sequence[str]) -> bytes:
        versions = [(status.st_size, status.st_mtime_ns) for status in map(os.stat, paths)]
        return hashlib.blake2b(f"{self.name}{versions}".encode(), digest_size=8).digest()

    def _open(self, flags: int) -> _Descriptor:
        return _Descriptor(os.open(self.path, flags | os.O_NONBLOCK | os.O_NOFOLLOW))

    def _checksums(self, descriptor: int, frames: Sequence[int]) -> list[int | None]:
        """The CRC that each frame was written with, or None if it is absent or of another version."""
        first, count = min(frames), max(frames) - min(frames) + 1
        table = os.pread(descriptor, count * _RECORD.size, first * _RECORD.size).ljust(count * _RECORD.size, b"\0")
        records = (_RECORD.unpack_from(table, (frame - first) * _RECORD.size) for frame in frames)
        wanted = zip(self.stamps(frames), frames)
        return [record[2] if record[:2] == own else None for record, own in zip(records, wanted)]

    def mark_used(self) -> None:
        """Keep the entry from giving way to jobs that started before now."""
        with suppress(OSError):
            os.utime(self.path)

    def missing(self, frames: Sequence[int]) -> list[int]:
        """Those of the frames that have not been written."""
        try:
            with self._open(os.O_RDONLY) as descriptor:
                return [frame for frame, crc in zip(frames, self._checksums(descriptor, frames)) if crc is None]
        except FileNotFoundError:
            return list(frames)

    def read(self, frames: Sequence[int], out: np.ndarray) -> bool:
        """Copy the frames into the C-contiguous `out`. False unless all of them are there and whole.

        They are read and not mapped: that is one copy either way, and a mapping of a truncated file ends the process.
        """
        targets = out.reshape(len(frames), -1).view(np.uint8)
        with self._open(os.O_RDONLY) as descriptor:
            checksums = self._checksums(descriptor, frames)

            def is_read(position: int) -> bool:
                count = os.preadv(
                    descriptor, [targets[position].data], self._start + frames[position] * self.frame_bytes
                )
                return count == self.frame_bytes and deflate.crc32(targets[position]) == checksums[position]

            if None in checksums:
                return False
            positions = range(len(frames))
            return all(parallel_map(is_read, positions) if out.nbytes > THREAD_BYTES else map(is_read, positions))

    def write(self, frames: Sequence[int], stamps: Sequence[bytes], values: np.ndarray) -> None:
        """Store frames, with the stamps that their source had before they were decoded."""
        rows = np.ascontiguousarray(values).reshape(len(frames), -1).view(np.uint8)
        with self._open(os.O_WRONLY) as descriptor:
            for frame, stamp, row in zip(frames, stamps, rows):
                if os.pwrite(descriptor, row.data, self._start + frame * self.frame_bytes) != len(row):
                    raise OSError(f"{self.path}: the disk is full")
                os.pwrite(descriptor, _RECORD.pack(stamp, frame, deflate.crc32(row)), frame * _RECORD.size)


class _Descriptor(int):
    """A file descriptor that `with` closes. Python's own files cost more to open than a frame does to read."""

    def __enter__(self) -> int:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self)


def _whole_pages(size: int) -> int:
    return -(-size // PAGE_BYTES) * PAGE_BYTES
