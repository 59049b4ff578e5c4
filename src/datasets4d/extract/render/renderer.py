"""What a device must do for one frame. `cpu` and `cuda` each have a renderer."""

from collections.abc import Mapping
from typing import Protocol, Self, runtime_checkable

import numpy as np

from datasets4d.extract.render.motion import Motion
from datasets4d.extract.render.surface import Backdrop, View
from datasets4d.formats.world.camera import Camera
from datasets4d.formats.world.mesh import Mesh


class Step[Seen](Protocol):
    """Where the points that one frame sees are on another frame."""

    def flow(self) -> tuple[np.ndarray, np.ndarray]:
        """Flow (H, W, 2) float16 in pixels, and where it is valid (H, W) bool."""

    def exact_flow(self) -> tuple[np.ndarray, np.ndarray]:
        """The same, with the flow in float32."""

    def scene_flow(self) -> np.ndarray:
        """(H, W, 3) float32, in metres in the camera's axes; NaN where the flow is invalid."""

    def occluded(self, other: Seen) -> np.ndarray:
        """(H, W) bool: the flow is valid, and the other frame does not see the point."""


class Sight(Protocol):
    """What each pixel of one frame sees. Its arrays stay on the device until they are asked for."""

    def view(self) -> View:
        """The visible points in the host's memory, from which tracks start."""

    def depth(self) -> np.ndarray:
        """(H, W) float32, camera z in metres; inf on a miss."""

    def objects(self) -> tuple[np.ndarray, np.ndarray]:
        """The object ids (H, W) int32, 0 on a miss, and (H, W) uint8 with 1 on dynamic objects."""

    def follow(self, motion: Motion, *, in_3d: bool) -> Step[Self]:
        """The step to another frame. Its exact flow, scene flow and occlusion need `in_3d`."""


@runtime_checkable
class Renderer(Protocol):
    """It may be called from several threads at once."""

    def see(self, meshes: Mapping[int, Mesh], backdrop: Backdrop, camera: Camera) -> Sight:
        """A frame's dynamic objects, by id, in front of its static ones."""
