"""The CPU rasteriser: an exact z-buffer."""

import numpy as np

from datasets4d.extract.render.formulas import Triangle, edge_lines, edge_values, outside_view
from datasets4d.extract.render.scene import corners
from datasets4d.formats.world.camera import NEAR
from datasets4d.runtime.jit import kernel

_SLACK = 1e-6  # pixels: bounds only narrow the search, and must never decide a pixel that lies on an edge
_WIDE = 12  # columns from which solving for a row's span is cheaper than testing the whole bounding box


class ZBuffer:
    name = "cpu"

    def __call__(self, projected: np.ndarray, faces: np.ndarray, height: int, width: int) -> np.ndarray:
        seen = np.full((height, width), -1, np.int32)
        _draw(projected, faces, seen, np.empty((height, width), np.float32))
        return seen


@kernel
def _draw(projected: np.ndarray, faces: np.ndarray, seen: np.ndarray, depth: np.ndarray) -> None:
    height, width = seen.shape
    reach = _pixel_reach(projected, height, width)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        left, right = min(reach[a, 0], reach[b, 0], reach[c, 0]), max(reach[a, 1], reach[b, 1], reach[c, 1])
        top, bottom = min(reach[a, 2], reach[b, 2], reach[c, 2]), max(reach[a, 3], reach[b, 3], reach[c, 3])
        if left >= right or top >= bottom:
            continue
        triangle = corners(projected, faces, face)
        wide = right - left >= _WIDE
        if wide and outside_view(triangle, height, width):
            continue
        for row in range(np.uint32(top), np.uint32(bottom)):
            y = row + 0.5
            start, stop = _span(triangle, y, left, right) if wide else (left, right)
            for column in range(np.uint32(start), np.uint32(stop)):
                u, v, w = edge_values(triangle, column + 0.5, y)
                if (min(u, v, w) >= 0) | (max(u, v, w) <= 0):
                    z = (u * triangle[0][2] + v * triangle[1][2] + w * triangle[2][2]) / (u + v + w)
                    # Depths compare as they are stored, so coplanar triangles tie whatever their corners.
                    if z >= NEAR and (seen[row, column] < 0 or np.float32(z) <= depth[row, column]):
                        seen[row, column], depth[row, column] = face, z


@kernel
def _pixel_reach(projected: np.ndarray, height: int, width: int) -> np.ndarray:
    """Per vertex (left, right, top, bottom), whose extremes over a triangle are its half-open range of pixels."""
    reach = np.empty((len(projected), 4), np.int32)
    for vertex in range(len(projected)):
        z = projected[vertex, 2]
        for axis, size in enumerate((width, height)):
            first, stop = 0, size  # an edge that leaves through the near plane can cross the whole image
            if z >= NEAR:
                at = projected[vertex, axis] / z - 0.5
                first, stop = _clamp(np.ceil(at - _SLACK), 0, size), _clamp(np.floor(at + _SLACK) + 1, 0, size)
            reach[vertex, 2 * axis], reach[vertex, 2 * axis + 1] = first, stop
    return reach


@kernel
def _span(triangle: Triangle, y: float, left: int, right: int) -> tuple[int, int]:
    """The columns of a row outside which some edge value certainly has the wrong sign."""
    lines, volume = edge_lines(triangle)
    side = 1.0 if volume > 0 else -1.0
    start, stop = left, right
    for line in lines:
        slope = side * line[0]
        offset = side * (line[1] * y + line[2]) + _SLACK * abs(line[1])
        if slope > 0:
            start = _clamp(-offset / slope - 1, start, stop)
        elif slope < 0:
            stop = _clamp(-offset / slope + 2, start, stop)
    return start, stop


@kernel
def _clamp(value: float, low: int, high: int) -> int:
    """`value` as an index from `low` to `high`, even when it is infinite or NaN."""
    return high if value >= high else int(value) if value > low else low
