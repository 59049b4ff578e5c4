"""Where each column is in a recording's tree of entities, and the views that the viewer opens with."""

import numpy as np
import rerun as rr
import rerun.blueprint as blueprint

from datasets4d.kinds.colours import NOTHING
from datasets4d.kinds.maps import LABELS, MASK
from datasets4d.viz.recording.scene import Camera, Scene
from datasets4d.viz.subject import frame_rate

TIMELINE = "frame"
WORLD = "/world"


def _entity(parent: str, name: str) -> str:
    return f"{parent}/{rr.escape_entity_path_part(name)}"


def pose_entity(camera: Camera) -> str:
    """It moves with the camera."""
    return _entity(f"{WORLD}/cameras", camera.name)


def lens_entity(camera: Camera) -> str:
    """Its children are in the camera's pixels."""
    return f"{pose_entity(camera)}/image"


def path_entity(camera: Camera) -> str:
    """The line that the camera follows."""
    return _entity(f"{WORLD}/paths", camera.name)


def points_entity(column: str) -> str:
    """A column's points in the world."""
    return _entity(f"{WORLD}/points", column)


def _picture_space(scene: Scene, column: str) -> str:
    side = scene.panels.side(column)
    camera = scene.camera_of(side)
    return lens_entity(camera) if camera and scene.panels.meanings[column].aligned else _entity("/pictures", side)


def picture_entity(scene: Scene, column: str) -> str:
    """A map or 2D tracks: in its camera's pixels if it has a camera, and else outside the world."""
    return _entity(_picture_space(scene, column), column)


def is_segmentation(scene: Scene, column: str) -> bool:
    """Whether a map is laid over its video."""
    return scene.panels.meanings[column].kind in (MASK, LABELS)


def views(scene: Scene) -> blueprint.Blueprint:
    """The world, beside a view for each picture."""
    panels = scene.panels
    parts: list[blueprint.View | blueprint.Container] = [_world_view(scene)] if scene.cameras else []
    if pictures := [_picture_view(scene, name) for name in (*panels.maps, *panels.tracks)]:
        parts.append(blueprint.Grid(*pictures))
    return blueprint.Blueprint(
        blueprint.Horizontal(*parts),
        blueprint.TimePanel(state="collapsed", timeline=TIMELINE, fps=frame_rate(panels.row)),
        blueprint.BlueprintPanel(state="collapsed"),
        blueprint.SelectionPanel(state="collapsed"),
    )


def _picture_view(scene: Scene, column: str) -> blueprint.Spatial2DView:
    panels = scene.panels
    contents = [f"{picture_entity(scene, column)}/**"]
    video = panels.video_of(panels.side(column))
    if video and (column in panels.tracks or is_segmentation(scene, column)):
        contents.append(picture_entity(scene, video))
    note = panels.palettes[column].note if column in panels.palettes else ""
    return blueprint.Spatial2DView(
        name=f"{column} ({note})" if note else column,
        origin=_picture_space(scene, column),
        contents=contents,
        visual_bounds=blueprint.VisualBounds2D(x_range=[0, panels.size[1]], y_range=[0, panels.size[0]]),
    )


def _world_view(scene: Scene) -> blueprint.Spatial3DView:
    """It looks over the first camera's shoulder. Of the pictures, only each side's video is shown in its frustum."""
    panels = scene.panels
    pictures = [name for name in (*panels.maps, *panels.tracks) if name != panels.video_of(panels.side(name))]
    poses = np.concatenate([camera.c2w for camera in scene.cameras])
    c2w = next((pose for pose in poses if np.isfinite(pose).all()), np.eye(4))
    eye, target = np.array([[0.25, -0.3, -0.55], [0, 0, 0.7]]) * scene.distance @ c2w[:3, :3].T + c2w[:3, 3]
    covered = scene.point_maps if scene.depths else ()  # the first frame's cloud lies in the same place
    return blueprint.Spatial3DView(
        name="world",
        origin=WORLD,
        contents=[f"{WORLD}/**", *(f"- {picture_entity(scene, name)}/**" for name in pictures)],
        overrides={points_entity(name): blueprint.EntityBehavior(visible=False) for name in covered},
        background=NOTHING,
        line_grid=False,
        eye_controls=blueprint.EyeControls3D(position=eye, look_target=target, eye_up=-c2w[:3, 1]),
    )
