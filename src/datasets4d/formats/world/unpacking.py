"""Writing a packed world as the folder that the benchmark reads."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from datasets4d.formats.world.files import Archive, Rows
from datasets4d.formats.world.packed import PackedWorld, open_packed
from datasets4d.io.source import inside, join
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError

_ARCHIVE_FOLDERS = ("meshes", "dynamics")  # a group in one of these stands for an npz file
_MOST_DEPTH = 8  # of groups. One can hold itself
_MOST_GROUPS = 1000  # beside the archives


def unpack_world(packed: Path, folder: Path) -> None:
    """Write every entry of a packed world into a folder, one frame of one array at a time."""
    with open_packed(packed) as world:
        groups = [""]
        for group in groups:  # which grows as groups are found
            if group.count("/") >= _MOST_DEPTH or len(groups) > _MOST_GROUPS:
                raise DataError(f"{world.label(group)}: there are too many groups inside one another for a world")
            (folder / inside(packed, group)).mkdir(parents=True, exist_ok=True)
            for name, is_group in world.children(group).items():
                path = join(group, name)
                if not is_group:
                    with world.open(path) as file:
                        (folder / inside(packed, path)).write_bytes(file.read_all(limits.FRAME_BYTES))
                elif group.lower() in _ARCHIVE_FOLDERS:
                    _write_archive(world, path, folder / inside(packed, f"{path}.npz"))
                else:
                    groups.append(path)


def _write_archive(world: PackedWorld, path: str, target: Path) -> None:
    archive = world.archive(path)
    assert archive is not None
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as out:
        for name, is_series in world.children(path).items():
            for key, rows in _series_members(archive, name) if is_series else [(name, archive.rows(name))]:
                _write_member(out, key, rows)


def _series_members(archive: Archive, name: str) -> Iterable[tuple[str, Rows]]:
    (series,) = archive.series(name)
    if len(set(series.frames.tolist())) < len(series.frames):
        raise DataError(f"{archive.label}/{name}: `frames` has a frame twice")
    for frame, array in zip(series.frames.tolist(), series.arrays):
        yield f"{name}_{frame:04d}", Rows(array.shape, array.dtype, iter([array]))


def _write_member(out: zipfile.ZipFile, key: str, rows: Rows) -> None:
    header = {"descr": np.lib.format.dtype_to_descr(rows.dtype), "fortran_order": False, "shape": rows.shape}
    with out.open(f"{key}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array_header_1_0(member, header)
        for part in rows.arrays:
            member.write(np.asarray(part, rows.dtype).tobytes())


def same_members(first: Path, second: Path) -> bool:
    """Whether two files are archives of the same arrays, however each is compressed."""

    def checksums(path: Path) -> dict[str, tuple[int, int]]:
        with zipfile.ZipFile(path) as archive:
            return {entry.filename: (entry.file_size, entry.CRC) for entry in archive.infolist()}

    try:
        return checksums(first) == checksums(second)
    except zipfile.BadZipFile:
        return False
