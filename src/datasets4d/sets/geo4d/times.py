"""The original time of each stored frame, from a mapping file."""

from typing import Any

import numpy as np

from datasets4d.formats.documents import (
    Fields,
    Keys,
    columns,
    describe,
    dotted,
    is_index_key,
    is_named,
    order_by,
    side_of,
    spelling,
    words,
    words_in,
)
from datasets4d.runtime.errors import DataError
from datasets4d.sets.geo4d.found import narrow
from datasets4d.sets.geo4d.names import Names, ambiguous

_CAMERA_WORDS = {"cam", "cams", "camera", "cameras", "view", "views"}
_CLOCK_WORDS = {"timestamp", "timestamps", "seconds", "second", "sec", "secs", "s", "ms", "pts", "fps"}
_NO_TIME_WORDS = _CAMERA_WORDS | _CLOCK_WORDS | {"shape", "size", "resolution"}
_TIME_WORDS = {"time", "times", "motion"}

Lists = dict[Keys, list[int]]


def find_times(where: str, document: Any, names: Names, config: str, side: str) -> tuple[list[int], str]:
    """The one list of integers that is neither the output index nor a camera index, and its key."""
    role, fields = f"time_{config}", _fields(document, names)
    lists = {keys: own for keys, value in fields.items() if (own := _as_integers(value))}
    longest = max(map(len, lists.values()), default=0)
    lists = {keys: own for keys, own in sorted(lists.items()) if len(own) == longest or side_of(keys[:-1]) == side}
    if names[role]:
        candidates = [keys for keys in lists if is_named(keys, names[role])]
    else:
        candidates = [keys for keys in lists if not words_in(keys[-1:]) & _NO_TIME_WORDS]
    candidates = narrow(candidates, lambda keys: side_of(keys[:-1]) == side)
    index = _output_index(lists, [keys for keys in candidates if names[role]])
    counting = {keys for keys in candidates if lists[keys] == list(range(longest)) and not names[role]}
    candidates = [keys for keys in candidates if keys != index and (keys not in counting or _speaks_of_origin(keys))]
    if not candidates:
        raise names.missing(where, role, describe(fields), "list of whole numbers for the frames' original times")
    candidates = narrow(
        candidates, _is_the_cards_name, lambda keys: keys not in counting or words_in(keys) & _TIME_WORDS
    )
    candidates = narrow(candidates, lambda keys: spelling(keys[-1]).startswith("sourceframe") and keys not in counting)
    if len({tuple(lists[keys]) for keys in candidates}) > 1:
        raise ambiguous(where, role, "the frames' original times", [dotted(keys) for keys in candidates])
    _require_no_broken_rival(where, fields, lists, candidates[0], names[role])
    times = lists[candidates[0]]
    order = order_by(np.array(lists[index])) if index and len(lists[index]) == len(times) else None
    return (times if order is None else [times[position] for position in order]), dotted(candidates[0])


def lists_frames(document: Any) -> bool:
    """Whether a mapping file has a list of whole numbers, and not only such things as a video's start and end."""
    return any(len(_as_integers(value) or ()) > 2 for value in columns(document).values())


def _fields(document: Any, names: Names) -> Fields:
    """The file's values. A table of numbers gives its columns, by their position."""
    if isinstance(document, dict):
        document = next((document[name] for name in names["mapping_frames"] if name in document), document)
    fields: Fields = {}
    for keys, value in columns(document).items():
        is_table = (
            isinstance(value, list) and value and all(type(row) is list and len(row) == len(value[0]) for row in value)
        )
        fields |= {(*keys, str(at)): list(own) for at, own in enumerate(zip(*value))} if is_table else {keys: value}
    return fields


def _as_integers(value: Any) -> list[int] | None:
    if not isinstance(value, list):
        return None
    is_padded = [isinstance(item, str) and item.isdecimal() and len(item) < 19 for item in value]  # as in "00012"
    integers = [int(item) if padded else item for item, padded in zip(value, is_padded)]
    return integers if all(type(item) is int and abs(item) < 2**63 for item in integers) else None


def _output_index(lists: Lists, chosen: list[Keys]) -> Keys | None:
    """The list that numbers the stored frames. One that is out of order may be the times, if nothing else can be."""
    indices = [keys for keys in lists if keys and keys not in chosen and is_index_key(keys[-1].removeprefix("target"))]
    indices = [keys for keys in indices if order_by(np.array(lists[keys])) is not None]
    in_order = [keys for keys in indices if lists[keys] == sorted(lists[keys])]
    others = [keys for keys in lists if keys not in indices and not words_in(keys) & _NO_TIME_WORDS]
    return next(iter(in_order or (indices if others else [])), None)


def _speaks_of_origin(keys: Keys) -> bool:
    """Whether a list that only counts from 0 is more than another output index."""
    return bool(words_in(keys[-1:]) & (_TIME_WORDS | {"source", "src", "original", "orig", "sampled"}))


def _is_the_cards_name(keys: Keys) -> bool:
    own = words(keys[-1]) if keys else ()
    return "motion" in own or own[-2:] in (("time", "id"), ("time", "ids"))


def _require_no_broken_rival(where: str, fields: Fields, lists: Lists, chosen: Keys, named: tuple[str, ...]) -> None:
    """Times with a gap or a fraction in them must not be passed over for another list."""
    for keys, value in fields.items():
        is_rival = _is_the_cards_name(keys) and not words_in(keys[-1:]) & {"name", "names", "path", "file"}
        if keys not in lists and isinstance(value, list) and is_rival and not (named or _is_the_cards_name(chosen)):
            raise DataError(f"{where}: every time in {dotted(keys)} must be a whole number, with one for each frame")
