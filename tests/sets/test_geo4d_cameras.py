"""Camera files in any shape: what they state is used or refused."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datasets4d import DataError
from datasets4d.cli.demo import writers
from tests.sets.tiny_geo4d import C2W, LENS, VIDEO, H, K, T, TinySet, W

OPENGL = C2W @ np.diag([1, -1, -1, 1])
W2C = np.linalg.inv(C2W)
ZOOM = K + np.arange(T)[:, None, None] * np.diag([1, 1, 0])


@pytest.fixture
def tiny(tmp_path):
    return TinySet(tmp_path)


def close(got, want):
    np.testing.assert_allclose(np.asarray(got), want, atol=1e-9, rtol=0)


def spelled(matrix, form):
    four = [matrix[0, 0], matrix[1, 1], matrix[0, 2], matrix[1, 2]]
    return [
        {"K": matrix.tolist()},
        {"camera_matrix": matrix.tolist()},
        {"intrinsics": four},
        {"intrinsic": matrix.ravel().tolist()},
        dict(zip(["fl_x", "fl_y", "cx", "cy"], four)),
        {"lens": dict(zip(["focalX", "focalY", "ppx", "ppy"], four))},
        {"focal_length": four[:2], "principal_point": four[2:]},
    ][form]


@settings(max_examples=60)
@given(st.data())
def test_any_shape_spelling_and_declared_convention(tmp_path_factory, data):
    def choose(*options):
        return data.draw(st.sampled_from(options))

    is_opengl, is_w2c, zooms, form = choose(False, True), choose(False, True), choose(False, True), choose(*range(7))
    stored = OPENGL if is_opengl else C2W
    stored = (np.linalg.inv(stored) if is_w2c else stored)[:, : choose(3, 4)]
    stored = stored.reshape(T, -1) if choose(False, True) else stored
    key = choose("matrix", "extrinsics", "w2c" if is_w2c else "camToWorld")
    axes = choose("OpenGL", "x right, y up, z back") if is_opengl else choose("OpenCV", "x-right, y-down, z-forward")
    direction = choose("w2c", "world-to-camera") if is_w2c else choose("c2w", "camera_to_world")
    declaration = choose({"convention": f"{axes}; {direction}"}, {"camera": {"axes": axes, "pose_type": direction}})
    frames = [{"index": t, key: stored[t].tolist(), **(spelled(ZOOM[t], form) if zooms else {})} for t in range(T)]
    body = choose(
        {"frames": frames},
        {"data": {"views": data.draw(st.permutations(frames))}},
        {"frames": {f"{t:03}": frames[t] for t in reversed(range(T))}},
        {name: [frame[name] for frame in frames] for name in frames[0]},
    )
    shared = spelled(K[0], choose(*range(7))) if not zooms or choose(False, True) else {}
    tiny, place = TinySet(tmp_path_factory.mktemp("set")), choose("file", "protocol", "case", "beside")
    if place == "beside":
        writers.write_json(tiny.source / "metadata.json", declaration)
    document = {"camera_model": "OPENCV", "original": {"intrinsics": [9, 9, 9, 9], "width": 99}} | shared
    document = body | {name: value for name, value in document.items() if name not in body}
    {"file": document, "protocol": tiny.manifest["protocol"], "case": tiny.entry}.get(place, {}).update(declaration)
    row = tiny.row_with_cameras(document)
    close(row["c2w"], C2W)
    close(row["intrinsics"], ZOOM if zooms else K)


def test_one_frames_own_focal_length_wins(tiny):
    frames = [{"transform_matrix": pose} for pose in C2W.tolist()]
    frames[2]["fl_x"] = 77
    assert tiny.row_with_cameras(LENS | {"frames": frames})["intrinsics"][:, 0, 0].tolist() == [30, 30, 77, 30]


def test_a_control_is_neither_its_source_nor_its_relative_path(tiny):
    tiny.entry["camera_control"] = {"spec": "trajectory_specs/a.json", "path": "controls/a.json", "mode": "relative"}
    poses = {"source_c2w": W2C.tolist(), "relative_c2w": OPENGL.tolist()}
    writers.write_json(tiny.folder / "controls/a.json", LENS | poses | {"target_c2w": C2W.tolist()})
    close(tiny.row()["control_c2w"], C2W)
    writers.write_json(tiny.folder / "controls/a.json", LENS | poses)
    with pytest.raises(DataError, match=r"a\.json: found no poses.*relative_c2w"):
        tiny.row()["control_c2w"][:]


def test_cameras_in_numpy_files(tiny):
    (tiny.source / "transforms.json").unlink()
    np.save(tiny.source / "w2c.npy", W2C)
    writers.write_npz(tiny.source / "intrinsics.npz", data=K[:, [0, 1, 0, 1], [0, 1, 2, 2]], inds=np.arange(T))
    row = tiny.row()
    close(row["c2w"], C2W)
    close(row["intrinsics"], K)


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ({"k1": 0.1}, "lens distortion"),
        ({"distortion": {"k1": 0, "k2": 0.2}}, "lens distortion"),
        ({"dist_coeffs": [0, 0, 0.01, 0, 0]}, "lens distortion"),
        ({"camera_model": "OPENCV_FISHEYE"}, "another lens"),
        ({"model": "SIMPLE_RADIAL", "params": [30, 15, 9, 0.1]}, "another lens"),
        ({"params": [30, 31, 15, 9, 0.1, 0, 0, 0]}, "lens distortion"),
        ({"D": [0.1, 0, 0, 0]}, "lens distortion"),
        ({"frames": [{"fov": 50 + t} for t in range(T)]}, "fov changes between frames"),
        ({"h": H, "w": W, "image_size": [H, H]}, "for pictures of 16 x 16"),
        ({"w": 2 * W, "h": 2 * H}, "for pictures of 32 x 64"),
        ({"resolution": [H, H]}, "for pictures of 16 x 16"),
        ({"intrinsics_normalized": True}, "not .fx, fy, cx, cy. in pixels"),
        ({"cx": 0.5, "cy": 0.5}, "not in pixels"),
        ({"K": (2 * K[0] - np.diag([0, 0, 1])).tolist()}, "different intrinsics"),
    ],
)
def test_intrinsics_that_a_pinhole_matrix_would_misstate_are_refused(tiny, stated, cause):
    row = tiny.row_with_cameras(LENS | {"c2w": C2W.tolist(), "k3": 0, "undistorted": True} | stated)
    close(row["c2w"], C2W)
    with pytest.raises(DataError, match=rf"transforms\.json: .*{cause}"):
        row["intrinsics"][:]


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ({"poses": C2W, "convention": "pytorch3d"}, "declared as"),
        ({"poses": C2W, "axes": "ours"}, "declared as"),
        ({"poses": C2W, "coordinate_system": "RUF"}, "declared as"),
        ({"poses": C2W, "source_convention": "opengl"}, "declared as"),
        ({"poses": C2W, "type": "relative_c2w"}, "declared as"),
        ({"poses": C2W, "frames": [{"pose_type": "w2c"}, {}, {}, {}]}, "declared as"),
        ({"poses": C2W, "frames": [{"index": t} for t in (0, 1, 1, 3)]}, "the same frames.index"),
        ({"poses": C2W, "frames": [{"file_path": f"{t}.png"} for t in (0, 1, 3, 4)]}, "have a gap"),
        ({"poses": C2W, "note": "These are OpenGL poses."}, "declared as"),
        ({"poses": C2W, "convention": "opencv", "coordinate_system": "opengl"}, "declared as"),
        ({"c2w": C2W, "pose_type": "w2c"}, "declared as w2c and called c2w"),
        ({"poses": C2W, "others": W2C}, "different poses"),
        ({"c2w": C2W, "w2c": C2W}, "different poses"),
        ({"poses": C2W.transpose(0, 2, 1)}, "frame 0 is not a pose"),
        ({"poses": C2W * [1, 1, -1, 1]}, "frame 0 is not a pose"),
    ],
)
def test_poses_with_two_readings_are_refused(tiny, stated, cause):
    row = tiny.row_with_cameras(LENS | {key: np.asarray(value).tolist() for key, value in stated.items()})
    close(row["video"], VIDEO)
    with pytest.raises(DataError, match=rf"transforms\.json: .*{cause}"):
        row["c2w"][:]


@pytest.mark.parametrize(
    "stated",
    [
        {"convention": "OpenCV (not OpenGL)", "original_convention": "opengl w2c"},
        {"convention": "converted from OpenGL to OpenCV", "caption": "A blender, world to camera."},
        {"w2c": W2C.tolist(), "projection": (K @ W2C[:, :3]).tolist(), "applied_transform": W2C[0].tolist()},
    ],
)
def test_what_is_not_about_the_poses_leaves_them_alone(tiny, stated):
    close(tiny.row_with_cameras(LENS | {"c2w": C2W.tolist()} | stated)["c2w"], C2W)


@pytest.mark.parametrize(
    ("stated", "stored"),
    [
        ({"camera_convention": "OpenGL/Blender/NeRF"}, OPENGL),
        ({"output_convention": "opengl"}, OPENGL),
        ({"axes": {"forward": "-z", "up": "+y"}}, OPENGL),
        ({"pose_type": "view_matrix"}, W2C),
        ({"is_w2c": 1}, W2C),
        ({"source_format": "blender", "paths": {"convention": "relative"}}, C2W),
        ({"source_convention": "opengl", "camera_convention": "opencv"}, C2W),
    ],
)
@pytest.mark.parametrize("place", ["file", "protocol"])
def test_declarations_are_told_from_provenance(tiny, stated, stored, place):
    document = {"poses": stored.tolist()}
    (document if place == "file" else tiny.manifest["protocol"]).update(stated)
    close(tiny.row_with_cameras(document)["c2w"], C2W)


def test_a_lens_that_the_manifest_declares_is_refused_too(tiny):
    tiny.manifest["protocol"]["camera"] = {"model": "fisheye"}
    with pytest.raises(DataError, match=r"manifest\.json: it states another lens"):
        tiny.row()["intrinsics"][:]


def test_a_user_can_state_the_convention(tiny):
    document = LENS | {"poses": OPENGL.tolist(), "convention": "ours"}
    close(tiny.row_with_cameras(document, names={"camera_convention": "opengl"})["c2w"], C2W)
    with pytest.raises(DataError, match="not 'opngl'"):
        tiny.row(names={"camera_convention": "opngl"})
