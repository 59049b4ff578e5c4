"""The CUDA rasteriser: nvdiffrast."""

import threading
from typing import Any

import numpy as np

from datasets4d.extract.render.scene import blend, corners, edge_lines, outside_view
from datasets4d.extract.render.surface import weights_at
from datasets4d.formats.world.camera import NEAR
from datasets4d.runtime.jit import kernel

# nvdiffrast holds 2^24 triangles after clipping, and clipping can make eight records of one.
BATCH = 1 << 21


class Nvdiffrast:
    def __init__(self, device: Any) -> None:
        """`device` is the `torch.device` to rasterise on."""
        import nvdiffrast.torch

        self.name = str(device)
        self._device, self._library = device, nvdiffrast.torch
        self._context = self._library.RasterizeCudaContext(device=device)
        self._lock = threading.Lock()  # a context has one set of buffers

    def __call__(self, projected: np.ndarray, faces: np.ndarray, height: int, width: int) -> np.ndarray:
        seen = np.full((height, width), -1, np.int32)
        for first in range(0, len(faces), BATCH):
            batch = faces[first : first + BATCH]
            # A fixed-point depth buffer resolves in proportion to its near plane, so that goes as far out as it can.
            near = max(NEAR, 0.9 * _least_depth(projected, batch, height, width))
            if np.isfinite(near):
                found = self._rasterise(clip_positions(projected, near, height, width), batch, height, width)
                _merge(found, first, projected, faces, seen)
        return seen

    def _rasterise(self, positions: np.ndarray, faces: np.ndarray, height: int, width: int) -> np.ndarray:
        import torch

        with self._lock:
            pos, tri = (torch.from_numpy(array).to(self._device) for array in (positions[None], faces.view(np.int32)))
            output, _ = self._library.rasterize(self._context, pos, tri, resolution=(height, width), grad_db=False)
            return (output[0, :, :, 3].to(torch.int32) - 1).contiguous().cpu().numpy()


def clip_positions(projected: np.ndarray, near: float, height: int, width: int) -> np.ndarray:
    """OpenGL clip positions (V, 4) float32 with no far plane. Row 0 is at y = -1, so nvdiffrast's rows need no flip."""
    x, y, z = projected.T
    return np.stack([2 * x / width - z, 2 * y / height - z, z - 2 * near, z], axis=1).astype(np.float32)


@kernel
def _least_depth(projected: np.ndarray, faces: np.ndarray, height: int, width: int) -> float:
    """A depth that nothing in view is nearer than; inf when nothing is in view."""
    least = np.inf
    for face in range(len(faces)):
        triangle = corners(projected, faces, face)
        nearest_corner = min(triangle[0][2], triangle[1][2], triangle[2][2])
        if nearest_corner >= least or outside_view(triangle, NEAR, height, width):
            continue
        # A floor passes behind the camera, yet is far away wherever it is seen. The inverse depth of its plane is
        # linear in the pixel, so it peaks at a corner of the image.
        (a, b, c), volume = edge_lines(triangle)
        if volume == 0:
            continue
        dx, dy, origin = (a[0] + b[0] + c[0]) / volume, (a[1] + b[1] + c[1]) / volume, (a[2] + b[2] + c[2]) / volume
        peak = origin + max(dx * width, 0.0) + max(dy * height, 0.0)
        if peak > 0:
            least = min(least, max(nearest_corner, 1 / peak))
    return least


@kernel
def _merge(found: np.ndarray, first: int, projected: np.ndarray, faces: np.ndarray, seen: np.ndarray) -> None:
    """Take a batch's triangles, numbered from `first`, where nothing nearer has been seen."""
    for row in range(seen.shape[0]):
        for column in range(seen.shape[1]):
            if not 0 <= found[row, column] < len(faces) - first:
                continue
            new, old, x, y = first + found[row, column], seen[row, column], column + 0.5, row + 0.5
            if old < 0 or _depth(projected, faces, new, x, y) <= _depth(projected, faces, old, x, y):
                seen[row, column] = new


@kernel
def _depth(projected: np.ndarray, faces: np.ndarray, face: int, x: float, y: float) -> np.float32:
    triangle = corners(projected, faces, face)
    return np.float32(blend(triangle, weights_at(triangle, x, y))[2])
