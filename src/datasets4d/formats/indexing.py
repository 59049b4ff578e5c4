"""A NumPy index, split into the frames to read and what to take from them."""

import operator
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np


def split(key: Any, shape: tuple[int, ...]) -> tuple[Sequence[int], tuple[Any, ...]]:
    """`frames` and `rest` such that `array[key]` is `array[frames][rest]`."""
    items = [_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    if sum(item is Ellipsis for item in items) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    named = sum(map(_axes, items))
    if named > len(shape):
        raise IndexError(f"too many indices: the array has {len(shape)} dimensions, and {named} were indexed")
    count = shape[0]
    for position, item in enumerate(items):
        if _axes(item) > 1 or (item is Ellipsis and named < len(shape)):
            break
        if _axes(item) == 1:
            frames, items[position] = _frames(item, count, alone=len(items) == 1)
            return frames, tuple(items)
    return range(count), tuple(items)


def _item(item: Any) -> Any:
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    array = np.asarray(item)
    if array.dtype.kind not in "biu":
        if array.size or isinstance(item, np.ndarray):
            raise IndexError(f"only integers, slices, ellipsis, None and integer or boolean arrays index, not {item!r}")
        array = array.astype(np.intp)
    return operator.index(array) if array.ndim == 0 and array.dtype.kind != "b" else array


def _axes(item: Any) -> int:
    """How many of the array's axes an item takes."""
    if item is None or item is Ellipsis:
        return 0
    return item.ndim if isinstance(item, np.ndarray) and item.dtype.kind == "b" else 1


def _frames(item: Any, count: int, *, alone: bool) -> tuple[Sequence[int], Any]:
    if isinstance(item, slice):
        return range(count)[item], slice(None)
    if isinstance(item, int):
        if not -count <= item < count:
            raise IndexError(f"index {item} is out of bounds for axis 0 with size {count}")
        return [item % count], 0
    chosen = np.arange(count)[item]
    if alone and chosen.ndim == 1:
        return chosen.tolist(), slice(None)
    frames, places = np.unique(chosen, return_inverse=True)
    return frames.tolist(), places.reshape(chosen.shape)


def runs(frames: Sequence[int]) -> list[tuple[slice, int]]:
    """Each stretch of consecutive frames: its places in `frames`, and its first frame."""
    if isinstance(frames, range) and frames.step == 1:
        return [(slice(0, len(frames)), frames.start)]
    breaks = (np.flatnonzero(np.diff(frames) != 1) + 1).tolist()
    return [(slice(start, stop), frames[start]) for start, stop in pairwise([0, *breaks, len(frames)])]
