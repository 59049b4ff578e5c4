"""`resize`, `crop` and `flip`: every column of a clip moves together, each by its kind."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from datasets4d.clips.clip import (
    Clip,
    is_array,
    meanings_of,
    partner_of,
    picture_size,
    stated_sizes,
    unaligned,
    unknown_kind,
)
from datasets4d.clips.placing import placed_columns
from datasets4d.kinds import Size
from datasets4d.kinds.geometry import TRACKS
from datasets4d.kinds.grid import as_size
from datasets4d.kinds.warp import Warp


def resize(clip: Mapping[str, Any], size: Sequence[int]) -> Clip:
    """Bring a clip to another size. Video is filtered, and every other map takes each pixel from the nearest one.

    Args:
        clip: An item of `Clips`, a row, or a dict of arrays.
        size: The new (height, width).

    Returns:
        A new clip. Its maps are (T, height, width, ...), and its flow, tracks and intrinsics are in the new pixels.

    Example:
        >>> datasets4d.resize(clip, (24, 32))["flow"].shape
        (3, 24, 32, 2)
    """
    return _transform(clip, lambda hw: Warp.resize(hw, as_size(size)))


def crop(clip: Mapping[str, Any], top: int, left: int, height: int, width: int) -> Clip:
    """Cut a box of pixels out of a clip. A track is not visible while it is outside the box.

    Args:
        clip: An item of `Clips`, a row, or a dict of arrays.
        top: The box's first row.
        left: Its first column.
        height: Its number of rows.
        width: Its number of columns.

    Returns:
        A new clip. Its maps are (T, height, width, ...), and its tracks and intrinsics count from the box's corner.

    Example:
        >>> datasets4d.crop(clip, top=8, left=0, height=32, width=40)["video"].shape
        (4, 32, 40, 3)
    """
    box, corner = as_size((height, width)), (operator.index(top), operator.index(left))

    def warp_of(hw: Size) -> Warp:
        if min(corner) < 0 or top + height > hw[0] or left + width > hw[1]:
            raise ValueError(
                f"A box of {height} x {width} at row {top}, column {left} leaves the picture of {hw[0]} x {hw[1]}"
            )
        return Warp(hw, corner, box, box)

    cropped = _transform(clip, warp_of)
    tracks = [name for name, meaning in cropped.meanings.items() if meaning.kind is TRACKS]
    for name, meaning in cropped.meanings.items():
        if not meaning.kind.crops_with_partner:
            continue
        partner = partner_of(name, cropped.meanings, tracks)
        if partner is None or cropped[partner].shape[:-1] != cropped[name].shape:
            needed = f"`{meaning.partner}`" if meaning.partner else "its tracks, named with partner=,"
            raise ValueError(f"Cropping {name!r} needs {needed} among the columns, to see which leave the box")
        cropped[name] = meaning.kind.after_crop(cropped[name], cropped[partner], box)
    return cropped


def flip(clip: Mapping[str, Any]) -> Clip:
    """Mirror a clip left to right. Cameras and points become those of the mirrored world.

    Args:
        clip: An item of `Clips`, a row, or a dict of arrays.

    Returns:
        A new clip with the same shapes.

    Example:
        >>> np.array_equal(datasets4d.flip(clip)["video"], clip["video"][:, :, ::-1])
        True
    """
    return _transform(clip, Warp.flip)


def _transform(clip: Mapping[str, Any], warp_of: Callable[[Size], Warp]) -> Clip:
    if placed := placed_columns(clip, clip):
        clip = {**clip, **placed}
    meanings = meanings_of(clip)
    for name, value in clip.items():
        if name in meanings:
            if not meanings[name].aligned:
                raise unaligned(name)
            meanings[name].require_fit(name, value.shape)
        elif is_array(value):
            raise unknown_kind(name)
    case_sizes = {**getattr(clip, "case_sizes", {}), **stated_sizes(clip, meanings)}
    hw = picture_size(clip, meanings, case_sizes)
    if hw is None:
        raise ValueError(f"None of {', '.join(clip)} tells the picture's size. Add `height` and `width` to the columns")

    warp = warp_of(hw)
    moved = Clip(clip)
    moved.meanings = {name: meaning.after(warp) for name, meaning in meanings.items()}
    moved.case_sizes = {"the clip": warp.size}
    moved |= {name: meaning.warp(np.asarray(clip[name]), warp) for name, meaning in meanings.items()}
    moved |= {name: side for name, side in zip(("height", "width"), warp.size) if name in clip}
    return moved
