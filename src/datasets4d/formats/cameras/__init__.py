"""Cameras from a JSON, npz or npy file, found by their structure and given as OpenCV's camera to world."""

import posixpath
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from datasets4d.formats import npz
from datasets4d.formats.base import WholeFormat
from datasets4d.formats.cameras import conventions
from datasets4d.formats.cameras.hints import Hints
from datasets4d.formats.cameras.lenses import find_intrinsics
from datasets4d.formats.cameras.poses import Reading, find_poses
from datasets4d.formats.documents import (
    Fields,
    Keys,
    PerFrame,
    columns,
    dotted,
    is_foreign,
    is_index_key,
    is_named,
    leaves,
    natural,
    numbers,
    order_by,
    spelling,
    words_in,
)
from datasets4d.formats.memory import decoded
from datasets4d.formats.reference import Reference, open_sized
from datasets4d.io import File, Source
from datasets4d.io.files import read_json
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError, as_data_error

C2W, INTRINSICS = "c2w", "intrinsics"
ARRAY_BYTES = 16 * 8 * limits.FRAMES  # an array that is larger holds no cameras

Readings = dict[str, Reading | str]  # by `C2W` and `INTRINSICS`. A fault of one, as text, leaves the other readable


class Cameras(WholeFormat):
    """A reference's `key` is `c2w`, (T, 4, 4), or `intrinsics`, (T, 3, 3). Both are float64, and always cached.

    Its `names` are `Hints`.
    """

    name = "transforms"
    copied_into_packages = True

    def load(self, reference: Reference, source: Source, *, keep: bool) -> np.ndarray:
        values = self.reading(reference, source).values
        if reference.key == INTRINSICS and len(values) == 1 and reference.shape:
            return np.broadcast_to(values, (reference.total or reference.shape[0], 3, 3))
        return values

    def reading(self, reference: Reference, source: Source) -> Reading:
        """The values as the file has them, with their key and the rule that found them."""
        hints = _hints(reference)
        if reference.key not in (C2W, INTRINSICS):
            raise DataError(f"{reference.name}: its reference does not name a camera's poses or intrinsics")
        general = _declared_beside(source, hints).over(hints.convention)
        with reference.open(source) as file:
            key = (file.identity, hints, general)
            readings = decoded.cached(key, lambda: _read(file, reference, source, hints, general), _memory_of)
        reading = readings[reference.key]
        if isinstance(reading, str):
            raise DataError(reading)
        return reading

    def fields(self, reference: Reference, source: Source) -> Fields:
        """All that the file holds."""
        with reference.open(source) as file:
            return _fields(file, reference, source)

    def files(self, reference: Reference) -> dict[str, int | None]:
        return {**super().files(reference), **dict.fromkeys(_hints(reference).beside)}


def _hints(reference: Reference) -> Hints:
    with as_data_error(reference.name, "not a valid reference", ValueError):
        return Hints.from_stored(reference.names)


def _declared_beside(source: Source, hints: Hints) -> conventions.Convention:
    convention = conventions.Convention()
    for path in hints.beside if None in conventions.chosen_by_user(hints.named("camera_convention")) else ():
        with open_sized(source, path, None) as file:
            own = conventions.declared(file.name, leaves(file.cached("json", read_json)), hints.side)
        convention = convention.over(own)
    return convention


def _read(file: File, reference: Reference, source: Source, hints: Hints, general: conventions.Convention) -> Readings:
    fields = _fields(file, reference, source)
    if records := hints.named("camera_frames"):
        others = [keys for keys, value in fields.items() if isinstance(value, PerFrame) and keys[0] not in records]
        fields = {keys: value for keys, value in fields.items() if keys not in others}
    order = _frame_order(file.name, fields, hints)

    def attempt(find: Callable[[], Reading]) -> Reading | str:
        try:
            reading = find()
        except DataError as fault:
            return str(fault)
        values = reading.values[order] if order is not None and len(order) == len(reading.values) else reading.values
        values.flags.writeable = False
        return reading._replace(values=values)

    return {
        C2W: attempt(lambda: find_poses(file.name, fields, hints, general)),
        INTRINSICS: attempt(lambda: find_intrinsics(file.name, fields, hints)),
    }


def _memory_of(readings: Readings) -> int:
    return 1000 + sum(reading.values.nbytes for reading in readings.values() if isinstance(reading, Reading))


def _fields(file: File, reference: Reference, source: Source) -> Fields:
    """A NumPy file's own name counts as a key, since it may be all that says `w2c` or `intrinsics`."""
    stem, suffix = posixpath.splitext(posixpath.basename(reference.path or ""))
    if suffix.lower() == ".npy":
        return {(stem,): npz.parse(file.name, stem, memoryview(file.read_all(limits.TEXT_BYTES)))}
    if suffix.lower() != ".npz":
        return columns(read_json(file, numbers_as_written=True))
    layout = npz.NPZ.describe(file)
    fields: Fields = {(stem, key): value for key, value in layout.values.items()}
    for key, stored in layout.arrays.items():
        if np.prod(stored.shape, dtype=float) * 8 <= ARRAY_BYTES:
            member = npz.NPZ.reference(reference.source, reference.path, key=key, size=reference.size)
            fields.setdefault((stem, key), npz.NPZ.load(member, source, keep=False))
    return fields


def _frame_order(where: str, fields: Fields, hints: Hints) -> np.ndarray | None:
    """The positions that put the records in the order of their stored frames: by their picture, or by their index."""
    named = hints.named("camera_picture")
    records = {keys: value for keys, value in sorted(fields.items()) if isinstance(value, PerFrame)}
    ours = {keys: value for keys, value in records.items() if not is_foreign(keys) and "source" not in words_in(keys)}
    for keys, value in (records if named else ours).items():
        if (is_named(keys, named) if named else _are_pictures(keys[-1], value)) and _are_distinct_names(value):
            _require_no_gap(where, keys, value, hints)
            return np.array(sorted(range(len(value)), key=lambda position: natural(value[position])))
    for keys, value in ours.items():
        indices = numbers(value) if is_index_key(keys[-1]) else None
        if indices is not None and (order := order_by(indices)) is not None:
            return order
        if indices is not None and spelling(keys[-1]) in ("index", "frameindex") and 1 < len(set(value)) < len(value):
            raise DataError(f"{where}: two of its frames have the same {dotted(keys)}")
    return None


def _require_no_gap(where: str, keys: Keys, paths: list[str], hints: Hints) -> None:
    """Pictures that are numbered without a gap are not those of cameras that skip a number."""
    found = [re.fullmatch(r"\D*([0-9]{1,18})\D*", posixpath.basename(path)) for path in paths]
    own = sorted(int(number[1]) for number in found if number)
    if hints.consecutive and len(own) == len(paths) and own[-1] - own[0] != len(own) - 1:
        raise DataError(f"{where}: the numbers in {dotted(keys)} have a gap, and those of the pictures have none")


def _are_pictures(key: str, values: list[Any]) -> bool:
    return key == "file_path" or str(values[0]).lower().endswith(".png")


def _are_distinct_names(values: list[Any]) -> bool:
    return all(isinstance(value, str) for value in values) and len(set(values)) == len(values)


CAMERAS = Cameras()
