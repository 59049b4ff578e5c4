"""The geometry that both devices share.

Each function is plain arithmetic without branches. A numba kernel calls it with numbers, and the CUDA path with
tensors that hold one number for each pixel or face. A point is three of those; see `formats.world.camera` for
projected points.
"""

import math
from typing import Any

from datasets4d.formats.world.camera import NEAR
from datasets4d.runtime.formula import Number, Triple, formula

Triangle = Any  # three points


@formula
def edge_values(triangle: Triangle, x: Number, y: Number) -> Triple:
    """Unnormalised perspective-correct barycentrics of the ray through (x, y): of one sign inside the triangle.

    Two triangles get exactly opposite values for an edge that they share, which is why no pixel falls between them.
    """
    a, b, c = triangle
    ax, ay = a[0] - x * a[2], a[1] - y * a[2]
    bx, by = b[0] - x * b[2], b[1] - y * b[2]
    cx, cy = c[0] - x * c[2], c[1] - y * c[2]
    return bx * cy - by * cx, cx * ay - cy * ax, ax * by - ay * bx


@formula
def weights_at(triangle: Triangle, x: Number, y: Number) -> Triple:
    """Barycentrics at (x, y), kept on the triangle: a rasteriser that snaps vertices reports pixels just off it."""
    u, v, w = edge_values(triangle, x, y)
    side = 1.0 - 2.0 * (u + v + w < 0)
    u, v, w = _positive_part(side * u), _positive_part(side * v), _positive_part(side * w)
    edge_on = u + v + w == 0  # such a triangle is seen at its centre
    u, v, w = u + edge_on, v + edge_on, w + edge_on
    scale = 1 / (u + v + w)
    return u * scale, v * scale, w * scale


@formula
def blend(triangle: Triangle, weights: Triple) -> Triple:
    """The point with these barycentrics."""
    a, b, c = triangle
    u, v, w = weights
    return u * a[0] + v * b[0] + w * c[0], u * a[1] + v * b[1] + w * c[1], u * a[2] + v * b[2] + w * c[2]


@formula
def edge_lines(triangle: Triangle) -> tuple[Triangle, Number]:
    """The coefficients of (x, y, 1) in each edge value, and the volume: depth is volume / the edge values' sum."""
    a, b, c = triangle
    lines = _cross(b, c), _cross(c, a), _cross(a, b)
    normal = _cross(difference(b, a), difference(c, a))
    return lines, a[0] * normal[0] + a[1] * normal[1] + a[2] * normal[2]


@formula
def outside_view(triangle: Triangle, height: int, width: int) -> Number:
    """Whether all three corners lie beyond one plane of the view frustum."""
    a, b, c = triangle
    return (
        ((a[2] < NEAR) & (b[2] < NEAR) & (c[2] < NEAR))
        | ((a[0] < 0) & (b[0] < 0) & (c[0] < 0))
        | ((a[1] < 0) & (b[1] < 0) & (c[1] < 0))
        | ((a[0] > width * a[2]) & (b[0] > width * b[2]) & (c[0] > width * c[2]))
        | ((a[1] > height * a[2]) & (b[1] > height * b[2]) & (c[1] > height * c[2]))
    )


@formula
def is_in_front(z: Number, owner: Number, other_z: Number, other_owner: Number) -> Number:
    """The depth test between two objects: on equal depth the higher id wins."""
    return (z < other_z) | ((z == other_z) & (owner > other_owner))


@formula
def pixel_step(start: Triple, end: Triple) -> tuple[Number, Number, Number]:
    """The flow (u, v) between two projected points, and whether it is valid."""
    before, after = 1 / start[2], 1 / end[2]
    u, v = end[0] * after - start[0] * before, end[1] * after - start[1] * before
    return u, v, (start[2] > 0) & (end[2] > 0) & (abs(u + v) < math.inf)


@formula
def camera_step(start: Triple, end: Triple, camera_from_projected: Triangle) -> Triple:
    """The motion between two projected points, in metres in the camera's axes. The matrix is given by columns."""
    return blend(camera_from_projected, difference(end, start))


@formula
def is_in_picture(x: Number, y: Number, z: Number, height: int, width: int) -> Number:
    """Whether a point at the pixel coordinates (x, y) and the depth z is in view."""
    return (x >= 0) & (x < width) & (y >= 0) & (y < height) & (z > NEAR)


@formula
def is_on_surface(z: Number, surface_z: Number) -> Number:
    """The benchmark's test that a point is the one that its pixel sees: within 1% of its depth, or 1 cm."""
    gap = abs(z - surface_z)
    return (gap <= 0.01 * z) | (gap <= 0.01)


@formula
def difference(a: Triple, b: Triple) -> Triple:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@formula
def _cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@formula
def _positive_part(value: Number) -> Number:
    return (value + abs(value)) * 0.5
