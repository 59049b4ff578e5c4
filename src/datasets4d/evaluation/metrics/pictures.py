"""PSNR and SSIM, as DyCheck defines them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from datasets4d.evaluation.metrics.frames import Frames, as_flags, map_frames, mask_frames, require_shape
from datasets4d.evaluation.metrics.ssim_kernel import WINDOW, mean_ssim
from datasets4d.kinds.resample import as_float32
from datasets4d.runtime.jit import kernel

FLOAT_RANGE = (-0.5, 1.5)  # a model may overshoot 0 to 1. Past this, its values are on another scale
_SQUARES_IN_INT32 = 1 << 15


def psnr(a: Any, b: Any, mask: Any = None) -> np.ndarray:
    """Give the peak signal-to-noise ratio of each frame, over the mask's pixels.

    Args:
        a: A video, (T, H, W, 3): integers from 0 to 255, or floats from 0 to 1.
        b: The other video.
        mask: The pixels that count, (T, H, W) bool. The default is all.

    Returns:
        (T,) float64, in dB. It is infinite where the frames are identical, and where the mask is empty.

    Example:
        >>> black = np.zeros((2, 4, 6, 3), np.uint8)
        >>> datasets4d.metrics.psnr(black, black + 51).round(2).tolist()
        [13.98, 13.98]
    """
    return _for_each_frame(frame_psnr, a, b, mask)


def ssim(a: Any, b: Any, mask: Any = None) -> np.ndarray:
    """Give the structural similarity of each frame, with an 11-tap Gaussian window and no padding.

    The blur leaves out pixels outside the mask. A window without any mask pixel scores 1, so a small mask raises the
    score.

    Args:
        a: A video, (T, H, W, 3), of at least 11 x 11 pixels: integers from 0 to 255, or floats from 0 to 1.
        b: The other video.
        mask: The pixels that count, (T, H, W) bool. The default is all.

    Returns:
        (T,) float64, at most 1.

    Example:
        >>> video = cases[0]["video"]
        >>> datasets4d.metrics.ssim(video[:2], video[:2]).round(4).tolist()
        [1.0, 1.0]
    """
    return _for_each_frame(frame_ssim, a, b, mask)


def _for_each_frame(metric: Callable[..., float], a: Any, b: Any, mask: Any) -> np.ndarray:
    a, b = Frames.of(a), Frames.of(b)
    if len(a.shape) != 4 or a.shape[3] != 3 or 0 in a.shape[1:]:
        raise ValueError(f"A video must have the shape (T, H, W, 3), not {a.shape}")
    require_shape("The second video", b.shape, a.shape)

    everywhere = as_flags(None, a.shape[1:3])

    def measure(first: np.ndarray, second: np.ndarray, marked: np.ndarray | None) -> float:
        flags = everywhere if marked is None else as_flags(marked, everywhere.shape)
        return metric(as_levels(first), as_levels(second), flags)

    return np.fromiter(map_frames(measure, a, b, mask_frames("mask", mask, a.shape[:3])), np.float64)


def as_levels(pictures: np.ndarray) -> np.ndarray:
    """Pictures as C-contiguous values from 0 to 255: uint8 for integers, and float32 for floats."""
    if pictures.dtype == np.uint8:
        return np.ascontiguousarray(pictures)
    is_float = pictures.dtype.kind == "f"
    values = as_float32(pictures) if is_float else pictures
    least, most = FLOAT_RANGE if is_float else (0, 255)
    low, high = values.min(), values.max()
    if pictures.dtype == bool or not least <= low <= high <= most:  # NaN fails too
        raise ValueError(
            f"A video holds integers from 0 to 255 or floats from 0 to 1, not {pictures.dtype} from {low:g} to {high:g}"
        )
    return values * np.float32(255) if is_float else np.ascontiguousarray(values, np.uint8)


@kernel
def _squared_error(a: np.ndarray, b: np.ndarray, mask: np.ndarray) -> float:
    """The sum over the mask's pixels of (H, W * 3) pictures. For uint8 it is exact."""
    total = 0.0
    columns = np.zeros(a.shape[1], np.float32)  # a sum for each column vectorises, and a single one does not
    marks = np.empty(a.shape[1], np.uint8)
    for y in range(len(a)):
        first, second, row = a[y], b[y], mask[y]
        for x in range(len(row)):
            marks[3 * x] = marks[3 * x + 1] = marks[3 * x + 2] = row[x]
        for x in range(len(columns)):
            difference = np.float32(first[x]) - np.float32(second[x])
            columns[x] += difference * difference * np.float32(marks[x])
        if y % 256 == 255 or y == len(a) - 1:  # float32 holds 256 squares of a byte without rounding
            total += columns.astype(np.float64).sum()
            columns[:] = 0
    return total


@kernel
def _squared_error_of_bytes(a: np.ndarray, b: np.ndarray) -> int:
    """The usual case, flat uint8 without a mask, takes half the time in integers."""
    total = 0
    for start in range(0, len(a), _SQUARES_IN_INT32):
        first, second, part = a[start : start + _SQUARES_IN_INT32], b[start:], np.int32(0)
        for at in range(len(first)):
            difference = np.int32(first[at]) - np.int32(second[at])
            part = np.int32(part + difference * difference)
        total += int(part)
    return total


def frame_psnr(a: np.ndarray, b: np.ndarray, mask: np.ndarray) -> float:
    """The PSNR of two (H, W, 3) pictures from `as_levels`, under an (H, W) bool mask."""
    marked = np.count_nonzero(mask)
    if marked == mask.size and a.dtype == b.dtype == np.uint8:
        error = _squared_error_of_bytes(a.reshape(-1), b.reshape(-1))
    else:
        error = _squared_error(a.reshape(len(a), -1), b.reshape(len(b), -1), mask)
    return 10 * math.log10(255**2 * 3 * marked / error) if error else math.inf


def frame_ssim(a: np.ndarray, b: np.ndarray, mask: np.ndarray) -> float:
    """The SSIM of the same."""
    if min(mask.shape) < WINDOW:
        raise ValueError(f"SSIM needs pictures of at least {WINDOW} x {WINDOW} pixels, not {mask.shape}")
    return mean_ssim(a.reshape(len(a), -1), b.reshape(len(b), -1), mask)
