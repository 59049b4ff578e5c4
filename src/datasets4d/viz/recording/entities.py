"""A scene as Rerun's archetypes: what never changes, and what each frame has."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import rerun as rr
from PIL import Image

from datasets4d.kinds.colours import label_colours
from datasets4d.kinds.drawing import TRAIL, camera_colours, spread, track_colours
from datasets4d.kinds.maps import MASK
from datasets4d.viz.panels import Thumbnails
from datasets4d.viz.recording import layout
from datasets4d.viz.recording.scene import Scene, at_frame

MOST_TRACKS, MOST_TRAILS = 2048, 256
FRUSTUM = 0.2  # its depth, as a share of the scene's distance
_MASK_COLOUR = (255, 70, 160)

Static = Iterator[tuple[str, Any]]  # entities, each with an archetype
Changes = Iterator[tuple[str, rr.ComponentColumnList]]  # entities, each with one row of components


def _packed(colours: np.ndarray) -> np.ndarray:
    """(N, 3) uint8 as Rerun's (N,) 0xRRGGBBAA."""
    red, green, blue = colours.T.astype(np.uint32)
    return red << 24 | green << 16 | blue << 8 | 255


def _on_screen(radius: float) -> Any:
    """A radius that does not depend on the world's unit."""
    return rr.Radius.ui_points(radius)


def _jpeg(pixels: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=85)
    return file.getvalue()


def _points(archetype: Any, positions: np.ndarray, colours: np.ndarray) -> rr.ComponentColumnList:
    """One row, of (N, 2 or 3) positions and (N, 3) colours."""
    return archetype.columns(positions=positions[None], colors=_packed(colours)[None]).partition([len(positions)])


@dataclass
class _Tracks:
    """Points with trails, in a picture or in the world."""

    entity: str
    positions: np.ndarray  # (Q, T, 2 or 3) float32
    shown: np.ndarray  # (Q, T) bool
    colours: np.ndarray  # (Q, 3) uint8

    @classmethod
    def of(cls, entity: str, positions: np.ndarray, visible: np.ndarray, colours: np.ndarray) -> _Tracks:
        chosen = spread(len(positions), MOST_TRACKS)
        positions = positions[chosen].astype(np.float32)
        return cls(entity, positions, visible[chosen] & np.isfinite(positions).all(-1), colours[chosen])

    @property
    def _archetypes(self) -> tuple[Any, Any]:
        return (rr.Points2D, rr.LineStrips2D) if self.positions.shape[-1] == 2 else (rr.Points3D, rr.LineStrips3D)

    def static(self) -> Static:
        points, lines = self._archetypes
        yield self.entity, points.from_fields(radii=_on_screen(1.5))
        yield f"{self.entity}/trails", lines.from_fields(radii=_on_screen(0.5))

    def at(self, frame: int) -> Changes:
        points, lines = self._archetypes
        frame = min(frame, self.positions.shape[1] - 1)
        shown = self.shown[:, frame]
        yield self.entity, _points(points, self.positions[shown, frame], self.colours[shown])
        chosen = spread(len(shown), MOST_TRAILS)
        trails = self.positions[chosen, max(0, frame - TRAIL) : frame + 1]
        whole = shown[chosen] & np.isfinite(trails).all((1, 2))
        columns = lines.columns(strips=trails[whole], colors=_packed(self.colours[chosen[whole]]))
        yield f"{self.entity}/trails", columns.partition([whole.sum()])


class Entities:
    """All that a recording has of a scene."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.panels = scene, scene.panels
        self._tracks = [
            _Tracks.of(layout.picture_entity(scene, name), tracks, visible, track_colours(tracks, self.panels.size))
            for name, (tracks, visible) in self.panels.tracks.items()
        ]
        self._tracks += [self._in_world(name, tracks) for name, tracks in scene.tracks_3d.items()]

    def _in_world(self, name: str, tracks: np.ndarray) -> _Tracks:
        """Hidden points are drawn too. Each has the colour of its 2D track, which is by where it starts."""
        colours = track_colours(self.scene.first_pixels(name)[:, None], self.panels.size)
        return _Tracks.of(layout.points_entity(name), tracks, np.ones(tracks.shape[:2], bool), colours)

    def static(self) -> Static:
        """Camera paths, point maps, and how everything is drawn."""
        scene = self.scene
        colours = camera_colours(camera.name for camera in scene.cameras)
        for camera in scene.cameras:
            colour, places = colours[camera.name], camera.c2w[:, :3, 3]
            frustum = rr.Pinhole.from_fields(color=colour, image_plane_distance=FRUSTUM * scene.distance)
            yield layout.lens_entity(camera), frustum
            line = places[np.isfinite(places).all(-1)]
            yield layout.path_entity(camera), rr.LineStrips3D(line[None], colors=colour, radii=_on_screen(1.5))
        for name in scene.depths:
            yield layout.points_entity(name), rr.Points3D.from_fields(radii=_on_screen(1.5))
        for name in scene.point_maps:
            cloud = scene.still_cloud(name)
            points = rr.Points3D(cloud.points, colors=_packed(cloud.colours), radii=_on_screen(1.5))
            yield layout.points_entity(name), points
        for name in self.panels.maps:
            entity = layout.picture_entity(scene, name)
            if layout.is_segmentation(scene, name):
                yield entity, rr.SegmentationImage.from_fields(format=self._format(name), opacity=0.55)
                yield entity, rr.AnnotationContext([(0, "", (0, 0, 0, 0)), *self._classes(name)])
            else:
                yield entity, rr.EncodedImage.from_fields(media_type="image/jpeg", opacity=1.0)
        for tracks in self._tracks:
            yield from tracks.static()

    def _is_mask(self, name: str) -> bool:
        return self.panels.meanings[name].kind is MASK

    def _format(self, name: str) -> rr.components.ImageFormat:
        _, height, width = self.panels.key_thumbnails[name].shape
        return rr.components.ImageFormat(width, height, channel_datatype="U8" if self._is_mask(name) else "U16")

    def _classes(self, name: str) -> list[tuple[int, str, Any]]:
        """The id, label and colour of each class on the keyframes. The viewer colours any other by itself."""
        if self._is_mask(name):
            return [(1, name, _MASK_COLOUR)]
        ids = np.setdiff1d(self.panels.key_thumbnails[name].astype(np.uint16), [0])
        return [(number, str(number), colour) for number, colour in zip(ids.tolist(), label_colours(ids).tolist())]

    def at(self, frame: int, thumbnails: Thumbnails) -> Changes:
        """One frame, given its thumbnails."""
        scene, (height, width) = self.scene, self.panels.size
        for camera in scene.cameras:
            c2w, lens = at_frame(camera.c2w, frame)[None], at_frame(camera.intrinsics, frame)[None]
            if np.isfinite(c2w).all() and np.isfinite(lens).all():  # a camera that is lost stays where it was
                yield (
                    layout.pose_entity(camera),
                    rr.Transform3D.columns(translation=c2w[:, :3, 3], mat3x3=c2w[:, :3, :3]),
                )
                yield (
                    layout.lens_entity(camera),
                    rr.Pinhole.columns(image_from_camera=lens, resolution=[(width, height)]),
                )
        for name in self.panels.maps:
            yield layout.picture_entity(scene, name), self._picture(name, thumbnails)
        for name in scene.depths:
            cloud = scene.cloud(name, thumbnails, frame)
            yield layout.points_entity(name), _points(rr.Points3D, cloud.points, cloud.colours)
        for tracks in self._tracks:
            yield from tracks.at(frame)

    def _picture(self, name: str, thumbnails: Thumbnails) -> rr.ComponentColumnList:
        if not layout.is_segmentation(self.scene, name):
            return rr.EncodedImage.columns(blob=[_jpeg(self.panels.colour(name, thumbnails))])
        ids = thumbnails[name] != 0 if self._is_mask(name) else thumbnails[name].astype(np.uint16)
        return rr.SegmentationImage.columns(buffer=ids.view(np.uint8).reshape(1, -1))
