"""Pixels onto another grid. Every function takes and returns a stack of frames."""

from functools import lru_cache

import numpy as np

from datasets4d.runtime.jit import kernel
from datasets4d.runtime.threads import parallel_map

HALVES = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)  # NumPy converts float16 slowly


@lru_cache(16)
def _taps(before: int, after: int) -> tuple[np.ndarray, np.ndarray]:
    """The first pixel and the weights of a triangle filter that is as wide as the larger of the two pixels."""
    scale = before / after
    reach, centres = max(scale, 1.0), (np.arange(after) + 0.5) * scale
    count = min(before, int(np.ceil(2 * reach)))
    first = np.clip(np.floor(centres - reach + 0.5).astype(np.int64), 0, before - count)
    weights = np.maximum(0, 1 - np.abs(first[:, None] + np.arange(count) + 0.5 - centres[:, None]) / reach)
    return first, (weights / weights.sum(1, keepdims=True)).astype(np.float32)


@kernel
def _filter(
    picture: np.ndarray, top: np.ndarray, down: np.ndarray, left: np.ndarray, across: np.ndarray, out: np.ndarray,
    bias: float,
) -> None:  # fmt: skip
    """`picture` is (H, W * 3). Rows are blended first, since whole rows vectorise."""
    line = np.empty(picture.shape[1], np.float32)
    for y in range(len(out)):
        line[:] = 0
        for tap in range(down.shape[1]):
            row, weight = picture[top[y] + tap], down[y, tap]
            for x in range(len(line)):
                line[x] += weight * np.float32(row[x])
        for x in range(out.shape[1]):
            red = green = blue = np.float32(bias)
            window, weights = line[3 * left[x] :], across[x]
            for tap in range(len(weights)):
                red += weights[tap] * window[3 * tap]
                green += weights[tap] * window[3 * tap + 1]
                blue += weights[tap] * window[3 * tap + 2]
            out[y, x, 0], out[y, x, 1], out[y, x, 2] = red, green, blue


def filter_pictures(frames: np.ndarray, hw: tuple[int, int]) -> np.ndarray:
    """(T, H, W, 3) pictures at another size: bilinear, with antialiasing."""
    count, height, width, _ = frames.shape
    exact = frames.dtype == np.uint8
    flat = np.ascontiguousarray(frames, np.uint8 if exact else np.float32).reshape(count, height, width * 3)
    out = np.empty((count, *hw, 3), flat.dtype)
    taps = (*_taps(height, hw[0]), *_taps(width, hw[1]))
    parallel_map(lambda at: _filter(flat[at], *taps, out[at], 0.5 * exact), range(count))
    return out.astype(frames.dtype, copy=False)


def _aligned(before: int, after: int, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two neighbours of each wanted pixel and the second one's weight, with corners aligned, in float32."""
    place = np.float32(before - 1) / np.float32(max(after - 1, 1)) * wanted.astype(np.float32)
    first = np.minimum(place.astype(np.int64), before - 1)
    weight = place - first.astype(np.float32)
    return first.astype(np.uint64), np.minimum(first + (weight > 0), before - 1).astype(np.uint64), weight


@kernel
def _blend(
    frame: np.ndarray, top: np.ndarray, bottom: np.ndarray, down: np.ndarray, left: np.ndarray, right: np.ndarray,
    across: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    one, line = np.float32(1), np.empty(frame.shape[1], np.float32)
    for y in range(len(out)):
        upper, lower, weight = frame[top[y]], frame[bottom[y]], down[y]
        for x in range(len(line)):
            line[x] = (one - weight) * upper[x] + weight * lower[x]
        for x in range(out.shape[1]):
            out[y, x] = (one - across[x]) * line[left[x]] + across[x] * line[right[x]]


def to_video_grid(frames: np.ndarray, hw: tuple[int, int], rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Disparity as the benchmark brings it to `hw` (bilinear, float32, corners aligned), at these rows and columns."""
    taps = (*_aligned(frames.shape[1], hw[0], rows), *_aligned(frames.shape[2], hw[1], columns))
    out = np.empty((len(frames), len(rows), len(columns)), np.float32)

    def fill(at: int) -> None:
        frame = frames[at]
        single = HALVES.take(frame.view(np.uint16)) if frame.dtype == np.float16 else frame
        _blend(np.ascontiguousarray(single, np.float32), *taps, out[at])

    parallel_map(fill, range(len(frames)))
    return out


@lru_cache(16)
def _scaled_halves(factor: float) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        return (HALVES * np.float32(factor)).astype(np.float16)


def scale_vectors(vectors: np.ndarray, factors: tuple[float, float]) -> None:
    """Multiply the two numbers of the last axis, in place."""
    for axis, factor in enumerate(factors):
        if factor != 1 and vectors.dtype == np.float16:
            vectors[..., axis] = _scaled_halves(factor).take(vectors[..., axis].view(np.uint16))
        elif factor != 1:
            vectors[..., axis] *= factor
