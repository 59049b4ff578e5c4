"""Whole worlds whose depth, flow and tracks are known in closed form."""

import json

import av
import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from datasets4d.extract.sample import write_material, write_object, write_sample_world
from datasets4d.runtime.errors import DataError
from tests.extract.worlds import (
    FOCAL,
    HEIGHT,
    QUAD,
    WIDTH,
    K,
    contents,
    drops,
    edit,
    extract,
    liquid_world,
    make_world,
    quad,
    rays,
    remeshed,
)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "world"


def moving(folder, meshes, static=None):
    """A world whose object 2 is dynamic, with one particle, which is too few to carry anything."""
    objects = {2: meshes} | ({1: [static] * len(meshes)} if static else {})
    return make_world(folder, len(meshes), objects, {"m": (np.zeros((len(meshes), 1, 3)), [2])})


def test_depth_of_a_tilted_plane_through_a_skewed_and_turned_camera(folder):
    intrinsics = np.array([[31, 2.5, 15], [0, 28, 14], [0, 0, 1]])
    extrinsic = np.array([[0, 0, 1, 4], [1, 0, 0, -2], [0, 1, 0, 1], [0, 0, 0, 1]])
    vertices, faces = quad(0, 64)
    vertices[:, 2] = 3 + 0.5 * vertices[:, 0] - 0.25 * vertices[:, 1]  # it passes behind the camera
    plane = vertices @ extrinsic[:3, :3].T + extrinsic[:3, 3], faces
    got = extract(make_world(folder, 2, {1: [plane] * 2}, intrinsics=intrinsics, extrinsic=extrinsic))
    assert_allclose(got["depth"], [3 / (rays(intrinsics) @ [-0.5, 0.25, 1])] * 2, rtol=2e-7)
    assert got["valid"].all()
    assert not got["flow"].any()
    assert (got["shape"].tolist(), got["fps"], got["stride"]) == ([2, HEIGHT, WIDTH], 25, 1)


def test_flow_and_tracks_of_a_translation(folder):
    step = np.array([0.25, -0.125, 0.5])
    got = extract(moving(folder, [quad(2, 0.5, frame * step) for frame in range(3)]))
    points = 2 * rays()
    on = (np.abs(points[..., :2]) <= 0.5 + 1e-9).all(-1)
    later = (points + step) @ K.T
    assert_array_equal(got["valid"][0], on)
    assert_allclose(
        got["flow"][0][on], (later[..., :2] / later[..., 2:] - (rays() @ K.T)[..., :2])[on], rtol=1e-3, atol=1e-6
    )
    assert not got["flow"][0][~on].any()

    column, row = np.minimum(np.rint(got["queries"][:, 1:]), (WIDTH - 1, HEIGHT - 1)).astype(int).T
    path = (points[row, column, None] + np.arange(3)[:, None] * step) @ K.T
    assert_allclose(
        got["tracks"], np.where(on[row, column, None, None], path[..., :2] / path[..., 2:], np.nan), atol=1e-4
    )


def test_a_dynamic_object_on_the_last_row_and_column(folder):
    corner = np.array([WIDTH / 2, HEIGHT / 2, 0]) * 2 / FOCAL
    got = extract(moving(folder, [quad(2, 0.3, corner - (0.1 * frame, 0, 0)) for frame in range(2)], quad(5, 9)))
    last = (got["queries"][:, 1:] == (WIDTH - 0.5, HEIGHT - 0.5)).all(axis=1)
    assert got["on_mask"][last].tolist() == [True]
    assert_allclose(got["tracks"][last][0], [[WIDTH - 0.5, HEIGHT - 0.5], [WIDTH - 2, HEIGHT - 0.5]], atol=1e-4)
    assert got["flow"][0, -1, -1].tolist() == pytest.approx([-1.5, 0], abs=1e-3)


def test_one_frame(folder):
    got = extract(moving(folder, [quad(2, 9)]))
    assert_array_equal(got["depth"], np.full((1, HEIGHT, WIDTH), 2))
    assert (got["flow"].shape, got["valid"].shape) == ((0, HEIGHT, WIDTH, 2), (0, HEIGHT, WIDTH))
    assert got["visible"].shape == (len(got["queries"]), 1)
    assert got["visible"].all()
    with h5py.File(folder.with_name("world.out") / "flow.h5") as file:
        assert file["flow"].chunks is file["valid"].chunks is None


@pytest.mark.parametrize(("static_id", "flow"), [(1, 1.5), (3, 0)])
def test_the_higher_id_wins_a_tie_between_static_and_dynamic(folder, static_id, flow):
    world = moving(folder, [quad(2, 9), quad(2, 9, (0.1, 0, 0))])
    write_object(world, static_id, [quad(2, 7)] * 2)
    assert_allclose(extract(world)["flow"][..., 0], flow, atol=2e-3)


def test_flow_past_float16_is_infinite_and_valid_but_behind_the_camera_it_is_invalid(folder):
    got = extract(moving(folder, [quad(2, 9), quad(2, 9, (8000, 0, 0))]))
    assert got["valid"].all()
    assert np.isposinf(got["flow"][..., 0]).all()

    got = extract(moving(folder.with_name("behind"), [quad(2, 9), quad(-2, 9)]))
    assert not got["valid"].any()
    assert not got["flow"].any()
    assert np.isfinite(got["tracks"]).all()
    assert not got["visible"][:, 1].any()


def test_a_static_object_that_goes_has_valid_zero_flow_and_ends_its_tracks(folder):
    got = extract(make_world(folder, 3, {1: [quad(2, 9)] * 2}))
    assert got["valid"].all()
    assert np.isposinf(got["depth"][2]).all()
    assert np.isnan(got["tracks"]).all(axis=(0, 2)).tolist() == [False, False, True]


def test_a_long_world_is_thinned_and_its_unsampled_frames_still_end_tracks(folder):
    meshes = [remeshed(quad(2, 40, (frame / 16, 0, 0)), frame == 5) for frame in range(301)]
    got = extract(moving(folder, meshes))
    assert (got["stride"], len(got["depth"]), got["shape"][0]) == (2, 151, 301)
    assert_allclose(got["flow"][..., 0], FOCAL / 16, atol=2e-3)
    assert np.isfinite(got["tracks"]).any(axis=(0, 2)).tolist() == [True] * 3 + [False] * 148


def test_particles_carry_a_remeshed_surface(folder):
    got = extract(liquid_world(folder))
    liquid = got["depth"][:-1] == 2
    assert got["valid"].all()
    assert liquid.any()
    assert_allclose(got["flow"], liquid[..., None] * [1.5, 0], atol=2e-3)
    steps = np.diff(got["tracks"][..., 0]).round(3)
    assert {tuple(step) for step in steps.tolist()} == {(0, 0), (1.5, 1.5)}


def test_a_track_ends_with_its_particle_and_does_not_return(folder):
    positions = drops(4, (0.1, 0, 0))
    positions[2] = np.nan
    edit(liquid_world(folder, 4) / "dynamics/liquid.npz", pos=positions)
    got = extract(folder)
    carried = got["tracks"][:, 1, 0] > got["tracks"][:, 0, 0] + 1
    assert carried.any()
    assert np.isnan(got["tracks"][carried, 2:]).all()
    assert_array_equal(got["valid"][1], got["depth"][1] == 5)


def test_a_liquid_without_a_material_takes_the_solvers_tracers(folder):
    expected = extract(liquid_world(folder))
    (folder / "solver").mkdir()
    (folder / "solver/manifest.json").write_text(json.dumps({"liquid_ids": [2]}))
    assert_array_equal(extract(folder)["flow"], expected["flow"])  # a material names it, so no tracers are needed

    (folder / "dynamics/liquid.npz").rename(folder / "solver/tracers.npz")
    for key, array in extract(folder).items():
        assert_array_equal(array, expected[key])

    (folder / "solver/tracers.npz").unlink()
    with pytest.raises(DataError, match=r"solver/tracers\.npz: is missing.*python -m scorer\.liquid WORLD"):
        extract(folder)


def test_other_ways_to_save_the_same_world_give_the_same_arrays(folder):
    expected = extract(liquid_world(folder))
    camera = json.loads((folder / "camera.json").read_text(), parse_float=lambda text: int(float(text)))
    (folder / "camera.json").write_text(json.dumps(camera, indent=1), encoding="utf-8-sig", newline="\r\n")
    with np.load(folder / "meshes/2.npz") as archive:
        wide = {key: np.asfortranarray(array, ">i8" if "faces" in key else "f8") for key, array in archive.items()}
    (folder / "meshes/2.npz").unlink()
    np.savez(folder / "meshes/0002.npz", **dict(reversed(wide.items())))
    (folder / "meshes/._1.npz").write_bytes(b"an archiver's note")
    positions = drops(3, (0.1, 0, 0))
    edit(folder / "dynamics/liquid.npz", pos=np.asfortranarray(positions[:, :50]))
    write_material(folder, "liquid_rest", positions[:, 50:], [2])
    write_object(folder, 9, [(np.zeros(0), np.zeros(0))] * 3)
    with av.open(str(folder / "render.mp4"), "w") as video:
        stream = video.add_stream("mpeg4", rate=25, width=WIDTH, height=HEIGHT)
        for frame in [*(av.VideoFrame.from_ndarray(np.zeros((HEIGHT, WIDTH, 3), np.uint8)) for _ in range(3)), None]:
            video.mux(stream.encode(frame))
    for key, array in extract(folder).items():
        assert_array_equal(array, expected[key])


def test_extreme_geometry_leaves_the_rest_of_the_picture_alone(folder):
    expected = extract(liquid_world(folder))
    far = np.array([[3e38, 0, 1], [3e38, 3e38, -3e38], [3e38, -1, 1e-30], [3e38, 0, 1]])
    write_object(folder, 7, [(far, [*QUAD, [1, 1, 1]])] * 3)
    write_material(folder, "strays", np.stack([far, far, -far]), [2, 7])
    got = extract(folder)
    for key in ("depth", "flow", "valid", "tracks"):
        assert_array_equal(got[key], expected[key])


def test_the_bytes_do_not_depend_on_the_run_or_the_threads(folder):
    write_sample_world(folder, frames=9, height=72, width=96, seed=1)
    written = []
    for threads in (1, 2, 7):
        extract(folder, threads=threads)
        written.append(contents(folder.with_name("world.out")))
    assert written[0] == written[1] == written[2]


def test_the_samples_video_shows_what_moves(folder):
    write_sample_world(folder, frames=4, height=72, width=96, seed=0)
    got = extract(folder)
    with av.open(str(folder / "render.mp4")) as video:
        images = np.stack([frame.to_ndarray(format="rgb24", threads=1) for frame in video.decode(video=0)])
    colourful = (np.ptp(images[:-1], axis=-1) > 70) & np.isfinite(got["depth"][:-1])
    moves = got["flow"].any(axis=-1)
    assert (colourful & moves).sum() > 0.8 * (colourful | moves).sum() > 0
