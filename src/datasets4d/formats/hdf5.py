"""HDF5: h5py finds the chunks, and those that are one frame each, shuffled or LZF, are decoded without it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np

from datasets4d.formats.reference import LZF, SHUFFLE, Reference, changed, dtype_name
from datasets4d.formats.values import is_small, plain
from datasets4d.io import File
from datasets4d.io.stream import FileStream
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError, as_data_error
from datasets4d.runtime.process import guard_forks

guard_forks()  # h5py's own fork handler takes its global lock

H5_ERRORS = (OSError, KeyError, RuntimeError, ValueError, TypeError, OverflowError)
_LAYOUT = ("offsets", "lengths", "codecs")
_CODECS = {h5py.h5z.FILTER_SHUFFLE: SHUFFLE, h5py.h5z.FILTER_LZF: LZF}


def member(name: object, group: h5py.Group, key: str) -> Any:
    """A group's dataset or subgroup, refused if it leads to another file."""
    if not group.id.links.exists(key.encode()):
        raise DataError(f"{name}: it has no {key!r}, only {', '.join(group) or 'nothing'}")
    if group.id.links.get_info(key.encode()).type != h5py.h5l.TYPE_HARD:
        raise DataError(f"{name}: {key!r} is a link, and links are not followed")
    found = group[key]
    if isinstance(found, h5py.Dataset) and _elsewhere(found.id.get_create_plist()):
        raise DataError(f"{name}: {key!r} keeps its data in other files, which are not read")
    return found


def _elsewhere(creation: Any) -> bool:
    return creation.get_layout() == h5py.h5d.VIRTUAL or creation.get_external_count() > 0


def describe(file: File) -> dict[str, Any]:
    """`arrays`: the reference fields of each dataset of frames. `values`: the scalars and short lists."""
    return file.cached("hdf5", _describe)


def _describe(file: File) -> dict[str, Any]:
    stream = FileStream(file, patient=False)
    while True:  # each pass over a remote file finds the blocks that the next one needs
        found: dict[str, Any] = {"arrays": {}, "values": {}}
        with _unless_missed(stream), _opened(stream) as root:
            for key in root:
                with _unless_missed(stream):
                    _note(file, key, member(file.name, root, key), found)
        if not stream.missed:
            return found
        stream.fetch_missed()


@contextmanager
def _unless_missed(stream: FileStream) -> Iterator[None]:
    try:
        yield
    except H5_ERRORS:
        if not stream.missed:
            raise


@contextmanager
def _opened(stream: FileStream) -> Iterator[h5py.File]:
    with as_data_error(stream.file.name, "not readable as HDF5", *H5_ERRORS), h5py.File(stream, "r") as root:
        yield root


def _note(file: File, key: str, dataset: Any, found: dict[str, Any]) -> None:
    if not isinstance(dataset, h5py.Dataset) or dataset.shape is None:
        return
    shape, dtype = dataset.shape, dataset.dtype
    if shape and dataset.chunks:
        limits.check_array(file.name, dataset.chunks, dtype, limits.FRAME_BYTES)
    if len(shape) >= 3 and dtype.kind in "biuf":
        limits.check_frames(file.name, shape, dtype)
        found["arrays"][key] = {"shape": list(shape), "dtype": dtype_name(dtype), **_chunks(dataset)}
    elif is_small(shape, dtype):
        found["values"][key] = plain(dataset[()])


def _chunks(dataset: h5py.Dataset) -> dict[str, list[int]]:
    """Where each frame's chunk lies and what was applied to it, or nothing if only h5py can read the dataset."""
    frames, creation = dataset.shape[0], dataset.id.get_create_plist()
    filters = [_CODECS.get(creation.get_filter(at)[0], 0) for at in range(creation.get_nfilters())]
    if dataset.file.userblock_size or not dataset.size or dataset.id.get_type() != h5py.h5t.py_create(dataset.dtype):
        return {}
    if dataset.chunks is None and (start := dataset.id.get_offset()) is not None:
        step = math.prod(dataset.shape[1:]) * dataset.dtype.itemsize
        return {
            "offsets": [start + step * at for at in range(frames)],
            "lengths": [step] * frames,
            "codecs": [0] * frames,
        }
    if dataset.chunks != (1, *dataset.shape[1:]) or filters not in ([], [SHUFFLE], [LZF], [SHUFFLE, LZF]):
        return {}
    chunks: list[Any] = []
    dataset.id.chunk_iter(chunks.append)
    chunks.sort(key=lambda chunk: chunk.chunk_offset)
    if [chunk.chunk_offset[0] for chunk in chunks] != list(range(frames)):
        return {}
    masks = [chunk.filter_mask for chunk in chunks]  # a set bit is a filter that was skipped
    applied = {mask: sum(codec for at, codec in enumerate(filters) if not mask >> at & 1) for mask in set(masks)}
    return {
        "offsets": [chunk.byte_offset for chunk in chunks],
        "lengths": [chunk.size for chunk in chunks],
        "codecs": [applied[mask] for mask in masks],
    }


def warm_up() -> None:
    """Load the kernels."""
    from datasets4d.formats import lzf

    nothing = np.zeros(0, np.uint8)
    lzf.inflate(nothing, 0, nothing, 0)
    lzf.unshuffle(nothing, nothing, 3)


def read(reference: Reference, frames: Sequence[int], out: np.ndarray) -> None:
    """Decode the stored `frames` into `out`."""
    with reference.open() as file:
        if not file.remote or reference.offsets is None:  # a commit cannot change, and a file on disk can
            now = describe(file)["arrays"].get(reference.key)
            moved = not now or any(now.get(key, []) != list(getattr(reference, key) or ()) for key in _LAYOUT)
            if moved or now["dtype"] != reference.dtype:
                raise changed(file)
            reference.require_shape(now["shape"])
            reference = reference.replace(**now)
        if reference.offsets is not None:
            from datasets4d.formats.chunks import read_chunks  # listing cases should not pay for numba

            read_chunks(file, reference, frames, out)
        else:
            _read_with_h5py(file, reference.key or "", frames, out)


def _read_with_h5py(file: File, key: str, frames: Sequence[int], out: np.ndarray) -> None:
    import hdf5plugin  # noqa: F401  (registers Zstd, Blosc and other filters)

    runs = np.split(np.arange(len(frames)), np.flatnonzero(np.diff(frames) != 1) + 1)
    with _opened(FileStream(file)) as root:
        dataset = member(file.name, root, key)
        for run in runs:  # a chunk may span frames, so neighbours are read together
            first, last = frames[run[0]], frames[run[-1]]
            with as_data_error(file.name, f"frames {first} to {last} of {key!r} are not readable", *H5_ERRORS):
                dataset.read_direct(out, np.s_[first : last + 1], np.s_[run[0] : run[-1] + 1])
