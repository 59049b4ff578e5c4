import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import interpolate

from datasets4d import Clips, crop, flip, resize
from datasets4d.formats import lazy
from tests.samples import CONFIGS, assert_same, first, stream

H, W = 24, 40
sizes = st.tuples(st.integers(1, 70), st.integers(1, 70))
boxes = st.tuples(st.integers(0, 9), st.integers(0, 15), st.integers(4, 15), st.integers(4, 25))


def test_flow_scales_by_axis_and_mirrors():
    clip = {"flow": np.tile(np.float16([8, 4]), (2, H, W, 1))}
    small = resize(clip, (H // 4, W // 2))
    assert_same(small["flow"], np.tile(np.float16([4, 1]), (2, H // 4, W // 2, 1)))
    assert flip(small)["flow"][0, 0, 0].tolist() == [-4, 1]
    assert clip["flow"][0, 0, 0].tolist() == [8, 4]


@given(boxes, st.integers(1, 3), st.integers(1, 3), st.booleans())
def test_a_point_its_track_and_its_pixel_coincide(box, tall, wide, mirrored):
    top, left, height, width = box
    row, column = top + 2, left + 3
    lens, pose = np.array([[30, 1.5, 17], [0, 33, 14], [0, 0, 1.0]]), np.eye(4)
    pose[:3] = [[0.8, 0, 0.6, 1], [0, 1, 0, 2], [-0.6, 0, 0.8, 3]]
    y, x = np.indices((H, W)) + 0.5
    points = 2 * np.stack([x, y, np.ones_like(x)], -1) @ np.linalg.inv(lens).T
    marked = (y == row + 0.5) & (x == column + 0.5)
    clip = {
        "dynamic_mask": marked[None], "points": points, "points_intrinsics": lens / [[W], [H], [1]],
        "intrinsics": lens[None], "c2w": pose[None], "tracks": np.array([[[column + 0.5, row + 0.5]]]),
        "track_queries": np.array([[0, column + 0.5, row + 0.5]]),
    }  # fmt: skip
    world = pose @ [*points[row, column], 1] * [-1 if mirrored else 1, 1, 1, 1]
    clip = resize(crop(clip, *box), size := (height * tall, width * wide))
    clip = flip(clip) if mirrored else clip
    track = clip["tracks"][0, 0]
    by_moge = clip["points_intrinsics"] @ clip["points"][int(track[1]), int(track[0])]
    by_camera = clip["intrinsics"][0] @ (np.linalg.inv(clip["c2w"][0]) @ world)[:3]
    by_pixels = np.argwhere(clip["dynamic_mask"][0]).mean(0)[::-1] + 0.5
    for place in (
        by_moge[:2] / by_moge[2] * size[::-1],
        by_camera[:2] / by_camera[2],
        by_pixels,
        clip["track_queries"][0, 1:],
    ):
        np.testing.assert_allclose(place, track, atol=1e-6)
    assert clip["intrinsics"][0, 0, 0] > 0 and np.linalg.det(clip["c2w"][0]) > 0


@given(sizes)
def test_no_value_is_invented_and_nothing_invalid_bleeds(size):
    valid = np.random.default_rng(0).random((2, H, W)) < 0.6
    clip = resize(
        {
            "flow_valid": valid,
            "flow": np.where(valid[..., None], np.float16([W, H]), np.float16(0)),
            "depth": np.where(valid, np.float32(3), np.inf),
            "points": np.where(valid[0, ..., None], np.ones(3, "f4"), np.nan),
        },
        size,
    )
    valid = clip["flow_valid"]
    assert valid.dtype == bool
    assert_same(clip["flow"], np.where(valid[..., None], np.float16(size[::-1]), np.float16(0)))
    assert_same(clip["depth"], np.where(valid, np.float32(3), np.inf))
    assert_same(np.isfinite(clip["points"]).all(-1), valid[0])


@given(sizes)
def test_video_and_disparity_are_torchs(size):
    rng = np.random.default_rng(1)
    video, disparity = rng.integers(0, 256, (2, H, W, 3), "u1"), rng.random((2, 11, 17)).astype("f2")
    want = interpolate(torch.tensor(video).permute(0, 3, 1, 2).double(), size, mode="bilinear", antialias=True)
    if min(size) > 1:  # torch's own filter is wrong for an output that is one pixel wide
        assert np.abs(resize({"video": video}, size)["video"] - want.permute(0, 2, 3, 1).numpy()).max() <= 0.501
    want = interpolate(torch.tensor(disparity)[:, None].float(), size, mode="bilinear", align_corners=True)[:, 0]
    got = Clips([{"case": "a", "disparity": disparity, "height": size[0], "width": size[1]}])[0]["disparity"]
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, want, atol=1e-5)


def test_tracks_that_leave_a_crop_are_not_visible(sample):
    clip = Clips(stream(sample, "real", cases="a_full", columns=["tracks", "tracks_visible"]))[0]
    x, y = clip["tracks"].transpose(2, 0, 1)
    assert_same(
        crop(clip, 5, 20, 30, 10)["tracks_visible"], clip["tracks_visible"] & (x >= 20) & (x < 30) & (y >= 5) & (y < 35)
    )
    with pytest.raises(ValueError, match="leaves the picture of 48 x 64"):
        crop(clip, 20, 0, 30, 10)


@pytest.mark.parametrize("config", CONFIGS)
def test_size_is_resize_on_every_config(sample, monkeypatch, config):
    row = first(sample, config)
    columns = [
        name
        for name in Clips([row]).columns
        if not name.startswith(("vipe", "fsff")) and (config, name) != ("dynpose", "depth")
    ]
    whole = Clips([row], columns=columns)[0]
    monkeypatch.setattr(lazy, "BLOCK_BYTES", 1)
    sized = Clips([row], columns=columns, size=(15, 22))[0]
    transformed = Clips([row], columns=columns, transform=lambda clip: resize(clip, (15, 22)))[0]
    assert sized["video"].shape[1:] == (15, 22, 3)
    for name in columns:
        assert_same(sized[name], transformed[name])
        assert sized[name].dtype == whole[name].dtype
        np.testing.assert_allclose(flip(flip(whole))[name], whole[name], atol=1e-5)


def test_a_column_alone_knows_its_picture(sample):
    for config, column in (
        ("real", "disparity"),
        ("real", "tracks"),
        ("real", "points_intrinsics"),
        ("vista4d", "control_intrinsics"),
    ):
        alone, among = (
            Clips([first(sample, config, columns=names)], size=(9, 7))[0] for names in (column, [column, "video"])
        )
        assert_same(alone[column], among[column])


def test_what_cannot_be_aligned_says_so(editable):
    (editable / "dynpose_eval/source/generated_1/extras/intrinsics.npz").unlink()
    rows = stream(editable, "dynpose").take(1)
    with pytest.raises(ValueError, match="'depth' is not on the video's pixel grid"):
        Clips(rows, columns=["video", "depth"], size=(8, 8))
    with pytest.raises(ValueError, match="'depth' is not on the video's pixel grid"):
        Clips(rows, columns=["depth"], transform=flip)[0]
    with pytest.warns(UserWarning, match="cannot be resized"):
        assert "depth" not in Clips(rows, size=(8, 8))[0]
    with pytest.raises(ValueError, match="'normals' is an array of unknown kind"):
        flip({"video": np.zeros((1, H, W, 3), "u1"), "normals": np.zeros((1, H, W, 3))})


def test_columns_that_a_map_moved_or_renamed_are_not_misplaced(sample):
    row = first(sample, "real", columns=["flow", "tracks", "video"])
    halved = row | {"flow": row["flow"][:, ::2, ::2]}
    assert_same(*(Clips([own], 2, columns="video", size=(8, 8))[0]["video"] for own in (halved, row)))
    for other in ("video", "tracks"):
        with pytest.raises(ValueError, match="cannot move together"):
            Clips([halved], 2, columns=["flow", other], size=(8, 8))[0]
    with pytest.raises(ValueError, match="'motion' is an array of unknown kind"):
        Clips([row | {"motion": row["flow"][:]}], 2)
