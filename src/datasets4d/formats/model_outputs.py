"""A model's saved outputs as arrays. Nothing says what the files hold, so shapes come from their own headers."""

import math
import struct
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from datasets4d.formats import npz
from datasets4d.formats.archive import PIECE_BYTES, ZIP_ERRORS, check_in_place, locate, open_archive, read_member
from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.mp4 import MP4
from datasets4d.formats.npy import NPY
from datasets4d.formats.numbering import by_number
from datasets4d.formats.png import PNG
from datasets4d.formats.reference import dtype_name
from datasets4d.formats.scratch import ScratchFile
from datasets4d.io import File, Folder
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError, as_data_error

VIDEO_SUFFIX, ARRAY_SUFFIX, ARCHIVE_SUFFIX = ".mp4", ".npy", ".npz"
WHOLE_BYTES = 64 << 20  # a larger member of an archive is read by the frame
_PNG_SIZE = struct.Struct(">16xII")  # the width and the height


def _open(path: Path) -> File:
    with as_data_error(path, "the file cannot be opened", OSError):
        return Folder(str(path.parent)).open(path.name)


def open_video(path: Path) -> LazyArray:
    """An MP4, as (T, H, W, 3) uint8."""
    with _open(path) as file:
        stored = MP4.describe(file).arrays[""]
        return LazyArray(MP4.reference(str(path.parent), path.name, size=file.size, **vars(stored)))


def pictures_in(folder: Path) -> dict[str, int]:
    """The size of each PNG file in a folder, by name. A folder that does not exist has none."""
    with as_data_error(folder, "the folder cannot be listed", OSError):
        return Folder(str(folder)).glob("*.png")


def open_pictures(folder: Path) -> LazyArray:
    """A folder of numbered PNGs, as (T, H, W, 3) uint8. The reference's `times` are the files' numbers."""
    sizes = pictures_in(folder)
    names = by_number(folder, sizes)
    if not names:
        raise DataError(f"{folder}: its pictures have no numbers in their names, so their order is unknown")
    with _open(folder / names[min(names)]) as file:
        header = file.read_bytes(0, _PNG_SIZE.size)
        if not header.startswith(b"\x89PNG"):
            raise DataError(f"{file.name}: not a PNG file")
    width, height = _PNG_SIZE.unpack(header)
    in_order = {name: sizes[name] for name in names.values()}
    reference = PNG.folder(str(folder.parent), folder.name, in_order, shape=[len(names), height, width, 3])
    return LazyArray(reference.replace(dtype="uint8").with_times(list(names)))


def read_array(path: Path) -> np.ndarray:
    """A small npy file, such as a camera path."""
    with _open(path) as file:
        return npz.parse(file.name, "the file", memoryview(file.read_all(limits.TEXT_BYTES)))


def keys_in(path: Path) -> list[str]:
    """The names of an npz file's members."""
    with _open(path) as file:
        return list(npz.entries_by_key(file.name, open_archive(file)[0]))


def open_member(path: Path, key: str, ndim: int | None) -> np.ndarray | LazyArray:
    """An array of an npz file, whatever its other members hold. Axes of size 1 are dropped until it has `ndim`.

    A large member is read where it lies or, if it is deflated, from a temporary copy. Its CRC is checked first.
    """
    with _open(path) as file:
        archive, _ = open_archive(file)
        entry = npz.entries_by_key(file.name, archive)[key]
        member = locate(file.name, entry)
        reading = partial(as_data_error, file.name, f"{key!r} is corrupt", *ZIP_ERRORS)
        with reading(), archive.open(entry) as stream:
            stored_shape, is_fortran, dtype = npz.read_header(file.name, key, stream)
            header_bytes = stream.tell()
        shape = squeezed(stored_shape, ndim) if ndim else stored_shape
        if member.size <= WHOLE_BYTES or is_fortran:  # in Fortran's order, a frame is spread over the whole member
            return npz.parse(file.name, key, read_member(file, member, repr(key))).reshape(shape)
        if member.size < header_bytes + math.prod(shape) * dtype.itemsize:
            raise DataError(f"{file.name}: {key!r} is truncated")
        if member.deflated:
            scratch = _inflated(archive, entry, reading)
            holder, start = scratch.path, 0
        else:
            scratch, holder, start = None, path, check_in_place(file, member, repr(key))
    stored = {"shape": shape, "dtype": dtype_name(dtype), "offsets": [start + header_bytes]}
    return LazyArray(NPY.reference(str(holder.parent), holder.name, **stored), scratch=scratch)


def _inflated(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, reading: Callable[[], as_data_error]) -> ScratchFile:
    """A temporary copy of a member. A failure to write it is no fault of the archive, so only reads are blamed."""

    def read(stream: IO[bytes]) -> bytes:
        with reading():
            return stream.read(PIECE_BYTES)

    scratch = ScratchFile.new(ARRAY_SUFFIX)
    with archive.open(entry) as stream, scratch.path.open("wb") as copy:
        while piece := read(stream):
            copy.write(piece)
    return scratch


def squeezed(shape: tuple[int, ...], ndim: int) -> tuple[int, ...]:
    """The shape without a batch or channel axis of size 1, if dropping such axes leaves `ndim`."""
    sizes = list(shape)
    for axis in reversed(range(len(sizes))):
        if len(sizes) > ndim and sizes[axis] == 1:
            del sizes[axis]
    return tuple(sizes) if len(sizes) == ndim else shape
