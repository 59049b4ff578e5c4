"""The few operations in which NumPy and torch differ, so that geometry is written once for both."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

Array = Any  # a NumPy array or a torch tensor


class ArrayLibrary:
    """torch, on the device of the first tensor, if any of the values is one, and else NumPy. Never imports torch."""

    def __init__(self, first: Array, *others: Array | None) -> None:
        torch: Any = sys.modules.get("torch")
        tensors = [value for value in (first, *others) if torch and isinstance(value, torch.Tensor)]
        self._module: Any = torch if tensors else np
        self._device = {"device": tensors[0].device} if tensors else {}
        is_double = str(getattr(first, "dtype", "float64")).endswith("float64")
        is_mps = bool(tensors) and tensors[0].device.type == "mps"  # which has no float64
        self._float = self._module.float64 if is_double and not is_mps else self._module.float32

    def array(self, values: Array, dtype: Any = None) -> Array:
        """The values in this library."""
        if self._module is np:
            return np.asarray(values, dtype)
        if not isinstance(values, self._module.Tensor):
            values = self._module.from_numpy(np.array(values))
        return values.to(dtype=dtype or values.dtype).to(**self._device)

    def floats(self, values: Array) -> Array:
        """The values in this library, in the precision of the result."""
        return self.array(values, self._float)

    def integers(self, values: Array) -> Array:
        """The whole parts, as int64."""
        return self.array(values, self._module.int64)

    def arange(self, count: int) -> Array:
        """0 to `count` - 1."""
        return self._module.arange(count, **self._device)

    def broadcast(self, values: Array, shape: Sequence[int]) -> Array:
        """A view of this shape."""
        return self._module.broadcast_to(values, shape)

    def stack(self, parts: Sequence[Array]) -> Array:
        """Parts that broadcast together, along a new last axis."""
        shape = np.broadcast_shapes(*(tuple(part.shape) for part in parts))
        return self._module.stack([self.broadcast(part, shape) for part in parts], -1)

    def where(self, condition: Array, if_true: Array, if_false: Array) -> Array:
        """Elementwise, one of two."""
        return self._module.where(condition, if_true, if_false)

    def largest(self, values: Array) -> Array:
        """The maximum along the last axis."""
        return self._module.amax(values, -1)

    def inverse(self, matrices: Array) -> Array:
        """The inverse of each matrix."""
        return self._module.linalg.inv(matrices)

    def least_at(self, places: Array, values: Array, count: int, empty: float) -> Array:
        """For each of `count` places, the least of the values that go there, or `empty`."""
        least = self._module.full((count,), empty, dtype=values.dtype, **self._device)
        if self._module is not np:
            return least.scatter_reduce(0, places, values, "amin")
        np.minimum.at(least, places, values)
        return least
