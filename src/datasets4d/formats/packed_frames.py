"""A mask in memory, with each frame compressed by itself.

An npz member is one deflate stream. A 720p mask inflates to 120 MB, so few would fit in memory as they are, and each
clip of the others would inflate all of its frames again.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from datasets4d.formats.lzf import PADDING, inflate
from datasets4d.formats.lzf_encoder import compress_chunk
from datasets4d.runtime.threads import parallel_map


class _Frame(NamedTuple):
    data: np.ndarray  # uint8, with padding after it
    is_lzf: bool
    level: int  # if it is not 0, the frame has only this value and 0, and `data` has a bit for each byte


class PackedFrames:
    """The frames of a C-contiguous array."""

    def __init__(self, array: np.ndarray) -> None:
        self.shape, self.dtype = array.shape, array.dtype
        self._frames = parallel_map(_pack, list(array.reshape(len(array), -1).view(np.uint8)))
        self.nbytes = sum(frame.data.nbytes for frame in self._frames)

    def take(self, frames: Sequence[int], out: np.ndarray) -> None:
        """Copy frames into the C-contiguous `out`."""
        for frame, target in zip(frames, out.reshape(len(out), -1).view(np.uint8)):
            _unpack(self._frames[frame], target)


def _pack(frame: np.ndarray) -> _Frame:
    level = max(1, int(frame.max()))
    has_two_values = level == 1 or np.count_nonzero(frame) == np.count_nonzero(frame == level)
    chunk = compress_chunk(np.packbits(frame) if has_two_values else frame)
    return _Frame(np.pad(chunk.data, (0, PADDING)), not chunk.filter_mask, level if has_two_values else 0)


def _unpack(frame: _Frame, target: np.ndarray) -> None:
    size, plain = -(-len(target) // 8) if frame.level else len(target), frame.data
    if frame.is_lzf:
        plain = np.empty(size + PADDING, np.uint8)
        inflate(frame.data, len(frame.data) - PADDING, plain, size)
    if frame.level:
        np.multiply(np.unpackbits(plain, count=len(target)), frame.level, out=target)
    else:
        target[:] = plain[:size]
