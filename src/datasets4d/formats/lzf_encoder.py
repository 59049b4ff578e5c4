"""HDF5's shuffle and LZF filters, applied outside h5py so that threads can run them at once.

`datasets4d.formats.lzf` describes the stream, and decodes it.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe import numbers

from datasets4d.runtime import simd
from datasets4d.runtime.jit import kernel

# An intrinsic is declared with the signature of its generator, not of its calls.
load64: Any = simd.load64
trailing_zeros: Any = numbers.trailing_zeros

_WINDOW, _LONGEST_MATCH, _LONGEST_LITERAL = 8192, 264, 32
_HASH_BITS = 12
_PADDING = 64  # loads and copies run past the end of the data by less than this
_WITHOUT_LZF = 0b10  # a bit per skipped filter, and LZF is the second


class Chunk(NamedTuple):
    data: np.ndarray  # uint8
    filter_mask: int


def compress_chunk(array: np.ndarray) -> Chunk:
    """A C-contiguous array with items of 1, 2 or 4 bytes, as h5py's `shuffle=True, compression="lzf"` reads it."""
    size = array.nbytes
    shuffled = np.empty(size + _PADDING, np.uint8)
    shuffled[size:] = 0
    _shuffle(array.reshape(-1).view(np.uint8), array.itemsize, shuffled)
    out = np.empty(size + size // _LONGEST_LITERAL + _PADDING, np.uint8)
    length = _encode(shuffled, size, out)
    return Chunk(out[:length], 0) if length < size else Chunk(shuffled[:size], _WITHOUT_LZF)


@kernel
def _shuffle(data: np.ndarray, itemsize: int, out: np.ndarray) -> None:
    # A loop for each size, since only a constant stride vectorises.
    count = len(data) // itemsize
    a, b, c, d = out, out[count:], out[2 * count :], out[3 * count :]
    if itemsize == 4:
        for at in range(count):
            a[at], b[at], c[at], d[at] = data[4 * at], data[4 * at + 1], data[4 * at + 2], data[4 * at + 3]
    elif itemsize == 2:
        for at in range(count):
            a[at], b[at] = data[2 * at], data[2 * at + 1]
    else:
        for at in range(count):
            a[at] = data[at]


@kernel
def _encode(data: np.ndarray, size: int, out: np.ndarray) -> int:
    """Greedy matches of four bytes or more. The search strides ever faster through noise, as floats' low bytes are."""
    table = np.zeros(1 << _HASH_BITS, np.uint32)
    at = literal = written = misses = 0
    while at + 4 <= size:
        word = np.uint32(load64(data, at))
        slot = np.uint32(word * np.uint32(0x9E3779B1)) >> np.uint32(32 - _HASH_BITS)
        match = np.int64(table[slot])
        table[slot] = at
        if not (0 < at - match <= _WINDOW) & (np.uint32(load64(data, match)) == word):
            misses += 1
            at += 1 + min(misses >> 4, 63)
            continue
        length = _common_length(data, match, at, size - at)
        written = _put_literals(data, literal, at, out, written)
        distance, literal = at - match - 1, at + length
        while length >= 3:
            part = min(length, _LONGEST_MATCH)
            long = part >= 9
            out[np.uint64(written)] = min(part - 2, 7) << 5 | distance >> 8
            out[np.uint64(written + 1)] = part - 9
            out[np.uint64(written + 1 + long)] = distance
            written, length = written + 2 + long, length - part
        at = literal = literal - length
        misses = 0
    return _put_literals(data, literal, size, out, written)


@kernel
def _common_length(data: np.ndarray, earlier: int, later: int, most: int) -> int:
    length = 0
    while length < most:
        difference = load64(data, earlier + length) ^ load64(data, later + length)
        if difference:
            return min(length + (trailing_zeros(difference) >> 3), most)
        length += 8
    return most


@kernel
def _put_literals(data: np.ndarray, start: int, stop: int, out: np.ndarray, written: int) -> int:
    while start < stop:
        count = min(stop - start, _LONGEST_LITERAL)
        out[np.uint64(written)] = count - 1
        simd.copy32(out, written + 1, data, start)
        start, written = start + count, written + 1 + count
    return written
