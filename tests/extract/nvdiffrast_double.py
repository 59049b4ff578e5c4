"""A stand-in for `nvdiffrast.torch` on CPU tensors, from its documented conventions.

Positions are OpenGL clip coordinates and are clipped to -w <= x, y, z <= w. Row 0 is at y = -1. Vertices snap to
1/16 px, z/w is kept in float32, and the later triangle wins a tie. The output is (u, v, z/w, triangle + 1), with zeros
on a miss; u and v, which the extractor must not depend on, are NaN here.
"""

import numba
import numpy as np
import torch

MOST_TRIANGLES = 1 << 24
calls = []  # the number of triangles in each


class RasterizeCudaContext:
    def __init__(self, device=None):
        self.device = device


def rasterize(glctx, pos, tri, resolution, ranges=None, grad_db=True):
    assert isinstance(glctx, RasterizeCudaContext)
    assert (pos.dtype, pos.dim(), pos.shape[-1], pos.is_contiguous()) == (torch.float32, 3, 4, True)
    assert (tri.dtype, tri.dim(), tri.shape[-1], tri.is_contiguous()) == (torch.int32, 2, 3, True)
    assert pos.numel() > 0
    assert 0 < len(tri) <= MOST_TRIANGLES
    calls.append(len(tri))
    out = np.zeros((len(pos), *resolution, 4), np.float32)
    for image, positions in zip(out, pos.numpy()):
        _draw(positions.astype(np.float64), tri.numpy(), image)
    return torch.from_numpy(out), torch.zeros(out.shape)


@numba.njit(cache=True)
def _clip(polygon, axis, sign):
    kept, count = np.empty((len(polygon) + 1, 4)), 0
    for index in range(len(polygon)):
        a, b = polygon[index], polygon[(index + 1) % len(polygon)]
        inside_a, inside_b = a[3] + sign * a[axis], b[3] + sign * b[axis]
        for share, keep in ((0.0, inside_a >= 0), (inside_a / (inside_a - inside_b or 1.0), inside_a * inside_b < 0)):
            if keep and count < len(kept):
                for part in range(4):
                    kept[count, part] = a[part] + share * (b[part] - a[part])
                count += 1
    return kept[:count]


@numba.njit(cache=True)
def _snap(vertex, height, width):
    x, y, z = vertex[0] / vertex[3], vertex[1] / vertex[3], vertex[2] / vertex[3]
    return np.rint((x + 1) * width * 8) / 16, np.rint((y + 1) * height * 8) / 16, np.float32(z)


@numba.njit(cache=True)
def _draw(positions, faces, image):
    height, width, _ = image.shape
    for face in range(len(faces)):
        polygon = positions[faces[face]]
        for plane in range(6):
            polygon = _clip(polygon, plane // 2, plane % 2 * 2 - 1)
        for fan in range(1, len(polygon) - 1):
            ax, ay, az = _snap(polygon[0], height, width)
            bx, by, bz = _snap(polygon[fan], height, width)
            cx, cy, cz = _snap(polygon[fan + 1], height, width)
            area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
            if area == 0:
                continue
            for row in range(max(0, int(min(ay, by, cy))), min(height, int(max(ay, by, cy)) + 1)):
                for column in range(max(0, int(min(ax, bx, cx))), min(width, int(max(ax, bx, cx)) + 1)):
                    x, y = column + 0.5 + 1e-5, row + 0.5 + 1e-8  # a fill rule: an edge belongs to one side
                    u = ((bx - x) * (cy - y) - (by - y) * (cx - x)) / area
                    v = ((cx - x) * (ay - y) - (cy - y) * (ax - x)) / area
                    z, pixel = np.float32(u * az + v * bz + (1 - u - v) * cz), image[row, column]
                    if min(u, v, 1 - u - v) >= 0 and (pixel[3] == 0 or z <= pixel[2]):
                        pixel[0], pixel[1], pixel[2], pixel[3] = np.nan, np.nan, z, face + 1
