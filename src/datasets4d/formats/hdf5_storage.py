"""What HDF5 takes on trust: that a dataset was written, and that what it stores has the size that it should."""

import math
import operator
from collections import Counter
from collections.abc import Callable
from itertools import product
from typing import Any

import deflate
import h5py
import numpy as np

from datasets4d.io.stream import FileStream
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.process import no_fork

_FILTER_ZSTD = 32015
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_CHECKSUM_BYTES = 4


def stored_chunks(dataset: h5py.Dataset) -> list[Any]:
    """h5py's record of each chunk that was written."""
    chunks: list[Any] = []
    dataset.id.chunk_iter(chunks.append)
    return chunks


def unwritten_rows(dataset: h5py.Dataset) -> list[tuple[int, int]]:
    """Each (start, stop) of the first axis that lacks storage, in whole or in part. HDF5 would read zeros there."""
    shape, chunk_shape = dataset.shape or (1,), dataset.chunks
    if not dataset.size:
        return []
    if chunk_shape is None:
        return [] if dataset.id.get_storage_size() else [(0, shape[0])]
    corners = {chunk.chunk_offset for chunk in stored_chunks(dataset)}
    written = Counter(corner[0] for corner in corners if all(map(operator.lt, corner, shape)))
    side_by_side = math.prod(-(-size // step) for size, step in zip(shape[1:], chunk_shape[1:]))
    whole = sorted(row for row, count in written.items() if count == side_by_side)
    gaps = zip([0, *(row + chunk_shape[0] for row in whole)], [*whole, shape[0]])
    return [(start, stop) for start, stop in gaps if start < stop]


def require_written(name: str, dataset: h5py.Dataset) -> None:
    """Refuse a dataset of which any part was never written."""
    if unwritten_rows(dataset):
        raise DataError(f"{name}: some or all of its values were never written")


def require_chunk_sizes(name: str, dataset: h5py.Dataset, start: int = 0, stop: int | None = None) -> None:
    """Refuse the written rows from `start` to `stop` if one of their chunks does not inflate to a chunk's size.

    HDF5 inflates a long one without limit, and fills up a short one with whatever is in memory.
    """
    if dataset.chunks is None:
        return
    creation = dataset.id.get_create_plist()
    filters = [creation.get_filter(at)[0] for at in range(creation.get_nfilters())]
    size, depth = math.prod(dataset.chunks) * dataset.id.get_type().get_size(), dataset.chunks[0]
    rows = range(start - start % depth, dataset.shape[0] if stop is None else stop, depth)
    others = [range(0, length, step) for length, step in zip(dataset.shape[1:], dataset.chunks[1:])]
    for corner in product(rows, *others):
        skipped, stored = dataset.id.read_direct_chunk(corner)
        applied = [number for at, number in enumerate(filters) if not skipped >> at & 1]
        if not _has_size(stored, applied, size):
            raise DataError(f"{name}: its chunk at {corner} is corrupt: it does not hold {size:,} bytes")


def _has_size(stored: bytes, filters: list[int], size: int) -> bool:
    """True also after filters that only HDF5 can undo."""
    if filters[-1:] == [h5py.h5z.FILTER_FLETCHER32]:
        stored, filters = stored[:-_CHECKSUM_BYTES], filters[:-1]
    if filters[:1] == [h5py.h5z.FILTER_SHUFFLE]:
        filters = filters[1:]
    if not filters:
        return len(stored) == size
    return len(filters) > 1 or filters[0] not in _INFLATES_TO or _INFLATES_TO[filters[0]](stored, size)


def _deflate_has_size(stored: bytes, size: int) -> bool:
    try:
        return len(deflate.zlib_decompress(stored, size)) == size
    except deflate.DeflateError:
        return False


def _lzf_has_size(stored: bytes, size: int) -> bool:
    with no_fork():  # it imports numba
        from datasets4d.formats.lzf import PADDING, inflate

    padded = np.frombuffer(bytearray(stored) + bytes(PADDING), np.uint8)
    return bool(inflate(padded, len(stored), np.empty(size + PADDING, np.uint8), size))


def _zstd_has_size(stored: bytes, size: int) -> bool:
    """A Zstandard frame may state its size (RFC 8878, 3.1.1.1), and the decoder holds it to that."""
    if not stored.startswith(_ZSTD_MAGIC) or len(stored) == len(_ZSTD_MAGIC):
        return False
    flags = stored[4]
    single_segment = flags >> 5 & 1
    start = 6 - single_segment + (0, 1, 2, 4)[flags & 3]  # after the window's size and a dictionary's id
    length = (single_segment, 2, 4, 8)[flags >> 6]
    stated = int.from_bytes(stored[start : start + length], "little") + (256 if length == 2 else 0)
    return not length or stated == size


_INFLATES_TO: dict[int, Callable[[bytes, int], bool]] = {
    h5py.h5z.FILTER_DEFLATE: _deflate_has_size,
    h5py.h5z.FILTER_LZF: _lzf_has_size,
    _FILTER_ZSTD: _zstd_has_size,
}


def require_text_lengths(name: str, dataset: h5py.Dataset, stream: FileStream) -> None:
    """Refuse strings that claim more than the file holds. HDF5 takes the memory first, and finds that out later."""
    if not dataset.size or (start := dataset.id.get_offset()) is None:
        return
    step = dataset.id.get_storage_size() // dataset.size
    for number in range(dataset.size):
        length = int.from_bytes(stream.read_at(start + number * step, 4), "little")
        limits.check(name, "a string", length, min(stream.file.size, limits.TEXT_BYTES))
