"""Going through several arrays of frames together, with a few frames of each in memory."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from datasets4d.formats.base import StreamedFormat
from datasets4d.formats.lazy import BLOCK_BYTES, LazyArray
from datasets4d.formats.user_arrays import as_numpy, store
from datasets4d.runtime.threads import cores, parallel_map, prefetch_map


class Frames:
    """A NumPy array, a tensor or a lazy array, whose first axis is read in blocks."""

    def __init__(self, values: Any) -> None:
        self._values = values if isinstance(values, LazyArray) else as_numpy(values)
        self.shape: tuple[int, ...] = self._values.shape

    @staticmethod
    def of(values: Any) -> Frames:
        """The values as frames, unless they already are."""
        return values if isinstance(values, Frames) else Frames(values)

    @property
    def frame_bytes(self) -> int:
        """The memory that reading one frame takes."""
        return math.prod(self.shape[1:]) * self._values.dtype.itemsize

    def fetch(self) -> None:
        """Copy an array on the Hub into a temporary file, so that several passes download it once."""
        if isinstance(self._values, LazyArray) and self._values.remote:
            self._values = store(self._values, None)

    def read(self, frames: range) -> np.ndarray:
        """Consecutive frames, which must not be changed."""
        if not isinstance(self._values, LazyArray):
            return self._values[frames.start : frames.stop]
        if not isinstance(self._values.format, StreamedFormat):
            return self._values.read(frames)
        # A video is scored once, so caching its frames would only cost time.
        block = np.empty((len(frames), *self._values.shape[1:]), self._values.dtype)
        self._values.read_each(frames, lambda at, part: np.copyto(block[at : at + len(part)], part), keep=False)
        return block


def map_frames[R](function: Callable[..., R], *arrays: Frames | None) -> Iterator[R]:
    """`function` of each frame of equally long arrays, in order, on all cores. An array that is None gives None."""
    given = [array for array in arrays if array is not None]
    count = given[0].shape[0]
    step = max(min(cores(), 8), BLOCK_BYTES // max(1, *(array.frame_bytes for array in given)))

    def read(start: int) -> list[Any]:
        frames = range(start, min(start + step, count))
        return parallel_map(lambda array: [None] * len(frames) if array is None else array.read(frames), arrays)

    is_worth_overlapping = cores() > 1 and count > step
    for blocks in prefetch_map(read, range(0, count, step), int(is_worth_overlapping)):
        yield from parallel_map(lambda frames: function(*frames), list(zip(*blocks)))


def require_shape(name: str, shape: tuple[int, ...], expected: tuple[int, ...]) -> None:
    """Refuse an argument that does not go with the others."""
    if shape != expected:
        raise ValueError(f"{name} must have the shape {expected}, not {shape}")


def mask_frames(name: str, mask: Any, shape: tuple[int, ...]) -> Frames | None:
    """An optional mask, which must have this shape."""
    if mask is None:
        return None
    frames = Frames.of(mask)
    require_shape(name, frames.shape, shape)
    return frames


def as_flags(mask: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray:
    """A mask as C-contiguous bool. None is true everywhere."""
    if mask is None:
        return np.ones(shape, bool)
    if mask.dtype.kind == "f" and not ((mask == 0) | (mask >= 1)).all():
        raise ValueError("A mask is true or false, and this one has other values. Apply a threshold to it")
    return np.ascontiguousarray(mask, bool)
