"""The one scale, or scale and shift, that brings a whole video's prediction to the true depth.

Each alignment goes through the frames with a `Pass`, so that memory does not grow with the video.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from datasets4d.runtime.jit import inlined, kernel

# Calls a function with each frame's prediction and true depth, (H, W) float32, and its valid pixels, (H, W) bool.
Pass = Callable[[Callable[..., np.ndarray]], Iterator[np.ndarray]]

_BINS = 1 << 16
_ZERO, _INFINITY = np.float32(0), np.float32(np.inf)


class Alignment(NamedTuple):
    """`scale * prediction + shift` is a depth or, with `is_inverse`, one over it."""

    scale: float = 1.0
    shift: float = 0.0
    is_inverse: bool = False


@inlined
def is_depth(value: np.float32) -> np.bool:
    """Whether a value is finite and positive."""
    return (value > _ZERO) & (value < _INFINITY)


def unaligned(over_frames: Pass) -> Alignment:
    """Metric depth, as it is."""
    return Alignment()


def by_medians(over_frames: Pass) -> Alignment:
    """The true median over the predicted one, among the pixels where both are depths.

    Positive floats are in the order of their bits. So one pass counts the upper 16 bits, which finds the bin of the
    middle value, and a second counts the lower 16 bits in that bin. The medians are exact.
    """
    upper_ends = sum(over_frames(_count_upper_bits), np.zeros((2, _BINS), np.int64)).cumsum(-1)
    count = upper_ends[0, -1]
    if not count:
        return Alignment()
    middle = np.array([(count - 1) // 2, count // 2])  # the ranks of the two values whose mean is the median
    uppers = np.array([np.searchsorted(ends, middle, "right") for ends in upper_ends], np.uint32)
    lower_ends = sum(over_frames(partial(_count_lower_bits, uppers)), np.zeros((2, 2, _BINS), np.int64)).cumsum(-1)
    ranks_in_bin = middle - (np.take_along_axis(upper_ends, uppers, 1) - lower_ends[..., -1])
    lowers = (lower_ends <= ranks_in_bin[..., None]).sum(-1, np.uint32)
    predicted, true = (uppers << 16 | lowers).view(np.float32).mean(1, np.float64)
    return Alignment(true / predicted)


@kernel
def _count_upper_bits(predicted: np.ndarray, truth: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """(2, bins): for the prediction and the truth, how many values have each pattern of upper bits."""
    counts = np.zeros((2, _BINS), np.int32)
    for y in range(len(valid)):
        first, second, marks = predicted[y], truth[y], valid[y]
        first_bits, second_bits = first.view(np.uint32), second.view(np.uint32)
        for x in range(len(marks)):
            if marks[x] & is_depth(first[x]) & is_depth(second[x]):
                counts[0, first_bits[x] >> 16] += 1
                counts[1, second_bits[x] >> 16] += 1
    return counts


@kernel
def _count_lower_bits(uppers: np.ndarray, predicted: np.ndarray, truth: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """(2, 2, bins): the same for the lower bits, among the values that have each of the (2, 2) upper bits."""
    counts = np.zeros((2, 2, _BINS), np.int32)
    for y in range(len(valid)):
        first, second, marks = predicted[y], truth[y], valid[y]
        for series in range(2):
            bits = (second if series else first).view(np.uint32)
            low, high = uppers[series]
            for x in range(len(marks)):
                upper = bits[x] >> 16
                if ((upper == low) | (upper == high)) and marks[x] & is_depth(first[x]) & is_depth(second[x]):
                    counts[series, 0, bits[x] & 0xFFFF] += upper == low
                    counts[series, 1, bits[x] & 0xFFFF] += upper == high
    return counts


def by_least_squares(over_frames: Pass, *, is_inverse: bool) -> Alignment:
    """The scale and shift that fit depth, or disparity, best. A negative scale would reward swapping near and far."""
    count, sum_x, sum_y, sum_xx, sum_xy = sum(over_frames(partial(_moments, is_inverse)), np.zeros(5))
    if not count:
        return Alignment(is_inverse=is_inverse)
    spread = sum_xx - sum_x * sum_x / count
    is_constant = spread <= 1e-12 * sum_xx  # within the rounding of the sums
    scale = 0.0 if is_constant else max(0.0, (sum_xy - sum_x * sum_y / count) / spread)
    return Alignment(scale, (sum_y - scale * sum_x) / count, is_inverse)


@kernel
def _moments(is_inverse: bool, predicted: np.ndarray, truth: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The count, and the sums of x, y, x * x and x * y, where x is the prediction and y what it is fitted to."""
    sums = np.zeros((5, valid.shape[1]))  # a sum for each column vectorises, and a single one does not
    count, sum_x, sum_y, sum_xx, sum_xy = sums[0], sums[1], sums[2], sums[3], sums[4]
    for row in range(len(valid)):
        first, second, marks = predicted[row], truth[row], valid[row]
        for at in range(len(marks)):
            counts = marks[at] & (abs(first[at]) < _INFINITY) & is_depth(second[at])
            target = 1 / np.float64(second[at]) if is_inverse else np.float64(second[at])
            x, y = np.float64(first[at]) if counts else 0.0, target if counts else 0.0
            count[at] += counts
            sum_x[at] += x
            sum_y[at] += y
            sum_xx[at] += x * x
            sum_xy[at] += x * y
    return sums.sum(1)


ALIGNMENTS: dict[str, Callable[[Pass], Alignment]] = {
    "median": by_medians,
    "scale_shift": partial(by_least_squares, is_inverse=False),
    "disparity": partial(by_least_squares, is_inverse=True),
    "none": unaligned,
}
