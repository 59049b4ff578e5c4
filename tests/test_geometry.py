"""Geometry against plain loops over single pixels, on NumPy and on torch."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from datasets4d import geometry
from tests.samples import first, run_python

T, H, W = 2, 5, 8
seeds = st.integers(0, 2**32)
libraries = st.sampled_from([np.asarray, torch.tensor])


def cameras(rng, turn=1.0):
    lens = np.eye(3) + rng.uniform(0.5, 1, (T, 3, 3)) * [[6, 0.2, 5], [0, 7, 3], [0, 0, 0]]
    c2w = np.tile(np.eye(4), (T, 1, 1))
    c2w[:, :3, :3], c2w[:, :3, 3] = (
        Rotation.from_rotvec(turn * rng.normal(size=(T, 3))).as_matrix(),
        turn * rng.normal(size=(T, 3)),
    )
    return lens, c2w


@given(seeds, libraries)
def test_points_and_rays_are_those_of_each_pixels_centre(seed, convert):
    rng = np.random.default_rng(seed)
    (lens, c2w), depth = cameras(rng), rng.uniform(1, 3, (T, H, W))
    points = geometry.unproject(convert(depth), lens, convert(c2w))
    pixels, rays = geometry.project(points, lens, c2w), geometry.plucker(convert(lens), c2w, (H, W))
    assert type(points) is type(pixels) is type(rays) is type(convert(depth))
    for t, y, x in np.ndindex(T, H, W):
        direction = c2w[t, :3, :3] @ np.linalg.solve(lens[t], [x + 0.5, y + 0.5, 1])
        unit = direction / np.linalg.norm(direction)
        np.testing.assert_allclose(points[t, y, x], c2w[t, :3, 3] + depth[t, y, x] * direction, atol=1e-9)
        np.testing.assert_allclose(pixels[t, y, x], [x + 0.5, y + 0.5], atol=1e-9)
        np.testing.assert_allclose(rays[t, y, x], [*np.cross(c2w[t, :3, 3], unit), *unit], atol=1e-9)


@given(seeds, libraries)
def test_relative_poses_share_an_origin_and_a_scale(seed, convert):
    rng = np.random.default_rng(seed)
    source, target = cameras(rng)[1], cameras(rng)[1]
    want = np.linalg.inv(source[0]) @ target
    np.testing.assert_allclose(geometry.relative_poses(convert(target), source[0]), want, atol=1e-9)
    want[:, :3, 3] /= np.linalg.norm(source[1, :3, 3] - source[0, :3, 3])
    np.testing.assert_allclose(geometry.relative_poses(convert(target), source[0], normalize=source), want, atol=1e-7)
    batch = geometry.relative_poses(convert(np.stack([source, source[[1, 1]]])), normalize=True)
    np.testing.assert_allclose(np.linalg.norm(batch[..., :3, 3], axis=-1), [[0, 1], [0, 0]], atol=1e-9)


@given(seeds, libraries)
def test_a_warp_shows_the_nearest_point_of_each_pixel(seed, convert):
    rng = np.random.default_rng(seed)
    (lens, c2w), (other_lens, other) = cameras(rng, 0.2), cameras(rng, 0.2)
    depth, video = rng.uniform(1, 3, (T, H, W)), rng.integers(1, 256, (T, H, W, 3), np.uint8)
    depth[0, 0, :3] = np.inf, np.nan, 0
    want, nearest = np.zeros_like(video), np.full((T, H, W), np.inf)
    for t, y, x in np.argwhere(np.isfinite(depth) & (depth > 0)):
        point = (
            np.linalg.inv(other[t]) @ c2w[t] @ [*depth[t, y, x] * np.linalg.solve(lens[t], [x + 0.5, y + 0.5, 1]), 1]
        )
        column, row = np.floor(other_lens[t, :2] @ point[:3] / point[2]).astype(int)
        if 0 <= row < H and 0 <= column < W and 0 < point[2] < nearest[t, row, column]:
            want[t, row, column], nearest[t, row, column] = video[t, y, x], point[2]
    got, covered = geometry.warp(convert(video), convert(depth), lens, c2w, other, other_lens)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(covered, np.isfinite(nearest))


def test_tensors_keep_their_device_precision_and_gradients():
    lens, c2w = cameras(np.random.default_rng(0))
    on_another = geometry.unproject(torch.ones(T, H, W, device="meta", dtype=torch.float16), lens, c2w)
    assert (on_another.device.type, on_another.dtype, on_another.shape) == ("meta", torch.float32, (T, H, W, 3))
    assert geometry.plucker(lens, torch.tensor(c2w, device="meta"), (H, W)).device.type == "meta"
    depth = torch.ones(T, H, W, requires_grad=True)
    with torch.autocast("cpu"):
        pixels = geometry.project(geometry.unproject(depth, lens, c2w), lens, c2w)
    np.testing.assert_allclose(pixels[1, 2, 3].detach(), [3.5, 2.5], atol=1e-4)
    pixels.sum().backward()
    assert depth.grad.isfinite().all()


def test_what_is_behind_a_camera_has_no_pixel_and_wrong_shapes_are_named():
    assert np.isnan(geometry.project([[0, 0, -1.0], [1, 1, 0]], np.eye(3))).all()
    with pytest.raises(ValueError, match=r"start with the axes \(2,\) of intrinsics"):
        geometry.project(np.ones((7, 2, 3)), np.ones((2, 3, 3)))
    with pytest.raises(ValueError, match="c2w must have the shape"):
        geometry.unproject(np.ones((4, 4)), np.eye(3), np.eye(3))


def test_lazy_arrays_work_and_torch_is_not_imported(sample):
    row = first(sample, "camxtime")
    assert geometry.plucker(row["intrinsics"], row["c2w"], (3, 4)).shape == (13, 3, 4, 6)
    assert run_python("-c", "import sys, datasets4d.geometry; print('torch' in sys.modules)") == "False\n"
