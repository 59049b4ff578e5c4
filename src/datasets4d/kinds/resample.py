"""Pixels onto another grid. Every function takes and returns a stack of frames."""

import math
from functools import lru_cache

import numpy as np

from datasets4d.kinds.warp import Warp
from datasets4d.runtime.jit import inlined, kernel
from datasets4d.runtime.threads import parallel_map
from datasets4d.runtime.vectors import add_weighted, full16, full64, store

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


@inlined
def _blend_rows(picture: np.ndarray, first: int, start: int, weights: np.ndarray, line: np.ndarray) -> None:
    """The weighted sum of the rows from `first` on, each from its value `start`."""
    width, stride, values = len(line), picture.shape[1], picture[first:].reshape(-1)[start:]
    for x in range(0, width - 63, 64):
        total = full64(np.float32(0))
        for tap in range(len(weights)):
            total = add_weighted(total, weights[tap], values, tap * stride + x)
        store(line, x, total)
    for x in range(width - width % 64, width):
        line[x] = 0
        for tap in range(len(weights)):
            line[x] += weights[tap] * np.float32(values[tap * stride + x])


@kernel
def _filter(
    picture: np.ndarray, start: int, width: int, top: np.ndarray, down: np.ndarray, left: np.ndarray,
    across: np.ndarray, out: np.ndarray, bias: float,
) -> None:  # fmt: skip
    """`picture` is (H, W * 3), of which `width` values from `start` count, and `out` is (h, w * 3).

    Rows are blended first, since whole rows vectorise. Four are then interleaved, so that one vector holds the same
    pixel of each, and the blend along them vectorises too.
    """
    new_width, last = out.shape[1], len(out) - 1
    lines, new_lines = np.empty((4, width), np.float32), np.empty((4, new_width), out.dtype)
    before, after = np.zeros(4 * width + 4, np.float32), np.empty(4 * new_width + 4, np.float32)  # 12 lanes of 16 count
    for y in range(0, len(out), 4):
        for row in range(4):
            _blend_rows(picture, top[min(y + row, last)], start, down[min(y + row, last)], lines[row])
        a, b, c, d = lines[0], lines[1], lines[2], lines[3]
        for x in range(width):
            before[4 * x], before[4 * x + 1], before[4 * x + 2], before[4 * x + 3] = a[x], b[x], c[x], d[x]
        for x in range(len(left)):
            pixels = full16(np.float32(bias))
            for tap in range(across.shape[1]):
                pixels = add_weighted(pixels, across[x, tap], before, 12 * (left[x] + tap))
            store(after, 12 * x, pixels)
        e, f, g, h = new_lines[0], new_lines[1], new_lines[2], new_lines[3]
        for x in range(new_width):
            e[x], f[x], g[x], h[x] = after[4 * x], after[4 * x + 1], after[4 * x + 2], after[4 * x + 3]
        for row in range(min(4, len(out) - y)):
            target, new_line = out[y + row], new_lines[row]
            for x in range(new_width):
                target[x] = new_line[x]


def filter_pictures(frames: np.ndarray, warp: Warp) -> np.ndarray:
    """The warp's box of (T, H, W, 3) pictures at its size: bilinear, with antialiasing."""
    count, height, width, _ = frames.shape
    exact = frames.dtype == np.uint8
    flat = np.ascontiguousarray(frames, np.uint8 if exact else np.float32).reshape(count, height, width * 3)
    out = np.empty((count, warp.size[0], warp.size[1] * 3), flat.dtype)
    top, down = (own[:: -1 if warp.upside_down else 1].copy() for own in _taps(warp.box[0], warp.size[0]))
    left, across = (own[:: -1 if warp.mirror else 1].copy() for own in _taps(warp.box[1], warp.size[1]))
    taps = 3 * warp.corner[1], 3 * warp.box[1], top + warp.corner[0], down, left, across
    parallel_map(lambda at: _filter(flat[at], *taps, out[at], 0.5 * exact), range(count))
    return out.reshape(count, *warp.size, 3).astype(frames.dtype, copy=False)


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
        _blend(as_float32(frames[at]), *taps, out[at])

    parallel_map(fill, range(len(frames)))
    return out


@kernel
def _narrow(values: np.ndarray, halves: np.ndarray) -> None:
    """float32 to the bits of float16, as NumPy rounds it. NumPy is slow, and each random crop needs new tables."""
    for at in range(len(values)):
        bits = np.float32(values[at]).view(np.uint32)
        size = int(bits & 0x7FFFFFFF)
        to_even = (size >> 13) & 1
        half = ((size + 0xFFF + to_even) >> 13) - (112 << 10)  # the exponent's bias goes from 127 to 15
        if size < 113 << 23:  # subnormal: adding 0.5 leaves it, rounded, in the last bits
            half = int(np.float32(abs(values[at]) + np.float32(0.5)).view(np.uint32) & 0x7FF)
        half = 0x7C00 | (size >> 13) & 0x3FF if size > 0x7F800000 else min(half, 0x7C00)  # NaN, or at most infinity
        halves[at] = (bits >> 16) & 0x8000 | half


@lru_cache(16)
def _scaled_halves(factor: float) -> np.ndarray:
    """The bits of each float16 times the factor, by its own bits."""
    if factor == 1:
        return np.arange(1 << 16, dtype=np.uint16)
    with np.errstate(over="ignore", invalid="ignore"):
        products = HALVES * np.float32(factor)
    table = np.empty(len(products), np.uint16)
    _narrow(products, table)
    return table


@kernel
def _look_up(pairs: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
    for at in range(len(pairs)):
        pairs[at, 0], pairs[at, 1] = first[pairs[at, 0]], second[pairs[at, 1]]


def scale_vectors(vectors: np.ndarray, factors: tuple[float, float]) -> None:
    """Multiply the two numbers of the last axis of a C-contiguous array, in place."""
    if factors == (1, 1):
        return
    if vectors.dtype == np.float16:
        _look_up(vectors.reshape(-1, 2).view(np.uint16), *map(_scaled_halves, factors))
        return
    for axis, factor in enumerate(factors):
        vectors[..., axis] *= factor


@kernel
def _take(frames: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(out)):
        for y in range(len(rows)):
            source, target = frames[at, rows[y]], out[at, y]
            for x in range(len(columns)):
                target[x] = source[columns[x]]


@kernel
def _mirror(frames: np.ndarray, rows: np.ndarray, start: int, units: int, out: np.ndarray) -> None:
    """`_take` of neighbouring columns in reverse, which vectorises. A pixel has one or three units."""
    last = out.shape[2] // units - 1
    for at in range(len(out)):
        for y in range(len(rows)):
            source, target = frames[at, rows[y], start:], out[at, y]
            if units == 1:
                for x in range(last + 1):
                    target[x] = source[np.uint64(last - x)]
            else:
                for x in range(last + 1):
                    for channel in range(3):
                        target[3 * x + channel] = source[np.uint64(3 * (last - x) + channel)]


def take_pixels(frames: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The pixels of (T, H, W, ...) frames of any dtype at these rows and columns."""
    out = np.empty((len(frames), len(rows), len(columns), *frames.shape[3:]), frames.dtype)
    if out.size:
        pixel_bytes = out[0, 0, 0, ...].nbytes
        unit = np.dtype(f"u{math.gcd(pixel_bytes, 8)}")  # a pixel is moved as few large integers
        units = pixel_bytes // unit.itemsize
        places = (columns[:, None] * units + np.arange(units)).reshape(-1).astype(np.uint32)
        source, target = (own.reshape(*own.shape[:2], -1).view(unit) for own in (np.ascontiguousarray(frames), out))
        if units in (1, 3) and (np.diff(columns) == -1).all():
            _mirror(source, rows.astype(np.uint32), int(columns[-1]) * units, units, target)
        else:
            _take(source, rows.astype(np.uint32), places, target)
    return out


@kernel
def _widen(halves: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(out)):
        out[at] = table[halves[at]]


@np.errstate(over="ignore")
def as_float32(values: np.ndarray) -> np.ndarray:
    """The values as C-contiguous float32, without a copy if they are."""
    if values.dtype != np.float16:
        return np.ascontiguousarray(values, np.float32)
    out = np.empty(values.shape, np.float32)
    _widen(values.ravel().view(np.uint16), HALVES, out.reshape(-1))
    return out
