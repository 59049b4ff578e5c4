"""HDF5. Chunks that are one frame each, shuffled or LZF, are decoded without h5py, and any other layout with it."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from types import ModuleType
from typing import Any

import h5py
import numpy as np

from datasets4d.formats.base import FrameFormat
from datasets4d.formats.hdf5_headers import read_usual_layout
from datasets4d.formats.hdf5_layout import H5_ERRORS, member, read_layout, with_h5py
from datasets4d.formats.hdf5_storage import require_chunk_sizes, stored_chunks, unwritten_rows
from datasets4d.formats.indexing import runs
from datasets4d.formats.layout import Layout
from datasets4d.formats.reference import Reference, changed
from datasets4d.io import File, Source
from datasets4d.io.stream import FileStream
from datasets4d.runtime.errors import DataError, as_data_error
from datasets4d.runtime.process import no_fork


def _decoder() -> ModuleType:
    """Listing cases should not pay for importing numba."""
    with no_fork():
        from datasets4d.formats import chunks
    return chunks


def _layout(file: File, *, chunks: bool) -> Layout:
    def compute(file: File) -> Layout:
        stream = FileStream(file)
        return read_usual_layout(stream, chunks=chunks) or read_layout(stream)

    return file.cached("hdf5 2" if chunks else "hdf5 shapes 2", compute, Layout.from_json)


def _located(file: File, reference: Reference) -> Reference:
    """The reference with the chunks that the file has now, refused if the file is no longer the one it describes."""
    stored = _layout(file, chunks=True).arrays.get(reference.key or "")
    if stored is None or stored.dtype != reference.dtype:
        raise changed(file)
    stated = (reference.offsets, reference.lengths, reference.codecs)
    if reference.offsets is not None and stated != (stored.offsets, stored.lengths, stored.codecs):
        raise changed(file)
    reference.require_shape(stored.shape)
    return reference.replace(offsets=stored.offsets, lengths=stored.lengths, codecs=stored.codecs)


class Hdf5(FrameFormat):
    name = "hdf5"
    suffixes = (".h5",)

    def describe(self, file: File) -> Layout:
        """A file on disk can change, so its chunks are looked up when it is read, and a row need not hold them."""
        return _layout(file, chunks=file.remote)

    def located(self, reference: Reference, source: Source) -> Reference:
        if reference.offsets is not None:
            return reference
        with reference.open(source) as file:
            return _located(file, reference)

    def read(self, reference: Reference, source: Source, frames: Sequence[int], out: np.ndarray) -> None:
        with reference.open(source) as file:
            if not file.remote or reference.offsets is None:
                reference = _located(file, reference)
            if reference.offsets is None:
                _read_with_h5py(file, reference.key or "", frames, out)
            else:
                _decoder().read_chunks(file, reference, frames, out)

    def warm_up(self) -> None:
        _decoder().warm_up()


def _read_with_h5py(file: File, key: str, frames: Sequence[int], out: np.ndarray) -> None:
    with no_fork():
        import hdf5plugin  # noqa: F401  (registers Zstd, Blosc and other filters)

    stream = FileStream(file, blocking=False)
    _require_written(stream, key, frames)
    if file.remote:  # or each pass would find one more missing chunk
        stream.fetch(with_h5py(stream, lambda root: _chunk_spans(member(file.name, root, key), frames)))
    with_h5py(stream, partial(_read_runs, file.name, key, frames, out))


def _require_written(stream: FileStream, key: str, frames: Sequence[int]) -> None:
    """A dataset that lacks a chunk has no offsets in its reference, so every read of one comes here."""

    def find_gaps(file: File) -> list[tuple[int, int]]:
        return with_h5py(stream, lambda root: unwritten_rows(member(file.name, root, key)))

    gaps = stream.file.cached(f"hdf5 unwritten {key!a}", find_gaps)
    for frame in frames if gaps else ():
        before = bisect_right(gaps, frame, key=itemgetter(0))
        if before and frame < gaps[before - 1][1]:
            raise DataError(f"{stream.file.name}: frame {frame} of {key!r} has a chunk that was never written")


def _chunk_spans(dataset: Any, frames: Sequence[int]) -> list[tuple[int, int]]:
    """The (start, stop) bytes of the chunks that hold the frames."""
    if dataset.chunks is None:
        return []
    depth = dataset.chunks[0]
    firsts = {frame - frame % depth for frame in frames}
    wanted = [chunk for chunk in stored_chunks(dataset) if chunk.chunk_offset[0] in firsts]
    return [(chunk.byte_offset, chunk.byte_offset + chunk.size) for chunk in wanted]


def _read_runs(name: str, key: str, frames: Sequence[int], out: np.ndarray, root: h5py.File) -> None:
    dataset = member(name, root, key)
    for places, first in runs(frames):  # a chunk may span frames, so neighbours are read together
        stop = first + places.stop - places.start
        with as_data_error(name, f"frames {first} to {stop - 1} of {key!r} are not readable", *H5_ERRORS):
            require_chunk_sizes(f"{name}: {key!r}", dataset, first, stop)
            dataset.read_direct(out, np.s_[first:stop], places)


HDF5 = Hdf5()
