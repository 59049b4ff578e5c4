"""The kinds that hold points and cameras."""

import numpy as np

from datasets4d.kinds.base import Kind
from datasets4d.kinds.grid import Size
from datasets4d.kinds.warp import Warp


class Positions(Kind):
    """The last two numbers of the last axis are a pixel position (x, y)."""

    follows_picture = on_pixels = holds_positions = needs_floats = True

    def warp(self, values: np.ndarray, warp: Warp) -> np.ndarray:
        matrix = warp.new_from_old
        moved = values.copy()
        moved[..., -2:] = values[..., -2:] * matrix.diagonal()[:2] + matrix[:2, 2]
        return moved


class CameraPoints(Kind):
    """The last axis is a point (x, y, z) in the camera's axes."""

    follows_picture = True

    def warp(self, values: np.ndarray, warp: Warp) -> np.ndarray:
        return (values * warp.world_signs[:3]).astype(values.dtype)


class Visibility(Kind):
    """Whether each point of its partner's tracks is seen."""

    crops_with_partner = True
    repeats_in_time = False

    def after_crop(self, values: np.ndarray, partner: np.ndarray, size: Size) -> np.ndarray:
        inside = ((partner >= 0) & (partner < size[::-1])).all(-1)
        return values * inside  # not `&`: a model's visibility may be a probability

    def padding(self, dtype: np.dtype) -> float:
        return 0


class Intrinsics(Kind):
    """Pinhole matrices (..., 3, 3), in pixels."""

    follows_picture = on_pixels = holds_positions = needs_floats = True

    def warp(self, values: np.ndarray, warp: Warp) -> np.ndarray:
        return (self._new_from_old(warp) @ values * warp.world_signs[:3]).astype(values.dtype)

    def _new_from_old(self, warp: Warp) -> np.ndarray:
        return warp.new_from_old


class UnitIntrinsics(Intrinsics):
    """Pinhole matrices for a picture of size 1 x 1."""

    holds_positions = False

    def _new_from_old(self, warp: Warp) -> np.ndarray:
        pixels_from_unit = np.diag([warp.hw[1], warp.hw[0], 1])
        unit_from_pixels = np.diag([1 / warp.new_size[1], 1 / warp.new_size[0], 1])
        return unit_from_pixels @ warp.new_from_old @ pixels_from_unit


class Pose(Kind):
    """Camera to world (..., 4, 4). Only a flip changes it."""

    follows_picture = True

    def warp(self, values: np.ndarray, warp: Warp) -> np.ndarray:
        return (values * np.outer(warp.world_signs, warp.world_signs)).astype(values.dtype)


TRACKS = Positions("tracks", ("Q", "T", "2"))
TRACKS_3D = CameraPoints("tracks_3d", ("Q", "T", "3"))
QUERIES = Positions("queries", ("Q", "3"))
VISIBILITY = Visibility("visibility", ("Q", "T"))
INTRINSICS = Intrinsics("intrinsics", ("T", "3", "3"))
UNIT_INTRINSICS = UnitIntrinsics("unit_intrinsics", ("3", "3"))
POSE = Pose("pose", ("T", "4", "4"))
