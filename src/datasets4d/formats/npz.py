"""NumPy archives. A member is one deflate stream, so it is read whole and cached for the next slice."""

import io
import math
import tokenize
from collections.abc import Sequence
from functools import lru_cache
from typing import IO

import numpy as np

from datasets4d.formats.archive import ZIP_ERRORS, Member, locate, open_archive, read_member
from datasets4d.formats.base import WholeFormat
from datasets4d.formats.layout import Layout, StoredArray, is_small, plain
from datasets4d.formats.memory import decoded
from datasets4d.formats.reference import DEFLATE, Reference, changed, dtype_name
from datasets4d.io import File, Source
from datasets4d.io.stream import FileStream
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError, as_data_error

HEADER_BYTES = 10_016  # NumPy refuses a longer one


@lru_cache(4096)
def _parse_header(text: bytes) -> tuple[tuple[int, ...], bool, np.dtype]:
    """NumPy compiles a header as Python, which is slow, and most cases have the same ones."""
    return np.lib.format.read_array_header_2_0(io.BytesIO(len(text).to_bytes(4, "little") + text))


def read_header(name: str, key: str, stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, Fortran order and dtype at the start of an npy stream, refused if pickled or too large."""
    with as_data_error(name, f"{key!r} is not a NumPy array", *ZIP_ERRORS, SyntaxError, TypeError, tokenize.TokenError):
        length = int.from_bytes(stream.read(2 if np.lib.format.read_magic(stream) == (1, 0) else 4), "little")
        shape, fortran, dtype = _parse_header(stream.read(min(length, HEADER_BYTES)))
    if dtype.hasobject:
        raise DataError(f"{name}: {key!r} holds pickled objects, which are not read")
    limits.check_array(name, shape, dtype, limits.MEMBER_BYTES)
    return shape, fortran, dtype


def parse(name: str, key: str, data: memoryview) -> np.ndarray:
    """The array in an npy file's bytes, sharing their memory."""
    stream = io.BytesIO(data[:HEADER_BYTES])
    shape, fortran, dtype = read_header(name, key, stream)
    with as_data_error(name, f"{key!r} is truncated", ValueError):
        return np.frombuffer(data, dtype, math.prod(shape), stream.tell()).reshape(shape, order="F" if fortran else "C")


def _describe(file: File) -> Layout:
    layout = Layout()
    archive = open_archive(FileStream(file))
    for entry in archive.infolist():
        key, member = entry.filename.removesuffix(".npy"), locate(file.name, entry)
        with as_data_error(file.name, f"{key!r} is corrupt", *ZIP_ERRORS), archive.open(entry) as stream:
            shape, _, dtype = read_header(file.name, key, stream)
            if is_small(shape, dtype):
                data = stream.read(math.prod(shape) * dtype.itemsize)
                layout.values[key] = plain(np.frombuffer(data, dtype).reshape(shape))
        if shape and dtype.kind in "biuf":
            place = [member.start], [member.length], [DEFLATE * member.deflated]
            layout.arrays[key] = StoredArray(list(shape), dtype_name(dtype), *place, member.crc)
    return layout


class Npz(WholeFormat):
    """A reference without a `key` is to the archive's only array."""

    name = "npz"
    suffixes = (".npz",)

    def describe(self, file: File) -> Layout:
        return file.cached("npz", _describe, Layout.from_json)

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
            if reference.crc is None or reference.frames is not None or not file.remote:
                stored = self._stored(file, reference.key)
                if reference.crc not in (None, stored.crc):
                    raise changed(file)
                reference.require_shape(stored.shape)
                reference = reference.replace(**vars(stored))
            member, key = _member_of(reference), reference.key or "its array"
            array = decoded.get((file.identity, member.start))
            if array is None:
                array = parse(file.name, key, read_member(file, member, repr(key)))
                if keep or file.remote:
                    array.flags.writeable = False
                    decoded.put((file.identity, member.start), array, member.size)
            return array


def _member_of(reference: Reference) -> Member:
    chunks = list(zip(reference.offsets or (), reference.lengths or (), reference.codecs or ()))
    if len(chunks) != 1 or chunks[0][0] < 0:
        raise DataError(f"{reference.name}: the reference to {reference.key!r} does not say where it lies")
    start, length, codec = chunks[0]
    size = math.prod(reference.shape or ()) * np.dtype(reference.dtype).itemsize + HEADER_BYTES
    return Member(start, length, size, reference.crc or 0, bool(codec))


NPZ = Npz()
