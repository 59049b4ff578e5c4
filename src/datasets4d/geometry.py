"""Cameras and points, on NumPy arrays and on torch tensors on any device.

Cameras are pinhole, with x right, y down and z forward. Pixel (i, j) has its centre at (x, y) = (j + 0.5, i + 0.5). A
result is a tensor if any argument is one. It is float64 if the first argument is, and else float32.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from datasets4d.runtime.array_library import Array, ArrayLibrary

__all__ = ["plucker", "project", "relative_poses", "unproject", "warp"]


@np.errstate(invalid="ignore", over="ignore")
def unproject(depth: Array, intrinsics: Array, c2w: Array | None = None) -> Array:
    """Give the 3D point at the centre of each pixel.

    Args:
        depth: Camera z, (..., H, W).
        intrinsics: Pinhole matrices, (..., 3, 3).
        c2w: Camera to world, (..., 4, 4). Without it the points are in the camera's axes.

    Returns:
        (..., H, W, 3). A point is not finite where its depth is not.

    Example:
        >>> datasets4d.geometry.unproject(np.full((1, 2), 4.0), [[2, 0, 1], [0, 2, 0.5], [0, 0, 1]]).tolist()
        [[[-1.0, 0.0, 4.0], [1.0, 0.0, 4.0]]]
    """
    library = ArrayLibrary(depth, intrinsics, c2w)
    depth = library.floats(depth)
    rays = _rays(library, _matrices(library, intrinsics, 3, "intrinsics"), depth.shape[-2:])
    points = [ray * depth for ray in rays]
    if c2w is not None:
        points = _moved(_matrices(library, c2w, 4, "c2w")[..., None, None, :, :], points)
    return library.stack(points)


@np.errstate(invalid="ignore", divide="ignore", over="ignore")
def project(points: Array, intrinsics: Array, c2w: Array | None = None) -> Array:
    """Give the pixel position of each point.

    Args:
        points: (..., 3). Their first axes are the cameras': (T, H, W, 3) or (T, N, 3) for T cameras.
        intrinsics: Pinhole matrices, (3, 3) or (T, 3, 3) and so on.
        c2w: Camera to world, (4, 4) or (T, 4, 4) and so on. Without it the points are in the camera's axes.

    Returns:
        (..., 2) as (x, y), and NaN for a point that is not in front of its camera.

    Example:
        >>> datasets4d.geometry.project([1.0, 0, 4], [[2, 0, 1], [0, 2, 0.5], [0, 0, 1]]).tolist()
        [1.5, 0.5]
    """
    library = ArrayLibrary(points, intrinsics, c2w)
    x, y, _ = _projected(library, library.floats(points), intrinsics, c2w)
    return library.stack([x, y])


def plucker(intrinsics: Array, c2w: Array, size: Sequence[int]) -> Array:
    """Give the Plücker coordinates of the ray through the centre of each pixel.

    Args:
        intrinsics: Pinhole matrices, (..., 3, 3).
        c2w: Camera to world, (..., 4, 4).
        size: The picture's (H, W).

    Returns:
        (..., H, W, 6): the moment o x d, and then the unit direction d, where o is the camera's position.

    Example:
        >>> datasets4d.geometry.plucker(np.eye(3), np.eye(4), (4, 6)).shape
        (4, 6, 6)
    """
    library = ArrayLibrary(intrinsics, c2w)
    c2w = _matrices(library, c2w, 4, "c2w")[..., None, None, :, :]
    rays = _moved(c2w, _rays(library, _matrices(library, intrinsics, 3, "intrinsics"), size), translate=False)
    length = sum(ray**2 for ray in rays) ** 0.5
    dx, dy, dz = (ray / length for ray in rays)
    ox, oy, oz = (c2w[..., axis, 3] for axis in range(3))
    return library.stack([oy * dz - oz * dy, oz * dx - ox * dz, ox * dy - oy * dx, dx, dy, dz])


def relative_poses(c2w: Array, reference: Array | None = None, *, normalize: bool | Array = False) -> Array:
    """Give poses in the axes of a reference camera.

    Args:
        c2w: Camera to world, (..., T, 4, 4).
        reference: The pose that becomes the identity, (..., 4, 4). The default is the first of `c2w`. Give a source and
            its target the same one, so that they share an origin.
        normalize: Scale the world so that the farthest camera is at a distance of 1 from the reference. In place of
            True, the (..., N, 4, 4) poses among which that is looked for, so that two paths share a scale. Cameras
            that do not move are not scaled.

    Returns:
        (..., T, 4, 4).

    Example:
        >>> path = datasets4d.camera_path("push_in", 5)
        >>> datasets4d.geometry.relative_poses(path, normalize=True)[:, 2, 3].round(2).tolist()
        [0.0, 0.25, 0.5, 0.75, 1.0]
    """
    library = ArrayLibrary(c2w, reference, None if isinstance(normalize, bool) else normalize)
    c2w = _matrices(library, c2w, 4, "c2w")
    reference = c2w[..., 0, :, :] if reference is None else _matrices(library, reference, 4, "reference")
    if c2w.ndim < 3 or reference.ndim > c2w.ndim - 1:
        raise ValueError(
            f"c2w must be (..., T, 4, 4) and reference one pose for each path, not {tuple(reference.shape)}"
        )
    reference = reference[..., None, :, :]
    poses = (library.inverse(reference)[..., :, :, None] * c2w[..., None, :, :]).sum(-2)
    if normalize is False:
        return poses
    others = c2w if normalize is True else _matrices(library, normalize, 4, "normalize")
    origin = reference[..., :3, 3]
    farthest = library.largest(((others[..., :3, 3] - origin) ** 2).sum(-1)) ** 0.5
    is_still = farthest <= 1e-6 * library.largest(abs(origin).sum(-1))  # within the rounding of its position
    scale = library.where(is_still, 1.0, farthest)[..., None, None, None]
    is_translation = library.floats(np.outer([1, 1, 1, 0], [0, 0, 0, 1])) > 0
    return library.where(is_translation, poses / scale, poses)


@np.errstate(invalid="ignore", divide="ignore", over="ignore")
def warp(
    video: Array,
    depth: Array,
    intrinsics: Array,
    c2w: Array,
    target_c2w: Array,
    target_intrinsics: Array | None = None,
) -> tuple[Array, Array]:
    """Render a video from other cameras, through its depth. Each pixel lands on one pixel, where the nearest wins.

    Args:
        video: (..., H, W, C), of any dtype.
        depth: Its camera z, (..., H, W). Pixels where that is not finite and positive are left out.
        intrinsics: Its pinhole matrices, (..., 3, 3).
        c2w: Its camera to world, (..., 4, 4).
        target_c2w: The other cameras, (..., 4, 4).
        target_intrinsics: Theirs, for pictures of the same size. The default is the video's.

    Returns:
        The rendered video, which is zero where nothing lands, and the bool (..., H, W) of where something does.

    Example:
        >>> video, lens = np.uint8([[[1], [2], [3]]]), [[1, 0, 1.5], [0, 1, 0.5], [0, 0, 1]]
        >>> moved = np.eye(4) + np.eye(4, k=3)
        >>> datasets4d.geometry.warp(video, np.ones((1, 3)), lens, np.eye(4), moved)[0].tolist()
        [[[2], [3], [0]]]
    """
    library = ArrayLibrary(depth, video, intrinsics, c2w, target_c2w, target_intrinsics)
    video, depth = library.array(video), library.floats(depth)
    if tuple(video.shape[:-1]) != tuple(depth.shape):
        raise ValueError(f"video must be (..., H, W, C) for depth of {tuple(depth.shape)}, not {tuple(video.shape)}")
    *_, height, width = depth.shape
    # Between the two cameras, which keeps float32 exact far from the world's origin.
    source = _matrices(library, c2w, 4, "c2w")
    target_from_source = (
        library.inverse(_matrices(library, target_c2w, 4, "target_c2w"))[..., None] * source[..., None, :, :]
    ).sum(-2)
    points = unproject(depth, intrinsics, target_from_source)
    lens = _matrices(library, intrinsics if target_intrinsics is None else target_intrinsics, 3, "target_intrinsics")
    lens = library.broadcast(lens, (*depth.shape[:-2], 3, 3))
    x, y, z = (own.reshape(-1) for own in _projected(library, points, lens, None))

    count = math.prod(depth.shape)
    lands = (depth.reshape(-1) > 0) & (z < math.inf) & (x >= 0) & (x < width) & (y >= 0) & (y < height)
    sources, z = library.arange(count)[lands], z[lands]
    frame_starts = sources - sources % (height * width)
    targets = frame_starts + library.integers(y[lands]) * width + library.integers(x[lands])
    is_nearest = z == library.least_at(targets, z, count, math.inf)[targets]
    winners = library.least_at(targets[is_nearest], sources[is_nearest], count, count)  # the first of equals
    is_covered = winners < count
    rendered = video.reshape(count, -1)[library.where(is_covered, winners, 0)]
    rendered[~is_covered] = 0
    return rendered.reshape(video.shape), is_covered.reshape(depth.shape)


def _matrices(library: ArrayLibrary, values: Array, side: int, name: str) -> Array:
    matrices = library.floats(values)
    if tuple(matrices.shape[-2:]) != (side, side):
        raise ValueError(f"{name} must have the shape (..., {side}, {side}), not {tuple(matrices.shape)}")
    return matrices


def _rays(library: ArrayLibrary, intrinsics: Array, hw: Sequence[int]) -> list[Any]:
    """The x, y and z of each pixel's point at depth 1. They broadcast to (..., H, W)."""
    lens = intrinsics[..., None, None, :, :]
    rows, columns = library.floats(library.arange(hw[0]))[:, None] + 0.5, library.floats(library.arange(hw[1])) + 0.5
    y = (rows - lens[..., 1, 2]) / lens[..., 1, 1]
    x = (columns - lens[..., 0, 2] - lens[..., 0, 1] * y) / lens[..., 0, 0]
    return [x, y, 1.0]


def _moved(matrices: Array, point: list[Any], *, translate: bool = True) -> list[Any]:
    """A matrix product, written out: under autocast or TF32 torch's own would round a camera to three digits."""
    turned = [sum(matrices[..., row, column] * point[column] for column in range(3)) for row in range(3)]
    return [own + matrices[..., row, 3] for row, own in enumerate(turned)] if translate else turned


def _projected(library: ArrayLibrary, points: Array, intrinsics: Array, c2w: Array | None) -> list[Any]:
    """The x and y in pixels, and the camera z."""

    def beside_points(matrices: Array, name: str) -> Array:
        cameras, others = tuple(matrices.shape[:-2]), points.ndim + 1 - matrices.ndim
        if points.shape[-1] != 3 or others < 0 or any(own not in (1, size) for own, size in zip(cameras, points.shape)):
            raise ValueError(
                f"points must be (..., 3) and start with the axes {cameras} of {name}, not {tuple(points.shape)}"
            )
        return matrices.reshape(*cameras, *[1] * others, *matrices.shape[-2:])

    point = [points[..., axis] for axis in range(points.shape[-1])]
    if c2w is not None:
        point = _moved(beside_points(library.inverse(_matrices(library, c2w, 4, "c2w")), "c2w"), point)
    x, y, z = _moved(
        beside_points(_matrices(library, intrinsics, 3, "intrinsics"), "intrinsics"), point, translate=False
    )
    in_front = z > 0
    safe = library.where(in_front, z, 1.0)  # so that no gradient is NaN
    return [library.where(in_front, x / safe, math.nan), library.where(in_front, y / safe, math.nan), z]
