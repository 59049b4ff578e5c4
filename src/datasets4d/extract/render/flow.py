"""Optical flow from one sampled frame to the next."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from datasets4d.extract.render.particles import carry
from datasets4d.extract.render.scene import blend, corners, join_vertices
from datasets4d.extract.render.surface import View
from datasets4d.formats.world.camera import Camera, Point, point_at
from datasets4d.formats.world.mesh import Mesh
from datasets4d.formats.world.world import Frame, World
from datasets4d.runtime.jit import kernel


@dataclass(frozen=True)
class Motion:
    """Where dynamic objects go, by id. One that is in neither mapping is gone, and its flow is invalid."""

    meshes: Mapping[int, Mesh]  # the later mesh of those that keep their topology
    particles: Mapping[int, tuple[np.ndarray, np.ndarray]]  # (N, 3) on both frames, for those that do not


def find_motion(world: World, now: Frame, later: Frame) -> Motion:
    lasting = [id_ for id_ in now.dynamic if id_ in later.dynamic]
    meshes = {id_: later.dynamic[id_] for id_ in lasting if later.dynamic[id_].has_topology_of(now.dynamic[id_])}
    # Materials only read forwards and objects share them, so every earlier position is taken before any later one.
    before = {id_: world.particles(id_, now.index) for id_ in lasting if id_ not in meshes}
    return Motion(meshes, {id_: (before[id_], world.particles(id_, later.index)) for id_ in before})


def compute_flow(view: View, motion: Motion, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """Flow (H, W, 2) float16 in pixels, and where it is valid (H, W)."""
    hits, scene = view.hits, view.hits.scene
    flow, valid = np.zeros((*view.depth.shape, 2), np.float16), view.backdrop.covered.copy()
    out = flow.view(np.uint16).reshape(-1, 2), valid.reshape(-1)

    later = camera.project(join_vertices([motion.meshes.get(*pair) for pair in zip(scene.ids, scene.meshes)]))
    follows = np.repeat(np.array([id_ in motion.meshes for id_ in scene.ids], bool), np.diff(scene.first_face))
    _follow_faces(hits.pixel, hits.face, hits.weights, scene.faces, follows, scene.projected, later, *out)

    for id_, particles in motion.particles.items():
        if len(which := np.flatnonzero(hits.owner == id_)):
            points = hits.points(which)
            moved = points + carry(points, *particles)
            _follow_points(hits.pixel[which], camera.project(points), camera.project(moved), *out)
    return flow, valid


@kernel
def _follow_faces(
    pixel: np.ndarray,
    face: np.ndarray,
    weights: np.ndarray,
    faces: np.ndarray,
    follows: np.ndarray,
    now: np.ndarray,
    later: np.ndarray,
    flow: np.ndarray,
    valid: np.ndarray,
) -> None:
    for hit in range(len(pixel)):
        at = pixel[hit]
        if follows[face[hit]]:
            here = point_at(weights, hit)
            start, end = blend(corners(now, faces, face[hit]), here), blend(corners(later, faces, face[hit]), here)
            flow[at, 0], flow[at, 1], valid[at] = _step(start, end)
        else:
            valid[at] = False


@kernel
def _follow_points(pixel: np.ndarray, now: np.ndarray, later: np.ndarray, flow: np.ndarray, valid: np.ndarray) -> None:
    for hit in range(len(pixel)):
        at = pixel[hit]
        flow[at, 0], flow[at, 1], valid[at] = _step(point_at(now, hit), point_at(later, hit))


@kernel
def _step(start: Point, end: Point) -> tuple[np.uint16, np.uint16, bool]:
    """The float16 bits of the flow between two projected points, and whether it is valid."""
    before, after = 1 / start[2], 1 / end[2]
    u, v = end[0] * after - start[0] * before, end[1] * after - start[1] * before
    if start[2] > 0 and end[2] > 0 and np.isfinite(u + v):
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
