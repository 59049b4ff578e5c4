"""JSON whose nesting and spelling are not known: its values by their keys, and what the words of a key say."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from datasets4d.runtime.text import abbreviate

Keys = tuple[str, ...]  # the way from a document's root to a value
Fields = dict[Keys, Any]

MOST_DEPTH = 12  # anything deeper is one value
SOURCE, TARGET, CONTROL = "source", "target", "control"  # the three cameras that a case can have

_SIDE_WORDS = {
    SOURCE: frozenset({"source", "src", "input", "observed"}),
    TARGET: frozenset({"target", "tgt", "gt"}),
    CONTROL: frozenset({"control", "controls", "trajectory"}),
}
# A value under such a word describes the data before it was converted, or something beside it.
_FOREIGN_WORDS = frozenset(
    {"original", "orig", "raw", "upstream", "native", "origin", "provenance", "youtube", "before", "pre"}
    | {"preprocessing", "vipe", "fsff", "relative", "rel", "delta", "spec", "specs", "keyframes", "applied"}
)


class PerFrame(list[Any]):
    """One value from each record of a list, with None where a record has none."""


@lru_cache(1 << 14)
def words(text: str) -> tuple[str, ...]:
    """The lower-case words of `snake_case`, `camelCase` or prose."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text)
    return tuple(re.findall(r"[^\W_]+", spaced.lower()))


def spelling(text: str) -> str:
    """The same for `fl_x`, `FL-X` and `flX`."""
    return "".join(words(text))


@lru_cache(1 << 14)
def words_in(keys: Keys) -> frozenset[str]:
    """The words of all of the keys."""
    return frozenset(word for key in keys for word in words(key))


def natural(name: str) -> list[Any]:
    """A sort key that puts 9 before 10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]{1,99})", name))]


def side_of(keys: Keys) -> str | None:
    """The camera that the keys speak of, if they name one. A control's own `source` or `target` is the control's."""
    return next((side for side in (CONTROL, TARGET, SOURCE) if words_in(keys) & _SIDE_WORDS[side]), None)


def is_foreign(keys: Keys) -> bool:
    """Whether the keys speak of something other than the stored data, such as `original_video.fps`."""
    return not _FOREIGN_WORDS.isdisjoint(words_in(keys))


def is_named(keys: Keys, names: Iterable[str]) -> bool:
    """Whether a user's names mean this value: by its last key, or by the last ones with dots between them."""
    return any(f".{dotted(keys)}".endswith(f".{name}") for name in names)


def dotted(keys: Keys) -> str:
    """The keys, for a message."""
    return ".".join(keys)


def leaves(value: Any, keys: Keys = ()) -> Fields:
    """Every value that is neither an object nor null. Lists are left whole."""
    if not isinstance(value, dict) or len(keys) >= MOST_DEPTH:
        return {} if value is None else {keys: value}
    found: Fields = {}
    for key, inner in value.items():
        if isinstance(inner, dict):
            found |= leaves(inner, (*keys, key))
        elif inner is not None:
            found[(*keys, key)] = inner
    return found


def columns(value: Any, keys: Keys = ()) -> Fields:
    """The same, but records give a `PerFrame` for each of their keys. So rows and parallel lists read alike."""
    if isinstance(value, dict) and _is_numbered(value):
        value = [value[key] for key in sorted(value, key=natural)]
    if isinstance(value, list) and value and all(isinstance(record, dict) for record in value):
        return _transposed([leaves(record, keys) for record in value])
    if not isinstance(value, dict) or len(keys) >= MOST_DEPTH:
        return {} if value is None else {keys: value}
    return {place: leaf for key, inner in value.items() for place, leaf in columns(inner, (*keys, key)).items()}


def _is_numbered(value: Mapping[str, Any]) -> bool:
    """Whether an object is a list by frame number or by file name. `k1` and `k2` with a number each are not."""
    if len({re.sub("[0-9]+", "0", key) for key in value}) != 1:
        return False
    key, first = next(iter(value.items()))
    return key.isdecimal() or (len(value) > 1 and isinstance(first, dict | list))


def _transposed(records: list[Fields]) -> Fields:
    """A key that few records have is left out of a long list, which would otherwise cost records times keys."""
    places = list(dict.fromkeys(place for record in records for place in record))[:1000]
    return {place: PerFrame([record.get(place) for record in records]) for place in places}


def numbers(value: Any) -> np.ndarray | None:
    """The value as a float64 array, with NaN for a frame that has none. None if it is not made of numbers."""
    if isinstance(value, PerFrame) and None in value:
        first = numbers(next(item for item in value if item is not None))
        if first is None:
            return None
        value = [np.full_like(first, np.nan) if item is None else item for item in value]
    try:
        return np.array(value, np.float64)
    except ValueError, TypeError, OverflowError:
        return None


def describe(fields: Mapping[Keys, Any]) -> str:
    """What a document holds, for a message."""

    def entry(keys: Keys, value: Any) -> str:
        array = numbers(value) if isinstance(value, list | np.ndarray) else None
        return f"{dotted(keys):.80}" + ("" if array is None else f" {array.shape}")

    return abbreviate([entry(keys, value) for keys, value in fields.items()], 40) or "nothing"


_INDEX_WORDS = frozenset({"frame", "frames", "index", "indices", "idx", "i", "id", "ids", "number", "no"})
_OUTPUT_WORDS = frozenset({"output", "out", "local", "sequence", "seq", "clip", "eval", "stored", "new"})


def is_index_key(key: str) -> bool:
    """Whether a key may be the number of a stored frame, as `index` and `output_frame` are."""
    own = set(words(key))
    return bool(own) and (own <= _INDEX_WORDS or not own.isdisjoint(_OUTPUT_WORDS))


def order_by(indices: np.ndarray) -> np.ndarray | None:
    """The positions that put records in order, if `indices` count every one of them once, from 0 or 1."""
    order = np.argsort(indices, kind="stable")
    counts_all = indices.ndim == 1 and any(np.array_equal(indices[order], np.arange(len(order)) + k) for k in (0, 1))
    return order if counts_all else None


class StatedSize(NamedTuple):
    """A picture's size in a document. A bare pair does not say which of its numbers is the height."""

    keys: Keys
    pair: tuple[Any, Any]  # (height, width) if `ordered`
    ordered: bool


_PICTURE_WORDS = {"image", "img", "frame", "picture", "video", "rgb", "output", "px", "pixels", "intrinsics"}
_OTHER_GRIDS = {"depth", "mask", "masks", "crop", "sensor", "canvas", "resize", "resized"}


@lru_cache(1 << 14)
def size_role(keys: Keys) -> str | None:
    """ "height", "width", "hw", "wh" or "pair", if the keys name the size of the stored pictures."""
    if not keys or is_foreign(keys) or words_in(keys) & _OTHER_GRIDS:
        return None
    rest = "".join(word for word in words(keys[-1]) if word not in _PICTURE_WORDS)
    if rest in ("h", "height", "w", "width"):
        return "height" if rest[0] == "h" else "width"
    found = re.fullmatch("(size|resolution|shape|)(hw|wh|)", rest)
    return (found[2] or "pair") if found and rest else None


def sizes_in(fields: Mapping[Keys, Any]) -> list[StatedSize]:
    """Every size that the fields state, the least nested first."""
    roles = {keys: role for keys in fields if (role := size_role(keys))}
    widths = {keys[:-1]: fields[keys] for keys, role in roles.items() if role == "width"}
    found = []
    for keys, role in roles.items():
        value = fields[keys]
        if isinstance(value, str) and re.fullmatch("[0-9]{1,9} ?[x\u00d7] ?[0-9]{1,9}", value):
            value = [int(side) for side in re.findall("[0-9]+", value)]
        if role == "height" and keys[:-1] in widths:
            found.append(StatedSize(keys, (value, widths[keys[:-1]]), True))
        elif role not in ("height", "width") and type(value) is list and len(value) == 2:
            first, second = value[::-1] if role == "wh" else value
            found.append(StatedSize(keys, (first, second), role != "pair"))
    return sorted(found, key=lambda size: (len(size.keys), not size.ordered, size.keys))
