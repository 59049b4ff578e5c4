"""The errors of depth."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal

import numpy as np

from datasets4d.evaluation.metrics.depth_alignment import ALIGNMENTS, is_depth
from datasets4d.evaluation.metrics.frames import Frames, as_flags, map_frames, mask_frames, require_shape
from datasets4d.kinds.resample import as_float32
from datasets4d.runtime.errors import unknown
from datasets4d.runtime.jit import kernel

DEPTH_METRICS = ("abs_rel", "delta1")
DELTA = 1.25
# Predictions are clipped at this many times the farthest true depth. From 2 on, no prediction is worse than that one.
FAR_FACTOR = 2


def depth_errors(
    depth: Any,
    true_depth: Any,
    valid: Any = None,
    align: Literal["median", "scale_shift", "disparity", "none"] = "median",
) -> dict[str, float]:
    """Give the errors of depth, over the valid pixels of all frames together, after one alignment for all of them.

    The aligned prediction is clipped at twice the farthest true depth. Where it is not finite and positive it counts
    as that far, which is the worst that a pixel can be.

    Args:
        depth: The prediction, (T, H, W).
        true_depth: The true depth, on the same grid. Pixels where it is not finite and positive are left out.
        valid: The pixels that count, (T, H, W) bool. The default is all.
        align: "median" scales by the true median over the predicted one. "scale_shift" fits both by least squares.
            With "disparity" the prediction is an inverse depth, and is fitted to the true one in the same way. "none"
            is for metric depth.

    Returns:
        `abs_rel`, the mean of |depth - true| / true, and `delta1`, the fraction of pixels where the larger of the two
        is less than 1.25 times the smaller. Both are NaN if no pixel counts.

    Example:
        >>> datasets4d.metrics.depth_errors([[[10, 20, 20, 60]]], [[[1, 2, 2, 4]]])
        {'abs_rel': 0.125, 'delta1': 0.75}
    """
    if align not in ALIGNMENTS:
        raise unknown("alignment", align, ALIGNMENTS)
    depth, true_depth = Frames.of(depth), Frames.of(true_depth)
    if len(true_depth.shape) != 3:
        raise ValueError(f"true_depth must have the shape (T, H, W), not {true_depth.shape}")
    require_shape("depth", depth.shape, true_depth.shape)
    valid = mask_frames("valid", valid, true_depth.shape)
    for frames in filter(None, (depth, true_depth, valid)):
        frames.fetch()
    farthest: list[float] = []  # of each frame. The first pass notes it, which saves one of its own

    def over_frames(function: Callable[..., np.ndarray]) -> Iterator[np.ndarray]:
        is_first = not farthest

        def call(predicted: np.ndarray, truth: np.ndarray, marked: np.ndarray | None) -> np.ndarray:
            truth, marked = as_float32(truth), as_flags(marked, truth.shape)
            if is_first:
                farthest.append(_farthest(truth, marked))
            return function(as_float32(predicted), truth, marked)

        return map_frames(call, depth, true_depth, valid)

    alignment = ALIGNMENTS[align](over_frames)
    if not farthest:
        list(over_frames(lambda *_: np.empty(0)))
    far = FAR_FACTOR * max(farthest, default=0.0)
    error, close, pixels = sum(over_frames(partial(_totals, *alignment, far)), np.zeros(3)).tolist()
    return dict(zip(DEPTH_METRICS, (error / pixels, close / pixels) if pixels else (math.nan, math.nan)))


@kernel
def _farthest(truth: np.ndarray, valid: np.ndarray) -> float:
    columns = np.zeros(valid.shape[1], np.float32)
    for y in range(len(valid)):
        row, marks = truth[y], valid[y]
        for x in range(len(marks)):
            columns[x] = max(columns[x], row[x] if marks[x] & is_depth(row[x]) else np.float32(0))
    return float(columns.max()) if len(columns) else 0.0


@kernel
def _totals(
    scale: float, shift: float, is_inverse: bool, far: float, predicted: np.ndarray, truth: np.ndarray,
    valid: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """The sum of the relative errors, the pixels within `DELTA` and those that count, for (H, W) float32 frames."""
    errors = np.zeros(valid.shape[1])  # a sum for each column vectorises, and a single one does not
    close = pixels = 0
    for y in range(len(valid)):
        first, second, marks = predicted[y], truth[y], valid[y]
        for x in range(len(marks)):
            aligned, true = scale * first[x] + shift, np.float64(second[x])
            depth = 1 / aligned if is_inverse else aligned
            depth = depth if (depth > 0) & (depth < far) else far
            counts = marks[x] & is_depth(second[x])
            errors[x] += abs(depth - true) / true if counts else 0.0
            close += counts & (depth < DELTA * true) & (true < DELTA * depth)
            pixels += counts
    return np.array([errors.sum(), close, pixels])
