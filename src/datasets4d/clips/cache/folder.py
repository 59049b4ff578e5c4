"""The frame cache's folder: its locks, its bound, and which entries give way."""

import os
import re
import shutil
import zlib
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from huggingface_hub import constants

from datasets4d.clips.cache.entry import SUFFIX

DEFAULT_SHARE = 1 / 3  # of the space that is free or in the cache
SLACK = 0.05  # the share of the bound that one eviction frees beyond the need, so that few of them list the folder
LOCKS = 1024  # pieces of work share this many lock files
LOCK_SECONDS = 30

_ENTRY_NAME = re.compile(f"[0-9a-f]{{32}}{re.escape(SUFFIX)}")
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40}


class Stored(NamedTuple):
    """An entry's file. It has its whole size from the start."""

    used_at: float
    size: int
    name: str


def as_bytes(size: float | str) -> int:
    """A number of bytes, also from text such as `20GB` or `1.5 GiB`."""
    found = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d+)?) ?([kmgt]i?)?b?", str(size).strip().lower())
    if not found:
        raise ValueError(f'cache_size must be a number of bytes, or text such as "20GB", not {size!r}')
    return int(float(found[1]) * _UNITS[found[2] or ""])


class CacheFolder:
    """Only files that are named as entries are ever counted or removed, so the folder may hold others."""

    def __init__(self, path: str | os.PathLike[str] | None = None, size: float | str | None = None) -> None:
        default = Path(constants.HF_ASSETS_CACHE, "datasets4d", "frames")
        self.path = Path(default if path is None else path).expanduser().absolute()
        self._size = None if size is None else as_bytes(size)
        self._own = self.path / ".datasets4d"  # the locks, and the running total of the entries' sizes

    def lock(self, work: object) -> FileLock:
        """The lock of a piece of work, among all processes and threads."""
        return FileLock(self._own / f"{zlib.crc32(repr(work).encode()) % LOCKS}.lock")

    def entries(self) -> list[Stored]:
        """Every entry, the least recently used first."""
        found = []
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(self.path) as listing:
            for file in listing:
                with suppress(FileNotFoundError):
                    if _ENTRY_NAME.fullmatch(file.name) and file.is_file(follow_symlinks=False):
                        status = file.stat()
                        found.append(Stored(status.st_mtime, status.st_size, file.name))
        return sorted(found)

    def bound(self, used: int) -> int:
        """The most bytes that the entries may take, when they take `used`."""
        if self._size is not None:
            return self._size
        nearest = next(folder for folder in (self.path, *self.path.parents) if folder.exists())
        return int(DEFAULT_SHARE * (shutil.disk_usage(nearest).free + used))

    def create(self, name: str, size: int, since: float, needed: Callable[[], Collection[str]]) -> int:
        """Make an empty entry if there is room, and return the bytes that are left: below zero if there was none.

        An entry gives way only if it has not been used `since`, and is not `needed`. A set that is larger than the
        bound thus keeps the part that came first, where evicting its own entries would make every read a miss.
        """
        with FileLock(self._own / "total.lock", timeout=LOCK_SECONDS):
            if (self.path / name).exists():
                return 0
            used = self._total()
            if used is None or used + size > self.bound(used):
                used = self._evict(size, since, needed)
            left = self.bound(used) - used - size
            (self._own / "total").write_text(str(used + size if left >= 0 else used))
            if left >= 0:
                with (self.path / name).open("xb") as file:
                    file.truncate(size)
            return left

    def _total(self) -> int | None:
        """The running total. It is too high after a kill or a deletion, until the next eviction counts again."""
        with suppress(OSError, ValueError):
            return max(0, int((self._own / "total").read_text()))
        return None

    def _evict(self, size: int, since: float, needed: Callable[[], Collection[str]]) -> int:
        """Make room for `size` bytes if that can be done, and return the bytes that are then in use."""
        entries = self.entries()
        used = sum(entry.size for entry in entries)
        bound = self.bound(used)
        if used + size <= bound:
            return used
        idle = [entry for entry in entries if entry.used_at < since and entry.name not in needed()]
        if used - sum(entry.size for entry in idle) + size > bound:
            return used
        return self._remove(idle, used, int((1 - SLACK) * bound) - size)

    def _remove(self, entries: list[Stored], used: int, goal: int) -> int:
        for entry in entries:
            if used <= goal:
                break
            (self.path / entry.name).unlink(missing_ok=True)
            used -= entry.size
        return used

    def trim(self, goal: int | None = None) -> int:
        """Remove the least recently used entries down to `goal` or else the bound, and return the bytes freed."""
        if not self.path.exists():
            return 0
        with FileLock(self._own / "total.lock", timeout=LOCK_SECONDS):
            entries = self.entries()
            used = sum(entry.size for entry in entries)
            left = self._remove(entries, used, self.bound(used) if goal is None else goal)
            (self._own / "total").write_text(str(left))
        return used - left
