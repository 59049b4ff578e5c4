"""The lazy array."""

import math
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from datasets4d.formats.indexing import split
from datasets4d.formats.reference import Reference
from datasets4d.io import source_at
from datasets4d.runtime.cache import cached_property
from datasets4d.runtime.errors import DataError, as_data_error
from datasets4d.runtime.threads import cores, prefetch_map

BLOCK_BYTES = 16 << 20  # of decoded frames, when an array is read piece by piece
AHEAD_BYTES = 128 << 20  # of blocks under way while a remote array is iterated

# A reader is imported on first use. It has `read` (some frames) or `load` (the whole array), `measure` if its
# references may leave the shape open, and `warm_up` if it has kernels.
_READERS = {"hdf5": "hdf5", "npz": "npz", "mp4": "mp4", "png": "png", "exr": "exr", "transforms": "cameras"}


class LazyArray(NDArrayOperatorsMixin):
    """An array in a file, on disk or on the Hub. Indexing reads only the frames asked for, and returns NumPy.

    The result has the stored dtype and bits, and belongs to the caller. `np.asarray` and arithmetic read it all.
    """

    __hash__ = object.__hash__

    def __init__(self, reference: Reference) -> None:
        self.reference = reference

    @property
    def _reader(self) -> Any:
        return import_module(f"datasets4d.formats.{_READERS[self.reference.format]}")

    def warm_up(self) -> None:
        """Import the reader and load its kernels, without touching the file."""
        if self.reference.format in _READERS and hasattr(self._reader, "warm_up"):
            self._reader.warm_up()

    @property
    def _open_ended(self) -> bool:
        reference = self.reference
        return reference.format in ("npz", "exr") and (None in (reference.shape, reference.dtype))

    @cached_property
    def measured(self) -> Reference:
        """The reference with its shape and dtype. For the few arrays that no manifest describes, it opens a file."""
        reference = self.reference
        if self._open_ended:
            shape, dtype = self._reader.measure(reference)
            reference.require_shape(shape)
            if reference.frames is not None:
                shape = [len(reference.frames), *shape[1:]]
            reference = reference.replace(shape=shape, dtype=dtype)
        reference.check()
        return reference

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.measured.shape or ())

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.measured.dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """Of the decoded array."""
        return self.size * self.dtype.itemsize

    @property
    def framed(self) -> bool:
        """Whether frames are stored apart, so that reading one costs less than reading all."""
        return self.reference.format in ("hdf5", "mp4", "png", "exr")

    def __len__(self) -> int:
        claimed = self.reference.shape
        return claimed[0] if claimed and claimed[0] >= 0 else self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        if not self.framed:
            return self._slice_whole(key)
        frames, rest = split(key, self.shape)
        plain = all(item is None or item is Ellipsis or isinstance(item, int | slice) for item in rest)
        if plain and len(rest) > 1 and isinstance(rest[0], slice) and len(frames) > self.block:
            # A part of each of many frames: hold one block of whole frames at a time.
            out = np.empty(np.broadcast_to(False, (len(frames), *self.shape[1:]))[rest].shape, self.dtype)
            for start, block in self.blocks(frames):
                out[start : start + len(block)] = block[rest]
            return out
        whole = self.read(frames)
        part = whole[rest]
        return part.copy() if isinstance(part, np.ndarray) and plain and part.size < whole.size else part

    def read(self, frames: Sequence[int], out: np.ndarray | None = None) -> np.ndarray:
        """The frames with these numbers, which must be in range, decoded into a C-contiguous `out` if given."""
        reference = self.measured
        if out is None:
            out = np.empty((len(frames), *self.shape[1:]), self.dtype)
        if not self.framed:
            out[...] = self._slice_whole(np.asarray(frames, np.intp))
        elif out.size:
            stored = frames if reference.frames is None else [reference.frames[frame] for frame in frames]
            self._reader.read(reference, stored, out)
        return out

    def _slice_whole(self, key: Any, *, keep: bool = True) -> Any:
        reference = self.measured
        if reference.format == "inline":
            with as_data_error(reference.name, "its data does not fit its shape", ValueError):
                stored = np.frombuffer(reference.data or b"", self.dtype).reshape(self.shape)
        else:
            stored = self._reader.load(reference, keep=keep)
            reference.require_shape(stored.shape)
        if not reference.convert and stored.dtype != self.dtype:
            raise DataError(f"{reference.name}: it holds {stored.dtype}, and its row says {self.dtype}")
        if reference.frames is not None:
            frames, key = split(key, self.shape)
            stored = stored[[reference.frames[frame] for frame in frames]]
        part = stored[key]
        if reference.convert:
            return part == 0 if reference.convert == "zero" else part != 0
        own = stored.flags.writeable and stored.flags.carray and not keep
        return part.copy() if not own and np.may_share_memory(part, stored) else part

    @property
    def block(self) -> int:
        """The frames in one block: enough for every thread, and few enough to hold."""
        return max(min(cores(), 8), BLOCK_BYTES * len(self) // max(1, self.nbytes))

    def blocks(self, frames: Sequence[int]) -> Iterator[tuple[int, np.ndarray]]:
        """(position in `frames`, decoded frames) block by block, with the next ones under way."""
        step, reference = self.block, self.measured
        if not self.framed:
            depth = 0
        elif reference.format == "mp4" or not reference.remote:
            depth = int(cores() > 1)  # a video's decoder can be at only one place
        else:
            depth = max(1, AHEAD_BYTES * len(self) // max(1, step * self.nbytes))
        starts = range(0, len(frames), step)
        return prefetch_map(lambda at: (at, self.read(frames[at : at + step])), starts, depth if len(starts) > 1 else 0)

    def __iter__(self) -> Iterator[Any]:
        for _, block in self.blocks(range(len(self))):
            yield from block

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("A lazy array has no memory to share: it must be read, which is a copy")
        return np.asarray(self[...] if self.framed else self._slice_whole(..., keep=False), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(out, LazyArray) for out in options.get("out", ())):
            raise TypeError("A lazy array cannot be changed in place. Read it first, with np.asarray")
        arrays = [np.asarray(value) if isinstance(value, LazyArray) else value for value in inputs]
        return getattr(ufunc, method)(*arrays, **options)

    def __eq__(self, other: Any) -> Any:
        """Elementwise. `datasets` compares values with their structs, and that must read nothing."""
        return NotImplemented if other is None or isinstance(other, dict | str) else np.equal(self, other)

    def __ne__(self, other: Any) -> Any:
        return NotImplemented if (equal := self.__eq__(other)) is NotImplemented else ~equal

    def __reduce__(self) -> tuple[Any, ...]:
        source = self.reference.source
        return _restore, (self.reference.to_struct(), source and source_at(source))

    def __repr__(self) -> str:
        reference = self.__dict__.get("measured", self.reference)
        shape = str(tuple(reference.shape)).replace("-1", "?") if reference.shape is not None else "?"
        where = "inline" if reference.format == "inline" else f"from {reference.path!r}"
        return f"LazyArray(shape={shape}, dtype={reference.dtype or '?'}, {where})"


def lazy_row(row: dict[str, Any]) -> dict[str, Any]:
    """The row with a lazy array for each reference."""
    return {name: LazyArray(value) if isinstance(value, Reference) else value for name, value in row.items()}


def _restore(struct: dict[str, Any], _source: object) -> LazyArray:
    """Unpickling the source is what hands a spawned worker its token."""
    return LazyArray(Reference.from_struct(struct))
