"""What an HDF5 file holds and where its chunks lie, as h5py finds it."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import h5py

from datasets4d.formats.hdf5_storage import require_chunk_sizes, require_text_lengths, require_written, stored_chunks
from datasets4d.formats.layout import Layout, StoredArray, is_small, plain
from datasets4d.formats.reference import LZF, SHUFFLE, dtype_name
from datasets4d.io.stream import FileStream
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError, as_data_error
from datasets4d.runtime.process import guard_forks

guard_forks()  # h5py's own fork handler takes its global lock

H5_ERRORS = (OSError, KeyError, RuntimeError, ValueError, TypeError, OverflowError)
CODECS = {h5py.h5z.FILTER_SHUFFLE: SHUFFLE, h5py.h5z.FILTER_LZF: LZF}
DECODED_FILTERS: list[list[int]] = [[], [SHUFFLE], [LZF], [SHUFFLE, LZF]]  # the pipelines that `chunks` undoes


def keys_of(group: h5py.Group) -> list[str]:
    """The names of a group's members. Bytes that are not UTF-8 are kept as they are in the names of files."""
    return [key.decode(errors="surrogateescape") for key in group.id]


def member(name: object, group: h5py.Group, key: str) -> Any:
    """A group's dataset or subgroup, refused if it leads to another file."""
    stored_key = key.encode(errors="surrogateescape")
    if not group.id.links.exists(stored_key):
        raise DataError(f"{name}: it has no {key!r}, only {', '.join(keys_of(group)) or 'nothing'}")
    if group.id.links.get_info(stored_key).type != h5py.h5l.TYPE_HARD:
        raise DataError(f"{name}: {key!r} is a link, and links are not followed")
    found = group[stored_key]
    if isinstance(found, h5py.Dataset) and _elsewhere(found.id.get_create_plist()):
        raise DataError(f"{name}: {key!r} keeps its data in other files, which are not read")
    return found


def _elsewhere(creation: Any) -> bool:
    return creation.get_layout() == h5py.h5d.VIRTUAL or creation.get_external_count() > 0


def with_h5py[T](stream: FileStream, use: Callable[[h5py.File], T]) -> T:
    """`use` of the opened file, without waiting for the network inside h5py.

    h5py holds a global lock while it reads, for which every other thread and any `fork` would wait too. So `stream`
    must not block: each pass finds the blocks that the next one needs.
    """
    while True:
        with _unless_missed(stream), as_data_error(stream.file.name, "not readable as HDF5", *H5_ERRORS):
            with h5py.File(stream, "r") as root:
                result = use(root)
            if not stream.missed:
                return result
        stream.fetch_missed()


@contextmanager
def _unless_missed(stream: FileStream) -> Iterator[None]:
    """An error means nothing if zeros were read in place of missing bytes."""
    try:
        yield
    except H5_ERRORS:
        if not stream.missed:
            raise


def read_layout(stream: FileStream) -> Layout:
    """The file's datasets of frames, and its scalars and short lists."""
    file, stream.blocking = stream.file, False

    def visit(root: h5py.File) -> Layout:
        layout = Layout()
        for key in keys_of(root):
            with _unless_missed(stream):
                _add(stream, key, member(file.name, root, key), layout)
        return layout

    return with_h5py(stream, visit)


def _add(stream: FileStream, key: str, dataset: Any, layout: Layout) -> None:
    if not isinstance(dataset, h5py.Dataset) or dataset.shape is None:
        return
    file, shape, dtype = stream.file, dataset.shape, dataset.dtype
    if shape and dataset.chunks:
        limits.check_array(file.name, dataset.chunks, dtype, limits.FRAME_BYTES)
    if len(shape) >= 3 and dtype.kind in "biuf":
        limits.check_frames(file.name, shape, dtype)
        layout.arrays[key] = StoredArray(list(shape), dtype_name(dtype), *_chunks(dataset))
    elif is_small(shape, dtype):
        name = f"{file.name}: {key!r}"
        require_written(name, dataset)
        if dtype.kind == "O":
            require_text_lengths(name, dataset, stream)
        else:
            require_chunk_sizes(name, dataset)
        layout.values[key] = plain(dataset[()])


def _chunks(dataset: h5py.Dataset) -> tuple[Any, ...]:
    """The offset, length and codecs of each frame's chunk, or nothing if only h5py can read the dataset."""
    frames, creation = dataset.shape[0], dataset.id.get_create_plist()
    filters = [CODECS.get(creation.get_filter(at)[0], 0) for at in range(creation.get_nfilters())]
    if dataset.file.userblock_size or not dataset.size or dataset.id.get_type() != h5py.h5t.py_create(dataset.dtype):
        return ()
    if dataset.chunks is None and (start := dataset.id.get_offset()) is not None:
        step = math.prod(dataset.shape[1:]) * dataset.dtype.itemsize
        return [start + step * at for at in range(frames)], [step] * frames, [0] * frames
    if dataset.chunks != (1, *dataset.shape[1:]) or filters not in DECODED_FILTERS:
        return ()
    chunks = stored_chunks(dataset)
    chunks.sort(key=lambda chunk: chunk.chunk_offset)
    if [chunk.chunk_offset[0] for chunk in chunks] != list(range(frames)):
        return ()
    codecs = applied_codecs(filters, [chunk.filter_mask for chunk in chunks])
    return [chunk.byte_offset for chunk in chunks], [chunk.size for chunk in chunks], codecs


def applied_codecs(filters: list[int], masks: list[int]) -> list[int]:
    """What was applied to each chunk. A set bit of its mask is a filter that was skipped."""
    applied = {mask: sum(codec for at, codec in enumerate(filters) if not mask >> at & 1) for mask in set(masks)}
    return [applied[mask] for mask in masks]
