"""A geo4d set's manifest: its cases, their paths and their settings."""

import json
import operator
from fractions import Fraction
from typing import Any, NamedTuple

from datasets4d.formats import cameras
from datasets4d.io import Source
from datasets4d.io.files import read_json
from datasets4d.io.source import inside, join
from datasets4d.runtime import limits
from datasets4d.runtime.cache import cached_property
from datasets4d.runtime.errors import DataError
from datasets4d.sets.catalog import Overrides
from datasets4d.sets.geo4d.facts import FACTS
from datasets4d.sets.geo4d.names import NameTable, summary

MANIFEST = "manifest.json"
MEANINGS = ("dynamic", "background", "sky", "valid", "covisible")
SHARED_BYTES = 4096  # a top-level value up to this size is repeated in every row's metadata


class Entry(NamedTuple):
    """One case. Paths are relative to the source, not to the manifest."""

    record: dict[str, Any]
    source: str
    target: str | None
    control: str | None  # the camera file
    pair_id: str | None


def named_set(source: Source) -> str | None:
    """The set that a source's own name says it is."""
    return next((config for config in FACTS if config in source.name.lower()), None)


def find_set(source: Source, config: str) -> str | None:
    """The set's folder in the source: `<config>_eval`, or the root when it has a manifest and is no other set's."""
    top = source.children()
    if f"{config}_eval" in top:
        return f"{config}_eval"
    return "" if MANIFEST in top and named_set(source) in (config, None) else None


class Manifest:
    """Paths and pairs come from here, never from the names of folders."""

    def __init__(
        self, source: Source, config: str, overrides: Overrides = None, faults: list[str] | None = None
    ) -> None:
        """A faulty case is an error or, with `faults`, is added to that list and left out."""
        folder = find_set(source, config)
        if folder is None:
            raise DataError(f"{source}: it holds no {config}_eval/{MANIFEST}, only: {summary(set(source.children()))}")
        names = NameTable(overrides)
        self.source, self.config, self.folder, self.names = source, config, folder, names
        with source.open(join(folder, MANIFEST), source.children(folder).get(MANIFEST)) as file:
            self.name, self.document = file.name, file.cached("json", read_json) if file.remote else read_json(file)
        self.protocol = names.find("protocol", self.document)
        pairing = names.find("pairing", self.document)
        listed = [(names.find("pair_id", pair), pair) for pair in pairing] if isinstance(pairing, list) else []
        if isinstance(pairing, dict):  # pairs by id, or only a description
            listed = [(key, pair) for key, pair in pairing.items() if names.find("target_path", pair)]
        self.pairs = {str(key): pair for key, pair in listed if key is not None}
        self._camera_size: dict[str, Any] = {}
        self.entries: dict[str, Entry] = {}
        for case, record in self._records():
            try:
                if case in self.entries:
                    raise DataError(f"{self.name}: two cases have the id {case!r}")
                self.entries[case] = self._entry(f"{self.name}, case {case!r}", record)
            except DataError as fault:
                if faults is None:
                    raise
                faults.append(str(fault))

    def _records(self) -> list[tuple[str, dict[str, Any]]]:
        cases = self.names.find("cases", self.document)
        if not cases or not isinstance(cases, list | dict):
            raise self.names.missing(self.name, "cases", self.document)
        # The order of an object's keys means nothing, so it must not decide the order of rows.
        keyed = sorted(cases.items(), key=lambda item: cameras.natural(item[0])) if isinstance(cases, dict) else None
        found = []
        for number, (key, record) in enumerate(keyed or [(None, record) for record in cases]):
            case = key if key is not None else self.names.find("case", record)
            if not isinstance(record, dict) or not isinstance(case, str | int):
                raise self.names.missing(f"{self.name}, case number {number + 1}", "case", record)
            found.append((str(case), record))
        return found

    def _path(self, where: str, role: str, value: Any) -> str:
        if not isinstance(value, str):
            raise DataError(f"{where}: {self.names[role][0]!r} must be a path, not {value!r:.200}")
        if value.startswith(("/", "\\")) or ":" in value:
            inside(where, value)
        return inside(where, join(self.folder, value))

    def _entry(self, where: str, record: dict[str, Any]) -> Entry:
        names = self.names
        pair_id = None if (found := names.find("pair_id", record)) is None else str(found)
        pair = self.pairs.get(pair_id or "")
        paths: dict[str, str | None] = {}
        for role in ("source_path", "target_path"):
            own, paired = (names.find(role, held) for held in (record, pair))
            if own is None and role == "target_path" and any(name in record for name in names[role]):
                paired = None  # an explicit null means that there is no target, whatever else says so
            given = {self._path(where, role, value) for value in (own, paired) if value not in (None, "")}
            if len(given) > 1:
                raise DataError(f"{where}: its {role} is {own!r}, and that of its pair {pair_id!r} is {paired!r}")
            paths[role] = given.pop() if given else None
        if paths["source_path"] is None:
            raise names.missing(where, "source_path", record)
        control = names.find("camera_control", record)
        if isinstance(control, dict):
            if (path := names.find("control_path", control)) is None:
                raise names.missing(f"{where}, its camera control", "control_path", control)
            control = path
        if control is not None:
            control = self._path(where, "camera_control", control)
            control = control if control.endswith(".json") else join(control, names["camera_file"][0])
        return Entry(record, paths["source_path"], paths["target_path"], control, pair_id)

    def value(self, case: str, role: str, kind: str, *objects: Any) -> Any:
        """A setting of the case, or else of the protocol or of `objects`, as a column's dtype; or None."""
        value = self.names.find(role, self.entries[case].record, *(objects or [self.protocol]))
        if value is None:
            return None
        try:
            return _CONVERT[kind](value)
        except (ValueError, TypeError, ArithmeticError) as error:
            raise DataError(f"{self.name}, case {case!r}: {role} cannot be {value!r:.200} ({error})") from None

    def _read_camera_size(self, case: str) -> dict[str, Any]:
        """One camera file speaks for the set, so that a row costs none."""
        path = join(self.entries[case].source, self.names["camera_file"][0])

        def read_settings(file: Any) -> list[dict[str, Any]]:
            document = read_json(file)
            first = cameras.records(file.name, document, self.names["camera_frames"][0])[0]
            return [
                {key: value for key, value in held.items() if not isinstance(value, list)} for held in (document, first)
            ]

        with self.source.open(path) as file:
            root, first = file.cached(f"settings {self.names['camera_frames'][0]}", read_settings)
            for role in ("height", "width"):
                if self.names.find(role, root, first) is None:
                    raise self.names.missing(file.name, role, root | first)
        return first | {key: value for key, value in root.items() if value is not None}

    def size(self, case: str) -> tuple[int, int]:
        """The pictures' (H, W)."""
        height, width = (self.value(case, role, "int64") for role in ("height", "width"))
        if height is None or width is None:
            self._camera_size = self._camera_size or self._read_camera_size(case)
            height, width = (self.value(case, role, "int64", self._camera_size) for role in ("height", "width"))
        limits.check(self.name, "a picture", 3 * height * width, limits.FRAME_BYTES)
        return height, width

    @cached_property
    def masks(self) -> dict[str, Any]:
        """What each mask is declared to mean, by its folder or file in a sequence."""
        declared = self.names.find("masks", self.names.find("extensions", self.document)) or {}
        if not isinstance(declared, dict):
            raise DataError(f"{self.name}: the masks must be an object of paths, not {declared!r:.200}")
        return {inside(self.name, path): declaration for path, declaration in declared.items()}

    @cached_property
    def meanings(self) -> dict[str, str]:
        """The same, each as one of `MEANINGS`."""
        words = {word.lower(): meaning for meaning in MEANINGS for word in self.names[f"means_{meaning}"]}
        found = {}
        for path, declared in sorted(self.masks.items()):
            word = declared if isinstance(declared, str) else self.names.find("mask_meaning", declared)
            if word is None:
                raise self.names.missing(f"{self.name}, mask {path!r}", "mask_meaning", declared)
            if str(word).strip().lower() not in words:
                raise DataError(
                    f"{self.name}: the mask {path!r} means {word!r}, which is none of {', '.join(words)}. "
                    f'If it is one by another name, pass names={{"means_dynamic": {word!r}}} or the like'
                )
            found[path] = words[str(word).strip().lower()]
        return found

    @cached_property
    def shared(self) -> dict[str, Any]:
        """The top-level values that are not per case. A long one is named, since thousands of rows would repeat it."""
        per_case = {*self.names["cases"], *(self.names["pairing"] if self.pairs else ())}
        return {
            key: value if len(json.dumps(value)) <= SHARED_BYTES else f"see {MANIFEST}"
            for key, value in self.document.items()
            if key not in per_case
        }


def _whole(value: Any) -> int:
    number = Fraction(value) if isinstance(value, str | float) else operator.index(value)
    if isinstance(value, bool) or number.denominator != 1 or not 0 < number < 2**62:
        raise ValueError("it must be a positive whole number")
    return int(number)


def _real(value: Any) -> float:
    if isinstance(value, bool):
        raise ValueError("it must be a number")
    return float(Fraction(value) if isinstance(value, str) and "/" in value else value)


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise ValueError("it must be text")
    return str(value)


def _rational(value: Any) -> str:
    text = "/".join(map(str, value)) if isinstance(value, list) else _text(value)
    _real(text)
    return text


def _words(value: Any) -> list[str]:
    return [word for tag in (value.split(",") if isinstance(value, str) else value) if (word := _text(tag).strip())]


_CONVERT = {"int64": _whole, "float64": _real, "string": _text, "rational": _rational, "list": _words}
