"""HDF5's LZF and shuffle filters, undone by one kernel.

An LZF stream is a series of tokens. A first byte c below 32 is followed by c + 1 literal bytes. Any other starts a
match that repeats earlier output: its top three bits are the length less 2 (7 means that a byte of extra length
follows), and its low five bits, with the last byte, are the distance less 1.
"""

import numpy as np

from datasets4d.runtime.jit import kernel
from datasets4d.runtime.simd import copy32, fill32, load64, store64

# The kernel moves whole vectors and tests its bounds once a turn, so both of its buffers are this much longer than
# their content. One turn reads at most 41 bytes past its start, and writes at most 32 + 264 + 31.
PADDING = 384

# (word & _LOW[d]) * _REPEAT[d] repeats a word's first d bytes, which is what a match at distance d does.
_LOW = np.array([(1 << 8 * d) - 1 for d in range(8)] + [-1], np.int64)
_REPEAT = np.array([0] + [sum(1 << 8 * at for at in range(0, 8, d)) for d in range(1, 9)], np.int64)


@kernel
def inflate(source: np.ndarray, length: int, target: np.ndarray, size: int) -> bool:
    """Decode `length` bytes of LZF into `target`. False unless they are a whole stream of exactly `size` bytes.

    Flow's tokens are short and come in no pattern, so mispredicted branches are the cost. Each turn therefore takes
    an optional literal and one short match, overlapping or not, with no branch between the cases.
    """
    if length < 0 or size < 0 or len(source) < length + PADDING or len(target) < size + PADDING:
        return False
    read = written = 0
    while read < length and written < size:
        first = load64(source, read) & 255
        copy32(target, written, source, read + 1)
        if first == 31:
            read, written = read + 33, written + 32
            continue
        literal = (first - 32) >> 63  # all ones, or zero
        read += (first + 2) & literal
        written += (first + 1) & literal
        token = load64(source, read)
        first = token & 255
        if first < 32 or read >= length:
            continue
        count = (first >> 5) + 2
        distance = ((first & 31) << 8) + ((token >> 8) & 255) + 1
        read += 2
        if count < 9 and distance <= written:
            period = np.uint64(min(distance, 8))
            store64(target, written, (load64(target, written - distance) & _LOW[period]) * _REPEAT[period])
            written += count
            continue
        if count == 9:
            count += (token >> 8) & 255
            distance = ((first & 31) << 8) + ((token >> 16) & 255) + 1
            read += 1
        start, stop = written - distance, written + count
        if start < 0:
            return False
        if distance == 1 or distance == 2 or distance == 4:
            word = (load64(target, start) & _LOW[distance]) * _REPEAT[distance]
            while written < stop:
                fill32(target, written, word)
                written += 32
        else:
            while distance < 32 and written < stop:  # each copy doubles the length of the repeated pattern
                copy32(target, written, target, start)
                written += distance
                distance += distance
            while written < stop:
                copy32(target, written, target, written - distance)
                written += 32
        written = stop
    return read == length and written == size


@kernel
def unshuffle(planes: np.ndarray, out: np.ndarray, itemsize: int) -> None:
    """Interleave `itemsize` planes of bytes into `out`. `planes` is at least as long as `out`."""
    count = len(out) // itemsize
    if itemsize == 2:
        a, b, halves = planes[:count], planes[count:], out.view(np.uint16)
        for at in range(count):
            halves[at] = np.uint16(a[at]) | np.uint16(b[at]) << 8
    elif itemsize == 4:
        a, b, c, d, words = (
            planes[:count],
            planes[count:],
            planes[2 * count :],
            planes[3 * count :],
            out.view(np.uint32),
        )
        for at in range(count):
            words[at] = np.uint32(a[at]) | np.uint32(b[at]) << 8 | np.uint32(c[at]) << 16 | np.uint32(d[at]) << 24
    else:
        for byte in range(itemsize):
            plane = planes[byte * count :]
            for at in range(count):
                out[at * itemsize + byte] = plane[at]
