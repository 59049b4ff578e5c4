"""Zip archives, member by member: zipfile reads the table of contents, and libdeflate the data."""

import struct
import zipfile
import zlib
from typing import NamedTuple

import deflate

from datasets4d.io import File
from datasets4d.io.stream import FileStream
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError, as_data_error

ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, ValueError, RuntimeError)
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_END = struct.Struct("<4s6xHI6x")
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
    stream.seek(max(0, stream.file.size - _END.size))
    signature, stated, contents = _END.unpack(stream.read(_END.size).ljust(_END.size))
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


def read_member(file: File, member: Member, what: str) -> memoryview:
    """The member's bytes, checked against its CRC, in writable memory of their own. `what` names it in errors."""
    limits.check(file.name, what, member.length, limits.MEMBER_BYTES)
    file.require(member.start + _LOCAL_HEADER.size + member.length)
    stored = file.read(member.start, min(file.size, member.start + member.length + 512))  # the header is rarely longer
    signature, *name_and_extra = _LOCAL_HEADER.unpack_from(stored)
    skip = _LOCAL_HEADER.size + sum(name_and_extra)
    if signature != b"PK\3\4":
        raise DataError(f"{file.name}: {what} is corrupt: its header is not where the archive says")
    if skip + member.length > len(stored):
        stored = file.read(member.start, member.start + skip + member.length)
    data = memoryview(stored)[skip : skip + member.length]
    if member.deflated and member.size:
        with as_data_error(file.name, f"{what} is corrupt", deflate.DeflateError, ValueError):
            data = memoryview(deflate.deflate_decompress(data, member.size))
    elif member.deflated:
        data = data[:0]
    if deflate.crc32(data) != member.crc:
        raise DataError(f"{file.name}: {what} is corrupt: its CRC does not match")
    return data
