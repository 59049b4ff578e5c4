"""Zip archives, member by member: zipfile reads the table of contents, and libdeflate the data."""

import struct
import zipfile
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import deflate

from datasets4d.io import File
from datasets4d.io.stream import FileStream
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError, as_data_error

ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, ValueError, RuntimeError)
_LOCAL_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of the name and the extra field that follow
_USUAL_HEADER_BYTES = 512
_END = struct.Struct("<4s6xHI6x")
_CODE_TABLE_BYTES = 1024  # more than a deflate block's tables take. After them, a byte costs less than two
_BEST_RATIO = 1032  # deflate cannot shrink anything more


class Member(NamedTuple):
    """One file in an archive."""

    start: int  # of its local header
    length: int  # as stored
    size: int  # inflated, at most
    crc: int
    deflated: bool


def open_archive(stream: FileStream) -> zipfile.ZipFile:
    """The archive, with its table of contents read."""
    name = stream.file.name
    last_record = stream.read_at(max(0, stream.file.size - _END.size), _END.size)
    signature, stated, contents = _END.unpack(last_record.ljust(_END.size))
    plain = signature == b"PK\5\6"  # no comment follows the last record
    limits.check(name, "its table of contents", contents * plain, limits.CONTENTS_BYTES)
    with as_data_error(name, "not a zip archive, or a truncated one", *ZIP_ERRORS):
        archive = zipfile.ZipFile(stream)
    limits.check(name, "the archive", found := len(archive.infolist()), limits.MEMBERS, "members")
    if plain and stated not in (found, 0xFFFF):  # after a damaged length zipfile skips what follows, without a word
        raise DataError(f"{name}: its table of contents is corrupt: it lists {found} of {stated} members")
    return archive


def locate(name: str, entry: zipfile.ZipInfo) -> Member:
    """The member of an entry, refused if it is encrypted, packed in another way, or too large."""
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or entry.flag_bits & 1:
        raise DataError(f"{name}: {entry.filename} is encrypted, or neither stored nor deflated")
    limits.check(name, entry.filename, entry.file_size, limits.MEMBER_BYTES)
    if entry.file_size > _BEST_RATIO * (entry.compress_size + 64) or entry.header_offset < 0:
        raise DataError(f"{name}: {entry.filename} is corrupt: it claims {entry.file_size:,} bytes that it cannot hold")
    return Member(entry.header_offset, entry.compress_size, entry.file_size, entry.CRC, bool(entry.compress_type))


def read_start(stream: FileStream, member: Member, count: int, what: str) -> bytes:
    """The member's first `count` bytes. If that is all of it, its CRC is checked. `what` names it in errors."""
    name, count = stream.file.name, min(count, member.size)
    length = min(member.length, 2 * count + _CODE_TABLE_BYTES if member.deflated else count)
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
