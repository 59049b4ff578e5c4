"""What a world's two forms, a folder and a packed HDF5 file, have in common."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from datasets4d.io.files import File, unchanged


@dataclass(frozen=True)
class Series:
    """One array per frame, read only when asked for."""

    frames: np.ndarray  # (N,) frame numbers, in the order of `arrays`
    arrays: Iterator[np.ndarray]


@dataclass(frozen=True)
class Rows:
    """An array that is read one index of its first axis at a time."""

    shape: tuple[int, ...]
    dtype: np.dtype
    arrays: Iterator[np.ndarray]


class Archive(Protocol):
    """The arrays of one object or material. A missing member is a `DataError`."""

    label: str

    def array(self, name: str) -> np.ndarray: ...

    def rows(self, name: str) -> Rows: ...

    def series(self, *names: str) -> list[Series]:
        """For each name, the members `<name>_<frame>`."""


class WorldFiles(Protocol):
    """A world's entries, by their path inside it. An archive's path has no suffix."""

    def label(self, path: str) -> str:
        """How an error names this entry."""

    def has(self, path: str) -> bool: ...

    def open(self, path: str) -> File:
        """A plain file. A missing one is a `DataError`."""

    def archive(self, path: str) -> Archive | None: ...

    def archive_names(self, folder: str) -> list[str]: ...


class BorrowedFile(File):
    """Bytes that something else holds open, and reads on request."""

    remote = False

    def __init__(self, name: str, size: int, read_into: Callable[[int, memoryview], None]) -> None:
        self.name, self.identity, self._size, self._read_into = name, object(), size, read_into

    @property
    def size(self) -> int:
        return self._size

    def read_into(self, start: int, buffer: memoryview) -> None:
        self.require(start + len(buffer))
        self._read_into(start, buffer)

    def cached[T](self, topic: str, compute: Callable[[Self], T], from_json: Callable[[Any], T] = unchanged) -> T:
        return compute(self)

    def close(self) -> None:
        """There is nothing to release."""


def archives(files: WorldFiles, folder: str) -> Iterator[tuple[str, Archive]]:
    """A folder's archives with their names, in file-name order."""
    for name in sorted(files.archive_names(folder), key=lambda name: f"{name}.npz"):
        if archive := files.archive(f"{folder}/{name}"):
            yield name, archive
