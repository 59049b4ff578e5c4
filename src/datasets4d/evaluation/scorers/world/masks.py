"""Dynamic IoU: the overlap of the two sides' dynamic masks, apart from a band around the reference's outline."""

import math
from collections.abc import Iterable
from statistics import fmean

import numpy as np

from datasets4d.evaluation.outcomes import Outcome
from datasets4d.evaluation.scorers.base import Row
from datasets4d.evaluation.scorers.world.base import Rendered, WorldMetric, require_size
from datasets4d.extract.render.tracks import Tracks
from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.world.world import World

RADIUS_SHARE = 0.0025  # of the picture's diagonal


class DynamicIou(WorldMetric):
    """The mean IoU of the video's frames."""

    columns = rendered = ("dynamic_mask",)
    uses_every_frame = True

    def __init__(self, row: Row, world: World) -> None:
        self._masks = unsampled(row["dynamic_mask"])
        require_size("mask", self._masks.shape[1:], world)
        if len(self._masks) != world.num_frames:
            raise ValueError(f"the reference has {len(self._masks)} masks, and the world {world.num_frames} frames")

    def references(self) -> Iterable[np.ndarray]:
        return self._masks

    def compare(self, reference: np.ndarray, rendered: Rendered) -> float:
        return frame_iou(reference != 0, rendered["dynamic_mask"] != 0)

    def total(self, values: list[float], tracks: Tracks) -> Outcome:
        return fmean(values)


def unsampled(array: LazyArray) -> LazyArray:
    """Every stored frame of an array that its row thins to the timeline."""
    if not isinstance(array, LazyArray) or array.reference.frames is None:
        return array
    whole = array.reference.replace(frames=None, total=None, shape=[array.reference.total, *array.shape[1:]])
    return LazyArray(whole, array.meaning, array.access)


def frame_iou(true_mask: np.ndarray, mask: np.ndarray) -> float:
    """The IoU of two masks (H, W) bool. Gaps in `mask` that are narrower than the band are closed first."""
    radius = max(1, round(RADIUS_SHARE * math.hypot(*mask.shape)))
    closed = erode(dilate(mask, radius), radius)
    inside, outside = erode(true_mask, radius), ~dilate(true_mask, radius)
    union = np.count_nonzero(inside) + np.count_nonzero(closed & outside)
    return np.count_nonzero(closed & inside) / union if union else 1.0


def dilate(mask: np.ndarray, radius: int) -> np.ndarray:
    """A mask (H, W) bool grown by OpenCV's ellipse. It is false beyond the picture."""
    grown, widened, reach = np.zeros_like(mask), mask.copy(), 0
    for offset in range(radius, -1, -1):  # the ellipse's rows, from the narrowest to the widest
        while reach < round(math.sqrt(radius**2 - offset**2)):
            reach += 1
            widened[:, reach:] |= mask[:, :-reach]
            widened[:, :-reach] |= mask[:, reach:]
        if offset:
            grown[offset:] |= widened[:-offset]
            grown[:-offset] |= widened[offset:]
    return grown | widened


def erode(mask: np.ndarray, radius: int) -> np.ndarray:
    """A mask (H, W) bool shrunk by the same ellipse. It is true beyond the picture."""
    return ~dilate(~mask, radius)
