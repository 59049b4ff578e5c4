"""Frames from chunks at known offsets: which requests to make, and decoding them side by side."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from datasets4d.formats.lzf import PADDING, inflate, inflate_two, unshuffle
from datasets4d.formats.reference import LZF, SHUFFLE, Reference
from datasets4d.io import File
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.process import PerProcess
from datasets4d.runtime.threads import cores, parallel_map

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

    def decode(positions: Sequence[int], chunks: Sequence[np.ndarray]) -> None:
        """One or two frames, from their stored bytes, which padding follows."""
        packed = [at for at, position in enumerate(positions) if codecs[frames[position]] & LZF]
        with _scratch(2 * (size + PADDING)) as buffer:
            planes = buffer[: size + PADDING], buffer[size + PADDING :]
            sizes = tuple(lengths[frames[position]] for position in positions)
            if len(packed) == 2:
                are_whole = inflate_two(tuple(chunks), sizes, planes, size)
            else:
                are_whole = [
                    at not in packed or inflate(chunks[at], sizes[at], planes[at], size) for at in range(len(chunks))
                ]
            for at, position in enumerate(positions):
                if not are_whole[at]:
                    raise fault(frames[position], f"its chunk is not {size:,} bytes in LZF")
                plain = planes[at] if at in packed else chunks[at]
                if codecs[frames[position]] & SHUFFLE and out.itemsize > 1:
                    unshuffle(plain, targets[position], out.itemsize)
                else:
                    targets[position] = plain[:size]

    def read_together(group: Sequence[int]) -> None:
        """Neighbouring chunks, in one read."""
        first, last = spans[group[0]][0], max(spans[position][1] for position in group)
        with _scratch(last - first + PADDING) as stored:
            file.read_into(first, stored.data[: last - first])
            for pair in _pairs(group):
                decode(pair, [stored[spans[position][0] - first :] for position in pair])

    def read_apart(pair: Sequence[int]) -> None:
        longest = max(lengths[frames[position]] for position in pair) + PADDING
        with _scratch(2 * longest) as stored:
            chunks = [stored[at * longest :] for at in range(len(pair))]
            for position, chunk in zip(pair, chunks):
                file.read_into(spans[position][0], chunk.data[: lengths[frames[position]]])
            decode(pair, chunks)

    if file.remote:
        parallel_map(read_together, merge(spans), remote=True)
    elif out.nbytes < 1 << 19:  # quicker than waking a thread
        for group in merge(spans):
            read_together(group)
    elif len(frames) <= cores():
        parallel_map(read_apart, [[position] for position in range(len(frames))])
    else:
        parallel_map(read_apart, _pairs(range(len(frames))))


def _pairs(positions: Sequence[int]) -> list[Sequence[int]]:
    return [positions[start : start + 2] for start in range(0, len(positions), 2)]


def warm_up() -> None:
    """Load the kernels."""
    nothing = np.zeros(0, np.uint8)
    inflate(nothing, 0, nothing, 0)
    inflate_two((nothing, nothing), (0, 0), (nothing, nothing), 0)
    unshuffle(nothing, nothing, 3)
