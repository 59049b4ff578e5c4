"""`resize`, `crop` and `flip`: every column of a clip moves together, by its rule in the schema."""

import operator
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from datasets4d.formats.lazy import LazyArray
from datasets4d.kinds.warp import Warp
from datasets4d.sets.schema import ESTIMATES_COLUMNS, GEO4D_COLUMNS, Column, Rule

_ESTIMATES, _GEO4D = ({c.name: c for c in table if c.axes} for table in (ESTIMATES_COLUMNS, GEO4D_COLUMNS))


class Clip(dict[str, Any]):
    """A dict of columns that also knows its picture's (H, W), which tracks and cameras alone do not tell."""

    hw: tuple[int, int] | None = None
    columns: Mapping[str, Column] = {}


def column_of(name: str, value: Any) -> Column | None:
    """The schema's array column of this name. Both tables have a `depth`, and DynPose's is known by its format."""
    from_exr = isinstance(value, LazyArray) and value.reference.format == "exr"
    return _GEO4D.get(name) if from_exr else _ESTIMATES.get(name) or _GEO4D.get(name)


def picture_size(clip: Mapping[str, Any]) -> tuple[int, int] | None:
    """The (H, W) that a clip's or a row's columns are on, if anything in it tells."""
    told: list[Any] = [getattr(clip, "hw", None), (clip.get("height"), clip.get("width"))]
    for name, value in clip.items():
        axes = getattr(column_of(name, value), "axes", ())
        shape = np.shape(value)[axes.index("H") :][:2] if "H" in axes and np.ndim(value) == len(axes) else None
        if shape and name != "depth":  # pixels know best, but as an ndarray `depth` may be DynPose's
            return shape[0], shape[1]
        told += [shape, value.reference.grid if isinstance(value, LazyArray) else None]
    told.append(np.shape(clip.get("disparity", ()))[1:])
    return next(((int(hw[0]), int(hw[1])) for hw in told if hw and None not in hw), None)


def as_size(size: Sequence[int]) -> tuple[int, int]:
    """A checked (height, width)."""
    if np.shape(size) != (2,) or min(size) < 1:
        raise ValueError(f"size must be (height, width), both at least 1, not {size!r}")
    return operator.index(size[0]), operator.index(size[1])


def _known_size(clip: Mapping[str, Any]) -> tuple[int, int]:
    if (hw := picture_size(clip)) is None:
        raise ValueError(f"None of {', '.join(clip)} tells the picture's size. Add `height` and `width` to the columns")
    return hw


def _warp(clip: Mapping[str, Any], warp: Warp) -> Clip:
    moved = Clip(clip)
    moved.hw, moved.columns = warp.size, getattr(clip, "columns", {})
    for name, value in clip.items():
        column = moved.columns.get(name) or column_of(name, value)
        if value is None or column is None:
            shape = tuple(getattr(value, "shape", ()))
            if warp.hw in pairwise(shape):
                raise ValueError(
                    f"{name!r} has the picture's size and is not a known column, so it has no rule to move by"
                )
            continue
        moved[name] = warp.apply(column, np.asarray(value), getattr(getattr(value, "reference", None), "grid", None))
    moved |= {name: side for name, side in zip(("height", "width"), warp.size) if name in clip}
    return moved


def resize(clip: Mapping[str, Any], size: Sequence[int]) -> Clip:
    """The clip at `size`, (height, width). Video is filtered; every other map takes each pixel from the nearest one."""
    hw = _known_size(clip)
    return _warp(clip, Warp(hw, (0, 0), hw, as_size(size)))


def crop(clip: Mapping[str, Any], top: int, left: int, height: int, width: int) -> Clip:
    """The clip within a box of pixels. A track is not visible while it is outside."""
    hw, box, corner = _known_size(clip), as_size((height, width)), (operator.index(top), operator.index(left))
    if min(corner) < 0 or top + height > hw[0] or left + width > hw[1]:
        raise ValueError(
            f"A box of {height} x {width} at row {top}, column {left} leaves the picture of {hw[0]} x {hw[1]}"
        )
    moved = _warp(clip, Warp(hw, corner, box, box))
    for name, visible in moved.items():
        if visible is not None and (column := column_of(name, visible)) and column.rule is Rule.VISIBLE:
            if moved.get("tracks") is None:
                raise ValueError(f"Cropping {name!r} needs `tracks` among the columns, to see which leave the box")
            moved[name] = visible & ((moved["tracks"] >= 0) & (moved["tracks"] < (width, height))).all(-1)
    return moved


def flip(clip: Mapping[str, Any]) -> Clip:
    """The clip mirrored left to right. Cameras and points become those of the mirrored world."""
    hw = _known_size(clip)
    return _warp(clip, Warp(hw, (0, 0), hw, hw, mirror=True))
