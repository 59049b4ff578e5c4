"""`reverse`: a clip that runs backwards."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from datasets4d.clips.clip import Clip, is_numbers, partner_of, unknown_kind
from datasets4d.clips.warping import as_clip, labels_in
from datasets4d.kinds import Meaning, directions
from datasets4d.kinds.maps import BACKWARD_FLOW, FLOW, MASK


def reverse(clip: Mapping[str, Any]) -> Clip:
    """Play a clip backwards. Flow changes places with the backward flow, so it is an error without that.

    Args:
        clip: An item of `Clips`, a row, or a dict of arrays.

    Returns:
        A new clip with the same shapes. `motion_tags` are the opposite ones, and `trajectory` and `pattern` are None.

    Example:
        >>> np.array_equal(datasets4d.reverse({"video": clip["video"]})["video"], clip["video"][::-1])
        True
    """
    old = as_clip(clip)
    new, meanings = old.copy(), dict(old.meanings)
    timed = {name: meaning for name, meaning in meanings.items() if meaning.time_axis is not None}
    counts = {meaning.count_frames(old[name]) for name, meaning in timed.items()}
    if len(counts) > 1:
        raise ValueError(f"The clip's columns have different numbers of frames: {sorted(counts)}")
    for name, value in old.items():
        if name not in meanings and is_numbers(value) and counts & {len(value), len(value) + 1}:
            raise unknown_kind(name)
    for name, meaning in timed.items():
        other = _counterpart(name, timed) if meaning.short_by else name
        values = timed[other].kind.in_clip(np.asarray(old[other]))
        new[name] = np.flip(values, timed[other].time_axis).copy()
        meanings[name] = meaning._replace(grid=timed[other].grid)
    for name, meaning in meanings.items():
        if meaning.origin == "queries":  # `track_queries` are on the case's first frame, wherever the clip is
            new[name] = np.array(old[name])
            new[name][:, 0] = max(counts, default=1) - 1 - new[name][:, 0]
    new.meanings = meanings
    new |= {name: directions.turned(old[name], directions.REVERSED) for name in labels_in(old, "motion")}
    new |= dict.fromkeys(labels_in(old, "path", "timing"))
    return new


def _counterpart(name: str, timed: Mapping[str, Meaning]) -> str:
    """The column that has, for the steps between frames, what this one would have if they were taken backwards."""
    meaning = timed[name]
    flows = [other for other, own in timed.items() if own.kind in (FLOW, BACKWARD_FLOW)]
    if name in flows:
        return _opposite_flow(name, timed)
    if meaning.kind == MASK and (flow := partner_of(name, timed, flows)) and name in _validity_of(flow, timed, flows):
        opposite = _opposite_flow(flow, timed)
        masks = _validity_of(opposite, timed, flows)
        if len(masks) == 1:
            return masks[0]
        raise ValueError(f"Reversing {name!r} needs the one mask of where {opposite!r} is valid among the columns")
    raise ValueError(
        f"{name!r} is about the step from each frame to the next, and no column has that for the step back, so the "
        "clip cannot be reversed. Leave it out of `columns`"
    )


def _opposite_flow(name: str, timed: Mapping[str, Meaning]) -> str:
    """Ours goes with ours, and a user's with the user's, or with the one that it has as its partner."""
    meaning = timed[name]
    wanted = BACKWARD_FLOW if meaning.kind == FLOW else FLOW
    others = [other for other, own in timed.items() if own.kind == wanted]
    named = [other for other in others if meaning.partner == other or timed[other].partner == name]
    alike = [other for other in others if bool(timed[other].origin) == bool(meaning.origin)]
    is_only_one = sum(own.kind == meaning.kind for own in timed.values()) == 1
    found = named or alike or (others if is_only_one else [])
    if len(found) != 1:
        raise ValueError(
            f"Reversing {name!r} needs its one `{wanted.name}` among the columns: flow does not say where the pixels "
            "of the other frame go. Add that, or leave the flow out of `columns`"
        )
    return found[0]


def _validity_of(flow: str, timed: Mapping[str, Meaning], flows: list[str]) -> list[str]:
    """The masks that say where a flow is valid. Of ours, only the one that the flow names as its partner does."""
    masks = [name for name, own in timed.items() if own.kind == MASK and own.short_by]
    masks = [name for name in masks if partner_of(name, timed, flows) == flow]
    return [name for name in masks if timed[name].origin in (None, timed[flow].partner)]
