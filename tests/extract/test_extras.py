"""The ground truth beyond the benchmark's three files, on scenes whose answers are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from datasets4d.cli.extract import main
from datasets4d.extract.pipeline import extract_world, render_world, track_points
from tests.extract.relations import LAYOUT, read_case
from tests.extract.worlds import FILES, contents, drops, edit, liquid_world, make_world, quad, remeshed

STEP = 0.2  # metres per frame, which is 3 px at z = 2


def sliding(folder, *, carried=False, frames=4):
    """A wall at z = 5, and the object 7: a square at z = 2 that covers the columns 12 to 23, and moves right."""
    square = [quad(2, 0.4, (STEP * frame, 0, 0)) for frame in range(frames)]
    square = [remeshed(mesh, frame) for frame, mesh in enumerate(square)] if carried else square
    particles = drops(frames, (STEP, 0, 0), half=0.4)
    return make_world(folder, frames, {1: [quad(5, 9)] * frames, 7: square}, {"m": (particles, [7])})


def square_on(frame):
    mask = np.zeros((24, 36), bool)
    mask[6:18, 12 + 3 * frame : 24 + 3 * frame] = True
    return mask


@pytest.mark.parametrize("carried", [False, True])
def test_a_sliding_square(tmp_path, carried):
    extract_world(sliding(tmp_path / "world", carried=carried, frames=6), tmp_path / "out", extras="all")
    got = read_case(tmp_path / "out")
    squares = np.stack([square_on(frame) for frame in range(6)])
    assert_array_equal(got["object_ids"], np.where(squares, 7, 1))
    assert_array_equal(got["dynamic_mask"], squares)
    assert_allclose(got["backward_flow"], squares[1:, ..., None] * (-3, 0), atol=2e-3)
    assert got["backward_flow_valid"].all()
    assert_allclose(got["scene_flow"], squares[:-1, ..., None] * (STEP, 0, 0), atol=1e-5)
    leaving = squares[:-1] & (np.arange(36) >= 33)
    assert leaving.any()
    assert_array_equal(got["flow_occluded"], (squares[1:] & ~squares[:-1]) | leaving)
    assert_allclose(np.unique(got["tracks_3d"][..., 2].round(4)), [2, 5])


def test_motion_is_in_the_axes_of_a_turned_and_skewed_camera(tmp_path):
    c2w = np.array([[0, 0, 1, 3], [-1, 0, 0, 1], [0, -1, 0, 2], [0, 0, 0, 1.0]])
    intrinsics, step = np.array([[30, 2, 16], [0, 28, 13], [0, 0, 1.0]]), np.array([0.1, -0.2, 0.3])
    meshes = [quad(2, 9, frame * step) for frame in range(2)]
    meshes = [(vertices @ c2w[:3, :3].T + c2w[:3, 3], faces) for vertices, faces in meshes]
    materials = {"m": (np.zeros((2, 1, 3)), [1])}
    world = make_world(tmp_path / "world", 2, {1: meshes}, materials, intrinsics=intrinsics, extrinsic=c2w)
    extract_world(world, tmp_path / "out", extras="all")
    got = read_case(tmp_path / "out")
    assert np.abs(got["scene_flow"] - step).max() < 1e-5
    assert np.abs(np.diff(got["tracks_3d"], axis=1) - step).max() < 1e-5
    assert_array_equal(got["c2w"], [c2w] * 2)
    assert_array_equal(got["intrinsics"], [intrinsics] * 2)


def test_extras_are_added_to_a_finished_case_and_its_files_stay(tmp_path):
    world = liquid_world(tmp_path / "synthetic/a/world")
    extract_world(world, tmp_path / "together/a", extras="all")
    assert contents(tmp_path / "together/a").keys() == LAYOUT.keys()
    out, places = tmp_path / "out/a", ["--data", str(tmp_path), "--out", str(tmp_path / "out"), "--device=cpu"]
    extract_world(world, out)
    (out / "camera.npz").unlink()  # as an earlier release left it
    for extras in ([], ["--with=tracks_3d"], ["--with=occlusion,objects", "--with=backward"], ["--with=all"]):
        before = {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in out.iterdir()}
        assert main([*places, *extras]) == 0
        assert len(list(out.iterdir())) > len(before)
        assert before == {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in before}
    assert contents(tmp_path / "out") == contents(tmp_path / "together")
    assert not extract_world(world, out, extras="all")


def test_added_3d_tracks_follow_the_queries_that_are_there(tmp_path):
    world = sliding(tmp_path / "world")
    extract_world(world, tmp_path / "out")
    edit(tmp_path / "out/tracks.npz", queries=np.array([[0, 18, 12], [0, 2, 2]], np.float32))
    extract_world(world, tmp_path / "out", extras="tracks_3d")
    assert_allclose(np.load(tmp_path / "out/tracks_3d.npz")["tracks"][:, 0, 2], [2, 5])


def test_overwriting_renews_the_extras_of_an_earlier_run(tmp_path):
    extract_world(liquid_world(tmp_path / "old"), tmp_path / "out", extras="objects")
    extract_world(sliding(tmp_path / "new"), tmp_path / "out", overwrite=True)
    extract_world(tmp_path / "new", tmp_path / "expected", extras="objects")
    assert contents(tmp_path / "out") == contents(tmp_path / "expected")
    assert contents(tmp_path / "out").keys() == {*FILES, "camera.npz", "objects.h5"}


def test_an_unknown_extra_gets_the_valid_ones(tmp_path, capsys):
    assert main(["--data", str(tmp_path), "--with=objects,normals"]) == 1
    assert "'normals'. Choose from: objects, backward, occlusion, scene_flow, tracks_3d, all" in capsys.readouterr().err


def test_memory_gives_what_the_files_hold(tmp_path):
    world = liquid_world(tmp_path / "world", 4)
    extract_world(world, tmp_path / "out", extras="all")
    stored = read_case(tmp_path / "out")
    columns = ["depth", "dynamic_mask", "flow", "backward_flow", "flow_occluded", "scene_flow"]
    with render_world(world, columns) as rendering:
        entries = list(rendering)
    assert [len(entry) for entry in entries] == [6, 6, 6, 2]
    for name in columns:
        assert_array_equal([entry[name] for entry in entries if name in entry], stored[name])
    assert_array_equal(rendering.tracks.xy, stored["tracks"])


@pytest.mark.parametrize("carried", [False, True])
def test_tracks_start_from_given_queries_on_any_frame(tmp_path, carried):
    tracks = track_points(sliding(tmp_path / "world", carried=carried), [[2, 27, 10], [0, 27, 10], [3, 22, 8]])
    nan = np.nan
    assert_allclose(tracks.xy[..., 0], [[nan, nan, 27.5, 30.5], [27.5] * 4, [nan, nan, nan, 22.5]], atol=1e-4)
    assert_allclose(tracks.xyz[:, 3, 2], [2, 5, 2], atol=1e-5)
    assert_array_equal(tracks.visible, [[0, 0, 1, 1], [1, 1, 0, 0], [0, 0, 0, 1]])
    assert_array_equal(tracks.on_mask, [True, False, True])


def test_a_later_track_follows_an_object_that_came_late_until_its_topology_changes(tmp_path):
    meshes = [(np.empty((0, 3)), np.empty((0, 3))), quad(2), quad(2, 1, (STEP, 0, 0)), remeshed(quad(2), 1), quad(2)]
    world = make_world(tmp_path / "world", 5, {3: meshes}, {"m": (np.zeros((5, 1, 3)), [3])})
    tracks = track_points(world, [[1, 18, 12], [0, 18, 12]])
    assert_allclose(tracks.xy[..., 0], [[np.nan, 18.5, 21.5, np.nan, np.nan], [np.nan] * 5], atol=1e-4)


def test_a_query_counts_sampled_frames(tmp_path):
    meshes = [quad(2, 9, (frame / 150, 0, 0)) for frame in range(302)]
    world = make_world(tmp_path / "world", 302, {1: meshes}, {"m": (np.zeros((302, 1, 3)), [1])})
    assert_allclose(track_points(world, [[149, 4, 4]]).xy[0, 148:, 0], [np.nan, 4.5, 4.7], atol=1e-4)


@pytest.mark.parametrize("queries", [[[1, 2]], [[4, 1, 1]], [[0.5, 1, 1]], [[0, np.nan, 1]]])
def test_a_query_that_cannot_be_is_refused(tmp_path, queries):
    with pytest.raises(ValueError, match=r"quer.*expected.*\(t, x, y\)"):
        track_points(sliding(tmp_path / "world"), queries)
