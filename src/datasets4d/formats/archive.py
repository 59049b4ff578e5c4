"""Zip archives, member by member: zipfile reads the table of contents, and libdeflate the data."""

import struct
import zipfile
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import deflate

from datasets4d.io import File
from datasets4d.io.names import has_junk
from datasets4d.io.stream import FileStream
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError, as_data_error

ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, ValueError, RuntimeError)
PIECE_BYTES = 1 << 20  # of a member that is too large to hold
_LOCAL_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of the name and the extra field that follow
_USUAL_HEADER_BYTES = 512
_ENTRY = b"PK\1\2"  # starts each entry of the table of contents
_END = struct.Struct("<10xH10x")  # the number of members
_END_64 = struct.Struct("<4s28xQ36x")  # the same after a signature, and the record that points to this one
_CODE_TABLE_BYTES = 1024  # more than a deflate block's tables take. After them, a byte costs less than two
_BEST_RATIO = 1032  # deflate cannot shrink anything more


class Member(NamedTuple):
    """One file in an archive."""

    start: int  # of its local header
    length: int  # as stored
    size: int  # inflated, at most
    crc: int
    deflated: bool


class _ContentsStream(FileStream):
    """zipfile reads a table of contents in one piece, so its limits hold here, whichever record led to it."""

    limited = True

    def read(self, size: int | None = -1) -> bytes:
        if not self.limited or size is None or size < 0:  # zipfile reads to the end only to find the last record
            return super().read(size)
        limits.check(self.file.name, "its table of contents", size, limits.CONTENTS_BYTES)
        data = super().read(size)
        limits.check(self.file.name, "the archive", data.count(_ENTRY), limits.MEMBERS, "members")
        return data


def open_archive(file: File) -> tuple[zipfile.ZipFile, FileStream]:
    """The archive with its table of contents read, and the stream that holds what was fetched for that."""
    stream = _ContentsStream(file)
    with as_data_error(file.name, "not a zip archive, or a truncated one", *ZIP_ERRORS):
        archive = zipfile.ZipFile(stream)
        stated, found = _stated_members(stream), len(archive.infolist())
    stream.limited = False
    # After a damaged length zipfile skips what follows, without a word. Old archivers let the count wrap around.
    if stated not in (found, found & 0xFFFF, 0xFFFF):
        raise DataError(f"{file.name}: its table of contents is corrupt: it lists {found} of {stated} members")
    return archive, stream


def _stated_members(stream: FileStream) -> int:
    """The count in the archive's last record, which a comment may follow, or in the zip64 record before that."""
    end = stream.file.size - _END.size
    if stream.read_at(end, 4) != b"PK\5\6":
        start = max(0, end - (1 << 16))
        end = start + stream.read_at(start, stream.file.size).rindex(b"PK\5\6")
    (count,) = _END.unpack(stream.read_at(end, _END.size))
    if count == 0xFFFF and end >= _END_64.size:
        signature, count_64 = _END_64.unpack(stream.read_at(end - _END_64.size, _END_64.size))
        return count_64 if signature == b"PK\6\6" else count
    return count


def data_entries(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """The archive's files, without its folders and an archiver's junk."""
    paths = ((entry, entry.filename.replace("\\", "/")) for entry in archive.infolist())
    return [entry for entry, path in paths if not path.endswith("/") and not has_junk(path)]


def locate(name: str, entry: zipfile.ZipInfo) -> Member:
    """The member of an entry, refused if it is encrypted, packed in another way, or too large."""
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or entry.flag_bits & 1:
        raise DataError(f"{name}: {entry.filename} is encrypted, or neither stored nor deflated")
    size, length, deflated = entry.file_size, entry.compress_size, bool(entry.compress_type)
    limits.check(name, entry.filename, size, limits.MEMBER_BYTES)
    # Limits are tested on the size, so the length must go with it.
    possible = size <= _BEST_RATIO * (length + 64) and length <= _most_deflated(size) if deflated else size == length
    if not possible or entry.header_offset < 0:
        raise DataError(f"{name}: {entry.filename} is corrupt: it claims {size:,} bytes, stored in {length:,}")
    return Member(entry.header_offset, length, size, entry.CRC, deflated)


def _most_deflated(size: int) -> int:
    return 2 * size + _CODE_TABLE_BYTES


def read_start(stream: FileStream, member: Member, count: int, what: str) -> bytes:
    """The member's first `count` bytes. If that is all of it, its CRC is checked. `what` names it in errors."""
    name, count = stream.file.name, min(count, member.size)
    length = min(member.length, _most_deflated(count) if member.deflated else count)
    data: bytes | memoryview = _stored_bytes(name, stream.read_at, member.start, length, what)
    if member.deflated:
        try:
            data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, count)
        except zlib.error as error:
            raise DataError(f"{name}: {what} is corrupt ({error})") from error
    if count == member.size and zlib.crc32(data) != member.crc:
        raise DataError(f"{name}: {what} is corrupt: its CRC does not match")
    return bytes(data)


def _stored_bytes(name: str, read: Callable[[int, int], Any], start: int, length: int, what: str) -> memoryview:
    """The first `length` bytes after the local header at `start`. `read` takes a start and a largest length."""
    stored = read(start, _USUAL_HEADER_BYTES + length)
    if not stored.startswith(b"PK\3\4") or len(stored) < _LOCAL_HEADER.size:
        raise DataError(f"{name}: {what} is corrupt: its header is not where the archive says")
    skip = _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack_from(stored))
    if skip > _USUAL_HEADER_BYTES:
        stored = read(start, skip + length)
    if len(stored) < skip + length:
        raise DataError(f"{name}: {what} is corrupt, or the file is truncated")
    return memoryview(stored)[skip : skip + length]


def read_member(file: File, member: Member, what: str) -> memoryview:
    """The member's bytes, checked against its CRC, in writable memory of their own. `what` names it in errors."""
    limits.check(file.name, what, member.length, limits.MEMBER_BYTES)
    file.require(member.start + _LOCAL_HEADER.size + member.length)

    def read(start: int, length: int) -> bytearray:
        return file.read(start, min(file.size, start + length))

    data = _stored_bytes(file.name, read, member.start, member.length, what)
    if member.deflated and member.size:
        with as_data_error(file.name, f"{what} is corrupt", deflate.DeflateError, ValueError):
            data = memoryview(deflate.deflate_decompress(data, member.size))
    elif member.deflated:
        data = data[:0]
    if deflate.crc32(data) != member.crc:
        raise DataError(f"{file.name}: {what} is corrupt: its CRC does not match")
    return data


def check_in_place(file: File, member: Member, what: str) -> int:
    """Where the bytes of a member that is not deflated start. They are checked against its CRC, piece by piece."""
    header = file.read_bytes(member.start, member.start + _LOCAL_HEADER.size)
    start = member.start + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(header))
    piece, crc = memoryview(bytearray(PIECE_BYTES)), 0
    for done in range(0, member.length, PIECE_BYTES):
        part = piece[: member.length - done]
        file.read_into(start + done, part)
        crc = deflate.crc32(part, crc)
    if crc != member.crc:
        raise DataError(f"{file.name}: {what} is corrupt: its CRC does not match")
    return start
