"""Panels with captions, as a contact sheet or a video."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image, ImageDraw

from datasets4d.kinds.base import PER_FRAME
from datasets4d.kinds.drawing import INK, font
from datasets4d.kinds.maps import BACKWARD_FLOW
from datasets4d.runtime.threads import prefetch_map
from datasets4d.viz.panels import CAMERAS, Panels, in_blocks
from datasets4d.viz.subject import frame_rate, title_of

SIDE = 288
_GAP, _CAPTION, _TITLE, _KEY = 6, 18, 26, 44
_PAPER = (20, 21, 25)

Cell = tuple[str, Image.Image]


def contact_sheet(panels: Panels) -> Image.Image:
    """Every panel at the keyframes."""
    lines = _cells(panels, panels.keyframes)
    if len(panels.cameras) > 1 or len(panels.keyframes) == 1:  # a line for each frame: source beside target
        lines = [list(line) for line in zip(*lines)]
    return _page(title_of(panels.row), lines)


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
    meaning = panels.meanings[name]
    last = min(frame + meaning.short_by, meaning.count_frames(panels.row[name]) - 1)  # the last frame that it is of
    start, end = (last, last - 1) if meaning.kind is BACKWARD_FLOW else (last - 1, last)
    parts = [name, f"{start} to {end}" if meaning.short_by else str(last)]
    if not all(panels.row.get("frames_valid", ())[last : last + 1]):
        return "  ".join([*parts, "(padding)"])
    if (times := panels.partner(name)) and panels.meanings[times].kind is PER_FRAME:
        parts.append(f"(time {panels.row[times][last]})")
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


def write_video(path: Path, panels: Panels, frames: Sequence[int]) -> None:
    """The panels of each frame side by side, as an MP4."""
    row = panels.row
    rate = Fraction(frame_rate(row)).limit_denominator(1001)
    across = 2 if len(panels.names) == 4 else 3
    converter = VideoReformatter()
    with av.open(str(path), "w") as video:
        stream = video.add_stream("libx264", rate=rate, options={"crf": "20", "preset": "veryfast"})
        for lines in prefetch_map(lambda block: _cells(panels, block), in_blocks(frames), 1):
            for cells in zip(*lines):
                page = _page(title_of(row), [cells[at : at + across] for at in range(0, len(cells), across)])
                if not stream.codec_context.is_open:
                    stream.codec_context.width, stream.codec_context.height = page.size
                frame = av.VideoFrame.from_ndarray(np.asarray(page), format="rgb24")
                video.mux(stream.encode(converter.reformat(frame, format="yuv420p")))
        video.mux(stream.encode())
