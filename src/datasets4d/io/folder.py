"""What every source of files can do, and the source that is a folder."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from datasets4d.io.files import File, LocalFile
from datasets4d.runtime.errors import DataError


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
    def children(self, folder: str = "") -> set[str]:
        """The names of the files and folders directly in `folder`."""

    @abstractmethod
    def list(self, folder: str = "") -> dict[str, int]:
        """The size of every file at any depth under `folder`, by path."""

    @abstractmethod
    def glob(self, pattern: str) -> dict[str, int]:
        """The size of every file that matches, by path. A `*` stands for any part of one name."""

    @abstractmethod
    def open(self, path: str, size: int | None = None) -> File:
        """Open a file. Giving its `size` saves a remote source a request."""

    @abstractmethod
    def download(self, path: str, size: int | None = None, progress: Callable[[int], object] | None = None) -> Path:
        """The file's place on this machine, fetched first if it is remote. `progress` is told of new bytes."""

    def needs_network(self, path: str) -> bool:
        """Whether the file is not on this machine."""
        return self.remote

    def is_repo(self, repo: str) -> bool:
        """Whether this is the Hub repo `org/name`, at any commit."""
        return self.uri.lower().startswith(f"hf://datasets/{repo.lower()}@")

    def __str__(self) -> str:
        return self.uri


class Folder(Source):
    """A folder on disk. Hidden names, such as an archiver's `._x.png` and half-written files, are not listed."""

    remote = False

    def __init__(self, root: str) -> None:
        self.uri, self.name = root, root.rpartition("/")[2]

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(f"{self.uri}/{folder}") as entries:
                return [entry for entry in entries if not entry.name.startswith(".")]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def children(self, folder: str = "") -> set[str]:
        return {entry.name for entry in self._entries(folder)}

    def list(self, folder: str = "") -> dict[str, int]:
        found: dict[str, int] = {}
        for entry in self._entries(folder):
            path = join(folder, entry.name)
            if not entry.is_dir():
                found[path] = _size(entry)
            elif not (entry.is_symlink() and Path(self.uri, folder).resolve().is_relative_to(Path(entry).resolve())):
                found |= self.list(path)
        return found

    def glob(self, pattern: str) -> dict[str, int]:
        parent, _, last = pattern.rpartition("/")
        folders = [""]
        for part in filter(None, parent.split("/")):
            folders = [join(folder, entry.name) for folder in folders for entry in self._matches(folder, part)]
        return {join(folder, e.name): _size(e) for folder in folders for e in self._matches(folder, last)}

    def _matches(self, folder: str, pattern: str) -> Iterator[os.DirEntry[str]]:
        return (entry for entry in self._entries(folder) if fnmatchcase(entry.name, pattern))

    def open(self, path: str, size: int | None = None) -> File:
        return LocalFile(f"{self.uri}/{path}")

    def download(self, path: str, size: int | None = None, progress: Callable[[int], object] | None = None) -> Path:
        return Path(self.uri, path)


def _size(entry: os.DirEntry[str]) -> int:
    try:
        return entry.stat().st_size
    except FileNotFoundError:  # a broken link is listed, so that opening it names the fault
        return 0
