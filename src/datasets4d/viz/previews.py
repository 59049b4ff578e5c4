"""The pictures and short videos that a hub package embeds in its rows."""

import io
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from PIL import Image

from datasets4d.clips.clip import meanings_of
from datasets4d.formats.lazy import LazyArray
from datasets4d.kinds.drawing import draw_cameras
from datasets4d.kinds.maps import MASK
from datasets4d.sets.base import CaseSet
from datasets4d.sets.catalog import Row
from datasets4d.sets.columns import Preview
from datasets4d.viz.moving import Excerpt, draw_clip, read_excerpt
from datasets4d.viz.panels import CAMERAS, Panels, companion_of

SIDE = 288
CAMERAS_HW = (160, SIDE)
REMEMBERED = 8  # arrays and previews, which is more than one row has

Embedded = dict[str, Any]  # a value of `datasets.Image` or `datasets.Video`


class Previews:
    """Draws the previews of neighbouring rows. What they share, such as twelve cases' source, is drawn once."""

    def __init__(self, case_set: CaseSet) -> None:
        self.case_set = case_set
        self._read_excerpt = lru_cache(REMEMBERED)(read_excerpt)
        self._last: dict[Preview, tuple[tuple[object, ...], Embedded]] = {}  # each one's key, and what was drawn

    def shown_by(self, row: Row) -> dict[Preview, dict[str, LazyArray]]:
        """The previews that the row has, each with the arrays that it shows."""
        can_move = self.case_set.preview_span(row) > 1
        shown = {
            preview: {name: row[name] for name in preview.columns if row.get(name) is not None and len(row[name])}
            for preview in self.case_set.previews
            if can_move or not preview.moves
        }
        return {preview: arrays for preview, arrays in shown.items() if arrays}

    def draw(self, row: Row) -> dict[str, Embedded]:
        """The row's previews, by name."""
        frame, span = self.case_set.preview_frame(row), self.case_set.preview_span(row)
        shown = self.shown_by(row)
        keys = {preview: (frame, span, *(array.reference for array in own.values())) for preview, own in shown.items()}
        new = [preview for preview in shown if preview not in self._last or self._last[preview][0] != keys[preview]]
        excerpts: dict[str, Excerpt] = {}
        for preview in new:
            if preview.moves:
                own = {name: self._read_excerpt(row[name], span, frame) for name in _with_masks(shown[preview], row)}
                self._last[preview] = keys[preview], {"bytes": draw_clip(own), "path": f"{preview.name}.mp4"}
                excerpts |= own
        # The still frame was read with the moving ones, so a video is decoded only once.
        with_stills = {**row, **{name: excerpt.still for name, excerpt in excerpts.items()}}
        stills = [preview for preview in new if not preview.moves]
        for preview, picture in _draw_stills(with_stills, stills, frame).items():
            self._last[preview] = keys[preview], picture
        return {preview.name: self._last[preview][1] for preview in shown}


def _with_masks(arrays: Mapping[str, LazyArray], row: Row) -> list[str]:
    """These columns, and the masks that say where they are valid."""
    meanings = meanings_of(row)
    masks = (companion_of(name, meanings, MASK) for name in arrays)
    return [*arrays, *filter(None, masks)]


def _draw_stills(row: Row, previews: list[Preview], frame: int) -> dict[Preview, Embedded]:
    panels = Panels(row, [frame], SIDE, [column for preview in previews for column in preview.columns])
    cameras, panels.names = panels.cameras, [name for name in panels.names if name != CAMERAS]
    pictures = panels.draw([frame])
    drawn = {}
    for preview in previews:
        if shown := [column for column in preview.columns if column in pictures]:
            drawn[preview] = _embedded(pictures[shown[0]][0], "JPEG", quality=80)
        else:  # whole paths, and not one frame of them
            drawn[preview] = _embedded(draw_cameras(cameras, CAMERAS_HW), "PNG", compress_level=3)
    return drawn


def _embedded(picture: Image.Image, format: str, **options: Any) -> Embedded:
    stream = io.BytesIO()
    picture.save(stream, format, **options)
    return {"bytes": stream.getvalue(), "path": None}
