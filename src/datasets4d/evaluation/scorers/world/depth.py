"""Depth error: the difference between the two sides' disparities, each without its own scale and shift."""

from collections.abc import Iterable
from statistics import fmean

import numpy as np

from datasets4d.evaluation.outcomes import Outcome, State
from datasets4d.evaluation.scorers.base import Row
from datasets4d.evaluation.scorers.world.base import Rendered, WorldMetric, require_size, stated_size
from datasets4d.extract.render.tracks import Tracks
from datasets4d.formats.world.world import World
from datasets4d.kinds.resample import to_video_grid

LEAST_DEVIATION = 1e-8
TRIMMED_SHARE = 0.01


class DepthError(WorldMetric):
    """The mean error of the frames, from 0 to 2."""

    columns, rendered = ("disparity",), ("depth",)
    state_without_reference = State.ERROR

    def __init__(self, row: Row, world: World) -> None:
        self._disparity = row["disparity"]
        if size := stated_size(self._disparity):
            require_size("disparity", size, world)

    def references(self) -> Iterable[np.ndarray]:
        return self._disparity

    def compare(self, reference: np.ndarray, rendered: Rendered) -> float:
        return frame_error(reference, rendered["depth"])

    def total(self, values: list[float], tracks: Tracks) -> Outcome:
        return fmean(values)


def frame_error(true_disparity: np.ndarray, depth: np.ndarray) -> float:
    """The error of a depth map (H, W) float32 against a disparity on any grid. A pixel without a surface costs 1."""
    covered = (depth > 0) & (depth < np.inf)
    count = np.count_nonzero(covered)
    if not count:
        return 1.0
    height, width = depth.shape
    resized = to_video_grid(true_disparity[None], (height, width), np.arange(height), np.arange(width))[0]
    with np.errstate(invalid="ignore"):  # a reference that is not finite makes the score NaN, which is reported
        differences = np.abs(_normalised(resized[covered]) - _normalised(1 / depth[covered]))
    kept = count - int(TRIMMED_SHARE * count)
    differences.partition(kept - 1)
    coverage = count / depth.size
    return coverage * float(differences[:kept].mean()) + 1 - coverage


def _normalised(values: np.ndarray) -> np.ndarray:
    """Values (n,) less their median, in units of their mean absolute deviation from it. It works in place."""
    values -= _median(values)
    values /= np.maximum(np.abs(values).mean(), LEAST_DEVIATION)
    return values


def _median(values: np.ndarray) -> np.float32:
    """`np.median` selects several ranks at once, and NumPy vectorises the selection of only one."""
    middle = len(values) // 2
    parted = np.partition(values, middle)
    return parted[middle] if len(values) % 2 else (parted[:middle].max() + parted[middle]) / 2
