"""One change of the picture.

Pixel (i, j) covers x from j to j + 1 and y from i to i + 1, so its centre is at (j + 0.5, i + 0.5).
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from datasets4d.kinds.grid import Size

Fit = Literal["stretch", "cover", "pad"]


def nearest(before: int, after: int) -> np.ndarray:
    """For each of `after` pixels, which of `before` pixels holds its centre."""
    return (2 * np.arange(after) + 1) * before // (2 * after)


@dataclass(frozen=True)
class Warp:
    """From a picture of size `hw`, take the box at `corner` of size `box`, and bring it to `size`.

    It may then be mirrored, and put in the middle of a larger `canvas`.
    """

    hw: Size
    corner: tuple[int, int]  # (top, left)
    box: Size
    size: Size
    mirror: bool = False  # left to right
    upside_down: bool = False
    canvas: Size | None = None

    @classmethod
    def resize(cls, hw: Size, size: Size, fit: Fit = "stretch") -> Warp:
        """The whole picture at another size or, to keep its aspect, its centre ("cover") or a smaller one ("pad")."""
        scales = size[0] / hw[0], size[1] / hw[1]
        if fit == "cover":
            box = _rounded(size, 1 / max(scales))
            return cls(hw, ((hw[0] - box[0]) // 2, (hw[1] - box[1]) // 2), box, size)
        if fit == "pad":
            return cls(hw, (0, 0), hw, _rounded(hw, min(scales)), canvas=size)
        return cls(hw, (0, 0), hw, size)

    @classmethod
    def flip(cls, hw: Size, *, vertical: bool = False) -> Warp:
        """The whole picture, mirrored left to right or top to bottom."""
        return cls(hw, (0, 0), hw, hw, mirror=not vertical, upside_down=vertical)

    @property
    def crops(self) -> bool:
        """Whether a part of the picture is lost."""
        return self.box != self.hw

    @property
    def flips(self) -> bool:
        """Whether the picture is mirrored in either direction."""
        return self.mirror or self.upside_down

    @property
    def only_flips(self) -> bool:
        """Whether the change is the same on a grid of any size."""
        return self.flips and self.hw == self.box == self.size == self.new_size

    @property
    def new_size(self) -> Size:
        """That of the picture afterwards."""
        return self.canvas or self.size

    @property
    def place(self) -> tuple[slice, slice]:
        """The rows and columns of the new picture that are no padding."""
        top, left = ((whole - part) // 2 for whole, part in zip(self.new_size, self.size))
        return slice(top, top + self.size[0]), slice(left, left + self.size[1])

    @property
    def new_from_old(self) -> np.ndarray:
        """The 3x3 matrix on pixel positions (x, y, 1)."""
        matrix = np.eye(3)
        for axis, side, is_mirrored in ((0, 1, self.mirror), (1, 0, self.upside_down)):
            scale = self.size[side] / self.box[side]
            shift = -self.corner[side] * scale
            if is_mirrored:
                scale, shift = -scale, self.size[side] - shift
            matrix[axis, axis], matrix[axis, 2] = scale, shift + self.place[side].start
        return matrix

    @property
    def world_signs(self) -> np.ndarray:
        """The factors of a world point (x, y, z, 1).

        A mirrored picture is one of a mirrored world, which keeps focal lengths positive and rotations proper.
        """
        return np.array([-1.0 if self.mirror else 1.0, -1 if self.upside_down else 1, 1, 1])

    def source_pixels(self) -> tuple[np.ndarray, np.ndarray]:
        """For each new row and column before any padding, the old one that holds its centre."""
        rows = self.corner[0] + nearest(self.box[0], self.size[0])
        columns = self.corner[1] + nearest(self.box[1], self.size[1])
        return rows[::-1] if self.upside_down else rows, columns[::-1] if self.mirror else columns

    def steps_from(self, hw: Size) -> list[Warp]:
        """The same change, for values on a grid of size `hw` that covers the whole picture."""
        if hw == self.hw:
            return [self]
        if self.crops:  # the box is in the picture's pixels
            return [Warp.resize(hw, self.hw), self]
        return [replace(self, hw=hw, box=hw, size=hw if self.only_flips else self.size)]


def _rounded(size: Size, scale: float) -> Size:
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
