"""A world as a folder."""

from functools import partial
from pathlib import Path

from datasets4d.formats.world.files import Archive
from datasets4d.formats.world.npz_archive import NpzArchive
from datasets4d.io import File, Folder
from datasets4d.io.names import NameIndex, without_suffix
from datasets4d.io.source import join


class FolderWorld:
    def __init__(self, path: Path) -> None:
        self._folder = Folder(str(path))
        self._listings: dict[str, NameIndex] = {}  # by folder

    def _find(self, path: str) -> str | None:
        """The path as it is written on disk, in whichever case."""
        found = ""
        for part in path.split("/"):
            if found not in self._listings:
                self._listings[found] = NameIndex(join(self._folder.uri, found), self._folder.children(found))
            if (name := self._listings[found].find(part)) is None:
                return None
            found = join(found, name)
        return found

    def label(self, path: str) -> str:
        return f"{self._folder}/{self._find(path) or path}"

    def has(self, path: str) -> bool:
        return self._find(path) is not None

    def open(self, path: str) -> File:
        return self._folder.open(self._find(path) or path)

    def archive(self, path: str) -> Archive | None:
        found = self._find(f"{path}.npz")
        return NpzArchive(partial(self._folder.open, found)) if found else None

    def archive_names(self, folder: str) -> list[str]:
        names = self._folder.children(self._find(folder) or folder)
        return [without_suffix(name, ".npz") for name in names if name.lower().endswith(".npz")]
