"""Declarations of masks, in whatever shape a document has them: each joins a label or a path to a meaning.

Every value is taken to be an attribute of a subject. In `{"sky_mask": {"path": ...}}` and in `{"sky_mask_path": ...}`
the subject is `sky_mask` and the attribute is `path`.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from datasets4d.formats.documents import MOST_DEPTH, SOURCE, TARGET, Keys, dotted, side_of, spelling, words, words_in
from datasets4d.sets.geo4d.mask_meanings import meanings_in
from datasets4d.sets.geo4d.names import Names
from datasets4d.sets.geo4d.roles import CAPTION_WORDS, MASK_WORDS, PATH_WORDS

MOST_RECORDS = 32  # of one list. A longer one is a camera file's frames, which all say the same
INVERTED = "inverted: true"  # which may or may not be part of the meaning that is stated beside it
RECORD = "#"  # starts the key of a list's record

_LOCATION_WORDS = PATH_WORDS | {"pattern", "template", "glob", "relpath", "subdir", "files"}
_MEANING_WORDS = frozenset(
    {"meaning", "meanings", "means", "semantic", "semantics", "description", "definition", "type", "kind", "role"}
    | {"label", "name", "id", "note", "notes", "purpose", "category", "class", "content", "represents"}
)
_VALUE_WORDS = frozenset({"value", "values", "encoding", "polarity", "0", "1", "255", "zero", "one", "nonzero"})
_VALUE_WORDS |= {"true", "false", "white", "black"}
_ARRAY_WORDS = frozenset({"key", "array", "npz", "field"})
_SIDE_WORDS = frozenset({"source", "target", "side", "applies", "to", "for", "on", "view"})
_PRESENCE_WORDS = frozenset({"available", "present", "enabled", "exists", "provided", "has"})
_FORMAT_WORDS = frozenset({"format", "storage", "channel", "dtype"})
_ATTRIBUTE_WORDS = _LOCATION_WORDS | _MEANING_WORDS | _VALUE_WORDS | _ARRAY_WORDS | _SIDE_WORDS | _PRESENCE_WORDS
_ATTRIBUTE_WORDS |= _FORMAT_WORDS | {"relative", "frame"}
_EXTENSION_WORDS = frozenset({"extensions", "extension", "extras"})
_EMPTY_WORDS = MASK_WORDS | _EXTENSION_WORDS | {SOURCE, TARGET, "frames", "png", "npz", "npy", "mp4"}
_PATH = re.compile(r"\S*(/\S*|\.(png|npz|npy|mp4)([:#]\S+)?)", re.IGNORECASE)


class Declaration(NamedTuple):
    """What one document says of one mask."""

    file: str
    key: str
    label: str  # what the mask is called there. It may be the name of its file or folder
    paths: tuple[str, ...]
    prose: tuple[str, ...]  # the texts that state its meaning
    array: str | None  # its key in an npz file
    side: str | None
    in_alpha: bool  # whether it mentions an alpha channel


@dataclass
class _Subject:
    """The attributes of one subject, sorted by what they are."""

    paths: dict[str | None, list[str]] = field(default_factory=lambda: defaultdict(list))  # by the side that has them
    mask_paths: list[str] = field(default_factory=list)  # under a key such as `mask_path`, which outranks `file_path`
    prose: list[str] = field(default_factory=list)
    array: str | None = None
    side: str | None = None
    is_absent: bool = False
    in_alpha: bool = False
    words: set[str] = field(default_factory=set)  # of its attributes, paths and prose

    def add(self, attribute: frozenset[str], value: str | bool) -> None:
        """Take note of one value."""
        self.words |= attribute
        if isinstance(value, bool):
            self.is_absent |= not value and (not attribute or bool(attribute & _PRESENCE_WORDS))
            return
        self.in_alpha |= "alpha" in words(value) or ("channel" in attribute and value.lower() == "a")
        is_described = attribute & (_FORMAT_WORDS | _VALUE_WORDS | _MEANING_WORDS)
        if attribute & _SIDE_WORDS and value in (SOURCE, TARGET):
            self.side = value if self.side in (None, value) else ""
        elif attribute & _LOCATION_WORDS or (_PATH.fullmatch(value) and not is_described):
            (self.mask_paths if attribute & MASK_WORDS else self.paths[side_of(tuple(attribute))]).append(value)
            self.words.update(words(value))
        elif attribute & _ARRAY_WORDS:
            self.array = value
        elif attribute & _VALUE_WORDS:
            self.prose += [f"{' '.join(sorted(attribute & _VALUE_WORDS))} = {value}"] if meanings_in(value) else []
        elif not attribute or attribute & _MEANING_WORDS:
            self.prose.append(value)
            self.words.update(words(value))


def core_of(name: str) -> str:
    """The same for `co_visible`, `covisible_masks` and `target_covisible_mask.npz`."""
    return "".join(word for word in words(name) if word not in _EMPTY_WORDS and not word.isdecimal())


def may_declare(keys: Keys) -> bool:
    """Whether an entry with these keys is worth searching for declarations."""
    is_path_of_a_meaning = meanings_in(keys[-1]) and words_in(keys) & PATH_WORDS
    return bool(words_in(keys) & (MASK_WORDS | _EXTENSION_WORDS) or is_path_of_a_meaning)


def declarations_in(fields: dict[Keys, Any], file: str, names: Names) -> tuple[Declaration, ...]:
    """Every declaration of a mask among a document's leaves."""
    subjects: dict[Keys, _Subject] = defaultdict(_Subject)
    for keys in sorted(fields):
        for place, value in _texts_and_flags(fields[keys], keys):
            subject, attribute = _split(place, names)
            subjects[subject].add(attribute, value)
    masks = {keys: subject for keys, subject in subjects.items() if keys and _is_mask(keys, subject, names)}
    return tuple(dict.fromkeys(own for keys, subject in masks.items() for own in _declarations(file, keys, subject)))


def _texts_and_flags(value: Any, keys: Keys) -> Iterator[tuple[Keys, str | bool]]:
    if isinstance(value, dict) and len(keys) < MOST_DEPTH:
        for key in sorted(value):
            yield from _texts_and_flags(value[key], (*keys, key))
    elif isinstance(value, list) and len(keys) < MOST_DEPTH:
        for number, item in enumerate(value if len(value) <= MOST_RECORDS else value[:1]):
            yield from _texts_and_flags(item, (*keys, f"{RECORD}{number}") if isinstance(item, dict) else keys)
    elif keys and value is True and spelling(keys[-1]).removeprefix("is") in ("invert", "inverted"):
        yield (*keys[:-1], "meaning"), INVERTED
    elif keys and isinstance(value, str | bool):
        yield keys, value
    elif keys and isinstance(value, int) and words(keys[-1])[-1:] == ("value",) and meanings_in(keys[-1]):
        yield (*keys[:-1], "meaning"), f"{value} = {keys[-1]}"  # as in `dynamic_value: 0`


def _split(keys: Keys, names: Names) -> tuple[Keys, frozenset[str]]:
    """The keys of a value's subject, and the words of its attribute."""
    if keys[-1] in names["mask_meaning"]:
        return keys[:-1], frozenset({"meaning"})
    subject, attribute = list(keys), set[str]()
    while subject and not _PATH.fullmatch(subject[-1]) and not subject[-1].startswith(RECORD):
        key = subject.pop()
        rest = list(words(key))
        while rest and rest[-1] in _ATTRIBUTE_WORDS:
            attribute.add(rest.pop())
        if len(rest) == len(words(key)):
            return (*subject, key), frozenset(attribute)
        is_in_a_masks_record = subject and (subject[-1].startswith(RECORD) or _PATH.fullmatch(subject[-1]))
        if rest and is_in_a_masks_record and MASK_WORDS.issuperset(rest):  # as `mask_path` beside `type`
            return tuple(subject), frozenset(attribute | {"mask"})
        if rest:
            return (*subject, "_".join(rest)), frozenset(attribute)
    return tuple(subject), frozenset(attribute)


def _label(keys: Keys) -> str:
    return next((key for key in reversed(keys) if not key.startswith(RECORD)), "")


def _is_mask(keys: Keys, subject: _Subject, names: Names) -> bool:
    """Something says "mask", or else an extension or a path has the name of one."""
    if subject.is_absent or words_in(keys) & CAPTION_WORDS:
        return False
    if (words_in(keys) | subject.words) & MASK_WORDS or not set(names["masks"]).isdisjoint(keys):
        return True
    labels = [_label(keys), *(text for text in subject.prose if " " not in text)]
    is_extension = words_in(keys) & _EXTENSION_WORDS or not set(names["extensions"]).isdisjoint(keys)
    return any(map(meanings_in, labels)) and bool(is_extension or subject.paths)


def _declarations(file: str, keys: Keys, subject: _Subject) -> Iterator[Declaration]:
    """One for each side that has a path of its own."""
    label, key = _label(keys), dotted(tuple(key for key in keys if not key.startswith(RECORD)))
    by_side = {None: subject.mask_paths} if subject.mask_paths else subject.paths
    if _PATH.fullmatch(label):
        by_side = {None: [label, *by_side.get(None, ())]}
    side = side_of(tuple(key for key in keys if not _PATH.fullmatch(key))) if subject.side is None else subject.side
    for own_side, paths in (by_side or {None: []}).items():
        files = tuple(path for path in paths if not path.lower().endswith((".json", ".txt", ".zip")))
        if files or not paths:
            prose = tuple(subject.prose)
            yield Declaration(file, key, label, files, prose, subject.array, own_side or side or None, subject.in_alpha)
