"""`resize`, `crop`, `flip` and `RandomCrop`: every column of a clip moves together, each by its kind."""

import operator
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, get_args

import numpy as np

from datasets4d.clips import randomness
from datasets4d.clips.clip import Clip
from datasets4d.clips.warping import hide_outside, warped
from datasets4d.kinds import Size
from datasets4d.kinds.grid import as_size
from datasets4d.kinds.warp import Fit, Warp
from datasets4d.runtime.errors import unknown


def as_fit(fit: Fit) -> Fit:
    """A checked `fit`."""
    if fit not in get_args(Fit):
        raise unknown("fit", fit, get_args(Fit))
    return fit


def resize(clip: Mapping[str, Any], size: Sequence[int], fit: Fit = "stretch") -> Clip:
    """Bring a clip to another size. Video is filtered, and every other map takes each pixel from the nearest one.

    Args:
        clip: An item of `Clips`, a row, or a dict of arrays.
        size: The new (height, width).
        fit: "stretch" changes the aspect. "cover" keeps it and crops the centre. "pad" keeps it and pads, and adds
            `pixels_valid` (height, width), which is false on the padding.

    Returns:
        A new clip. Its maps are (T, height, width, ...), and its flow, tracks and intrinsics are in the new pixels.

    Example:
        >>> datasets4d.resize(clip, (24, 32))["flow"].shape
        (3, 24, 32, 2)
    """
    return warped(clip, lambda hw: Warp.resize(hw, as_size(size), as_fit(fit)))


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

    cropped = warped(clip, warp_of)
    hide_outside(cropped, box)  # also where the box is the whole picture
    return cropped


def flip(clip: Mapping[str, Any], vertical: bool = False) -> Clip:
    """Mirror a clip. Cameras and points become those of the mirrored world, and a label of direction follows.

    Args:
        clip: An item of `Clips`, a row, or a dict of arrays.
        vertical: Top to bottom, in place of left to right.

    Returns:
        A new clip with the same shapes.

    Example:
        >>> np.array_equal(datasets4d.flip(clip)["video"], clip["video"][:, :, ::-1])
        True
    """
    return warped(clip, partial(Warp.flip, vertical=vertical))


class RandomCrop:
    """A transform that zooms, crops and flips a clip at random, in one pass. The `seed` of `Clips` fixes its draws.

    Args:
        size: The (height, width) of the result.
        scale: The least and the most by which the picture is enlarged before the crop, such as (0.8, 1.5). The factor
            is drawn evenly on a log scale, and is never so small that the crop would not fit.
        flip: The chance of a flip from left to right. True is a half.

    Example:
        >>> datasets4d.RandomCrop((32, 40), scale=(0.8, 1.5), flip=True)(clip)["flow"].shape
        (3, 32, 40, 2)
    """

    def __init__(
        self, size: Sequence[int], *, scale: float | Sequence[float] | None = None, flip: bool | float = False
    ) -> None:
        self.size = as_size(size)
        self.scale = None if scale is None else tuple(np.broadcast_to(np.asarray(scale, float), 2).tolist())
        self.flip = 0.5 if flip is True else float(flip)
        if self.scale and not 0 < self.scale[0] <= self.scale[1] < np.inf:
            raise ValueError(f"scale must be the least and the most of a positive factor, not {scale!r}")
        if not 0 <= self.flip <= 1:
            raise ValueError(f"flip must be True, False or a chance from 0 to 1, not {flip!r}")

    def __call__(self, clip: Mapping[str, Any]) -> Clip:
        """Give a new clip of the transform's `size`."""
        return warped(clip, partial(self._draw, randomness.generator()))

    def _draw(self, rng: np.random.Generator, hw: Size) -> Warp:
        least = max(self.size[0] / hw[0], self.size[1] / hw[1])
        if self.scale is None and least > 1:
            raise ValueError(
                f"A crop of {self.size[0]} x {self.size[1]} does not fit a picture of {hw[0]} x {hw[1]}. "
                "Pass scale=1 to enlarge such pictures"
            )
        factor = max(least, np.exp(rng.uniform(*np.log(self.scale)))) if self.scale else 1
        height, width = (min(whole, max(1, round(side / factor))) for side, whole in zip(self.size, hw))
        top, left = rng.integers(hw[0] - height + 1), rng.integers(hw[1] - width + 1)
        return Warp(hw, (int(top), int(left)), (height, width), self.size, mirror=bool(rng.random() < self.flip))

    def __repr__(self) -> str:
        return f"RandomCrop({self.size}, scale={self.scale}, flip={self.flip})"
