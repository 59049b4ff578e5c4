"""The lazy array."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from datasets4d.formats.base import FrameFormat, StreamedFormat, Take, WholeFormat
from datasets4d.formats.indexing import runs, split
from datasets4d.formats.reference import Reference
from datasets4d.formats.registry import format_of
from datasets4d.formats.scratch import ScratchFile, holds_user_arrays
from datasets4d.formats.unreadable import UNREADABLE
from datasets4d.io import Source
from datasets4d.io.access import STRANGER, Access
from datasets4d.kinds import Meaning
from datasets4d.runtime.threads import cores, prefetch_map

BLOCK_BYTES = 16 << 20  # of decoded frames, when an array is read piece by piece
AHEAD_BYTES = 128 << 20  # of blocks under way while a remote array is iterated


class LazyArray(NDArrayOperatorsMixin):
    """An array in a file, on disk or on the Hub. Rows hold them, and `datasets4d.array` makes one of your own values.

    Any NumPy index reads only the frames that it needs. It returns a NumPy array of the stored dtype and bits, which
    belongs to the caller. Iteration reads ahead, and `np.asarray` and arithmetic read the whole array.

    Example:
        >>> flow = cases[0]["flow"]
        >>> flow.shape, flow.dtype.name, flow.meaning.kind.name
        ((11, 48, 64, 2), 'float16', 'flow')
        >>> flow[2:4, :16].shape
        (2, 16, 64, 2)
    """

    __hash__ = object.__hash__

    def __init__(
        self,
        reference: Reference,
        meaning: Meaning | None = None,
        access: Access = STRANGER,
        scratch: ScratchFile | None = None,
    ) -> None:
        """Rows and `datasets4d.array` call this.

        Args:
            reference: Where the array is stored.
            meaning: Its kind, axes and pixel grid, or None if they are unknown. The reference's own grid wins.
            access: The load that it came from, which has its token.
            scratch: The temporary file that it owns.
        """
        if meaning is not None and reference.grid is None:
            reference = reference.replace(grid=meaning.grid)
        self.reference, self._column_meaning, self.access, self._scratch = reference, meaning, access, scratch
        self.format = format_of(reference)

    @cached_property
    def meaning(self) -> Meaning | None:
        """The array's kind, axes and pixel grid, or None if they are unknown."""
        meaning, grid = self._column_meaning, self.reference.grid
        return meaning._replace(grid=grid) if meaning and grid and grid != meaning.grid else meaning

    def with_meaning(self, meaning: Meaning) -> LazyArray:
        """The same stored values, as another kind or on another grid."""
        return LazyArray(self.reference.replace(grid=None), meaning, self.access, self._scratch)

    def located(self) -> LazyArray:
        """The same array, with a reference that says where each of its chunks lies if the file does."""
        reference = self.format.located(self.reference, self.source)
        return self if reference is self.reference else LazyArray(reference, self.meaning, self.access)

    def on_video_grid(self) -> LazyArray | None:
        """A map of another canvas on the video's grid, or None if it is no such map or nothing says where it lies."""
        reference = self.format.on_video_grid(self.reference)
        return reference and LazyArray(reference, self.meaning, self.access)

    def to_struct(self) -> dict[str, Any]:
        """The value that a row stores. From now on a temporary file outlives this object."""
        if self._scratch:
            self._scratch.keep()
        return self.reference.to_struct()

    @property
    def source(self) -> Source:
        """The folder or repo that holds the array. An inline array has an empty one."""
        return self.access.source(self.reference.source or "/dev/null")

    @property
    def files(self) -> dict[str, int | None]:
        """The size, where it is known, of each file that holds a part of the array, by its path in `source`."""
        return self.format.files(self.reference)

    @property
    def is_users(self) -> bool:
        """Whether it holds values that came from Python, and not from one of a source's files."""
        return self.reference.data is not None or holds_user_arrays(self.reference.source or "")

    @property
    def fault(self) -> str | None:
        """Why the array could not be found when its row was made, or None. Using such an array is a `DataError`."""
        return self.reference.key if self.format is UNREADABLE else None

    @property
    def remote(self) -> bool:
        """Whether reading the array waits for the network: it is in a Hub repo, and has not been downloaded."""
        return self.source.needs_network(self.format.last_file(self.reference))

    @cached_property
    def _measured(self) -> Reference:
        """The reference with its shape and dtype. For the few arrays that no manifest describes, it opens a file."""
        reference = self.reference
        if reference.shape is None or reference.dtype is None:
            shape, dtype = self.format.measure(reference, self.source)
            reference.require_shape(shape)
            if reference.frames is not None:
                shape = [len(reference.frames), *shape[1:]]
            reference = reference.replace(shape=shape, dtype=dtype)
        reference.require_valid()
        self.format.check_limits(reference)
        return reference

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return tuple(self._measured.shape or ())

    @property
    def dtype(self) -> np.dtype:
        """The stored dtype."""
        return np.dtype(self._measured.dtype)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of values."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes of the decoded array."""
        return self.size * self.dtype.itemsize

    @property
    def framed(self) -> bool:
        """Whether frames are stored apart, so that reading one costs less than reading all."""
        return isinstance(self.format, FrameFormat)

    def __len__(self) -> int:
        claimed = self.reference.shape
        return claimed[0] if claimed and claimed[0] >= 0 else self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        is_of_frames = isinstance(key, int | slice) and self.ndim >= 3  # which `read` may have a better way to
        if not self.framed and not (is_of_frames and key != slice(None)):
            return self._slice_whole(key)
        frames, rest = split(key, self.shape)
        basic = all(item is None or item is Ellipsis or isinstance(item, int | slice) for item in rest)
        if basic and len(rest) > 1 and isinstance(rest[0], slice) and len(frames) > self.block:
            return self._read_parts(frames, rest)
        whole = self.read(frames)
        part = whole[rest]
        is_small_view = basic and isinstance(part, np.ndarray) and part.size < whole.size
        return part.copy() if is_small_view else part

    def _read_parts(self, frames: Sequence[int], part: tuple[Any, ...]) -> np.ndarray:
        """A part of each of many frames, with one block of whole frames in memory at a time."""
        shape = np.broadcast_to(False, (len(frames), *self.shape[1:]))[part].shape
        out = np.empty(shape, self.dtype)
        for start, block in self.blocks(frames):
            out[start : start + len(block)] = block[part]
        return out

    def read(self, frames: Sequence[int], out: np.ndarray | None = None) -> np.ndarray:
        """Decode the frames with these numbers, which must be in range, into a new array or a C-contiguous `out`."""
        reference = self._measured
        if out is None:
            out = np.empty((len(frames), *self.shape[1:]), self.dtype)
        if not out.size:
            return out
        stored = self._stored_frames(frames)
        if isinstance(self.format, FrameFormat):
            self.format.read(reference, self.source, stored, out)
        elif not (isinstance(self.format, WholeFormat) and self.format.take(reference, self.source, stored, out)):
            whole = self._whole(keep=True)
            for places, first in runs(stored):
                out[places] = reference.converted(whole[first : first + places.stop - places.start])
        return out

    def _stored_frames(self, frames: Sequence[int]) -> Sequence[int]:
        stored = self.reference.frames
        return frames if stored is None else [stored[frame] for frame in frames]

    def read_each(self, frames: Sequence[int], take: Take, *, keep: bool = True) -> None:
        """Give `take` the frames in blocks, in any order and perhaps on several threads. It must copy what it needs.

        Without `keep`, nothing is held in memory for the next read.
        """
        reference = self._measured
        if isinstance(self.format, StreamedFormat):
            stored = self._stored_frames(frames)
            self.format.read_each(reference, self.source, stored, lambda at, frame: take(at, frame[None]), keep=keep)
        elif keep or self.framed:
            for start, block in self.blocks(frames):
                take(start, block)
        else:
            whole = np.asarray(self)
            for start in range(0, len(frames), self.block):
                take(start, whole[list(frames[start : start + self.block])])

    def _whole(self, *, keep: bool) -> np.ndarray:
        assert isinstance(self.format, WholeFormat)
        stored = self.format.load(self._measured, self.source, keep=keep)
        self._measured.require_shape(stored.shape)
        return stored

    def _slice_whole(self, key: Any, *, keep: bool = True) -> Any:
        stored = self._whole(keep=keep)
        if self.reference.frames is not None:
            frames, key = split(key, self.shape)
            stored = stored[list(self._stored_frames(frames))]
        part = self._measured.converted(stored[key])
        is_ours = stored.flags.writeable and stored.flags.carray and not keep
        return part.copy() if not is_ours and np.may_share_memory(part, stored) else part

    @property
    def block(self) -> int:
        """The frames in one block: enough for every thread, and few enough to hold."""
        return max(min(cores(), 8), BLOCK_BYTES * len(self) // max(1, self.nbytes))

    def blocks(self, frames: Sequence[int]) -> Iterator[tuple[int, np.ndarray]]:
        """Decode these frames in blocks, reading ahead. Each item is a position in `frames` and its block."""
        step = self.block
        starts = range(0, len(frames), step)
        if len(starts) < 2 or not isinstance(self.format, FrameFormat):
            depth = 0
        elif self.format.sequential or not self.remote:
            depth = int(cores() > 1)  # a video's decoder can be at only one place
        else:
            depth = max(1, AHEAD_BYTES * len(self) // max(1, step * self.nbytes))
        return prefetch_map(lambda start: (start, self.read(frames[start : start + step])), starts, depth)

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
        return _restore, (self.to_struct(), self.access, self.meaning)

    def _reduce_for_a_process(self) -> tuple[Any, ...]:
        """The receiver owns a temporary file too, so that a worker's rows leave none behind, epoch after epoch."""
        if self._scratch:
            with suppress(OSError):  # a file system without hard links
                return _receive, (self._scratch.link(), self.reference, self.access, self.meaning)
        return self.__reduce__()

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it never changes

    def __repr__(self) -> str:
        if self.fault:
            return f"LazyArray(unreadable: {self.fault!r})"
        reference = self.__dict__.get("_measured", self.reference)
        shape = str(tuple(reference.shape)).replace("-1", "?") if reference.shape is not None else "?"
        where = "inline" if reference.data is not None else f"from {reference.path!r}"
        return f"LazyArray(shape={shape}, dtype={reference.dtype or '?'}, {where})"


def _restore(struct: dict[str, Any], access: Access, meaning: Meaning | None) -> LazyArray:
    return LazyArray(Reference.from_struct(struct), meaning, access)


def _receive(file: Path, reference: Reference, access: Access, meaning: Meaning | None) -> LazyArray:
    return LazyArray(reference.replace(path=file.name), meaning, access, ScratchFile(file))


ForkingPickler.register(LazyArray, LazyArray._reduce_for_a_process)
