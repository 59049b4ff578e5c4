"""Masks in files that hold nothing else: a black and white video, or one npy array."""

from collections.abc import Sequence

import numpy as np

from datasets4d.formats import npz
from datasets4d.formats.base import FrameFormat, WholeFormat
from datasets4d.formats.memory import decoded
from datasets4d.formats.mp4 import MP4
from datasets4d.formats.reference import Reference
from datasets4d.io import Source
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError

BLOCK_FRAMES = 16  # decoded to RGB at a time
DARK, BRIGHT = 64, 192  # compression leaves few values between these
MOST_GREY = 0.1  # the share of a frame that may lie between them


class MaskVideo(FrameFormat):
    """A pixel is marked if it is nearer to white than to black. `convert` is "zero" for the others."""

    name = "mp4_mask"
    sequential = True

    def read(self, reference: Reference, source: Source, frames: Sequence[int], out: np.ndarray) -> None:
        for start in range(0, len(frames), BLOCK_FRAMES):
            levels = _levels(reference, source, frames[start : start + BLOCK_FRAMES])
            if ((levels > DARK) & (levels < BRIGHT)).mean((1, 2)).max() > MOST_GREY:
                raise DataError(f"{reference.name}: a mask must be black and white, and this video has other values")
            if not (levels >= BRIGHT).any() and levels.any():
                _require_white(reference, source)
            compare = np.less if reference.convert == "zero" else np.greater_equal
            compare(levels, 128, out=out[start : start + BLOCK_FRAMES])

    def warm_up(self) -> None:
        MP4.warm_up()


def _levels(reference: Reference, source: Source, frames: Sequence[int]) -> np.ndarray:
    """The brightest channel of each pixel, (frames, H, W)."""
    shape = [*(reference.shape or ()), 3]
    rgb = np.empty((len(frames), *shape[1:]), np.uint8)
    MP4.read(reference.replace(format=MP4.name, shape=shape, dtype="uint8", convert=None), source, frames, rgb)
    return np.maximum(np.maximum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])


def _require_white(reference: Reference, source: Source) -> None:
    """Dark values are the noise of an empty frame if the video has white somewhere, and else labels such as 0 and 1."""
    frames = range(reference.total or (reference.shape or [0])[0])
    blocks = (frames[start : start + BLOCK_FRAMES] for start in frames[::BLOCK_FRAMES])
    with reference.open(source) as file:
        if not file.cached(
            "has white", lambda _: any(_levels(reference, source, own).max() >= BRIGHT for own in blocks)
        ):
            raise DataError(f"{file.name}: a mask must be black and white, and this video is only dark")


class MaskNpy(WholeFormat):
    """An npy file that someone else wrote, of any dtype and order."""

    name = "npy_mask"

    def load(self, reference: Reference, source: Source, *, keep: bool) -> np.ndarray:
        with reference.open(source) as file:

            def read() -> np.ndarray:
                return npz.parse(file.name, "the mask", memoryview(file.read_all(limits.MEMBER_BYTES)).toreadonly())

            return decoded.cached((file.identity, self.name), read, lambda mask: mask.nbytes)


MASK_VIDEO, MASK_NPY = MaskVideo(), MaskNpy()
