"""NumPy archives. A member is one deflate stream, so it is read whole and cached for the next slice."""

import io
import math
import tokenize
import zipfile
from collections.abc import Sequence
from functools import lru_cache
from typing import IO, Any

import numpy as np

from datasets4d.formats.archive import ZIP_ERRORS, Member, data_entries, locate, open_archive, read_member, read_start
from datasets4d.formats.base import WholeFormat
from datasets4d.formats.layout import Layout, StoredArray, is_small, plain
from datasets4d.formats.memory import decoded
from datasets4d.formats.reference import DEFLATE, Reference, changed, dtype_name
from datasets4d.io import File, Source
from datasets4d.io.names import without_suffix
from datasets4d.io.spill import fetched_once
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError, as_data_error
from datasets4d.runtime.process import no_fork

HEADER_BYTES = 10_016  # NumPy refuses a longer one
PACKED_BYTES, PACKED_RATIO = 4 << 20, 8  # frames that are so large, and deflate so well, are kept compressed
USUAL_BYTES = 256  # enough for the usual header, and a setting after it


Header = tuple[tuple[int, ...], bool, np.dtype]  # the shape, whether the order is Fortran's, and the dtype


def _header_length(start: bytes) -> int:
    """Where the values begin, in an npy file with these first 12 bytes."""
    end = 10 if start[6:7] == b"\1" else 12  # the length has two bytes in version 1, and four after it
    return min(end + int.from_bytes(start[8:end], "little"), HEADER_BYTES)


@lru_cache(4096)
def _numpy_header(header: bytes) -> Header:
    """NumPy compiles a header as Python, which is slow, and most cases have the same ones."""
    stream = io.BytesIO(header)
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)


def _parse_header(name: str, key: str, header: bytes) -> Header:
    try:
        shape, fortran, dtype = _numpy_header(header)
    except (ValueError, RuntimeError, SyntaxError, TypeError, MemoryError, tokenize.TokenError) as error:
        raise DataError(f"{name}: {key!r} is not a NumPy array ({error})") from error
    if dtype.hasobject:
        raise DataError(f"{name}: {key!r} holds pickled objects, which are not read")
    limits.check_array(name, shape, dtype, limits.MEMBER_BYTES)
    return shape, fortran, dtype


def read_header(name: str, key: str, stream: IO[bytes]) -> Header:
    """The header at the start of an npy stream, refused if the array is pickled or too large."""
    with as_data_error(name, f"{key!r} is not a NumPy array", *ZIP_ERRORS):
        start = stream.read(12)
        header = start + stream.read(max(0, _header_length(start) - len(start)))
    return _parse_header(name, key, header)


def parse(name: str, key: str, data: memoryview) -> np.ndarray:
    """The array in an npy file's bytes, sharing their memory."""
    stream = io.BytesIO(data[:HEADER_BYTES])
    shape, fortran, dtype = read_header(name, key, stream)
    return _values(name, key, data, stream.tell(), shape, dtype).reshape(shape, order="F" if fortran else "C")


def _values(
    name: str, key: str, data: bytes | memoryview, offset: int, shape: tuple[int, ...], dtype: np.dtype
) -> np.ndarray:
    with as_data_error(name, f"{key!r} is truncated", ValueError):
        return np.frombuffer(data, dtype, math.prod(shape), offset)


def entries_by_key(name: str, archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """The archive's files, by NumPy's key for each. As in NumPy, one that was added again replaces the earlier one."""
    entries: dict[str, zipfile.ZipInfo] = {}
    for entry in data_entries(archive):
        key = without_suffix(entry.filename, ".npy")
        if key in entries and entries[key].filename != entry.filename:
            raise DataError(f"{name}: {entries[key].filename} and {entry.filename} are both {key!r}. Remove one")
        entries[key] = entry
    return entries


def _describe(file: File) -> Layout:
    archive, stream = open_archive(file)
    entries = entries_by_key(file.name, archive)
    members = {key: locate(file.name, entry) for key, entry in entries.items()}
    stream.fetch((member.start, member.start + USUAL_BYTES) for member in members.values())
    layout, value_bytes = Layout(), 0
    for key, member in members.items():
        start = read_start(stream, member, USUAL_BYTES, repr(key))
        if key == entries[key].filename and not start.startswith(np.lib.format.MAGIC_PREFIX):
            continue  # such as a README
        offset = _header_length(start)
        if offset > len(start):
            start = read_start(stream, member, HEADER_BYTES, repr(key))
        shape, _, dtype = _parse_header(file.name, key, start[:offset])
        if is_small(shape, dtype):
            size = offset + math.prod(shape) * dtype.itemsize
            value_bytes += size
            limits.check(file.name, "its settings' total", value_bytes, limits.TEXT_BYTES)
            data = start if size <= len(start) else read_start(stream, member, size, repr(key))
            layout.values[key] = plain(_values(file.name, key, data, offset, shape, dtype).reshape(shape))
        if shape and dtype.kind in "biuf":
            place = [member.start], [member.length], [DEFLATE * member.deflated]
            layout.arrays[key] = StoredArray(list(shape), dtype_name(dtype), *place, member.crc)
    return layout


class Npz(WholeFormat):
    """A reference without a `key` is to the archive's only array."""

    name = "npz"
    suffixes = (".npz",)

    def describe(self, file: File) -> Layout:
        return file.cached("npz 2", _describe, Layout.from_json)

    def _stored(self, file: File, key: str | None) -> StoredArray:
        arrays = self.describe(file).arrays
        if key is None and len(arrays) == 1:
            (key,) = arrays
        if key not in arrays:
            wanted = "exactly one array" if key is None else f"an array {key!r}"
            raise DataError(f"{file.name}: it should hold {wanted}, and holds {', '.join(arrays) or 'none'}")
        return arrays[key]

    def measure(self, reference: Reference, source: Source) -> tuple[Sequence[int], str]:
        with reference.open(source) as file:
            stored = self._stored(file, reference.key)
        return stored.shape, stored.dtype

    def check_header(self, reference: Reference, source: Source) -> None:
        if reference.crc is None:  # a row with a CRC was made from the header
            reference.require_shape(self.measure(reference, source)[0])

    def load(self, reference: Reference, source: Source, *, keep: bool) -> np.ndarray:
        with reference.open(source) as file:
            reference = self._located(file, reference)
            if keep:
                return decoded.cached_once(_key_of(file, reference), lambda: _read_only(file, reference), _bytes_of)
            kept = decoded.get(_key_of(file, reference))
            return _read(file, reference) if kept is None else kept

    def take(self, reference: Reference, source: Source, frames: Sequence[int], out: np.ndarray) -> bool:
        if len(reference.shape or ()) < 3 or math.prod(reference.shape or ()) < PACKED_BYTES:
            return False
        with reference.open(source) as file:
            located = self._located(file, reference)
            member = _member_of(located)
            if member.size < PACKED_RATIO * member.length:
                return False
            with no_fork():
                from datasets4d.formats.packed_frames import PackedFrames

            def pack() -> PackedFrames:
                return PackedFrames(np.ascontiguousarray(_read(file, located)))

            packed = decoded.cached_once((*_key_of(file, located), "packed"), pack, _bytes_of)
        reference.require_shape(packed.shape)
        stored = out if (out.dtype, None) == (packed.dtype, reference.convert) else np.empty(out.shape, packed.dtype)
        packed.take(frames, stored)
        if stored is not out:
            out[...] = reference.converted(stored)
        return True

    def _located(self, file: File, reference: Reference) -> Reference:
        """The reference with the member's place, which a row from the Hub already has."""
        if reference.crc is not None and reference.frames is None and file.remote:
            return reference
        stored = self._stored(file, reference.key)
        if reference.crc not in (None, stored.crc):
            raise changed(file)
        reference.require_shape(stored.shape)
        return reference.replace(**vars(stored))


def _key_of(file: File, reference: Reference) -> tuple[object, ...]:
    return file.identity, _member_of(reference).start


def _bytes_of(array: Any) -> int:
    return array.nbytes + HEADER_BYTES


def _read(file: File, reference: Reference) -> np.ndarray:
    key = reference.key or "its array"
    return parse(file.name, key, read_member(fetched_once(file), _member_of(reference), repr(key)))


def _read_only(file: File, reference: Reference) -> np.ndarray:
    array = _read(file, reference)
    array.flags.writeable = False
    return array


def _member_of(reference: Reference) -> Member:
    chunks = list(zip(reference.offsets or (), reference.lengths or (), reference.codecs or ()))
    if len(chunks) != 1 or chunks[0][0] < 0:
        raise DataError(f"{reference.name}: the reference to {reference.key!r} does not say where it lies")
    start, length, codec = chunks[0]
    size = math.prod(reference.shape or ()) * np.dtype(reference.dtype).itemsize + HEADER_BYTES
    return Member(start, length, size, reference.crc or 0, bool(codec))


NPZ = Npz()
