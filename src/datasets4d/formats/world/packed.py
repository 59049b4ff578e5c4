"""A world packed into one HDF5 file, read in place."""

import math
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401  (registers Zstd)
import numpy as np

from datasets4d.formats.hdf5_layout import H5_ERRORS, keys_of, member
from datasets4d.formats.hdf5_storage import require_chunk_sizes, require_written, stored_chunks
from datasets4d.formats.world.files import Archive, BorrowedFile, Rows, Series
from datasets4d.formats.world.npz_archive import NpzArchive
from datasets4d.io.files import File, LocalFile
from datasets4d.io.names import NameIndex, is_junk, without_suffix
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError, as_data_error

# A chunk can span many frames and is inflated whole for any of them. Reading ahead spreads that cost, up to these.
_AHEAD_FRAMES, _AHEAD_BYTES = 8, 64 << 10


@contextmanager
def open_packed(path: Path) -> Iterator[PackedWorld]:
    LocalFile(str(path)).close()  # names a missing file or a Git LFS pointer as such
    with _readable(str(path)):
        file = h5py.File(path, "r", rdcc_nbytes=0, locking=False)  # HDF5's cache is per dataset, and there are many
    with file:
        yield PackedWorld(str(path), file)


class PackedWorld:
    def __init__(self, name: str, file: h5py.File) -> None:
        self._name, self._root = name, _Group(name, file)

    def label(self, path: str) -> str:
        return f"{self._name}/{path}"

    def has(self, path: str) -> bool:
        return self._root.find(path) is not None

    def open(self, path: str) -> File:
        label, dataset = self.label(path), self._root.dataset(path)
        if dataset.ndim != 1 or dataset.dtype.itemsize != 1:
            raise DataError(f"{label}: is {dataset.dtype} of shape {dataset.shape}, expected a file's bytes")
        _require_whole(label, dataset)

        def read_into(start: int, buffer: memoryview) -> None:
            with _readable(label):
                buffer[:] = dataset[start : start + len(buffer)].tobytes()

        return BorrowedFile(label, len(dataset), read_into)

    def spans(self, path: str) -> list[tuple[int, int]]:
        """The (start, stop) bytes of a dataset's chunks."""
        dataset = self._root.dataset(path)
        chunks = stored_chunks(dataset) if dataset.chunks else ()
        return [(chunk.byte_offset, chunk.byte_offset + chunk.size) for chunk in chunks]

    def archive(self, path: str) -> Archive | None:
        name = f"{path}.npz"
        if isinstance(group := self._root.find(path), _Group):
            if self.has(name):
                raise DataError(f"{group.label}: it is there twice, as a group and as {name}")
            return group
        return NpzArchive(partial(self.open, name)) if self.has(name) else None

    def children(self, folder: str) -> dict[str, bool]:
        """The names in a group, or at the top for "", and whether each is a group itself."""
        group = self._root.find(folder) if folder else self._root
        return {name: isinstance(group.find(name), _Group) for name in group.names} if isinstance(group, _Group) else {}

    def archive_names(self, folder: str) -> list[str]:
        group = self._root.find(folder)
        return [without_suffix(name, ".npz") for name in group.names] if isinstance(group, _Group) else []


class _Group:
    def __init__(self, label: str, group: h5py.Group) -> None:
        self.label, self._group = label, group
        with _readable(label):
            self.names = [name for name in keys_of(group) if not is_junk(name)]
        self._index = NameIndex(label, self.names)
        self._subgroups: dict[str, _Group] = {}  # listing one again for each of its members would be quadratic

    def find(self, path: str) -> _Group | h5py.Dataset | None:
        """The group or dataset at a path, in whichever case it is written."""
        first, _, rest = path.partition("/")
        if (name := self._index.find(first)) is None:
            return None
        if name not in self._subgroups:
            with _readable(f"{self.label}/{name}"):
                found = member(self.label, self._group, name)
            if not isinstance(found, h5py.Group):
                return None if rest else found
            self._subgroups[name] = _Group(f"{self.label}/{name}", found)
        return self._subgroups[name].find(rest) if rest else self._subgroups[name]

    def dataset(self, path: str) -> h5py.Dataset:
        """A dataset of numbers that is within the limits."""
        dataset, label = self.find(path), f"{self.label}/{path}"
        if not isinstance(dataset, h5py.Dataset):
            raise DataError(f"{label}: the dataset is missing")
        with _readable(label):
            if dataset.shape is None or dataset.dtype.kind not in "biuf":
                raise DataError(f"{label}: holds {dataset.dtype}, expected numbers")
            limits.check_array(label, dataset.shape, dataset.dtype)
            limits.check_array(label, dataset.chunks or (), dataset.dtype, limits.FRAME_BYTES)
        return dataset

    def array(self, name: str) -> np.ndarray:
        label, dataset = f"{self.label}/{name}", self.dataset(name)
        limits.check_array(label, dataset.shape, dataset.dtype, limits.FRAME_BYTES)
        _require_whole(label, dataset)
        with _readable(label):
            return np.asarray(dataset[()])

    def rows(self, name: str) -> Rows:
        label, dataset = f"{self.label}/{name}", self.dataset(name)
        if not dataset.shape:
            raise DataError(f"{label}: is one value, expected a row per frame")
        limits.check_frames(label, dataset.shape, dataset.dtype)
        return Rows(dataset.shape, dataset.dtype, (row[0] for row in _cut(label, dataset, [1] * len(dataset))))

    def series(self, *names: str) -> list[Series]:
        return [self._series(name) for name in names]

    def _series(self, name: str) -> Series:
        if self.find(name) is None:
            return Series(np.empty(0, np.int64), iter(()))
        frames = self._integers(f"{name}/frames")
        if self.find(f"{name}/stack") is not None:
            rows = self.rows(f"{name}/stack")
            count, arrays = rows.shape[0], rows.arrays
        else:
            label, flat = f"{self.label}/{name}/flat", self.dataset(f"{name}/flat")
            lengths = self._integers(f"{name}/lengths").tolist()
            if min(lengths, default=0) < 0 or flat.shape[:1] != (sum(lengths),):
                raise DataError(f"{label}: has shape {flat.shape}, which `lengths` does not cut into frames")
            limits.check_array(label, (max(lengths, default=0), *flat.shape[1:]), flat.dtype, limits.FRAME_BYTES)
            count, arrays = len(lengths), _cut(label, flat, lengths)
        if count != len(frames):
            raise DataError(f"{self.label}/{name}: holds {count} arrays for {len(frames)} `frames`")
        return Series(frames, arrays)

    def _integers(self, name: str) -> np.ndarray:
        label, dataset = f"{self.label}/{name}", self.dataset(name)
        if dataset.ndim != 1 or dataset.dtype.kind not in "iu":
            raise DataError(f"{label}: is {dataset.dtype} of shape {dataset.shape}, expected a list of integers")
        limits.check(label, "the series", len(dataset), limits.FRAMES, "frames")
        return self.array(name).astype(np.int64)


def _cut(label: str, dataset: h5py.Dataset, lengths: Iterable[int]) -> Iterator[np.ndarray]:
    """Consecutive runs of rows."""
    _require_whole(label, dataset)
    chunk_rows = dataset.chunks[0] if dataset.chunks else 1
    row_bytes = max(1, math.prod(dataset.shape[1:]) * dataset.dtype.itemsize)
    window, start, stop = np.empty((0, *dataset.shape[1:]), dataset.dtype), 0, 0  # the rows from start to stop
    for length in lengths:
        if start + length > stop:
            end = start + max(_AHEAD_FRAMES * length, _AHEAD_BYTES // row_bytes)
            if end - end % chunk_rows >= start + length:
                end -= end % chunk_rows
            with _readable(label):
                window = np.concatenate([window, dataset[stop:end]]) if len(window) else dataset[stop:end]
            stop = end
        yield window[:length].copy()  # a view would keep its whole window alive
        window, start = window[length:], start + length


def _readable(label: str) -> AbstractContextManager[None]:
    return as_data_error(label, "truncated, damaged or not HDF5", *H5_ERRORS)


def _require_whole(label: str, dataset: h5py.Dataset) -> None:
    with _readable(label):
        require_written(label, dataset)
        require_chunk_sizes(label, dataset)
