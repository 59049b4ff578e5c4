"""The rows of `real` and `synthetic`."""

import json
import logging
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib import import_module
from typing import Any

from datasets4d.formats.reference import Reference
from datasets4d.io import File, Location, Source, Token, open_source
from datasets4d.io.files import parse_json
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError, Refused, Unreachable, as_data_error
from datasets4d.runtime.selection import Names, as_list, choose_cases
from datasets4d.sets.catalog import Catalog, Row, schema_columns
from datasets4d.sets.estimates.trees import FILES, MASK, NOTES, VIDEO, Place, find_cases
from datasets4d.sets.schema import ESTIMATES_COLUMNS, ESTIMATES_REPO, VIDEO_REPOS, Column

log = logging.getLogger("datasets4d")

TRANSPARENT = (
    "internet_01_purple_granular_sand",
    "internet_19_fabric_laundry_tumbles",
    "internet_22_viscous_honey_dripping",
    "phys101_01_solid_object_dropped",
    "wisa_80k_06_pouring_red_wine",
    "wisa_80k_46_wooden_pestle_crushing",
)
MOST_FRAMES = 300  # the benchmark thins a longer video to at most this many

_FORMATS = {"h5": "hdf5", "npz": "npz", "mp4": "mp4"}
_DESCRIBERS = {"hdf5": "hdf5", "npz": "npz", "mp4": "mp4_index"}
_UNSAMPLED = (VIDEO, MASK)  # these hold every frame of the video
_SCALARS = {"num_frames": "T", "height": "H", "width": "W", "stride": "stride", "fps": "fps"}
_TELLS = {
    "T": [file for file in FILES if file != "moge.npz"],
    "H": ["flow.h5", "depth.h5", "tracks.npz", "moge.npz", *_UNSAMPLED],
    "stride": [file for file in FILES if file not in ("moge.npz", *_UNSAMPLED)],
    "fps": ["depth.h5", VIDEO],
}
_TELLS["W"] = _TELLS["H"]


class EstimatesCatalog(Catalog):
    """The first source names the cases. The others add files to them, and the first to hold a file wins.

    With `union`, every source that holds the config names cases.
    """

    def __init__(
        self, config: str, sources: Sequence[Source], *, columns: Names = None, cases: Names = None, union: bool = False
    ) -> None:
        chosen = schema_columns(config, columns)
        self.places = find_cases(sources[0], config)
        if not self.places:
            raise DataError(
                f"{sources[0]}: it holds no case of {config!r}, such as {config}/<case>/flow.h5. "
                f"It holds: {', '.join(sorted(sources[0].children())[:20]) or 'nothing'}"
            )
        for extra in sources[1:] if union else ():
            self.places = {case: {} for case in find_cases(extra, config, guess=False)} | self.places
        for extra in sources[1:]:
            joined = {
                case: files for case, files in find_cases(extra, config, joining=True).items() if case in self.places
            }
            self.places |= {case: files | self.places[case] for case, files in joined.items()}
            if not joined and not union:
                log.warning("%s: this extra source holds no file of any case of %r", extra, config)
        super().__init__(config, sources, choose_cases(sorted(self.places), cases), chosen)
        self.notes = _notes(sources) if "metadata" in chosen else {}

    @property
    def arrays(self) -> list[Column]:
        """The selected columns that this config has files for."""
        return [column for column in _stored(self.config) if column.name in self.columns]

    def _files(self, case: str) -> list[str]:
        """Those that the selected columns come from."""
        wanted = FILES if "metadata" in self.columns else {column.file for column in self.arrays}
        return [file for file in FILES if file in wanted and file in self.places[case]]

    def prefetch_tasks(self, cases: Sequence[str]) -> Iterable[Callable[[], object]]:
        for case in cases:
            yield from (partial(_describe, self.places[case][file]) for file in self._files(case))
            if "metadata" not in self.columns:  # a scalar may need one more file
                yield partial(self.row, case)

    def rows(self, cases: Sequence[str]) -> list[Row]:
        return [self.row(case) for case in cases]

    def row(self, case: str) -> Row:
        """One case's row. Only the files that its columns need are opened."""
        files = _CaseFiles(self.config, self.places[case])
        for file in self._files(case):
            files.open(file)
        row: Row = {"case": case, "transparent": self.config == "real" and case in TRANSPARENT}
        row |= {name: files.ask(fact) for name, fact in _SCALARS.items() if name in self.columns}
        row |= {column.name: files.reference(column) for column in self.arrays if column.file in files.places}
        if "metadata" in self.columns:
            stored = {file: found["values"] for file, found in files.opened.items() if found["values"]}
            row["metadata"] = json.dumps(stored | self.notes.get(case, {}), ensure_ascii=False, sort_keys=True)
        return row


def _stored(config: str) -> list[Column]:
    return [column for column in ESTIMATES_COLUMNS if column.file and config in (column.only or [config])]


def _describe(place: Place) -> dict[str, Any]:
    kind = _FORMATS[place.path.rpartition(".")[2]]
    with place.source.open(place.path, place.size) as file:
        found = import_module(f"datasets4d.formats.{_DESCRIBERS[kind]}").describe(file)
        if kind == "mp4":
            found = {"arrays": {None: {"shape": found["shape"], "dtype": "uint8"}}, "values": {"fps": found["fps"]}}
        return {**found, "format": kind, "size": file.size}


class _CaseFiles:
    """The files of one case. They must agree on T, H, W, Q and the stride, or equal indices would mislead."""

    def __init__(self, config: str, places: dict[str, Place]) -> None:
        self.config, self.places = config, places
        self.opened: dict[str, dict[str, Any]] = {}
        self.facts: dict[str, tuple[Any, str]] = {}  # each with the file that told it

    def _name(self, file: str) -> str:
        return f"{self.places[file].source}/{self.places[file].path}"

    def _tell(self, file: str, fact: str, value: Any) -> None:
        first, teller = self.facts.setdefault(fact, (value, file))
        if first != value and fact != "fps":
            raise DataError(f"{self._name(file)}: it has {fact} = {value}, and {self._name(teller)} has {first}")

    def ask(self, fact: str) -> Any:
        """The fact, from files that are open if they tell it, else from the first that does. None if none does."""
        for file in _TELLS[fact]:
            if fact not in self.facts and file in self.places:
                self.open(file)
        if fact == "stride" and fact not in self.facts:
            for file in set(_UNSAMPLED).intersection(self.places):
                self.open(file)
        return self.facts.get(fact, [None])[0]

    def open(self, file: str) -> None:
        """Learn the file's arrays, and hold them against the other files'."""
        if file in self.opened:
            return
        found = self.opened[file] = _describe(self.places[file])
        values = found["values"]
        with as_data_error(
            self._name(file), "`stride`, `fps` or `shape` is not what it should be", TypeError, ValueError
        ):
            if "stride" in values:
                if int(values["stride"]) < 1:
                    raise ValueError(f"stride is {values['stride']}")
                self._tell(file, "stride", int(values["stride"]))
            if values.get("fps") is not None:
                self._tell(file, "fps", float(values["fps"]))
            if "shape" in values:
                height, width = values["shape"][-2:]
                self._tell(file, "H", int(height))
                self._tell(file, "W", int(width))
        for column in _stored(self.config):
            if column.file == file and column.key in found["arrays"]:
                self._tell_shape(column, found["arrays"][column.key]["shape"])

    def _tell_shape(self, column: Column, shape: list[int]) -> None:
        file, axes = column.file, column.axes or ()
        if len(shape) != len(axes) or any(axis in "23" and int(axis) != size for axis, size in zip(axes, shape)):
            raise DataError(f"{self._name(file)}: {column.key!r} has the shape {tuple(shape)}, not ({', '.join(axes)})")
        for axis, size in zip(axes, shape):
            if axis == "T" and file in _UNSAMPLED:
                for teller in _TELLS["stride"]:
                    if "stride" not in self.facts and teller in self.places:
                        self.open(teller)
                stride, _ = self.facts.setdefault("stride", (max(1, -(-size // MOST_FRAMES)), file))
                self._tell(file, "T", -(-size // stride))
            elif axis in ("T", "T-1"):
                self._tell(file, "T", size + column.short_by)
            elif axis in ("H", "W", "Q"):
                self._tell(file, axis, size)

    def reference(self, column: Column) -> Reference:
        """The reference of a column whose file is open."""
        place, found = self.places[column.file], self.opened[column.file]
        if column.key not in found["arrays"]:
            held = ", ".join(dict.fromkeys([*found["arrays"], *found["values"]])) or "nothing"
            raise DataError(f"{self._name(column.file)}: it has no array {column.key!r}, only {held}")
        fields = dict(found["arrays"][column.key])
        if column.file in _UNSAMPLED and (stride := self.facts["stride"][0]) > 1:
            frames = list(range(0, fields["shape"][0], stride))
            fields |= {"frames": frames, "total": fields["shape"][0], "shape": [len(frames), *fields["shape"][1:]]}
        grid = [self.facts["H"][0], self.facts["W"][0]] if "shape" in found["values"] else None
        return Reference(found["format"], place.source.uri, place.path, column.key, found["size"], grid=grid, **fields)


def _notes(sources: Sequence[Source]) -> dict[str, dict[str, Any]]:
    """Each case's line of the video repo's metadata.jsonl."""

    def learn(file: File) -> list[Any]:
        lines = enumerate(bytes(file.read_all(limits.TEXT_BYTES)).splitlines(), 1)
        return [parse_json(f"{file.name}, line {number}", line) for number, line in lines if line.strip()]

    notes: dict[str, dict[str, Any]] = {}
    for source in sources:
        if NOTES in source.children():
            with source.open(NOTES) as file:
                for record in file.cached("lines", learn):
                    if not isinstance(record, dict) or "case" not in record:
                        raise DataError(
                            f"{file.name}: every line must be an object with the key 'case', not {record!r:.200}"
                        )
                    notes.setdefault(str(record["case"]), {NOTES: record})
    return notes


def extra_sources_of(
    config: str, source: Source, given: Location | Iterable[Location] | None, columns: Names, token: Token
) -> list[Source]:
    """The user's extra sources or, for the upstream repo, its videos if a selected column can come from them."""
    if given is not None:
        return [open_source(location, token=token) for location in as_list(given)]
    wanted = {"video", "dynamic_mask", "metadata", "height", "width", "fps"} & {*schema_columns(config, columns)}
    if not wanted or not source.is_repo(ESTIMATES_REPO):
        return []
    try:
        return [open_source(VIDEO_REPOS[config], token=token)]
    except (Refused, Unreachable) as error:
        log.warning("%s. Going on without its videos and masks.", error)
        return []
