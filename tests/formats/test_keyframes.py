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


@pytest.mark.parametrize("last", [{"79": []}, {"80": [{"spin": {}}]}, {"80": [{"pan_left": {"angel": 3}}]}, 80])
def test_a_bad_spec_is_refused(last):
    with pytest.raises(DataError, match="not a valid keyframe spec"):
        camera_path({"keyframes": [{"0": []}, last]})
