"""How particles carry a surface, on tensors. `render.particles` has the same rule for the CPU."""

import math
from collections.abc import Iterator
from itertools import product

import torch
from torch import Tensor

from datasets4d.extract.render.neighbours import FARTHEST_CUBE, REACH, bucket, cubes_per_metre
from datasets4d.extract.render.particles import LEAST_SPACING, PROBES, SCOUTS, spread

MOST_PAIRS = 1 << 23  # of a point and a particle, at once: they take about 1 GB
_BUCKETS = 1 << 22
_AROUND = [bucket(cube, _BUCKETS) for cube in product((-1, 0, 1), repeat=3)]


def carry(points: Tensor, now: Tensor, later: Tensor) -> Tensor:
    """The displacement (P, 3) of an object's visible points (P, 3) float64, NaN where no particle carries one.

    `now` and `later` are its particles (N, 3) float32 on the two frames, NaN where they are not alive.
    """
    moves = later - now
    alive = moves.isfinite().all(1).nonzero()[:, 0]
    if len(alive) < 2:
        return torch.full_like(points, math.nan)
    particles, moves = now[alive].double(), moves[alive].double()
    spacing = max(_median_distance(spread(points, PROBES), particles), LEAST_SPACING)
    group, centres = _group(points, spacing / 4)
    means = []
    for counts, particle, squared in _pairs(centres, particles, REACH * spacing):
        sigmas = squared / spacing**2
        weight = (-0.5 * sigmas).exp().where(sigmas <= REACH**2, 0)[:, None]
        sums = _reduce_runs(torch.cat([weight * moves[particle], weight], dim=1), counts, "sum", 0)
        means.append(sums[:, :3] / sums[:, 3:])
    return torch.cat(means)[group]


def _median_distance(points: Tensor, particles: Tensor) -> float:
    """The lower median of the distance to the nearest particle."""
    # A search needs a reach. A few points, measured against every particle, give one that usually suffices.
    scouted = torch.stack([(particles - point).square().sum(1).min() for point in spread(points, SCOUTS)])
    reach = max(1.25 * _root_of_median(scouted), LEAST_SPACING)
    while True:
        runs = _pairs(points, particles, reach)
        least = [_reduce_runs(squared[:, None], counts, "min", math.inf) for counts, _, squared in runs]
        if (median := _root_of_median(torch.cat(least)[:, 0])) <= reach:
            return median
        reach *= 2


def _root_of_median(squared: Tensor) -> float:
    return math.sqrt(squared.sort().values[(len(squared) - 1) // 2])


def _group(points: Tensor, cell: float) -> tuple[Tensor, Tensor]:
    """Each point's group, by the cube of side `cell` that it lies in, and the mean point of each group."""
    cubes = (points / cell).floor() + 0.0  # floats, since a small cell overflows any integer; -0.0 becomes 0.0
    order = torch.arange(len(points), device=points.device)
    for axis in range(3):
        order = order[cubes[order, axis].sort(stable=True).indices]
    ordered = cubes[order]
    is_first = torch.ones_like(order, dtype=torch.bool)
    is_first[1:] = (ordered[1:] != ordered[:-1]).any(1)
    group = torch.empty_like(order)
    group[order] = is_first.cumsum(0) - 1
    sizes = is_first.nonzero()[:, 0].diff(append=order.new_full((1,), len(order)))
    return group, _reduce_runs(points[order], sizes, "sum", 0) / sizes[:, None]


def _pairs(points: Tensor, particles: Tensor, reach: float) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """The particles in the 27 hashed cubes around each point, which include all within `reach`, in batches of points.

    A batch is each point's number of pairs, and then each pair's particle and squared distance, point after point.
    """
    keys, order = _buckets(particles, reach).sort(stable=True)
    wanted = (_buckets(points, reach)[:, None] + keys.new_tensor(_AROUND)) & (_BUCKETS - 1)
    firsts = torch.searchsorted(keys, wanted)
    sizes = torch.searchsorted(keys, wanted, right=True) - firsts
    counts = sizes.sum(1)
    batch_size = max(1, MOST_PAIRS // max(1, int(counts.max())))
    for start in range(0, len(points), batch_size):
        batch = slice(start, start + batch_size)
        size = sizes[batch].reshape(-1)
        cube = torch.repeat_interleave(size)  # of each pair
        offsets = firsts[batch].reshape(-1) - (size.cumsum(0) - size)
        particle = order[offsets[cube] + torch.arange(len(cube), device=cube.device)]
        yield counts[batch], particle, (points[batch][cube // 27] - particles[particle]).square().sum(1)


def _buckets(points: Tensor, reach: float) -> Tensor:
    cubes = (points * cubes_per_metre(reach)).clamp(-FARTHEST_CUBE, FARTHEST_CUBE).floor().long()
    return bucket(cubes.T & (_BUCKETS - 1), _BUCKETS)


def _reduce_runs(values: Tensor, lengths: Tensor, how: str, initial: float) -> Tensor:
    """Reduce consecutive runs of the rows of `values` (N, C), each in its order, which `index_add_` would not keep."""
    if not len(values):
        return values.new_full((len(lengths), values.shape[1]), initial)
    return torch.segment_reduce(values, how, lengths=lengths, unsafe=True, initial=initial)
