"""DynPose's depth lies on the uncropped canvas, and in a clip on the video's grid."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import datasets4d
from datasets4d import Clips, DataError
from datasets4d.cli.demo import writers
from tests.samples import assert_same, stream
from tests.sets.tiny_geo4d import C2W, H, T, TinySet, W


def with_depth(root, canvas, corner, scale, sign=1, path="walk"):
    """A set whose video is the canvas from `corner` on, at `scale` canvas pixels to its one. Depth is 64 y + x."""
    tiny = TinySet(root, "dynpose")
    folder, (y, x) = tiny.sequence(path), np.indices(canvas)
    centre = np.array([canvas[1], canvas[0]]) / 2
    writers.write_exr_zip(folder / "depth.zip", [(64 * y + x) % 2048] * T)
    writers.write_npz(
        folder / "extras/intrinsics.npz", data=np.float32([[sign * 40, sign * 44, *centre]] * T), inds=np.arange(T)
    )
    writers.write_cameras(folder, C2W, np.array([40, 44, *(centre - corner[::-1])]) / scale, (H, W))
    return tiny


@settings(max_examples=20)
@given(st.integers(0, 7), st.integers(0, 9), st.sampled_from([0.5, 1, 1.25]), st.sampled_from([1, -1]))
def test_each_pixel_has_the_depth_of_its_ray(tmp_path_factory, top, left, scale, sign):
    tiny = with_depth(tmp_path_factory.mktemp("set"), (28, 50), (top, left), scale, sign)
    cases = stream(tiny.save(), "dynpose", columns="depth")
    y, x = np.floor((np.indices((H, W)) + 0.5) * scale)
    want = np.broadcast_to(64 * (top + y) + left + x, (T, H, W)).astype(np.float16)
    (row,) = cases
    assert row["depth"].shape == (T, 28, 50)
    assert_same(Clips(cases, 2)[1]["depth"], want[2:])
    assert_same(Clips(cases, size=(H // 2, W // 2))[0]["depth"], want[:, 1::2, 1::2])
    assert_same(datasets4d.flip(row)["depth"], want[:, :, ::-1])


def test_it_is_placed_from_a_package_and_after_saving(sample, package, tmp_path):
    want = np.asarray(next(iter(stream(sample, "dynpose")))["depth"])[:3, 6:-6]
    datasets4d.load_dataset(package, "dynpose", split="test[:1]", columns="depth").save_to_disk(tmp_path)
    for cases in (stream(package, "dynpose"), datasets4d.load_from_disk(tmp_path).rename_column("depth", "z")):
        clip = Clips(cases, 3, columns=[name for name in cases.column_names if name in ("z", "depth")])[0]
        assert_same(clip.get("depth", clip.get("z")), want)


def test_intrinsics_that_give_no_crop_place_nothing(tmp_path):
    tiny = with_depth(tmp_path, (28, 50), (20, 0), 1, path="outside")
    tiny.entry["source_path"] = "outside"
    with pytest.raises(ValueError, match="'depth' is not on the video's pixel grid"):
        Clips(stream(tiny.save(), "dynpose"), columns="depth", size=(8, 8))
    tiny = with_depth(tmp_path, (28, 50), (2, 2), 1)
    tiny.manifest["cases"].append({"case_id": "b", "source_path": "outside"})
    clips = Clips(stream(tiny.save(), "dynpose"), columns="depth", size=(8, 8))
    assert clips[0]["depth"].shape == (T, 8, 8)
    with pytest.raises(DataError, match=r"outside/depth\.zip: .*runs from 20\.0 to 36\.0"):
        clips[1]
