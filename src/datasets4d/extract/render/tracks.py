"""Point tracks: surface points, followed from the frame of their query onwards."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from datasets4d.extract.render.formulas import blend, is_in_picture, is_on_surface
from datasets4d.extract.render.particles import attach
from datasets4d.extract.render.queries import check_queries, on_mask, pixel_index, place_queries
from datasets4d.extract.render.surface import Hits, View, interpolate
from datasets4d.formats.world.camera import Camera
from datasets4d.formats.world.world import Frame, World


@dataclass(frozen=True)
class _OnFaces:
    """Queries that keep their face and barycentrics while their object keeps its topology."""

    id: int
    start: int  # the world's frame
    rows: np.ndarray
    face: np.ndarray
    weights: np.ndarray

    def locate(self, frame: Frame, world: World) -> np.ndarray | float:
        mesh = frame.mesh(self.id)
        if mesh is None or not frame.keeps_topology(self.id, self.start):
            return np.nan
        return interpolate(mesh.vertices, mesh.faces, self.face, self.weights, np.arange(len(self.face)))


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
    """The tracks of a world's queries, as they fill. They are NaN and hidden before their start and once lost."""

    queries: np.ndarray  # (Q, 3) float32 as (t, x, y), where t counts sampled frames
    xy: np.ndarray  # (Q, T, 2) float32, pixels
    xyz: np.ndarray  # (Q, T, 3) float32, metres in the camera's axes
    visible: np.ndarray  # (Q, T) bool
    on_mask: np.ndarray  # (Q,) bool: the query is on a dynamic object
    step: int | None = None  # of the benchmark's lattice, where the queries are the benchmark's

    def __init__(self, world: World, queries: np.ndarray | None) -> None:
        """Without `queries`, the benchmark's are placed when frame 0 has been seen."""
        self._world, self._given = world, queries is not None
        self._anchors: list[_OnFaces | _OnParticles] = []
        self._allocate(np.empty((0, 3), np.float32) if queries is None else check_queries(queries, world.samples))

    def _allocate(self, queries: np.ndarray) -> None:
        shape = len(queries), self._world.samples
        self.queries, self.on_mask, self.visible = queries, np.zeros(len(queries), bool), np.zeros(shape, bool)
        self.xy, self.xyz = np.full((*shape, 2), np.nan, np.float32), np.full((*shape, 3), np.nan, np.float32)

    def any_start_on(self, sample: int) -> bool:
        return bool((self.queries[:, 0] == sample).any()) if self._given else sample == 0

    def start(self, frame: Frame, following: Frame, view: View) -> None:
        """Tie a frame's queries to what they see. `following` is the next frame, sampled or not, or the last."""
        mask = view.dynamic_mask()
        if not self._given:
            lattice, self.step = place_queries(mask)
            self._allocate(np.insert(lattice, 0, 0, axis=1))
        rows = np.flatnonzero(self.queries[:, 0] == frame.index // self._world.stride)
        xy = self.queries[rows, 1:]
        self.on_mask[rows] = on_mask(mask, xy)

        pixel = pixel_index(np.rint(xy), mask.shape)
        dynamic = mask.ravel()[pixel]
        static = view.backdrop.covered.ravel()[pixel] & ~dynamic
        self._anchors += self._anchor(view.hits, rows[dynamic], pixel[dynamic], frame.index, following)
        self._anchors += self._anchor(view.backdrop.hits, rows[static], pixel[static], frame.index, following)

    def _anchor(
        self, hits: Hits, rows: np.ndarray, pixel: np.ndarray, start: int, following: Frame
    ) -> Iterator[_OnFaces | _OnParticles]:
        found = np.searchsorted(hits.pixel, pixel.astype(np.uint32))
        for id_, first_face in zip(hits.scene.ids, hits.scene.first_face):
            own = hits.owner[found] == id_
            if not own.any():
                continue
            which = found[own]
            if following.keeps_topology(id_, start):
                yield _OnFaces(id_, start, rows[own], hits.face[which] - np.uint32(first_face), hits.weights[which])
                continue
            starts, particles = hits.points(which), self._world.particles(id_, start)
            particle = attach(starts, hits.points(np.flatnonzero(hits.owner == id_)), particles)
            if (held := particle >= 0).any():
                yield _OnParticles(id_, rows[own][held], particle[held], starts[held] - particles[particle[held]])

    def locate(self, frame: Frame) -> np.ndarray:
        """The world position (Q, 3) of each query, or NaN. Frames must come in order."""
        points = np.full((len(self.queries), 3), np.nan)
        for anchor in self._anchors:
            points[anchor.rows] = anchor.locate(frame, self._world)
        return points

    def record(self, sample: int, points: np.ndarray, depth: np.ndarray) -> None:
        """Store one sampled frame. Different frames may be recorded from different threads."""
        self.xy[:, sample], self.xyz[:, sample], self.visible[:, sample] = _observe(points, depth, self._world.camera)


def _observe(points: np.ndarray, depth: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    projected = camera.project(points)
    z = projected[:, 2]
    with np.errstate(all="ignore"):
        xy = (projected[:, :2] / z[:, None]).astype(np.float32)
        xyz = np.stack(blend(camera.camera_from_projected, projected.T), axis=1).astype(np.float32)
    visible = is_in_picture(xy[:, 0], xy[:, 1], z, camera.height, camera.width)
    surface = depth.ravel()[pixel_index(xy[visible], depth.shape)]
    visible[visible] = is_on_surface(z[visible], surface)
    return xy, xyz, visible
