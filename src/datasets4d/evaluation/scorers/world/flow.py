"""Flow: the sliced Wasserstein distance between the two sides' flow vectors, whichever pixels they are on."""

import math
from collections.abc import Iterable
from statistics import fmean

import numpy as np

from datasets4d.evaluation.outcomes import NoScore, Outcome, State
from datasets4d.evaluation.scorers.base import Row
from datasets4d.evaluation.scorers.world.base import Rendered, WorldMetric, require_size
from datasets4d.extract.render.tracks import Tracks
from datasets4d.formats.world.world import World
from datasets4d.runtime.jit import inlined, kernel

MOVING_PX = 0.5
MOST_PIXELS = 4096
QUANTILES = 8192

_NORMALS = np.random.default_rng(0).normal(size=(128, 2))
DIRECTIONS = (_NORMALS / np.linalg.norm(_NORMALS, axis=1, keepdims=True)).astype(np.float32)
_PLACES_IN_RUNS = np.random.default_rng(0).random(MOST_PIXELS)
_NO_STEP = NoScore(State.UNCOMPUTABLE, "reference_empty: no step has a moving pixel to compare")


class FlowDistribution(WorldMetric):
    """1 minus the mean gap of the steps."""

    columns = rendered = ("flow", "flow_valid")

    def __init__(self, row: Row, world: World) -> None:
        self._flow, self._valid = row["flow"], row["flow_valid"]
        if world.samples < 2:
            raise ValueError("a video of one frame has no flow")
        require_size("flow", self._flow.shape[1:3], world)
        require_size("valid flow", self._valid.shape[1:], world)

    def references(self) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        return zip(self._flow, self._valid)

    def compare(self, reference: tuple[np.ndarray, np.ndarray], rendered: Rendered) -> float | None:
        return step_gap(*reference, rendered["flow"], rendered["flow_valid"]) if "flow" in rendered else None

    def total(self, values: list[float], tracks: Tracks) -> Outcome:
        return 1 - fmean(values) if values else _NO_STEP


def step_gap(true_flow: np.ndarray, true_valid: np.ndarray, flow: np.ndarray, valid: np.ndarray) -> float | None:
    """The gap from 0 to 1 between two flows (H, W, 2) with their masks (H, W), or None if the step is skipped."""
    true_valid, true_moves = true_valid.astype(bool, copy=False), _moves(true_flow)
    both = true_valid & valid
    pixels = np.flatnonzero(both & (true_moves | _moves(flow)))
    if not len(pixels):
        is_uncovered = not both.any() or (true_valid & true_moves).any()
        return 1.0 if true_valid.any() and is_uncovered else None
    kept = _even_sample(pixels)
    return _gap(true_flow.reshape(-1, 2)[kept].astype(np.float32), flow.reshape(-1, 2)[kept].astype(np.float32))


def _moves(flow: np.ndarray) -> np.ndarray:
    """(H, W) bool: the vector is longer than the threshold."""
    values = flow.ravel()
    if values.dtype == np.float16:
        moves = _halves_move(values.view(np.uint16))
    else:
        moves = _singles_move(values.astype(np.float32, copy=False))
    return moves.reshape(flow.shape[:2])


@kernel
def _singles_move(flow: np.ndarray) -> np.ndarray:
    moves = np.empty(len(flow) // 2, np.bool_)
    for pixel in range(len(moves)):
        moves[pixel] = _is_long(flow[2 * pixel], flow[2 * pixel + 1])
    return moves


@kernel
def _halves_move(bits: np.ndarray) -> np.ndarray:
    moves = np.empty(len(bits) // 2, np.bool_)
    for pixel in range(len(moves)):
        moves[pixel] = _is_long(_size_of_half(bits[2 * pixel]), _size_of_half(bits[2 * pixel + 1]))
    return moves


@inlined
def _is_long(u: np.float32, v: np.float32) -> bool:
    return np.sqrt(u * u + v * v) > np.float32(MOVING_PX)


@inlined
def _size_of_half(bits: np.uint16) -> np.float32:
    """A float16's absolute value, exact from 2^-14 up. Converting a whole frame would cost more than its score."""
    magnitude = np.int32(bits & 0x7FFF)
    exponent_change = 255 - 31 if magnitude >= 0x7C00 else 127 - 15  # infinity and NaN keep the highest exponent
    return np.int32((magnitude << 13) + (exponent_change << 23)).view(np.float32)


def _even_sample(pixels: np.ndarray) -> np.ndarray:
    """One pixel from each of `MOST_PIXELS` equal runs. A fixed place in the runs could keep hitting one column."""
    if len(pixels) <= MOST_PIXELS:
        return pixels
    bounds = np.arange(MOST_PIXELS + 1) * len(pixels) // MOST_PIXELS
    return pixels[bounds[:-1] + (_PLACES_IN_RUNS * np.diff(bounds)).astype(np.int64)]


def _gap(true_vectors: np.ndarray, vectors: np.ndarray) -> float:
    """The distance between two sets of vectors (n, 2) as a share of their magnitudes."""
    sides = true_vectors, vectors
    magnitudes = sum(math.sqrt(np.square(side, dtype=np.float64).mean()) for side in sides)
    if math.isfinite(magnitudes):
        return min(1.0, sliced_wasserstein(true_vectors, vectors) / magnitudes)
    # The benchmark leaves vectors that are not finite out of the distance, but not out of the magnitudes.
    has_distance = all(np.isfinite(side).all(axis=1).any() for side in sides)
    return 0.0 if has_distance and math.isinf(magnitudes) else 1.0


def sliced_wasserstein(first: np.ndarray, second: np.ndarray) -> float:
    """The RMS difference between the quantiles of two sets of vectors (n, 2) float32, along each direction."""
    projections = [_project(*np.ascontiguousarray(vectors.T), DIRECTIONS) for vectors in (first, second)]
    for side in projections:
        side.sort(axis=1)
    differences = np.subtract(projections[0], projections[1], out=projections[0])  # (directions, n)

    # A quantile is (1 - w) d[i] + w d[i + 1], so the sum of all their squares is a weighted sum of d[i]^2 and of
    # d[i] d[i + 1], and the quantiles need never be made.
    count = len(first)
    positions = np.linspace(0, count - 1, QUANTILES)
    below = positions.astype(np.int64)
    above, weight = np.minimum(below + 1, count - 1), positions - below
    of_squares = np.bincount(below, (1 - weight) ** 2, count) + np.bincount(above, weight**2, count)
    of_products = np.bincount(below, 2 * weight * (1 - weight), count)[:-1]
    squares, products = _sums_over_directions(differences)
    total = (of_squares * squares).sum() + (of_products * products).sum()
    return math.sqrt(total / (QUANTILES * len(DIRECTIONS)))


@kernel
def _project(u: np.ndarray, v: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(directions, n) float32. A matrix product would start BLAS's threads beside ours."""
    projections = np.empty((len(directions), len(u)), np.float32)
    for row in range(len(directions)):
        x, y = directions[row, 0], directions[row, 1]
        for column in range(len(u)):
            projections[row, column] = x * u[column] + y * v[column]
    return projections


@kernel
def _sums_over_directions(differences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sums of d[i]^2, (n,), and of d[i] d[i + 1], (n - 1,), in float64."""
    count = differences.shape[1]
    squares, products = np.zeros(count), np.zeros(count - 1)
    for row in differences:
        for at in range(count):
            squares[at] += np.float64(row[at]) * row[at]
        for at in range(count - 1):
            products[at] += np.float64(row[at]) * row[at + 1]
    return squares, products
