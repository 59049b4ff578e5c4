"""`sample_tracks`: a fixed number of tracks, each with a query, as point trackers are trained on."""

import operator
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from datasets4d.clips import randomness
from datasets4d.clips.clip import Clip, partner_of, stated_sizes
from datasets4d.clips.warping import as_clip, size_of
from datasets4d.kinds import Size
from datasets4d.kinds.geometry import QUERIES, TRACKS, VISIBILITY
from datasets4d.runtime.errors import unknown

QUERY_STRIDE = 5  # TAP-Vid's


def sample_tracks(
    clip: Mapping[str, Any], count: int, mode: Literal["first", "strided"] = "first", *, dynamic: float | None = None
) -> Clip:
    """Draw `count` of the tracks that are visible in a clip. Where there are fewer, some are given more than once.

    Args:
        clip: An item of `Clips` with tracks and their visibility. Crop it first.
        count: N, the number of tracks.
        mode: A track's query is its "first" visible point, or with "strided" a visible one on every fifth frame.
        dynamic: The share of the tracks to take from dynamic objects, as far as there are any. It needs
            `track_on_mask`.

    Returns:
        A new clip whose columns have N tracks, with 0 in place of NaN. `tracks_valid` (N, T) marks the positions that
        are real, and `queries` (N, 3), as (t, x, y), replaces `track_queries`. If no track is visible, none is valid.

    Example:
        >>> sampled = datasets4d.sample_tracks(clip, 64)
        >>> sampled["tracks"].shape, sampled["tracks_valid"].shape, sampled["queries"].shape
        ((64, 4, 2), (64, 4), (64, 3))
    """
    if mode not in ("first", "strided"):
        raise unknown("mode", mode, ["first", "strided"])
    if operator.index(count) < 1 or not 0 <= (dynamic or 0) <= 1:
        raise ValueError(f"count must be at least 1 and dynamic from 0 to 1, not {count} and {dynamic}")
    clip = as_clip(clip)
    name, visibility = _tracks_and_visibility(clip)
    tracks, hw = np.asarray(clip[name]), _picture_of(clip, name)
    is_real = np.isfinite(tracks).all(-1) & clip.get("frames_valid", True) & clip.get("tracks_valid", True)
    is_seen = is_real & (np.asarray(clip[visibility]) > 0.5)
    if hw is not None:
        is_seen &= ((tracks >= 0) & (tracks < hw[::-1])).all(-1)

    owners, frames = _candidates(is_seen, mode)
    chosen = _draw(count, _are_dynamic(clip, owners, dynamic), dynamic)
    rows, frames = owners[chosen], frames[chosen]
    for other, meaning in list(clip.meanings.items()):
        if meaning.per_track and len(clip[other]) == len(tracks):
            clip[other] = _gathered(np.asarray(clip[other]), rows, count)
            if meaning.kind == QUERIES and meaning.origin:
                del clip[other]
    clip.meanings = {other: meaning for other, meaning in clip.meanings.items() if other in clip}
    clip[visibility] = clip[visibility] * _gathered(is_seen, rows, count)
    clip.add("tracks_valid", _gathered(is_real, rows, count))
    queries = np.column_stack([frames, tracks[rows, frames]]).astype(np.result_type(tracks.dtype, np.float32))
    clip.add("queries", _gathered(queries, np.arange(len(rows)), count), hw)
    return clip


def _tracks_and_visibility(clip: Clip) -> tuple[str, str]:
    """Our own tracks, or else the only ones that have a visibility."""
    meanings = clip.meanings
    tracks = [name for name, meaning in meanings.items() if meaning.kind == TRACKS and meaning.axes == TRACKS.axes]
    pairs = [(partner_of(name, meanings, tracks), name) for name, own in meanings.items() if own.kind == VISIBILITY]
    whole = [(name, visibility) for name, visibility in pairs if name is not None]
    found = [(name, visibility) for name, visibility in whole if meanings[name].origin] or whole
    if len(found) != 1:
        raise ValueError("sample_tracks needs one column of tracks and its visibility: `tracks` and `tracks_visible`")
    return found[0]


def _picture_of(clip: Clip, name: str) -> Size | None:
    """The size of the tracks' picture. Where nothing states one, their visibility alone decides what is seen."""
    meaning = clip.meanings[name]
    if meaning.grid.hw or not (clip.case_sizes or stated_sizes(clip, clip.meanings)):
        return meaning.grid.hw
    return size_of(clip, {name: meaning})


def _candidates(is_seen: np.ndarray, mode: str) -> tuple[np.ndarray, np.ndarray]:
    """The track and the frame of each possible query. A track that no fifth frame shows has its first."""
    can_ask = np.zeros_like(is_seen)
    if mode == "strided":
        can_ask[:, ::QUERY_STRIDE] = is_seen[:, ::QUERY_STRIDE]
    without = np.flatnonzero(is_seen.any(1) & ~can_ask.any(1))
    can_ask[without, is_seen[without].argmax(1)] = True
    owners, frames = np.nonzero(can_ask)
    return owners, frames


def _are_dynamic(clip: Clip, owners: np.ndarray, share: float | None) -> np.ndarray:
    if share is None:
        return np.zeros(len(owners), bool)
    names = [name for name, meaning in clip.meanings.items() if meaning.origin == "track_on_mask"]
    if not names:
        raise ValueError("dynamic= needs `track_on_mask` among the columns, to tell the tracks on dynamic objects")
    return np.asarray(clip[names[0]], bool)[owners]


def _draw(count: int, are_dynamic: np.ndarray, share: float | None) -> np.ndarray:
    """Positions among the candidates. Each is taken once before any is taken twice."""
    rng = randomness.generator()
    moving, still = rng.permutation(np.flatnonzero(are_dynamic)), rng.permutation(np.flatnonzero(~are_dynamic))
    wanted = round(count * (share or 0))
    order = np.concatenate([moving[:wanted], still, moving[wanted:]])
    return rng.permutation(np.resize(order, count)) if len(order) else order


def _gathered(values: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """The rows with 0 for what is not finite, or `count` rows of 0 if there are none."""
    if not len(rows):
        return np.zeros((count, *values.shape[1:]), values.dtype)
    return np.nan_to_num(values[rows], posinf=0, neginf=0)
