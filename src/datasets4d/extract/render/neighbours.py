"""Particles near surface points.

Space is cut into cubes as wide as the search's reach, and the cubes are hashed into a table. Unlike a grid over the
particles' bounds, that costs the same however far one of them has strayed. The points of a cube are handled together,
one to a vector lane, against the particles of the 27 cubes around it.
"""

import numpy as np

from datasets4d.formats.world.camera import Point, point_at
from datasets4d.runtime.formula import Number, Triple, formula
from datasets4d.runtime.jit import kernel

REACH = 3  # in standard deviations
LEAST_BUCKETS = 1 << 10
FARTHEST_CUBE = 1e18  # along an axis, so that it fits an int64

_LANES = 128  # the most points that are handled together
_NO_VALUES = np.empty((0, 3), np.float32)

Cube = tuple[int, int, int]


def nearest(points: np.ndarray, particles: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest particle and the distance to it: -1 and inf where none is within `reach`.

    `points` is (P, 3) float64 and `particles` is (N, 3) float32, both finite. The first of equally near ones is taken.
    """
    found = np.full((len(points), 2), [-1, np.inf])
    _search(points, particles, _NO_VALUES, reach, found)
    return found[:, 0].astype(np.int64), found[:, 1]


def gaussian_mean(points: np.ndarray, particles: np.ndarray, values: np.ndarray, sigma: float) -> np.ndarray:
    """At each point, the Gaussian-weighted mean of `values` (N, 3) float32 over the particles within `REACH` sigma.

    The result is (P, 3) float64, NaN where no particle is that near.
    """
    means = np.empty((len(points), 3))
    _search(points, particles, values, REACH * sigma, means)
    return means


@formula
def cubes_per_metre(reach: float) -> float:
    """Cubes are a little wider than the reach, so that rounding never puts a particle in reach two cubes away."""
    return 1 / max(1.0001 * reach, 1e-30)


@formula
def bucket(cube: Triple, buckets: int) -> Number:
    """A cube's place in a table whose size is a power of two.

    The multipliers are the R2 low-discrepancy sequence's. They keep the 27 cubes around any cube in 27 different
    buckets, so no particle counts twice, and the three along x in consecutive ones.
    """
    return (cube[0] + cube[1] * int(0.7548776662 * buckets) + cube[2] * int(0.5698402910 * buckets)) & (buckets - 1)


@kernel
def _cube(point: Point, scale: float) -> Cube:
    return _floor(point[0] * scale), _floor(point[1] * scale), _floor(point[2] * scale)


@kernel
def _floor(value: float) -> int:
    return int(np.floor(min(max(value, -FARTHEST_CUBE), FARTHEST_CUBE)))


@kernel
def _sort(points: np.ndarray, scale: float, buckets: int) -> tuple[np.ndarray, np.ndarray]:
    """The points' indices by bucket, and where each bucket starts among them."""
    keys, order = np.empty(len(points), np.uint32), np.empty(len(points), np.uint32)
    starts = np.zeros(buckets + 2, np.uint32)
    for index in range(len(points)):
        keys[index] = bucket(_cube(point_at(points, index), scale), buckets)
        starts[keys[index] + np.uint32(2)] += 1
    for key in range(buckets):
        starts[key + 2] += starts[key + 1]
    for index in range(len(points)):
        following = keys[index] + np.uint32(1)
        order[starts[following]] = index
        starts[following] += 1
    return order, starts


@kernel
def _search(points: np.ndarray, particles: np.ndarray, values: np.ndarray, reach: float, out: np.ndarray) -> None:
    """Fill `out` with the mean of `values`, or with the nearest particle when there are none."""
    scale, buckets = cubes_per_metre(reach), LEAST_BUCKETS
    while 2 * buckets < max(len(particles), len(points)):
        buckets *= 2
    sorted_particles, starts = _sort(particles, scale, buckets)
    order, _ = _sort(points, scale, buckets)
    near, sums, bests = np.empty(len(particles), np.uint32), np.empty(7 * _LANES, np.float32), np.empty(5 * _LANES)
    start = 0
    while start < len(order):
        low = high = point_at(points, order[start])
        cube, stop = _cube(low, scale), start + 1
        while stop < min(len(order), start + _LANES) and _cube(point_at(points, order[stop]), scale) == cube:
            x, y, z = point_at(points, order[stop])
            low = min(low[0], x), min(low[1], y), min(low[2], z)
            high = max(high[0], x), max(high[1], y), max(high[2], z)
            stop += 1
        count = 0
        for row in range(9):
            first = bucket((cube[0] - 1, cube[1] + row % 3 - 1, cube[2] + row // 3 - 1), buckets)
            wrapped = max(0, first + 3 - buckets)
            for begin, end in ((starts[first], starts[first + 3 - wrapped]), (starts[0], starts[wrapped])):
                for at in range(begin, end):
                    near[np.uint64(count)] = particle = sorted_particles[at]
                    count += _squared_distance_to_box(point_at(particles, particle), low, high) <= reach * reach
        if len(values):
            _average(points, order[start:stop], particles, near[:count], values, low, reach, sums, out)
        elif count:
            _closest(points, order[start:stop], particles, near[:count], reach, bests, out)
        start = stop


@kernel
def _squared_distance_to_box(point: Point, low: Point, high: Point) -> float:
    x, y, z = point
    x, y, z = x - min(max(x, low[0]), high[0]), y - min(max(y, low[1]), high[1]), z - min(max(z, low[2]), high[2])
    return x * x + y * y + z * z


@kernel
def _closest(
    points: np.ndarray,
    members: np.ndarray,
    particles: np.ndarray,
    near: np.ndarray,
    reach: float,
    lanes: np.ndarray,
    out: np.ndarray,
) -> None:
    """`lanes` is scratch space for rows of x, y, z, the least squared distance and its particle."""
    size = min(len(members), _LANES)
    for lane in range(size):
        lanes[lane], lanes[_LANES + lane], lanes[2 * _LANES + lane] = point_at(points, members[lane])
        lanes[3 * _LANES + lane], lanes[4 * _LANES + lane] = np.inf, -1
    for particle in near:
        x, y, z = point_at(particles, particle)
        for lane in range(size):
            squared = (lanes[lane] - x) ** 2 + (lanes[_LANES + lane] - y) ** 2 + (lanes[2 * _LANES + lane] - z) ** 2
            least, best = lanes[3 * _LANES + lane], lanes[4 * _LANES + lane]
            better = (squared < least) | ((squared == least) & (particle < best))
            lanes[3 * _LANES + lane] = min(squared, least)
            lanes[4 * _LANES + lane] = float(particle) if better else best
    for lane in range(size):
        if lanes[3 * _LANES + lane] <= reach * reach:
            out[members[lane], 0], out[members[lane], 1] = lanes[4 * _LANES + lane], np.sqrt(lanes[3 * _LANES + lane])


@kernel
def _average(
    points: np.ndarray,
    members: np.ndarray,
    particles: np.ndarray,
    near: np.ndarray,
    values: np.ndarray,
    origin: Point,
    reach: float,
    lanes: np.ndarray,
    out: np.ndarray,
) -> None:
    """`lanes` is scratch space for rows of x, y, z in sigmas from `origin`, three sums and the weight.

    Each sum runs in particle order within its lane, so its rounding is the same at any vector width.
    """
    scale = REACH / reach
    padded = min((len(members) + 7) & ~7, _LANES)  # so that the inner loop has no scalar remainder
    for row in range(7):
        for lane in range(padded):
            lanes[row * _LANES + lane] = 0
    for lane in range(len(members)):
        for axis in range(3):
            lanes[axis * _LANES + lane] = (points[members[lane], axis] - origin[axis]) * scale
    for particle in near:
        at = point_at(particles, particle)
        x, y = np.float32((at[0] - origin[0]) * scale), np.float32((at[1] - origin[1]) * scale)
        z = np.float32((at[2] - origin[2]) * scale)
        u, v, w = values[particle, 0], values[particle, 1], values[particle, 2]
        for lane in range(padded):
            dx, dy, dz = lanes[lane] - x, lanes[_LANES + lane] - y, lanes[2 * _LANES + lane] - z
            weight = _gaussian(dx * dx + dy * dy + dz * dz)
            lanes[3 * _LANES + lane] += weight * u
            lanes[4 * _LANES + lane] += weight * v
            lanes[5 * _LANES + lane] += weight * w
            lanes[6 * _LANES + lane] += weight
    for lane in range(len(members)):
        for axis in range(3):
            out[members[lane], axis] = lanes[(3 + axis) * _LANES + lane] / lanes[6 * _LANES + lane]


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
