"""One case of a manifest: its name, and the paths of its source, its target and its camera control."""

import posixpath
import re
from typing import TYPE_CHECKING, Any

from datasets4d.formats.documents import SOURCE, TARGET, Fields, Keys, dotted, leaves, side_of, spelling, words_in
from datasets4d.io.source import join
from datasets4d.runtime.errors import DataError
from datasets4d.sets.geo4d.found import Found, Outcome, narrow
from datasets4d.sets.geo4d.names import ambiguous, summary
from datasets4d.sets.geo4d.paths import is_file
from datasets4d.sets.geo4d.statements import Statements, as_text

if TYPE_CHECKING:
    from datasets4d.sets.geo4d.manifest import Manifest

CONTROLS, CAMERA_FILE = "camera_controls", "transforms.json"  # the card: camera_controls/<scene>/<trajectory>/<file>
SPECS = "trajectory_specs"  # keyframes of a relative path, which are not the control

_TABLES = re.compile("(source|scene|sequence|video|clip|target|cameracontrol|control)s|sourcesequences")
_RECORD_ID = re.compile("(source|scene|sequence|video|clip|target|control)?(id|name|path)")
_REFERENCE = re.compile("(source|target|cameracontrol|control)(sequence)?(id|path)?|(scene|sequence|video|clip)(id)?")


class Tables:
    """Top-level lists of sources, targets or controls, to which a case refers by id or by path."""

    def __init__(self, document: dict[str, Any]) -> None:
        self.keys: set[str] = set()
        self._records: dict[tuple[str, str], dict[str, Any] | None] = {}  # None where two records have one id
        for key, table in document.items():
            found = _TABLES.fullmatch(spelling(key))
            if found and isinstance(table, dict | list):
                self.keys.add(key)
                for name, record in table.items() if isinstance(table, dict) else ((None, own) for own in table):
                    if isinstance(record, dict):
                        self._add(found[1] or "sequence", name, record)

    def _add(self, kind: str, name: str | None, record: dict[str, Any]) -> None:
        ids = [value for key, value in record.items() if _RECORD_ID.fullmatch(spelling(key))]
        for own in {str(value) for value in (name, *ids) if isinstance(value, str | int)}:
            place = kind.removeprefix("camera"), own
            self._records[place] = None if place in self._records else record

    def joined(self, record: dict[str, Any]) -> Fields:
        """What the records that a case refers to state, as if the case held them."""
        fields: Fields = {}
        for key, value in record.items() if self._records else ():
            if isinstance(value, str | int) and _REFERENCE.fullmatch(spelling(key)):
                side = side_of((key,)) or SOURCE
                kinds = [side] if side not in (SOURCE, TARGET) else [side, "sequence", "video", "clip"]
                for kind in [*kinds, "scene"] if side == SOURCE else kinds:
                    is_whole_scene = kind == "scene"  # it may hold both sides, under their names
                    own = self._records.get((kind, str(value))) or {}
                    fields = leaves(own, ("scenes",) if is_whole_scene else (side,)) | fields
        return fields


class Entry:
    """Paths are relative to the source, not to the manifest. A control that cannot be found is a fault of its own."""

    def __init__(self, manifest: Manifest, number: int, key: str | None, record: Any, tables: Tables) -> None:
        if not isinstance(record, dict):
            raise manifest.names.missing(f"{manifest.name}, case number {number + 1}", "case", f"{record!r:.200}")
        self.record = record
        own = Statements(tables.joined(record) | leaves(record), manifest.names, manifest.name, manifest.path)
        self.statements = own
        stated = Found(key, manifest.path, "", "its key in `cases`") if key is not None else own.find("case", as_text)
        own.where = f"{manifest.name}, case " + (repr(stated.value) if stated else f"number {number + 1}")
        pair_id = own.find("pair_id", as_text)
        self.pair_id: str | None = pair_id and pair_id.value
        source = self._sequence(manifest, "source_path")
        if source is None:
            raise manifest.names.missing(
                own.where, "source_path", own.held(), "'source_path' or other path of its source"
            )
        self.source: str = source
        self.target = self._sequence(manifest, "target_path")
        self.control = self._control(manifest)
        self.case = stated or self._unstated_name(manifest)

    @property
    def control_file(self) -> str | None:
        """The control's camera file, if there is one to be found."""
        return self.control.value if isinstance(self.control, Found) else None

    def _unstated_name(self, manifest: Manifest) -> Found:
        """Without an id, a case is called by what only it has. A `name` may be only its trajectory's."""
        if manifest.names["case"]:
            raise manifest.names.missing(self.statements.where, "case", self.statements.held())
        control = (self.control_file or "").removesuffix(f"/{CAMERA_FILE}").rpartition(f"{CONTROLS}/")[2]
        name = self.statements.find("name", as_text)
        if name and name.value not in (posixpath.basename(control), posixpath.basename(self.target or "")):
            return name
        path = (control or self.target or self.source).removeprefix(f"{manifest.files.folder}/")
        return Found(self.pair_id or path, manifest.path, "", "it has no id, so its pair's id or its own path")

    def _sequence(self, manifest: Manifest, role: str) -> str | None:
        own, pair = self.statements, manifest.pairs.get(self.pair_id or "")
        exact = manifest.names[role] or (role,)
        is_null = any(self.record.get(name, 0) in (None, "") for name in exact)
        if is_null and role == "target_path" and not any(self.record.get(name) for name in exact):
            return None  # whatever else says that there is a target
        stated = _stated_path(manifest, own, role, self.record)
        paired = None
        if pair and any(isinstance(pair.get(name), str) for name in exact):
            paired = _stated_path(manifest, Statements(leaves(pair), own.names, own.where, own.file), role, pair)
        if stated is not None and paired is not None and not _overlap(stated, paired):
            raise DataError(
                f"{own.where}: its {role} is {stated!r}, and that of its pair {self.pair_id!r} is {paired!r}"
            )
        return paired if stated is None else stated

    def _control(self, manifest: Manifest) -> Outcome:
        own, names = self.statements, manifest.names
        renamed = next((name for name in names["camera_control"] if name in self.record), None)
        declared = self.record.get(renamed or "camera_control", ...)
        if declared is None or declared is False or declared == "":
            return None
        if renamed:
            own = Statements(leaves({"camera_control": declared}), names, own.where, own.file)
        texts = {keys: own.fields[keys] for _, keys in own.ranked("control_path") if isinstance(own.fields[keys], str)}
        if isinstance(declared, str) and names["control_path"]:
            texts = {("camera_control",): declared}
        paths = {keys: self._control_place(manifest, text) for keys, text in texts.items() if SPECS not in text}
        placed = [keys for keys, path in paths.items() if path is not None]
        placed = narrow(placed, lambda keys: "relative" not in words_in(keys), lambda keys: is_file(paths[keys] or ""))
        if len({paths[keys] for keys in placed}) > 1:
            return ambiguous(own.where, "control_path", "its camera control", [dotted(keys) for keys in placed])
        file_names = [text for keys, text in texts.items() if paths.get(keys, "") is None and is_file(text)]
        file_name = [*file_names, *names["camera_file"], CAMERA_FILE][0]
        if placed:
            path = paths[placed[0]] or ""
            return own.found(placed[0], path if is_file(path) else manifest.files.within(own.where, path, file_name))
        return None if declared is ... else self._control_by_name(manifest, texts)

    def _control_place(self, manifest: Manifest, text: str) -> str | None:
        """The file or folder that a text about the control names, or None if it is only a name."""
        path = manifest.files.resolve(self.statements.where, text)
        may_be_by_card = text.count("/") == 1 and not is_file(text) and not text.startswith(f"{CONTROLS}/")
        if may_be_by_card and CONTROLS in manifest.files.top:  # <scene>/<trajectory>
            by_card = manifest.files.within(self.statements.where, join(manifest.files.folder, CONTROLS), text)
            if not manifest.files.has_top_of(path) or manifest.files.at(by_card):
                return by_card
        if manifest.files.has_top_of(path):
            return path
        if "/" not in text.replace("\\", "/"):
            return None
        near = (manifest.files.within(self.statements.where, own, text) for own in _ancestors(self.source))
        return next((place for place in near if manifest.files.at(place)), path)

    def _control_by_name(self, manifest: Manifest, texts: dict[Keys, str]) -> Outcome:
        own = self.statements
        scene = own.find("scene", as_text)
        stated = own.find("trajectory", as_text) or own.find("control_name", as_text)
        name = stated.value if stated else next((text for text in texts.values() if not is_file(text)), None)
        if scene is None or name is None or manifest.names["control_path"]:
            held = summary(own.held())
            return manifest.names.missing(f"{own.where}, its camera control", "control_path", held, "path")
        path = manifest.files.within(own.where, manifest.files.folder, f"{CONTROLS}/{scene.value}/{name}/{CAMERA_FILE}")
        return Found(path, manifest.path, "", "the card's place for its scene and trajectory")


def _stated_path(manifest: Manifest, own: Statements, role: str, record: dict[str, Any]) -> str | None:
    """The card's key, or the user's, is a path. Text under any other key is one if the set has such a folder."""
    exact = manifest.names[role] or (role,)
    for name in exact:
        if record.get(name) not in (None, "") and not isinstance(record[name], str | dict):
            raise DataError(f"{own.where}: {name!r} must be a path, not {record[name]!r:.200}")
    best = None
    found: dict[str, Keys] = {}
    for rank, keys in own.ranked(role):
        text = own.fields[keys]
        if not isinstance(text, str) or not text or best not in (None, rank):
            continue
        if keys[-1] in exact and len(keys) == 1:
            return manifest.files.resolve(own.where, text)
        try:
            path = manifest.files.resolve(own.where, text)
        except DataError:  # such as the address that the video came from
            continue
        if manifest.files.has_top_of(path) or manifest.names[role]:
            best, found[path] = rank, keys
    if len(found) > 1:
        raise ambiguous(own.where, role, f"its {role}", [dotted(keys) for keys in found.values()])
    return next(iter(found), None)


def _overlap(first: str, second: str) -> bool:
    """Whether two paths are one, or a folder and a file in it."""
    shorter, longer = sorted((first, second), key=len)
    return longer == shorter or (longer.startswith(f"{shorter}/") and is_file(longer))


def _ancestors(path: str) -> list[str]:
    return [path, posixpath.dirname(path)]
