"""Particles near surface points.

No index of the particles is built. The points are halved again and again, and each half keeps only the particles
within reach of its bounding box. Particles deep inside a body drop out after a few steps, and a stray one at any
distance costs nothing, where it would stretch a uniform grid.
"""

import numpy as np

from datasets4d.extract.camera import Point, point_at
from datasets4d.jit import kernel

REACH = 3  # in standard deviations

_LEAF = 64  # points that share one list of particles
_LEAF_SPAN = 16  # in reaches: keeps a leaf's own coordinates small enough for float32
_LANES = 32  # a leaf is padded to a multiple of this, so that its loops have no scalar remainder
_NO_VALUES = np.empty((0, 3), np.float32)


def nearest(points: np.ndarray, particles: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest particle and the distance to it: -1 and inf where none is within `reach`.

    `points` is (P, 3) float64 and `particles` is (N, 3) float32, both finite. The first of equally near ones is taken.
    """
    found = np.full((len(points), 3), [-1, np.inf, 0])
    _search(points, particles, _NO_VALUES, reach, found)
    return found[:, 0].astype(np.int64), found[:, 1]


def gaussian_mean(points: np.ndarray, particles: np.ndarray, values: np.ndarray, sigma: float) -> np.ndarray:
    """At each point, the Gaussian-weighted mean of `values` (N, 3) float32 over the particles within `REACH` sigma.

    The result is (P, 3) float64, NaN where no particle is that near.
    """
    means = np.full((len(points), 3), np.nan)
    _search(points, particles, values, REACH * sigma, means)
    return means


@kernel
def _search(points: np.ndarray, particles: np.ndarray, values: np.ndarray, reach: float, out: np.ndarray) -> None:
    """Walk the halves. A leaf averages `values`, or finds the nearest particle when there are none."""
    order, near = np.arange(len(points)).astype(np.uint32), np.arange(len(particles)).astype(np.uint32)
    pending = [(0, len(points), len(particles))]
    while pending:
        start, stop, count = pending.pop()
        members = order[start:stop]
        low, high = _bounds(points, members)
        # The parent's particles are only permuted, so the other half still finds them all in near[:count].
        count = _bring_forward(particles, near[:count], low, high, reach)
        if count == 0 or start == stop:
            continue
        extents = high[0] - low[0], high[1] - low[1], high[2] - low[2]
        axis = 0 if extents[0] == max(extents) else 1 if extents[1] == max(extents) else 2
        if len(members) > _LEAF or (len(members) > 1 and extents[axis] > _LEAF_SPAN * reach):
            middle = start + _split(points, members, axis, (low[axis] + high[axis]) / 2)
            pending.append((middle, stop, count))
            pending.append((start, middle, count))
        elif len(values):
            _average(points, members, particles, near[:count], values, low, reach, out)
        else:
            _closest(points, members, particles, near[:count], reach, out)


@kernel
def _bounds(points: np.ndarray, members: np.ndarray) -> tuple[Point, Point]:
    low, high = (np.inf, np.inf, np.inf), (-np.inf, -np.inf, -np.inf)
    for index in range(len(members)):
        x, y, z = point_at(points, members[index])
        low = min(low[0], x), min(low[1], y), min(low[2], z)
        high = max(high[0], x), max(high[1], y), max(high[2], z)
    return low, high


@kernel
def _bring_forward(particles: np.ndarray, near: np.ndarray, low: Point, high: Point, reach: float) -> int:
    """Move the particles within reach of a box to the front of `near`, and count them."""
    kept = np.uint64(0)
    for index in range(len(near)):
        particle = near[index]
        x, y, z = point_at(particles, particle)
        x, y, z = x - min(max(x, low[0]), high[0]), y - min(max(y, low[1]), high[1]), z - min(max(z, low[2]), high[2])
        near[index], near[kept] = near[kept], particle  # always swapping avoids an unpredictable branch
        kept += np.uint64(x * x + y * y + z * z <= reach * reach)
    return np.int64(kept)


@kernel
def _split(points: np.ndarray, members: np.ndarray, axis: int, at: float) -> int:
    """Move the points below `at` to the front of `members`, and give a cut that leaves neither side empty."""
    below, column = np.uint64(0), np.uint64(axis)
    for index in range(len(members)):
        point = members[index]
        members[index], members[below] = members[below], point
        below += np.uint64(points[point, column] < at)
    return np.int64(below) if 0 < below < len(members) else len(members) // 2


@kernel
def _closest(
    points: np.ndarray, members: np.ndarray, particles: np.ndarray, near: np.ndarray, reach: float, out: np.ndarray
) -> None:
    size = len(members)
    xs, ys, zs = points[members, 0], points[members, 1], points[members, 2]
    least, best = np.full(size, np.inf), np.full(size, -1.0)
    for particle in near:
        x, y, z = point_at(particles, particle)
        for lane in range(size):
            squared = (xs[lane] - x) ** 2 + (ys[lane] - y) ** 2 + (zs[lane] - z) ** 2
            better = (squared < least[lane]) | ((squared == least[lane]) & (particle < best[lane]))
            least[lane], best[lane] = min(squared, least[lane]), np.float64(particle) if better else best[lane]
    for lane in range(size):
        if least[lane] <= reach * reach:
            out[members[lane], 0], out[members[lane], 1] = best[lane], np.sqrt(least[lane])


@kernel
def _average(
    points: np.ndarray,
    members: np.ndarray,
    particles: np.ndarray,
    near: np.ndarray,
    values: np.ndarray,
    origin: Point,
    reach: float,
    out: np.ndarray,
) -> None:
    # One point to a vector lane: each sum runs in particle order, so its rounding is the same at any vector width.
    lanes = np.zeros(7 * _LEAF, np.float32)  # three coordinates, three sums and the weight, at constant offsets
    scale = REACH / reach
    for lane in range(len(members)):
        for axis in range(3):
            lanes[axis * _LEAF + lane] = (points[members[lane], axis] - origin[axis]) * scale
    padded = -(-len(members) // _LANES) * _LANES
    for particle in near:
        at = point_at(particles, particle)
        x, y = np.float32((at[0] - origin[0]) * scale), np.float32((at[1] - origin[1]) * scale)
        z = np.float32((at[2] - origin[2]) * scale)
        u, v, w = values[particle, 0], values[particle, 1], values[particle, 2]
        for lane in range(min(padded, _LEAF)):
            dx, dy, dz = lanes[lane] - x, lanes[_LEAF + lane] - y, lanes[2 * _LEAF + lane] - z
            weight = _gaussian(dx * dx + dy * dy + dz * dz)
            lanes[3 * _LEAF + lane] += weight * u
            lanes[4 * _LEAF + lane] += weight * v
            lanes[5 * _LEAF + lane] += weight * w
            lanes[6 * _LEAF + lane] += weight
    for lane in range(len(members)):
        for axis in range(3):
            out[members[lane], axis] = lanes[(3 + axis) * _LEAF + lane] / lanes[6 * _LEAF + lane]


# exp(-s / 8) for s from 0 to 9, highest power first. Its fourth power is the Gaussian, to 5 parts in a million.
_SERIES = tuple(
    np.polynomial.Chebyshev.interpolate(lambda s: np.exp(-s / 8), 5, (0, REACH**2))
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .astype(np.float32)
)


@kernel
def _gaussian(squared: np.float32) -> np.float32:
    """exp(-squared / 2) within reach and 0 beyond, as a polynomial because a call to exp does not vectorise."""
    a, b, c, d, e, f = _SERIES
    root = ((((a * squared + b) * squared + c) * squared + d) * squared + e) * squared + f
    root *= root
    return root * root if squared <= np.float32(REACH**2) else np.float32(0)
