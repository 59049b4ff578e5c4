"""Track2D: how far the submission's paths are from the reference's moving tracks, after dynamic time warping."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from datasets4d.evaluation.outcomes import NoScore, Outcome, State
from datasets4d.evaluation.scorers.base import Row
from datasets4d.evaluation.scorers.world.base import WorldMetric, require_size, stated_size
from datasets4d.extract.render.tracks import Tracks
from datasets4d.formats.world.world import World
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.jit import kernel
from datasets4d.runtime.threads import parallel_map

MOVING_SHARE, MOST_COST = 0.02, 0.03  # of the picture's diagonal
TEXTURE_BOX_PX, LEAST_TEXTURE = 11, 0.5  # the second is a standard deviation of grey levels
_GREY_WEIGHTS = np.array([9798, 19235, 3735], np.int32)  # OpenCV's, for R, G and B, in units of 2^-15

_NO_QUERY = NoScore(State.UNCOMPUTABLE, "reference_empty: no track of the reference both moves and has texture")
_NO_PATH = NoScore(State.UNCOMPUTABLE, "submission_empty: no query is ever visible in the world")


class Track2dDtw(WorldMetric):
    """1 minus the mean cost of the chosen queries, as a share of the highest cost."""

    columns = ("tracks", "tracks_visible", "track_queries", "track_on_mask")

    def __init__(self, row: Row, world: World) -> None:
        if size := stated_size(row["tracks"]):
            require_size("tracks", size, world)
        tracks = np.asarray(row["tracks"], np.float32)
        self._tracks = np.where(np.isnan(tracks), np.float32(0), tracks)
        self._visible = np.asarray(row["tracks_visible"], bool)
        if self._visible.shape[1] != world.samples:
            raise ValueError(f"the reference's tracks have {tracks.shape[1]} frames, and the world {world.samples}")
        starts = np.asarray(row["track_queries"], np.float32)[:, 1:]
        pixels = _pixels_of(starts, world.camera.height, world.camera.width)
        self.queries = np.insert(starts, 0, 0, axis=1)
        self._diagonal = math.hypot(world.camera.height, world.camera.width)

        on_mask = np.asarray(row["track_on_mask"], bool)
        self._chosen = is_moving(self._tracks, self._visible, starts, on_mask, self._diagonal)
        if (picture := _first_frame(row)) is not None:
            self._chosen &= is_textured(picture, pixels)

    def total(self, values: list[float], tracks: Tracks) -> Outcome:
        if not self._chosen.any():
            return _NO_QUERY
        if not tracks.visible.any():
            return _NO_PATH

        def cost(query: int) -> float:
            true_path = self._tracks[query, self._visible[query]]
            path = tracks.xy[query, self._visible[query] & tracks.visible[query]]
            return path_cost(true_path / self._diagonal, path / self._diagonal)

        costs = parallel_map(cost, np.flatnonzero(self._chosen).tolist())
        return max(0.0, 1 - float(np.mean(costs)) / MOST_COST)


def _pixels_of(starts: np.ndarray, height: int, width: int) -> np.ndarray:
    """The (column, row) that each query (Q, 2) rounds to, which must be in the picture."""
    pixels = np.rint(starts)
    inside = ((pixels >= 0) & (pixels < (width, height))).all(axis=1)
    if not inside.all():
        raise ValueError(f"the reference's query at {starts[inside.argmin()].tolist()} is outside the picture")
    return pixels.astype(np.int64)


def _first_frame(row: Row) -> np.ndarray | None:
    """None where there is no video, or it cannot be decoded."""
    try:
        return None if row.get("video") is None else np.asarray(row["video"][0])
    except DataError:
        return None


def is_moving(
    tracks: np.ndarray, visible: np.ndarray, starts: np.ndarray, on_mask: np.ndarray, diagonal: float
) -> np.ndarray:
    """(Q,) bool: a track (Q, T, 2) is seen far from its start (Q, 2), beyond what the background has drifted."""
    displacements = tracks - starts[:, None]
    in_background = visible if on_mask.all() else visible & ~on_mask[:, None]
    with np.errstate(invalid="ignore", over="ignore"):
        for frame in np.flatnonzero(in_background.any(axis=0)):
            displacements[:, frame] -= np.median(displacements[in_background[:, frame], frame], axis=0)
        lengths = np.hypot(displacements[..., 0], displacements[..., 1])
    return (visible & (lengths > MOVING_SHARE * diagonal)).any(axis=1)


def is_textured(picture: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """(Q,) bool: the grey of a picture (H, W, 3) uint8 varies in the box around each (column, row)."""
    mirrored = np.pad(picture, [(TEXTURE_BOX_PX // 2,) * 2] * 2 + [(0, 0)], "symmetric")
    windows = sliding_window_view(mirrored, (TEXTURE_BOX_PX, TEXTURE_BOX_PX, 3))
    boxes = windows[pixels[:, 1], pixels[:, 0], 0]  # (Q, box, box, 3)
    grey = (boxes @ _GREY_WEIGHTS + (1 << 14)) >> 15
    return grey.std(axis=(1, 2)) > LEAST_TEXTURE


def path_cost(true_path: np.ndarray, path: np.ndarray) -> float:
    """The warped distance between two paths (n, 2) and (m, 2) float32, capped at the cost of having no path."""
    distance = _warped_distance(true_path, path) if len(path) else math.inf
    return min(distance, MOST_COST) if math.isfinite(distance) else MOST_COST


@kernel
def _warped_distance(first: np.ndarray, second: np.ndarray) -> float:
    """The mean distance along the warp whose sum is least. It sums in float32, so that ties fall as the benchmark's."""
    # The table's previous row, overwritten cell by cell: each cell's sum, and the number of cells on the way to it.
    sums, lengths = np.full(len(second), np.inf, np.float32), np.zeros(len(second), np.int32)
    for i in range(len(first)):
        best, length = np.float32(np.inf), np.int32(0)  # of the cell to the left
        diagonal, diagonal_length = np.float32(0 if i == 0 else np.inf), np.int32(0)
        for j in range(len(second)):
            above, above_length = sums[j], lengths[j]
            if above < best:
                best, length = above, above_length
            if diagonal < best:
                best, length = diagonal, diagonal_length
            dx, dy = first[i, 0] - second[j, 0], first[i, 1] - second[j, 1]
            best, length = best + np.sqrt(dx * dx + dy * dy), np.int32(length + 1)
            sums[j], lengths[j] = best, length
            diagonal, diagonal_length = above, above_length
    return sums[-1] / lengths[-1]
