"""Shared memory that a DataLoader worker uses again, once nobody can see the batch that it held.

Fresh shared memory costs a page fault every 4 kB, which is more than decoding flow into it. Whether a buffer is still
seen is left to the kernel: a batch goes out on its own descriptor of the buffer, with a `flock` on it. That lock lasts
until the last descriptor and mapping of it is gone, in any process, so a view, a fork or a queue all keep it alive.
"""

import ctypes
import mmap
import os
import weakref
from contextlib import suppress
from typing import Any

import numpy as np

from datasets4d.runtime.process import PerProcess

MOST_BUFFERS = 64
MOST_BYTES = 2 << 30
_MFD_CLOEXEC = 1

try:
    import fcntl  # a shared lock on a descriptor, which `filelock` does not offer

    _libc = ctypes.CDLL(None, use_errno=True)  # conda's Python has no `os.memfd_create`
    AVAILABLE = hasattr(_libc, "memfd_create") and os.access("/proc/self/fd", os.R_OK)
except ImportError:
    AVAILABLE = False


class _Buffer:
    def __init__(self, size: int) -> None:
        self.descriptor = _libc.memfd_create(b"datasets4d-batch", _MFD_CLOEXEC)
        if self.descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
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


def borrow(size: int) -> tuple[Any, np.ndarray]:
    """A uint8 tensor in shared memory, and the same bytes for the worker to fill while it holds the tensor.

    It is shared now and not when it is sent: a queue's thread swallows the error of a full `/dev/shm`, and the loader
    then waits for ever.
    """
    import torch

    if AVAILABLE:
        with suppress(AttributeError, TypeError, RuntimeError):  # torch's private call has gone or changed
            return _borrow(size)
    tensor = torch.empty(size, dtype=torch.uint8).share_memory_()
    return tensor, tensor.numpy()


def _borrow(size: int) -> tuple[Any, np.ndarray]:
    import torch

    pool = _pool()
    buffer = next((held for held in pool if size <= len(held.bytes) <= 2 * size + 1 and held.is_free()), None)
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
