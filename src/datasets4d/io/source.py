"""What every source of files can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from datasets4d.io.files import File
from datasets4d.io.hashes import FileHash
from datasets4d.runtime.errors import DataError

Progress = Callable[[int], object]  # is told how many more bytes have arrived


def inside(owner: object, path: str) -> str:
    """A relative path in normal form, refused if as written it leaves its source. Symbolic links are not resolved."""
    parts: list[str] = []
    leaves = path.startswith(("/", "\\")) or path[1:3] in (":/", ":\\") or "://" in path or "\0" in path
    for part in path.replace("\\", "/").split("/"):
        if part == "..":
            leaves = leaves or not parts
            parts = parts[:-1]
        elif part not in ("", "."):
            parts.append(part)
    if leaves:
        raise DataError(f"{owner}: the path {path!r} leaves its source; it must be relative and stay inside")
    return "/".join(parts)


def join(*parts: str) -> str:
    """Join relative paths, of which some may be empty."""
    return "/".join(filter(None, parts))


class Source(ABC):
    """A tree of files. Paths are relative to its root and use `/`."""

    uri: str  # an absolute folder, or hf://datasets/<org>/<name>@<commit>
    name: str  # the last part of the folder or repo
    remote: bool

    @abstractmethod
    def children(self, folder: str = "") -> dict[str, int]:
        """The files and folders directly in `folder`: the size of each, by name."""

    @abstractmethod
    def list(self, folder: str = "") -> dict[str, int]:
        """The size of every file at any depth under `folder`, by path."""

    @abstractmethod
    def glob(self, pattern: str) -> dict[str, int]:
        """The size of every file that matches in any case, by path. A `*` stands for any part of one name."""

    @abstractmethod
    def open(self, path: str, size: int | None = None) -> File:
        """Open a file. Giving its `size` saves a remote source a request."""

    @abstractmethod
    def download(self, path: str, size: int | None = None, progress: Progress | None = None) -> Path:
        """The file's place on this machine, fetched first if it is remote."""

    def hashes(self, top: str) -> dict[str, FileHash]:
        """The hash that a repo lists for each file under a top folder, by path. For "", those outside all folders."""
        return {}

    def needs_network(self, path: str) -> bool:
        """Whether the file is not on this machine."""
        return self.remote

    def is_repo(self, repo: str) -> bool:
        """Whether this is the Hub repo `org/name`, at any commit."""
        return self.uri.lower().startswith(f"hf://datasets/{repo.lower()}@")

    def __str__(self) -> str:
        return self.uri


class Place(NamedTuple):
    """One file of a source."""

    source: Source
    path: str
    size: int | None = None  # in bytes, where it is known
