"""Arrays on their way to and from a device, and the lock that its users take turns on."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor


class Device:
    def __init__(self, place: torch.device) -> None:
        self.place = place
        self._lock = threading.Lock()
        self._sent: dict[int, Tensor] = {}  # by the id of an array that is still alive

    @contextmanager
    def turn(self) -> Iterator[None]:
        """One thread feeds the device at a time: several would only contend for the GIL."""
        # Each thread has a current GPU, on which pinning memory would otherwise start a second context.
        current = torch.cuda.device(self.place) if self.place.type == "cuda" else nullcontext()
        with self._lock, current, torch.inference_mode():
            yield

    def put(self, array: np.ndarray) -> Tensor:
        """An array that never changes, sent once for as long as it lives: faces last, and vertices serve twice."""
        if id(array) not in self._sent:
            signed = array.view(np.int32) if array.dtype == np.uint32 else array  # torch cannot index by uint32
            self._sent[id(array)] = torch.from_numpy(signed).to(self.place, copy=True)
            weakref.finalize(array, self._sent.pop, id(array), None)
        return self._sent[id(array)]


def to_host(tensor: Tensor) -> np.ndarray:
    """A C-contiguous copy. Pinned memory takes it several times as fast, and torch uses that memory again."""
    return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=tensor.is_cuda).copy_(tensor).numpy()
