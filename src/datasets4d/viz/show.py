"""`show`: a row or a clip as a picture, a video or a 3D recording."""

import operator
import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from PIL import Image

from datasets4d.clips.clip import Clip
from datasets4d.io.atomic import replacing
from datasets4d.kinds.drawing import spread
from datasets4d.runtime.errors import unknown
from datasets4d.runtime.selection import as_list
from datasets4d.viz.panels import Panels
from datasets4d.viz.sheets import SIDE, contact_sheet, write_video
from datasets4d.viz.subject import as_subject, count_frames, nothing_to_draw

KEYFRAMES = 5
MOST_ON_A_SHEET = 64  # frames


def show(
    item: Any,
    output: str | os.PathLike[str] | None = None,
    *,
    columns: str | Sequence[str] | None = None,
    frames: Sequence[int] | None = None,
) -> Image.Image | None:
    """Draw a row or a clip, each array by its kind. A notebook displays the result.

    Args:
        item: A row, a clip, or any dict of NumPy arrays, tensors and lazy arrays. An array needs a kind: it has one
            under a column's name, or from `datasets4d.array`. One lazy array may also stand alone. A video may be of
            floats, and a video or a flow may have its channels first.
        output: A file to write in place of returning a picture: a `.png`, an `.mp4`, or an `.rrd` recording for the
            Rerun viewer, which needs the `rerun` extra.
        columns: The columns to draw. The default is all that can be drawn.
        frames: The frames to draw. The default is five for a picture, and all for a video or a recording.

    Returns:
        A Pillow image with a panel for each column and frame, or None if there is an `output`.

    Example:
        >>> datasets4d.show(datasets4d.flip(clip), columns=["video", "flow"], frames=[0, -1]).size
        (594, 506)
    """
    ending = ".png" if output is None else Path(output).suffix.lower()
    if ending not in (".png", ".mp4", ".rrd"):
        raise ValueError(f"{output}: the name must end in .png, .mp4 or .rrd")
    if ending == ".rrd" and not find_spec("rerun"):
        raise ModuleNotFoundError(f'{output}: a recording needs the `rerun` extra: pip install "rerun-sdk>=0.47"')
    subject = as_subject(item)
    names = None if columns is None else _named_columns(as_list(columns), subject)
    count = count_frames(subject)
    chosen = list(range(count)) if frames is None else _named_frames(frames, count)
    keyframes = [chosen[at] for at in spread(len(chosen), KEYFRAMES)]
    if ending == ".png" and frames is not None:
        keyframes = chosen
    if len(keyframes) > MOST_ON_A_SHEET:
        raise ValueError(f"A picture shows at most {MOST_ON_A_SHEET} frames, not {len(keyframes)}. Write an .mp4")

    if output is None:
        return contact_sheet(_panels(subject, keyframes, names))
    with replacing(Path(output)) as partial:
        if ending == ".png":
            contact_sheet(_panels(subject, keyframes, names)).save(partial, compress_level=3)
        elif ending == ".mp4":
            write_video(partial, _panels(subject, keyframes, names, moving=True), chosen)
        else:
            from datasets4d.viz.recording.writer import write_recording  # only this needs Rerun

            write_recording(partial, subject, sorted(set(chosen)), keyframes, names)
    return None


def _panels(subject: Clip, keyframes: list[int], columns: list[str] | None, *, moving: bool = False) -> Panels:
    panels = Panels(subject, keyframes, SIDE, columns, moving=moving)
    if not panels.names:
        raise nothing_to_draw(subject)
    return panels


def _named_columns(names: list[str], subject: Clip) -> list[str]:
    for name in names:
        if name not in subject.meanings:
            raise unknown("array", name, list(subject.meanings))
    return names


def _named_frames(frames: Sequence[int], count: int) -> list[int]:
    numbers = [operator.index(frame) for frame in frames]
    if not numbers or not all(-count <= frame < count for frame in numbers):
        raise ValueError(f"frames must be one or more numbers from {-count} to {count - 1}, not {frames!r:.80}")
    return [frame % count for frame in numbers]
