"""Frames from chunks at known offsets: which requests to make, and decoding them side by side."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from datasets4d.formats.lzf import PADDING, inflate, unshuffle
from datasets4d.formats.reference import LZF, SHUFFLE, Reference
from datasets4d.io import File
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.process import PerProcess
from datasets4d.runtime.threads import parallel_map

REQUEST_BYTES = 8 << 20
GAP = 0.04  # the share of a request that may be bytes between its chunks
SPARE_BYTES = 256 << 20

# Fresh memory costs a page fault every 4 kB, which is a good part of the decoding time.
_spare: PerProcess[list[np.ndarray]] = PerProcess(list)


@contextmanager
def _scratch(size: int) -> Iterator[np.ndarray]:
    spare = _spare()
    try:
        buffer = spare.pop()
    except IndexError:
        buffer = np.empty(0, np.uint8)
    if len(buffer) < size:
        buffer = np.empty(size + size // 8, np.uint8)
    yield buffer
    if sum(map(len, [buffer, *spare])) <= SPARE_BYTES:
        spare.append(buffer)


def merge(spans: Sequence[tuple[int, int]]) -> list[list[int]]:
    """The positions of (start, stop) byte spans, grouped so that each group is worth one request."""
    groups: list[list[int]] = []
    first = last = useful = 0
    for position in sorted(range(len(spans)), key=spans.__getitem__):
        start, stop = spans[position]
        useful += max(0, stop - max(start, last))
        last = max(last, stop)
        if groups and last - first <= min(REQUEST_BYTES, useful * (1 + GAP)):
            groups[-1].append(position)
        else:
            groups.append([position])
            first, last, useful = start, stop, stop - start
    return groups


def read_chunks(file: File, reference: Reference, frames: Sequence[int], out: np.ndarray) -> None:
    """Decode the chunk of each stored frame into the same place of `out`."""
    offsets, lengths, codecs = reference.offsets or (), reference.lengths or (), reference.codecs or ()
    targets = out.reshape(len(frames), -1).view(np.uint8)
    size = targets.shape[1]

    def fault(frame: int, cause: str) -> DataError:
        return DataError(f"{file.name}: frame {frame} of {reference.key!r} is corrupt: {cause}")

    for frame in frames:
        if frame >= min(len(offsets), len(lengths), len(codecs)) or offsets[frame] < 0 or codecs[frame] >> 2:
            raise fault(frame, "it has no valid chunk")
        if not (0 < lengths[frame] <= 2 * size + 16 if codecs[frame] & LZF else lengths[frame] == size):
            raise fault(frame, f"its chunk has {lengths[frame]:,} bytes, for a frame of {size:,}")
        if offsets[frame] + lengths[frame] > file.size:
            raise fault(frame, "its chunk ends past the end of the file, which is truncated")
    spans = [(offsets[frame], offsets[frame] + lengths[frame]) for frame in frames]

    def decode(group: Sequence[int]) -> None:
        first, last = spans[group[0]][0], max(spans[position][1] for position in group)
        with _scratch(last - first + size + 2 * PADDING) as buffer:
            stored, planes = buffer[: last - first + PADDING], buffer[last - first + PADDING :]
            file.read_into(first, stored.data[: last - first])
            for position in group:
                frame = frames[position]
                chunk = stored[offsets[frame] - first :]
                if codecs[frame] & LZF:
                    if not inflate(chunk, lengths[frame], planes, size):
                        raise fault(frame, f"its chunk is not {size:,} bytes in LZF")
                    chunk = planes
                if codecs[frame] & SHUFFLE and out.itemsize > 1:
                    unshuffle(chunk, targets[position], out.itemsize)
                else:
                    targets[position] = chunk[:size]

    if file.remote:
        parallel_map(decode, merge(spans), remote=True)
    elif out.nbytes < 1 << 19:  # quicker than waking a thread
        for group in merge(spans):
            decode(group)
    else:
        parallel_map(decode, [[position] for position in range(len(frames))])


def warm_up() -> None:
    """Load the kernels."""
    nothing = np.zeros(0, np.uint8)
    inflate(nothing, 0, nothing, 0)
    unshuffle(nothing, nothing, 3)
