"""The estimates as other systems leave them: in upper case, with junk, and with files that were cut short."""

import json
import shutil
import zipfile

import numpy as np
import pytest

from datasets4d import DataError
from tests.samples import STORED, assert_same, first, stored, stream, write_case
from tests.untidy import add_junk, rezip, to_upper_case


@pytest.fixture
def root(tmp_path):
    write_case(tmp_path / "tree", "real", "cup", 6, 10, 14, media=True)
    (tmp_path / "tree/metadata.jsonl").write_text('{"case": "cup", "note": 1}\n')
    return tmp_path / "tree"


@pytest.mark.parametrize("part", ["**/*", "videos/*", "real/*/*", "annotations/*"])
def test_upper_case_and_junk_change_nothing(root, hub, part):
    want = {column: stored(root, "real", "cup", column) for column in [*STORED, "video", "dynamic_mask"]}
    for path in root.rglob("*.npz"):
        rezip(path, str.upper)
    shutil.copytree(root / "real/cup", root / "real/__MACOSX")
    to_upper_case(root, part)
    add_junk(root)
    for source in (root, hub.publish(root)):
        (row,) = stream(source, "real")
        assert (row["height"], row["width"], row["stride"]) == (10, 14, 1)
        assert json.loads(row["metadata"])["metadata.jsonl"]["note"] == 1
        for column, values in want.items():
            assert_same(row[column], values)


def test_an_extra_source_joins_in_any_case(root, tmp_path):
    want = stored(root, "real", "cup", "video")
    (tmp_path / "extra").mkdir()
    (root / "videos").rename(tmp_path / "extra/videos")
    to_upper_case(tmp_path / "extra")
    assert_same(first(root, "real", extra_sources=[tmp_path / "extra"])["video"], want)


@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("real/cup/flow.h5", "FLOW.H5"),
        ("videos/cup.mp4", "cup.MP4"),
        ("videos/cup.mp4", "Cup.mp4"),
        ("metadata.jsonl", "Metadata.jsonl"),
    ],
)
def test_two_files_that_differ_only_in_case(root, hub, name, twin):
    if (root / name).with_name(twin).exists():
        pytest.skip("this file system ignores case")
    shutil.copy(root / name, (root / name).with_name(twin))
    for source in (root, hub.publish(root)):
        with pytest.raises(DataError, match=f"{twin} and {name} differ only in case"):
            first(source, "real")
        assert_same(first(source, "real", columns="tips")["tips"], stored(root, "real", "cup", "tips"))


@pytest.mark.parametrize("twin", ["TRACKS.npy", "tracks.NPY"])
def test_two_members_that_differ_only_in_case(root, twin):
    with zipfile.ZipFile(root / "real/cup/tracks.npz", "a") as archive:
        archive.writestr(twin, archive.read("tracks.npy"))
    with pytest.raises(DataError, match=r"tracks\.npz: (TRACKS and tracks|tracks\.npy and tracks\.NPY)"):
        first(root, "real")


@pytest.mark.parametrize("name", ["real/cup/depth.h5", "annotations/cup/dynamic_mask.npz", "metadata.jsonl"])
def test_an_empty_or_cut_file_is_named(root, tmp_path, hub, name):
    data = (root / name).read_bytes()
    for length in (0, 1, 21, len(data) // 2, len(data) - 2):
        (root / name).write_bytes(data[:length])
        for source in (root, hub.publish(root)):
            with pytest.raises(DataError, match=name):
                [np.asarray(value) for value in first(source, "real").values()]


@pytest.mark.parametrize(
    ("line", "cause"),
    [('{"case": "cup", "note": 2}', "other values for the case 'cup'"), ('{"case": null}', "a name under 'case'")],
)
def test_a_record_that_leaves_a_doubt(root, line, cause):
    with (root / "metadata.jsonl").open("a") as file:
        file.write(line)
    with pytest.raises(DataError, match=f"metadata.jsonl, line 2: .*{cause}"):
        first(root, "real")


def test_half_a_character_in_a_record_is_kept(root):
    (root / "metadata.jsonl").write_text(r'{"case": "cup", "note": "\ud83d"}')
    assert json.loads(first(root, "real")["metadata"])["metadata.jsonl"]["note"] == "\ud83d"
