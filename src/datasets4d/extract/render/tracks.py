"""Point tracks: surface points of frame 0, followed through the world."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from datasets4d.extract.render.particles import attach
from datasets4d.extract.render.queries import on_mask, pixel_index, place_queries
from datasets4d.extract.render.surface import Hits, View, interpolate
from datasets4d.formats.world.camera import NEAR, Camera
from datasets4d.formats.world.world import Frame, World


@dataclass(frozen=True)
class _OnFaces:
    """Queries that keep their face and barycentrics while their object keeps its topology."""

    id: int
    rows: np.ndarray
    face: np.ndarray
    weights: np.ndarray

    def locate(self, frame: Frame, world: World) -> np.ndarray | float:
        mesh = frame.mesh(self.id)
        if mesh is None or self.id not in frame.unbroken:
            return np.nan
        return interpolate(mesh.vertices, mesh.faces, self.face, self.weights)


@dataclass(frozen=True)
class _OnParticles:
    """Queries that keep their offset from one particle each."""

    id: int
    rows: np.ndarray
    particle: np.ndarray
    offset: np.ndarray

    def locate(self, frame: Frame, world: World) -> np.ndarray | float:
        points = world.particles(self.id, frame.index)[self.particle] + self.offset
        self.offset[~np.isfinite(points).all(axis=1)] = np.nan  # a slot that is filled again holds another particle
        return points


class Tracks:
    """The queries of a world, and the arrays of `tracks.npz` as they fill."""

    def __init__(self, world: World, view: View, unbroken: frozenset[int]) -> None:
        """`view` is frame 0's, and `unbroken` the objects that still have its topology on frame 1."""
        self._world = world
        mask = np.zeros(view.depth.shape, bool)
        mask.ravel()[view.hits.pixel] = True
        self._queries, self._step = place_queries(mask)
        self._on_mask = on_mask(mask, self._queries)
        self._xy = np.empty((len(self._queries), world.samples, 2), np.float32)
        self._visible = np.empty(self._xy.shape[:2], bool)

        pixel = pixel_index(np.rint(self._queries), mask.shape)
        dynamic = mask.ravel()[pixel]
        static = view.backdrop.covered.ravel()[pixel] & ~dynamic
        self._anchors = [
            *self._anchor(view.hits, np.flatnonzero(dynamic), pixel[dynamic], unbroken),
            *self._anchor(view.backdrop.hits, np.flatnonzero(static), pixel[static], unbroken),
        ]

    def _anchor(
        self, hits: Hits, rows: np.ndarray, pixel: np.ndarray, unbroken: frozenset[int]
    ) -> Iterator[_OnFaces | _OnParticles]:
        found = np.searchsorted(hits.pixel, pixel.astype(np.uint32))
        for id_, first_face in zip(hits.scene.ids, hits.scene.first_face):
            own = hits.owner[found] == id_
            if not own.any():
                continue
            which = found[own]
            if id_ in unbroken:
                yield _OnFaces(id_, rows[own], hits.face[which] - np.uint32(first_face), hits.weights[which])
                continue
            starts, particles = hits.points(which), self._world.particles(id_, 0)
            particle = attach(starts, hits.points(np.flatnonzero(hits.owner == id_)), particles)
            if (held := particle >= 0).any():
                yield _OnParticles(id_, rows[own][held], particle[held], starts[held] - particles[particle[held]])

    def locate(self, frame: Frame) -> np.ndarray:
        """The world position (Q, 3) of each query, NaN once it is lost. Frames must come in order."""
        points = np.full((len(self._queries), 3), np.nan)
        for anchor in self._anchors:
            points[anchor.rows] = anchor.locate(frame, self._world)
        return points

    def record(self, sample: int, points: np.ndarray, depth: np.ndarray) -> None:
        """Store one sampled frame. Different frames may be recorded from different threads."""
        self._xy[:, sample], self._visible[:, sample] = _observe(points, depth, self._world.camera)

    def arrays(self) -> dict[str, np.ndarray]:
        camera = self._world.camera
        return {
            "tracks": self._xy,
            "visible": self._visible,
            "queries": np.insert(self._queries, 0, 0, axis=1),
            "on_mask": self._on_mask,
            "shape": np.array([self._world.samples, camera.height, camera.width], np.int64),
            "step": np.array(self._step, np.int64),
            "stride": np.array(self._world.stride, np.int64),
            "model": np.array("ground_truth"),
        }


def _observe(points: np.ndarray, depth: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    projected = camera.project(points)
    z = projected[:, 2]
    with np.errstate(all="ignore"):
        xy = (projected[:, :2] / z[:, None]).astype(np.float32)
    x, y = xy.T
    visible = (x >= 0) & (x < camera.width) & (y >= 0) & (y < camera.height) & (z > NEAR)
    z, surface = z[visible], depth.ravel()[pixel_index(xy[visible], depth.shape)]
    visible[visible] = np.abs(z - surface) <= np.maximum(0.01 * z, 0.01)
    return xy, visible
