"""The renderer whose per-pixel work is tensors. Maps are flat, (H W, ...), until they leave the device."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from datasets4d.extract.render.cuda.device import Device, to_host
from datasets4d.extract.render.cuda.particles import carry
from datasets4d.extract.render.cuda.rasteriser import TensorRasteriser, corners, hit
from datasets4d.extract.render.formulas import (
    blend,
    camera_step,
    is_in_front,
    is_in_picture,
    is_on_surface,
    pixel_step,
)
from datasets4d.extract.render.motion import Motion
from datasets4d.extract.render.scene import Scene
from datasets4d.extract.render.surface import Backdrop, Hits, View
from datasets4d.formats.world.camera import Camera, project_point
from datasets4d.formats.world.mesh import Mesh


class Nvdiffrast:
    """A `scene.Rasteriser`, for static objects, and a `renderer.Renderer`, for every frame."""

    def __init__(self, device: torch.device) -> None:
        self.name = str(device)
        self.device, self.rasterise = Device(device), TensorRasteriser(device)

    def __call__(self, projected: np.ndarray, faces: np.ndarray, height: int, width: int) -> np.ndarray:
        with self.device.turn():
            seen = self.rasterise(self.device.put(projected), self.device.put(faces), height, width)
            return to_host(seen.int().view(height, width))

    def see(self, meshes: Mapping[int, Mesh], backdrop: Backdrop, camera: Camera) -> TensorSight:
        with self.device.turn():
            return TensorSight(self, meshes, backdrop, camera)


class TensorSight:
    """See `renderer.Sight`. `pixel`, `face`, `owner` and `weights` are those of `surface.Hits`."""

    def __init__(self, renderer: Nvdiffrast, meshes: Mapping[int, Mesh], backdrop: Backdrop, camera: Camera) -> None:
        self.device, self.backdrop, self.camera = renderer.device, backdrop, camera
        self.meshes = dict(sorted(meshes.items()))  # so that the later triangle winning a tie is the higher id
        self.vertices = self.join_vertices(list(self.meshes.values()))
        self.projected = self.project(self.vertices)
        self.faces, owners = self._join_faces()

        seen = renderer.rasterise(self.projected, self.faces, camera.height, camera.width)
        pixel = (seen >= 0).nonzero()[:, 0]
        face = seen[pixel]
        weights, z = hit(self.projected, self.faces[face], pixel, camera.width)
        self.z = self.flat(backdrop.depth).clone()
        won = is_in_front(z, owners[face], self.z[pixel], self.flat(backdrop.owner)[pixel]).nonzero()[:, 0]
        self.pixel, self.face, self.weights = pixel[won], face[won], weights[:, won]
        self.owner = owners[self.face]
        self.z[self.pixel] = z[won]

    def _join_faces(self) -> tuple[Tensor, Tensor]:
        """All the faces (T, 3) int32, and each one's object id (T,)."""
        faces, first_vertex = [torch.empty((0, 3), dtype=torch.int32, device=self.device.place)], 0
        owners = [faces[0].new_empty(0)]
        for id_, mesh in self.meshes.items():
            faces.append(self.device.put(mesh.faces) + first_vertex)
            owners.append(faces[0].new_full((len(mesh.faces),), id_))
            first_vertex += len(mesh.vertices)
        return torch.cat(faces), torch.cat(owners)

    def join_vertices(self, meshes: Sequence[Mesh]) -> Tensor:
        """(V, 3) float64."""
        none = torch.empty((0, 3), dtype=torch.float32, device=self.device.place)
        return torch.cat([none, *(self.device.put(mesh.vertices) for mesh in meshes)]).double()

    def project(self, points: Tensor) -> Tensor:
        """As `Camera.project`. It is no matrix product, which would have to start cuBLAS first."""
        return torch.stack(project_point(self.camera.projection, points.T), dim=1)

    def flat(self, image: np.ndarray) -> Tensor:
        return self.device.put(image).reshape(-1)

    def image(self, values: Tensor) -> np.ndarray:
        return to_host(values.view(self.camera.height, self.camera.width, *values.shape[1:]))

    def view(self) -> View:
        with self.device.turn():
            pixel, face = (to_host(indices).astype(np.uint32) for indices in (self.pixel, self.face))
            owner, weights = to_host(self.owner), to_host(self.weights.T)
        return View(self.backdrop, Hits(Scene(self.meshes, self.camera), pixel, face, owner, weights), self.depth())

    def depth(self) -> np.ndarray:
        with self.device.turn():
            return self.image(self.z)

    def objects(self) -> tuple[np.ndarray, np.ndarray]:
        with self.device.turn():
            ids = self.flat(self.backdrop.owner).clone()
            ids[self.pixel] = self.owner
            dynamic = torch.zeros_like(ids, dtype=torch.uint8)
            dynamic[self.pixel] = 1
            return self.image(ids), self.image(dynamic)

    def follow(self, motion: Motion, *, in_3d: bool) -> TensorStep:
        with self.device.turn():
            return TensorStep(self, motion)


class TensorStep:
    """See `renderer.Step`."""

    def __init__(self, sight: TensorSight, motion: Motion) -> None:
        self._sight = sight
        faces = sight.faces[sight.face]
        later = sight.project(sight.join_vertices([motion.meshes.get(*pair) for pair in sight.meshes.items()]))
        # Each hit's projected point on the two frames, (3, N).
        self._start = torch.stack(blend(corners(sight.projected, faces), sight.weights))
        self._end = torch.stack(blend(corners(later, faces), sight.weights))
        for id_ in sight.meshes.keys() - motion.meshes.keys():
            which = (sight.owner == id_).nonzero()[:, 0]
            if id_ in motion.particles and len(which):
                points = torch.stack(blend(corners(sight.vertices, faces[which]), sight.weights[:, which]), dim=1)
                moved = points + carry(points, *map(sight.device.put, motion.particles[id_]))
                self._end[:, which] = sight.project(moved).T
            else:
                self._end[:, which] = math.nan
        u, v, self._followed = pixel_step(self._start, self._end)
        self._steps = torch.stack([u, v], dim=1).where(self._followed[:, None], 0)
        self._valid = sight.flat(sight.backdrop.covered).clone()
        self._valid[sight.pixel] = self._followed

    def flow(self) -> tuple[np.ndarray, np.ndarray]:
        return self._flow_as(torch.float16)

    def exact_flow(self) -> tuple[np.ndarray, np.ndarray]:
        return self._flow_as(torch.float32)

    def _flow_as(self, dtype: torch.dtype) -> tuple[np.ndarray, np.ndarray]:
        sight = self._sight
        with sight.device.turn():
            flow = sight.z.new_zeros((len(sight.z), 2), dtype=dtype)
            flow[sight.pixel] = self._steps.float().to(dtype)
            return sight.image(flow), sight.image(self._valid)

    def scene_flow(self) -> np.ndarray:
        sight = self._sight
        with sight.device.turn():
            steps = camera_step(self._start, self._end, sight.camera.camera_from_projected)
            motion = sight.z.new_zeros((len(sight.z), 3))
            motion[sight.pixel] = torch.stack(steps, dim=1).float()
            return sight.image(motion.where(self._valid[:, None], math.nan))

    def occluded(self, other: TensorSight) -> np.ndarray:
        sight, camera = self._sight, self._sight.camera
        with sight.device.turn():
            seen = is_on_surface(sight.z.double(), other.z)  # a static point stays on its pixel
            z = self._end[2]
            x, y = (self._end[:2] / z).float()  # as tracks are stored
            inside = is_in_picture(x, y, z, camera.height, camera.width)
            landing = y.where(inside, 0).long() * camera.width + x.where(inside, 0).long()
            seen[sight.pixel] = inside & is_on_surface(z, other.z[landing])
            return sight.image(self._valid & ~seen)
