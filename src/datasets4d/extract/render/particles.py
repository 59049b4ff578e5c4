"""How particles carry a surface that has no lasting topology."""

from typing import Any

import numpy as np

from datasets4d.extract.render.neighbours import REACH, gaussian_mean, nearest
from datasets4d.formats.world.camera import point_at
from datasets4d.runtime.jit import kernel

PROBES = 4096  # the most visible points that measure the distance from a surface to its particles
SCOUTS = 16  # the points that give a first guess of that distance
LEAST_SPACING = 1e-9  # metres


def carry(points: np.ndarray, now: np.ndarray, later: np.ndarray) -> np.ndarray:
    """The displacement (P, 3) of an object's visible points (P, 3), NaN where no particle carries one.

    `now` and `later` are its particles (N, 3) float32 on the two frames, NaN where they are not alive.
    """
    particles, moves = _alive_on_both(now, later)
    if len(particles) < 2:
        return np.full(points.shape, np.nan)
    distances = _lower_distances(spread(points, PROBES), particles)
    spacing = max(distances[(len(distances) - 1) // 2], LEAST_SPACING)
    group, centres = _group(points, spacing / 4)
    return _rows(gaussian_mean(centres, particles, moves, spacing), group)


def attach(starts: np.ndarray, points: np.ndarray, particles: np.ndarray) -> np.ndarray:
    """The particle that each of `starts` (Q, 3) follows, or -1. `points` are all the object's visible points."""
    alive = np.flatnonzero(np.isfinite(particles).all(axis=1))
    if not len(alive):
        return np.full(len(starts), -1)
    if len(points) > PROBES:
        points = points[np.random.default_rng(0).choice(len(points), PROBES, replace=False)]
    distances = _lower_distances(points, particles[alive])
    median = (distances[(len(points) - 1) // 2] + distances[len(points) // 2]) / 2
    found, _ = nearest(starts, particles[alive], REACH * median)
    return np.where(found >= 0, alive[found], -1)


def spread(points: Any, most: int) -> Any:
    """At most `most` rows of an array or a tensor, evenly spaced."""
    count = min(most, len(points))
    return points[(2 * np.arange(count) + 1) * len(points) // (2 * count)]


def _lower_distances(points: np.ndarray, particles: np.ndarray) -> np.ndarray:
    """The sorted distances to the nearest particle, exact up to both middle values and possibly inf beyond."""
    # A search needs a reach. A few points, measured against every particle, give one that usually suffices.
    scouted = np.sort(_scout(spread(points, SCOUTS), particles))
    bound = max(1.25 * scouted[len(scouted) // 2], LEAST_SPACING)
    while True:
        distances = np.sort(nearest(points, particles, bound)[1])
        if np.isfinite(distances[len(points) // 2]):
            return distances
        bound *= 2


@kernel
def _scout(points: np.ndarray, particles: np.ndarray) -> np.ndarray:
    """The distance from each of at most `SCOUTS` points to its nearest particle."""
    lanes = np.full(4 * SCOUTS, np.inf)  # rows of x, y, z and the least squared distance
    for lane in range(len(points)):
        lanes[lane], lanes[SCOUTS + lane], lanes[2 * SCOUTS + lane] = point_at(points, lane)
    for particle in range(len(particles)):
        x, y, z = point_at(particles, particle)
        for lane in range(len(points)):
            squared = (lanes[lane] - x) ** 2 + (lanes[SCOUTS + lane] - y) ** 2 + (lanes[2 * SCOUTS + lane] - z) ** 2
            lanes[3 * SCOUTS + lane] = min(lanes[3 * SCOUTS + lane], squared)
    return np.sqrt(lanes[3 * SCOUTS : 3 * SCOUTS + len(points)])


@kernel
def _alive_on_both(now: np.ndarray, later: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions and displacements of the particles that have both."""
    particles, moves = np.empty_like(now), np.empty_like(now)
    count = 0
    for index in range(len(now)):
        alive = True
        for axis in range(3):
            move = later[index, axis] - now[index, axis]
            particles[count, axis], moves[count, axis] = now[index, axis], move
            alive &= np.isfinite(move)
        count += alive
    return particles[:count], moves[:count]


@kernel
def _group(points: np.ndarray, cell: float) -> tuple[np.ndarray, np.ndarray]:
    """Each point's group, by the cube of side `cell` that it lies in, and the mean point of each group."""
    bits = 2
    while 1 << bits < 2 * len(points):
        bits += 1
    # Cube coordinates stay floats, since a small cell overflows any integer. Adding zero turns -0.0 into 0.0.
    cubes = (np.floor(points.reshape(-1) / cell) + 0.0).reshape(-1, 3)
    keys, slots = cubes.view(np.uint64), np.empty(len(points), np.uint32)
    for index in range(len(points)):  # apart from the search, so that it vectorises
        slots[index] = _mix(_mix(_mix(keys[index, 0]) ^ keys[index, 1]) ^ keys[index, 2]) >> np.uint64(64 - bits)

    table, last = np.full(1 << bits, -1, np.int32), np.uint32((1 << bits) - 1)  # each cube's first point
    group, sizes, centres = np.empty(len(points), np.uint32), np.zeros(len(points), np.uint32), np.zeros(points.shape)
    count = np.uint32(0)
    for index in range(len(points)):
        slot, cube = slots[index], point_at(cubes, index)
        group[index] = count
        while True:
            # Whether a cube is new cannot be predicted, so a free slot is taken without a branch, and then matches.
            first = np.uint32(min(np.uint32(table[slot]), np.uint32(index)))
            table[slot] = first
            other = point_at(cubes, first)
            if (other[0] == cube[0]) & (other[1] == cube[1]) & (other[2] == cube[2]):
                break
            slot = np.uint32((slot + np.uint32(1)) & last)
        own = group[index] = group[first]
        count = np.uint32(count + (first == index))
        x, y, z = point_at(points, index)
        sizes[own] += 1
        centres[own, 0], centres[own, 1], centres[own, 2] = (
            centres[own, 0] + x,
            centres[own, 1] + y,
            centres[own, 2] + z,
        )
    for index in range(count):
        for axis in range(3):
            centres[index, axis] /= sizes[index]
    return group, centres[:count]


@kernel
def _rows(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`points[rows]` for (N, 3), without NumPy's call of memcpy for each row."""
    taken = np.empty((len(rows), 3))
    for index in range(len(rows)):
        taken[index, 0], taken[index, 1], taken[index, 2] = point_at(points, rows[index])
    return taken


@kernel
def _mix(key: np.uint64) -> np.uint64:
    return (key ^ (key >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
