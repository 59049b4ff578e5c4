"""Meshes, and several of them joined for a rasteriser."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from datasets4d.extract.render.formulas import Triangle
from datasets4d.formats.world.camera import Camera, point_at
from datasets4d.formats.world.mesh import Mesh
from datasets4d.runtime.jit import kernel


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
