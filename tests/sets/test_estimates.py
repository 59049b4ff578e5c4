import json
import shutil

import datasets
import pytest

import datasets4d
from datasets4d import DataError
from datasets4d.cli.demo.writers import write_mp4
from datasets4d.sets.estimates.facts import REPO as ESTIMATES_REPO
from datasets4d.sets.estimates.facts import VIDEO_REPOS
from tests.samples import STORED, assert_same, assert_same_rows, first, moving_frames, stored, stream, write_case


@pytest.mark.parametrize("kind", ["real", "synthetic"])
@pytest.mark.parametrize("streaming", [True, False])
def test_every_column_is_what_is_stored(source, sample, kind, streaming):
    splits = datasets4d.load_dataset(source, kind, streaming=streaming)
    assert list(splits) == ["test"]
    assert isinstance(splits["test"], datasets.IterableDataset if streaming else datasets.Dataset)
    rows = list(splits["test"])
    assert [row["case"] for row in rows] == sorted(path.name for path in (sample / kind).iterdir())
    for row in rows:
        for column in (*STORED, "video", "dynamic_mask"):
            assert_same(row[column], stored(sample, kind, row["case"], column, row["stride"]))


def test_scalars_and_metadata(source):
    names = ("num_frames", "height", "width", "fps", "stride", "transparent")
    rows = {row["case"]: row for kind in ("real", "synthetic") for row in stream(source, kind)}
    assert {case: tuple(row[name] for name in names) for case, row in rows.items()} == {
        "a_full": (12, 48, 64, 29.97, 1, False),
        "b_odd": (9, 23, 37, 29.97, 1, False),
        "c_one": (1, 8, 6, 29.97, 1, False),
        "wisa_80k_06_pouring_red_wine": (2, 10, 14, 29.97, 1, True),
        "B_01": (7, 24, 32, 29.97, 2, False),
        "B_02": (5, None, None, None, 1, False),
    }
    metadata = json.loads(rows["a_full"]["metadata"])
    assert metadata["flow.h5"] == {"model": "raft-large", "iterations": 12, "stride": 1}
    assert (metadata["tracks.npz"]["step"], metadata["geophys_dinov3.npz"]["layer"]) == (8, 18)
    for name in names:
        assert first(source, "synthetic", columns=name) == {"case": "B_01", name: rows["B_01"][name]}


def test_selection_opens_no_other_file(editable):
    for path in editable.rglob("*.*"):
        if path != editable / "real/b_odd/flow.h5":
            path.write_bytes(b"broken")
    (row,) = stream(editable, "real", columns=["flow", "height"], cases=["b_*"])
    assert (list(row), row["flow"][0].shape) == (["case", "height", "flow"], (23, 37, 2))


@pytest.mark.parametrize(
    ("options", "valid"),
    [
        ({"name": "rael"}, "real, synthetic"),
        ({"columns": ["flw"]}, "flow, flow_valid"),
        ({"cases": "x*"}, "a_full, b_odd"),
        ({"split": "train"}, "test"),
    ],
)
def test_a_wrong_name_gets_the_valid_ones(sample, options, valid):
    with pytest.raises(ValueError, match=f"Choose from: .*{valid}"):
        datasets4d.load_dataset(sample, **{"name": "real", **options})


def test_a_source_that_is_none_says_so(tmp_path, hub):
    with pytest.raises(FileNotFoundError, match="not a folder"):
        stream(tmp_path / "missing", "real")
    with pytest.raises(datasets4d.HubError, match="no such folder or dataset repo"):
        stream("test/missing", "real")
    (tmp_path / "notes.txt").touch()
    with pytest.raises(DataError, match=r"no case of 'real'.* holds: notes\.txt"):
        stream(tmp_path, "real")


def test_the_benchmarks_checkout(sample, tmp_path):
    moves = {
        "real/a_full": "data/real/a_full/estimates",
        "annotations/a_full": "data/real/a_full/annotation",
        "videos": "cases/real/a_full",
    }
    for old, new in moves.items():
        shutil.copytree(sample / old, tmp_path / new)
    (tmp_path / "cases/real/a_full/a_full.mp4").rename(tmp_path / "cases/real/a_full/reference.mp4")
    assert_same_rows(stream(tmp_path, "real"), stream(sample, "real", cases="a_full"))


def test_extra_sources_join_by_name_and_the_first_wins(sample, tmp_path, hub):
    for seed, name in enumerate(["one", "two"]):
        for case in ("B_02", "B_99"):
            write_case(tmp_path / name, "synthetic", case, 5, 6, 8, seed=10 + seed)
    (tmp_path / "one/synthetic").rename(tmp_path / "gt")
    assert [row["case"] for row in stream(tmp_path / "gt", "synthetic")] == ["B_02", "B_99"]
    with pytest.raises(DataError, match="no case of 'real'"):
        stream(tmp_path / "gt", "real")
    _, row = stream(sample, "synthetic", extra_sources=[hub.publish(tmp_path / "two"), tmp_path / "gt"])
    assert_same(row["depth"], stored(tmp_path / "two", "synthetic", "B_02", "depth"))
    assert_same(row["tips"], stored(sample, "synthetic", "B_02", "tips"))


def test_the_upstream_repo_finds_its_videos(editable, tmp_path, hub, sample):
    (videos := tmp_path / "companion").mkdir()
    for name in ("videos", "annotations"):
        shutil.move(editable / name, videos)
    (videos / "videos/B_01.mp4").unlink()
    (videos / "metadata.jsonl").write_bytes('\ufeff{"case": "a_full", "title": "물"}\r\n\r\n'.encode())
    hub.publish(editable, ESTIMATES_REPO)
    hub.publish(videos, VIDEO_REPOS["real"])
    for row in (first(ESTIMATES_REPO, "real"), first(videos, "real")):
        assert_same(row["video"], stored(sample, "real", "a_full", "video"))
        assert_same(row["dynamic_mask"], stored(sample, "real", "a_full", "dynamic_mask"))
        assert json.loads(row["metadata"])["metadata.jsonl"]["title"] == "물"
    assert first(ESTIMATES_REPO, "real", extra_sources=[])["video"] is None


def test_a_long_video_alone_is_thinned_by_the_benchmarks_rule(tmp_path):
    write_mp4(tmp_path / "videos/a.mp4", moving_frames(301, 16, 16))
    row = first(tmp_path, "synthetic")
    assert (row["stride"], row["num_frames"]) == (2, 151)
    assert_same(row["video"], stored(tmp_path, "synthetic", "a", "video", 2))


def test_files_that_disagree_on_the_timeline_are_refused(editable):
    write_mp4(editable / "videos/a_full.mp4", moving_frames(11, 48, 64))
    with pytest.raises(DataError, match=r"a_full\.mp4: it has T = 11, and .*flow\.h5 has 12"):
        first(editable, "real")


def test_a_folder_is_read_as_it_is_now(editable):
    assert len(datasets4d.load_dataset(editable, "real", split="test")) == 4
    write_case(editable, "real", "a_full", 12, 48, 64, seed=7)
    write_case(editable, "real", "new", 2, 4, 4)
    again = datasets4d.load_dataset(editable, "real", split="test")
    assert len(again) == 5
    assert_same(again[0]["flow"], stored(editable, "real", "a_full", "flow"))


def test_no_source_or_case_is_passed_over_in_silence(sample, tmp_path, caplog):
    write_case(tmp_path, "synthetic", "B_09", 2, 4, 4)
    (tmp_path / "worlds").mkdir()
    write_mp4(tmp_path / "videos/B_02.mp4", moving_frames(5, 6, 6))
    assert [row["case"] for row in stream(tmp_path, "synthetic")] == ["B_02", "B_09"]
    assert len(first(sample, "synthetic", "B_02", extra_sources=tmp_path)["video"]) == 5
    stream(sample, "real", extra_sources=tmp_path)
    assert "holds no file of any case of 'real'" in caplog.text
