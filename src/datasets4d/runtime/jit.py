"""How every numba kernel is compiled."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

from datasets4d.runtime.process import gc_paused, no_fork

with gc_paused():
    import numba
    from numba.core import event

    from datasets4d.runtime.kernel_cache import KernelCache


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, without the GIL or division checks, and cache the machine code between runs."""
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # neither the install nor the user's cache folder is writable
        dispatcher._cache = KernelCache(function)
    return dispatcher


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A step of a kernel, which is compiled as a part of each kernel that calls it."""
    return numba.njit(inline="always", error_model="numpy")(function)


class _NoForkWhileCompiling(event.Listener):
    """A child that inherited numba's compiler lock from another thread would hang on its first kernel."""

    def __init__(self) -> None:
        self._blocks: dict[int, list[AbstractContextManager[None]]] = {}  # by thread; compilations nest

    def on_start(self, _: object) -> None:
        block = no_fork()
        block.__enter__()
        self._blocks.setdefault(threading.get_ident(), []).append(block)

    def on_end(self, _: object) -> None:
        if blocks := self._blocks.get(threading.get_ident()):
            blocks.pop().__exit__(None, None, None)


event.register("numba:compiler_lock", _NoForkWhileCompiling())
