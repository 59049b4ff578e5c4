"""A case's columns as small pictures of one size."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from datasets4d.clips.transforms import picture_size
from datasets4d.kinds import colours, resample
from datasets4d.kinds.drawing import draw_cameras, draw_tracks
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.threads import parallel_map

MASKS = ("dynamic_mask", "sky_mask", "valid_mask", "covisible_mask")
PANELS = ("video", "target_video", "cameras", "flow", "disparity", "depth", "tracks", *MASKS)
_CAMERAS = {"source": "c2w", "target": "target_c2w", "control": "control_c2w"}

Pictures = dict[str, list[Image.Image]]  # by panel, one for each frame


def _depth_or_blank(depth: Any, frame: int) -> np.ndarray:
    """Some of DynPose's depth frames are known to be unreadable, and the rest of the case is still worth seeing."""
    try:
        return depth[frame]
    except DataError as fault:
        logging.getLogger("datasets4d").warning("%s. It is left blank.", fault)
        return np.full(depth.shape[1:], np.nan, depth.dtype)


class Panels:
    """Draws the panels that a row has. Colour scales come from `keyframes`, and hold for every frame."""

    def __init__(
        self, row: Mapping[str, Any], keyframes: Sequence[int], side: int, names: Sequence[str] = PANELS
    ) -> None:
        self.row = row = {name: value for name, value in row.items() if value is not None}
        self.hw = height, width = picture_size(row) or (9, 16)
        self.size = max(1, round(side * height / max(self.hw))), max(1, round(side * width / max(self.hw)))
        self.cameras = {name: np.asarray(row[column]) for name, column in _CAMERAS.items() if column in row}
        self.names = [name for name in names if (self.cameras if name == "cameras" else len(row.get(name, ())))]
        self.keyframes, self._keys = list(keyframes), self._read(keyframes)
        self.flow_scale = colours.flow_scale(self._keys["flow"]) if "flow" in self.names else None
        self._ranges = {
            name: colours.near_range(self._keys[name]) for name in ("disparity", "depth") if name in self.names
        }
        if "tracks" in self.names:
            self._tracks = np.asarray(row["tracks"]) * np.divide(self.size, self.hw)[::-1]
            self._visible = np.asarray(row.get("tracks_visible", np.ones(self._tracks.shape[:2], bool)))

    def _read(self, frames: Sequence[int]) -> dict[str, np.ndarray]:
        def small(name: str) -> np.ndarray:
            array = self.row[name]
            if array.reference.format == "exr":
                block = np.stack([_depth_or_blank(array, frame) for frame in frames])
            else:
                block = array[[min(frame, len(array) - 1) for frame in frames]]  # the last frame repeats the last flow
            if name.endswith("video"):
                return resample.filter_pictures(block, self.size)
            size = self.size
            if name == "depth":  # DynPose's has a shape of its own
                size = ImageOps.contain(Image.new("1", block.shape[:0:-1]), size[::-1]).size[::-1]
            block = resample.sample(block, *map(resample.nearest, block.shape[1:3], size))
            return colours.nearness(block, depth=name == "depth") if name in ("disparity", "depth") else block

        names = [name for name in self.names if name not in ("cameras", "tracks")]
        names += ["flow_valid"] * ("flow" in names and "flow_valid" in self.row)
        return dict(
            zip(names, parallel_map(small, names, remote=any(self.row[name].reference.remote for name in names)))
        )

    def draw(self, frames: Sequence[int]) -> Pictures:
        """Every panel at these frames."""
        data = self._keys if list(frames) == self.keyframes else self._read(frames)
        return {name: [self._picture(name, data, at, frame) for at, frame in enumerate(frames)] for name in self.names}

    def _picture(self, name: str, data: dict[str, np.ndarray], at: int, frame: int) -> Image.Image:
        if name == "cameras":
            return draw_cameras(self.cameras, self.size, frame)
        if name == "tracks":
            ground = data["video"][at] // 2 if "video" in data else np.full((*self.size, 3), colours.NOTHING, np.uint8)
            draw_tracks(picture := Image.fromarray(ground), self._tracks, self._visible, frame)
            return picture
        pixels = data[name][at]
        if name == "flow":
            pixels = colours.flow_colours(
                pixels, self.flow_scale or 1, data["flow_valid"][at] if "flow_valid" in data else None
            )
        elif name in self._ranges:
            pixels = colours.near_colours(pixels, *self._ranges[name])
        elif name in MASKS:
            pixels = np.where(pixels[..., None], (235, 235, 235), colours.NOTHING).astype(np.uint8)
        return ImageOps.pad(Image.fromarray(pixels), self.size[::-1], color=colours.NOTHING)
