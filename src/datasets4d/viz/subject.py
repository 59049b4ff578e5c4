"""What a user hands to `show`, as one form that can be drawn."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from datasets4d.clips.clip import Clip, is_array, meanings_of
from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.user_arrays import as_numpy
from datasets4d.kinds import Meaning, Size
from datasets4d.kinds.geometry import INTRINSICS, POSE, TRACKS, TRACKS_3D, VISIBILITY
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.log import log
from datasets4d.viz.panels import picture_hw

_GEOMETRY = (POSE, INTRINSICS, TRACKS, TRACKS_3D, VISIBILITY)
_GIVE_A_KIND = 'datasets4d.array(values, kind), such as "video" or "depth"'


def as_subject(item: Any) -> Clip:
    """A row, a clip or one lazy array, with NumPy or lazy arrays that have their kinds' own axes."""
    if isinstance(item, LazyArray) and item.meaning:
        item = {item.meaning.origin or item.meaning.kind.name: item}
    if not isinstance(item, Mapping):
        raise TypeError(
            f"show takes one row or clip, or an array from {_GIVE_A_KIND}, and not this {type(item).__name__}"
        )
    subject = Clip({name: plain for name, value in item.items() if (plain := _plain(value)) is not None})
    subject.meanings = getattr(item, "meanings", {})
    meanings = meanings_of(subject)
    for name, value in subject.items():
        if name not in meanings and is_array(value) and getattr(value, "ndim", 0) > 2:
            log.warning("%r is an array of unknown kind, and is not drawn. Give it one with %s.", name, _GIVE_A_KIND)
    for name, meaning in meanings.items():
        if (meaning.kind.is_map or meaning.kind in _GEOMETRY) and meaning.aligned:
            subject[name], meanings[name] = _with_usual_axes(name, subject[name], meaning)
    if picture_hw(subject, meanings) is None:
        sizes = [*getattr(item, "case_sizes", {}).values(), *_extents_of_tracks(subject, meanings)]
        subject |= dict(zip(("height", "width"), sizes[0] if sizes else ()))
    subject.meanings = meanings
    return subject


def _plain(value: Any) -> Any:
    """A tensor as NumPy, and one of no axes as a number. A dataset's format turns None into NaN, and this back."""
    if hasattr(value, "detach"):
        value = as_numpy(value)
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    return None if isinstance(value, float) and math.isnan(value) else value


def _with_usual_axes(name: str, values: Any, meaning: Meaning) -> tuple[Any, Meaning]:
    """Channels go last, a still picture or camera becomes one frame, and time goes where the kind has it."""
    if isinstance(values, LazyArray) and not values.is_users:
        return values, meaning
    kind = meaning.kind
    if kind.is_map and not meaning.fits(values.shape) and values.ndim == len(meaning.axes) == 4:
        channels_last = np.moveaxis(np.asarray(values), 1, -1)
        values = channels_last if meaning.fits(channels_last.shape) else values
    if not meaning.fits(values.shape):
        raise ValueError(
            f"{name!r} is {meaning.describe()}, and its shape is {tuple(values.shape)}. If this is a batch, show one "
            "of its items: {name: values[0] for name, values in batch.items()}"
        )
    usual = Meaning(kind, kind.axes).time_axis
    if usual is None or (meaning.time_axis is None and meaning.origin):  # our still masks go with other columns
        return values, meaning
    if meaning.time_axis is None and values.ndim == len(kind.axes) - 1:
        return np.expand_dims(np.asarray(values), usual), meaning._replace(axes=kind.axes)
    if values.ndim != len(kind.axes) or meaning.time_axis is None:
        raise ValueError(f"{name!r} is {meaning.describe()}, and only ({', '.join(kind.axes)}) can be drawn")
    if meaning.time_axis != usual:
        return np.moveaxis(np.asarray(values), meaning.time_axis, usual), meaning._replace(axes=kind.axes)
    return values, meaning


def _extents_of_tracks(subject: Clip, meanings: Mapping[str, Meaning]) -> list[Size]:
    """For each column of tracks, a picture that holds them."""
    points = [np.asarray(subject[name]).reshape(-1, 2) for name, own in meanings.items() if own.kind is TRACKS]
    corners = [own[np.isfinite(own).all(-1)].max(0, initial=0) for own in points]
    return [(int(1.05 * y) + 1, int(1.05 * x) + 1) for x, y in corners]


def count_frames(subject: Clip) -> int:
    """T. A clip's `num_frames` is its case's, so the arrays are asked."""
    timed = {name: own for name, own in subject.meanings.items() if own.time_axis is not None}
    readable = [name for name in timed if not getattr(subject[name], "fault", None)]
    return max([1, *(timed[name].count_frames(subject[name]) for name in readable)])


def title_of(row: Mapping[str, Any]) -> str:
    """The case's name and, for a clip, where it starts."""
    start = f"from frame {row['start']}" if row.get("start") else ""
    return ", ".join(filter(None, [str(row.get("case", "")), start]))


def frame_rate(row: Mapping[str, Any]) -> float:
    """Frames of the timeline in a second, or a usual rate if the row has none."""
    return (row.get("fps") or 16) / (row.get("stride") or 1)


def nothing_to_draw(row: Mapping[str, Any]) -> DataError:
    """The error for a row of which no column can be drawn."""
    return DataError(
        f"{title_of(row) or 'show'}: there is nothing to draw: no video, flow, depth, mask, tracks or cameras. "
        f"A case's files are added with --extra or extra_sources=, and your own arrays need {_GIVE_A_KIND}"
    )
