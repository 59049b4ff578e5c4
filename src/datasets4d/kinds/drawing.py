"""Tracks and camera paths as line drawings."""

import colorsys
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from datasets4d.kinds.colours import NOTHING

INK = (225, 227, 232)
MOST_TRACKS, TRAIL = 450, 10
_CAMERAS = {"source": (110, 180, 255), "target": (255, 165, 70), "control": (110, 220, 130)}


@cache
def font(size: int) -> Any:
    """Pillow's own font, so that a picture is the same on every machine."""
    return ImageFont.load_default(size)


def draw_tracks(picture: Image.Image, tracks: np.ndarray, visible: np.ndarray, frame: int) -> None:
    """The points that are seen on `frame`, with their recent trails. `tracks` is (Q, T, 2) in the picture's pixels."""
    draw, step = ImageDraw.Draw(picture), max(1, len(tracks) / MOST_TRACKS)
    for query in np.arange(0, len(tracks), step).astype(int).clip(max=len(tracks) - 1):
        trail = tracks[query, max(0, frame - TRAIL) : frame + 1]
        drawable = (np.abs(trail) < 8 * max(picture.size)).all(-1)  # also false for NaN
        if visible[query, frame] and drawable[-1]:
            hue = np.nan_to_num(tracks[query, 0].sum()) / sum(picture.size) * 1.5 % 1
            colour = tuple(int(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.7, 1))
            x, y = trail[-1].tolist()
            draw.line(trail[drawable].ravel().tolist(), colour)
            draw.ellipse((x - 1, y - 1, x + 1, y + 1), colour)


def draw_cameras(paths: Mapping[str, np.ndarray], hw: tuple[int, int], frame: int | None = None) -> Image.Image:
    """(T, 4, 4) paths by name, from above and from the side of the first source camera. Ticks show where they look."""
    height, width = hw
    picture = Image.new("RGB", (width, height), NOTHING)
    draw, world = ImageDraw.Draw(picture), np.linalg.pinv(next(iter(paths.values()))[0])
    local = {name: world @ c2w for name, c2w in paths.items()}
    places = np.concatenate([c2w[:, :3, 3] for c2w in local.values()])
    centre, extent = (places.max(0) + places.min(0)) / 2, np.ptp(places, axis=0).max()
    room = min(width / 2, height - 30)
    for left, title, axes, signs in ((0, "above", [0, 2], (1, -1)), (width / 2, "side", [2, 1], (1, 1))):
        draw.text((left + 5, 3), title, INK, font(11))
        for name, c2w in local.items():
            points = (c2w[:, :3, 3] - centre)[:, axes] * signs * (0.55 * room / (extent or 1)) + (
                left + width / 4,
                height / 2,
            )
            tips = points + c2w[:, axes, 2] * signs * 0.2 * room
            colour = _CAMERAS.get(name, INK)
            draw.line(points.ravel().tolist(), colour, 2)
            for at in np.linspace(0, len(c2w) - 1, 5).astype(int) if frame is None else [frame]:
                x, y = points[at].tolist()
                draw.line((x, y, *tips[at].tolist()), colour)
                draw.ellipse((x - 2, y - 2, x + 2, y + 2), colour)
    for position, name in enumerate(local):
        draw.text((5 + 48 * position, height - 15), name, _CAMERAS.get(name, INK), font(11))
    return picture
