"""One change of the picture, and what it does to a column of each rule.

Pixel (i, j) covers x from j to j + 1 and y from i to i + 1, so its centre is at (j + 0.5, i + 0.5).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from datasets4d.kinds import resample
from datasets4d.sets.schema import Column, Rule

ON_PIXELS = (Rule.PICTURE, Rule.SAMPLED, Rule.FLOW, Rule.DISPARITY, Rule.POINTS)


def unaligned(name: str) -> ValueError:
    """The error for a column that cannot follow the picture."""
    return ValueError(
        f"{name!r} is not on the video's pixel grid and nothing records how the two relate, so it cannot be resized, "
        "cropped or flipped with the video. Leave it out of `columns`"
    )


@dataclass(frozen=True)
class Warp:
    """From a picture of size `hw`, take the box at `corner` of size `box`, bring it to `size`, and maybe mirror it."""

    hw: tuple[int, int]
    corner: tuple[int, int]
    box: tuple[int, int]
    size: tuple[int, int]
    mirror: bool = False

    @property
    def new_from_old(self) -> np.ndarray:
        """The 3x3 matrix on pixel positions (x, y, 1)."""
        (top, left), (y, x) = self.corner, np.divide(self.size, self.box)
        matrix = np.array([[x, 0, -left * x], [0, y, -top * y], [0, 0, 1]])
        return np.array([[-1, 0, self.size[1]], [0, 1, 0], [0, 0, 1]]) @ matrix if self.mirror else matrix

    @property
    def _flip(self) -> np.ndarray:
        """A mirrored picture is one of a mirrored world, which keeps focal lengths positive and rotations proper."""
        return np.array([-1.0 if self.mirror else 1.0, 1, 1, 1])

    def apply(self, column: Column, array: np.ndarray, grid: Sequence[int] | None = None) -> np.ndarray:
        """The column's values after the warp, in new memory unless the rule leaves them alone.

        `grid` is the (H, W) that they belong to, if their shape does not tell.
        """
        rule, axes, matrix, flip = column.rule, column.axes or (), self.new_from_old, self._flip
        if rule is Rule.UNALIGNED:
            raise unaligned(column.name)
        if rule in (Rule.FIXED, Rule.VISIBLE):
            return array
        if array.ndim != len(axes) or (rule is Rule.PICTURE and array.shape[-1] != 3):
            raise ValueError(f"{column.name!r} must have the axes ({', '.join(axes)}), and its shape is {array.shape}")
        if (own := array.shape[axes.index("H") :][:2] if "H" in axes else tuple(grid or self.hw)) != self.hw:
            raise ValueError(
                f"{column.name!r} is on a grid of {own} and other columns on {self.hw}: they cannot move together"
            )
        if rule in ON_PIXELS:
            return self._pixels(rule, array[None])[0] if column.time_axis is None else self._pixels(rule, array)
        if rule is Rule.TRACKS:
            moved = array.copy()
            moved[..., -2:] = array[..., -2:] * matrix.diagonal()[:2] + matrix[:2, 2]
            return moved
        if rule is Rule.UNIT_INTRINSICS:
            matrix = np.diag([1 / self.size[1], 1 / self.size[0], 1]) @ matrix @ np.diag([self.hw[1], self.hw[0], 1])
        if rule in (Rule.INTRINSICS, Rule.UNIT_INTRINSICS):
            return (matrix @ array * flip[:3]).astype(array.dtype)
        return (array * np.outer(flip, flip)).astype(array.dtype)

    def _pixels(self, rule: Rule, frames: np.ndarray) -> np.ndarray:
        (top, left), (height, width) = self.corner, self.box
        rows, columns = top + resample.nearest(height, self.size[0]), left + resample.nearest(width, self.size[1])
        columns = columns[::-1] if self.mirror else columns
        if rule is Rule.DISPARITY and (frames.shape[1:] != self.hw or frames.dtype == np.float16):
            return resample.to_video_grid(frames, self.hw, rows, columns)
        boxed = frames[:, top : top + height, left : left + width]
        if self.size == self.box and not self.mirror:
            out = boxed.copy()
        elif rule is Rule.PICTURE and self.size != self.box:
            out = resample.filter_pictures(boxed[:, :, ::-1] if self.mirror else boxed, self.size)
        else:  # blending would invent depths and motions between surfaces, and spread inf, NaN and invalid values
            out = resample.sample(frames, rows, columns)
        if rule is Rule.FLOW:
            resample.scale_vectors(out, tuple(self.new_from_old.diagonal()[:2]))
        if rule is Rule.POINTS and self.mirror:
            out[..., 0] *= -1
        return out
