"""A case in 3D: its cameras, and its depth and tracks as points in their world."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from datasets4d.geometry import project
from datasets4d.kinds import Kind, Size
from datasets4d.kinds.geometry import INTRINSICS, POSE, TRACKS_3D, UNIT_INTRINSICS
from datasets4d.kinds.maps import DEPTH, DISPARITY, POINTS
from datasets4d.kinds.warp import nearest
from datasets4d.runtime.log import log
from datasets4d.viz.panels import Panels, Thumbnails, camera_name, one_frame

ASSUMED_FOV = 60  # degrees across the longer side, for a camera without intrinsics
FARTHEST = 3  # times a point map's farthest depth. Beyond that, fitted disparity is sky or noise
_NO_CLOUD = (
    "%r gives no point cloud, since nothing says where the video lies on it. If it covers the whole picture, use "
    'datasets4d.array(values, "depth").'
)


@dataclass
class Camera:
    """A pose and a lens for each frame. One of either stands for all frames."""

    name: str
    side: str
    c2w: np.ndarray  # (T, 4, 4)
    intrinsics: np.ndarray  # (T, 3, 3), in a panel's pixels

    @np.errstate(invalid="ignore", over="ignore")
    def to_world(self, points: np.ndarray, frame: int) -> np.ndarray:
        """(N, 3) points in the camera's axes, as float32 in the world's."""
        c2w = at_frame(self.c2w, frame)
        return (points @ c2w[:3, :3].T + c2w[:3, 3]).astype(np.float32)


@dataclass
class Cloud:
    """(N, 3) float32 points in the world, and their (N, 3) uint8 colours."""

    points: np.ndarray
    colours: np.ndarray


def at_frame(values: np.ndarray, frame: int) -> np.ndarray:
    """One entry of the first axis. The last one stands for all later frames."""
    return values[min(frame, len(values) - 1)]


class Scene:
    """What a row's panels and `columns` show in 3D. A cloud has a point for each pixel of a grid of size `cloud_hw`."""

    def __init__(self, panels: Panels, columns: Collection[str] | None, cloud_hw: Size) -> None:
        self.panels = panels
        self._columns = columns
        self._rows, self._pixels = (nearest(*sizes) for sizes in zip(panels.size, cloud_hw))
        point_maps = [name for name in self._shown(POINTS) if panels.meanings[name].time_axis is None]
        self.point_maps = {name: self._point_map(name) for name in point_maps}
        self.depths = self._shown(DEPTH)
        self._fits = {name: fit for name in self._shown(DISPARITY) if (fit := self._fit_disparity(name))}
        self.depths += self._fits
        for name in panels.maps:
            if panels.meanings[name].kind is DEPTH and name not in self.depths:
                log.warning(_NO_CLOUD, name)
        self.cameras = list(self._cameras())
        self.tracks_3d = {name: self._world_tracks(name) for name in self._shown(TRACKS_3D)}

    def _of_kind(self, *kinds: Kind) -> list[str]:
        """The columns of these kinds on the video's grid, with a set's own before a user's."""
        names = [name for name, own in self.panels.meanings.items() if own.kind in kinds and own.aligned]
        return sorted(names, key=lambda name: self.panels.meanings[name].origin is None)

    def _shown(self, kind: Kind) -> list[str]:
        return [name for name in self._of_kind(kind) if self._columns is None or name in self._columns]

    def _cameras(self) -> Iterator[Camera]:
        """A camera for each column of poses, and one at the origin for a side that has points and no pose."""
        panels = self.panels
        poses = self._of_kind(POSE)
        for name in poses:
            side = panels.side(name)
            yield Camera(camera_name(name), side, np.asarray(panels.row[name], np.float64), self._lens(side))
        with_points = map(panels.side, [*self.depths, *self.point_maps, *self._shown(TRACKS_3D)])
        for side in sorted({*with_points} - {*map(panels.side, poses)}):
            yield Camera(side, side, np.eye(4)[None], self._lens(side))

    def _lens(self, side: str) -> np.ndarray:
        """The side's intrinsics or else another's, (T, 3, 3) in a panel's pixels."""
        panels, (height, width) = self.panels, self.panels.size
        names = sorted(self._of_kind(INTRINSICS, UNIT_INTRINSICS), key=lambda name: panels.side(name) != side)
        if not names:
            log.warning(
                "The %s has no intrinsics, so it is drawn with a field of view of %d degrees.", side, ASSUMED_FOV
            )
            focal = max(height, width) / 2 / np.tan(np.radians(ASSUMED_FOV / 2))
            return np.array([[[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]]])
        is_unit = panels.meanings[names[0]].kind is UNIT_INTRINSICS
        scale = (width, height) if is_unit else panels.pixel_scale(names[0])
        return np.diag([*scale, 1]) @ np.asarray(panels.row[names[0]], np.float64).reshape(-1, 3, 3)

    def camera_of(self, side: str) -> Camera | None:
        """The camera whose pictures are those of this side."""
        return next((camera for camera in self.cameras if camera.side == side), None)

    def _camera_for(self, column: str) -> Camera:
        camera = self.camera_of(self.panels.side(column))
        assert camera
        return camera

    def _sampled(self, thumbnail: np.ndarray) -> np.ndarray:
        """A panel's pixels that become points, (N, ...)."""
        return thumbnail[self._rows].take(self._pixels, axis=1).reshape(-1, *thumbnail.shape[2:])

    def _point_map(self, name: str) -> np.ndarray:
        """(N, 3) in the camera's axes."""
        points = np.asarray(self.panels.row[name])[None]
        return self._sampled(POINTS.thumbnails(points, self.panels.size)[0]).astype(np.float32)

    def _fit_disparity(self, name: str) -> tuple[float, float, float] | None:
        """The scale and shift that make it 1 / z of a point map on the first frame, and the least 1 / z to draw."""
        if not self.point_maps or self.panels.row.get("start"):  # a point map is of the case's first frame
            return None
        z = next(iter(self.point_maps.values()))[:, 2]
        disparity = self._sampled(self.panels.thumbnails(name, [0])[0]).astype(np.float64)
        known = np.isfinite(z) & (z > 0) & np.isfinite(disparity)
        if not known.any() or not np.ptp(disparity[known]):
            return None
        scale, shift = np.polyfit(disparity[known], 1 / z[known], 1)
        return (scale, shift, 1 / (FARTHEST * z[known].max())) if scale > 0 else None

    def _world_tracks(self, name: str) -> np.ndarray:
        """(Q, T, 3)."""
        tracks, camera = np.asarray(self.panels.row[name]), self._camera_for(name)
        return np.stack([camera.to_world(tracks[:, frame], frame) for frame in range(tracks.shape[1])], axis=1)

    def first_pixels(self, name: str) -> np.ndarray:
        """Where a column's 3D tracks start in a panel, (Q, 2)."""
        return project(np.asarray(self.panels.row[name])[:, 0], self._camera_for(name).intrinsics[0])

    def depth(self, name: str, thumbnails: Thumbnails) -> np.ndarray:
        """Camera z of a cloud's pixels, (N,) float32, given one frame's thumbnails. NaN is no surface."""
        values: np.ndarray = self._sampled(thumbnails[name]).astype(np.float32)
        if name in self._fits:
            scale, shift, least = self._fits[name]
            inverse = (scale * values + shift).astype(np.float32)
            values = 1 / np.where(inverse >= least, inverse, np.nan)
        known = np.isfinite(values) & (values > 0)
        if (valid := self.panels.validity(name, thumbnails)) is not None:
            known &= self._sampled(valid) != 0
        return np.where(known, values, np.nan)

    def cloud(self, name: str, thumbnails: Thumbnails, frame: int) -> Cloud:
        """One frame of a depth column, in the colours of its side's video or else of its own panel."""
        camera = self._camera_for(name)
        lens = at_frame(camera.intrinsics, frame)
        # A thumbnail's pixel is a copy of a stored one, and it is that one's centre that has this depth.
        stored_hw, size = self.panels.row[name].shape[1:], self.panels.size
        y, x = ((nearest(stored, side) + 0.5) * side / stored for stored, side in zip(stored_hw, size))
        down = ((y[self._rows] - lens[1, 2]) / lens[1, 1])[:, None]
        right = (x[self._pixels] - lens[0, 2] - lens[0, 1] * down) / lens[0, 0]
        rays = np.stack(np.broadcast_arrays(right, down, 1.0), -1).reshape(-1, 3)
        points = camera.to_world(rays * self.depth(name, thumbnails)[:, None], frame)
        return _finite(points, self._sampled(self.panels.colour(self.panels.video_of(camera.side) or name, thumbnails)))

    def still_cloud(self, name: str) -> Cloud:
        """A point map, in the colours of the first frame."""
        camera, points = self._camera_for(name), self.point_maps[name]
        if (video := self.panels.video_of(camera.side)) and not self.panels.row.get("start"):
            colours = self._sampled(self.panels.colour(video, {video: self.panels.thumbnails(video, [0])[0]}))
        else:
            palette = DEPTH.palette(points[:, 2])
            colours = palette.colour(points[:, 2], None)
        return _finite(camera.to_world(points, 0), colours)

    @cached_property
    def distance(self) -> float:
        """How far away things are, in the world's unit: the median depth or, without one, by the cameras' travel."""
        first = one_frame(self.panels.key_thumbnails, 0)
        depths = [*(self.depth(name, first) for name in self.depths), *(own[:, 2] for own in self.point_maps.values())]
        for z in depths:
            if len(known := z[np.isfinite(z) & (z > 0)]):
                return float(np.median(known))
        starts = [tracks[:, 0] for tracks in self.tracks_3d.values()]
        places = np.concatenate([camera.c2w[:, :3, 3] for camera in self.cameras] + starts)
        places = places[np.isfinite(places).all(-1)]
        return float(2 * np.ptp(places, axis=0).max() if len(places) else 0) or 1.0


def _finite(points: np.ndarray, colours: np.ndarray) -> Cloud:
    kept = np.flatnonzero(np.isfinite(points[:, 0] + points[:, 1] + points[:, 2]))
    return Cloud(points.take(kept, axis=0), colours.take(kept, axis=0))
