"""The kinds with a value for each pixel. Their methods take a stack of frames, (T, H, W, ...)."""

from types import ModuleType

import numpy as np

from datasets4d.kinds import colours
from datasets4d.kinds.base import Kind, Palette
from datasets4d.kinds.grid import Size
from datasets4d.kinds.warp import Warp
from datasets4d.runtime.process import no_fork


def _resample() -> ModuleType:
    """The kernels. Listing cases should not pay for importing numba."""
    with no_fork():
        from datasets4d.kinds import resample
    return resample


class Map(Kind):
    """Each new pixel is copied from the nearest one.

    Blending would invent depths and motions between surfaces, and spread inf, NaN and invalid values.
    """

    follows_picture = on_pixels = is_map = True

    def warp(self, values: np.ndarray, warp: Warp) -> np.ndarray:
        if warp.size == warp.box and not warp.mirror:
            return _box(values, warp)[:, :: -1 if warp.upside_down else 1].copy()
        return _resample().take_pixels(values, *warp.source_pixels())

    def warm_up(self) -> None:
        for unit in ("u1", "u2", "u4"):
            Map.thumbnails(self, np.zeros((1, 1, 1), unit), (1, 2))

    def thumbnails(self, values: np.ndarray, size: Size) -> np.ndarray:
        """The frames at `size`, for drawing: the values keep their unit."""
        return Map.warp(self, values, Warp.resize((values.shape[1], values.shape[2]), size))


def _box(values: np.ndarray, warp: Warp) -> np.ndarray:
    top, left = warp.corner
    height, width = warp.box
    return values[:, top : top + height, left : left + width]


class Video(Map):
    """RGB pictures, resized bilinearly with antialiasing."""

    def warp(self, values: np.ndarray, warp: Warp) -> np.ndarray:
        if warp.size == warp.box:
            return super().warp(values, warp)
        return _resample().filter_pictures(values, warp)

    def thumbnails(self, values: np.ndarray, size: Size) -> np.ndarray:
        return _resample().filter_pictures(values, Warp.resize((values.shape[1], values.shape[2]), size))

    def palette(self, frames: np.ndarray) -> Palette:
        if frames.dtype == np.uint8:
            return Palette(lambda frame, _: frame)
        black, white = colours.video_range(frames)
        return Palette(lambda frame, _: colours.video_colours(frame, black, white), f"{black:.3g} to {white:.3g}")

    def warm_up(self) -> None:
        self.thumbnails(np.zeros((1, 1, 1, 3), np.uint8), (1, 1))


class Labels(Map):
    """A number for each pixel that names something, such as an object."""

    def palette(self, frames: np.ndarray) -> Palette:
        return Palette(lambda frame, _: colours.label_colours(frame))


class Mask(Map):
    """Flags. Any value but zero is true."""

    repeats_in_time = False

    def in_clip(self, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind == "f" and ((values > 0) & (values < 1)).any():
            raise ValueError("A mask in a clip is bool, and one has values between 0 and 1. Apply a threshold to it")
        return values if values.dtype == bool else values != 0

    def palette(self, frames: np.ndarray) -> Palette:
        return Palette(lambda frame, _: colours.mask_colours(frame))


class Depth(Map):
    """Camera z."""

    outside = np.inf

    def palette(self, frames: np.ndarray) -> Palette:
        low, high = colours.near_range(colours.inverse_depth(frames))
        return Palette(lambda frame, _: colours.near_colours(colours.inverse_depth(frame), low, high))


class Disparity(Map):
    """Inverse depth up to scale and shift. It is brought to the picture's grid as the benchmark does it."""

    stretches = True
    outside = np.nan

    def warp(self, values: np.ndarray, warp: Warp) -> np.ndarray:
        if values.shape[1:] == warp.hw and values.dtype != np.float16:
            return super().warp(values, warp)
        return _resample().to_video_grid(values, warp.hw, *warp.source_pixels())

    def palette(self, frames: np.ndarray) -> Palette:
        low, high = colours.near_range(frames.astype(np.float32))
        return Palette(lambda frame, _: colours.near_colours(frame.astype(np.float32), low, high))

    def warm_up(self) -> None:
        self.warp(np.zeros((1, 1, 1), np.float16), Warp.resize((1, 1), (1, 1)))


class Flow(Map):
    """Motion (u, v), in pixels of its own grid."""

    needs_floats = True

    def warp(self, values: np.ndarray, warp: Warp) -> np.ndarray:
        moved = super().warp(values, warp)
        _resample().scale_vectors(moved, tuple(warp.new_from_old.diagonal()[:2]))
        return moved

    def palette(self, frames: np.ndarray) -> Palette:
        scale = colours.flow_scale(frames)
        note = f"rim: {scale:g} px"
        return Palette(lambda frame, valid: colours.flow_colours(frame, scale, valid), note, colours.flow_key)

    def warm_up(self) -> None:
        self.warp(np.zeros((1, 1, 1, 2), np.float16), Warp.resize((1, 1), (1, 2)))


class Points(Map):
    """A 3D point or motion (x, y, z) in the camera's axes."""

    outside = np.nan

    def warp(self, values: np.ndarray, warp: Warp) -> np.ndarray:
        moved = super().warp(values, warp)
        for axis in np.flatnonzero(warp.world_signs < 0):
            moved[..., axis] *= -1
        return moved


VIDEO = Video("video", ("T", "H", "W", "3"))
FLOW = Flow("flow", ("T-1", "H", "W", "2"))
DEPTH = Depth("depth", ("T", "H", "W"))
DISPARITY = Disparity("disparity", ("T", "h", "w"))
MASK = Mask("mask", ("T", "H", "W"))
LABELS = Labels("labels", ("T", "H", "W"))
BACKWARD_FLOW = Flow("backward_flow", ("T-1", "H", "W", "2"))  # entry t leads from t + 1 to t
SCENE_FLOW = Points("scene_flow", ("T-1", "H", "W", "3"))
POINTS = Points("points", ("H", "W", "3"))
