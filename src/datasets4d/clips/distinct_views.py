"""`views`: a row for each distinct video."""

from collections.abc import Mapping
from typing import Any

import datasets

from datasets4d.clips.clip import meanings_of
from datasets4d.clips.retiming import side_of
from datasets4d.formats.lazy import LazyArray
from datasets4d.hf.rows import one_split, several, stored_rows
from datasets4d.kinds import Meaning
from datasets4d.sets.registry import columns_named

_TARGET = "target_"


def views(cases: Any) -> Any:
    """Give each distinct video one row, sources and targets alike. DynPose has twelve cases to a video.

    Args:
        cases: A dataset with videos, streamed or not, or a list of datasets.

    Returns:
        A `Dataset` under the source's column names, whose arrays are as lazy as before; for a list, a list. A source
        has the name of its first case, and a target `<case>/target`. What belongs to a pair or a control is left out.

    Example:
        >>> len(datasets4d.views(datasets4d.load_dataset(ESTIMATES, "dynpose", split="test")))
        2
    """
    if parts := several(cases):
        return [views(part) for part in parts]
    cases = one_split(cases)
    by_video: dict[object, dict[str, Any]] = {}
    for row in stored_rows(cases):
        for view in _views_in(row):
            video = _video_of(view)
            place = (
                (video.reference.source, video.reference.path, video.reference.data)
                if isinstance(video, LazyArray)
                else id(video)
            )
            if video is not None and (place not in by_video or len(video) > len(_video_of(by_video[place]))):
                by_video[place] = view  # of a source that two pairs cut to their targets, the longer cut
    rows = list(by_video.values())
    if not isinstance(cases, datasets.Dataset | datasets.IterableDataset):
        return rows
    known = cases.features if cases.features and rows and rows[0].keys() <= cases.features.keys() else None
    return datasets.Dataset.from_list(rows, known and datasets.Features({name: known[name] for name in rows[0]}))


def _video_of(view: Mapping[str, Any]) -> Any:
    names = [name for name, meaning in meanings_of(view).items() if meaning.origin == "video"]
    if not names and "video" not in view:
        raise ValueError("views tells cases apart by their `video`, and these rows lack that column")
    return view[names[0] if names else "video"]


def _views_in(row: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The source, and the target if there is one. A target has None for the source's arrays that it lacks."""
    meanings = meanings_of(row)
    sides = {name: side_of(name, meanings.get(name), row) for name in row}
    source = {name: value for name, value in row.items() if sides[name] == "source"}
    by_origin = {(meanings[name].origin if name in meanings else None) or name: name for name in source}
    target = {name: None if name in meanings or name == "caption" else value for name, value in source.items()}
    for name, value in row.items():
        origin = (meanings[name].origin if name in meanings else None) or name
        if sides[name] == "target" and origin.startswith(_TARGET):
            origin = origin.removeprefix(_TARGET)
            own = by_origin.get(origin, origin)
            source.setdefault(own, None)
            target[own] = _as_sources(value, origin, meanings.get(name), row)
    if "case" in row:
        target["case"] = f"{row['case']}/target"
    has_target = any(meaning.origin == f"{_TARGET}video" for meaning in meanings.values())
    return [source, {name: target.get(name) for name in source}] if has_target else [source]


def _as_sources(value: Any, origin: str, meaning: Meaning | None, row: Mapping[str, Any]) -> Any:
    """A target's array, with the meaning that the source's column of that name has."""
    schema = next((column.meaning for column in columns_named(origin, row)), None)
    if not isinstance(value, LazyArray) or meaning is None:
        return value
    return value.with_meaning(meaning._replace(origin=schema and schema.origin, partner=schema and schema.partner))
