"""Writing a recording. It goes to a file only: no viewer starts, and nothing is sent."""

import math
from pathlib import Path

import rerun as rr

from datasets4d.clips.clip import Clip, meanings_of
from datasets4d.clips.placing import can_be_placed, placed_columns
from datasets4d.kinds import Size
from datasets4d.runtime.log import log
from datasets4d.runtime.threads import parallel_map, prefetch_map
from datasets4d.viz.panels import Panels, Thumbnails, in_blocks, one_frame, picture_hw
from datasets4d.viz.recording import layout
from datasets4d.viz.recording.entities import Entities
from datasets4d.viz.recording.scene import Scene
from datasets4d.viz.subject import nothing_to_draw, title_of

SIDE = 640  # the longer side of a picture, at most
MOST_FRAMES = 600  # a longer case is thinned
FRAME_POINTS, COLUMN_POINTS = 60_000, 4_000_000  # of a depth column: on one frame, and on all. A point takes 16 bytes


def write_recording(
    path: Path, subject: Clip, frames: list[int], keyframes: list[int], columns: list[str] | None
) -> None:
    """Write these frames of a row or clip. Colour scales come from the `keyframes`."""
    step = math.ceil(len(frames) / MOST_FRAMES)
    if step > 1:
        log.warning("The recording has one in %d of the %d frames.", step, len(frames))
    frames = frames[::step]
    scene = _scene(subject, keyframes, columns, min(FRAME_POINTS, COLUMN_POINTS // len(frames)))
    with path.open("wb") as file, rr.RecordingStream("datasets4d") as stream:
        if not rr.is_enabled(stream):
            raise ValueError("The environment variable RERUN turns recordings off. Unset it")
        encoded = rr.binary_stream(stream)  # Rerun's own file writer can hang for ever on a full disk
        stream.send_recording_name(title_of(subject))
        stream.send_blueprint(layout.views(scene))
        _write_entities(stream, scene, frames)
        file.write(encoded.read() or b"")


def _write_entities(stream: rr.RecordingStream, scene: Scene, frames: list[int]) -> None:
    entities = Entities(scene)
    for entity, archetype in entities.static():
        stream.log(entity, archetype, static=True, strict=True)

    def write_frame(item: tuple[int, Thumbnails]) -> None:
        frame, thumbnails = item
        time = [rr.TimeColumn(layout.TIMELINE, sequence=[frame])]
        for entity, columns in entities.at(frame, thumbnails):
            stream.send_columns(entity, time, columns, strict=True)  # `log` would add the clock as a second timeline

    blocks = in_blocks(frames)
    for block, thumbnails in zip(blocks, prefetch_map(scene.panels.read, blocks, 1)):
        parallel_map(write_frame, [(frame, one_frame(thumbnails, at)) for at, frame in enumerate(block)])


def _scene(subject: Clip, keyframes: list[int], columns: list[str] | None, points: int) -> Scene:
    subject = subject | placed_columns(subject, [name for name in subject if can_be_placed([subject], name)])
    side = min(SIDE, max(picture_hw(subject, meanings_of(subject)) or [SIDE]))
    panels = Panels(subject, keyframes, side, columns, moving=True)
    scene = Scene(panels, columns, _within(panels.size, points))
    if not (panels.names or scene.cameras):
        raise nothing_to_draw(subject)
    return scene


def _within(size: Size, pixels: int) -> Size:
    """The largest size of the same aspect that has at most so many pixels, and is no larger."""
    scale = min(1, math.sqrt(pixels / math.prod(size)))
    return max(1, int(size[0] * scale)), max(1, int(size[1] * scale))
