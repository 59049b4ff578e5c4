"""From the triangle that each pixel sees to depth and surface points."""

from dataclasses import dataclass

import numpy as np

from datasets4d.extract.render.formulas import blend, is_in_front, weights_at
from datasets4d.extract.render.scene import Rasteriser, Scene, corners
from datasets4d.formats.world.camera import Camera, point_at
from datasets4d.runtime.jit import kernel


@dataclass(frozen=True)
class Hits:
    """The visible points of a scene, in row order."""

    scene: Scene
    pixel: np.ndarray  # (N,) uint32, row * W + column
    face: np.ndarray  # (N,) uint32, into scene.faces
    owner: np.ndarray  # (N,) int32, the object id
    weights: np.ndarray  # (N, 3) float64, barycentrics

    def points(self, which: np.ndarray) -> np.ndarray:
        """The world positions (M, 3) of the hits with these indices."""
        return interpolate(self.scene.vertices, self.scene.faces, self.face, self.weights, which)


@dataclass(frozen=True)
class Backdrop:
    """The static objects alone. It serves every frame until one of them comes or goes."""

    hits: Hits
    depth: np.ndarray  # (H, W) float32, inf on a miss
    owner: np.ndarray  # (H, W) int32, 0 on a miss
    covered: np.ndarray  # (H, W) bool


@dataclass(frozen=True)
class View:
    """One frame: the dynamic objects where they are in front of the backdrop."""

    backdrop: Backdrop
    hits: Hits
    depth: np.ndarray  # (H, W) float32, inf on a miss

    def dynamic_mask(self) -> np.ndarray:
        """(H, W) bool: the pixels that see a dynamic object."""
        mask = np.zeros(self.depth.shape, bool)
        mask.ravel()[self.hits.pixel] = True
        return mask


def see_backdrop(scene: Scene, camera: Camera, rasteriser: Rasteriser) -> Backdrop:
    depth = np.full((camera.height, camera.width), np.inf, np.float32)
    owner = np.zeros(depth.shape, np.int32)
    hits = _draw_over(depth, owner, scene, rasteriser)
    owner.ravel()[hits.pixel] = hits.owner
    return Backdrop(hits, depth, owner, owner > 0)


def see(scene: Scene, backdrop: Backdrop, rasteriser: Rasteriser) -> View:
    depth = backdrop.depth.copy()
    return View(backdrop, _draw_over(depth, backdrop.owner, scene, rasteriser), depth)


def _draw_over(depth: np.ndarray, behind: np.ndarray, scene: Scene, rasteriser: Rasteriser) -> Hits:
    """Update `depth`, whose pixels show the objects `behind`, and give the points of `scene` that won."""
    seen = rasteriser(scene.projected, scene.faces, *depth.shape)
    return Hits(scene, *_resolve(seen, scene.projected, scene.faces, scene.owner, behind, depth))


@kernel
def _resolve(
    seen: np.ndarray,
    projected: np.ndarray,
    faces: np.ndarray,
    owners: np.ndarray,
    behind: np.ndarray,
    depth: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    height, width = seen.shape
    spans, most = _covered_spans(seen)
    pixel, face = np.empty(most, np.uint32), np.empty(most, np.uint32)
    owner, weights = np.empty(most, np.int32), np.empty((most, 3))
    count = np.uint64(0)
    for row in range(height):
        for column in range(spans[row, 0], spans[row, 1]):
            if seen[row, column] < 0:
                continue
            found = np.uint32(seen[row, column])
            triangle = corners(projected, faces, found)
            here = weights_at(triangle, column + 0.5, row + 0.5)
            z = np.float32(blend(triangle, here)[2])
            if is_in_front(z, owners[found], depth[row, column], behind[row, column]):
                depth[row, column] = z
                pixel[count], face[count], owner[count] = row * width + column, found, owners[found]
                weights[count, 0], weights[count, 1], weights[count, 2] = here
                count += np.uint64(1)
    return pixel[:count], face[:count], owner[:count], weights[:count]


@kernel
def _covered_spans(seen: np.ndarray) -> tuple[np.ndarray, int]:
    """For each row, the columns (start, stop) outside which it has no hit, and the number of all hits."""
    height, width = seen.shape
    spans, hits = np.empty((height, 2), np.uint32), 0
    for row in range(height):
        start, stop, count = np.int32(width), np.int32(0), np.int32(0)
        for column in range(width):
            is_hit = seen[row, column] >= 0
            start = min(start, np.int32(column) if is_hit else np.int32(width))
            stop = max(stop, np.int32(column + 1) if is_hit else np.int32(0))
            count = np.int32(count + is_hit)
        spans[row, 0], spans[row, 1] = start, stop
        hits += int(count)
    return spans, hits


@kernel
def interpolate(
    vertices: np.ndarray, faces: np.ndarray, face: np.ndarray, weights: np.ndarray, which: np.ndarray
) -> np.ndarray:
    """The points (M, 3) float64 with barycentrics `weights` on the faces `face` of a mesh, for the rows `which`."""
    points = np.empty((len(which), 3))
    for index in range(len(which)):
        row = np.uint64(which[index])
        point = blend(corners(vertices, faces, face[row]), point_at(weights, row))
        points[index, 0], points[index, 1], points[index, 2] = point
    return points
