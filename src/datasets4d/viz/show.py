"""One case as a contact sheet or a video."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image, ImageDraw

from datasets4d.io.atomic import replacing
from datasets4d.kinds.base import PER_FRAME
from datasets4d.kinds.drawing import INK, font
from datasets4d.kinds.maps import BACKWARD_FLOW
from datasets4d.runtime.errors import DataError
from datasets4d.viz.panels import CAMERAS, Panels

KEYFRAMES, SIDE, BLOCK = 5, 288, 16
_GAP, _CAPTION, _TITLE, _KEY = 6, 18, 26, 44
_PAPER = (20, 21, 25)

Cell = tuple[str, Image.Image]


def show(row: Mapping[str, Any], path: Path) -> None:
    """Write a PNG of a few frames or an MP4 of them all, as the name's ending says."""
    if path.suffix.lower() not in (".png", ".mp4"):
        raise ValueError(f"{path}: the name must end in .png or .mp4")
    count = row.get("num_frames") or 1
    panels = Panels(row, np.unique(np.linspace(0, count - 1, KEYFRAMES).astype(int)).tolist(), SIDE)
    if not panels.names:
        raise DataError(
            f"{row['case']}: the case has nothing to draw: no video, flow, depth or tracks. Add them with --extra"
        )
    with replacing(path) as partial:
        if path.suffix.lower() == ".mp4":
            _write_video(partial, panels, count)
        else:
            lines = _cells(panels, panels.keyframes)
            if CAMERAS in panels.names:  # source beside target
                lines = [list(line) for line in zip(*lines)]
            _page(row["case"], lines).save(partial)


def _cells(panels: Panels, frames: Sequence[int]) -> list[list[Cell]]:
    """A line for each panel, with a captioned picture for each frame."""
    lines = []
    for name, pictures in panels.draw(frames).items():
        palette = panels.palettes.get(name)
        if palette and palette.key:
            for picture in pictures:
                picture.paste(Image.fromarray(palette.key(_KEY)), (picture.width - _KEY, 0))
        lines.append([(_caption(panels, name, frame), picture) for frame, picture in zip(frames, pictures)])
    return lines


def _caption(panels: Panels, name: str, frame: int) -> str:
    if name == CAMERAS:
        return f"{name}  {frame}"
    step = min(frame, len(panels.row[name]) - 1)
    start, end = (step + 1, step) if panels.meanings[name].kind == BACKWARD_FLOW else (step, step + 1)
    parts = [name, f"{start} to {end}" if panels.meanings[name].short_by else str(frame)]
    if (times := panels.partner(name)) and panels.meanings[times].kind is PER_FRAME:
        parts.append(f"(time {panels.row[times][frame]})")
    if name in panels.palettes and panels.palettes[name].note:
        parts.append(f"({panels.palettes[name].note})")
    return "  ".join(parts)


def _page(title: str, lines: Sequence[Sequence[Cell]]) -> Image.Image:
    width, height = lines[0][0][1].size
    step_x, step_y = max(width, 170) + _GAP, height + _CAPTION + _GAP
    size = [step_x * len(lines[0]) + _GAP, step_y * len(lines) + _TITLE]
    page = Image.new("RGB", (size[0] + size[0] % 2, size[1] + size[1] % 2), _PAPER)  # H.264 needs even sides
    draw = ImageDraw.Draw(page)
    draw.text((_GAP, 4), title, INK, font(15))
    for y, line in enumerate(lines):
        for x, (caption, picture) in enumerate(line):
            draw.text((_GAP + x * step_x, _TITLE + y * step_y + 2), caption, INK, font(12))
            page.paste(picture, (_GAP + x * step_x, _TITLE + y * step_y + _CAPTION))
    return page


def _write_video(path: Path, panels: Panels, count: int) -> None:
    row = panels.row
    rate = Fraction(row.get("fps", 16) / row.get("stride", 1)).limit_denominator(1001)
    across = 2 if len(panels.names) == 4 else 3
    with av.open(str(path), "w") as video:
        stream = video.add_stream("libx264", rate=rate, options={"crf": "20", "preset": "veryfast"})
        for start in range(0, count, BLOCK):
            for cells in zip(*_cells(panels, range(start, min(count, start + BLOCK)))):
                page = _page(row["case"], [cells[at : at + across] for at in range(0, len(cells), across)])
                if not stream.codec_context.is_open:
                    stream.codec_context.width, stream.codec_context.height = page.size
                video.mux(stream.encode(av.VideoFrame.from_image(page)))
        video.mux(stream.encode())
