"""HDF5's LZF and shuffle filters, undone by one kernel.

An LZF stream is a series of tokens. A first byte c below 32 is followed by c + 1 literal bytes. Any other starts a
match that repeats earlier output: its top three bits are the length less 2 (7 means that a byte of extra length
follows), and its low five bits, with the last byte, are the distance less 1.
"""

import numpy as np

from datasets4d.runtime.addresses import byte_at, gather32, rarely, select
from datasets4d.runtime.jit import inlined, kernel

# The kernels move whole vectors and test their bounds once a token, so each buffer is this much longer than its
# content. One token reads at most 33 bytes past its start, and writes at most 264 + 31.
PADDING = 384

_LONGEST_TOKEN, _LONGEST_MATCH, _WINDOW = 33, 264, 8192

# By a token's first byte: its length, the mask of a second byte that adds to it, and its distance less the last byte.
_FIRST = np.arange(256)
_LENGTH = np.where(_FIRST < 32, _FIRST + 1, (_FIRST >> 5) + 2)
_EXTRA = np.where(_FIRST >> 5 == 7, 255, 0)
_DISTANCE = np.where(_FIRST < 32, 32, ((_FIRST & 31) << 8) + 1)
_TOKENS = np.stack([_LENGTH, _EXTRA, _DISTANCE])

# A match nearer than its length repeats a pattern. By distance up to 32: the order of 32 such bytes, and the whole
# periods among them.
_PERIODS = np.maximum(np.arange(33), 1)
_ORDERS = (np.arange(32) % _PERIODS[:, None]).astype(np.uint8)
_STRIDES = 32 // _PERIODS * _PERIODS


@inlined
def _token(read: int) -> tuple[int, int, int, bool]:
    """The address of the next token, this one's length and distance, and whether it is a literal."""
    first = byte_at(read)
    row, is_literal = np.uint64(first), first < 32
    following = read + 2 + select(is_literal, first, (first + 32) >> 8)
    length = _TOKENS[0, row] + (byte_at(read + 1) & _TOKENS[1, row])
    return following, length, _TOKENS[2, row] + byte_at(following - 1), is_literal


@inlined
def _step(read: int, written: int) -> tuple[int, int]:
    """Decode the token at the address `read` to the address `written`, and return the addresses after it.

    Flow's tokens are short and come in no pattern, so mispredicted branches would be most of the cost. Literals and
    matches, overlapping or not, therefore take the same instructions.
    """
    following, length, distance, is_literal = _token(read)
    source, period = select(is_literal, read + 1, written - distance), min(distance, 32)
    order = np.int64(_ORDERS.ctypes.data) + 32 * period
    gather32(written, source, order, length > distance)
    if rarely(length > 32):
        done = stride = _STRIDES[np.uint64(period)]
        while done < length:
            gather32(written + done, source + (done if distance > 32 else 0), order, distance < 32)
            done += stride
    return following, written + length


@kernel
def _inflate_from(source: np.ndarray, length: int, target: np.ndarray, size: int, done: np.ndarray, until: int) -> bool:
    """Go on from the (read, written) bytes in `done` until `until` are written. True if the stream is then whole."""
    first, start = np.int64(source.ctypes.data), np.int64(target.ctypes.data)
    read, end, written, stop = first + done[0], first + length, start + done[1], start + min(until, size)
    while read < end and written < min(stop, start + _WINDOW):  # only here can a match start before the target
        _, _, distance, is_literal = _token(read)
        if not is_literal and distance > written - start:
            return False
        read, written = _step(read, written)
    while read < end and written < stop:
        read, written = _step(read, written)
    done[0], done[1] = read - first, written - start
    return read == end and written == start + size


@inlined
def _fits(source: np.ndarray, length: int, target: np.ndarray, size: int) -> bool:
    return 0 <= length <= len(source) - PADDING and 0 <= size <= len(target) - PADDING


@kernel
def inflate(source: np.ndarray, length: int, target: np.ndarray, size: int) -> bool:
    """Decode `length` bytes of LZF into `target`. False unless they are a whole stream of exactly `size` bytes."""
    return _fits(source, length, target, size) and _inflate_from(
        source, length, target, size, np.zeros(2, np.int64), size
    )


@kernel
def inflate_two(
    sources: tuple[np.ndarray, np.ndarray], lengths: tuple[int, int], targets: tuple[np.ndarray, np.ndarray], size: int
) -> tuple[bool, bool]:
    """`inflate` of two streams at once. Each token waits for the one before it, so a core has room for a second."""
    if not (_fits(sources[0], lengths[0], targets[0], size) and _fits(sources[1], lengths[1], targets[1], size)):
        return False, False
    done = np.zeros((2, 2), np.int64)
    for at in range(2):
        _inflate_from(sources[at], lengths[at], targets[at], size, done[at], _WINDOW)
    while min(done[0, 1], done[1, 1]) >= _WINDOW:
        to_read, to_write = min(lengths[0] - done[0, 0], lengths[1] - done[1, 0]), size - max(done[0, 1], done[1, 1])
        safe_steps = min(to_read // _LONGEST_TOKEN, to_write // _LONGEST_MATCH)
        if safe_steps < 4:
            break
        first_a, start_a = np.int64(sources[0].ctypes.data), np.int64(targets[0].ctypes.data)
        first_b, start_b = np.int64(sources[1].ctypes.data), np.int64(targets[1].ctypes.data)
        read_a, written_a = first_a + done[0, 0], start_a + done[0, 1]
        read_b, written_b = first_b + done[1, 0], start_b + done[1, 1]
        for _ in range(safe_steps):
            read_a, written_a = _step(read_a, written_a)
            read_b, written_b = _step(read_b, written_b)
        done[0, 0], done[0, 1] = read_a - first_a, written_a - start_a
        done[1, 0], done[1, 1] = read_b - first_b, written_b - start_b
    return (
        _inflate_from(sources[0], lengths[0], targets[0], size, done[0], size),
        _inflate_from(sources[1], lengths[1], targets[1], size, done[1], size),
    )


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
