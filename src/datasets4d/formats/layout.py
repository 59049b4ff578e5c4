"""What a file holds: its arrays, and the scalars and short lists that are stored beside them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np


@dataclass
class StoredArray:
    """One array of a file, in the terms of a reference's fields."""

    shape: list[int]
    dtype: str
    offsets: list[int] | None = None
    lengths: list[int] | None = None
    codecs: list[int] | None = None
    crc: int | None = None


@dataclass
class Layout:
    """A file's arrays and small values, by key. A file that is one array has it under the empty key."""

    arrays: dict[str, StoredArray] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """A layout from the disk cache."""
        return cls({key: StoredArray(**fields) for key, fields in stored["arrays"].items()}, stored["values"])


def is_small(shape: Sequence[int], dtype: np.dtype) -> bool:
    """Whether an array is a setting, such as `stride` or `shape`, and is read when its file is described."""
    return len(shape) <= 1 and math.prod(shape) <= 8 and dtype.kind in "biufSUO" and dtype.itemsize <= 1 << 16


def plain(value: Any) -> Any:
    """The value as JSON can hold it."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if value.dtype.char in "?bBhHiIlLqQefdU" else plain(value.tolist())
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, bool | int | float | str) else str(value)
