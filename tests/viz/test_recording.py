import io
import sys
import tracemalloc
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation

import datasets4d
from datasets4d.cli import main
from tests.samples import CONFIGS, first, run_python

RrdReader = pytest.importorskip("rerun.chunk").RrdReader
SOURCE = "/world/cameras/source"


class Recording(dict):
    """By (entity, component), the value on each frame, or under None the static one."""

    def __init__(self, path):
        values, self.timelines = defaultdict(dict), set()
        for chunk in RrdReader(path).stream():
            batch = chunk.to_record_batch()
            self.timelines |= {field.name for field in batch.schema if field.metadata[b"rerun:kind"] == b"index"}
            frames = [None] if chunk.is_static else batch["frame"].to_pylist()
            for name in (name for name in batch.schema.names if ":" in name):
                values[chunk.entity_path, name.partition(":")[2]] |= zip(frames, batch[name])
        super().__init__(values)

    def array(self, entity, component, frame=None):
        return np.array(self[entity, component][frame].as_py())

    def c2w(self, entity, frame):
        rotation = self.array(entity, "mat3x3", frame).reshape(3, 3).T  # Rerun stores columns
        return np.c_[rotation, self.array(entity, "translation", frame)[0]]

    def pixels_of(self, points, frame):
        """Where the recorded source camera sees points of the world, as a share of its picture's sides."""
        c2w, lens = self.c2w(SOURCE, frame), self.array(f"{SOURCE}/image", "image_from_camera", frame).reshape(3, 3).T
        seen = (points - c2w[:, 3]) @ c2w[:, :3] @ lens.T
        return seen[:, :2] / seen[:, 2:] / self.array(f"{SOURCE}/image", "resolution", frame)


def recorded(item, folder, **options):
    assert datasets4d.show(item, folder / "case.rrd", **options) is None
    return Recording(folder / "case.rrd")


def wall(seed=0, frames=3, hw=(24, 40), depth_hw=None):
    """A moving, zooming camera before the plane z = 5 + x / 4. Its video is red to the right, and green downwards."""
    rng, (height, width) = np.random.default_rng(seed), hw
    c2w = np.tile(np.eye(4), (frames, 1, 1))
    c2w[:, :3, :3] = Rotation.from_rotvec(rng.uniform(-0.2, 0.2, (frames, 3))).as_matrix()
    c2w[:, :3, 3] = rng.uniform(-1, 1, (frames, 3))
    zooms = max(hw) * rng.uniform(1, 2, frames)
    lens = np.array([[[zoom, 0, 0.4 * width], [0, 1.1 * zoom, 0.6 * height], [0, 0, 1]] for zoom in zooms])
    y, x = (np.indices(depth_hw or hw) + 0.5) * np.divide(hw, depth_hw or hw)[:, None, None]
    rays = np.einsum("tij,hwj->thwi", c2w[:, :3, :3] @ np.linalg.inv(lens), np.stack([x, y, np.ones_like(x)], -1))
    normal = np.array([-0.25, 0, 1])
    depth = (5 - c2w[:, :3, 3] @ normal)[:, None, None] / (rays @ normal)
    video = np.zeros((frames, *hw, 3), np.uint8)
    video[..., 1], video[..., 0] = 255 * (np.indices(hw) + 0.5) / np.reshape(hw, (2, 1, 1))
    return {"video": video, "depth": datasets4d.array(depth, "depth"), "c2w": c2w, "intrinsics": lens}


def off_the_wall(points):
    return np.abs(points[:, 2] - 5 - points[:, 0] / 4).max()


@settings(max_examples=8)
@given(st.integers(0, 99), st.sampled_from([(24, 40), (41, 23), (30, 1001)]), st.sampled_from([None, (17, 29)]))
def test_the_cloud_lies_on_the_surface_in_the_colours_of_its_pixels(tmp_path, seed, hw, depth_hw):
    recording = recorded(wall(seed, 2, hw, depth_hw), tmp_path)
    for frame in range(2):
        points = recording.array("/world/points/depth", "positions", frame)
        assert len(points) > 900 and off_the_wall(points) < 1e-4
        colours = recording.array("/world/points/depth", "colors", frame)[:, None] >> [24, 16] & 255
        assert np.abs(colours / 255 - recording.pixels_of(points, frame)).max() < 0.04


def test_a_flipped_crop_is_of_a_mirrored_wall(tmp_path):
    clip = datasets4d.flip(datasets4d.crop(wall(), 3, 5, 16, 20))
    points = recorded(clip, tmp_path).array("/world/points/depth", "positions", 2)
    assert len(points) == 16 * 20 and off_the_wall(points * [-1, 1, 1]) < 1e-4


def test_tracks_in_the_world_are_seen_at_their_pixels(tmp_path):
    row, places = wall(), np.random.default_rng(0).uniform(-1, 1, (4, 3)) + np.array([0, 0, 5])
    local = np.einsum("tij,qj->qti", np.linalg.inv(row["c2w"]), np.c_[places, np.ones(4)])[..., :3]
    seen = np.einsum("tij,qtj->qti", row["intrinsics"], local)
    row |= {"tracks_3d": local, "tracks": seen[..., :2] / seen[..., 2:], "tracks_visible": np.ones((4, 3), bool)}
    row["tracks_visible"][0, 2], row["tracks_3d"][3, 2] = False, np.nan
    recording = recorded(row, tmp_path)
    assert np.allclose(recording.array("/world/points/tracks_3d", "positions", 2), places[:3], atol=1e-5)
    assert np.allclose(recording.array("/world/points/tracks_3d/trails", "strips", 2), places[:3, None], atol=1e-5)
    pixels = recording.array(f"{SOURCE}/image/tracks", "positions", 2)
    assert np.allclose(pixels / (40, 24), recording.pixels_of(places[1:], 2), atol=1e-5)


def test_disparity_is_fitted_to_the_point_map(tmp_path):
    depth = np.asarray(wall()["depth"])
    y, x = np.indices((24, 40)) + 0.5
    row = {
        "points": np.stack([(x - 20) / 30, (y - 12) / 30, np.ones_like(x)], -1) * depth[0, ..., None],
        "points_intrinsics": np.array([[30 / 40, 0, 0.5], [0, 30 / 24, 0.5], [0, 0, 1]]),
        "disparity": 7 / depth + 3,
    }
    recording = recorded(row, tmp_path)
    for entity, frame in (("points", None), ("disparity", 0)):
        points = recording.array(f"/world/points/{entity}", "positions", frame)
        assert np.allclose(points, row["points"].reshape(-1, 3), atol=1e-3)
    assert np.allclose(recording.array("/world/points/disparity", "positions", 2)[:, 2], depth[2].ravel(), atol=1e-3)


@pytest.mark.parametrize("config", CONFIGS)
def test_the_command_records_every_config(config, sample, tmp_path):
    row = {name: value for name, value in first(sample, config).items() if value is not None}
    assert main(["show", str(sample), config, row["case"], "-o", str(tmp_path / "case.rrd")]) == 0
    recording, last = Recording(tmp_path / "case.rrd"), row["num_frames"] - 1
    assert recording.timelines == {"frame"} and str(sample).encode() not in (tmp_path / "case.rrd").read_bytes()
    assert RrdReader(tmp_path / "case.rrd").blueprints()
    for camera, column in {"source": "c2w", "target": "target_c2w", "control": "control_c2w"}.items():
        if column in row:
            assert np.allclose(recording.c2w(f"/world/cameras/{camera}", last), row[column][last][:3], atol=1e-5)
            assert np.allclose(recording.array(f"/world/paths/{camera}", "strips"), row[column][:, :3, 3], atol=1e-5)
            lens = recording.array(f"/world/cameras/{camera}/image", "image_from_camera", last).reshape(3, 3).T
            assert np.allclose(lens, row[column.replace("c2w", "intrinsics")][last])
    entities = {entity.rpartition("/")[2]: entity for entity, _ in recording}
    for name in row.keys() & {"video", "target_video"}:
        assert sorted(recording[entities[name], "blob"].keys() - {None}) == list(range(last + 1))
        picture = Image.open(io.BytesIO(bytes(recording.array(entities[name], "blob", last)[0].tolist())))
        assert np.abs(np.asarray(picture, int) - row[name][last]).mean() < 10
    for name in row.keys() & {"dynamic_mask", "sky_mask", "covisible_mask"}:
        assert np.array_equal(recording.array(entities[name], "buffer", last)[0], row[name][last].ravel() != 0)
    if "covisible_mask" in row:
        assert entities["covisible_mask"].startswith("/world/cameras/target/")
    if "depth" in row:
        assert len(recording.array("/world/points/depth", "positions", last))


def test_what_is_missing_or_odd_is_drawn_around(tmp_path, caplog):
    row = wall()
    lost = row["c2w"].copy()
    lost[1] = np.nan
    row |= {"a/b c": datasets4d.array(lost, "pose"), "depth": datasets4d.array(np.full((3, 24, 40), np.inf), "depth")}
    row["ids"] = datasets4d.array(np.full((3, 24, 40), 300), "labels")
    del row["intrinsics"]
    recording = recorded(row, tmp_path)
    assert "no intrinsics" in caplog.text and not len(recording.array("/world/points/depth", "positions", 0))
    assert sorted(recording[r"/world/cameras/a\/b\ c", "translation"]) == [0, 2]
    assert (recording.array(f"{SOURCE}/image/ids", "buffer", 0).astype("u1").view("<u2") == 300).all()


def test_size_and_memory_do_not_grow_with_a_long_case(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("datasets4d.viz.recording.writer.MOST_FRAMES", 100)
    monkeypatch.setattr("datasets4d.viz.recording.writer.COLUMN_POINTS", 20_000)
    depth = datasets4d.array(np.ones((299, 240, 320), np.float32), "depth")
    recorded({"depth": depth}, tmp_path, frames=[0])  # the kernels and tables are loaded
    tracemalloc.start()
    datasets4d.show({"depth": depth}, tmp_path / "long.rrd")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    clouds = Recording(tmp_path / "long.rrd")["/world/points/depth", "positions"]
    assert sorted(clouds) == list(range(0, 299, 3)) and "one in 3" in caplog.text
    assert 15_000 < sum(map(len, clouds.values())) <= 20_000 and peak < depth.nbytes / 3


def test_without_rerun_the_error_says_what_to_install(sample, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "rerun", None)
    assert main(["show", str(sample), "real", "a_full", "-o", str(tmp_path / "case.rrd")]) == 1
    assert "pip install" in capsys.readouterr().err and not list(tmp_path.iterdir())
    assert datasets4d.show(wall()).width


def test_a_full_disk_or_a_disabled_rerun_keeps_the_earlier_file(tmp_path):
    script = """
import os, resource, signal, sys, numpy as np, datasets4d
row, path = {"video": np.random.default_rng(0).integers(0, 255, (4, 90, 120, 3), np.uint8)}, sys.argv[1]
datasets4d.show(row, path)
whole = open(path, "rb").read()
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
for most, switch in [(len(whole) // 2, "on"), (len(whole) - 900, "on")] * 20 + [(len(whole) * 2, "off")]:
    os.environ["RERUN"] = switch
    resource.setrlimit(resource.RLIMIT_FSIZE, (most, -1))
    try:
        datasets4d.show(row, path)
    except (OSError, ValueError) as error:
        print(type(error).__name__, open(path, "rb").read() == whole)
"""
    assert run_python("-c", script, tmp_path / "case.rrd") == "OSError True\n" * 40 + "ValueError True\n"
    assert [path.name for path in tmp_path.iterdir()] == ["case.rrd"]
