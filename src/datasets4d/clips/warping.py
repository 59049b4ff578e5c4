"""One change of the picture, applied to every column of a clip by its kind."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from datasets4d.clips.clip import (
    Clip,
    is_array,
    meanings_of,
    partner_of,
    picture_size,
    stated_sizes,
    unaligned,
    unknown_kind,
)
from datasets4d.clips.placing import placed_columns
from datasets4d.kinds import Meaning, Size, directions
from datasets4d.kinds.geometry import TRACKS
from datasets4d.kinds.warp import Warp
from datasets4d.sets.registry import columns_named


def as_clip(clip: Mapping[str, Any]) -> Clip:
    """A new clip of the same values, with the meaning of each. An array that has none is an error."""
    if placed := placed_columns(clip, clip):
        clip = {**clip, **placed}
    copy = Clip(clip)
    copy.meanings = meanings_of(clip)
    for name, value in clip.items():
        if name not in copy.meanings and is_array(value):
            raise unknown_kind(name)
    copy.case_sizes = getattr(clip, "case_sizes", {})
    return copy


def size_of(clip: Clip, meanings: Mapping[str, Meaning]) -> Size | None:
    """The size of the picture that some of a clip's columns are on."""
    return picture_size(clip, meanings, {**clip.case_sizes, **stated_sizes(clip, clip.meanings)})


def warped(given: Mapping[str, Any], warp_of: Callable[[Size], Warp]) -> Clip:
    """The clip after the change that `warp_of` gives for its picture's size."""
    clip = as_clip(given)
    meanings = clip.meanings
    for name, meaning in meanings.items():
        if not meaning.aligned:
            raise unaligned(name)
        meaning.require_fit(name, clip[name].shape)
    hw = size_of(clip, meanings)
    if hw is None:
        raise ValueError(f"None of {', '.join(clip)} tells the picture's size. Add `height` and `width` to the columns")

    warp = warp_of(hw)
    clip.meanings = {name: meaning.after(warp) for name, meaning in meanings.items()}
    clip.case_sizes = {"the clip": warp.new_size}
    clip |= {name: own.kind.in_clip(own.warp(np.asarray(clip[name]), warp)) for name, own in meanings.items()}
    clip |= {name: side for name, side in zip(("height", "width"), warp.new_size) if name in clip}
    after_warp(clip, warp)
    return clip


def after_warp(clip: Clip, warp: Warp) -> None:
    """Change in place what depends on other columns: visibility, the mark of padding, and labels of direction."""
    if warp.crops:
        hide_outside(clip, warp.new_size)
    if warp.canvas and "pixels_valid" not in clip:
        valid = np.zeros(warp.canvas, bool)
        valid[warp.place] = True
        clip.add("pixels_valid", valid)
    for is_flipped, opposites in ((warp.mirror, directions.MIRRORED), (warp.upside_down, directions.UPSIDE_DOWN)):
        if is_flipped:
            clip |= {name: directions.turned(clip[name], opposites) for name in labels_in(clip, "path", "motion")}


def labels_in(clip: Mapping[str, Any], *sorts: str) -> list[str]:
    """The clip's columns that the schema knows as labels of these sorts."""
    return [name for name in clip if any(column.label in sorts for column in columns_named(name, clip))]


def hide_outside(clip: Clip, size: Size) -> None:
    """Make each track not visible while it is outside the picture."""
    for name, tracks in tracks_of_visibility(clip.meanings).items():
        if clip[tracks].shape[:-1] != clip[name].shape:
            raise _needs_tracks(name, clip.meanings[name])
        clip[name] = clip.meanings[name].kind.after_crop(clip[name], clip[tracks], size)


def tracks_of_visibility(meanings: Mapping[str, Meaning]) -> dict[str, str]:
    """For each column of visibility, its column of tracks."""
    tracks = [name for name, meaning in meanings.items() if meaning.kind == TRACKS]
    partners = {}
    for name, meaning in meanings.items():
        if meaning.kind.crops_with_partner:
            if (partner := partner_of(name, meanings, tracks)) is None:
                raise _needs_tracks(name, meaning)
            partners[name] = partner
    return partners


def _needs_tracks(name: str, meaning: Meaning) -> ValueError:
    needed = f"`{meaning.partner}`" if meaning.partner else "its tracks, named with partner=,"
    return ValueError(f"Cropping {name!r} needs {needed} among the columns, to see which leave the box")
