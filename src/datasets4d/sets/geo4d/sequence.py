"""The files of one source or target, from a listing, and the words that hint at what each one is."""

import posixpath
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, NamedTuple

from datasets4d.formats.base import Format
from datasets4d.formats.documents import Keys, leaves, words
from datasets4d.formats.png import PNG
from datasets4d.formats.reference import Reference
from datasets4d.io import File
from datasets4d.io.files import read_json
from datasets4d.io.source import join
from datasets4d.runtime.errors import DataError
from datasets4d.sets.geo4d.entry import CAMERA_FILE, CONTROLS, SPECS
from datasets4d.sets.geo4d.found import Found, narrow
from datasets4d.sets.geo4d.manifest import Manifest
from datasets4d.sets.geo4d.names import ambiguous, summary
from datasets4d.sets.geo4d.paths import is_file
from datasets4d.sets.geo4d.roles import CAMERA_WORDS, PICTURE_WORDS
from datasets4d.sets.geo4d.runs import Run, split_runs, without_copies
from datasets4d.sets.geo4d.statements import Statements

Mentions = tuple[tuple[Keys, str], ...]  # the paths that a case's entry gives for a sequence, with their keys

DOCUMENT_BYTES = 4 << 20  # a larger JSON file is no description of its sequence
_DOCUMENT_WORDS = {"meta", "metadata", "info", "manifest", "sequence", "scene", "sample", "source", "target", "clip"}


class Item(NamedTuple):
    """A file, or a run of numbered PNGs."""

    path: str  # in the source. A run's is its folder
    name: str  # the same within the sequence, with a `*` for a run's number if the folder holds several
    words: frozenset[str]  # of that name and of the key that mentions it, without the sequence's own name
    mentioned: bool  # whether the case's entry gives its path
    suffix: str  # such as `.npz`, in lower case
    run: Run | None

    @property
    def is_extra(self) -> bool:
        """Whether it is kept beside the set's own format, as the card's `extras/` are."""
        return "extras" in self.words


class Sequence:
    """`path` is the manifest's: the sequence's folder, or its pictures. `side` is `SOURCE` or `TARGET`."""

    def __init__(self, manifest: Manifest, side: str, path: str, mentions: Mentions = ()) -> None:
        self.manifest, self.names, self.side, self.path = manifest, manifest.names, side, path
        self.name = f"{manifest.source}/{path}"
        self.folder, self.files = self._list()
        self._keys: dict[str, Keys] = {} if path == self.folder else {path: ("video",)}
        for keys, text in mentions:
            self.include(text, keys)

    def _list(self) -> tuple[str, dict[str, int]]:
        """The folder that is this sequence's alone, and its files. A video among others' has only its namesakes."""
        files, folder = self.manifest.files, self.path
        while is_file(folder) or PICTURE_WORDS.issuperset(words(posixpath.basename(folder)) or ["?"]):
            parent = posixpath.dirname(folder)
            if self.manifest.sequences_under[parent] > 1 or parent == files.folder:
                break
            if not is_file(folder) and any(_is_camera_json(path) for path in files.under(folder)):
                break
            folder = parent
        if is_file(folder):
            return posixpath.dirname(folder), files.namesakes(folder)
        return folder, self._without_nested(folder, files.under(folder))

    def _without_nested(self, folder: str, files: dict[str, int]) -> dict[str, int]:
        """Another sequence or a control may lie inside the folder. One that no case names has its own camera file."""
        folders = {path.rpartition("/")[0] for path in files} - {folder}
        if not folders:
            return files
        claimed, has_cameras = self.manifest.claimed, join(folder, CAMERA_FILE) in files
        nested = [
            f"{own}/"
            for own in {parent for inner in folders for parent in _parents(inner, folder)}
            if (own in claimed and own != self.path)
            or posixpath.basename(own) in (CONTROLS, SPECS)
            or (f"{own}/{CAMERA_FILE}" in files and (has_cameras or f"{own}/{CAMERA_FILE}" in claimed))
        ]
        apart = tuple(nested)
        return {
            path: size
            for path, size in files.items()
            if not path.startswith(apart) and (path not in claimed or path == self.path)
        }

    def include(self, text: str, keys: Keys = ()) -> str | None:
        """Add the files at a path that the manifest gives, and return it. None if they are absent or another's."""
        try:
            path, files = self.manifest.files.locate(self.name, text, [self.folder])
        except DataError:  # such as the address that the video came from
            return None
        if not files or path == self.folder or self.belongs_elsewhere(path):
            return None
        if not path.startswith(f"{self.folder}/") or path in files:
            self.files = self.files | files
        if keys:
            self._keys[path] = keys
        vars(self).pop("items", None)
        return path

    def belongs_elsewhere(self, path: str) -> bool:
        """Whether a path is another sequence's or a control's, or holds this whole sequence."""
        if f"{self.folder}/".startswith(f"{path}/") or not {CONTROLS, SPECS}.isdisjoint(path.split("/")):
            return True
        owner = next((own for own in (path, *_parents(path, "")) if own in self.manifest.claimed), None)
        return owner not in (None, self.path)

    @cached_property
    def items(self) -> list[Item]:
        """What the sequence holds."""
        if not self.files:
            raise DataError(f"{self.name}: the manifest names this folder, and it is missing or empty")
        runs, others = split_runs(without_copies(self.files))
        folders = [run.folder for run in runs]
        items = [self._item(path, path) for path in sorted(others)]
        for run in runs:
            pattern = join(run.folder, f"{run.prefix}*{run.suffix}.png")
            items.append(self._item(run.folder, pattern if folders.count(run.folder) > 1 else run.folder, run))
        return items

    def _item(self, path: str, shown: str, run: Run | None = None) -> Item:
        base = self.folder if f"{path}/".startswith(f"{self.folder}/") else self.manifest.files.folder
        name = shown.removeprefix(base).lstrip("/")
        keys = self._keys.get(path, ())
        text = " ".join([name if run else posixpath.splitext(name)[0], *((run.prefix, run.suffix) if run else ())])
        own = posixpath.basename(posixpath.splitext(self.path)[0] if is_file(self.path) else self.folder)
        if len(own) > 1 and not PICTURE_WORDS.issuperset(words(own)):  # a scene may be called `sky-diving`
            text = re.sub(rf"(?<![^\W_]){re.escape(own)}(?![^\W_])", " ", text) if own in text else text
        suffix = ".png" if run else posixpath.splitext(path)[1].lower()
        return Item(path, name, frozenset(words(" ".join([text, *keys]))), bool(keys), suffix, run)

    def held(self) -> str:
        """What the sequence holds, for a message."""
        return summary([f"{item.name}{'/' if item.run and '*' not in item.name else ''}" for item in self.items])

    def named(self, role: str) -> list[Item]:
        """The items that the first fitting one of the user's names for a role matches."""
        matches = ([item for item in self.items if fnmatchcase(item.name, name)] for name in self.names[role])
        return next(filter(None, matches), [])

    def choose(
        self, role: str, what: str, fits: Callable[[Item], object], *more: Callable[[Item], object]
    ) -> Item | None:
        """The one item of a role: by the user's names, or else among those that fit, by `more` preferences."""
        found = self.named(role) if self.names[role] else [item for item in self.items if fits(item)]
        found = narrow(found, lambda item: item.mentioned, *more)
        if len(found) > 1:
            raise ambiguous(self.name, role, what, [item.name for item in found])
        return found[0] if found else None

    def open(self, item: Item) -> File:
        """A file, or the first of a run."""
        path = join(item.path, item.run.names[0]) if item.run else item.path
        return self.manifest.files.open(path, self.files[path])

    def read_json(self, item: Item) -> Any:
        """The content of a JSON file."""
        with self.open(item) as file:
            return file.cached("json", read_json)

    def reference(self, format: Format, item: Item, **fields: Any) -> Reference:
        """A reference to a file of this format, or to a run. It has no shape yet."""
        uri = self.manifest.source.uri
        if item.run is None:
            return format.reference(uri, item.path, size=self.files[item.path], **fields)
        return PNG.folder(
            uri, item.path, {name: self.files[join(item.path, name)] for name in item.run.names}, **fields
        )

    def run_of(self, reference: Reference) -> Run | None:
        """The run that a reference is to, if it is to one."""
        runs = (item.run for item in self.items if item.run and item.path == reference.path)
        return next((run for run in runs if run.names == reference.names), None)

    def found(self, item: Item, value: Any, rule: str, key: str = "") -> Found:
        """A value that one of the items gives."""
        return Found(value, item.path, key, "named in the case's entry" if item.mentioned and not key else rule)

    @cached_property
    def documents(self) -> list[Item]:
        """The JSON files that describe the sequence as a whole, such as `metadata.json`."""
        return [
            item
            for item in self.items
            if item.suffix == ".json"
            and _DOCUMENT_WORDS.issuperset(item.words - {"extras", "masks", "mask", "path", "file"})
            and self.files[item.path] <= DOCUMENT_BYTES
        ]

    def statements(self, item: Item) -> Statements:
        """The values of a JSON file."""
        return Statements(leaves(self.read_json(item)), self.names, f"{self.manifest.source}/{item.path}", item.path)


def _is_camera_json(path: str) -> bool:
    return path.lower().endswith(".json") and not CAMERA_WORDS.isdisjoint(words(posixpath.basename(path)))


def _parents(path: str, top: str) -> list[str]:
    """The path and its parents, up to and without `top`."""
    parents = []
    while len(path) > len(top):
        parents.append(path)
        path = path.rpartition("/")[0]
    return parents
