"""A case's columns as small pictures of one size, each drawn by its kind."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from datasets4d.clips.clip import meanings_of, partner_of, stated_sizes
from datasets4d.clips.retiming import side_of
from datasets4d.formats.base import FrameFormat
from datasets4d.formats.lazy import LazyArray
from datasets4d.kinds import Kind, Meaning, Size
from datasets4d.kinds.base import Palette
from datasets4d.kinds.colours import NOTHING
from datasets4d.kinds.drawing import draw_cameras, draw_tracks
from datasets4d.kinds.geometry import POSE, TRACKS, VISIBILITY
from datasets4d.kinds.maps import BACKWARD_FLOW, DEPTH, DISPARITY, FLOW, LABELS, MASK, SCENE_FLOW, VIDEO, Map
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.log import log
from datasets4d.runtime.threads import parallel_map

CAMERAS = "cameras"  # the one panel that all poses share
BLOCK = 16  # frames
_ORDER = (VIDEO, POSE, FLOW, BACKWARD_FLOW, SCENE_FLOW, DISPARITY, DEPTH, TRACKS, LABELS, MASK)

Pictures = dict[str, list[Image.Image]]  # by panel, one for each frame
Thumbnails = dict[str, np.ndarray]  # by column, at the size of a panel and in their own unit


def companion_of(name: str, meanings: Mapping[str, Meaning], kind: Kind) -> str | None:
    """The mask that says where a map is valid, or the visibility of tracks. Either column may name the other."""
    if meanings[name].partner:
        others = [partner_of(name, meanings, meanings)]
    else:
        others = [
            other for other, own in meanings.items() if own.partner and partner_of(other, meanings, meanings) == name
        ]
    return next((other for other in others if other and meanings[other].kind is kind), None)


def _validity_masks(meanings: Mapping[str, Meaning]) -> dict[str, str]:
    """The mask of each map that has one. A mask names a video as its partner only to say whose side it is on."""
    maps = [name for name, own in meanings.items() if own.kind.is_map and own.kind not in (VIDEO, MASK)]
    return {name: mask for name in maps if (mask := companion_of(name, meanings, MASK))}


def drawn_columns(meanings: Mapping[str, Meaning]) -> list[str]:
    """The columns that have a panel, in their order. A mask of where a map is valid shows in that map's panel."""
    validity = _validity_masks(meanings).values()
    drawn = [name for name, own in meanings.items() if own.kind in _ORDER and own.time_axis is not None]
    return sorted((name for name in drawn if name not in validity), key=lambda name: _ORDER.index(meanings[name].kind))


def in_blocks(frames: Sequence[int]) -> list[Sequence[int]]:
    """The frames, in parts that are read and drawn one after the other."""
    return [frames[start : start + BLOCK] for start in range(0, len(frames), BLOCK)]


def one_frame(thumbnails: Thumbnails, position: int) -> Thumbnails:
    """The thumbnails of one of the frames that were read."""
    return {name: block[position] for name, block in thumbnails.items()}


def camera_name(column: str) -> str:
    """What a column of poses is called in a picture."""
    return column.removesuffix("c2w").rstrip("_") or "source"


def picture_hw(row: Mapping[str, Any], meanings: Mapping[str, Meaning]) -> Size | None:
    """The size of the row's picture or, if nothing states it, that of a column's own grid."""
    own_grids = (meanings[name].own_size(row[name]) for name in drawn_columns(meanings))
    return next(iter(stated_sizes(row, meanings).values()), None) or next(filter(None, own_grids), None)


def _is_one_fixed_camera(poses: Sequence[Any]) -> bool:
    return len(poses) == 1 and not np.ptp(np.asarray(poses[0]), axis=0).any()


def _palette(meaning: Meaning, frames: np.ndarray) -> Palette | None:
    return _motion_palette(frames) if meaning.kind is SCENE_FLOW else meaning.kind.palette(frames)


def _motion_palette(frames: np.ndarray) -> Palette:
    """3D motion: x, y and z are red, green and blue, around grey for rest."""
    sizes = np.abs(frames[np.isfinite(frames) & (frames != 0)])
    scale = float(np.quantile(sizes, 0.99)) if sizes.size else 1.0

    def colour(frame: np.ndarray, _: np.ndarray | None) -> np.ndarray:
        levels = 128 + 127 * (frame / scale).clip(-1, 1)
        return np.where(np.isfinite(levels), levels, NOTHING).astype(np.uint8)

    return Palette(colour, f"full: {scale:.2g} m")


def _frame_or_blank(array: LazyArray, frame: int) -> np.ndarray:
    try:
        return array[frame]
    except DataError as fault:
        log.warning("%s. It is left blank.", fault)
        return np.full(array.shape[1:], np.nan, array.dtype)


class Panels:
    """Draws a row's `columns`, or all that can be drawn. Colour scales come from `keyframes`, and hold for every frame.

    `side` is the longer side of a panel, in pixels. `moving` says that other frames than the keyframes will be drawn.
    """

    def __init__(
        self,
        row: Mapping[str, Any],
        keyframes: Sequence[int],
        side: int,
        columns: Collection[str] | None = None,
        *,
        moving: bool = False,
    ) -> None:
        self.meanings = meanings = meanings_of(row)
        self.row = row = {name: value for name, value in row.items() if value is not None}
        drawn = [name for name in drawn_columns(meanings) if (columns is None or name in columns) and len(row[name])]
        poses = [name for name in drawn if meanings[name].kind is POSE]
        if columns is None and len(drawn) > 1 and _is_one_fixed_camera([row[name] for name in poses]):
            drawn.remove(poses.pop())  # it has no path to show
        self.poses = set(poses)
        self.cameras = {camera_name(name): np.asarray(row[name]) for name in poses}
        self.names = list(dict.fromkeys(CAMERAS if name in poses else name for name in drawn))
        self.maps = [name for name in drawn if meanings[name].kind.is_map]
        self._validity = _validity_masks(meanings)

        self.hw = picture_hw(row, meanings) or (9, 16)
        height, width = (max(1, round(side * length / max(self.hw))) for length in self.hw)
        self.size = height, width
        self.keyframes = list(keyframes)
        self._moving = moving
        self.key_thumbnails = self._each_map(self._read_keyframes)
        self.palettes: dict[str, Palette] = {
            name: palette for name in self.maps if (palette := _palette(meanings[name], self.key_thumbnails[name]))
        }
        self.tracks = {name: self._read_tracks(name) for name in drawn if meanings[name].kind is TRACKS}

    def partner(self, name: str) -> str | None:
        """The column of the row that this one goes with."""
        return partner_of(name, self.meanings, self.meanings) if self.meanings[name].partner else None

    def side(self, name: str) -> str:
        """Whose column it is: "source", "target" or "case"."""
        return side_of(name, self.meanings[name], self.row)

    def video_of(self, side: str) -> str | None:
        """The first video of that side among the panels."""
        return next((name for name in self.maps if self.meanings[name].kind is VIDEO and self.side(name) == side), None)

    def pixel_scale(self, name: str) -> np.ndarray:
        """The (x, y) factors from the pixels that a column's positions are in to a panel's."""
        return np.divide(self.size, self.meanings[name].grid.hw or self.hw)[::-1]

    def _read_tracks(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """(Q, T, 2) in a panel's pixels, and (Q, T) where they are seen."""
        tracks = np.asarray(self.row[name]) * self.pixel_scale(name)
        if visibility := companion_of(name, self.meanings, VISIBILITY):
            return tracks, np.asarray(self.row[visibility]) > 0.5  # a model's may be a probability
        return tracks, np.ones(tracks.shape[:2], bool)

    def read(self, frames: Sequence[int]) -> Thumbnails:
        """These frames of every map, and of the masks that say where they are valid."""
        return self._each_map(lambda name: self.thumbnails(name, frames))

    def _read_keyframes(self, name: str) -> np.ndarray:
        """Seeking to each keyframe can cost as much as decoding a whole video, and uint8 needs no colour scale."""
        needs_one = self._moving and self.meanings[name].kind is VIDEO and self.row[name].dtype == np.uint8
        return self.thumbnails(name, self.keyframes[:1] if needs_one else self.keyframes)

    def _each_map(self, read: Callable[[str], np.ndarray]) -> Thumbnails:
        names = [*self.maps, *(mask for name, mask in self._validity.items() if name in self.maps)]
        remote = any(getattr(self.row[name], "remote", False) for name in names)
        return dict(zip(names, parallel_map(read, names, remote=remote)))

    def thumbnails(self, name: str, frames: Sequence[int]) -> np.ndarray:
        """These frames of one map."""
        array, meaning, size = self.row[name], self.meanings[name], self.size
        kind = meaning.kind
        assert isinstance(kind, Map)
        frames = [min(frame, len(array) - 1) for frame in frames]  # the last frame repeats the last flow
        if not meaning.aligned:  # its canvas has a shape of its own
            width, height = ImageOps.contain(Image.new("1", (array.shape[2], array.shape[1])), size[::-1]).size
            size = height, width
        if not isinstance(array, LazyArray):
            return kind.thumbnails(array[frames], size)
        out = np.empty((len(frames), *size, *array.shape[3:]), array.dtype)

        def take(start: int, block: np.ndarray) -> None:
            out[start : start + len(block)] = kind.thumbnails(block, size)

        if isinstance(array.format, FrameFormat) and array.format.has_bad_frames:
            parallel_map(lambda at: take(at, _frame_or_blank(array, frames[at])[None]), range(len(frames)))
        else:
            array.read_each(frames, take)  # so that few frames are held at their full size
        return out

    def draw(self, frames: Sequence[int]) -> Pictures:
        """Every panel at these frames."""
        thumbnails = self.key_thumbnails if list(frames) == self.keyframes and not self._moving else self.read(frames)

        def draw_panel(name: str) -> list[Image.Image]:
            return [self._picture(name, one_frame(thumbnails, at), frame) for at, frame in enumerate(frames)]

        return dict(zip(self.names, parallel_map(draw_panel, self.names)))

    def validity(self, name: str, thumbnails: Thumbnails) -> np.ndarray | None:
        """Among the thumbnails, the mask that says where a map is valid."""
        return thumbnails.get(self._validity.get(name, ""))

    def colour(self, name: str, thumbnails: Thumbnails) -> np.ndarray:
        """A map as uint8 (h, w, 3), given one frame's thumbnails."""
        return self.palettes[name].colour(thumbnails[name], self.validity(name, thumbnails))

    def _picture(self, name: str, thumbnails: Thumbnails, frame: int) -> Image.Image:
        if name == CAMERAS:
            return draw_cameras(self.cameras, self.size, frame)
        if name not in self.tracks:
            picture = Image.fromarray(self.colour(name, thumbnails))
            return picture if self.meanings[name].aligned else ImageOps.pad(picture, self.size[::-1], color=NOTHING)
        video = self.video_of(self.side(name))
        ground = self.colour(video, thumbnails) // 2 if video else np.full((*self.size, 3), NOTHING, np.uint8)
        tracks, visible = self.tracks[name]
        draw_tracks(ground, tracks, visible, min(frame, tracks.shape[1] - 1))
        return Image.fromarray(ground)
