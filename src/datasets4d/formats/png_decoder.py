"""Decoding one PNG file.

Pillow reads every kind of PNG. For the kind that video frames are (8 bits, no palette, not interlaced) libdeflate and
one kernel give the same pixels in less than half its time.
"""

import io
import struct
from collections.abc import Sequence

import deflate
import numpy as np
from PIL import Image

from datasets4d.runtime.errors import DataError, as_data_error
from datasets4d.runtime.jit import kernel
from datasets4d.runtime.process import no_fork

_SIGNATURE = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_CHANNELS = {0: 1, 4: 2, 2: 3, 6: 4}  # by colour type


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


def decode(name: str, data: bytes | bytearray, hw: Sequence[int]) -> np.ndarray:
    """The pixels of a PNG of size `hw`: (H, W, channels), with alpha last when there are two or four."""
    if len(data) < 33 or not data.startswith(_SIGNATURE):
        raise DataError(f"{name}: not a PNG file, or a truncated one")
    width, height, bits, colour, _, _, interlaced = struct.unpack_from(">IIBBBBB", data, 16)
    if (height, width) != tuple(hw):
        raise DataError(f"{name}: the picture is {width}x{height}, and its case is {hw[1]}x{hw[0]}")
    at, parts, keyed = 8, [], False
    while at + 12 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, at)
        keyed = keyed or kind == b"tRNS"
        if kind == b"IDAT":
            parts.append(memoryview(data)[at + 8 : at + 8 + length])
        at += 12 + length
    if bits != 8 or colour not in _CHANNELS or interlaced or keyed:
        return _decode_with_pillow(name, data)
    stride = width * _CHANNELS[colour]
    with as_data_error(name, "the picture is truncated or corrupt", deflate.DeflateError, ValueError):
        inflated = deflate.zlib_decompress(b"".join(parts), height * (stride + 1))
        rows = np.frombuffer(inflated, np.uint8).reshape(height, stride + 1)
    out = np.empty((height, stride), np.uint8)
    if not _unfilter(rows, out, _CHANNELS[colour]):
        raise DataError(f"{name}: the picture is corrupt: a row has an unknown filter")
    return out.reshape(height, width, -1)


def _decode_with_pillow(name: str, data: bytes | bytearray) -> np.ndarray:
    with no_fork(), as_data_error(name, "the picture is truncated or corrupt", OSError, SyntaxError, ValueError):
        picture = Image.open(io.BytesIO(data), formats=["PNG"])
        if picture.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
            return np.asarray(picture)[..., None]
        return np.asarray(picture.convert("RGBA" if picture.has_transparency_data else "RGB"))


def warm_up() -> None:
    """Load the kernel."""
    _unfilter(np.zeros((0, 1), np.uint8), np.zeros((0, 0), np.uint8), 1)
