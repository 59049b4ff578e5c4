"""A reference: where an array is stored, as one Arrow struct."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from datasets4d.io import File, source_at
from datasets4d.io.source import inside
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError

VERSION = 1

# What was applied to a stored chunk, as bits of `Reference.codecs`.
SHUFFLE, LZF, DEFLATE = 1, 2, 4

FORMATS = ("hdf5", "npz", "mp4", "png", "exr", "transforms", "inline")


class Reference(NamedTuple):
    """Saved datasets and hub packages store these fields, so a change to them needs a new `VERSION`."""

    format: str
    source: str | None = None  # an absolute folder, or hf://datasets/<org>/<name>@<commit>
    path: str | None = None  # the file, or the folder of PNGs
    key: str | None = None  # the array in the file
    size: int | None = None  # of the file
    shape: Sequence[int] | None = None  # -1 or None where only the file knows
    dtype: str | None = None
    grid: Sequence[int] | None = None  # (H, W) of the video, for an array whose own shape does not tell
    frames: Sequence[int] | None = None  # the stored frames on the timeline; None is all
    total: int | None = None  # with `frames`, how many are stored
    convert: str | None = None  # "nonzero", "zero" or "alpha": how stored values become a mask
    names: Sequence[str] | None = None  # the PNG files, or the keys of a camera file
    offsets: Sequence[int] | None = None  # the next three have an entry for each stored chunk
    lengths: Sequence[int] | None = None
    codecs: Sequence[int] | None = None
    crc: int | None = None
    data: bytes | None = None  # an inline array, in C order

    @classmethod
    def inline(cls, array: np.ndarray, grid: Sequence[int] | None = None) -> Self:
        """A reference that holds the array itself."""
        if array.dtype.kind not in "biuf":
            raise TypeError(f"An array column holds numbers or booleans, not {array.dtype}")
        return cls("inline", shape=array.shape, dtype=dtype_name(array.dtype), grid=grid, data=array.tobytes())

    @classmethod
    def from_struct(cls, struct: Mapping[str, Any]) -> Self:
        """A reference from a row, which may be a stranger's."""
        if struct.get("version") != VERSION:
            raise DataError(
                f"{struct.get('path') or 'an inline array'}: its reference has format version "
                f"{struct.get('version')}, and this release reads version {VERSION}. Upgrade datasets4d"
            )
        values = {name: value for name, value in struct.items() if value is not None and name in _NAMES}
        for name in _NUMERIC.intersection(values):  # NumPy's formatter turns integers beside nulls into floats
            value = values[name]
            if isinstance(value, np.ndarray):
                values[name] = value.tolist()
            elif isinstance(value, float):
                values[name] = None if value != value else int(value)
        if values.get("format") not in FORMATS:
            raise DataError(f"{values.get('path')}: {values.get('format')!r} is not one of {', '.join(FORMATS)}")
        return cls(**values)

    def to_struct(self) -> dict[str, Any]:
        """The value that a row stores."""
        return dict(zip(_NAMES, self), version=VERSION)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return self._replace(**changes)

    @property
    def name(self) -> str:
        """The file, for messages."""
        return "an inline array" if self.format == "inline" else f"{self.source}/{self.path}"

    @property
    def remote(self) -> bool:
        """Whether reading the array waits for the network: it is in a Hub repo, and has not been downloaded."""
        last = f"{self.path}/{self.names[-1]}" if self.format == "png" and self.names else self.path
        return self.source is not None and source_at(self.source).needs_network(last or "")

    def files(self) -> dict[str, int | None]:
        """The size, where it is known, of each file that holds a part of the array, by path."""
        if self.format == "png":
            return {f"{self.path}/{name}": size for name, size in zip(self.names or (), self.lengths or ())}
        return {} if self.path is None else {self.path: self.size}

    def open(self, picture: int | None = None) -> File:
        """The file, or one PNG of the folder."""
        path, size = self.path or "", self.size
        if picture is not None:
            if not 0 <= picture < min(len(self.names or ()), len(self.lengths or ())):
                raise DataError(f"{self.name}: the folder has no frame {picture}")
            path, size = f"{path}/{(self.names or ())[picture]}", (self.lengths or ())[picture]
        file = source_at(self.source or "").open(inside(self.source, path), size)
        if size is not None and size != file.size:
            with file:
                file.require(size)
                raise changed(file)
        return file

    def require_shape(self, stored: Sequence[int]) -> None:
        """Refuse a stored array that is not the one that the row describes."""
        claimed = list(self.shape or stored)
        if self.frames is not None:
            claimed[0] = self.total or 0
        if len(claimed) != len(stored) or any(want not in (-1, have) for want, have in zip(claimed, stored)):
            raise DataError(
                f"{self.name}: it holds an array of shape {tuple(stored)}, and its case needs {tuple(claimed)}"
            )

    def check(self) -> None:
        """Refuse a known shape and dtype that cannot be, before anything is allocated for them."""
        shape = self.shape or ()
        if self.dtype not in _DTYPES:
            raise DataError(f"{self.name}: {self.dtype!r} is not a dtype of numbers or booleans")
        if self.format in ("npz", "transforms", "inline"):
            limits.check_array(self.name, shape, self.dtype, limits.MEMBER_BYTES)
        else:
            limits.check_frames(self.name, shape or (-1,), self.dtype)
        if self.frames is not None and (
            list(shape[:1]) != [len(self.frames)] or not all(0 <= frame < (self.total or 0) for frame in self.frames)
        ):
            raise DataError(f"{self.name}: its reference's frames do not fit its shape {tuple(shape)}")


def changed(file: File) -> DataError:
    """The error for a file that is no longer what its row describes."""
    return DataError(f"{file.name}: the file has changed since its row was made. Load the dataset again")


def dtype_name(dtype: np.dtype) -> str:
    """`float16`, or `>f2` when the byte order is not the machine's."""
    return dtype.name if dtype.isnative else dtype.str


_DTYPES = {dtype_name(np.dtype(order + code)) for order in "<>" for code in "?bBhHiIqQefd"}
_NAMES = dict.fromkeys(Reference._fields)
_NUMERIC = {"size", "total", "shape", "grid", "frames", "names", "offsets", "lengths", "codecs", "crc"}
