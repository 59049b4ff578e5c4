"""One array of a case, as clips have it: cut by frame and brought to their grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from datasets4d.formats.base import Take
from datasets4d.formats.lazy import LazyArray
from datasets4d.kinds import Meaning
from datasets4d.kinds.warp import Warp
from datasets4d.runtime.cache import cached_property


class FrameLayout(NamedTuple):
    """The shape and dtype of one frame."""

    shape: tuple[int, ...]
    dtype: np.dtype


@dataclass(eq=False)
class Column:
    """Frames are always the first axis here, for tracks too. An array without a time axis is one frame."""

    array: LazyArray
    meaning: Meaning
    warp: Warp | None

    def __len__(self) -> int:
        axis = self.meaning.time_axis
        return 1 if axis is None else self.array.shape[axis]

    @cached_property
    def layout(self) -> FrameLayout:
        """That of a frame after the warp."""
        axis, shape = self.meaning.time_axis, list(self.array.shape)
        if axis is not None:
            shape[axis] = 0
        return _layout_after(self.meaning, self.warp, tuple(shape), self.array.dtype)

    def empty(self, count: int) -> np.ndarray:
        """Memory for `count` frames."""
        return np.empty((count, *self.layout.shape), self.layout.dtype)

    def read(self, frames: Sequence[int], out: np.ndarray) -> None:
        """Decode the frames into the C-contiguous `out`."""
        if self.warp is None and self.meaning.time_axis == 0:
            self.array.read(frames, out)
            return

        def take(position: int, values: np.ndarray) -> None:
            out[position : position + len(values)] = values

        self.read_each(frames, take)

    def read_each(self, frames: Sequence[int], take: Take, *, keep: bool = True) -> None:
        """Decode the frames, few at a time. Without `keep`, the file's whole array is not held for the next read."""
        axis = self.meaning.time_axis
        if axis == 0:
            self.array.read_each(frames, lambda position, values: take(position, self._warped(values)), keep=keep)
        elif axis is None:
            take(0, self._warped(self.array[...])[None])
        else:
            window = self.array[(*[slice(None)] * axis, list(frames))]
            take(0, np.moveaxis(self._warped(window), axis, 0))

    def _warped(self, values: np.ndarray) -> np.ndarray:
        return self.meaning.warp(values, self.warp) if self.warp else np.asarray(values)

    def as_stored(self, frames: np.ndarray) -> np.ndarray:
        """Frames from `read`, with the axes of the column's meaning."""
        axis = self.meaning.time_axis
        if axis is None:
            return frames[0, ...]
        return frames if axis == 0 else np.ascontiguousarray(np.moveaxis(frames, 0, axis))


@lru_cache(256)
def _layout_after(meaning: Meaning, warp: Warp | None, shape: tuple[int, ...], dtype: np.dtype) -> FrameLayout:
    """The kind itself is asked, with an array of no frames."""
    values = np.zeros(shape, dtype)
    values = meaning.warp(values, warp) if warp else values
    kept = [size for axis, size in enumerate(values.shape) if axis != meaning.time_axis]
    return FrameLayout(tuple(kept), values.dtype)
