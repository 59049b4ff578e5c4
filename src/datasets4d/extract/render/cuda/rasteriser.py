"""Which triangle each pixel sees, from nvdiffrast."""

import math

import torch
from torch import Tensor

from datasets4d.extract.render.formulas import blend, edge_lines, outside_view, weights_at
from datasets4d.formats.world.camera import NEAR

# nvdiffrast holds 2^24 triangles after clipping, and clipping can make eight records of one.
BATCH = 1 << 21
_SHALLOW = 8  # a ratio of depths within which a near plane at the nearest vertex costs at most three bits


class TensorRasteriser:
    """A context has one set of buffers, so only one thread may use it at a time."""

    def __init__(self, device: torch.device) -> None:
        import nvdiffrast.torch

        self._library = nvdiffrast.torch
        self._context = self._library.RasterizeCudaContext(device=device)

    def __call__(self, projected: Tensor, faces: Tensor, height: int, width: int) -> Tensor:
        """The nearest of `faces` (T, 3) int32 at each pixel, as (H W,) int64 in row order with -1 on a miss."""
        seen = torch.full((height * width,), -1, device=projected.device)
        for first in range(0, len(faces), BATCH):
            batch = faces[first : first + BATCH]
            # A fixed-point depth buffer resolves in proportion to its near plane, so that goes as far out as it can.
            near = max(NEAR, 0.9 * _least_depth(projected, batch, height, width))
            if math.isinf(near):
                continue
            positions = clip_positions(projected, near, height, width)[None]
            output, _ = self._library.rasterize(
                self._context, positions, batch, resolution=(height, width), grad_db=False
            )
            found = output[0, :, :, 3].reshape(-1).long() - 1
            seen = _merge(seen, found, first, projected, faces, width) if first else found
        return seen


def corners(points: Tensor, faces: Tensor) -> Tensor:
    """The triangles of `faces` (T, 3) as (corner, axis, T), which is how `formulas` takes them."""
    return points[faces].permute(1, 2, 0)


def hit(projected: Tensor, faces: Tensor, pixel: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """The barycentrics (3, N) float64 and the depth (N,) float32 of one face (N, 3) at each flat pixel index (N,)."""
    triangles = corners(projected, faces)
    weights = weights_at(triangles, (pixel % width).double() + 0.5, (pixel // width).double() + 0.5)
    return torch.stack(weights), blend(triangles, weights)[2].float()


def clip_positions(projected: Tensor, near: float, height: int, width: int) -> Tensor:
    """OpenGL clip positions (V, 4) float32 with no far plane. Row 0 is at y = -1, so nvdiffrast's rows need no flip."""
    x, y, z = projected.T
    return torch.stack([2 * x / width - z, 2 * y / height - z, z - 2 * near, z], dim=1).float()


def _least_depth(projected: Tensor, faces: Tensor, height: int, width: int) -> float:
    """A depth that nothing in view is nearer than. It may be inf when nothing is in view."""
    nearest, farthest = torch.stack(projected[:, 2].aminmax()).tolist()
    if 0 < farthest <= _SHALLOW * nearest:  # as moving objects usually are: this spares a third of a frame's operations
        return nearest
    triangles = corners(projected, faces)
    # A floor passes behind the camera, yet is far away wherever it is seen. The inverse depth of its plane is
    # linear in the pixel, so it peaks at a corner of the image.
    lines, volume = edge_lines(triangles)
    dx, dy, origin = ((a + b + c) / volume for a, b, c in zip(*lines))
    peak = origin + (dx * width).clamp(min=0) + (dy * height).clamp(min=0)
    in_view = ~outside_view(triangles, height, width) & (volume != 0) & (peak > 0)
    least = torch.maximum(triangles[:, 2].amin(0), 1 / peak)
    return float(least.where(in_view, math.inf).min())


def _merge(seen: Tensor, found: Tensor, first: int, projected: Tensor, faces: Tensor, width: int) -> Tensor:
    """Take a batch's triangles, numbered from `first`, where nothing nearer has been seen."""
    pixel = (found >= 0).nonzero()[:, 0]
    new, old = found[pixel] + first, seen[pixel]
    _, new_z = hit(projected, faces[new], pixel, width)
    _, old_z = hit(projected, faces[old.clamp(min=0)], pixel, width)
    seen[pixel] = new.where((old < 0) | (new_z <= old_z), old)
    return seen
