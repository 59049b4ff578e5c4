"""A moving preview: a few frames of some columns side by side, as a small MP4."""

import io
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from datasets4d.formats.inline import INLINE
from datasets4d.formats.lazy import LazyArray
from datasets4d.kinds.maps import Map
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.log import log
from datasets4d.runtime.process import no_fork
from datasets4d.viz.panels import Panels

FRAMES = 11  # reading them is most of a build's time. It is odd, so that the middle frame is among them
RATE = 5  # frames a second
SIDE = 192  # the longer side of a panel, in pixels
GAP = 4  # between panels

# With one thread and no arithmetic that depends on the processor, the same frames give the same bytes.
_X264 = {"crf": "26", "preset": "superfast", "threads": "1", "x264-params": "cpu-independent=1"}


class Excerpt(NamedTuple):
    """All that the previews need of one map, in memory."""

    thumbnails: LazyArray  # (frames, h, w, ...), with `SIDE` as the longer side
    still: LazyArray  # (1, H, W, ...)


def spread_frames(span: int) -> list[int]:
    """Up to `FRAMES` frames, evenly from the first of `span` to the last."""
    return np.floor(np.linspace(0, span - 1, min(FRAMES, span)) + 0.5).astype(int).tolist()


def read_excerpt(array: LazyArray, span: int, still_frame: int) -> Excerpt:
    """Read a map in one pass, with only a block of whole frames in memory at a time."""
    kind = array.meaning and array.meaning.kind
    assert isinstance(kind, Map)
    last = len(array) - 1  # the last frame repeats the last flow
    moving, still_frame = [min(frame, last) for frame in spread_frames(span)], min(still_frame, last)
    frames = sorted({*moving, still_frame})
    height, width = (max(1, round(SIDE * length / max(array.shape[1:3]))) for length in array.shape[1:3])
    thumbnails: dict[int, np.ndarray] = {}  # by frame
    still = np.empty((1, *array.shape[1:]), array.dtype)

    def take(start: int, block: np.ndarray) -> None:
        taken = frames[start : start + len(block)]
        thumbnails.update(zip(taken, kind.thumbnails(block, (height, width))))
        if still_frame in taken:
            still[0] = block[taken.index(still_frame)]

    try:
        array.read_each(frames, take, keep=False)
    except DataError as fault:  # a few bad frames leave a case worth publishing, if its still frame is not among them
        take(frames.index(still_frame), array.read([still_frame]))
        log.warning("%s. Its moving preview skips the frames that cannot be read.", fault)
        for position, frame in enumerate(frames):
            with suppress(DataError):
                take(position, array.read([frame]))
        moving = [min(thumbnails, key=lambda read: (abs(read - frame), read)) for frame in moving]
    held = np.stack([thumbnails[frame] for frame in moving]), still
    return Excerpt(*(LazyArray(INLINE.holding(values, array.reference.grid), array.meaning) for values in held))


def draw_clip(excerpts: Mapping[str, Excerpt]) -> bytes:
    """An MP4 of these columns side by side. Each has one colour scale throughout."""
    row = {name: excerpt.thumbnails for name, excerpt in excerpts.items()}
    count = len(next(iter(row.values())))
    panels = Panels(row, [count // 4, count // 2, 3 * count // 4], SIDE)
    pictures = panels.draw(range(count))
    height, width = panels.size
    step = width + width % 2 + GAP  # H.264 needs even sides
    frames = np.zeros((count, height + height % 2, len(pictures) * step - GAP, 3), np.uint8)
    for position, name in enumerate(panels.names):
        frames[:, :height, position * step : position * step + width] = np.array(pictures[name])
    return _encode(frames)


def _encode(frames: np.ndarray) -> bytes:
    """(T, H, W, 3) uint8 as H.264 in 4:2:0, which every browser plays."""
    file, converter = io.BytesIO(), VideoReformatter()
    with no_fork(), av.open(file, "w", format="mp4") as video:
        stream = video.add_stream("libx264", rate=RATE, options=_X264)
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        for pixels in frames:
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            video.mux(stream.encode(converter.reformat(frame, format="yuv420p", threads=1)))
        video.mux(stream.encode())
    return file.getvalue()
