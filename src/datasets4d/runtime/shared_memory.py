"""Shared memory that a DataLoader worker uses again, once nobody can see the batch that it held.

Fresh shared memory costs a page fault every 4 kB, which is more than decoding flow into it. Whether a buffer is still
seen is left to the kernel: a batch goes out on its own descriptor of the buffer, with a `flock` on it. That lock lasts
until the last descriptor and mapping of it is gone, in any process, so a view, a fork or a queue all keep it alive.
"""

import math
import mmap
import os
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from datasets4d.runtime.process import PerProcess
from datasets4d.runtime.threads import worker_info

LEAST_BYTES = 256 << 10  # below this, PyTorch's own copy into shared memory costs nothing
MOST_BUFFERS = 32
MOST_BYTES = 2 << 30

try:
    import fcntl  # a shared lock on a descriptor, which `filelock` does not offer

    AVAILABLE = hasattr(os, "memfd_create") and os.access("/proc/self/fd", os.R_OK)
except ImportError:
    AVAILABLE = False


class _Buffer:
    def __init__(self, size: int) -> None:
        self.descriptor = os.memfd_create("datasets4d-batch")
        weakref.finalize(self, os.close, self.descriptor)
        os.ftruncate(self.descriptor, size)
        self.bytes = np.frombuffer(mmap.mmap(self.descriptor, size), np.uint8)

    def is_free(self) -> bool:
        try:
            fcntl.flock(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)
        return True

    def lend(self) -> Any:
        """A torch storage of the buffer, which holds the lock."""
        import torch

        loan = os.open(f"/proc/self/fd/{self.descriptor}", os.O_RDWR)  # not `dup`: the lock must be the loan's alone
        try:
            fcntl.flock(loan, fcntl.LOCK_SH)
            return torch.UntypedStorage._new_shared_fd_cpu(loan, len(self.bytes))  # type: ignore[attr-defined]
        finally:
            os.close(loan)


_pool: PerProcess[list[_Buffer]] = PerProcess(list)  # the least recently lent first


class _Loan:
    """The owner of a borrowed array's memory, so that NumPy views hold the lock too."""

    def __init__(self, array: np.ndarray, tensor: Any) -> None:
        self.array, self.tensor, self.__array_interface__ = array, tensor, array.__array_interface__


def allocate(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An empty batch: in a worker, and if it is large, in shared memory."""
    import torch

    size = math.prod(shape) * dtype.itemsize
    if not (AVAILABLE and size >= LEAST_BYTES and worker_info()):
        return np.empty(shape, dtype)
    tensor, memory = _borrow(size)
    tensor = tensor.view(torch.from_numpy(np.empty(0, dtype)).dtype).reshape(shape)
    return np.asarray(_Loan(memory.view(dtype).reshape(shape), tensor))


def as_tensor(batch: np.ndarray) -> Any:
    """The tensor of an array from `allocate`, without a copy."""
    import torch

    return batch.base.tensor if isinstance(batch.base, _Loan) else torch.from_numpy(batch)


def batch_of(arrays: Sequence[Any]) -> np.ndarray | None:
    """The shared batch whose items are exactly these arrays, if there is one."""
    batch = getattr(arrays[0], "base", None)
    if batch is None or not isinstance(getattr(batch, "base", None), _Loan) or len(batch) != len(arrays):
        return None
    same = all(
        getattr(own, "__array_interface__", None) == item.__array_interface__ for own, item in zip(arrays, batch)
    )
    return batch if same else None


def _borrow(size: int) -> tuple[Any, np.ndarray]:
    """A uint8 tensor in shared memory, and the same bytes for the worker to fill while it holds the tensor."""
    import torch

    pool = _pool()
    buffer = next((held for held in pool if size <= len(held.bytes) <= 2 * size and held.is_free()), None)
    if buffer is None:
        buffer = _Buffer(size + size // 16)  # a batch of tracks is a little larger or smaller each time
    else:
        pool.remove(buffer)
    storage = buffer.lend()
    if not buffer.is_free():  # where locks do not work, nothing is ever used twice
        pool.append(buffer)
    while len(pool) > MOST_BUFFERS or sum(len(held.bytes) for held in pool) > MOST_BYTES:
        del pool[0]  # whoever holds its batch keeps the memory
    return torch.empty(0, dtype=torch.uint8).set_(storage)[:size], buffer.bytes[:size]
