"""The source that is a folder on disk."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from datasets4d.io.files import File, LocalFile
from datasets4d.io.names import is_junk
from datasets4d.io.source import Progress, Source, join


class Folder(Source):
    """A folder on disk. Junk, such as an archiver's `._x.png` and half-written files, is not listed."""

    remote = False

    def __init__(self, root: str) -> None:
        self.uri, self.name = root, root.rpartition("/")[2]

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(f"{self.uri}/{folder}") as entries:
                return [entry for entry in entries if not is_junk(entry.name)]
        except FileNotFoundError, NotADirectoryError:
            return []

    def children(self, folder: str = "") -> dict[str, int]:
        return {entry.name: _size(entry) for entry in self._entries(folder)}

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
        parent, _, last = pattern.lower().rpartition("/")
        folders = [""]
        for part in filter(None, parent.split("/")):
            folders = [join(folder, entry.name) for folder in folders for entry in self._matches(folder, part)]
        return {join(folder, e.name): _size(e) for folder in folders for e in self._matches(folder, last)}

    def _matches(self, folder: str, pattern: str) -> Iterator[os.DirEntry[str]]:
        return (entry for entry in self._entries(folder) if pattern == "*" or fnmatchcase(entry.name.lower(), pattern))

    def open(self, path: str, size: int | None = None) -> File:
        return LocalFile(f"{self.uri}/{path}")

    def download(self, path: str, size: int | None = None, progress: Progress | None = None) -> Path:
        return Path(self.uri, path)


def _size(entry: os.DirEntry[str]) -> int:
    try:
        return entry.stat().st_size
    except OSError:  # a broken link is listed, so that opening it names the fault
        return 0
