"""Decoding the channel `Z` of one EXR file."""

import io
import struct
from typing import Any

import numpy as np

from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError, as_data_error
from datasets4d.runtime.process import no_fork

_MAGIC = b"v/1\x01"
_DEEP_OR_SEVERAL_PARTS = 0x1800  # flags of the version field
_EXR_ERRORS = (RuntimeError, ValueError, IndexError, KeyError, OSError, struct.error)

Window = tuple[range, range]  # rows and columns


def decode(name: str, data: bytes) -> np.ndarray:
    """(H, W) in the stored dtype: the display window, with NaN where the data window does not cover it."""
    with no_fork(), as_data_error(name, "not a readable EXR with a channel Z", *_EXR_ERRORS):
        import OpenEXR

        _check_header(data)
        header = OpenEXR.File(io.BytesIO(data), header_only=True).header()
        stored, display = _window(header["dataWindow"]), _window(header["displayWindow"])
        channels = len(header["channels"])
        limits.check_array(name, (*_shape(stored), channels), np.float32, limits.FRAME_BYTES)
        limits.check_array(name, _shape(display), np.float32, limits.FRAME_BYTES)
        if tiles := header.get("tiles"):
            limits.check_array(name, (tiles.ySize, tiles.xSize, channels), np.float32, limits.FRAME_BYTES)
        pixels = OpenEXR.File(io.BytesIO(data), separate_channels=True).channels()["Z"].pixels
    if pixels.shape != _shape(stored):
        raise DataError(f"{name}: its channel Z is subsampled")
    return pixels if stored == display else _placed(name, pixels, stored, display)


def _check_header(data: bytes) -> None:
    """OpenEXR takes memory for every part, and writes the names in a faulty header to the terminal as they are."""
    magic, flags = struct.unpack_from("<4sI", data)
    if magic != _MAGIC:
        raise ValueError("it does not start as one")
    if flags & _DEEP_OR_SEVERAL_PARTS:
        raise ValueError("it has several parts, or several samples in a pixel")
    at = 8
    while data[at]:
        attribute, at = _text(data, at)
        kind, at = _text(data, at)
        (size,) = struct.unpack_from("<I", data, at)
        at += 4
        if at + size >= len(data):
            raise ValueError(f"its attribute {attribute} ends past the end of the file")
        channel = at
        while kind == "chlist" and channel < at + size and data[channel]:
            channel = _text(data, channel)[1] + 16  # after its name come its type and sampling
        at += size


def _text(data: bytes, start: int) -> tuple[str, int]:
    """A name in the header, and where the next field starts."""
    stop = data.index(0, start, start + 256)
    text = data[start:stop].decode()
    if not text.isprintable():
        raise ValueError(f"its header has the name {text!r}")
    return text, stop + 1


def _window(corners: Any) -> Window:
    (left, top), (right, bottom) = (map(int, corner) for corner in corners)
    return range(top, bottom + 1), range(left, right + 1)


def _shape(window: Window) -> tuple[int, int]:
    return len(window[0]), len(window[1])


def _placed(name: str, pixels: np.ndarray, stored: Window, display: Window) -> np.ndarray:
    shown = pixels[_overlap(stored, display)]
    if shown.shape == _shape(display):
        return shown
    if pixels.dtype.kind != "f":
        raise DataError(f"{name}: its data window leaves a part of its display window empty, and integers have no NaN")
    canvas = np.full(_shape(display), np.nan, pixels.dtype)
    canvas[_overlap(display, stored)] = shown
    return canvas


def _overlap(window: Window, other: Window) -> tuple[slice, ...]:
    """The index, in an array that covers `window`, of the pixels that are in `other` too."""
    return tuple(
        slice(max(0, theirs.start - ours.start), max(0, theirs.stop - ours.start))
        for ours, theirs in zip(window, other)
    )
