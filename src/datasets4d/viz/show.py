"""One case as a contact sheet or a video."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image, ImageDraw

from datasets4d.io.atomic import replacing
from datasets4d.kinds.colours import flow_key
from datasets4d.kinds.drawing import INK, font
from datasets4d.runtime.errors import DataError
from datasets4d.viz.panels import Panels

KEYFRAMES, SIDE, BLOCK = 5, 288, 16
_GAP, _CAPTION, _TITLE, _KEY = 6, 18, 26, 44
_PAPER = (20, 21, 25)

Cell = tuple[str, Image.Image]


def show(row: Mapping[str, Any], path: Path) -> None:
    """Write a PNG of a few frames or an MP4 of them all, as the name's ending says."""
    if path.suffix.lower() not in (".png", ".mp4"):
        raise ValueError(f"{path}: the name must end in .png or .mp4")
    count = row["num_frames"] or 1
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
            if "target_video" in panels.names or "cameras" in panels.names:  # source beside target
                lines = [list(line) for line in zip(*lines)]
            _page(row["case"], lines).save(partial)


def _cells(panels: Panels, frames: Sequence[int]) -> list[list[Cell]]:
    """A line for each panel, with a captioned picture for each frame."""
    lines = []
    for name, pictures in panels.draw(frames).items():
        times = panels.row.get({"video": "time", "target_video": "target_time"}.get(name, ""))
        captions = [f"{name}  {frame}" + ("" if times is None else f"  (time {times[frame]})") for frame in frames]
        if name == "flow":
            steps = [min(frame, len(panels.row["flow"]) - 1) for frame in frames]
            captions = [f"flow  {step} to {step + 1}  (rim: {panels.flow_scale:g} px)" for step in steps]
            for picture in pictures:
                picture.paste(Image.fromarray(flow_key(_KEY)), (picture.width - _KEY, 0))
        lines.append(list(zip(captions, pictures)))
    return lines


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
