"""A world as a folder."""

import os
from functools import partial
from pathlib import Path

from datasets4d.formats.world.files import Archive
from datasets4d.formats.world.npz_archive import NpzArchive
from datasets4d.io import File, Folder


class FolderWorld:
    def __init__(self, path: Path) -> None:
        self._folder = Folder(str(path))

    def label(self, path: str) -> str:
        return f"{self._folder}/{path}"

    def has(self, path: str) -> bool:
        return os.path.lexists(self.label(path))

    def open(self, path: str) -> File:
        return self._folder.open(path)

    def archive(self, path: str) -> Archive | None:
        name = f"{path}.npz"
        return NpzArchive(partial(self.open, name)) if self.has(name) else None

    def archive_names(self, folder: str) -> list[str]:
        return [name.removesuffix(".npz") for name in self._folder.children(folder) if name.endswith(".npz")]
