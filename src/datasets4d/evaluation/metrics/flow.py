"""The errors of optical flow."""

import math
from typing import Any

import numpy as np

from datasets4d.evaluation.metrics.frames import Frames, as_flags, map_frames, mask_frames, require_shape
from datasets4d.kinds.resample import as_float32
from datasets4d.runtime.jit import kernel

FLOW_METRICS = ("epe", "outliers")
OUTLIER_PIXELS, OUTLIER_SHARE = np.float32(3), np.float32(0.05)  # KITTI's: an error above both
_ZERO, _INFINITY = np.float32(0), np.float32(np.inf)


def flow_errors(flow: Any, true_flow: Any, valid: Any = None) -> dict[str, float]:
    """Give the errors of optical flow, over the valid pixels of all frames together.

    Args:
        flow: The predicted (u, v), (T-1, H, W, 2). The error of a value that is NaN is infinite.
        true_flow: The true flow, on the same grid. Pixels where it is not finite are left out.
        valid: The pixels that count, (T-1, H, W) bool. The default is all.

    Returns:
        `epe`, the mean end-point error in pixels, and `outliers`, KITTI's fraction of pixels whose error is above both
        3 pixels and 5% of the true length. Both are NaN if no pixel counts.

    Example:
        >>> datasets4d.metrics.flow_errors([[[[3, 4], [1, 0]]]], np.zeros((1, 1, 2, 2)))
        {'epe': 3.0, 'outliers': 0.5}
    """
    flow, true_flow = Frames.of(flow), Frames.of(true_flow)
    if len(true_flow.shape) != 4 or true_flow.shape[3] != 2:
        raise ValueError(f"true_flow must have the shape (T-1, H, W, 2), not {true_flow.shape}")
    require_shape("flow", flow.shape, true_flow.shape)
    valid = mask_frames("valid", valid, true_flow.shape[:3])
    error, outliers, pixels = sum(map_frames(_frame_totals, flow, true_flow, valid), np.zeros(3)).tolist()
    return dict(zip(FLOW_METRICS, (error / pixels, outliers / pixels) if pixels else (math.nan, math.nan)))


def _frame_totals(flow: np.ndarray, truth: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    height, width, _ = truth.shape
    rows = (as_float32(own).reshape(height, 2 * width) for own in (flow, truth))
    return _totals(*rows, as_flags(valid, (height, width)))


@kernel
def _totals(flow: np.ndarray, truth: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The sum of the errors, the outliers and the pixels that count, for (H, W * 2) float32 flow."""
    errors = np.zeros(valid.shape[1])  # a sum for each column vectorises, and a single one does not
    outliers = pixels = 0
    for y in range(len(valid)):
        predicted, true, marks = flow[y], truth[y], valid[y]
        for x in range(len(marks)):
            u, v = true[2 * x], true[2 * x + 1]
            du, dv = predicted[2 * x] - u, predicted[2 * x + 1] - v
            length, error = np.sqrt(u * u + v * v), np.sqrt(du * du + dv * dv)
            error = error if error < _INFINITY else _INFINITY  # NaN too
            counts = marks[x] & (length < _INFINITY)
            errors[x] += error if counts else _ZERO
            outliers += counts & (error > OUTLIER_PIXELS) & (error > OUTLIER_SHARE * length)
            pixels += counts
    return np.array([errors.sum(), outliers, pixels])
