"""How the extra ground truth must relate to the benchmark's three files, in plain NumPy."""

import h5py
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

LAYOUT = {
    "depth.h5": {"depth": "depth"},
    "flow.h5": {"flow": "flow", "valid": "flow_valid"},
    "tracks.npz": {"tracks": "tracks", "visible": "tracks_visible", "queries": "track_queries"},
    "camera.npz": {"c2w": "c2w", "intrinsics": "intrinsics"},
    "objects.h5": {"ids": "object_ids", "dynamic": "dynamic_mask"},
    "backward_flow.h5": {"flow": "backward_flow", "valid": "backward_flow_valid"},
    "occlusion.h5": {"occluded": "flow_occluded"},
    "scene_flow.h5": {"scene_flow": "scene_flow"},
    "tracks_3d.npz": {"tracks": "tracks_3d"},
}


def read_case(folder):
    """Every array of a case that was extracted with all extras, by column."""
    arrays = {}
    for name, columns in LAYOUT.items():
        with (h5py.File if name.endswith(".h5") else np.load)(folder / name) as file:
            arrays |= {column: file[key][()] for key, column in columns.items()}
    return arrays


def project(points, intrinsics):
    with np.errstate(all="ignore"):
        return (points @ intrinsics.T)[..., :2] / points[..., 2:]


def assert_consistent(case):
    """The shares leave room for a rasteriser that snaps vertices, and for points that land on a pixel's edge."""
    depth, flow, valid, intrinsics = case["depth"], case["flow"], case["flow_valid"], case["intrinsics"][0]
    assert_array_equal(case["object_ids"] > 0, np.isfinite(depth))
    assert not flow[case["dynamic_mask"][:-1] == 0].any()
    assert_array_equal(np.isnan(case["scene_flow"]).any(-1), ~valid)
    assert not case["flow_occluded"][~valid].any()
    assert not case["backward_flow"][~case["backward_flow_valid"]].any()
    assert_allclose(project(case["tracks_3d"], intrinsics), case["tracks"], rtol=1e-4, atol=1e-3)

    t, row, column = np.nonzero(valid)
    if not len(t):
        return
    centres = np.stack([column + 0.5, row + 0.5], axis=1)
    points = np.insert(centres, 2, 1, axis=1) @ np.linalg.inv(intrinsics).T * depth[t, row, column, None]
    moved = points + case["scene_flow"][valid]
    landing = project(moved, intrinsics)
    assert np.isclose(landing - centres, flow[valid], rtol=2e-3, atol=0.02).all(1).mean() > 0.998

    height, width = depth.shape[1:]
    x, y = landing.clip(0, (width - 1, height - 1)).astype(int).T
    inside = ((landing >= 0) & (landing < (width, height))).all(1) & (moved[:, 2] > 1e-3)
    seen = inside & (np.abs(moved[:, 2] - depth[t + 1, y, x]) <= np.maximum(0.01 * moved[:, 2], 0.01))
    assert (seen != case["flow_occluded"][valid]).mean() > 0.998

    moving = seen & case["backward_flow_valid"][t, y, x] & (case["dynamic_mask"][t, row, column] == 1)
    if moving.any():
        left = np.linalg.norm(flow[valid].astype("f4") + case["backward_flow"][t, y, x], axis=1)[moving]
        assert np.median(left) < 0.05 + 0.1 * np.median(np.linalg.norm(flow[valid][moving].astype("f4"), axis=1))
