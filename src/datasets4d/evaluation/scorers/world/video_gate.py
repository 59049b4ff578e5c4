"""The video gate: a world's `render.mp4` decodes, and has the reference video's length, size and frame rate."""

import math
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from datasets4d.evaluation.outcomes import NoScore, State, attempt
from datasets4d.evaluation.scorers.base import Row
from datasets4d.evaluation.scorers.world.base import FAILURE
from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.mp4 import MP4
from datasets4d.formats.mp4.index import index_of
from datasets4d.formats.mp4.probe import base_rate, count_sound_frames
from datasets4d.formats.world.world import MOST_SAMPLES
from datasets4d.io.files import LocalFile

COLUMNS = ("video", "num_frames", "height", "width", "fps", "stride")
_RATE_TOLERANCE = 1e-4  # of a rate that the estimates state as a decimal: 29.97 is 30000/1001, and 30 is not


class _Video(NamedTuple):
    frames: int
    height: int
    width: int
    rate: Fraction

    def __str__(self) -> str:
        return f"{self.frames} frames of {self.width}x{self.height} at {self.rate} fps"


def video_fault(world: Path, row: Row) -> NoScore | None:
    """Why the world fails the gate, or None."""
    path = world / "render.mp4"
    if not path.is_file():
        return NoScore(State.ERROR, f"no_video: {world} has no render.mp4")
    render = attempt(lambda: _describe(path), "undecodable_video")
    if isinstance(render, NoScore):
        return render
    expected = attempt(lambda: _expected_instead(render, row), FAILURE)
    if isinstance(expected, NoScore):
        return expected
    if expected:
        return NoScore(State.ERROR, f"video_mismatch: {path} has {render}, and the reference has {expected}")
    return attempt(lambda: _decode(path, render.frames), "undecodable_video")  # last, as it alone takes time


def _describe(path: Path) -> _Video:
    with LocalFile(str(path)) as file:
        frames, height, width, _ = index_of(file).shape
        return _Video(frames, height, width, base_rate(file))


def _decode(path: Path, frames: int) -> None:
    with LocalFile(str(path)) as file:
        decoded = count_sound_frames(file)
    if decoded != frames:
        raise ValueError(f"{path}: {decoded} of its {frames} frames can be decoded")


def _expected_instead(render: _Video, row: Row) -> str | None:
    """What the reference has, in words, if the render differs from it."""
    video = row.get("video")
    if not isinstance(video, LazyArray) or video.format is not MP4:
        return _stated_instead(render, row)
    with video.reference.open(video.source) as file:
        frames, height, width, _ = index_of(file).shape
        reference = _Video(frames, height, width, base_rate(file))
    return None if render == reference else str(reference)


def _stated_instead(render: _Video, row: Row) -> str | None:
    """The same for a case without its video, by what its estimates state."""
    stride = row.get("stride") or math.ceil(render.frames / MOST_SAMPLES)
    samples = row.get("num_frames") or _timeline_length(row)
    if samples not in (None, math.ceil(render.frames / stride)):
        return f"{samples} frames" if stride == 1 else f"{samples} frames at a stride of {stride}"
    if row.get("height") not in (None, render.height) or row.get("width") not in (None, render.width):
        return f"{row.get('width')}x{row.get('height')}"
    if row.get("fps") and not math.isclose(row["fps"], render.rate, rel_tol=_RATE_TOLERANCE):
        return f"{row['fps']:g} fps"
    return None


def _timeline_length(row: Row) -> int | None:
    for array in row.values():
        if isinstance(array, LazyArray) and array.meaning and array.meaning.time_axis is not None:
            return array.meaning.count_frames(array)
    return None
