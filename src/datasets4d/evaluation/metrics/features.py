"""Semantic and GeoPhys: arithmetic on the features of the reference and of a render, each (T, D)."""

import math
from statistics import fmean
from typing import Any

import numpy as np

from datasets4d.formats.user_arrays import as_numpy

LEAST_FRAMES = 8  # for GeoPhys
_HISTORY = 6  # the rows from which the next one is predicted
_TINY = 1e-9
_RANK_TOLERANCE = 1e-10


def semantic_score(features: Any, true_features: Any) -> float:
    """Compare a render's embeddings with the reference's, frame by frame, as 4DCodeBench's Semantic does.

    Args:
        features: (T, D), an embedding for each frame of the render's timeline.
        true_features: (T, D), such as a row's `dinov3` or `tips`.

    Returns:
        (1 + the mean cosine) / 2, from 0 to 1. A row of zeros has the cosine 0.

    Example:
        >>> datasets4d.metrics.semantic_score(np.eye(4), -np.eye(4))
        0.0
    """
    first, second = _pair(features, true_features)
    with np.errstate(invalid="ignore"):
        lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
        cosines = (first * second).sum(axis=1) / np.where(lengths == 0, 1, lengths)
    return float((1 + cosines.mean()) / 2)


def geophys_score(features: Any, true_features: Any) -> float:
    """Compare how a render's features move with how the reference's do, as 4DCodeBench's GeoPhys does.

    Args:
        features: (T, D), the mean of DINOv3's patch tokens after block 18 for each frame of the render's timeline.
        true_features: (T, D), such as a row's `geophys`.

    Returns:
        1 minus the mean relative gap between five statistics of the two paths, from 0 to 1. It is NaN for fewer than
        8 frames, and for features that are not finite.

    Example:
        >>> datasets4d.metrics.geophys_score(cases[0]["geophys"], cases[0]["geophys"])
        1.0
    """
    paths = _pair(features, true_features)
    if len(paths[0]) < LEAST_FRAMES or not all(np.isfinite(path).all() for path in paths):
        return math.nan
    first, second = map(path_statistics, paths)
    gaps = [abs(a - b) / (a + b + _TINY) for a, b in zip(first, second) if math.isfinite(a + b)]
    return max(0.0, 1 - fmean(gaps))


def _pair(features: Any, true_features: Any) -> tuple[np.ndarray, np.ndarray]:
    shape, true_shape = tuple(np.shape(features)), tuple(np.shape(true_features))  # before a lazy array is read
    if shape != true_shape or len(shape) != 2 or 0 in shape:
        raise ValueError(f"the features have the shape {shape}, and the reference's (T, D) is {true_shape}")
    return as_numpy(features).astype(np.float64), as_numpy(true_features).astype(np.float64)


def path_statistics(path: np.ndarray) -> list[float]:
    """GeoPhys's `speed`, `curv`, `ang`, `accel` and `perr` of a path (T, D) float64."""
    steps = np.diff(path, axis=0)
    speeds = np.linalg.norm(steps, axis=1)
    products = speeds[:-1] * speeds[1:]
    turning = products > _TINY
    cosines = (steps[:-1] * steps[1:]).sum(axis=1)[turning] / products[turning]
    angles = np.arccos(cosines.clip(-1, 1))
    curvature, angle_spread = (angles.mean(), angles.std()) if len(angles) else (math.nan, math.nan)
    acceleration = np.square(np.diff(steps, axis=0)).sum(axis=1).mean()
    misses = [_distance_to_span(path[t], path[t - _HISTORY : t]) for t in range(_HISTORY, len(path))]
    return [float(value) for value in (speeds.std(), curvature, angle_spread, acceleration, np.mean(misses))]


def _distance_to_span(point: np.ndarray, rows: np.ndarray) -> float:
    """The distance from a point (D,) to the affine span of rows (N, D)."""
    centre = rows.mean(axis=0)
    _, values, vectors = np.linalg.svd(rows - centre, full_matrices=False)
    basis = vectors[values > _RANK_TOLERANCE * values[0]]
    offset = point - centre
    return float(np.linalg.norm(offset - basis.T @ (basis @ offset)))
