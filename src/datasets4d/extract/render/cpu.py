"""The renderer whose per-pixel work is numba kernels."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from datasets4d.extract.render.flow import CpuStep
from datasets4d.extract.render.motion import Motion
from datasets4d.extract.render.scene import Rasteriser, Scene
from datasets4d.extract.render.surface import Backdrop, View, see
from datasets4d.formats.world.camera import Camera
from datasets4d.formats.world.mesh import Mesh


@dataclass(frozen=True)
class CpuRenderer:
    """See `renderer.Renderer`."""

    rasteriser: Rasteriser

    def see(self, meshes: Mapping[int, Mesh], backdrop: Backdrop, camera: Camera) -> CpuSight:
        return CpuSight(see(Scene(meshes, camera), backdrop, self.rasteriser), camera)


class CpuSight:
    """See `renderer.Sight`."""

    def __init__(self, view: View, camera: Camera) -> None:
        self._view, self._camera = view, camera

    def view(self) -> View:
        return self._view

    def depth(self) -> np.ndarray:
        return self._view.depth

    def objects(self) -> tuple[np.ndarray, np.ndarray]:
        hits, ids = self._view.hits, self._view.backdrop.owner.copy()
        ids.ravel()[hits.pixel] = hits.owner
        return ids, self._view.dynamic_mask().view(np.uint8)

    def follow(self, motion: Motion, *, in_3d: bool) -> CpuStep:
        return CpuStep(self._view, motion, self._camera, in_3d=in_3d)
