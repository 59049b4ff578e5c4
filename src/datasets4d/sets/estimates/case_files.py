"""The files of one case, and what they say of its timeline and picture."""

from dataclasses import dataclass
from typing import Any

from datasets4d.formats.base import Format
from datasets4d.formats.layout import Layout
from datasets4d.formats.reference import Reference
from datasets4d.formats.registry import format_for_path
from datasets4d.formats.world_columns import PACKED_VIDEO, WORLD_CAMERA, is_packed
from datasets4d.io.names import NameIndex, differ_only_in_case
from datasets4d.io.source import Place
from datasets4d.kinds import Grid
from datasets4d.runtime.errors import DataError, as_data_error
from datasets4d.sets.columns import Column
from datasets4d.sets.estimates.columns import COLUMNS, STORED_BY_CONFIG
from datasets4d.sets.estimates.facts import MOST_FRAMES
from datasets4d.sets.estimates.trees import CAMERA, EXTRA_FILES, FILES, MASK, VIDEO, AmbiguousPlace

_UNSAMPLED = (VIDEO, MASK)  # these hold every frame of the video
_STATE_THE_SIZE = ["flow.h5", "depth.h5", "tracks.npz", "moge.npz", CAMERA, *sorted(EXTRA_FILES), *_UNSAMPLED]

# The files that can state each property of a case, in the order in which they are asked.
_STATED_BY = {
    "T": [file for file in FILES if file != "moge.npz"],
    "H": _STATE_THE_SIZE,
    "W": _STATE_THE_SIZE,
    "stride": [*(file for file in FILES if file not in ("moge.npz", *_UNSAMPLED)), *_UNSAMPLED],
    "fps": ["depth.h5", VIDEO],
}


@dataclass(frozen=True)
class Described:
    """One file whose headers have been read."""

    format: Format
    layout: Layout
    size: int
    keys: NameIndex

    def array_key(self, key: str) -> str | None:
        """The file's own spelling of an array's key, or None if it has no such array."""
        found = self.keys.find(key)
        return found if found in self.layout.arrays else None

    def settings(self) -> dict[str, Any]:
        """Those of `stride`, `fps` and `shape` that the file states."""
        found = {name: self.keys.find(name) for name in ("stride", "fps", "shape")}
        return {name: self.layout.values[key] for name, key in found.items() if key in self.layout.values}


def require_one(place: Place) -> None:
    """Refuse one of two files whose paths differ only in case."""
    if isinstance(place, AmbiguousPlace):
        raise differ_only_in_case(place.source, (place.path, place.other))


def describe(name: str, place: Place) -> Described:
    """Read the headers of the file that has this name in `FILES`, or find them in a cache."""
    require_one(place)
    format = PACKED_VIDEO if name == VIDEO and is_packed(place.path) else format_for_path(place.path)
    with place.source.open(place.path, place.size) as file:
        layout = format.describe(file)
        return Described(format, layout, file.size, NameIndex(file.name, layout.arrays | layout.values))


class CaseFiles:
    """The files must agree on T, H, W, Q and the stride, or equal indices would mislead."""

    def __init__(self, config: str, places: dict[str, Place]) -> None:
        self.config, self.places = config, places
        self._stored = STORED_BY_CONFIG[config]
        self.opened: dict[str, Described] = {}
        self._values: dict[str, Any] = {}  # the properties that are known
        self._stated_in: dict[str, str] = {}  # the first file that stated each

    def get(self, name: str) -> Any:
        """A property of the case, from the open files or else the first that states it. None if none does."""
        for file in _STATED_BY[name]:
            if name not in self._values and file in self.places:
                self.open(file)
        return self._values.get(name)

    def open(self, file: str) -> None:
        """Describe the file, and compare it with the others."""
        if file in self.opened:
            return
        described = self.opened[file] = describe(file, self.places[file])
        with as_data_error(
            self._name(file),
            "`stride`, `fps` or `shape` is not what it should be",
            TypeError,
            ValueError,
            OverflowError,
        ):
            self._record_values(file, described.settings())
        for name, (holder, wanted) in self._stored.items():
            column, key = COLUMNS[name], described.array_key(wanted) if holder == file else None
            if key is not None and self.config in (column.only or [self.config]):
                self._record_shape(column, described.layout.arrays[key].shape)

    def reference(self, column: str) -> Reference:
        """The reference of a column whose file is open."""
        file, wanted = self._stored[column]
        place, described = self.places[file], self.opened[file]
        layout = described.layout
        if (key := described.array_key(wanted)) is None:
            held = ", ".join(layout.arrays | layout.values) or "nothing"
            raise DataError(f"{self._name(file)}: it has no array {wanted!r}, only {held}")
        states_size = described.keys.find("shape") in layout.values
        grid = Grid(hw=(self._values["H"], self._values["W"])) if states_size else Grid()
        reference = described.format.reference(
            place.source.uri, place.path, key=key or None, size=described.size, grid=grid, **vars(layout.arrays[key])
        )
        if file not in _UNSAMPLED or self._values["stride"] == 1:
            return reference
        total, *rest = layout.arrays[key].shape
        frames = list(range(0, total, self._values["stride"]))
        return reference.replace(frames=frames, total=total, shape=[len(frames), *rest])

    def camera_reference(self, column: str, place: Place) -> Reference | None:
        """The reference of `c2w` or `intrinsics` in a world, which is not opened for it. None without a timeline."""
        require_one(place)
        if (frames := self.get("T")) is None:
            return None
        meaning, size = COLUMNS[column].meaning, (self.get("H"), self.get("W"))
        assert meaning is not None
        return WORLD_CAMERA.reference(
            place.source.uri,
            place.path,
            key=column,
            size=place.size,
            shape=[frames, *map(int, meaning.axes[1:])],
            dtype=COLUMNS[column].dtype,
            grid=Grid(hw=size) if all(size) else Grid(),
        )

    def _name(self, file: str) -> str:
        return f"{self.places[file].source}/{self.places[file].path}"

    def _record(self, file: str, name: str, value: Any) -> None:
        first = self._values.setdefault(name, value)
        other = self._stated_in.setdefault(name, file)
        if first != value and name != "fps":
            raise DataError(f"{self._name(file)}: it has {name} = {value}, and {self._name(other)} has {first}")

    def _record_values(self, file: str, values: dict[str, Any]) -> None:
        if "stride" in values:
            if int(values["stride"]) < 1:
                raise ValueError(f"stride is {values['stride']}")
            self._record(file, "stride", int(values["stride"]))
        if values.get("fps") is not None:
            self._record(file, "fps", float(values["fps"]))
        if "shape" in values:
            height, width = values["shape"][-2:]
            self._record(file, "H", int(height))
            self._record(file, "W", int(width))

    def _record_shape(self, column: Column, shape: list[int]) -> None:
        (file, key), meaning = self._stored[column.name], column.meaning
        assert meaning is not None
        if not meaning.fits(shape, widths=meaning.kind.follows_picture):  # other widths are for `check` to report
            raise DataError(
                f"{self._name(file)}: {key!r} has the shape {tuple(shape)}, not ({', '.join(meaning.axes)})"
            )
        for axis, size in zip(meaning.axes, shape):
            if axis == "T" and file in _UNSAMPLED:
                self._record(file, "T", -(-size // self._stride(file, size)))
            elif axis in ("T", "T-1"):
                self._record(file, "T", size + meaning.short_by)
            elif axis in ("H", "W", "Q"):
                self._record(file, axis, size)

    def _stride(self, file: str, frames: int) -> int:
        """The stride that a file states, or else the one that the benchmark gives a video of this length."""
        if self.get("stride") is None:
            self._record(file, "stride", max(1, -(-frames // MOST_FRAMES)))
        return self._values["stride"]
