"""The scalars and short lists that are stored beside a file's arrays."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np


def is_small(shape: Sequence[int], dtype: np.dtype) -> bool:
    """Whether an array is a setting, such as `stride` or `shape`, and is read when its file is described."""
    return len(shape) <= 1 and math.prod(shape) <= 8 and dtype.kind in "biufSUO" and dtype.itemsize <= 1 << 16


def plain(value: Any) -> Any:
    """The value as JSON can hold it."""
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if isinstance(value, bool | int | float | str) else str(value)
