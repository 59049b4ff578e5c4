"""One file, read by position, wherever it lies."""

import gc
import json
import os
import pickle
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, Self

from datasets4d.runtime import limits
from datasets4d.runtime.cache import Cache
from datasets4d.runtime.errors import DataError, as_data_error

LFS_POINTER = b"version https://git-lfs"

descriptions = Cache(128 << 20)  # listings, and the layouts of files


def unchanged(value: Any) -> Any:
    """The value itself."""
    return value


class File(ABC):
    """An open file. Reads name their position, so threads and forked processes can share it."""

    name: str  # for messages
    identity: Hashable  # changes whenever the content may have
    remote: bool

    @property
    @abstractmethod
    def size(self) -> int:
        """The length in bytes."""

    @abstractmethod
    def read_into(self, start: int, buffer: memoryview) -> None:
        """Fill `buffer` with the bytes from `start` on."""

    @abstractmethod
    def cached[T](self, topic: str, compute: Callable[[Self], T], from_json: Callable[[Any], T] = unchanged) -> T:
        """A description of this content, computed once: a JSON value, or a dataclass that `from_json` makes again."""

    @abstractmethod
    def close(self) -> None:
        """Release what the file holds."""

    def read(self, start: int, stop: int) -> bytearray:
        """The bytes from `start` up to `stop`."""
        self.require(stop)
        data = bytearray(stop - start)
        self.read_into(start, memoryview(data))
        return data

    def read_bytes(self, start: int, stop: int) -> bytes:
        """The same as `bytes`, for the small pieces of a file's structure."""
        return bytes(self.read(start, stop))

    def read_all(self, limit: int) -> bytes | bytearray:
        """The whole file, which may have at most `limit` bytes."""
        limits.check(self.name, "the file", self.size, limit)
        return self.read(0, self.size)

    def require(self, stop: int) -> None:
        """Refuse to look past the end."""
        if stop > self.size:
            raise DataError(f"{self.name}: the file is truncated: it has {self.size:,} bytes and needs {stop:,}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class LocalFile(File):
    """A file on disk, as it is at the moment it is opened."""

    remote = False

    def __init__(self, path: str) -> None:
        self.name = path
        try:
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a named pipe must not hang the open
        except FileNotFoundError, NotADirectoryError:
            raise DataError(f"{path}: the file is missing") from None
        try:
            status = os.fstat(self._descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise DataError(f"{path}: not a regular file")
            self._size = status.st_size
            self.identity = (path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            if self._size < 1024:
                refuse_pointer(path, os.pread(self._descriptor, len(LFS_POINTER), 0))
        except BaseException:
            self.close()
            raise

    @property
    def size(self) -> int:
        return self._size

    def read_bytes(self, start: int, stop: int) -> bytes:
        data = os.pread(self._descriptor, stop - start, start)
        return data if len(data) == stop - start else super().read_bytes(start, stop)

    def read_into(self, start: int, buffer: memoryview) -> None:
        self.require(start + len(buffer))
        while buffer:  # one call moves at most 2 GiB
            count = os.preadv(self._descriptor, [buffer], start)
            if not count:
                raise DataError(f"{self.name}: the file was truncated while it was being read")
            start, buffer = start + count, buffer[count:]

    def cached[T](self, topic: str, compute: Callable[[Self], T], from_json: Callable[[Any], T] = unchanged) -> T:
        return descriptions.cached((self.identity, topic), lambda: compute(self), _memory_of)

    def close(self) -> None:
        os.close(self._descriptor)


def _memory_of(description: object) -> int:
    """An estimate, in bytes, that costs far less than the description did."""
    return 8 * len(pickle.dumps(description))


def refuse_pointer(name: str, head: bytes | memoryview) -> None:
    """Name the text that Git leaves in place of a large file."""
    if head[: len(LFS_POINTER)] == LFS_POINTER:
        raise DataError(f"{name}: this is a Git LFS pointer, not the file itself. Fetch it with `git lfs pull`")


def _number(text: str) -> int | float:
    value = float(text)
    whole = value.is_integer() and abs(value) < 2**53 and str(value) != "-0.0"
    return int(value) if whole else value


def parse_json(name: str, text: bytes | bytearray, *, numbers_as_written: bool = False) -> Any:
    """JSON as people save it: 81.0 is 81, and a key that is given twice with two values is refused."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs) and (clash := [key for key, value in pairs if found[key] != value]):
            raise DataError(f"{name}: the key {clash[0]!r} is given twice, with different values")
        return found

    if not text:
        raise DataError(f"{name}: not valid JSON (the file is empty)")
    with as_data_error(name, "not valid JSON", ValueError, RecursionError):
        value = json.loads(text, parse_float=None if numbers_as_written else _number, object_pairs_hook=unique)
    _check_depth(name, value)
    return value


def _check_depth(name: str, value: Any) -> None:
    """What the parser can just follow would overflow the stack later, when it is cached, compared or printed."""
    level = [value]
    for _ in range(limits.JSON_DEPTH + 1):
        if not (level := gc.get_referents(*level)):  # all that these lists and dicts hold, with no loop in Python
            return
    raise DataError(f"{name}: its lists and objects are nested too deeply: the limit is {limits.JSON_DEPTH} levels")


def read_json(file: File, **options: bool) -> Any:
    """The file's JSON value."""
    return parse_json(file.name, file.read_all(limits.TEXT_BYTES), **options)
