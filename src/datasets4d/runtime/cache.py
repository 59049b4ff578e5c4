"""Caches in memory."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from operator import itemgetter
from typing import Any
from weakref import WeakValueDictionary

from cachetools import LRUCache

from datasets4d.runtime.process import PerProcess


class Cache:
    """The most recently used values that fit in `capacity` bytes. Threads share it, and a forked child starts empty."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._state = PerProcess(self._new_state)
        self._computing: PerProcess[WeakValueDictionary[Hashable, Any]] = PerProcess(WeakValueDictionary)

    def _new_state(self) -> tuple[LRUCache[Hashable, tuple[Any, int]], threading.RLock]:
        return LRUCache(self.capacity, getsizeof=itemgetter(1)), threading.RLock()

    @property
    def used(self) -> float:
        """The bytes that the values take."""
        entries, _ = self._state()
        return entries.currsize

    @contextmanager
    def limited_to(self, capacity: int) -> Iterator[None]:
        """For the length of the block, it is an empty cache of at most this capacity."""
        before = self.capacity, self._state
        self.capacity, self._state = min(capacity, self.capacity), PerProcess(self._new_state)
        try:
            yield
        finally:
            entries, lock = self._state()
            with lock:
                entries.clear()
            self.capacity, self._state = before

    def get(self, key: Hashable) -> Any:
        """The value, or None."""
        entries, lock = self._state()
        with lock:
            return entries.get(key, (None, 0))[0]

    def pop(self, key: Hashable) -> Any:
        """Remove the value and return it, or None."""
        entries, lock = self._state()
        with lock:
            return entries.pop(key, (None, 0))[0]

    def put(self, key: Hashable, value: object, size: int) -> None:
        """Cache a value of `size` bytes, unless it alone is too large."""
        entries, lock = self._state()
        if size <= entries.maxsize:
            with lock:
                entries[key] = value, size

    def cached[T](self, key: Hashable, compute: Callable[[], T], size: Callable[[T], int]) -> T:
        """The cached value, computed first if there is none."""
        value = self.get(key)
        if value is None:
            value = compute()
            self.put(key, value, size(value))
        return value

    def cached_once[T](self, key: Hashable, compute: Callable[[], T], size: Callable[[T], int]) -> T:
        """The same for a large value: while one thread computes it, the others that want it wait."""
        value = self.get(key)
        if value is not None:
            return value
        _, guard = self._state()
        with guard:
            lock = self._computing().setdefault(key, threading.Lock())
        with lock:
            return self.cached(key, compute, size)
