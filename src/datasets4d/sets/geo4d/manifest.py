"""A geo4d set's manifest: which set it is, its cases, and what it states for all of them."""

import copy
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from datasets4d.formats.documents import leaves, natural, spelling
from datasets4d.io import Source
from datasets4d.io.files import read_json
from datasets4d.io.names import NameIndex
from datasets4d.io.source import join
from datasets4d.runtime.errors import DataError
from datasets4d.sets.catalog import LoadOptions
from datasets4d.sets.geo4d.entry import Entry, Tables
from datasets4d.sets.geo4d.facts import FACTS
from datasets4d.sets.geo4d.names import Names, summary
from datasets4d.sets.geo4d.paths import SetFiles
from datasets4d.sets.geo4d.statements import Statements, as_text

MANIFEST = "manifest.json"
SHARED_BYTES = 4096  # a top-level value up to this size is repeated in every row's metadata

_NAME_KEY = re.compile("(dataset|set|evalset|subset|benchmark|config)(name|id)?|name|id")
_HOLDS_NAME = re.compile(f"{_NAME_KEY.pattern}|meta|metadata|info|protocol")
_ROOT_KEY = re.compile("(dataset|data|path)?(root|basedir|basepath)(dir|path)?")


def _set_in_name(name: object) -> str | None:
    configs = [config for config in FACTS if isinstance(name, str) and config in spelling(name[:200])]
    return configs[0] if len(configs) == 1 else None


def find_set(source: Source, config: str) -> str | None:
    """The set's folder in the source: `<config>_eval`, or the root when it has a manifest and is no other set's."""
    top = NameIndex(source, source.children())
    if folder := top.find(f"{config}_eval"):
        return folder
    return "" if top.find(MANIFEST) and _set_in_name(source.name) in (config, None) else None


def set_at_root(source: Source) -> str | None:
    """The set that a source with a manifest at its root says it is, by its own name or in that manifest."""
    return _set_in_name(source.name) or _stated_set(_read(source, "", source.children())[2])


def _read(source: Source, folder: str, children: dict[str, int]) -> tuple[str, str, Any]:
    """The manifest's path, its name for messages, and its content."""
    name = NameIndex(source, children).find(MANIFEST) or MANIFEST
    with source.open(join(folder, name), children.get(name)) as file:
        return join(folder, name), file.name, file.cached("json", read_json) if file.remote else read_json(file)


def _stated_set(document: Any) -> str | None:
    top = document if isinstance(document, dict) else {}
    fields = leaves({key: value for key, value in top.items() if _HOLDS_NAME.fullmatch(spelling(key))})
    fields = {keys: value for keys, value in fields.items() if len(keys) <= 2}
    stated = {_set_in_name(value) for keys, value in fields.items() if _NAME_KEY.fullmatch(spelling(keys[-1]))} - {None}
    return stated.pop() if len(stated) == 1 else None


class Manifest:
    """Paths and pairs come from here, never from the names of folders."""

    def __init__(self, source: Source, config: str, options: LoadOptions, faults: list[str] | None = None) -> None:
        """A faulty case is an error or, with `faults`, is added to that list and left out."""
        folder = find_set(source, config)
        if folder is None:
            raise DataError(f"{source}: it holds no {config}_eval/{MANIFEST}, only: {summary(set(source.children()))}")
        self.source, self.config, self.names = source, config, Names(options.names)
        self.files = SetFiles(source, folder, config)
        self.path, self.name, self.document = _read(source, folder, self.files.top)
        if not isinstance(self.document, dict):
            raise self.names.missing(self.name, "cases", f"{self.document!r:.200}")
        stated = _stated_set(self.document)
        if stated not in (None, config):
            raise self.wrong_set(f"it says that it is {stated}", stated)
        self.is_named = bool(folder or stated or _set_in_name(source.name))

        self.pairs = dict(self._pairs(self._part("pairing")))
        listed = {self._key("cases"), self._key("pairing") if self.pairs else None}
        self._others = {key: value for key, value in self.document.items() if key not in listed}
        tables = Tables(self._others)
        self.general = self._statements({key: own for key, own in self._others.items() if key not in tables.keys})
        self.protocol = self._statements({key: self._part("protocol") for key in [self._key("protocol")]})
        for keys, root in self.general.fields.items():
            if len(keys) <= 2 and isinstance(root, str) and _ROOT_KEY.fullmatch(spelling(keys[-1])):
                self.files.add_root(root)

        self.entries: dict[str, Entry] = {}
        for number, (key, record) in enumerate(self._records(options)):
            try:
                self._add(Entry(self, number, key, record, tables))
            except DataError as fault:
                if faults is None:
                    raise
                faults.append(str(fault))

    def wrong_set(self, cause: str, other: str) -> DataError:
        """The error for a set that is loaded under another's name."""
        return DataError(f"{self.name}: {cause}, so it cannot be loaded as {self.config}. Load it as {other}")

    def _key(self, role: str) -> str:
        return next((name for name in self.names[role] if self.document.get(name) is not None), role)

    def _part(self, role: str) -> Any:
        return (
            self.document.get(self._key(role)) if not self.names[role] or self._key(role) in self.names[role] else None
        )

    def _statements(self, value: Any) -> Statements:
        return Statements(leaves(value), self.names, self.name, self.path)

    def _pairs(self, pairing: Any, *, top: bool = True) -> Iterator[tuple[str, dict[str, Any]]]:
        """Pairs are a list or an object by id, at the top of `pairing` or one level down. The rest describes them."""
        for key, pair in (
            pairing.items() if isinstance(pairing, dict) else enumerate(pairing if type(pairing) is list else ())
        ):
            own = self._statements(pair if isinstance(pair, dict) else None)
            stated = own.find("pair_id", as_text)
            has_target = any(
                len(keys) <= 1
                for _, keys in own.ranked("target_path")
                if "path" in keys[0] or self.names["target_path"]
            )
            if stated or (has_target and isinstance(key, str)):
                yield stated.value if stated else str(key), pair
            elif top:
                yield from self._pairs(pair, top=False)

    def _records(self, options: LoadOptions) -> Iterator[tuple[str | None, Any]]:
        """Each case's entry, with its key if the cases are an object."""
        cases = self._part("cases")
        if not cases or not isinstance(cases, list | dict):
            raise self.names.missing(self.name, "cases", self.document)
        # The order of an object's keys means nothing, so it must not decide the order of rows.
        keyed = [(key, cases[key]) for key in sorted(cases, key=natural)] if isinstance(cases, dict) else None
        for key, record in keyed or [(None, record) for record in cases]:
            if options.rewrite:
                record = options.rewrite(copy.deepcopy(record))  # a Hub manifest is shared with other loads
                if not isinstance(record, dict):
                    raise TypeError(f"rewrite must return a case's entry as a dict, and returned {record!r:.200}")
                record = json.loads(json.dumps(record, default=_plain))
            yield key, record

    def _add(self, entry: Entry) -> None:
        if entry.case.value in self.entries:
            raise DataError(
                f"{self.name}: two cases have the id {entry.case.value!r} ({entry.case.key or entry.case.rule}). "
                'If another key tells them apart, pass names={"case": "<name>"}'
            )
        self.entries[entry.case.value] = entry

    @cached_property
    def shared(self) -> dict[str, Any]:
        """The top-level values that are not per case. A long one is named, since thousands of rows would repeat it."""
        return {
            key: value if len(json.dumps(value)) <= SHARED_BYTES else f"see {MANIFEST}"
            for key, value in self._others.items()
        }

    @cached_property
    def claimed(self) -> set[str]:
        """The paths of every sequence and control. One that lies inside a sequence's folder is no part of it."""
        paths = {path for entry in self.entries.values() for path in (entry.source, entry.target, entry.control_file)}
        return {path for path in paths if path is not None}

    @cached_property
    def sequences_under(self) -> Counter[str]:
        """For each folder, how many sequences it holds at any depth."""
        sequences = {path for entry in self.entries.values() for path in (entry.source, entry.target) if path}
        return Counter(path[:end] for path in sequences for end, letter in enumerate(path) if letter == "/")

    @cached_property
    def by_source(self) -> dict[str, list[Entry]]:
        """The cases of each source."""
        cases = defaultdict(list)
        for entry in self.entries.values():
            cases[entry.source].append(entry)
        return cases


def _plain(value: Any) -> Any:
    """A `Path` or a NumPy value from a user's function, as JSON holds it."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
