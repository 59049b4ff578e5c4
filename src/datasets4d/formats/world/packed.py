"""A world packed into one HDF5 file, read in place."""

import math
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401  (registers Zstd)
import numpy as np

from datasets4d.formats.hdf5_layout import H5_ERRORS, member
from datasets4d.formats.world.files import Archive, BorrowedFile, Rows, Series
from datasets4d.formats.world.npz_archive import NpzArchive
from datasets4d.io.files import File, LocalFile
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError, as_data_error

# A chunk can span many frames and is inflated whole for any of them. Reading ahead spreads that cost, up to these.
_AHEAD_FRAMES, _AHEAD_BYTES = 8, 64 << 10


@contextmanager
def open_packed(path: Path) -> Iterator["PackedWorld"]:
    LocalFile(str(path)).close()  # names a missing file or a Git LFS pointer as such
    with _readable(str(path)):
        file = h5py.File(path, "r", rdcc_nbytes=0, locking=False)  # HDF5's cache is per dataset, and there are many
    with file:
        yield PackedWorld(str(path), file)


class PackedWorld:
    def __init__(self, name: str, file: h5py.File) -> None:
        self._name, self._file = name, file

    def label(self, path: str) -> str:
        return f"{self._name}/{path}"

    def has(self, path: str) -> bool:
        return _find(self._name, self._file, path) is not None

    def open(self, path: str) -> File:
        label, dataset = self.label(path), _dataset(self._name, self._file, path)
        if dataset.ndim != 1 or dataset.dtype.itemsize != 1:
            raise DataError(f"{label}: is {dataset.dtype} of shape {dataset.shape}, expected a file's bytes")

        def read_into(start: int, buffer: memoryview) -> None:
            with _readable(label):
                buffer[:] = dataset[start : start + len(buffer)].tobytes()

        return BorrowedFile(label, len(dataset), read_into)

    def archive(self, path: str) -> Archive | None:
        if isinstance(group := _find(self._name, self._file, path), h5py.Group):
            return _Group(self.label(path), group)
        name = f"{path}.npz"
        return NpzArchive(partial(self.open, name)) if self.has(name) else None

    def archive_names(self, folder: str) -> list[str]:
        if not isinstance(group := _find(self._name, self._file, folder), h5py.Group):
            return []
        with _readable(self.label(folder)):
            return [name.removesuffix(".npz") for name in group if not name.startswith(".")]


class _Group:
    def __init__(self, label: str, group: h5py.Group) -> None:
        self.label, self._group = label, group

    def array(self, name: str) -> np.ndarray:
        dataset = _dataset(self.label, self._group, name)
        limits.check_array(f"{self.label}/{name}", dataset.shape, dataset.dtype, limits.FRAME_BYTES)
        with _readable(f"{self.label}/{name}"):
            return np.asarray(dataset[()])

    def rows(self, name: str) -> Rows:
        label, dataset = f"{self.label}/{name}", _dataset(self.label, self._group, name)
        if not dataset.shape:
            raise DataError(f"{label}: is one value, expected a row per frame")
        limits.check_frames(label, dataset.shape, dataset.dtype)
        return Rows(dataset.shape, dataset.dtype, (row[0] for row in _cut(label, dataset, [1] * len(dataset))))

    def series(self, *names: str) -> list[Series]:
        return [self._series(name) for name in names]

    def _series(self, name: str) -> Series:
        if _find(self.label, self._group, name) is None:
            return Series(np.empty(0, np.int64), iter(()))
        frames = self._integers(f"{name}/frames")
        if _find(self.label, self._group, f"{name}/stack") is not None:
            rows = self.rows(f"{name}/stack")
            count, arrays = rows.shape[0], rows.arrays
        else:
            label, flat = f"{self.label}/{name}/flat", _dataset(self.label, self._group, f"{name}/flat")
            lengths = self._integers(f"{name}/lengths").tolist()
            if min(lengths, default=0) < 0 or flat.shape[:1] != (sum(lengths),):
                raise DataError(f"{label}: has shape {flat.shape}, which `lengths` does not cut into frames")
            limits.check_array(label, (max(lengths, default=0), *flat.shape[1:]), flat.dtype, limits.FRAME_BYTES)
            count, arrays = len(lengths), _cut(label, flat, lengths)
        if count != len(frames):
            raise DataError(f"{self.label}/{name}: holds {count} arrays for {len(frames)} `frames`")
        return Series(frames, arrays)

    def _integers(self, name: str) -> np.ndarray:
        array = self.array(name)
        if array.ndim != 1 or array.dtype.kind not in "iu":
            raise DataError(
                f"{self.label}/{name}: is {array.dtype} of shape {array.shape}, expected a list of integers"
            )
        limits.check(f"{self.label}/{name}", "the series", len(array), limits.FRAMES, "frames")
        return array.astype(np.int64)


def _cut(label: str, dataset: h5py.Dataset, lengths: Iterable[int]) -> Iterator[np.ndarray]:
    """Consecutive runs of rows."""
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


def _find(label: str, node: h5py.Group, path: str) -> h5py.Group | h5py.Dataset | None:
    with _readable(f"{label}/{path}"):
        for name in path.split("/"):
            if not isinstance(node, h5py.Group) or node.get(name, getlink=True) is None:
                return None
            node, label = member(label, node, name), f"{label}/{name}"
    return node


def _dataset(label: str, group: h5py.Group, path: str) -> h5py.Dataset:
    dataset, label = _find(label, group, path), f"{label}/{path}"
    if not isinstance(dataset, h5py.Dataset):
        raise DataError(f"{label}: the dataset is missing")
    with _readable(label):
        if dataset.shape is None or dataset.dtype.kind not in "biuf":
            raise DataError(f"{label}: holds {dataset.dtype}, expected numbers")
        limits.check_array(label, dataset.shape, dataset.dtype)
        limits.check_array(label, dataset.chunks or (), dataset.dtype, limits.FRAME_BYTES)
    return dataset
