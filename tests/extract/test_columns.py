"""Worlds and their extracted files as the `synthetic` config."""

import os
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import datasets4d
from datasets4d.cli import main
from datasets4d.extract.pipeline import extract_world
from datasets4d.extract.sample import write_sample_world
from datasets4d.viz.panels import Panels
from datasets4d.viz.sheets import _caption
from tests.extract.relations import read_case
from tests.extract.worlds import pack
from tests.samples import first


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("worlds")
    write_sample_world(root / "data/synthetic/a/world", frames=5, height=48, width=64, seed=0)
    extract_world(root / "data/synthetic/a/world", root / "gt/a", extras="all")
    pack(root / "data/synthetic/a/world", root / "packed/worlds/a.h5")
    return root


def test_every_file_gives_its_columns(root):
    row = first(root / "gt", "synthetic")
    for name, array in read_case(root / "gt/a").items():
        assert_array_equal(np.asarray(row[name]), array, strict=True)
    assert main(["check", str(root / "gt"), "--deep"]) == 0


def test_clips_cut_the_new_columns(root):
    cases = datasets4d.load_dataset(root / "gt", "synthetic", split="test")
    clip, stored = datasets4d.Clips(cases, 3, hop=2)[1], read_case(root / "gt/a")
    assert_array_equal(clip["scene_flow"], stored["scene_flow"][2:4])
    assert_array_equal(clip["object_ids"], stored["object_ids"][2:5])
    assert_array_equal(clip["tracks_3d"], stored["tracks_3d"][:, 2:5])


def test_show_draws_the_new_maps(root):
    panels = Panels(first(root / "gt", "synthetic"), [0, 4], 32)
    drawn = {"flow", "backward_flow", "scene_flow", "depth", "tracks", "object_ids", "dynamic_mask", "flow_occluded"}
    assert panels.draw([0, 4]).keys() == drawn
    assert "0 to 1" in _caption(panels, "flow", 0) and "1 to 0" in _caption(panels, "backward_flow", 0)


@pytest.mark.parametrize("form", ["data", "packed", "hub"])
def test_a_world_gives_its_video_and_camera(root, hub, form):
    source = hub.publish(root / "packed") if form == "hub" else root / form
    row, stored = first(source, "synthetic"), read_case(root / "gt/a")
    assert (row["case"], row["num_frames"], row["height"], row["width"], row["fps"]) == ("a", 5, 48, 64, 24)
    with av.open(str(root / "data/synthetic/a/world/render.mp4")) as video:
        assert_array_equal(row["video"][:], [frame.to_ndarray(format="rgb24") for frame in video.decode()])
    for name in ("c2w", "intrinsics"):
        assert_array_equal(np.asarray(row[name]), stored[name], strict=True)
    assert row["depth"] is None


def test_worlds_complete_ground_truth_that_has_no_camera(root, tmp_path):
    shutil.copytree(root / "gt", tmp_path / "gt")
    (tmp_path / "gt/a/camera.npz").unlink()
    assert first(tmp_path / "gt", "synthetic")["c2w"] is None
    row = first(tmp_path / "gt", "synthetic", extra_sources=root / "packed")
    assert (row["c2w"].shape, row["video"].shape, row["depth"].shape) == ((5, 4, 4), (5, 48, 64, 3), (5, 48, 64))


def test_no_world_is_downloaded_for_its_camera(root, hub, tmp_path):
    shutil.copytree(root / "packed", tmp_path / "repo")
    (tmp_path / "repo/videos").mkdir()
    shutil.copy(root / "data/synthetic/a/world/render.mp4", tmp_path / "repo/videos/a.mp4")
    repo = hub.publish(tmp_path / "repo")
    (row,) = datasets4d.load_dataset(repo, "synthetic", split="test")
    assert_array_equal(row["c2w"][:], read_case(root / "gt/a")["c2w"])
    downloaded = Path(os.environ["HF_HUB_CACHE"]).glob(f"*{repo[5:]}/snapshots/*/*/*")
    assert [path.name for path in downloaded] == ["a.mp4"]


def test_a_faulty_camera_is_named(root, tmp_path):
    shutil.copytree(root / "data", tmp_path / "data")
    (tmp_path / "data/synthetic/a/world/camera.json").write_text("{}")
    with pytest.raises(datasets4d.DataError, match=r"a/world/camera\.json: `intrinsics` is missing"):
        first(tmp_path / "data", "synthetic")["c2w"][0]
