"""What users stored with an earlier release must open whole. The files in `stored` are never regenerated."""

import datasets
import pytest

import datasets4d
from datasets4d.cli import main
from tests.conftest import ROOT
from tests.samples import assert_same, assert_same_rows, first, pyav_frames, stream

V1, V2, V3 = (ROOT / f"tests/stored/v{number}" for number in (1, 2, 3))
RENAMED = {"flow": "motion", "disparity": "near", "tracks": "xy", "tracks_visible": "seen", "points_intrinsics": "K"}


@pytest.fixture(autouse=True)
def repos(hub):
    """The repos that the stored rows refer to."""
    hub.main["test/stored"], hub.commits["1" * 40] = "1" * 40, V1 / "source"
    hub.main["test/stored2"], hub.commits["2" * 40] = "2" * 40, V1 / "source2"
    hub.main["test/stored3"], hub.commits["3" * 40] = "3" * 40, V2 / "source"
    hub.main["test/stored4"], hub.commits["4" * 40] = "4" * 40, V3 / "source"


@pytest.mark.parametrize(
    ("config", "source", "package"),
    [("real", "source", "package"), ("dynpose", "source", "package"), ("dycheck", "source2", "package_dycheck")],
)
def test_format_1(config, source, package):
    want = list(stream(V1 / source, config))
    saved = datasets4d.load_from_disk(V1 / f"saved_{config}")
    assert_same_rows([dict.fromkeys(want[0]) | row for row in saved], want)  # a newer column must be None
    assert_same_rows(stream(V1 / package, config), want)


def test_format_1_mapped():
    (row,), want = datasets4d.load_from_disk(V1 / "saved_mapped"), first(V1 / "source", "real")
    assert_same(row["flow"], want["flow"][:] * 2)
    assert_same(row["tracks"], want["tracks"][:] + 1)
    assert_same(row["copy"], want["flow"])


def test_format_1_renamed():
    (row,), want = datasets4d.load_from_disk(V1 / "saved_renamed"), first(V1 / "source", "real")
    for old, new in RENAMED.items():
        assert_same(row[new], want[old])


def test_format_1_of_two_configs():
    synthetic, dynpose = datasets4d.load_from_disk(V1 / "saved_mixed")
    assert_same(synthetic["depth"], first(V1 / "source2", "synthetic")["depth"])
    assert_same(dynpose["depth"], first(V1 / "source", "dynpose")["depth"])


def clip(cases, columns):
    return datasets4d.crop(datasets4d.Clips(cases, columns=columns, size=(8, 12))[0], 1, 2, 6, 9)


def test_format_1_keeps_its_meaning(tmp_path):
    want = clip(stream(V1 / "source", "real"), list(RENAMED))
    renamed = datasets4d.load_from_disk(V1 / "saved_renamed")
    renamed.save_to_disk(tmp_path)
    for cases, names in (
        (datasets4d.load_from_disk(V1 / "saved_real").rename_columns(RENAMED), RENAMED),
        (stream(V1 / "package", "real"), {name: name for name in RENAMED}),
        (renamed, RENAMED),
        (datasets4d.load_from_disk(tmp_path), RENAMED),
    ):
        got = clip(cases, list(names.values()))
        for old, new in names.items():
            assert_same(got[new], want[old])
    mapped = datasets4d.load_from_disk(V1 / "saved_mapped")
    assert_same(clip(mapped, ["flow", "tracks"])["flow"], 2 * want["flow"])
    with pytest.raises(ValueError, match="'copy' is an array of unknown kind"):
        clip(mapped, ["copy"])


def test_format_1_keeps_each_depth_on_its_grid():
    synthetic, dynpose = datasets4d.load_from_disk(V1 / "saved_mixed")
    assert clip([synthetic], ["depth"])["depth"].shape == (2, 6, 9)
    for cases in ([dynpose], datasets4d.load_from_disk(V1 / "saved_dynpose"), stream(V1 / "package", "dynpose")):
        with pytest.raises(ValueError, match="not on the video's pixel grid"):
            clip(cases, ["depth"])


def test_format_2_keeps_a_rotated_video_as_it_was_stored():
    stored, flow = pyav_frames(V2 / "source/videos/a.mp4"), first(V2 / "source", "real", columns="flow")["flow"][:]
    saved = datasets4d.load_from_disk(V2 / "saved_real")
    assert_same(saved[0]["mine"], 2 * flow)
    for cases in (saved, stream(V2 / "package", "real")):
        item = datasets4d.Clips(cases, columns=["video", "flow", "height"])[0]
        assert item["height"] == 16
        assert_same(item["video"], stored)
        assert_same(item["flow"], flow)


def test_format_2_keeps_the_names_of_its_cameras():
    names = {"camera_matrix": "raw", "camera_fx": "horizontal"}
    saved = datasets4d.load_from_disk(V2 / "saved_vista4d")
    want = list(stream(V2 / "source", "vista4d", names=names, columns=saved.column_names))
    assert_same(saved[0]["c2w"], datasets4d.camera_path("orbit_left", 3))
    assert_same_rows(saved, want)
    assert_same_rows(stream(V2 / "package", "vista4d"), want)


def test_a_package_whose_cameras_are_references():
    want = list(stream(V3 / "source", "camxtime"))
    files = str(V3 / "package/data/camxtime/*.parquet")
    stock = datasets.load_dataset("parquet", data_files=files, streaming=True, features=datasets4d.features("camxtime"))
    for cases in (stream(V3 / "package", "camxtime"), stock["train"]):
        assert_same_rows(cases, want)
        window = datasets4d.Clips(cases.select_columns(["case", "c2w", "target_c2w"]), 2)[0]
        assert_same(window["c2w"], want[0]["c2w"][3:])  # the target runs backward
    assert main(["info", str(V3 / "package")]) == main(["check", str(V3 / "package")]) == 0
