"""How the ffmpeg command turns and mirrors pictures by an MP4's display matrix."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from datasets4d.runtime.errors import DataError


class Orientation(NamedTuple):
    """What is done to a stored picture, in this order. The default leaves it as it is."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    def shape(self, stored: Sequence[int]) -> list[int]:
        """The (T, H, W, 3) of a video whose stored shape is this."""
        count, height, width, channels = stored
        return [count, width, height, channels] if self.transpose else list(stored)

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        """A view of the (H, W, 3) picture as it is shown."""
        if self.transpose:
            pixels = pixels.swapaxes(0, 1)
        return pixels[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]


def orientation_of(name: str, matrix: Sequence[float]) -> Orientation:
    """For the matrix (a, b, c, d), which shows the pixel (x, y) at (a x + c y, b x + d y).

    Like the ffmpeg command, this ignores scale and rounds the angle to whole degrees.
    """
    a, b, c, d = matrix
    scale_x, scale_y = math.hypot(a, c), math.hypot(b, d)
    if not scale_x or not scale_y:  # some writers leave the matrix empty
        return Orientation()
    clockwise = round(math.degrees(math.atan2(b / scale_y, a / scale_x))) % 360
    if clockwise % 90:
        raise DataError(
            f"{name}: its display matrix has a rotation of {clockwise} degrees, and only quarter turns are applied. "
            "Encode it again with the ffmpeg command, which turns the pictures"
        )
    return Orientation(True, c < 0, b < 0) if clockwise % 180 else Orientation(False, a < 0, d < 0)
