"""The few boxes of an MP4 that are read without FFmpeg: where its media lie, and what PyAV leaves out."""

import io
import struct
from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from datasets4d.io import File
from datasets4d.io.stream import FileStream

IDENTITY = (1, 0, 0, 1)


class Box(NamedTuple):
    """A box's type, and the span of its content."""

    kind: bytes
    start: int
    stop: int


class Skeleton(FileStream):
    """The file with zeros in place of its media, so that demuxing it costs only its tables.

    `read_at` still gives the true bytes.
    """

    def __init__(self, file: File) -> None:
        super().__init__(file)
        self._media: list[Box] = []
        self._tables: list[Box] = []
        for box in self._children(Box(b"", 0, file.size)):
            if box.kind in (b"mdat", b"moov", b"moof"):
                file.require(box.stop)
            if box.kind not in (b"free", b"skip"):
                (self._media if box.kind == b"mdat" else self._tables).append(box)

    def reveal(self, start: int, stop: int) -> None:
        """Give the true media in this span too. All is fetched now, so that no later read waits for the network."""
        self.fetch([(start, stop), *((box.start, box.stop) for box in self._tables)])
        self.blocking = False
        before = [box._replace(stop=min(box.stop, start)) for box in self._media if box.start < start]
        after = [box._replace(start=max(box.start, stop)) for box in self._media if box.stop > stop]
        self._media = before + after

    def read(self, size: int | None = -1) -> bytes:
        return io.RawIOBase.read(self, -1 if size is None else size) or b""  # through `readinto`

    def readinto(self, buffer: Any) -> int:
        at, out = self.tell(), memoryview(buffer)
        following = bisect_right(self._media, at, key=lambda box: box.stop)
        start, stop = self._media[following][1:] if following < len(self._media) else (self.file.size, self.file.size)
        if at < start:
            return super().readinto(out[: start - at])
        count = max(0, min(len(out), stop - at))
        out[:count] = bytes(count)
        self.seek(at + count)
        return count

    def display_matrix(self, track_id: int) -> list[int]:
        """The (a, b, c, d) of the track's matrix and then the movie's, at any scale. PyAV 17 gives only an angle."""
        of_track = [self._header(box)[1] for box in self._inside(self._tracks(track_id), b"tkhd")]
        of_movie = [self._header(box)[1] for box in self._inside(self._movies(), b"mvhd")]
        a, b, c, d = of_track[0] if of_track else IDENTITY
        e, f, g, h = of_movie[0] if of_movie else IDENTITY
        return [a * e + b * g, a * f + b * h, c * e + d * g, c * f + d * h]

    def description_count(self, track_id: int) -> int:
        """How many sample descriptions the track has. The demuxer tells only of those with extradata."""
        tables = self._inside(self._tracks(track_id), b"mdia", b"minf", b"stbl", b"stsd")
        return sum(int.from_bytes(self.read_at(box.start + 4, 4)) for box in tables)

    def _movies(self) -> list[Box]:
        return [box for box in self._tables if box.kind == b"moov"]

    def _tracks(self, track_id: int) -> list[Box]:
        return [
            track
            for track in self._inside(self._movies(), b"trak")
            if any(self._header(box)[0] == track_id for box in self._inside([track], b"tkhd"))
        ]

    def _inside(self, boxes: list[Box], *path: bytes) -> list[Box]:
        """The first box of each type on the path, inside the one before. Of tracks, all."""
        for kind in path:
            found = (child for box in boxes for child in self._children(box) if child.kind == kind)
            boxes = list(islice(found, None if kind == b"trak" else 1))
        return boxes

    def _header(self, box: Box) -> tuple[int, tuple[int, int, int, int]]:
        """The number that follows the times in a `tkhd` or `mvhd` box, and its matrix."""
        data = self.read_at(box.start, 72).ljust(72, b"\0")
        widened = 4 if data[0] == 1 else 0  # version 1 has 8 bytes for each of two times and a duration
        matrix_at = 36 if box.kind == b"mvhd" else 40
        (number,) = struct.unpack_from(">i", data, 12 + 2 * widened)
        a, b, _, c, d = struct.unpack_from(">5i", data, matrix_at + 3 * widened)
        return number, (a, b, c, d)

    def _children(self, parent: Box) -> Iterator[Box]:
        at = parent.start
        while at + 8 <= parent.stop:
            size, kind, large = struct.unpack(">I4sQ", self.read_at(at, 16).ljust(16, b"\0"))
            header, size = (16, large) if size == 1 else (8, size or parent.stop - at)
            if size < header or not kind.isascii():
                return
            yield Box(kind, at + header, at + size)
            at += size
