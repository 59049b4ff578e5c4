"""A world's video and camera as arrays of a row, read straight from its folder or its packed file."""

from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any, Self

import h5py
import numpy as np

from datasets4d.formats.base import WholeFormat
from datasets4d.formats.hdf5_layout import with_h5py
from datasets4d.formats.memory import decoded
from datasets4d.formats.mp4 import Mp4
from datasets4d.formats.reference import Reference
from datasets4d.io import File, Source
from datasets4d.io.files import unchanged
from datasets4d.io.stream import FileStream
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.process import no_fork

RENDER, CAMERA = "render.mp4", "camera.json"


def is_packed(path: str) -> bool:
    """Whether a path is that of a packed world, and not of a file in a world's folder."""
    return PurePosixPath(path).suffix.lower() == ".h5"


class _PackedEntry(File):
    """A plain file inside a packed world. It is compressed there, so it is read whole, when it is first needed."""

    remote = False  # once it is in memory

    def __init__(self, packed: File, path: str, limit: int) -> None:
        self.name, self.identity = f"{packed.name}/{path}", (packed.identity, path)
        self._packed, self._path, self._limit = packed, path, limit
        self._data: bytes | None = None

    def _bytes(self) -> bytes:
        if self._data is None:
            self._data = decoded.cached(self.identity, self._unpack, len)
        return self._data

    def _unpack(self) -> bytes:
        with no_fork():
            from datasets4d.formats.world.packed import PackedWorld

        def spans(root: h5py.File) -> list[tuple[int, int]]:
            return PackedWorld(self._packed.name, root).spans(self._path)

        def read(root: h5py.File) -> bytes:
            return bytes(PackedWorld(self._packed.name, root).open(self._path).read_all(self._limit))

        stream = FileStream(self._packed, blocking=False)
        if self._packed.remote:  # or each pass would find one more missing chunk
            stream.fetch(with_h5py(stream, spans))
        return with_h5py(stream, read)

    @property
    def size(self) -> int:
        return len(self._bytes())

    def read_into(self, start: int, buffer: memoryview) -> None:
        self.require(start + len(buffer))
        buffer[:] = memoryview(self._bytes())[start : start + len(buffer)]

    def cached[T](self, topic: str, compute: Callable[[Self], T], from_json: Callable[[Any], T] = unchanged) -> T:
        return self._packed.cached(f"{self._path} {topic}", lambda _: compute(self), from_json)

    def close(self) -> None:
        """The packed file belongs to the caller."""


class PackedVideo(Mp4):
    """The `render.mp4` of a packed world."""

    name = "world_video"
    suffixes = ()

    def video_in(self, file: File) -> File:
        return _PackedEntry(file, RENDER, limits.FRAME_BYTES)


class WorldCamera(WholeFormat):
    """A world's fixed camera, repeated for each frame. A reference's `key` is `c2w` or `intrinsics`."""

    name = "world_camera"
    copied_into_packages = True

    def load(self, reference: Reference, source: Source, *, keep: bool) -> np.ndarray:
        with reference.open(source) as file:
            entry = _PackedEntry(file, CAMERA, limits.TEXT_BYTES) if is_packed(reference.path or "") else file
            matrices = entry.cached("world camera", _read_matrices)
        if reference.key not in matrices or not reference.shape:
            raise DataError(f"{reference.name}: its reference needs a shape, and the key 'c2w' or 'intrinsics'")
        repeated = np.tile(np.array(matrices[reference.key], np.float64), (reference.shape[0], 1, 1))
        reference.require_shape(repeated.shape)
        return repeated


def _read_matrices(file: File) -> dict[str, list[list[float]]]:
    with no_fork():
        from datasets4d.formats.world.camera import read_matrices

    intrinsics, c2w = read_matrices(file)
    return {"intrinsics": intrinsics.tolist(), "c2w": c2w.tolist()}


PACKED_VIDEO, WORLD_CAMERA = PackedVideo(), WorldCamera()
