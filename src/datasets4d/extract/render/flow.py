"""Optical flow, scene flow and occlusion from one sampled frame to another, on the CPU."""

import numpy as np

from datasets4d.extract.render.formulas import blend, camera_step, is_in_picture, is_on_surface, pixel_step
from datasets4d.extract.render.motion import Motion
from datasets4d.extract.render.particles import carry
from datasets4d.extract.render.renderer import Sight
from datasets4d.extract.render.scene import corners, join_vertices
from datasets4d.extract.render.surface import View
from datasets4d.formats.world.camera import Camera, Point, point_at, project_point
from datasets4d.runtime.jit import inlined, kernel

# What the kernels fill: the flow's float16 bits (H W, 2), its validity (H W,), and for each hit its projected start
# and end (2 N, 3). The last is empty where only the flow is wanted.
_Out = tuple[np.ndarray, np.ndarray, np.ndarray]


class CpuStep:
    """See `renderer.Step`."""

    def __init__(self, view: View, motion: Motion, camera: Camera, *, in_3d: bool) -> None:
        hits, scene = view.hits, view.hits.scene
        self._view, self._camera = view, camera
        self._flow = np.zeros((*view.depth.shape, 2), np.float16)
        self._valid = view.backdrop.covered.copy()
        self._ends = np.empty((2 * len(hits.pixel) if in_3d else 0, 3))
        out = self._flow.view(np.uint16).reshape(-1, 2), self._valid.reshape(-1), self._ends

        later = camera.project(join_vertices([motion.meshes.get(*pair) for pair in zip(scene.ids, scene.meshes)]))
        follows = np.repeat(np.array([id_ in motion.meshes for id_ in scene.ids], bool), np.diff(scene.first_face))
        _follow_faces(hits.pixel, hits.face, hits.weights, scene.faces, follows, scene.projected, later, out)

        for id_, particles in motion.particles.items():
            if len(which := np.flatnonzero(hits.owner == id_)):
                points = hits.points(which)
                _follow_points(hits.pixel, which, points, carry(points, *particles), camera.projection, out)

    def flow(self) -> tuple[np.ndarray, np.ndarray]:
        return self._flow, self._valid

    def exact_flow(self) -> tuple[np.ndarray, np.ndarray]:
        flow = np.zeros(self._flow.shape, np.float32)
        _fill_exact_flow(self._view.hits.pixel, self._ends, self._valid.reshape(-1), flow.reshape(-1, 2))
        return flow, self._valid

    def scene_flow(self) -> np.ndarray:
        motion = np.empty((*self._valid.shape, 3), np.float32)
        columns = self._camera.camera_from_projected
        _fill_scene_flow(self._view.hits.pixel, self._ends, self._valid.reshape(-1), columns, motion.reshape(-1))
        return motion

    def occluded(self, other: Sight) -> np.ndarray:
        return _find_occluded(self._view.hits.pixel, self._ends, self._valid, self._view.depth, other.depth())


@kernel
def _follow_faces(
    pixel: np.ndarray,
    face: np.ndarray,
    weights: np.ndarray,
    faces: np.ndarray,
    follows: np.ndarray,
    now: np.ndarray,
    later: np.ndarray,
    out: _Out,
) -> None:
    flow, valid, ends = out
    for hit in range(len(pixel)):
        at = pixel[hit]
        if follows[face[hit]]:
            here = point_at(weights, hit)
            start, end = blend(corners(now, faces, face[hit]), here), blend(corners(later, faces, face[hit]), here)
            flow[at, 0], flow[at, 1], valid[at] = _half_step(start, end)
            if len(ends):
                _store_ends(ends, hit, start, end)
        else:
            valid[at] = False


@kernel
def _follow_points(
    pixel: np.ndarray, hits: np.ndarray, points: np.ndarray, moves: np.ndarray, projection: tuple[Point, ...], out: _Out
) -> None:
    flow, valid, ends = out
    for index in range(len(hits)):
        (x, y, z), (dx, dy, dz) = point_at(points, index), point_at(moves, index)
        start, end = project_point(projection, (x, y, z)), project_point(projection, (x + dx, y + dy, z + dz))
        at = pixel[hits[index]]
        flow[at, 0], flow[at, 1], valid[at] = _half_step(start, end)
        if len(ends):
            _store_ends(ends, hits[index], start, end)


@inlined
def _store_ends(ends: np.ndarray, hit: int, start: Point, end: Point) -> None:
    ends[2 * hit, 0], ends[2 * hit, 1], ends[2 * hit, 2] = start
    ends[2 * hit + 1, 0], ends[2 * hit + 1, 1], ends[2 * hit + 1, 2] = end


@kernel
def _fill_exact_flow(pixel: np.ndarray, ends: np.ndarray, valid: np.ndarray, flow: np.ndarray) -> None:
    for hit in range(len(pixel)):
        at = pixel[hit]
        if valid[at]:
            flow[at, 0], flow[at, 1], _ = pixel_step(point_at(ends, 2 * hit), point_at(ends, 2 * hit + 1))


@kernel
def _fill_scene_flow(
    pixel: np.ndarray, ends: np.ndarray, valid: np.ndarray, columns: tuple[Point, ...], motion: np.ndarray
) -> None:
    for at in range(len(valid)):
        still = np.float32(0) if valid[at] else np.float32(np.nan)
        motion[3 * at] = motion[3 * at + 1] = motion[3 * at + 2] = still
    for hit in range(len(pixel)):
        if valid[pixel[hit]]:
            first = 3 * np.int64(pixel[hit])
            step = camera_step(point_at(ends, 2 * hit), point_at(ends, 2 * hit + 1), columns)
            motion[first], motion[first + 1], motion[first + 2] = step


@kernel
def _find_occluded(
    pixel: np.ndarray, ends: np.ndarray, valid: np.ndarray, depth: np.ndarray, other_depth: np.ndarray
) -> np.ndarray:
    height, width = depth.shape
    occluded = np.empty((height, width), np.bool_)
    for row in range(height):  # a static point stays on its pixel
        for column in range(width):
            seen = is_on_surface(np.float64(depth[row, column]), other_depth[row, column])
            occluded[row, column] = valid[row, column] & (not seen)
    flat_valid, flat_occluded = valid.reshape(-1), occluded.reshape(-1)
    for hit in range(len(pixel)):
        if flat_valid[pixel[hit]]:
            xz, yz, z = point_at(ends, 2 * hit + 1)
            x, y = np.float32(xz / z), np.float32(yz / z)  # as tracks are stored
            seen = is_in_picture(x, y, z, height, width) and is_on_surface(z, other_depth[int(y), int(x)])
            flat_occluded[pixel[hit]] = not seen
    return occluded


@kernel
def _half_step(start: Point, end: Point) -> tuple[np.uint16, np.uint16, bool]:
    """The float16 bits of the flow between two projected points, and whether it is valid."""
    u, v, valid = pixel_step(start, end)
    if valid:
        return half_bits(u), half_bits(v), True
    return np.uint16(0), np.uint16(0), False


@kernel
def half_bits(value: float) -> np.uint16:
    """A number that is not NaN as float16 bits, rounded to nearest even. numba has no float16 on the CPU."""
    size = np.float32(abs(value))
    if size < 2.0**-14:
        # Next to 0.5 a float32's last place is a subnormal float16's, so the addition does the rounding.
        bits = np.int64(np.float32(size + np.float32(0.5)).view(np.int32)) - 0x3F000000
    else:
        wide = np.int64(np.float32(size).view(np.int32))
        bits = min((wide - ((127 - 15) << 23) + 0xFFF + ((wide >> 13) & 1)) >> 13, np.int64(0x7C00))
    return np.uint16(bits | (value < 0) << 15)
