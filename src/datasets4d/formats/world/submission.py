"""A world that is submitted for scoring. The benchmark's world gate refuses more than the extractor needs to."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from datasets4d.formats.world.folder import FolderWorld
from datasets4d.formats.world.npz_archive import NpzArchive
from datasets4d.formats.world.world import Frame, World
from datasets4d.io.files import LocalFile
from datasets4d.io.names import is_junk
from datasets4d.runtime.errors import DataError

_MESH_MEMBER = re.compile(r"(vertices|faces)_[0-9]+")
_MATERIAL_MEMBER = re.compile(r"pos|ids|faces|tets")


def missing_entries(folder: Path) -> list[str]:
    """Those that a world must have, and this one lacks."""
    present = {
        "camera.json": (folder / "camera.json").is_file(),
        "meshes/": (folder / "meshes").is_dir(),
        "dynamics/": (folder / "dynamics").is_dir(),
    }
    return [entry for entry, is_there in present.items() if not is_there]


class Submission(World):
    """A world in a folder. Some faults show only once all its frames are read and it is verified."""

    def __init__(self, folder: Path, *, stride: int | None = None) -> None:
        self._folder = folder
        _check_files(folder)
        super().__init__(FolderWorld(folder), stride=stride, strict=True)

    def frames(self) -> Iterator[Frame]:
        has_triangles = False
        for frame in super().frames():
            has_triangles |= bool(frame.static or frame.dynamic)
            yield frame
        if not has_triangles:
            raise DataError(f"{self._folder / 'meshes'}: no object has a triangle on any frame")


def _check_files(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_symlink():
            raise DataError(f"{path}: a world may hold no symbolic link")
    for path in _entries(folder / "meshes"):
        if path.suffix != ".npz":
            raise DataError(f"{path}: meshes/ may hold only files named <id>.npz")
        _member_names(path, _MESH_MEMBER)
    for path in _entries(folder / "dynamics"):
        if path.suffix == ".npz" and {"faces", "tets"} <= _member_names(path, _MATERIAL_MEMBER):
            raise DataError(f"{path}: it has both `faces` and `tets`")


def _entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not is_junk(path.name))


def _member_names(path: Path, allowed: re.Pattern[str]) -> set[str]:
    """The names in an archive, which is refused if one is not allowed."""
    names = NpzArchive(partial(LocalFile, str(path))).names()
    for name in names:
        if not allowed.fullmatch(name):
            raise DataError(f"{path}: it has the unknown member `{name}`")
    return set(names)
