import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datasets4d import DataError, camera_path
from datasets4d.kinds.camera_paths import PATHS
from tests.samples import first


def test_paths_and_specs_equal_neoverses(shared):
    folder = shared / "public-files/neoverse"
    reference = np.load(folder / "reference_poses.npz")
    assert len(reference) == 2 * len(PATHS) + 5
    for key, want in reference.items():
        name, detail = key.split("__")
        got = camera_path(folder / f"{detail}.json") if name == "json" else camera_path(name, int(detail))
        np.testing.assert_allclose(got, want, atol=1e-5, rtol=0)
    np.testing.assert_allclose(
        camera_path(str(folder / "custom.json")), np.load(folder / "custom.npz")["frame_matrices"], atol=1e-5
    )


@given(st.sampled_from(list(PATHS)), st.integers(1, 300))
def test_a_path_starts_at_rest_and_is_rigid(name, count):
    path = camera_path(name, count)
    np.testing.assert_allclose(path[0], np.eye(4), atol=1e-12)
    np.testing.assert_allclose(np.linalg.det(path), np.ones(count))


def test_a_control_on_ones_own_source(sample):
    source = first(sample, "dynpose")["c2w"]
    moved = camera_path("push_in", source_c2w=source)[-1] - source[-1]
    np.testing.assert_allclose(moved[:3, 3], 0.1 * source[-1, :3, 2])
    orbit = camera_path({"num_frames": 2, "keyframes": [{"0": [{"static": {}}]}, {"1": [{"orbit_left": {}}]}]})[1]
    np.testing.assert_allclose(orbit[:3, 3], [-0.25, 0, 0.5 - 0.25 * 3**0.5])


def spec_of(*operations, **more):
    return {"num_frames": 25, "keyframes": [{"0": [{"static": {}}]}, {"24": list(operations)}], **more}


@given(
    st.sampled_from(["pan", "orbit"]),
    st.sampled_from(["left", "right"]),
    st.lists(st.integers(-400, 400), min_size=1, max_size=2),
)
def test_a_turn_goes_the_way_and_the_angle_that_it_says(move, side, angles):
    forward = camera_path(spec_of(*({f"{move}_{side}": {"angle": angle}} for angle in angles)))[:, :3, 2]
    to_the_right = np.degrees(np.unwrap(np.arctan2(forward[:, 0], forward[:, 2])))
    sign = 1 if (move, side) in (("pan", "right"), ("orbit", "left")) else -1
    np.testing.assert_allclose(to_the_right, np.linspace(0, sign * sum(angles), 25), atol=1e-6)


def test_a_full_orbit_goes_round_its_centre():
    path = camera_path(spec_of({"orbit_left": {"angle": 360, "orbit_radius": 2}}))
    np.testing.assert_allclose(path[:, :3, 3] + 2 * path[:, :3, 2], [[0, 0, 2]] * 25, atol=1e-9)


def test_the_mode_is_read_in_any_case_or_refused():
    source = np.tile(np.eye(4) + 7 * np.eye(4, k=3), (25, 1, 1))
    assert not camera_path(spec_of(mode=" Global"), source_c2w=source)[:, 0, 3].any()
    assert camera_path(spec_of(mode="RELATIVE"), source_c2w=source)[:, 0, 3].all()
    with pytest.raises(DataError, match=r"mode must be .*'world'"):
        camera_path(spec_of(mode="world"), source_c2w=source)


@pytest.mark.parametrize(
    "spec",
    [
        spec_of({"pan_left": {"angle": True}}),
        spec_of({"pan_left": {}, "push_in": {}}),
        spec_of(num_frames=25.5),
        spec_of(angle_unit="radians"),
        spec_of({"pan_left": {"distance": 90}}),
        spec_of(trajectory={}),
        {"num_frames": 2, "trajectory": {"frame_indices": [0, 1], "frame_matrices": [np.eye(4), 2 * np.eye(4)]}},
    ],
)
def test_a_spec_with_two_readings_is_refused(spec):
    with pytest.raises(DataError, match="the keyframe spec: "):
        camera_path(spec)


@pytest.mark.parametrize("last", [{"79": []}, {"80": [{"spin": {}}]}, {"80": [{"pan_left": {"angel": 3}}]}, 80])
def test_a_bad_spec_is_refused(last):
    with pytest.raises(DataError, match="not a valid keyframe spec"):
        camera_path({"keyframes": [{"0": []}, last]})
