"""The repo of videos that joins the upstream estimates without being named."""

import shutil

import pytest

import datasets4d
from datasets4d import DataError, HubError
from datasets4d.cli.demo.writers import write_mp4
from datasets4d.sets.estimates.facts import REPO, VIDEO_REPOS
from tests.samples import assert_same, assert_same_rows, moving_frames, stream

VIDEOS = VIDEO_REPOS["real"]


@pytest.fixture
def videos(editable, tmp_path, hub):
    """The folder behind the video repo."""
    (folder := tmp_path / "videos").mkdir()
    for name in ("videos", "annotations"):
        shutil.move(editable / name, folder)
    (folder / "videos/B_01.mp4").unlink()
    (folder / "metadata.jsonl").write_text('{"case": "a_full"}\n')
    hub.publish(editable, REPO)
    hub.publish(folder, VIDEOS)
    return folder


def warnings_in(caplog):
    return [record.message for record in caplog.records if record.name == "datasets4d"]


def test_extra_sources_come_before_the_default_and_an_empty_list_turns_it_off(videos, sample, tmp_path):
    write_mp4(tmp_path / "mine/videos/wisa_80k_06_pouring_red_wine.mp4", moving_frames(2, 10, 14))
    full, *_, wine = stream(REPO, "real", extra_sources=tmp_path / "mine", columns="video")
    assert full["video"].reference.source.startswith(f"hf://datasets/{VIDEOS}@")
    assert wine["video"].reference.source == str(tmp_path / "mine")
    assert {row["video"] for row in stream(REPO, "real", extra_sources=[], columns="video")} == {None}


def fail(hub, kind, status, test=lambda request: True):
    hub.hook = lambda request: (
        (request.repo, request.kind) == (VIDEOS, kind) and test(request) and request.reply(status)
    )


FAULTS = {
    "gated": lambda hub: hub.gated.update({VIDEOS: "hf_secret"}),
    "missing": lambda hub: hub.main.pop(VIDEOS),
    "no listing": lambda hub: fail(hub, "api", 500, lambda request: request.verb == "tree"),
    "a wrong listing": lambda hub: fail(hub, "api", 200, lambda request: request.verb == "tree"),
    "no files": lambda hub: fail(hub, "cdn", 503),
    "no downloads": lambda hub: fail(hub, "cdn", 500, lambda request: "Range" not in request.headers),
}


@pytest.mark.parametrize("streaming", [True, False])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_failing_repo_gives_none_and_one_warning(videos, editable, hub, caplog, fault, streaming):
    FAULTS[fault](hub)
    columns = ["flow", "video", "dynamic_mask", "height"]
    streaming = streaming and fault != "no downloads"
    rows = datasets4d.load_dataset(REPO, "real", split="test", streaming=streaming, columns=columns)
    assert_same_rows(rows, stream(editable, "real", columns=columns))
    (warning,) = warnings_in(caplog)
    assert VIDEOS in warning
    with pytest.raises(HubError):
        datasets4d.load_dataset(REPO, "real", extra_sources=VIDEOS)


@pytest.mark.parametrize("fault", ["junk", "empty", "another length"])
def test_a_faulty_file_costs_only_its_own_column(videos, sample, caplog, fault):
    (videos / "metadata.jsonl").write_text("junk")
    if fault != "another length":
        (videos / "videos/a_full.mp4").write_bytes(b"junk" * (fault == "junk"))
    else:
        write_mp4(videos / "videos/a_full.mp4", moving_frames(11, 48, 64))
    got, want = list(stream(REPO, "real")), list(stream(sample, "real"))
    assert got[0]["video"] is None and len(warnings_in(caplog)) == 1
    assert_same(got[0]["dynamic_mask"], want[0]["dynamic_mask"])
    assert_same(got[3]["video"], want[3]["video"])


def test_a_fault_of_the_estimates_is_still_an_error(videos, editable, caplog):
    (editable / "real/a_full/tracks.npz").write_bytes(b"junk")
    with pytest.raises(DataError, match=r"tracks\.npz"):
        list(stream(REPO, "real"))
    assert not warnings_in(caplog)


@pytest.mark.parametrize("status", [404, 500])
def test_one_failing_download_costs_only_its_own_column(videos, sample, hub, caplog, status):
    fail(hub, "cdn", status, lambda request: "Range" not in request.headers and "a_full/" in request.name)
    got, want = datasets4d.load_dataset(REPO, "real", split="test"), list(stream(sample, "real"))
    assert got[0]["dynamic_mask"] is None and len(warnings_in(caplog)) == 1
    for number in (0, 3):
        assert_same(got[number]["video"], want[number]["video"])
