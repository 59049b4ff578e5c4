"""Track queries. The benchmark's are a coarse lattice over the frame and a dense one on what moves."""

import math

import numpy as np

TOTAL, COARSE = 2048, 512


def place_queries(mask: np.ndarray) -> tuple[np.ndarray, int]:
    """The queries (Q, 2) float32 as (x, y), and the `step` stored with them. `mask` (H, W) marks dynamic pixels."""
    plain = _lattice(mask, _plain_step(mask, TOTAL))
    if not mask.any():
        return plain, _plain_step(mask, TOTAL)
    dense = _lattice(mask, _masked_step(mask, TOTAL - COARSE))
    queries = np.concatenate([_lattice(mask, _plain_step(mask, COARSE)), dense[on_mask(mask, dense)]])
    if on_mask(mask, queries).sum() <= on_mask(mask, plain).sum():
        queries = plain
    return queries, _masked_step(mask, max(len(queries) - COARSE, 1))


def check_queries(queries: np.ndarray, samples: int) -> np.ndarray:
    """A user's queries as (Q, 3) float32, refused unless each is a finite (t, x, y) on a timeline of `samples`."""
    queries = np.array(queries, np.float32)
    if queries.ndim != 2 or queries.shape[1] != 3:
        raise ValueError(f"queries have the shape {queries.shape}; expected (Q, 3), as (t, x, y)")
    usable = np.isfinite(queries).all(axis=1) & np.isin(queries[:, 0], np.arange(samples))
    if not usable.all():
        row = usable.argmin()
        raise ValueError(
            f"query {row} is {queries[row].tolist()}; expected a finite (t, x, y), "
            f"where t is a whole number from 0 to {samples - 1}"
        )
    return queries


def on_mask(mask: np.ndarray, xy: np.ndarray) -> np.ndarray:
    return mask.ravel()[pixel_index(xy, mask.shape)]


def pixel_index(xy: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The flat index of the pixel at finite coordinates (N, 2), truncated and clamped to the image."""
    height, width = shape
    column, row = np.clip(xy, 0, (width - 1, height - 1)).astype(np.int64).T
    return row * width + column


def _lattice(mask: np.ndarray, step: int) -> np.ndarray:
    def nodes(size: int) -> np.ndarray:
        count = max(1, size // step)
        return (size - count * step) / 2 + (np.arange(count) + 0.5) * step

    height, width = mask.shape
    return np.stack(np.meshgrid(nodes(width), nodes(height)), axis=-1).reshape(-1, 2).astype(np.float32)


def _plain_step(mask: np.ndarray, most: int) -> int:
    height, width = mask.shape
    step = _first_step(mask.size, most)
    while (height // step) * (width // step) > most:
        step += 1
    return step


def _masked_step(mask: np.ndarray, most: int) -> int:
    step = _first_step(int(np.count_nonzero(mask)), most)
    while on_mask(mask, _lattice(mask, step)).sum() > most:
        step += 1
    return step


def _first_step(area: int, most: int) -> int:
    return max(1, round(math.sqrt(area / most)))
