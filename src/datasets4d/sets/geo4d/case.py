"""The outcome of each column of a case."""

import json
import posixpath
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from datasets4d.formats.cameras import C2W, CAMERAS, INTRINSICS, conventions, lenses
from datasets4d.formats.cameras.conventions import Convention
from datasets4d.formats.cameras.hints import Hints
from datasets4d.formats.documents import CONTROL, SOURCE, TARGET, Keys, is_foreign, leaves, side_of, words_in
from datasets4d.runtime.errors import DataError
from datasets4d.sets.geo4d import captions, extras, labels, measures
from datasets4d.sets.geo4d.columns import ANALYSIS
from datasets4d.sets.geo4d.entry import Entry
from datasets4d.sets.geo4d.facts import FACTS
from datasets4d.sets.geo4d.found import Found, Outcome, attempt
from datasets4d.sets.geo4d.mask_declarations import declarations_in, may_declare
from datasets4d.sets.geo4d.roles import CAMERA_WORDS, LENS_WORDS, MASK_WORDS, PICTURE_WORDS, POSE_WORDS
from datasets4d.sets.geo4d.sequence import Sequence
from datasets4d.sets.geo4d.statements import CONVERTERS, Statements, as_text
from datasets4d.sets.geo4d.timeline import Timeline
from datasets4d.sets.geo4d.view import Declared, Layout, Said, View, camera_names, camera_reference

_ENCODER = json.JSONEncoder(ensure_ascii=False, sort_keys=True)
_FILE_WORDS = PICTURE_WORDS | CAMERA_WORDS | POSE_WORDS | LENS_WORDS | {"mapping", "depth", "fsff", "metadata", "meta"}
_NO_PATH_WORDS = {"id", "name", "type", "model", "convention", "format", "unit", "meaning", "caption", "description"}
_BY_CARD = ("category", "time_structure", "camera_origin", "caption_origin")


def _may_mention(keys: Keys, side: str) -> bool:
    """Whether a value may be the path of one of a sequence's files. Masks and captions have their own rules."""
    own, last = words_in(keys), words_in(keys[-1:])
    is_kept = bool(own & {"vipe", "fsff", "depth"})  # foreign, and a column all the same
    is_ours = (side_of(keys) or SOURCE) == side or "fsff" in own
    if not is_ours or own & MASK_WORDS or (is_foreign(keys) and not is_kept):
        return False
    return bool(own & _FILE_WORDS) and not last & _NO_PATH_WORDS


def _declared_in(where: str, own: Statements, side: str) -> Declared:
    faults = {}
    fields = {keys: own.fields[keys] for keys in own.keys_that(conventions.may_concern, side)}
    convention = attempt(conventions.declared, where, fields, side)
    if isinstance(convention, DataError) and not own.names["camera_convention"]:
        faults[C2W] = str(convention)
    fields = {keys: own.fields[keys] for keys in own.keys_that(lenses.may_state_lens, side)}
    if fault := attempt(lenses.require_pinhole, where, fields):
        faults[INTRINSICS] = str(fault)
    return Declared(convention if isinstance(convention, Convention) else Convention(), tuple(faults.items()))


class Cases:
    """Makes the rows of neighbouring cases, which share what is found in their sequences."""

    def __init__(self, layout: Layout, wanted: list[str]) -> None:
        self.layout, self.manifest, self.wanted = layout, layout.manifest, wanted
        self.view = cache(partial(View, layout))
        self._timelines: dict[tuple[Any, ...], Timeline] = {}
        self._shared_metadata = cache(self._serialise_shared)
        facts = FACTS[self.manifest.config]
        constants = {name: Found(getattr(facts, name), "", "", "the card") for name in _BY_CARD}
        constants["config"] = Found(self.manifest.config, "", "", "the name that it is loaded by")
        self._constants: dict[str, Outcome] = {name: found for name, found in constants.items() if name in wanted}

    def views(self, entry: Entry) -> tuple[View, View | None]:
        """A case's source and target."""
        own = entry.statements
        declares = own.keys_that(may_declare) or self.manifest.names["masks"]
        masks = declarations_in(own.fields, own.file, own.names) if declares else ()
        scene = attempt(labels.scene, entry)

        def view(side: str, path: str) -> View:
            texts = ((keys, own.fields[keys]) for keys in own.keys_that(_may_mention, side))
            mentions = tuple((keys, text) for keys, text in texts if isinstance(text, str) and text)
            name = scene.value if isinstance(scene, Found) else ""
            return self.view(Said(side, path, mentions, masks, self._declared(own, side), name))

        return view(SOURCE, entry.source), None if entry.target is None else view(TARGET, entry.target)

    def _declared(self, entry: Statements, side: str) -> Declared:
        """What the case or else the manifest declares for a camera."""
        general = self.layout.once(
            ("camera", side), partial(_declared_in, self.manifest.name, self.manifest.general, side)
        )
        if not (entry.keys_that(conventions.may_concern, side) or entry.keys_that(lenses.may_state_lens, side)):
            return general
        own = _declared_in(self.manifest.name, entry, side)
        return Declared(own.convention.over(general.convention), (*general.faults, *own.faults))

    def outcomes(self, entry: Entry) -> dict[str, Outcome]:
        """Each wanted column that the case can have."""
        source, target = self.views(entry)
        timeline = self._timeline(entry, source, target)
        own = entry.statements
        pair = Statements(leaves(self.manifest.pairs.get(entry.pair_id or "")), own.names, own.where, own.file)
        finders: dict[str, Callable[[], Outcome]] = {
            "case": lambda: entry.case,
            "scene": partial(labels.scene, entry),
            "pair_id": partial(own.find, "pair_id", as_text),
            "supervision": partial(self._supervision, entry),
            "translation_unit": partial(self._translation_unit, own),
            "trajectory": partial(labels.trajectory, entry),
            "caption": partial(self._caption, entry, source, target),
            "metadata": partial(self._metadata, entry, source, target),
        }
        if self.manifest.config == "spatialvid":
            finders |= {
                column.name: partial(self._analysis, own, source, column.name, column.dtype) for column in ANALYSIS
            }
        else:
            finders["fps"] = partial(measures.rate, source, own)
            finders["fps_rational"] = partial(measures.exact_rate, own, self.manifest.protocol)
        if target:
            finders["target_caption"] = partial(self._target_caption, entry, source, target)
        if target and self.manifest.config == "camxtime":
            finders["pattern"] = partial(labels.pattern, entry, pair)
        if entry.control:
            finders |= {f"control_{key}": partial(self._control, entry, timeline, key) for key in (C2W, INTRINSICS)}
        if entry.control and self.manifest.config == "vista4d":
            finders |= {name: partial(self._fsff, entry, source, name) for name in extras.FSFF}
        found = {name: attempt(finders[name]) for name in self.wanted if name in finders}
        return self._constants | timeline.columns | found

    def _timeline(self, entry: Entry, source: View, target: View | None) -> Timeline:
        length = measures.frame_count(source, entry.statements)
        size = measures.picture_size(source, entry.statements)
        key = (source, target, *(found.value if isinstance(found, Found) else None for found in (length, size)))
        if key not in self._timelines:
            self._timelines[key] = Timeline(self.wanted, source, target, length, size)
        return self._timelines[key]

    def _supervision(self, entry: Entry) -> Found:
        facts = FACTS[self.manifest.config]
        paired = "paired" if facts.paired == facts.cases else "mixed_pair"
        value = paired if entry.target else "camera_only" if entry.control else "source_only"
        return Found(value, self.manifest.path, "", "whether it has a target or a control")

    def _translation_unit(self, entry: Statements) -> Found:
        found = entry.find("translation_unit", as_text) or self.manifest.general.find("translation_unit", as_text)
        return found or Found("unspecified", self.manifest.path, "", "it states none")

    def _analysis(self, entry: Statements, source: View, name: str, dtype: str) -> Found | None:
        return entry.find(name, CONVERTERS[dtype]) or source.stated(lambda own: own.find(name, CONVERTERS[dtype]), name)

    def _caption(self, entry: Entry, source: View, target: View | None) -> Found | None:
        """A plain `caption` that differs among the cases of one source describes their targets."""
        if target and self._describes_target(entry):
            return source.caption
        return captions.stated_caption(entry.statements, "caption", source.sequence) or source.caption

    def _describes_target(self, entry: Entry) -> bool:
        ranked = entry.statements.ranked("caption")
        if not ranked or side_of(ranked[0][1]) is not None or self.manifest.names["caption"]:
            return False
        keys, neighbours = ranked[0][1], self.manifest.by_source[entry.source]
        return any(other.statements.fields.get(keys) != entry.statements.fields[keys] for other in neighbours)

    def _target_caption(self, entry: Entry, source: View, target: View) -> Found | None:
        own = entry.statements
        found = captions.stated_caption(own, "target_caption", target.sequence) or target.caption
        if found is None and self._describes_target(entry):
            return captions.stated_caption(own, "caption", target.sequence)
        if found is None and self.manifest.config == "dycheck":  # its cameras film one moment
            return self._caption(entry, source, target)
        return found

    def _control(self, entry: Entry, timeline: Timeline, key: str) -> Outcome:
        if not isinstance(entry.control, Found):
            return entry.control
        convention = self._declared(entry.statements, CONTROL).require(key)
        hints = Hints(CONTROL, convention, timeline.hw, (), camera_names(self.manifest.names))
        file = CAMERAS.reference(self.manifest.source.uri, entry.control.value)
        return Found(camera_reference(file, key, timeline.count, hints), entry.control.value, "", "")

    def _fsff(self, entry: Entry, source: View, column: str) -> Found | None:
        holders = [source.sequence]
        if entry.control_file:
            beside = Sequence(self.manifest, CONTROL, posixpath.dirname(entry.control_file))
            holders = [beside, *holders] if beside.files else holders
        name = labels.trajectory(entry)
        return extras.fsff_array(holders, column, name.value if name else "")

    def _metadata(self, entry: Entry, source: View, target: View | None) -> Found:
        """The JSON object of one case's entry and pair, and of what the cases share."""
        members = _json_members({"case": entry.record, "pair": self.manifest.pairs.get(entry.pair_id or "")})
        text = "{" + ", ".join(members + self._shared_metadata(source, target)) + "}"
        text = text if text.isascii() else text.encode(errors="backslashreplace").decode()  # half a surrogate pair
        return Found(text, self.manifest.path, "", "the case's entry, the other keys, and the mapping files")

    def _serialise_shared(self, source: View, target: View | None) -> list[str]:
        """It is long, so it is serialised once for all of the cases. `time` reports a fault of a mapping file."""
        views = {"mapping": source, "target_mapping": target}
        mappings = {name: attempt(getattr, view, "mapping") for name, view in views.items() if view}
        readable = {name: value for name, value in mappings.items() if not isinstance(value, DataError)}
        return _json_members({"manifest": self.manifest.shared, **readable})


def _json_members(values: dict[str, Any]) -> list[str]:
    """`"key": value` for each value that is not None."""
    return [f'"{key}": {_ENCODER.encode(value)}' for key, value in values.items() if value is not None]
