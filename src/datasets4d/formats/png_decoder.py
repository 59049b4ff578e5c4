"""Decoding one PNG file to the values that it stores.

libdeflate and one kernel take less than half of Pillow's time. Pillow would also drop the low byte of 16-bit colour,
and with it a mask's 1.
"""

import struct
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import deflate
import numpy as np

from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError, as_data_error
from datasets4d.runtime.jit import kernel

_SIGNATURE = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_GREY, _RGB, _PALETTE, _GREY_ALPHA, _RGBA = 0, 2, 3, 4, 6  # the colour types
_CHANNELS = {_GREY: 1, _RGB: 3, _PALETTE: 1, _GREY_ALPHA: 2, _RGBA: 4}
_BITS = {_GREY: (1, 2, 4, 8, 16), _RGB: (8, 16), _PALETTE: (1, 2, 4, 8), _GREY_ALPHA: (8, 16), _RGBA: (8, 16)}
# The first row, first column, row step and column step of each pass of an interlaced picture.
_ADAM7 = ((0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1))
_DAMAGED = "the picture is truncated or corrupt"


class Picture(NamedTuple):
    """What a PNG file stores."""

    samples: np.ndarray  # (H, W, channels) uint8 or uint16: palette indices, or grey or RGB and then perhaps alpha
    bits: int  # of one sample
    palette: np.ndarray | None  # (N, 3) uint8
    transparency: np.ndarray | None  # the alpha of the palette's first entries, or else the one transparent colour


@kernel
def _unfilter(rows: np.ndarray, out: np.ndarray, step: int) -> bool:
    """Undo each row's filter, for pixels of `step` bytes. False if a filter is unknown."""
    above = np.zeros(out.shape[1], np.uint8)
    for y in range(len(out)):
        kind, row, line = rows[y, 0], rows[y, 1:], out[y]
        if kind == 0:
            for x in range(len(line)):
                line[x] = row[x]
        elif kind == 2:
            for x in range(len(line)):
                line[x] = row[x] + above[x]
        elif kind > 4:
            return False
        else:
            for lane in range(step):
                line[lane] = row[lane] + (0 if kind == 1 else above[lane] >> 1 if kind == 3 else above[lane])
            rest, right, upper = row[step:], line[step:], above[step:]
            if kind == 1:
                for x in range(len(rest)):
                    right[x] = rest[x] + line[x]
            elif kind == 3:
                for x in range(len(rest)):
                    right[x] = rest[x] + ((line[x] + upper[x]) >> 1)
            else:
                for x in range(len(rest)):
                    a, b, c = np.int32(line[x]), np.int32(upper[x]), np.int32(above[x])
                    to_a, to_b, to_c = abs(b - c), abs(a - c), abs(a + b - 2 * c)
                    nearest = a + ((b - a) & ((to_b - to_a) >> 63))  # masks: a branch here would be a coin toss
                    right[x] = rest[x] + nearest + ((c - nearest) & ((to_c - min(to_a, to_b)) >> 63))
        above = line
    return True


def decode(name: str, data: bytes | bytearray, hw: Sequence[int]) -> Picture:
    """The content of a PNG of size `hw`."""
    if len(data) < 33 or not data.startswith(_SIGNATURE):
        raise DataError(f"{name}: not a PNG file, or a truncated one")
    width, height, bits, colour, _, _, interlaced = struct.unpack_from(">IIBBBBB", data, 16)
    if (height, width) != tuple(hw):
        raise DataError(f"{name}: the picture is {width}x{height}, and its case is {hw[1]}x{hw[0]}")
    if bits not in _BITS.get(colour, ()) or interlaced > 1:
        raise DataError(f"{name}: {_DAMAGED}: its header states no kind of PNG")
    shape = (height, width, _CHANNELS[colour])
    limits.check_array(name, shape, _dtype(bits), limits.FRAME_BYTES)
    packed, chunks = _read_chunks(name, data)
    with as_data_error(name, _DAMAGED, deflate.DeflateError, ValueError):
        samples = _interlaced(packed, shape, bits) if interlaced else _sequential(packed, shape, bits)
        palette = np.frombuffer(chunks.get(b"PLTE", b""), np.uint8).reshape(-1, 3) if colour == _PALETTE else None
        return Picture(samples, bits, palette, _transparency(chunks.get(b"tRNS"), colour, bits))


def _read_chunks(name: str, data: bytes | bytearray) -> tuple[bytes, dict[bytes, bytes]]:
    """The compressed rows, which have a checksum of their own, and the chunks that say what they mean."""
    view, at = memoryview(data), 8
    parts: list[memoryview] = []
    chunks: dict[bytes, bytes] = {}
    while at + 12 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, at)
        end = at + 8 + length
        if kind == b"IDAT":
            parts.append(view[at + 8 : end])
        elif kind == b"IEND":
            return b"".join(parts), chunks
        elif kind in (b"IHDR", b"PLTE", b"tRNS"):
            if zlib.crc32(view[at + 4 : end]).to_bytes(4, "big") != view[end : end + 4]:
                raise DataError(f"{name}: {_DAMAGED}: the CRC of its {kind.decode()} chunk does not match")
            chunks[kind] = bytes(view[at + 8 : end])
        at = end + 4
    raise DataError(f"{name}: {_DAMAGED}: it has no end")


def _transparency(chunk: bytes | None, colour: int, bits: int) -> np.ndarray | None:
    if chunk is None or colour in (_GREY_ALPHA, _RGBA):
        return None
    if colour == _PALETTE:
        return np.frombuffer(chunk[:256], np.uint8)
    return np.frombuffer(chunk, ">u2").reshape(_CHANNELS[colour]) & (2**bits - 1)


def _dtype(bits: int) -> type[np.unsignedinteger]:
    return np.uint16 if bits == 16 else np.uint8


def _stored_bytes(shape: Sequence[int], bits: int) -> int:
    """Each row is padded to whole bytes, and starts with one that names its filter."""
    height, width, channels = shape
    return height * (1 + -(-width * channels * bits // 8))


def _inflate(packed: bytes, size: int) -> np.ndarray:
    return np.frombuffer(deflate.zlib_decompress(packed, size), np.uint8).reshape(size)


def _sequential(packed: bytes, shape: Sequence[int], bits: int) -> np.ndarray:
    return _samples(_inflate(packed, _stored_bytes(shape, bits)), shape, bits)


def _interlaced(packed: bytes, shape: Sequence[int], bits: int) -> np.ndarray:
    samples = np.empty(shape, _dtype(bits))
    passes = [samples[top::down, left::across] for top, left, down, across in _ADAM7]
    passes = [part for part in passes if part.size]
    ends = np.cumsum([_stored_bytes(part.shape, bits) for part in passes])
    for part, stored in zip(passes, np.split(_inflate(packed, int(ends[-1])), ends)):
        part[...] = _samples(stored, part.shape, bits)
    return samples


def _samples(stored: np.ndarray, shape: Sequence[int], bits: int) -> np.ndarray:
    """The values (H, W, channels) of filtered rows."""
    height, width, channels = shape
    rows = stored.reshape(height, -1)
    out = np.empty((height, rows.shape[1] - 1), np.uint8)
    if not _unfilter(rows, out, max(1, channels * bits // 8)):
        raise ValueError("a row has an unknown filter")
    if bits == 16:
        return out.view(">u2").astype(np.uint16).reshape(shape)
    if bits == 1:
        return np.unpackbits(out, axis=1, count=width).reshape(shape)
    if bits < 8:
        shifts = np.arange(8 - bits, -1, -bits, dtype=np.uint8)
        unpacked = (out[..., None] >> shifts) & (2**bits - 1)
        return unpacked.reshape(height, -1)[:, :width, None]
    return out.reshape(shape)


def warm_up() -> None:
    """Load the kernel."""
    _unfilter(np.zeros((0, 1), np.uint8), np.zeros((0, 0), np.uint8), 1)
