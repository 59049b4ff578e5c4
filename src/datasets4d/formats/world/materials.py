"""Materials: the particles that say which objects are dynamic, and that carry the remeshed ones."""

from collections.abc import Collection, Iterator

import numpy as np

from datasets4d.formats.world.files import Archive, WorldFiles, archives
from datasets4d.formats.world.objects import as_float32, require_dtype
from datasets4d.io.files import read_json
from datasets4d.runtime.errors import DataError, as_data_error


class Material:
    """Particle positions, read forwards and only on request: an object that keeps its topology needs none."""

    def __init__(self, archive: Archive, num_frames: int, *, strict: bool = False) -> None:
        rows = archive.rows("pos")
        if len(rows.shape) != 3 or rows.shape[2] != 3 or rows.dtype.kind not in "fiu":
            raise DataError(f"{archive.label}: `pos` is {rows.dtype} of shape {rows.shape}, expected float32 (F, N, 3)")
        if rows.shape[0] != num_frames:
            raise DataError(f"{archive.label}: `pos` has {rows.shape[0]} rows, but render.mp4 has {num_frames} frames")
        if strict:
            require_dtype(archive.label, "pos", rows.dtype, "float32")
        self._rows = _with_one_life(archive.label, rows.arrays, rows.shape[1]) if strict else rows.arrays
        self._strict, self._frame, self._positions = strict, -1, np.empty((0, 3), np.float32)

    def at(self, frame: int) -> np.ndarray:
        """(N, 3) float32, NaN where a particle is not alive."""
        assert frame >= self._frame
        while self._frame < frame:
            self._positions, self._frame = as_float32(next(self._rows)), self._frame + 1
        return self._positions

    def verify(self) -> None:
        """Read to the end if any of it was used, since a zip member's checksum covers the whole."""
        if self._frame >= 0 or self._strict:
            for _ in self._rows:
                pass


def _with_one_life(file: str, rows: Iterator[np.ndarray], count: int) -> Iterator[np.ndarray]:
    """The rows (N, 3) of `pos`, refused unless each particle is finite on one unbroken run of frames, and else NaN."""

    def refuse(faulty: np.ndarray, fault: str) -> None:
        if faulty.any():
            raise DataError(f"{file}: particle {faulty.argmax()} of `pos` {fault}")

    born, alive = np.zeros(count, bool), np.zeros(count, bool)
    for frame, positions in enumerate(rows):
        finite, missing = np.isfinite(positions), np.isnan(positions)
        was_alive, alive = alive, finite[:, 0] & finite[:, 1] & finite[:, 2]  # much faster than `all` on an axis of 3
        absent = missing[:, 0] & missing[:, 1] & missing[:, 2]
        refuse(~(alive | absent), f"is partly NaN, or infinite, on frame {frame}")
        refuse(alive & born & ~was_alive, f"is alive a second time on frame {frame}")
        born |= alive
        yield positions
    refuse(~born, "is never alive")


def read_materials(
    files: WorldFiles, ids: Collection[int], num_frames: int, *, strict: bool = False
) -> dict[int, list[Material]]:
    """The materials of each dynamic object, in file-name order. `ids` are the objects that have a mesh."""
    materials: dict[int, list[Material]] = {}
    for _, archive in archives(files, "dynamics"):
        material, shown_by = Material(archive, num_frames, strict=strict), archive.array("ids")
        if strict:
            require_dtype(archive.label, "ids", shown_by.dtype, "uint16")
            if not shown_by.size:
                raise DataError(f"{archive.label}: `ids` is empty")
        for id_ in _named(archive.label, "ids", shown_by, ids):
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
