"""The memory of a batch: shared in a DataLoader worker, and else ordinary or pinned."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from datasets4d.runtime import shared_memory
from datasets4d.runtime.threads import worker_info

ALIGNMENT = 64

Layout = tuple[tuple[int, ...], np.dtype]  # a shape and a dtype of the machine's byte order
Allocate = Callable[[Sequence[Layout]], list[np.ndarray]]


class _Owner:
    """The base of a batch's array, so that NumPy views keep its tensor alive."""

    def __init__(self, array: np.ndarray, tensor: Any) -> None:
        self.array, self.tensor, self.__array_interface__ = array, tensor, array.__array_interface__


def can_pin() -> bool:
    """Whether there is a device that pinned memory is for."""
    import torch

    return torch.accelerator.is_available() and torch.accelerator.current_accelerator() != torch.device("mps")


def allocate(layouts: Sequence[Layout], *, pinned: bool = False) -> list[np.ndarray]:
    """Empty arrays, of which `as_tensor` makes tensors. A worker cannot pin memory for the main process.

    In a worker they lie in one piece of memory, since each piece costs a file descriptor and a round trip to send.
    """
    if not (layouts and worker_info()):
        return [_allocate_alone(layout, pinned) for layout in layouts]
    sizes = [math.prod(shape) * dtype.itemsize for shape, dtype in layouts]
    starts = [0, *accumulate(-(-size // ALIGNMENT) * ALIGNMENT for size in sizes)]
    tensor, memory = shared_memory.borrow(max(starts[-1], ALIGNMENT))
    spans = (slice(start, start + size) for start, size in zip(starts, sizes))
    return [_viewed(layout, tensor[span], memory[span]) for layout, span in zip(layouts, spans)]


def _allocate_alone(layout: Layout, pinned: bool) -> np.ndarray:
    import torch

    shape, dtype = layout
    size = math.prod(shape) * dtype.itemsize
    if pinned and size and can_pin():
        tensor = torch.empty(size, dtype=torch.uint8, pin_memory=True)
        return _viewed(layout, tensor, tensor.numpy())
    array = np.empty(shape, dtype)  # NumPy asks for huge pages, which are far cheaper to touch
    return np.asarray(_Owner(array, torch.from_numpy(array)))


def _viewed(layout: Layout, tensor: Any, memory: np.ndarray) -> np.ndarray:
    """The array of some bytes, which are given both as a tensor and as an array."""
    import torch

    shape, dtype = layout
    array = memory.view(dtype).reshape(shape)
    return np.asarray(_Owner(array, tensor.view(torch.from_numpy(array).dtype).reshape(shape)))


def as_tensor(batch: np.ndarray) -> Any:
    """The tensor of an array from `allocate`, without a copy."""
    assert isinstance(batch.base, _Owner)
    return batch.base.tensor


def batch_of(arrays: Sequence[Any]) -> np.ndarray | None:
    """The array from `allocate` whose items are exactly these, if there is one."""
    batch = getattr(arrays[0], "base", None)
    if batch is None or not isinstance(getattr(batch, "base", None), _Owner) or len(batch) != len(arrays):
        return None
    return batch if all(map(_is_same_view, arrays, batch)) else None


def _is_same_view(array: Any, item: np.ndarray) -> bool:
    is_alike = type(array) is np.ndarray and (array.shape, array.dtype) == (item.shape, item.dtype)
    return is_alike and array.flags.c_contiguous and array.base is item.base and array.ctypes.data == item.ctypes.data
