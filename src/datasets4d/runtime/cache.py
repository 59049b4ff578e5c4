"""A process-wide store of what was costly to get, bounded in bytes."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Memory:
    """Keeps the most recently used values that fit in `capacity` bytes. Safe under threads and `fork`."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.used = 0
        self._values: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = lock = threading.RLock()
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)

    def get(self, key: Hashable) -> Any:
        """The value, or None."""
        with self._lock:
            if key not in self._values:
                return None
            self._values.move_to_end(key)
            return self._values[key][0]

    def pop(self, key: Hashable) -> Any:
        """Remove the value and return it, or None."""
        with self._lock:
            value, size = self._values.pop(key, (None, 0))
            self.used -= size
            return value

    def put(self, key: Hashable, value: object, size: int) -> None:
        """Keep a value of `size` bytes, unless it alone is too large."""
        if size > self.capacity:
            return
        with self._lock:
            self.pop(key)
            self._values[key] = (value, size)
            self.used += size
            while self.used > self.capacity:
                self.pop(next(iter(self._values)))

    def cached(self, key: Hashable, make: Callable[[], T], size: Callable[[T], int]) -> T:
        """The kept value, made first if there is none."""
        value = self.get(key)
        if value is None:
            value = make()
            self.put(key, value, size(value))
        return value

    def clear(self) -> None:
        """Forget everything."""
        with self._lock:
            self._values.clear()
            self.used = 0


decoded = Memory(int(os.environ.get("DATASETS4D_MEMORY_MB", 512)) << 20)  # pictures and whole arrays
learned = Memory(128 << 20)  # listings and the layouts of files
