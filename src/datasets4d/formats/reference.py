"""A reference: where an array is stored, as one Arrow struct."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from datasets4d.io import File, Source
from datasets4d.io.source import inside
from datasets4d.kinds import Coverage, Grid
from datasets4d.runtime.errors import DataError

# Of the struct. Version 1 left a grid's coverage to the column. For what version 3 changed, see `_upgrade_to_3`.
VERSION = 3
AS_STORED = "as stored"  # the `key` of a video whose display rotation is not applied

# What was applied to a stored chunk, as bits of `Reference.codecs`.
SHUFFLE, LZF, DEFLATE = 1, 2, 4


class Reference(NamedTuple):
    """Saved datasets and hub packages store these fields. `datasets` refuses stored data if one is added."""

    format: str
    source: str | None = None  # an absolute folder, or hf://datasets/<org>/<name>@<commit>
    path: str | None = None  # the file, or the folder of pictures
    key: str | None = None  # the array in the file
    size: int | None = None  # of the file, in bytes
    shape: Sequence[int] | None = None  # -1 or None where only the file knows
    dtype: str | None = None
    grid: Grid | None = None  # None leaves it to the column
    frames: Sequence[int] | None = None  # the stored frames on the timeline; None is all
    total: int | None = None  # with `frames`, how many are stored
    convert: str | None = None  # "nonzero", "zero" or "alpha": how stored values become a mask
    names: Sequence[str] | None = None  # the picture files, or what else the format needs to know
    offsets: Sequence[int] | None = None  # this and the next two have an entry for each stored chunk
    lengths: Sequence[int] | None = None
    codecs: Sequence[int] | None = None
    crc: int | None = None
    data: bytes | None = None  # an inline array, in C order

    @classmethod
    def from_struct(cls, struct: Mapping[str, Any]) -> Self:
        """A reference from a row of any version, which may be a stranger's."""
        values = {name: value for name, value in struct.items() if value is not None}
        version = values.pop("version", None)
        name = values.get("path") or "an inline array"
        if version not in range(1, VERSION + 1):
            raise DataError(
                f"{name}: its reference has format version {version}, and this release reads versions up to "
                f"{VERSION}. Upgrade datasets4d"
            )
        if not _PYTHON_TYPES.issuperset(map(type, values.values())):
            values = {name: _from_numpy(value) for name, value in values.items()}
        if version < 3:
            _upgrade_to_3(values)
        try:
            values["grid"] = _parse_grid(values.get("grid"), version, values.get("format"))
            return cls(**values)
        except (TypeError, ValueError) as error:
            raise DataError(f"{name}: not a valid reference ({error})") from None

    def to_struct(self) -> dict[str, Any]:
        """The value that a row stores."""
        return dict(zip(self._fields, self), version=VERSION, grid=self.grid and self.grid.to_stored())

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return self._replace(**changes)

    @property
    def name(self) -> str:
        """The file, for messages."""
        return "an inline array" if self.data is not None else f"{self.source}/{self.path}"

    @property
    def times(self) -> Sequence[int] | None:
        """The original time of each frame, which a retimed pair's pictures and cameras hold in `offsets`."""
        return self.offsets if self.format in _TIMED_FORMATS else None

    def with_times(self, times: Sequence[int] | None) -> Self:
        """The same array with these `times`, if its format has room for them."""
        return self.replace(offsets=times) if self.format in _TIMED_FORMATS else self

    def open(self, source: Source) -> File:
        """The file, refused if its size is not the one that the row states."""
        return open_sized(source, self.path or "", self.size)

    def require_shape(self, stored: Sequence[int]) -> None:
        """Refuse a stored array that is not the one that the row describes."""
        claimed = list(self.shape or stored)
        if self.frames is not None:
            claimed[0] = self.total or 0
        if len(claimed) != len(stored) or any(want not in (-1, have) for want, have in zip(claimed, stored)):
            raise DataError(
                f"{self.name}: it holds an array of shape {tuple(stored)}, and its case needs {tuple(claimed)}"
            )

    def converted(self, stored: np.ndarray) -> np.ndarray:
        """Values of an array that is read whole, as the row has them."""
        if self.convert:
            return stored == 0 if self.convert == "zero" else stored != 0
        if stored.dtype != np.dtype(self.dtype):
            raise DataError(f"{self.name}: it holds {stored.dtype}, and its row says {np.dtype(self.dtype)}")
        return stored

    def require_valid(self) -> None:
        """Refuse a dtype or a choice of frames that cannot be."""
        if self.dtype not in _DTYPES:
            raise DataError(f"{self.name}: {self.dtype!r} is not a dtype of numbers or booleans")
        if self.frames is None:
            return
        shape = tuple(self.shape or ())
        if shape[:1] != (len(self.frames),) or not all(0 <= frame < (self.total or 0) for frame in self.frames):
            raise DataError(f"{self.name}: its reference's frames do not fit its shape {shape}")


def _upgrade_to_3(values: dict[str, Any]) -> None:
    """Videos were not turned upright, and a row states their stored size. Camera files were read by seven keys."""
    if values.get("format") == "mp4":
        values["key"] = AS_STORED
    elif values.get("format") == "transforms":
        keys = values.get("names") or _OLD_CAMERA_KEYS.values()
        values["names"] = [f"camera_{role}={key}" for role, key in zip(_OLD_CAMERA_KEYS, keys)]


def _from_numpy(value: Any) -> Any:
    """NumPy's formatter turns lists into arrays, and integers beside nulls into floats."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, float):
        return None if np.isnan(value) else int(value)
    return value


def _parse_grid(stored: Sequence[int] | None, version: int, format: str | None) -> Grid | None:
    if stored is not None:
        return Grid.from_stored(stored)
    if version > 1:
        return Grid()
    return Grid(Coverage.UNRELATED) if format == "exr" else None  # version 1 knew DynPose's depth by its format


def open_sized(source: Source, path: str, size: int | None) -> File:
    """A file that a row names, refused if it leaves its source or has another size."""
    file = source.open(inside(source, path), size)
    if size is not None and size != file.size:
        with file:
            file.require(size)
            raise changed(file)
    return file


def changed(file: File) -> DataError:
    """The error for a file that is no longer what its row describes."""
    return DataError(f"{file.name}: the file has changed since its row was made. Load the dataset again")


def dtype_name(dtype: np.dtype) -> str:
    """`float16`, or `>f2` when the byte order is not the machine's."""
    return _DTYPE_NAMES.get(dtype, dtype.str)


_DTYPE_NAMES = {np.dtype(code): np.dtype(code).name for code in "?bBhHiIqQefd"}  # `name` is slow to compute
_DTYPES = {dtype_name(dtype.newbyteorder(order)) for dtype in _DTYPE_NAMES for order in ("<", ">")}
_TIMED_FORMATS = ("mp4", "png", "transforms", "inline")
_OLD_CAMERA_KEYS = {"frames": "frames", "picture": "file_path", "matrix": "transform_matrix"}
_OLD_CAMERA_KEYS |= {"fx": "fl_x", "fy": "fl_y", "cx": "cx", "cy": "cy"}
_PYTHON_TYPES = {str, int, list, bytes}
