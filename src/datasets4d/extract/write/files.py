"""What each of a case's files holds."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from datasets4d.extract.outputs import CAMERA, DEPTH, FLOW, MAPS, ON_FRAMES, TRACKS, TRACKS_3D
from datasets4d.extract.render.tracks import Tracks
from datasets4d.extract.write.writer import FrameFile, save_npz
from datasets4d.formats.lzf_encoder import Chunk
from datasets4d.formats.world.npz_archive import NpzArchive
from datasets4d.formats.world.world import World
from datasets4d.io.files import LocalFile


class MapFiles:
    """The HDF5 files of some of `outputs.MAPS`. Every method runs on the writing thread."""

    def __init__(self, world: World, folder: Path, columns: Sequence[str]) -> None:
        self._world, self._folder, self._columns = world, folder, columns
        self._files: dict[str, FrameFile] = {}
        self._stack = ExitStack()

    def open(self) -> None:
        world, camera = self._world, self._world.camera
        arrays: dict[str, dict[str, tuple[tuple[int, ...], str]]] = {}
        for column in self._columns:
            file, key, dtype, channels = MAPS[column]
            length = world.samples if column in ON_FRAMES else world.samples - 1
            arrays.setdefault(file, {})[key] = (length, camera.height, camera.width, *channels), dtype
        for file, own in arrays.items():
            opened = FrameFile(self._folder / file, own, self._constants(file))
            self._files[file] = self._stack.enter_context(closing(opened))

    def _constants(self, file: str) -> dict[str, Any]:
        """The benchmark's two files state what its own do."""
        world, timeline = self._world, _timeline(self._world)
        if file == DEPTH:
            shape = np.array([world.num_frames, world.camera.height, world.camera.width], np.int64)
            return {"shape": shape, "fps": np.float64(world.fps), "stride": timeline["stride"]}
        return {"stride": timeline["stride"]} if file == FLOW else timeline

    def write(self, sample: int, chunks: Mapping[str, Chunk]) -> None:
        for column, chunk in chunks.items():
            file, key, *_ = MAPS[column]
            self._files[file].write(key, sample, chunk)

    def close(self) -> None:
        self._stack.close()


def write_tracks(folder: Path, world: World, tracks: Tracks) -> None:
    timeline = _timeline(world)
    arrays = {
        "tracks": tracks.xy,
        "visible": tracks.visible,
        "queries": tracks.queries,
        "on_mask": tracks.on_mask,
        "shape": timeline["shape"],
        "step": np.array(tracks.step, np.int64),
        "stride": timeline["stride"],
        "model": np.array("ground_truth"),
    }
    save_npz(folder / TRACKS, arrays)


def write_tracks_3d(folder: Path, world: World, tracks: Tracks) -> None:
    save_npz(folder / TRACKS_3D, {"tracks": tracks.xyz, **_timeline(world)})


def write_camera(folder: Path, world: World) -> None:
    repeats = world.samples, 1, 1
    matrices = {"c2w": np.tile(world.camera.c2w, repeats), "intrinsics": np.tile(world.camera.intrinsics, repeats)}
    save_npz(folder / CAMERA, matrices | _timeline(world))


def read_queries(path: Path) -> np.ndarray:
    """The queries (Q, 3) of a `tracks.npz`."""
    return NpzArchive(lambda: LocalFile(str(path))).array("queries")


def _timeline(world: World) -> dict[str, np.ndarray]:
    shape = np.array([world.samples, world.camera.height, world.camera.width], np.int64)
    return {"shape": shape, "stride": np.array(world.stride, np.int64)}
