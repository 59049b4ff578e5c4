"""A world's fixed camera.

Geometry is handled as *projected* points (x z, y z, z): pixel coordinates times camera depth. They are affine in the
world position, so they interpolate across a triangle, and they stay meaningful behind the camera.
Pixel (column, row) has its centre at (column + 0.5, row + 0.5).
"""

import numpy as np

from datasets4d.io.files import File, read_json
from datasets4d.runtime.errors import DataError, as_data_error
from datasets4d.runtime.formula import Triple, formula
from datasets4d.runtime.jit import kernel

NEAR = 1e-3  # metres
ORTHONORMAL_TOLERANCE = 1e-4

Point = tuple[float, float, float]


class Camera:
    """`intrinsics` is (3, 3) in pixels and `c2w` (4, 4), with x right, y down and z forward."""

    def __init__(self, intrinsics: np.ndarray, c2w: np.ndarray, height: int, width: int) -> None:
        self.intrinsics, self.c2w, self.height, self.width = intrinsics, c2w, height, width
        # Matrices by columns, which a kernel keeps in registers.
        self.projection = _columns(intrinsics @ np.linalg.inv(c2w)[:3])
        self.camera_from_projected = _columns(np.linalg.inv(intrinsics))

    def project(self, points: np.ndarray) -> np.ndarray:
        """World points (N, 3) as projected points (N, 3) float64."""
        projected = np.empty(points.shape)
        _project(self.projection, points, projected.reshape(-1))
        return projected


def read_matrices(source: File) -> tuple[np.ndarray, np.ndarray]:
    """The intrinsics (3, 3) and the camera-to-world matrix (4, 4) in a `camera.json`."""
    file, entries = source.name, read_json(source)
    intrinsics, extrinsic = _matrix(file, entries, "intrinsics", 3), _matrix(file, entries, "extrinsic", 4)
    rotation = extrinsic[:3, :3]
    if (error := np.abs(rotation.T @ rotation - np.eye(3)).max()) > ORTHONORMAL_TOLERANCE:
        raise DataError(f"{file}: the rotation is off orthonormal by {error:.3g}, over {ORTHONORMAL_TOLERANCE:g}")
    if np.linalg.det(rotation) < 0:
        raise DataError(f"{file}: the rotation is mirrored; the axes must be x right, y down, z forward")
    if np.linalg.det(intrinsics) == 0:
        raise DataError(f"{file}: `intrinsics` is singular")
    return intrinsics, extrinsic


def _matrix(file: object, entries: object, key: str, size: int) -> np.ndarray:
    if not isinstance(entries, dict) or key not in entries:
        raise DataError(f"{file}: `{key}` is missing")
    with as_data_error(file, f"`{key}` is not a {size}x{size} matrix of numbers", ValueError, TypeError, OverflowError):
        matrix = np.array(entries[key], np.float64)
    if matrix.shape != (size, size):
        raise DataError(f"{file}: `{key}` has shape {matrix.shape}, expected ({size}, {size})")
    if not np.isfinite(matrix).all():
        raise DataError(f"{file}: `{key}` has a value that is not a finite number")
    last_row = np.eye(size)[-1]
    if np.abs(matrix[-1] - last_row).max() > ORTHONORMAL_TOLERANCE:
        raise DataError(f"{file}: `{key}` ends in the row {matrix[-1].tolist()}, expected {last_row.tolist()}")
    matrix[-1] = last_row
    return matrix


@kernel
def point_at(points: np.ndarray, index: int) -> Point:
    """A row of an (N, 3) array. Flat indexing spares the hot loops a row length and a test for negative indices."""
    flat, first = points.flat, 3 * np.int64(index)
    return np.float64(flat[first]), np.float64(flat[first + 1]), np.float64(flat[first + 2])


@formula
def project_point(columns: tuple[Point, ...], point: Triple) -> Triple:
    """A world point as a projected one. `columns` is a camera's `projection`."""
    # Not a BLAS product, whose rounding depends on its thread count and on a point's place in the array.
    a, b, c, d = columns
    x, y, z = point
    return (
        a[0] * x + b[0] * y + c[0] * z + d[0],
        a[1] * x + b[1] * y + c[1] * z + d[1],
        a[2] * x + b[2] * y + c[2] * z + d[2],
    )


@kernel
def _project(columns: tuple[Point, ...], points: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(points)):
        out[3 * index], out[3 * index + 1], out[3 * index + 2] = project_point(columns, point_at(points, index))


def _columns(matrix: np.ndarray) -> tuple[Point, ...]:
    return tuple(map(tuple, matrix.T.tolist()))
