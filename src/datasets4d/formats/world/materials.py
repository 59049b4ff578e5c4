"""Materials: the particles that say which objects are dynamic, and that carry the remeshed ones."""

from collections.abc import Collection

import numpy as np

from datasets4d.formats.world.files import Archive, WorldFiles, archives
from datasets4d.formats.world.objects import as_float32
from datasets4d.io.files import read_json
from datasets4d.runtime.errors import DataError, as_data_error


class Material:
    """Particle positions, read forwards and only on request: an object that keeps its topology needs none."""

    def __init__(self, archive: Archive, num_frames: int) -> None:
        rows = archive.rows("pos")
        if len(rows.shape) != 3 or rows.shape[2] != 3 or rows.dtype.kind not in "fiu":
            raise DataError(f"{archive.label}: `pos` is {rows.dtype} of shape {rows.shape}, expected float32 (F, N, 3)")
        if rows.shape[0] != num_frames:
            raise DataError(f"{archive.label}: `pos` has {rows.shape[0]} rows, but render.mp4 has {num_frames} frames")
        self._rows, self._frame, self._positions = rows.arrays, -1, np.empty((0, 3), np.float32)

    def at(self, frame: int) -> np.ndarray:
        """(N, 3) float32, NaN where a particle is not alive."""
        assert frame >= self._frame
        while self._frame < frame:
            self._positions, self._frame = as_float32(next(self._rows)), self._frame + 1
        return self._positions

    def verify(self) -> None:
        """Read to the end if any of it was used, since a zip member's checksum covers the whole."""
        if self._frame >= 0:
            for _ in self._rows:
                pass


def read_materials(files: WorldFiles, ids: Collection[int], num_frames: int) -> dict[int, list[Material]]:
    """The materials of each dynamic object, in file-name order. `ids` are the objects that have a mesh."""
    materials: dict[int, list[Material]] = {}
    for _, archive in archives(files, "dynamics"):
        material = Material(archive, num_frames)
        for id_ in _named(archive.label, "ids", archive.array("ids"), ids):
            materials.setdefault(id_, []).append(material)

    if liquids := [id_ for id_ in _liquid_ids(files, ids) if id_ not in materials]:
        if (tracers := files.archive("solver/tracers")) is None:
            raise DataError(
                f"{files.label('solver/tracers.npz')}: is missing, and no material names the liquid {liquids[0]}; "
                "the benchmark's `python -m scorer.liquid WORLD` makes it"
            )
        material = Material(tracers, num_frames)
        materials.update({id_: [material] for id_ in liquids})
    return materials


def _liquid_ids(files: WorldFiles, ids: Collection[int]) -> list[int]:
    path = "solver/manifest.json"
    if not files.has(path):
        return []
    with (
        files.open(path) as file,
        as_data_error(file.name, "has no list `liquid_ids`", ValueError, KeyError, TypeError),
    ):
        liquids = np.array(read_json(file)["liquid_ids"])
    return _named(file.name, "liquid_ids", liquids, ids)


def _named(file: str, key: str, array: np.ndarray, ids: Collection[int]) -> list[int]:
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        held = "text" if array.dtype.kind in "SU" else array.dtype
        raise DataError(f"{file}: `{key}` is {held} of shape {array.shape}, expected a list of integers")
    named = np.unique(array).tolist()
    if unknown := [id_ for id_ in named if id_ not in ids]:
        raise DataError(f"{file}: `{key}` names the object {unknown[0]}, which has no mesh")
    return named
