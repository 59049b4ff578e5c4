"""TAP-Vid's scores of point tracks."""

import math
from typing import Any, Literal

import numpy as np

from datasets4d.evaluation.metrics.frames import require_shape
from datasets4d.formats.user_arrays import as_numpy
from datasets4d.runtime.errors import unknown

TRACK_METRICS = ("average_jaccard", "average_pts_within_thresh", "occlusion_accuracy")
THRESHOLDS = (1, 2, 4, 8, 16)  # px

_IS_SCORED = {"first": np.greater, "strided": np.not_equal}  # from a frame and its track's query frame


@np.errstate(invalid="ignore", over="ignore")
def track_scores(
    tracks: Any,
    visible: Any,
    true_tracks: Any,
    true_visible: Any,
    query_frames: Any,
    mode: Literal["first", "strided"] = "first",
) -> dict[str, float]:
    """Give TAP-Vid's scores of one video's tracks, in the pixels given. TAP-Vid's own are those of 256 x 256 pictures.

    Args:
        tracks: The predicted (x, y), (Q, T, 2). A position that is NaN is within no threshold.
        visible: Whether each is predicted to be seen, (Q, T): bool, or a probability, which must be above 0.5.
        true_tracks: The true positions.
        true_visible: Whether they are seen.
        query_frames: The frame of each track's query, (Q,).
        mode: "first" scores the frames after a track's query, and "strided" all frames but that one.

    Returns:
        `average_jaccard`, `average_pts_within_thresh` and `occlusion_accuracy`, as fractions. One is NaN where there
        is nothing to count.

    Example:
        >>> truth, seen = np.zeros((1, 3, 2)), np.ones((1, 3), bool)
        >>> datasets4d.metrics.track_scores(truth + [3, 0], seen, truth, seen, [0])
        {'average_jaccard': 0.6, 'average_pts_within_thresh': 0.6, 'occlusion_accuracy': 1.0}
    """
    if mode not in _IS_SCORED:
        raise unknown("mode", mode, _IS_SCORED)
    tracks, true_tracks = as_numpy(tracks), as_numpy(true_tracks)
    visible, true_visible = as_visibility(visible), as_visibility(true_visible)
    if true_tracks.ndim != 3 or true_tracks.shape[2] != 2:
        raise ValueError(f"true_tracks must have the shape (Q, T, 2), not {true_tracks.shape}")
    count, length, _ = true_tracks.shape
    require_shape("tracks", tracks.shape, true_tracks.shape)
    require_shape("visible", visible.shape, (count, length))
    require_shape("true_visible", true_visible.shape, (count, length))
    queries = np.round(as_numpy(query_frames))
    require_shape("query_frames", queries.shape, (count,))
    if not ((queries >= 0) & (queries < length)).all():
        raise ValueError(f"query_frames must be from 0 to {length - 1}, not {queries.min():g} to {queries.max():g}")

    scored = _IS_SCORED[mode](np.arange(length), queries[:, None])
    offsets = np.subtract(tracks, true_tracks, dtype=np.result_type(tracks, true_tracks, np.float32))
    squared_distances = offsets[..., 0] ** 2 + offsets[..., 1] ** 2
    seen, predicted = true_visible & scored, visible & scored
    seen_count, predicted_count = np.count_nonzero(seen), np.count_nonzero(predicted)
    jaccards, shares_within = [], []
    for threshold in THRESHOLDS:
        within = (squared_distances < threshold**2) & seen
        true_positives = np.count_nonzero(within & predicted)
        jaccards.append(_share(true_positives, seen_count + predicted_count - true_positives))
        shares_within.append(_share(np.count_nonzero(within), seen_count))
    accuracy = _share(np.count_nonzero((visible == true_visible) & scored), np.count_nonzero(scored))
    return dict(zip(TRACK_METRICS, (float(np.mean(jaccards)), float(np.mean(shares_within)), accuracy)))


def as_visibility(values: Any) -> np.ndarray:
    """Flags or probabilities as bool. Logits are refused, since their threshold is another."""
    values = as_numpy(values)
    if values.dtype.kind != "f":
        return values.astype(bool, copy=False)
    if not ((values >= 0) & (values <= 1)).all():
        raise ValueError(f"Visibility is bool or from 0 to 1, not from {values.min():g} to {values.max():g}")
    return values > 0.5


def _share(part: Any, whole: Any) -> float:
    return float(part / whole) if whole else math.nan
