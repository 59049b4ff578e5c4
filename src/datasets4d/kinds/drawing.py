"""Tracks and camera paths as line drawings."""

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import cycle
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from datasets4d.kinds.colours import NOTHING
from datasets4d.runtime.process import no_fork

INK = (225, 227, 232)
MOST_TRACKS, TRAIL = 450, 10
_CAMERAS = {"source": (110, 180, 255), "target": (255, 165, 70), "control": (110, 220, 130)}
_OTHER_CAMERAS = (INK, (240, 110, 200), (245, 225, 90), (170, 140, 255))

Colour = tuple[int, int, int]


@cache
def font(size: int) -> Any:
    """Pillow's own font, so that a picture is the same on every machine."""
    return ImageFont.load_default(size)


def camera_colours(names: Iterable[str]) -> dict[str, Colour]:
    """A colour for each camera. The source, the target and the control always have the same ones."""
    others = cycle(_OTHER_CAMERAS)
    return {name: _CAMERAS.get(name) or next(others) for name in names}


def track_colours(tracks: np.ndarray, hw: tuple[int, int]) -> np.ndarray:
    """(Q, 3) uint8 for (Q, T, 2) tracks in a picture of size `hw`. Points that start close together are alike."""
    hues = np.nan_to_num(tracks[:, 0].sum(-1, dtype=np.float64), posinf=0, neginf=0) / sum(hw) * 1.5 % 1
    sextants = (6 * hues[:, None] + (5, 3, 1)) % 6  # HSV to RGB, at a saturation of 0.7
    return (255 * (1 - 0.7 * np.minimum(sextants, 4 - sextants).clip(0, 1))).astype(np.uint8)


def spread(count: int, most: int) -> np.ndarray:
    """Up to `most` of `count` positions, evenly from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def draw_tracks(picture: np.ndarray, tracks: np.ndarray, visible: np.ndarray, frame: int) -> None:
    """Draw the points that are seen on `frame`, with their recent trails, onto an (H, W, 3) uint8 picture.

    `tracks` is (Q, T, 2) in the picture's pixels.
    """
    with no_fork():
        from datasets4d.kinds.strokes import draw_trails  # drawing only cameras should not pay for importing numba

    chosen = spread(len(tracks), MOST_TRACKS)
    chosen = chosen[visible[chosen, frame] & np.isfinite(tracks[chosen, frame]).all(-1)]
    trails = np.ascontiguousarray(tracks[chosen, max(0, frame - TRAIL) : frame + 1], np.float64)
    draw_trails(picture, trails, track_colours(tracks[chosen, :1], (picture.shape[0], picture.shape[1])))


def draw_cameras(paths: Mapping[str, np.ndarray], hw: tuple[int, int], frame: int | None = None) -> Image.Image:
    """(T, 4, 4) paths by name, from above and from the side of the first source camera. Ticks show where they look."""
    height, width = hw
    picture = Image.new("RGB", (width, height), NOTHING)
    draw, colours = ImageDraw.Draw(picture), camera_colours(paths)
    known = {name: np.isfinite(c2w).all((1, 2)) for name, c2w in paths.items()}  # an estimate may have lost some
    poses = np.concatenate([c2w[known[name]] for name, c2w in paths.items()])
    if not len(poses):
        return picture
    local_from_world = np.linalg.pinv(poses[0].astype(np.float64))
    places = (local_from_world @ poses)[:, :3, 3]
    centre, extent = (places.max(0) + places.min(0)) / 2, np.ptp(places, axis=0).max()
    room = min(width / 2, height - 30)
    for left, title, axes, signs in ((0, "above", [0, 2], (1, -1)), (width / 2, "side", [2, 1], (1, 1))):
        draw.text((left + 5, 3), title, INK, font(11))
        for name, c2w in paths.items():
            local = local_from_world @ np.where(known[name][:, None, None], c2w, 0)
            offsets = (local[:, :3, 3] - centre)[:, axes] * signs * (0.55 * room / (extent or 1))
            points = offsets + np.array([left + width / 4, height / 2])
            tips = points + local[:, axes, 2] * signs * 0.2 * room
            draw.line(points[known[name]].ravel().tolist(), colours[name], 2)
            marked = spread(len(c2w), 5) if frame is None else np.array([min(frame, len(c2w) - 1)])
            for at in marked[known[name][marked]]:
                x, y = points[at].tolist()
                draw.line((x, y, *tips[at].tolist()), colours[name])
                draw.ellipse((x - 2, y - 2, x + 2, y + 2), colours[name])
    left = 5
    for name, colour in colours.items():
        draw.text((left, height - 15), name, colour, font(11))
        left += font(11).getlength(name) + 12
    return picture
