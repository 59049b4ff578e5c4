"""What belongs to one process, and how the package survives `fork`.

A forked child has its parent's memory and none of its threads. So it must not use the parent's pools, connections or
caches (`PerProcess`), and no other thread may hold a library's lock at the moment of the fork (`no_fork`).
"""

import gc
import logging  # noqa: F401  (its fork handler must be registered before ours: see `guard_forks`)
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

LONGEST_FORK_WAIT_SECONDS = 60  # far above the longest `no_fork` block, which is the compilation of a kernel

_values: dict[PerProcess[Any], Any] = {}


class PerProcess[T]:
    """A value that each process makes for itself, on first use. Call it to get the value."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make

    def __call__(self) -> T:
        try:
            return _values[self]
        except KeyError:
            return _values.setdefault(self, self._make())


def reset() -> None:
    """Drop every per-process value, as the child of a fork does."""
    _values.clear()


class _ForkGate:
    """Lets any number of threads in at once, or else one fork."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.threads: set[int] = set()
        self.forks = 0

    def enter(self) -> None:
        with self.changed:
            while self.forks:
                self.changed.wait(0.5)
                if self.threads:  # the fork is still waiting, perhaps for a thread that waits for this one
                    break
            self.threads.add(threading.get_ident())

    def leave(self) -> None:
        with self.changed:
            self.threads.discard(threading.get_ident())
            self.changed.notify_all()

    def begin_fork(self) -> None:
        with self.changed:
            self.forks += 1
            self.changed.wait_for(lambda: self.threads <= {threading.get_ident()}, LONGEST_FORK_WAIT_SECONDS)

    def end_fork(self) -> None:
        with self.changed:
            self.forks -= 1
            self.changed.notify_all()


_gate = PerProcess(_ForkGate)


@contextmanager
def no_fork() -> Iterator[None]:
    """Delay any `fork` until the block ends. Use it for imports and codec calls, and never wait for the network in it.

    A module that is being imported is locked, so a child that inherits it half imported hangs when it needs it.
    """
    gate = _gate()
    if threading.get_ident() in gate.threads:
        yield
        return
    gate.enter()
    try:
        yield
    finally:
        gate.leave()


@contextmanager
def gc_paused() -> Iterator[None]:
    """For a block that makes many objects and no garbage. With torch loaded, collections would double its time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def guard_forks() -> None:
    """Make `fork` wait for `no_fork` blocks before it runs the handlers that libraries have registered so far.

    Call it again after importing a library whose handler takes a lock that such a block may need.
    """
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lambda: _gate().begin_fork(), after_in_parent=lambda: _gate().end_fork(), after_in_child=reset
        )


guard_forks()
