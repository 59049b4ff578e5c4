"""Meshes, and several of them joined for a rasteriser."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from datasets4d.formats.world.camera import Camera, Point, point_at
from datasets4d.formats.world.mesh import Mesh
from datasets4d.runtime.jit import kernel

Triangle = tuple[Point, Point, Point]


class Rasteriser(Protocol):
    """Answers which triangle each pixel sees. It may be called from several threads at once."""

    name: str

    def __call__(self, projected: np.ndarray, faces: np.ndarray, height: int, width: int) -> np.ndarray:
        """The nearest of `faces` (T, 3) uint32 at each pixel centre, as (H, W) int32 with -1 on a miss.

        `projected` is (V, 3) float64. Both sides count, nothing nearer than `NEAR` does, and the later face wins a tie.
        """


class Scene:
    """Objects as one mesh, by rising id, so that the later triangle winning a tie is the higher id winning it."""

    def __init__(self, meshes: Mapping[int, Mesh], camera: Camera) -> None:
        self.ids = sorted(meshes)
        self.meshes = [meshes[id_] for id_ in self.ids]
        self.first_face = np.cumsum([0, *(len(mesh.faces) for mesh in self.meshes)])
        self.vertices = join_vertices(self.meshes)
        self.projected = camera.project(self.vertices)
        self.faces = np.empty((self.first_face[-1], 3), np.uint32)
        first_vertex = 0
        for mesh, first in zip(self.meshes, self.first_face):
            np.add(mesh.faces, np.uint32(first_vertex), out=self.faces[first : first + len(mesh.faces)])
            first_vertex += len(mesh.vertices)
        self.owner = np.repeat(np.array(self.ids, np.int32), np.diff(self.first_face))  # (T,) each face's object id


def join_vertices(meshes: list[Mesh]) -> np.ndarray:
    return np.concatenate([np.empty((0, 3), np.float32), *(mesh.vertices for mesh in meshes)])


@kernel
def corners(points: np.ndarray, faces: np.ndarray, face: int) -> Triangle:
    flat, first = faces.flat, 3 * np.int64(face)
    return point_at(points, flat[first]), point_at(points, flat[first + 1]), point_at(points, flat[first + 2])


@kernel
def edge_values(triangle: Triangle, x: float, y: float) -> Point:
    """Unnormalised perspective-correct barycentrics of the ray through (x, y): of one sign inside the triangle.

    Two triangles get exactly opposite values for an edge that they share, which is why no pixel falls between them.
    """
    a, b, c = triangle
    ax, ay = a[0] - x * a[2], a[1] - y * a[2]
    bx, by = b[0] - x * b[2], b[1] - y * b[2]
    cx, cy = c[0] - x * c[2], c[1] - y * c[2]
    return bx * cy - by * cx, cx * ay - cy * ax, ax * by - ay * bx


@kernel
def edge_lines(triangle: Triangle) -> tuple[Triangle, float]:
    """The coefficients of (x, y, 1) in each edge value, and the volume: depth is volume / the edge values' sum."""
    a, b, c = triangle
    lines = _cross(b, c), _cross(c, a), _cross(a, b)
    normal = _cross((b[0] - a[0], b[1] - a[1], b[2] - a[2]), (c[0] - a[0], c[1] - a[1], c[2] - a[2]))
    return lines, a[0] * normal[0] + a[1] * normal[1] + a[2] * normal[2]


@kernel
def outside_view(triangle: Triangle, near: float, height: int, width: int) -> bool:
    """Whether all three corners lie beyond one plane of the view frustum."""
    a, b, c = triangle
    return (
        max(a[2], b[2], c[2]) < near
        or max(a[0], b[0], c[0]) < 0
        or max(a[1], b[1], c[1]) < 0
        or min(a[0] - width * a[2], b[0] - width * b[2], c[0] - width * c[2]) > 0
        or min(a[1] - height * a[2], b[1] - height * b[2], c[1] - height * c[2]) > 0
    )


@kernel
def blend(triangle: Triangle, weights: Point) -> Point:
    a, b, c = triangle
    u, v, w = weights
    return u * a[0] + v * b[0] + w * c[0], u * a[1] + v * b[1] + w * c[1], u * a[2] + v * b[2] + w * c[2]


@kernel
def _cross(a: Point, b: Point) -> Point:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
