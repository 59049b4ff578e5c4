"""After any chain of transforms a clip is still one scene, and its labels are still true."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import datasets4d
from datasets4d import Clips, RandomCrop, array, collate, crop, flip, geometry, resize, reverse, sample_tracks
from datasets4d.kinds.camera_paths import PATHS
from tests.samples import assert_same, first, stream

T, H, W, Q = 4, 36, 60, 40
VELOCITY = np.array([0.06, -0.04, 0])


def scene():
    """A wall at z = 4 that slides, before a camera that moves. Its flow is the same at every pixel of a frame."""
    lens = np.tile([[50, 0, 27], [0, 56, 20], [0, 0, 1.0]], (T, 1, 1))
    c2w = np.tile(np.eye(4), (T, 1, 1))
    c2w[:, :2, 3] = np.arange(T)[:, None] ** 2 * [0.02, 0.01]
    start = np.c_[np.random.default_rng(0).uniform(-1, 1, (Q, 2)) * [2, 1.2], np.full(Q, 4)]
    in_camera = start[:, None] + np.arange(T)[:, None] * VELOCITY - c2w[:, :3, 3]
    tracks = in_camera[..., :2] / 4 * [50, 56] + [27, 20]
    steps = np.broadcast_to(np.diff(tracks[0], axis=0)[:, None, None], (T - 1, H, W, 2))
    valid = np.ones((T - 1, H, W), bool)
    return {
        "height": H, "width": W, "z": array(np.full((T, H, W), 4.0), "depth"),
        "K": array(lens, "intrinsics"), "pose": array(c2w, "pose"),
        "xy": array(tracks, "tracks"), "xyz": array(in_camera, "tracks_3d"),
        "seen": array(((tracks >= 0) & (tracks < [W, H])).all(-1), "visibility"),
        "on": array(steps, "flow"), "on_valid": array(valid, "mask", axes="T-1 H W", partner="on"),
        "back": array(-steps, "backward_flow"), "back_valid": array(valid, "mask", axes="T-1 H W", partner="back"),
    }  # fmt: skip


SCENE = scene()
sizes = st.tuples(st.integers(12, 50), st.integers(12, 50))
transforms = st.one_of(
    st.sampled_from(
        [
            flip,
            reverse,
            lambda clip: flip(clip, vertical=True),
            lambda clip: crop(clip, 1, 2, clip["height"] - 2, clip["width"] - 2),
        ]
    ),
    st.builds(
        lambda size, fit: lambda clip: resize(clip, size, fit), sizes, st.sampled_from(["stretch", "cover", "pad"])
    ),
    st.builds(lambda size: RandomCrop(size, scale=(0.7, 1.6), flip=True), sizes),
)


@settings(max_examples=150)
@given(st.lists(transforms, max_size=4), sizes, st.sampled_from(["stretch", "cover", "pad"]), st.integers(0, 999))
def test_depth_cameras_tracks_and_flow_agree_after_any_chain(chain, size, fit, seed):
    def chained(clip):
        for transform in chain:
            clip = transform(clip)
        return clip

    clip = Clips([SCENE], columns=list(SCENE), size=size, fit=fit, transform=chained, seed=seed)[0]
    tracks, size = clip["xy"], np.array([clip["width"], clip["height"]])
    assert clip["z"].shape == (T, *size[::-1]) and (np.linalg.det(clip["pose"]) > 0).all()
    np.testing.assert_allclose(
        geometry.project(clip["xyz"].swapaxes(0, 1), clip["K"]).swapaxes(0, 1), tracks, atol=1e-6
    )
    world = geometry.unproject(clip["z"], clip["K"], clip["pose"])
    for track, t in np.argwhere(clip["seen"]):
        x, y = tracks[track, t].astype(int)
        assert (tracks[track, t] >= 0).all() and (tracks[track, t] < size).all()
        if not clip.get("pixels_valid", np.ones(size[::-1], bool))[y, x]:
            assert np.isinf(clip["z"][t, y, x]) and not clip["on_valid"][:, y, x].any()
            continue
        assert (
            np.abs(geometry.project(world[t, y, x], clip["K"][t], clip["pose"][t]) - tracks[track, t]).max() <= 0.5001
        )
        if t < T - 1:
            np.testing.assert_allclose(tracks[track, t] + clip["on"][t, y, x], tracks[track, t + 1], atol=1e-6)
        if t > 0:
            np.testing.assert_allclose(tracks[track, t] + clip["back"][t - 1, y, x], tracks[track, t - 1], atol=1e-6)


@given(sizes, st.integers(0, 99), st.sampled_from([None, (0.5, 2)]))
def test_a_random_crop_is_a_crop_a_resize_and_a_flip(size, seed, scale):
    size, rng = (min(size[0], H), size[1]), np.random.default_rng(0)
    clip = {
        "video": rng.integers(0, 256, (2, H, W, 3), "u1"),
        "flow": rng.random((1, H, W, 2)).astype("f2"),
        "intrinsics": np.eye(3)[None].repeat(2, 0),
    }
    got = Clips([clip], transform=RandomCrop(size, scale=scale, flip=True), seed=seed)[0]
    (fx, _, cx), (_, fy, cy), _ = got["intrinsics"][0]
    is_flipped = not np.allclose(got["flow"], abs(got["flow"]))
    box = np.round([-cy / fy, (cx - size[1]) / fx if is_flipped else -cx / fx, size[0] / fy, size[1] / fx]).astype(int)
    want = resize(crop(clip, *box), size)
    for name in ("video", "flow"):
        assert_same(got[name], (flip(want) if is_flipped else want)[name])


@pytest.mark.parametrize("fit", ["cover", "pad"])
def test_a_fit_keeps_the_aspect_in_clips_and_in_the_cache(sample, tmp_path, fit):
    row = first(sample, "real", "a_full")
    want = resize(Clips([row], 3)[0], (24, 24), fit)
    scaled = resize(row, (24, 32) if fit == "cover" else (18, 24))["dynamic_mask"][:3]
    assert_same(
        want["dynamic_mask"], scaled[:, :, 4:28] if fit == "cover" else np.pad(scaled, [(0, 0), (3, 3), (0, 0)])
    )
    assert ("pixels_valid" in want) == (fit == "pad")
    Clips([row], 3, size=(24, 24), cache=tmp_path).fill()
    for cache in (None, tmp_path):
        got = Clips([row], 3, size=(24, 24), fit=fit, cache=cache)[0]
        for name in want.meanings:
            np.testing.assert_array_equal(got[name], want[name], strict=True)


def test_masks_are_bool_and_labels_are_not():
    values = np.random.default_rng(0).integers(0, 3, (2, 4, 6), np.uint8)
    clip = Clips(
        [{"a": array(values, "mask"), "b": array(values.astype("f4"), "mask"), "ids": array(values, "labels")}]
    )[0]
    for name, want in (("a", values != 0), ("b", values != 0), ("ids", values)):
        assert_same(clip[name], want)
    with pytest.raises(ValueError, match="Apply a threshold"):
        Clips([{"soft": array(values / 4, "mask")}])[0]


@pytest.mark.parametrize("name", list(PATHS))
@pytest.mark.parametrize("vertical", [False, True])
def test_a_flipped_trajectory_is_the_path_of_its_new_name(name, vertical):
    clip = flip({"control_c2w": datasets4d.camera_path(name, 5), "trajectory": name, "height": 2, "width": 3}, vertical)
    np.testing.assert_allclose(clip["control_c2w"], datasets4d.camera_path(clip["trajectory"], 5), atol=1e-12)


def test_labels_follow_or_become_none():
    clip = {
        "video": np.zeros((2, 4, 6, 3), "u1"),
        "trajectory": "arc-right",
        "motion_tags": ["forward", "left"],
        "pattern": "slowmo",
    }

    def labels(clip):
        return clip["trajectory"], clip["motion_tags"], clip["pattern"]

    assert labels(flip(clip)) == ("arc-left", ["forward", "right"], "slowmo")
    assert labels(reverse(clip)) == (None, ["backward", "right"], None)
    assert labels(flip(clip | {"trajectory": "port", "motion_tags": ["L"]})) == (None, None, "slowmo")
    assert labels(RandomCrop((2, 2), flip=1.0)(clip))[0] == "arc-left" and clip["trajectory"] == "arc-right"


def test_reversing_needs_the_backward_flow(sample):
    clip = Clips(stream(sample, "real").take(1), 4, columns=["video", "tracks", "flow", "flow_valid"])[0]
    with pytest.raises(ValueError, match="Reversing 'flow' needs its one `backward_flow`"):
        reverse(clip)
    del clip["flow"]
    with pytest.raises(ValueError, match="'flow_valid' is about the step"):
        reverse(clip)
    del clip["flow_valid"]
    assert_same(reverse(clip)["tracks"], clip["tracks"][:, ::-1])
    assert torch.from_numpy(reverse(clip)["video"]).shape == (4, 48, 64, 3)


@given(st.integers(0, 12), st.integers(1, 20), st.sampled_from(["first", "strided"]), st.integers(0, 99), st.booleans())
def test_sampled_tracks_are_finite_and_each_query_is_a_visible_point(count, wanted, mode, seed, backwards):
    rng = np.random.default_rng(seed)
    tracks = rng.uniform(-5, 25, (count, 7, 2)).astype("f4")
    tracks[rng.random((count, 7)) < 0.2] = np.nan
    row = {"height": 20, "width": 24, "tracks": tracks, "tracks_visible": rng.random((count, 7)) < 0.5}
    row |= {"track_queries": np.zeros((count, 3), "f4"), "number": array(np.arange(count), "fixed", axes="Q")}
    clip = Clips(
        [row],
        9,
        short="pad",
        columns=list(row),
        transform=lambda own: sample_tracks(crop(own, 0, 0, 10, 20), wanted, mode),
        seed=seed,
    )[0]
    seen = row["tracks_visible"] & ((tracks >= 0) & (tracks < [20, 10])).all(-1)
    assert clip["tracks"].shape == (wanted, 9, 2) and np.isfinite(clip["tracks"]).all() and "track_queries" not in clip
    if not seen.any():
        assert not clip["tracks_valid"].any() and not clip["tracks_visible"].any()
        return
    assert_same(clip["tracks_valid"], np.pad(np.isfinite(tracks).all(-1), [(0, 0), (0, 2)])[clip["number"]])
    assert_same(clip["tracks_visible"][:, :7], seen[clip["number"]])
    if mode == "first":
        assert len(set(clip["number"])) == min(wanted, seen.any(1).sum())
        assert (clip["queries"][:, 0] == clip["tracks_visible"].argmax(1)).all()
    del clip["number"]
    clip = flip({**(reverse(clip) if backwards else clip)})
    at = np.arange(wanted), clip["queries"][:, 0].astype(int)
    assert clip["tracks_visible"][at].all()
    assert_same(clip["tracks"][at], clip["queries"][:, 1:])
    assert collate([clip, clip])["queries"].shape == (2, wanted, 3)


def test_sampling_can_favour_dynamic_objects():
    row = {
        "tracks": np.ones((100, 2, 2)),
        "tracks_visible": np.ones((100, 2), bool),
        "track_on_mask": np.arange(100) < 9,
    }
    assert [sample_tracks(row, 12, dynamic=share)["track_on_mask"].sum() for share in (0, 0.5, 1)] == [0, 6, 9]
