"""Many short lines in one call. Pillow takes longer to check a line's arguments than to draw it."""

import numpy as np

from datasets4d.runtime.jit import inlined, kernel


@inlined
def _paint(picture: np.ndarray, x: float, y: float, colour: np.ndarray) -> None:
    if 0 <= x < picture.shape[1] and 0 <= y < picture.shape[0]:
        for channel in range(3):
            picture[int(y), int(x), channel] = colour[channel]


@kernel
def draw_trails(picture: np.ndarray, trails: np.ndarray, colours: np.ndarray) -> None:
    """Draw (N, L, 2) lines of (x, y) in (N, 3) colours onto (H, W, 3) uint8, each with a dot at its end.

    A step to or from a point that is NaN, or far outside the picture, is left out.
    """
    reach = 8 * max(picture.shape[0], picture.shape[1])
    for number in range(len(trails)):
        trail, colour = trails[number], colours[number]
        for step in range(len(trail) - 1):
            x, y = trail[step, 0], trail[step, 1]
            right, down = trail[step + 1, 0] - x, trail[step + 1, 1] - y
            if abs(x) + abs(y) + abs(right) + abs(down) < reach:
                pixels = int(max(abs(right), abs(down))) + 1
                for pixel in range(pixels):
                    _paint(picture, x + right * pixel / pixels, y + down * pixel / pixels, colour)
        for right, down in ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)):
            _paint(picture, trail[-1, 0] + right, trail[-1, 1] + down, colour)
