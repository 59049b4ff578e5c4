"""A case's columns as small pictures of one size, each drawn by its kind."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from datasets4d.clips.clip import meanings_of, partner_of, stated_sizes
from datasets4d.formats.base import FrameFormat
from datasets4d.formats.lazy import LazyArray
from datasets4d.kinds import Meaning
from datasets4d.kinds.base import Palette
from datasets4d.kinds.colours import NOTHING
from datasets4d.kinds.drawing import draw_cameras, draw_tracks
from datasets4d.kinds.geometry import POSE, TRACKS
from datasets4d.kinds.maps import BACKWARD_FLOW, DEPTH, DISPARITY, FLOW, LABELS, MASK, SCENE_FLOW, VIDEO, Map
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.log import log
from datasets4d.runtime.threads import parallel_map

CAMERAS = "cameras"  # the one panel that all poses share
_ORDER = (VIDEO, POSE, FLOW, BACKWARD_FLOW, SCENE_FLOW, DISPARITY, DEPTH, TRACKS, LABELS, MASK)

Pictures = dict[str, list[Image.Image]]  # by panel, one for each frame


def _is_drawn(name: str, meanings: Mapping[str, Meaning]) -> bool:
    meaning = meanings[name]
    if meaning.kind is MASK and meaning.partner:
        # A mask that says where its partner is valid shows in the partner's panel. Occlusion is not such a mask.
        partner = partner_of(name, meanings, meanings)
        if partner is None or meanings[partner].partner in (None, name, meaning.origin):
            return False
    return meaning.kind in _ORDER and meaning.time_axis is not None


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

    `side` is the longer side of a panel, in pixels.
    """

    def __init__(
        self, row: Mapping[str, Any], keyframes: Sequence[int], side: int, columns: Collection[str] | None = None
    ) -> None:
        self.row = row = {name: value for name, value in row.items() if value is not None}
        self.meanings = meanings = meanings_of(row)
        drawn = [
            name for name in meanings if _is_drawn(name, meanings) and name in (row if columns is None else columns)
        ]
        drawn = sorted((name for name in drawn if len(row[name])), key=lambda name: _ORDER.index(meanings[name].kind))
        poses = [name for name in drawn if meanings[name].kind is POSE]
        if columns is None and _is_one_fixed_camera([row[name] for name in poses]):  # it has no path to show
            drawn.remove(poses.pop())
        self.poses = set(poses)
        self.cameras = {name.removesuffix("c2w").rstrip("_") or "source": np.asarray(row[name]) for name in poses}
        self.names = list(dict.fromkeys(CAMERAS if name in poses else name for name in drawn))
        self._maps = [name for name in drawn if meanings[name].kind.is_map]

        own_grids = (meanings[name].own_size(row[name]) for name in self._maps)
        self.hw = next(iter(stated_sizes(row, meanings).values()), None) or next(own_grids, None) or (9, 16)
        height, width = (max(1, round(side * length / max(self.hw))) for length in self.hw)
        self.size = height, width
        self.keyframes = list(keyframes)
        self._key_thumbnails = self._read(keyframes)
        self.palettes: dict[str, Palette] = {
            name: palette for name in self._maps if (palette := _palette(meanings[name], self._key_thumbnails[name]))
        }
        self._tracks = {name: self._read_tracks(name) for name in drawn if meanings[name].kind is TRACKS}

    def partner(self, name: str) -> str | None:
        """The column of the row that this one goes with."""
        return partner_of(name, self.meanings, self.meanings) if self.meanings[name].partner else None

    def _validity(self, name: str) -> str | None:
        partner = self.partner(name)
        return partner if partner and self.meanings[partner].kind is MASK else None

    def _read_tracks(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """(Q, T, 2) in a panel's pixels, and (Q, T) where they are seen."""
        tracks = np.asarray(self.row[name]) * np.divide(self.size, self.hw)[::-1]
        partner = self.partner(name)
        return tracks, np.asarray(self.row[partner]) if partner else np.ones(tracks.shape[:2], bool)

    def _read(self, frames: Sequence[int]) -> dict[str, np.ndarray]:
        names = [*self._maps, *filter(None, map(self._validity, self._maps))]
        remote = any(self.row[name].remote for name in names)
        return dict(zip(names, parallel_map(lambda name: self._thumbnails(name, frames), names, remote=remote)))

    def _thumbnails(self, name: str, frames: Sequence[int]) -> np.ndarray:
        array, meaning, size = self.row[name], self.meanings[name], self.size
        frames = [min(frame, len(array) - 1) for frame in frames]  # the last frame repeats the last flow
        if isinstance(array.format, FrameFormat) and array.format.has_bad_frames:
            block = np.stack([_frame_or_blank(array, frame) for frame in frames])
        else:
            block = array[frames]
        if not meaning.aligned:  # its canvas has a shape of its own
            width, height = ImageOps.contain(Image.new("1", (block.shape[2], block.shape[1])), size[::-1]).size
            size = height, width
        assert isinstance(meaning.kind, Map)
        return meaning.kind.thumbnails(block, size)

    def draw(self, frames: Sequence[int]) -> Pictures:
        """Every panel at these frames."""
        thumbnails = self._key_thumbnails if list(frames) == self.keyframes else self._read(frames)
        pictures: Pictures = {name: [] for name in self.names}
        for position, frame in enumerate(frames):
            current = {name: block[position] for name, block in thumbnails.items()}
            for name in self.names:
                pictures[name].append(self._picture(name, current, frame))
        return pictures

    def _picture(self, name: str, thumbnails: dict[str, np.ndarray], frame: int) -> Image.Image:
        if name == CAMERAS:
            return draw_cameras(self.cameras, self.size, frame)
        if name in self._tracks:
            videos = (thumbnails[other] // 2 for other in self._maps if self.meanings[other].kind is VIDEO)
            picture = Image.fromarray(next(videos, np.full((*self.size, 3), NOTHING, np.uint8)))
            draw_tracks(picture, *self._tracks[name], frame)
            return picture
        pixels = self.palettes[name].colour(thumbnails[name], thumbnails.get(self._validity(name) or ""))
        return ImageOps.pad(Image.fromarray(pixels), self.size[::-1], color=NOTHING)
