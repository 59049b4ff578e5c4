"""Depth on the canvas that a video was cropped from, and the same depth on the video's own grid."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from datasets4d.formats.base import FrameFormat
from datasets4d.formats.cameras import CAMERAS
from datasets4d.formats.exr import EXR
from datasets4d.formats.npz import NPZ
from datasets4d.formats.reference import Reference
from datasets4d.io import Source
from datasets4d.kinds import Grid, Size
from datasets4d.runtime.errors import DataError, as_data_error

ON_VIDEO = "video"  # the `key` of a reference whose frames are on the video's grid
EDGE_PIXELS = 1.0  # by which rounding may put a crop outside its canvas, or move it between frames
OFF_CENTRE = 0.2  # the share of the canvas by which its principal point may miss its centre


class Lenses(NamedTuple):
    """The two sets of intrinsics that say where the video lies on the canvas. They are in the depth's source."""

    video: Reference  # (T, 3, 3), on the video's grid
    canvas: Reference  # (N, 4) as fx, fy, cx, cy, on the canvas
    frames: Reference  # (N,), the frame of each of those. Without it there must be one for every frame


class CanvasDepth(FrameFormat):
    """A zip of EXR files. A reference's `names` are its `Lenses`, as JSON."""

    name = "canvas_exr"
    has_bad_frames = True

    def placed_by(self, depth: Reference, lenses: Lenses) -> Reference:
        """A reference to the zip, with the intrinsics that place it."""
        structs = (lens.replace(source=None).to_struct() for lens in lenses)
        names = [json.dumps({key: value for key, value in own.items() if value is not None}) for own in structs]
        return depth.replace(format=self.name, names=names)

    def on_video_grid(self, reference: Reference) -> Reference | None:
        if reference.key == ON_VIDEO:
            return None
        hw = _video_size(reference, _lenses(reference))
        return reference.replace(key=ON_VIDEO, shape=[(reference.shape or [0])[0], *hw], dtype="float16", grid=Grid())

    def measure(self, reference: Reference, source: Source) -> tuple[Sequence[int], str]:
        return EXR.measure(reference, source)

    def files(self, reference: Reference) -> dict[str, int | None]:
        lenses = _lenses(reference)
        return CAMERAS.files(lenses.video) | NPZ.files(lenses.canvas) | super().files(reference)

    def check_header(self, reference: Reference, source: Source) -> None:
        if reference.key == ON_VIDEO:
            _canvas_pixels(reference, source, _canvas(reference, source))

    def read(self, reference: Reference, source: Source, frames: Sequence[int], out: np.ndarray) -> None:
        if reference.key != ON_VIDEO:
            EXR.read(reference, source, frames, out)
            return
        canvas = _canvas(reference, source)
        rows, columns = _canvas_pixels(reference, source, canvas)
        whole = np.empty((len(frames), *canvas), out.dtype)
        EXR.read(reference, source, frames, whole)
        whole.reshape(len(frames), -1).take(rows[:, None] * canvas[1] + columns, axis=1, out=out, mode="clip")

    def warm_up(self) -> None:
        EXR.warm_up()


def _canvas(reference: Reference, source: Source) -> Size:
    (_, height, width), dtype = EXR.measure(reference, source)
    if dtype != reference.dtype:
        raise DataError(f"{reference.name}: it holds {dtype}, and its row says {reference.dtype}")
    return height, width


def _lenses(reference: Reference) -> Lenses:
    with as_data_error(reference.name, "not a valid reference", ValueError, TypeError, AttributeError):
        structs = (json.loads(text) | {"source": reference.source} for text in reference.names or ())
        return Lenses(*map(Reference.from_struct, structs))


def _video_size(reference: Reference, lenses: Lenses) -> Size:
    if lenses.video.grid is None or lenses.video.grid.hw is None:
        raise DataError(f"{reference.name}: its reference does not state the video's size")
    return lenses.video.grid.hw


def _canvas_pixels(reference: Reference, source: Source, canvas: Size) -> tuple[np.ndarray, np.ndarray]:
    """For each row and column of the video, the canvas's that holds its centre."""
    lenses = _lenses(reference)
    hw = _video_size(reference, lenses)
    video = CAMERAS.load(lenses.video, source, keep=True)
    on_canvas = NPZ.load(lenses.canvas, source, keep=True)
    with lenses.frames.open(source) as file:
        is_numbered = lenses.frames.key in NPZ.describe(file).arrays
    frames = NPZ.load(lenses.frames, source, keep=True) if is_numbered else np.arange(len(video))

    def refuse(cause: str) -> DataError:
        return DataError(
            f"{reference.name}: {lenses.canvas.path} and {lenses.video.path} do not say where the video lies on the "
            f"depth's canvas of {canvas[0]} x {canvas[1]}: {cause}. Leave `depth` out of `columns`"
        )

    is_known = frames.ndim == 1 and frames.dtype.kind in "iu" and ((frames >= 0) & (frames < len(video))).all()
    if not is_known or on_canvas.shape != (len(frames), 4) or not len(frames):
        raise refuse("they are not for the same frames")
    pixels = []
    for axis, side, canvas_side in ((1, hw[0], canvas[0]), (0, hw[1], canvas[1])):
        centre = on_canvas[:, 2 + axis].astype(np.float64)
        with np.errstate(all="ignore"):  # one scene's focal lengths are negative on the canvas only
            scale = np.abs(on_canvas[:, axis] / video[frames, axis, axis])
            start = centre - scale * video[frames, axis, 2]
            edges = np.stack([start, start + scale * side], 1)
        if not np.isfinite(edges).all() or np.ptp(edges, axis=0).max() > EDGE_PIXELS:
            raise refuse("the crop that they give changes between frames")
        first, last = np.median(edges, axis=0)
        if first < -EDGE_PIXELS or last > canvas_side + EDGE_PIXELS or last - first < 1:
            raise refuse(f"the crop that they give runs from {first:.1f} to {last:.1f}")
        if np.abs(centre / canvas_side - 0.5).max() > OFF_CENTRE:
            raise refuse("the first has its principal point far from the centre, as on a canvas of another size")
        centres = first + (np.arange(side) + 0.5) * (last - first) / side
        pixels.append(np.floor(centres + 1e-4).astype(np.intp).clip(0, canvas_side - 1))  # a tie goes as in `resize`
    return pixels[0], pixels[1]


CANVAS_DEPTH = CanvasDepth()
