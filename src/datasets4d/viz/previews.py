"""The pictures that a hub package embeds in its rows."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from PIL import Image

from datasets4d.kinds.drawing import draw_cameras
from datasets4d.sets.columns import Preview
from datasets4d.viz.panels import CAMERAS, Panels

SIDE = 288
CAMERAS_HW = (160, SIDE)

Embedded = dict[str, Any]  # a value of `datasets.Image`


def _embedded(picture: Image.Image, format: str, **options: Any) -> Embedded:
    stream = io.BytesIO()
    picture.save(stream, format, **options)
    return {"bytes": stream.getvalue(), "path": None}


def draw_previews(row: Mapping[str, Any], previews: Sequence[Preview], frame: int) -> dict[str, Embedded]:
    """Those of the previews that the row has the columns for, by name. Only one frame is read."""
    panels = Panels(row, [frame], SIDE, [column for preview in previews for column in preview.columns])
    cameras, panels.names = panels.cameras, [name for name in panels.names if name != CAMERAS]
    pictures = panels.draw([frame])
    drawn = {}
    for preview in previews:
        if shown := [column for column in preview.columns if column in pictures]:
            drawn[preview.name] = _embedded(pictures[shown[0]][0], "JPEG", quality=80)
        elif panels.poses.intersection(preview.columns):  # whole paths, and not one frame of them
            drawn[preview.name] = _embedded(draw_cameras(cameras, CAMERAS_HW), "PNG", compress_level=3)
    return drawn
