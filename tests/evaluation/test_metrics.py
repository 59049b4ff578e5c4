"""`datasets4d.metrics` against the plain definitions, and on inputs where a formula would break."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.spatial.transform import Rotation

import datasets4d
from datasets4d.kinds.camera_paths import PATHS
from datasets4d.metrics import depth_errors, flow_errors, pose_errors, psnr, ssim, track_scores
from tests.evaluation import published
from tests.samples import moving_frames

seeds = st.integers(0, 1 << 30).map(np.random.default_rng)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("datasets4d.evaluation.metrics.frames.BLOCK_BYTES", 1)


def noisy(video, rng):
    return (video + rng.normal(0, 20, video.shape)).clip(0, 255).astype("u1")


@settings(max_examples=25)
@given(seeds, st.sampled_from([11, 30, 74, 75, 140]), st.sampled_from([11, 40, 128, 129, 250]), st.integers(0, 4))
def test_psnr_and_ssim_are_dychecks(rng, height, width, kind):
    a = moving_frames(1, height, width)
    b, (y, x) = noisy(a, rng), np.indices((1, height, width))[1:]
    mask = [None, rng.random(x.shape) < 0.7, rng.random(x.shape) < 0.03, x + y < 30, x + y > 15][kind]
    if mask is not None:
        mask[0, -1, 0] = True
    one = a[0], b[0], None if mask is None else mask[0]
    assert psnr(a, b, mask) == approx([published.psnr(*one)], abs=1e-9)
    assert ssim(a, b, mask) == approx([published.ssim(*one)], abs=2e-5)


def test_identical_frames_and_empty_masks():
    a = moving_frames(2, 16, 20)
    b, nothing = 255 - a, np.zeros(a.shape[:3], bool)
    assert psnr(a, a).tolist() == psnr(a, b, nothing).tolist() == psnr(a / 255, a).tolist() == [np.inf] * 2
    assert ssim(a, a) == approx(1) and ssim(a, b, nothing).tolist() == [1, 1]
    assert psnr(a[:0], a[:0]).shape == (0,)


def test_the_largest_error_of_a_tall_picture_is_exact():
    black = np.zeros((1, 1000, 30, 3), "u1")
    assert psnr(black, black + 255).tolist() == psnr(black, black + 255, np.tri(1000, 30)[None]).tolist() == [0]


def test_ssim_keeps_its_digits_on_a_bright_flat_picture():
    a, b = (np.full((1, 12, 12, 3), level, "u1") for level in (201, 233))
    assert ssim(a, b) == approx([published.ssim(a[0], b[0])], abs=2e-6)


@pytest.mark.parametrize(
    "convert",
    [
        lambda video: video / 255,
        lambda video: video.astype("i8"),
        np.asfortranarray,
        lambda video: torch.tensor(video / 255, dtype=torch.float32, requires_grad=True),
        lambda video: datasets4d.array(video, "video"),
    ],
)
def test_other_forms_of_a_video_score_the_same(convert):
    a = moving_frames(9, 40, 50)
    b, mask = noisy(a, np.random.default_rng(0)), a[..., 0] > 60
    for metric in (psnr, ssim):
        assert metric(convert(a), b, torch.from_numpy(mask * np.uint8(255))) == approx(metric(a, b, mask), abs=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: (a * 1.0, a), "floats from 0 to 1, not float64 from 7 to 246"),
        (lambda a: (a / 127.5 - 1, a), "floats from 0 to 1"),
        (lambda a: (np.where(a > 240, np.nan, a / 255), a), "nan"),
        (lambda a: (a[0], a[0]), r"\(T, H, W, 3\)"),
        (lambda a: (a, a[:1]), "second video must have the shape"),
        (lambda a: (a, a, a[0, ..., 0]), "mask must have the shape"),
        (lambda a: (a, a, a[..., 0] / 255), "threshold"),
        (lambda a: (a[:, :10], a[:, :10]), "at least 11 x 11"),
    ],
)
def test_what_is_no_pair_of_videos_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        ssim(*change(moving_frames(2, 40, 50)))


def random_path(rng, count, size=1.0):
    poses = np.tile(np.eye(4), (count, 1, 1))
    poses[:, :3, :3] = Rotation.from_rotvec(rng.normal(0, size, (count, 3))).as_matrix()
    poses[:, :3, 3] = rng.normal(0, size, (count, 3))
    return poses


def in_another_world(path, rng):
    moved = random_path(rng, 1) @ path
    moved[:, :3, 3] *= rng.uniform(0.01, 100)
    return moved


@settings(max_examples=30)
@given(seeds, st.integers(3, 30), st.sampled_from([0.01, 3]), st.sampled_from(["first", "sim3"]))
def test_pose_errors_are_evos(rng, count, noise, align):
    goal = random_path(rng, count)
    estimated = in_another_world(goal @ random_path(rng, count, noise), rng)
    assert pose_errors(estimated, goal, align) == approx(published.pose_errors(estimated, goal, align), abs=1e-8)


@pytest.mark.parametrize("align", ["first", "sim3"])
@pytest.mark.parametrize("name", PATHS)
def test_a_point_or_a_line_in_another_world_has_no_error(name, align):
    rng = np.random.default_rng(1)
    goal = random_path(rng, 1) @ datasets4d.camera_path(name, 9)
    estimated = in_another_world(goal, rng)
    assert max(pose_errors(estimated, goal, align).values()) < 1e-9
    assert max(pose_errors(torch.tensor(estimated[:, :3]).float(), goal, align).values()) < 1e-2


@pytest.mark.filterwarnings("ignore:Optimal rotation")
def test_on_a_line_the_distances_are_still_umeyamas():
    goal = datasets4d.camera_path("orbit_left", 9)
    estimated = goal @ random_path(np.random.default_rng(0), 9, 0.01)
    errors, expected = pose_errors(estimated, goal, "sim3"), published.pose_errors(estimated, goal, "sim3")
    assert errors == approx(expected | {"rotation_error": errors["rotation_error"]}) and errors["rotation_error"] < 5


def test_standing_still_or_going_the_wrong_way_misses_the_whole_move():
    goal, still = datasets4d.camera_path("move_left", 5), np.tile(random_path(np.random.default_rng(0), 1), (5, 1, 1))
    for estimated in (still, datasets4d.camera_path("move_right", 5)):
        assert pose_errors(estimated, goal)["translation_error"] == approx(0.05)
    one = pose_errors(goal[:1], goal[:1], "sim3")
    assert one["ate"] == 0 and np.isnan(one["rpe_rotation"])


@pytest.mark.parametrize("factor", [np.nan, 0, 2, -1])
def test_what_is_no_pose_is_refused(factor):
    goal = datasets4d.camera_path("move_left", 5)
    estimated = goal.copy()
    estimated[3, :3, :3] *= factor
    with pytest.raises(ValueError, match="Frame 3 of estimated is not a pose"):
        pose_errors(estimated, goal)


@settings(max_examples=20)
@given(seeds, st.sampled_from(["first", "strided"]))
def test_track_scores_are_tap_vids(rng, mode):
    truth, queries = rng.integers(0, 256, (12, 7, 2)).astype("f4"), rng.integers(0, 7, 12)
    tracks = truth + rng.choice([0, 0, 1, 2, 4, 8, 16, np.nan], truth.shape)  # many lie on a threshold
    visible, true_visible = rng.random((2, 12, 7))
    expected = published.track_scores(tracks, visible > 0.5, truth, true_visible < 0.8, queries, mode)
    assert track_scores(torch.tensor(tracks), visible, truth, true_visible < 0.8, queries, mode) == approx(expected)


def test_tracks_with_nothing_to_count_and_bad_arguments():
    truth, hidden = np.zeros((2, 3, 2)), np.zeros((2, 3), bool)
    scores = track_scores(truth, hidden, truth, hidden, [0, 0])
    assert list(scores.values()) == approx([np.nan, np.nan, 1], nan_ok=True)
    with pytest.raises(ValueError, match="query_frames must be from 0 to 2"):
        track_scores(truth, hidden, truth, hidden, [0, 3])
    with pytest.raises(ValueError, match="from 0 to 1"):
        track_scores(truth, hidden - 3.0, truth, hidden, [0, 0])


@settings(max_examples=15)
@given(seeds, st.sampled_from(["f2", "f4", "f8", ">f4"]))
def test_flow_errors(rng, dtype):
    truth, valid = rng.normal(0, 60, (5, 9, 37, 2)).astype("f2"), rng.random((5, 9, 37)) < 0.8
    flow = (truth + rng.normal(0, 3, truth.shape)).astype(dtype)
    truth[0, 0], flow[~valid] = np.inf, np.nan
    clean = flow_errors(flow, truth, valid)
    assert clean == approx(published.flow_errors(flow, truth, valid), rel=1e-5)
    flow[3] = np.nan
    holed = flow_errors(flow, truth, valid)
    assert holed["epe"] == np.inf and holed["outliers"] > clean["outliers"]
    assert np.isnan(flow_errors(flow, truth, valid & False)["epe"])


@settings(max_examples=40)
@given(seeds, st.sampled_from(["median", "scale_shift", "disparity", "none"]), st.sampled_from([3, 40]), st.booleans())
def test_depth_errors(rng, align, width, has_ties):
    truth, valid = rng.uniform(1, 9, (5, 3, width)).astype("f4"), rng.random((5, 3, width)) < 0.8
    truth = truth.round() if has_ties else truth
    depth = (truth * rng.lognormal(0.1, 0.2, truth.shape)).astype("f4")
    depth = 3 / depth + 1 if align == "disparity" else depth
    truth[0, 0, :3] = np.inf, np.nan, 0
    clean = depth_errors(depth, truth, valid, align)
    assert clean == approx(published.depth_errors(depth, truth, valid, align), rel=1e-7)
    errors = abs(depth - truth)
    for hole in (np.nan, np.inf):  # where the prediction is at its worst
        holed = depth_errors(np.where(errors > np.nanquantile(errors, 0.8), hole, depth), truth, valid, align)
        assert clean["abs_rel"] < holed["abs_rel"] < np.inf


@pytest.mark.parametrize("align", ["median", "scale_shift", "disparity", "none"])
def test_depth_without_a_prediction_or_a_truth(align):
    truth = np.array([[[1.0, 2, 4]]])
    assert depth_errors(truth * np.nan, truth, align=align) == approx({"abs_rel": (7 + 3 + 1) / 3, "delta1": 0})
    assert np.isfinite(depth_errors(truth * 0 + 0.1, truth, align=align)["abs_rel"])
    assert np.isnan(depth_errors(truth, truth * np.inf, align=align)["abs_rel"])


def test_depth_given_as_disparity_is_not_turned_round():
    truth = np.linspace(1, 2, 50).reshape(1, 5, 10)
    assert depth_errors(truth, truth, align="disparity") == depth_errors(truth * 0, truth, align="disparity")
