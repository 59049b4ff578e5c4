"""Random draws that a seed, an epoch and a clip's index fix."""

import multiprocessing
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from datasets4d.clips.user_code import is_starting_a_worker

_of_the_clip: ContextVar[np.random.Generator | None] = ContextVar("generator", default=None)


class Epoch:
    """A number that DataLoader workers see change, so that persistent ones need not be started again."""

    def __init__(self, number: int = 0, shared: Any = None) -> None:
        self.shared = multiprocessing.RawValue("q", number) if shared is None else shared

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker that is being started shares it, and any other copy has its own."""
        return Epoch, (self.shared.value, self.shared if is_starting_a_worker() else None)


def fresh_seed() -> int:
    """A seed from PyTorch's generator if it is in use, since a DataLoader seeds that anew in each worker and epoch."""
    torch = sys.modules.get("torch")
    return int(torch.randint(1 << 62, (), device="cpu")) if torch else int(np.random.randint(1 << 62))


def generator() -> np.random.Generator:
    """The generator of the clip that is being transformed, or else a fresh one."""
    return _of_the_clip.get() or np.random.default_rng(fresh_seed())


@contextmanager
def drawing_from(own: np.random.Generator | None) -> Iterator[None]:
    """Within the block, `generator` gives this one."""
    token = _of_the_clip.set(own)
    try:
        yield
    finally:
        _of_the_clip.reset(token)
