"""DyCheck's masked SSIM of one picture, tile by tile, so that the work stays in the processor's cache.

A tile is a flat float32 array of rows of `_ROW` values, with the channels interleaved. Blurring along its rows or its
columns is then the same loop with another step. What that loop gives past a tile's last whole window is never used.
"""

import numpy as np

from datasets4d.runtime.jit import kernel
from datasets4d.runtime.vectors import add_weighted, full64, store

WINDOW, SIGMA = 11, 1.5  # of the Gaussian, in pixels
_GAUSSIAN = np.exp(-0.5 * ((np.arange(WINDOW) - WINDOW // 2) / SIGMA) ** 2)
_GAUSSIAN = (_GAUSSIAN / _GAUSSIAN.sum()).astype(np.float32)
_BOX = np.ones(WINDOW, np.float32)
_C1, _C2 = np.float32((0.01 * 255) ** 2), np.float32((0.03 * 255) ** 2)
_ZERO, _ONE, _TWO = np.float32(0), np.float32(1), np.float32(2)

_TILE_HEIGHT, _TILE_WIDTH = 74, 128  # in pixels; neighbouring tiles overlap by WINDOW - 1
_ROW = 3 * _TILE_WIDTH  # a multiple of the 64 values that are blurred at once
_TILE = (_TILE_HEIGHT + 1) * _ROW  # the blur along the last row reads past its end


@kernel
def _blur(values: np.ndarray, step: int, weights: np.ndarray, out: np.ndarray, count: int) -> None:
    """The first `count` weighted sums of values that lie `step` apart. `out` may be `values`."""
    for start in range(0, count, 64):
        total = full64(_ZERO)
        for tap in range(WINDOW):
            total = add_weighted(total, weights[tap], values, start + tap * step)
        store(out, start, total)


@kernel
def _multiply(first: np.ndarray, second: np.ndarray, out: np.ndarray, count: int) -> None:
    for at in range(count):
        out[at] = first[at] * second[at]


@kernel
def _rescale(values: np.ndarray, factors: np.ndarray, count: int) -> None:
    for at in range(count):
        values[at] *= factors[at]


@kernel
def _load(pixels: np.ndarray, top: int, left: int, height: int, width: int, tile: np.ndarray) -> None:
    """Copy a part of (H, W * 3) pixels into a tile, with zeros beside it."""
    for y in range(height):
        source, target = pixels[top + y, 3 * left :], tile[y * _ROW :]
        for x in range(3 * width):
            target[x] = source[x]
        target[3 * width : _ROW] = 0


@kernel
def _load_mask(mask: np.ndarray, top: int, left: int, height: int, width: int, tile: np.ndarray) -> int:
    """Copy a part of an (H, W) mask into each channel of a tile, and count its pixels."""
    count = 0
    for y in range(height):
        row = mask[top + y, left:]
        for x in range(width):
            count += row[x]
    if 0 < count < height * width:
        for y in range(height):
            source, target = mask[top + y, left:], tile[y * _ROW :]
            for x in range(width):
                target[3 * x] = target[3 * x + 1] = target[3 * x + 2] = source[x]
    return count


@kernel
def _partial_factors(seen: np.ndarray, step: int, factors: np.ndarray, count: int) -> None:
    """One pass's factors: the window's size over its mask pixels, or 0. `seen` becomes the next pass's mask."""
    _blur(seen, step, _BOX, factors, count)
    for at in range(count):
        pixels = factors[at]
        seen[at] = _ONE if pixels > 0 else _ZERO
        factors[at] = np.float32(WINDOW) / pixels if pixels > 0 else _ZERO


@kernel
def _centre(tile: np.ndarray, height: int, centre: np.ndarray) -> None:
    """Subtract the first pixel's colour, and write it into the row `centre`."""
    for x in range(_ROW):
        centre[x] = tile[x % 3]
    for y in range(height):
        row = tile[y * _ROW :]
        for x in range(_ROW):
            row[x] -= centre[x]


@kernel
def _add_similarities(moments: np.ndarray, start: int, centres: np.ndarray, totals: np.ndarray) -> None:
    """Add one row of the SSIM map to `totals`, from the local means of the centred a, b, a * a, b * b and a * b."""
    centre_a, centre_b = centres[0], centres[1]
    a, b = moments[0, start:], moments[1, start:]
    aa, bb, ab = moments[2, start:], moments[3, start:], moments[4, start:]
    for x in range(len(totals)):
        mean_a, mean_b = a[x] + centre_a[x], b[x] + centre_b[x]
        variance_a, variance_b = max(aa[x] - a[x] * a[x], _ZERO), max(bb[x] - b[x] * b[x], _ZERO)
        bound = np.sqrt(variance_a * variance_b)
        covariance = min(max(ab[x] - a[x] * b[x], -bound), bound)
        numerator = (_TWO * mean_a * mean_b + _C1) * (_TWO * covariance + _C2)
        totals[x] += numerator / ((mean_a * mean_a + mean_b * mean_b + _C1) * (variance_a + variance_b + _C2))


@kernel
def _tile_total(moments: np.ndarray, masks: np.ndarray, is_masked: bool, height: int, width: int) -> float:
    """The sum of the SSIM map of the tiles `moments[0]` and `moments[1]`, under the mask `masks[0]`."""
    rows = height - WINDOW + 1
    before, after = height * _ROW, rows * _ROW  # the values that count before and after the blur along columns
    a, b = moments[0], moments[1]
    seen, across, down = masks[0], masks[1], masks[2]
    centres = np.zeros((2, _ROW), np.float32)
    if is_masked:
        _rescale(a, seen, before)
        _rescale(b, seen, before)
        _partial_factors(seen, 3, across, before)
        _partial_factors(seen, _ROW, down, after)
    else:  # the weights sum to 1, so a shift changes no variance, and a bright, flat tile loses no digits
        _centre(a, height, centres[0])
        _centre(b, height, centres[1])
    _multiply(a, a, moments[2], before)
    _multiply(b, b, moments[3], before)
    _multiply(a, b, moments[4], before)
    for index in range(5):
        moment = moments[index]
        _blur(moment, 3, _GAUSSIAN, moment, before)
        if is_masked:
            _rescale(moment, across, before)
        _blur(moment, _ROW, _GAUSSIAN, moment, after)
        if is_masked:
            _rescale(moment, down, after)
    totals = np.zeros(3 * (width - WINDOW + 1), np.float32)
    for y in range(rows):
        _add_similarities(moments, y * _ROW, centres, totals)
    return totals.astype(np.float64).sum()


@kernel
def mean_ssim(a: np.ndarray, b: np.ndarray, mask: np.ndarray) -> float:
    """The mean of the SSIM map of two (H, W * 3) pictures with values from 0 to 255, under an (H, W) bool mask."""
    rows, columns = mask.shape[0] - WINDOW + 1, mask.shape[1] - WINDOW + 1
    moments, masks = np.zeros((5, _TILE), np.float32), np.zeros((3, _TILE), np.float32)
    total = 0.0
    for top in range(0, rows, _TILE_HEIGHT - WINDOW + 1):
        for left in range(0, columns, _TILE_WIDTH - WINDOW + 1):
            height, width = min(_TILE_HEIGHT, mask.shape[0] - top), min(_TILE_WIDTH, mask.shape[1] - left)
            marked = _load_mask(mask, top, left, height, width, masks[0])
            if marked == 0:
                total += 3 * (height - WINDOW + 1) * (width - WINDOW + 1)  # a window without mask pixels scores 1
                continue
            _load(a, top, left, height, width, moments[0])
            _load(b, top, left, height, width, moments[1])
            total += _tile_total(moments, masks, marked < height * width, height, width)
    return total / (3 * rows * columns)
