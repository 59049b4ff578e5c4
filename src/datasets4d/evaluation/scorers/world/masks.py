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
from datasets4d.runtime.jit import inlined, kernel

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
        return frame_iou(reference, rendered["dynamic_mask"])

    def total(self, values: list[float], tracks: Tracks) -> Outcome:
        return fmean(values)


def unsampled(array: LazyArray) -> LazyArray:
    """Every stored frame of an array that its row thins to the timeline."""
    if not isinstance(array, LazyArray) or array.reference.frames is None:
        return array
    whole = array.reference.replace(frames=None, total=None, shape=[array.reference.total, *array.shape[1:]])
    return LazyArray(whole, array.meaning, array.access)


def frame_iou(true_mask: np.ndarray, mask: np.ndarray) -> float:
    """The IoU of two masks (H, W), which are set where they are not zero. Narrow gaps in `mask` are closed first."""
    radius = max(1, round(RADIUS_SHARE * math.hypot(*mask.shape)))
    true_bits, picture = _packed(true_mask), _packed(np.ones((1, mask.shape[1]), bool))

    def erode(bits: np.ndarray) -> np.ndarray:
        """Nothing is worn away from beyond the picture."""
        return picture & ~_dilate(picture & ~bits, radius)

    closed = erode(_dilate(_packed(mask), radius))
    inside, outside = erode(true_bits), ~_dilate(true_bits, radius)
    union = _count(inside) + _count(closed & outside)
    return _count(closed & inside) / union if union else 1.0


def _packed(mask: np.ndarray) -> np.ndarray:
    """(H, words) uint64, with column c of the mask in bit c % 64 of word c // 64, and zeros after the last."""
    height, width = mask.shape
    packed = np.zeros((height, 8 * math.ceil(width / 64)), np.uint8)
    packed[:, : math.ceil(width / 8)] = np.packbits(mask.astype(bool, copy=False), axis=1, bitorder="little")
    return packed.view("<u8")


def _count(bits: np.ndarray) -> int:
    return int(np.bitwise_count(bits).sum())


@kernel
def _dilate(bits: np.ndarray, radius: int) -> np.ndarray:
    """A packed mask grown by OpenCV's ellipse. It may also grow past the last column."""
    height, words = bits.shape
    grown, widened, reach = np.zeros_like(bits), bits.copy(), 0
    for offset in range(radius, -1, -1):  # the ellipse's rows, from the narrowest to the widest
        while reach < round(math.sqrt(radius**2 - offset**2)):
            _widen(widened)
            reach += 1
        for row in range(offset, height):
            for word in range(words):
                grown[row, word] |= widened[row - offset, word]
                grown[row - offset, word] |= widened[row, word]
    return grown


@inlined
def _widen(bits: np.ndarray) -> None:
    """Grow a packed mask by one pixel to the left and to the right, in place."""
    none, one, last = np.uint64(0), np.uint64(1), np.uint64(63)
    for row in bits:
        before = none
        for word in range(len(row)):
            here, after = row[word], row[word + 1] if word + 1 < len(row) else none
            row[word] = here | here << one | here >> one | before >> last | after << last
            before = here
