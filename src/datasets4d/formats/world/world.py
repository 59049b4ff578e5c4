"""A world, checked and read one frame at a time."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from datasets4d.formats.mp4.index import index_of
from datasets4d.formats.world.camera import Camera, read_matrices
from datasets4d.formats.world.files import Archive, WorldFiles, archives
from datasets4d.formats.world.folder import FolderWorld
from datasets4d.formats.world.materials import read_materials
from datasets4d.formats.world.mesh import Mesh
from datasets4d.formats.world.objects import read_object
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError

MOST_SAMPLES = 300
_LARGEST_ID = np.iinfo(np.int32).max


@dataclass(frozen=True)
class Frame:
    """The objects that are present on one frame, by id."""

    index: int
    static: dict[int, Mesh]
    dynamic: dict[int, Mesh]
    topology_since: dict[int, int]  # the frame from which each has had its present topology

    def mesh(self, id_: int) -> Mesh | None:
        return self.dynamic.get(id_) or self.static.get(id_)

    def keeps_topology(self, id_: int, start: int) -> bool:
        """Whether an object has had one topology on every frame from `start` to this one."""
        return id_ in self.topology_since and self.topology_since[id_] <= start


class World:
    """`stride` replaces the benchmark's. `strict` refuses dtypes and particles that its scorer would refuse."""

    def __init__(self, files: WorldFiles, *, stride: int | None = None, strict: bool = False) -> None:
        self.num_frames, height, width, self.fps = _measure_video(files)
        self.stride = stride or -(-self.num_frames // MOST_SAMPLES)
        self.samples = -(-self.num_frames // self.stride)
        with files.open("camera.json") as file:
            self.camera = Camera(*read_matrices(file), height, width)
        meshes = _mesh_archives(files)
        self._materials = read_materials(files, meshes, self.num_frames, strict=strict)
        self._objects = {
            id_: read_object(archive, self.num_frames, static=id_ not in self._materials, strict=strict)
            for id_, archive in meshes.items()
        }

    def frames(self) -> Iterator[Frame]:
        """Every frame, sampled or not. A world can be read once."""
        last = Frame(-1, {}, {}, {})
        for index in range(self.num_frames):
            present = {id_: mesh for id_, meshes in self._objects.items() if (mesh := next(meshes))}
            since = {
                id_: last.topology_since[id_] if _same_topology(mesh, last.mesh(id_)) else index
                for id_, mesh in present.items()
            }
            static = {id_: mesh for id_, mesh in present.items() if id_ not in self._materials}
            dynamic = {id_: mesh for id_, mesh in present.items() if id_ in self._materials}
            yield (last := Frame(index, static, dynamic, since))

    def particles(self, id_: int, frame: int) -> np.ndarray:
        """An object's particles (N, 3) float32. No call may ask for an earlier frame than the call before."""
        parts = [material.at(frame) for material in self._materials.get(id_, [])]
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, 3), np.float32), *parts])

    def verify(self) -> None:
        """Check the rest of every material that was read in part or, if strict, of every material."""
        for materials in self._materials.values():
            for material in materials:
                material.verify()


@contextmanager
def open_world(path: Path) -> Iterator[World]:
    """The world in a folder, or in a packed `.h5` file."""
    if path.is_dir():
        yield World(FolderWorld(path))
    else:
        from datasets4d.formats.world.packed import open_packed  # only this form needs the Zstd plugin

        with open_packed(path) as files:
            yield World(files)


def _same_topology(a: Mesh, b: Mesh | None) -> bool:
    return b is not None and a.has_topology_of(b)


def _mesh_archives(files: WorldFiles) -> dict[int, Archive]:
    found: dict[int, Archive] = {}
    for name, archive in archives(files, "meshes"):
        if not re.fullmatch("0*[0-9]{1,10}", name) or not 0 < int(name) <= _LARGEST_ID:
            raise DataError(f"{archive.label}: the name is not an object id, an integer from 1 to {_LARGEST_ID}")
        if (other := found.setdefault(int(name), archive)) is not archive:
            raise DataError(f"{archive.label}: two names for the id {int(name)}; the other is {other.label}")
    if not found:
        raise DataError(f"{files.label('meshes')}: is missing or holds no mesh")
    return found


def _measure_video(files: WorldFiles) -> tuple[int, int, int, float]:
    """The frame count, height, width and frame rate of `render.mp4`. No frame is decoded."""
    with files.open("render.mp4") as file:
        video = index_of(file)
    frames, height, width, _ = video.shape
    if not (height and width and video.fps):
        raise DataError(f"{file.name}: the video states no frame size or no frame rate")
    limits.check_array(file.name, (height, width), np.float32, limits.FRAME_BYTES)
    return frames, height, width, video.fps
