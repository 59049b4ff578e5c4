"""One change of the picture.

Pixel (i, j) covers x from j to j + 1 and y from i to i + 1, so its centre is at (j + 0.5, i + 0.5).
"""

from dataclasses import dataclass

import numpy as np

from datasets4d.kinds.grid import Size


def nearest(before: int, after: int) -> np.ndarray:
    """For each of `after` pixels, which of `before` pixels holds its centre."""
    return (2 * np.arange(after) + 1) * before // (2 * after)


@dataclass(frozen=True)
class Warp:
    """From a picture of size `hw`, take the box at `corner` of size `box`, bring it to `size`, and maybe mirror it."""

    hw: Size
    corner: tuple[int, int]  # (top, left)
    box: Size
    size: Size
    mirror: bool = False

    @classmethod
    def resize(cls, hw: Size, size: Size) -> "Warp":
        """The whole picture, at another size."""
        return cls(hw, (0, 0), hw, size)

    @classmethod
    def flip(cls, hw: Size) -> "Warp":
        """The whole picture, mirrored left to right."""
        return cls(hw, (0, 0), hw, hw, mirror=True)

    @property
    def crops(self) -> bool:
        """Whether a part of the picture is lost."""
        return self.box != self.hw

    @property
    def new_from_old(self) -> np.ndarray:
        """The 3x3 matrix on pixel positions (x, y, 1)."""
        top, left = self.corner
        y_scale, x_scale = np.divide(self.size, self.box)
        matrix = np.array([[x_scale, 0, -left * x_scale], [0, y_scale, -top * y_scale], [0, 0, 1]])
        mirrored = np.array([[-1, 0, self.size[1]], [0, 1, 0], [0, 0, 1]])
        return mirrored @ matrix if self.mirror else matrix

    @property
    def world_signs(self) -> np.ndarray:
        """The factors of a world point (x, y, z, 1).

        A mirrored picture is one of a mirrored world, which keeps focal lengths positive and rotations proper.
        """
        return np.array([-1.0 if self.mirror else 1.0, 1, 1, 1])

    def source_pixels(self) -> tuple[np.ndarray, np.ndarray]:
        """For each new row and column, the old one that holds its centre."""
        rows = self.corner[0] + nearest(self.box[0], self.size[0])
        columns = self.corner[1] + nearest(self.box[1], self.size[1])
        return rows, columns[::-1] if self.mirror else columns

    def steps_from(self, hw: Size) -> list["Warp"]:
        """The same change, for values on a grid of size `hw` that covers the whole picture."""
        if hw == self.hw:
            return [self]
        if self.crops:  # the box is in the picture's pixels
            return [Warp.resize(hw, self.hw), self]
        return [Warp.flip(hw) if self.mirror else Warp.resize(hw, self.size)]
