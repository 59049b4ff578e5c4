"""One array of a case, as clips have it: cut by frame and brought to their grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from datasets4d.formats.base import Take
from datasets4d.formats.lazy import LazyArray
from datasets4d.kinds import Meaning
from datasets4d.kinds.warp import Warp


class FrameLayout(NamedTuple):
    """The shape and dtype of one frame."""

    shape: tuple[int, ...]
    dtype: np.dtype


@dataclass(eq=False)
class Column:
    """Frames are always the first axis here, for tracks too. An array without a time axis is one frame."""

    array: Any  # a lazy array, or one in memory
    meaning: Meaning
    warp: Warp | None

    def __len__(self) -> int:
        axis = self.meaning.time_axis
        return 1 if axis is None else self.array.shape[axis]

    @cached_property
    def layout(self) -> FrameLayout:
        """That of a frame in a clip."""
        axis, shape = self.meaning.time_axis, list(self.array.shape)
        if axis is not None:
            shape[axis] = 0
        dtype = self.array.dtype if isinstance(self.array, LazyArray) else np.asarray(self.array).dtype
        return _layout_after(self.meaning, self.warp, tuple(shape), dtype)

    def empty(self, count: int) -> np.ndarray:
        """Memory for `count` frames."""
        return np.empty((count, *self.layout.shape), self.layout.dtype)

    def read(self, frames: Sequence[int], out: np.ndarray) -> None:
        """Decode the frames into the C-contiguous `out`."""
        is_plain = isinstance(self.array, LazyArray) and self.warp is None and self.meaning.time_axis == 0
        if is_plain and self.array.dtype == out.dtype:
            self.array.read(frames, out)
        elif is_plain and (self.array.dtype, out.dtype) == (np.uint8, bool):  # a mask becomes bool where it lies
            np.not_equal(self.array.read(frames, out.view(np.uint8)), 0, out=out)
        else:
            self.read_each(frames, lambda position, values: np.copyto(out[position : position + len(values)], values))

    def read_each(self, frames: Sequence[int], take: Take, *, keep: bool = True) -> None:
        """Decode the frames, few at a time. Without `keep`, the file's whole array is not held for the next read."""
        axis = self.meaning.time_axis
        if axis == 0 and isinstance(self.array, LazyArray):
            self.array.read_each(frames, lambda position, values: take(position, self._in_clip(values)), keep=keep)
            return
        array = self.array if isinstance(self.array, LazyArray) else np.asarray(self.array)
        if axis is None:
            take(0, self._in_clip(array[...])[None])
        else:
            chosen = slice(frames.start, frames.stop, frames.step) if isinstance(frames, range) else list(frames)
            take(0, np.moveaxis(self._in_clip(array[(*[slice(None)] * axis, chosen)]), axis, 0))

    def _in_clip(self, values: np.ndarray) -> np.ndarray:
        return _in_clip(self.meaning, self.warp, np.asarray(values))

    def pad(self, out: np.ndarray, count: int) -> None:
        """Fill what follows the first `count` frames: nothing moves there, and nothing is valid or visible."""
        repeats = self.meaning.kind.repeats_in_time and not self.meaning.short_by
        out[count:] = out[count - 1] if repeats else 0

    def as_stored(self, frames: np.ndarray) -> np.ndarray:
        """Frames from `read`, with the axes of the column's meaning."""
        axis = self.meaning.time_axis
        if axis is None:
            return frames[0, ...]
        return frames if axis == 0 else np.ascontiguousarray(np.moveaxis(frames, 0, axis))


def _in_clip(meaning: Meaning, warp: Warp | None, values: np.ndarray) -> np.ndarray:
    return meaning.kind.in_clip(meaning.warp(values, warp) if warp else values)


@lru_cache(256)
def _layout_after(meaning: Meaning, warp: Warp | None, shape: tuple[int, ...], dtype: np.dtype) -> FrameLayout:
    """The kind itself is asked, with an array of no frames."""
    values = _in_clip(meaning, warp, np.zeros(shape, dtype))
    kept = [size for axis, size in enumerate(values.shape) if axis != meaning.time_axis]
    return FrameLayout(tuple(kept), values.dtype)
