"""An `.npz` of a world, read a member or a row at a time."""

import math
import re
import struct
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import IO

import numpy as np

from datasets4d.formats.archive import ZIP_ERRORS, Member, data_entries, locate, open_archive, read_member
from datasets4d.formats.npz import entries_by_key, parse, read_header
from datasets4d.formats.world.files import BorrowedFile, Rows, Series
from datasets4d.io import File
from datasets4d.io.names import NameIndex
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError, as_data_error

_AHEAD_BYTES = 16 << 10


class NpzArchive:
    def __init__(self, open_file: Callable[[], File]) -> None:
        self._file = _reopening(open_file)
        self.label = self._file.name

    def array(self, name: str) -> np.ndarray:
        return self._read(name, self._member(self._entry(self._open(), name)))

    def names(self) -> list[str]:
        """The key of every member."""
        return list(entries_by_key(self.label, self._open()))

    def rows(self, name: str) -> Rows:
        archive = self._open()
        entry = self._entry(archive, name)
        member = locate(self.label, entry)
        with self._readable(name):
            stream = archive.open(entry)
        shape, fortran, dtype = read_header(self.label, name, stream)
        limits.check_frames(self.label, shape or (1,), dtype)
        if (size := stream.tell() + math.prod(shape) * dtype.itemsize) != member.size:
            raise DataError(f"{self.label}: `{name}` is truncated or padded: it has {member.size:,} bytes for {size:,}")
        return Rows(
            shape, dtype, self._transposed(name, member) if fortran else self._stream(name, stream, shape, dtype)
        )

    def series(self, *names: str) -> list[Series]:
        entries = data_entries(self._open())
        return [self._series(name, entries) for name in names]

    def _series(self, name: str, entries: list[zipfile.ZipInfo]) -> Series:
        found = [(frame, *self._member(entry)) for frame, entry in self._by_frame(name, entries).items()]
        # One small table, since a Python object for each member would make memory grow with the video's length.
        with self._readable(name):
            table = np.array(sorted(found), np.int64).reshape(-1, 1 + len(Member._fields))
        return Series(table[:, 0], self._arrays(name, table))

    def _by_frame(self, name: str, entries: list[zipfile.ZipInfo]) -> dict[int, zipfile.ZipInfo]:
        """The members `<name>_<frame>`. One with more after its number is a stray copy, which stands for no frame."""
        pattern = re.compile(rf"{name}_([0-9]{{1,18}})(?:\.npy|(.*))", re.IGNORECASE | re.DOTALL)
        frames: dict[int, zipfile.ZipInfo] = {}
        strays: dict[int, str] = {}
        for entry in entries:
            if not (match := pattern.fullmatch(entry.filename)):
                continue
            if match[2]:
                strays[int(match[1])] = entry.filename
            elif (first := frames.setdefault(int(match[1]), entry)) is not entry:
                raise DataError(f"{self.label}: {first.filename} and {entry.filename} are of the same frame")
        if lacking := strays.keys() - frames.keys():
            frame = min(lacking)
            raise DataError(f"{self.label}: `{name}_{frame:04d}` is missing, and {strays[frame]} is not taken for it")
        return frames

    def _arrays(self, name: str, table: np.ndarray) -> Iterator[np.ndarray]:
        """A member that repeats the one before it is not inflated again, and gives the same instance."""
        file = _reading_ahead(self._file)
        last, last_stored, header, array = None, None, b"", np.empty(0)
        for row in table:
            frame, *fields = row.tolist()
            member = Member(*fields)
            if last is None or last[1:] != member[1:]:
                repeats, last_stored = False, None
            else:  # equal checksums only suggest it
                stored = _stored(file, member)
                repeats, last_stored = stored == (last_stored or _stored(file, last)), stored
            if not repeats:
                key = f"{name}_{frame:04d}"
                data = read_member(file, member, f"`{key}`")
                # Parsing a header costs more than the rest of a small member, and it seldom changes.
                if header and len(data) == len(header) + array.nbytes and data[: len(header)] == header:
                    array = np.ndarray(array.shape, array.dtype, data, len(header), array.strides)
                else:
                    array = parse(self.label, key, data)
                    ends_there = array.size and np.shares_memory(array, np.frombuffer(data[-1:], np.uint8))
                    header = bytes(data[: len(data) - array.nbytes]) if ends_there else b""
            last = member
            yield array

    def _stream(self, name: str, stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> Iterator[np.ndarray]:
        for _ in range(shape[0]):
            with self._readable(name):
                row = np.frombuffer(stream.read(math.prod(shape[1:]) * dtype.itemsize), dtype).reshape(shape[1:])
            yield row

    def _transposed(self, name: str, member: Member) -> Iterator[np.ndarray]:
        """In Fortran order a row is spread over the whole member."""
        yield from self._read(name, member)

    def _open(self) -> zipfile.ZipFile:
        archive, _ = open_archive(self._file)
        return archive

    def _entry(self, archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
        entries = entries_by_key(self.label, archive)
        if (key := NameIndex(self.label, entries).find(name)) is None:
            raise DataError(f"{self.label}: `{name}` is missing")
        return entries[key]

    def _member(self, entry: zipfile.ZipInfo) -> Member:
        limits.check(self.label, entry.filename, entry.file_size, limits.FRAME_BYTES)
        return locate(self.label, entry)

    def _read(self, name: str, member: Member) -> np.ndarray:
        return parse(self.label, name, read_member(self._file, member, f"`{name}`"))

    def _readable(self, name: str) -> AbstractContextManager[None]:
        return as_data_error(self.label, f"`{name}` is corrupt", *ZIP_ERRORS, OverflowError)


def _stored(file: File, member: Member) -> bytearray:
    name_and_extra = struct.unpack("<26xHH", file.read(member.start, member.start + 30))
    start = member.start + 30 + sum(name_and_extra)
    return file.read(start, start + member.length)


def _reading_ahead(file: File) -> File:
    """A small object's next frames come with this one, which saves most of its system calls."""
    block, block_start = bytearray(), 0

    def read_into(start: int, buffer: memoryview) -> None:
        nonlocal block, block_start
        if len(buffer) > _AHEAD_BYTES:
            file.read_into(start, buffer)
            return
        if not block_start <= start <= block_start + len(block) - len(buffer):
            block, block_start = file.read(start, min(file.size, start + _AHEAD_BYTES)), start
        buffer[:] = block[start - block_start : start - block_start + len(buffer)]

    return BorrowedFile(file.name, file.size, read_into)


def _reopening(open_file: Callable[[], File]) -> File:
    """A file that is open only during each read: a world can have more objects than a process has descriptors."""

    def read_into(start: int, buffer: memoryview) -> None:
        with open_file() as file:
            file.read_into(start, buffer)

    with open_file() as file:
        return BorrowedFile(file.name, file.size, read_into)
