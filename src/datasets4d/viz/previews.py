"""The pictures that a hub package embeds in its rows."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from PIL import Image

from datasets4d.kinds.drawing import draw_cameras
from datasets4d.viz.panels import Panels

SIDE = 288
_OF_PANEL = {
    "video": "preview_video",
    "target_video": "preview_target",
    "flow": "preview_flow",
    "disparity": "preview_depth",
    "depth": "preview_depth",
    "tracks": "preview_tracks",
}


def _embedded(picture: Image.Image, format: str, **options: Any) -> dict[str, Any]:
    picture.save(stream := io.BytesIO(), format, **options)
    return {"bytes": stream.getvalue(), "path": None}


def previews(row: Mapping[str, Any], wanted: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The wanted previews that the row has the columns for, as values of `datasets.Image`. Only one frame is read."""
    # The middle shows motion and a target's own view. With neither, the first frame saves decoding half a video.
    frame = [(row["num_frames"] or 1) // 2 if "preview_flow" in wanted or row.get("target_video") is not None else 0]
    panels = Panels(row, frame, SIDE, [panel for panel, name in _OF_PANEL.items() if name in wanted])
    found = {_OF_PANEL[panel]: _embedded(only, "JPEG", quality=80) for panel, (only,) in panels.draw(frame).items()}
    if "preview_cameras" in wanted and panels.cameras:
        found["preview_cameras"] = _embedded(draw_cameras(panels.cameras, (160, SIDE)), "PNG", compress_level=3)
    return found
