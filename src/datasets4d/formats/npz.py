"""NumPy archives. A member is one deflate stream, so it is read whole and kept for the next slice."""

import io
import math
import tokenize
from functools import lru_cache
from typing import IO, Any

import numpy as np

from datasets4d.formats.archive import ZIP_ERRORS, Member, locate, open_archive, read_member
from datasets4d.formats.memory import decoded
from datasets4d.formats.reference import DEFLATE, Reference, changed, dtype_name
from datasets4d.formats.values import is_small, plain
from datasets4d.io import File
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


def describe(file: File) -> dict[str, Any]:
    """`arrays`: the reference fields of each member of numbers. `values`: the scalars and short lists."""
    return file.cached("npz", _describe)


def _describe(file: File) -> dict[str, Any]:
    found: dict[str, Any] = {"arrays": {}, "values": {}}
    archive = open_archive(FileStream(file))
    for entry in archive.infolist():
        key, member = entry.filename.removesuffix(".npy"), locate(file.name, entry)
        with as_data_error(file.name, f"{key!r} is corrupt", *ZIP_ERRORS), archive.open(entry) as stream:
            shape, _, dtype = read_header(file.name, key, stream)
            if is_small(shape, dtype):
                data = stream.read(math.prod(shape) * dtype.itemsize)
                found["values"][key] = plain(np.frombuffer(data, dtype).reshape(shape))
        if shape and dtype.kind in "biuf":
            found["arrays"][key] = {
                "shape": list(shape),
                "dtype": dtype_name(dtype),
                "offsets": [member.start],
                "lengths": [member.length],
                "codecs": [DEFLATE * member.deflated],
                "crc": member.crc,
            }
    return found


def _fields(file: File, key: str | None) -> dict[str, Any]:
    """Those of the member `key`, or of the only one."""
    arrays = describe(file)["arrays"]
    if key is None and len(arrays) == 1:
        (key,) = arrays
    if key not in arrays:
        wanted = "exactly one array" if key is None else f"an array {key!r}"
        raise DataError(f"{file.name}: it should hold {wanted}, and holds {', '.join(arrays) or 'none'}")
    return arrays[key]


def measure(reference: Reference) -> tuple[list[int], str]:
    """The stored shape and dtype."""
    with reference.open() as file:
        fields = _fields(file, reference.key)
    return fields["shape"], fields["dtype"]


def load(reference: Reference, *, keep: bool) -> np.ndarray:
    """The whole stored array. It is read-only if it is kept for the next call, and the caller's own if not."""
    with reference.open() as file:
        if reference.crc is None or reference.frames is not None or not file.remote:
            now = _fields(file, reference.key)
            if reference.crc not in (None, now["crc"]):
                raise changed(file)
            reference.require_shape(now["shape"])
            reference = reference.replace(**now)
        chunks = list(zip(reference.offsets or (), reference.lengths or (), reference.codecs or ()))
        if len(chunks) != 1 or chunks[0][0] < 0:
            raise DataError(f"{file.name}: the reference to {reference.key!r} does not say where it lies")
        start, length, codec = chunks[0]
        size = math.prod(reference.shape or ()) * np.dtype(reference.dtype).itemsize + HEADER_BYTES
        member, key = Member(start, length, size, reference.crc or 0, bool(codec)), reference.key or "its array"
        if (array := decoded.get((file.identity, start))) is None:
            array = parse(file.name, key, read_member(file, member, repr(key)))
            if keep or file.remote:
                array.flags.writeable = False
                decoded.put((file.identity, start), array, size)
        return array
