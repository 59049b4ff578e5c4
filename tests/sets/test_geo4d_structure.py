"""A geo4d set is read by its structure: paths, sizes, pictures, times and captions under any names."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import datasets4d
from datasets4d import Clips, DataError
from datasets4d.cli import main
from datasets4d.cli.demo import writers
from tests.samples import assert_same, first, run_python, stream
from tests.sets.tiny_geo4d import C2W, LENS, VIDEO, H, T, TinySet, W


@pytest.fixture
def tiny(tmp_path):
    return TinySet(tmp_path)


def test_the_shared_layouts(shared):
    assert "15 of 15 right" in run_python("-B", shared / "faults/geo4d_layouts.py")


@pytest.mark.parametrize(
    ("entry", "top"),
    [
        ({"source_path": "/workspace/dataset/geo4d_evals/vista4d_eval/walk/"}, {}),
        ({"source_path": "vista4d_eval\\walk"}, {}),
        ({"source_path": "/mnt/made/walk"}, {"dataset_root": "/mnt/made"}),
        ({"source_path": "walk/rgb"}, {}),
        ({"input_dir": "walk", "source": "pexels", "original_path": "/elsewhere/walk"}, {}),
        ({"source": {"rgb": "walk/rgb", "camera": "walk/transforms.json"}}, {}),
        ({"source_id": "s1"}, {"sources": [{"id": "s1", "path": "walk"}]}),
    ],
)
def test_the_ways_to_name_a_source(tiny, hub, entry, top):
    tiny.manifest |= top | {"cases": [entry]}
    for row in (tiny.row(), first(hub.publish(tiny.root), "vista4d")):
        assert (row["case"].partition("/")[0], row["scene"]) == ("walk", "walk")
        assert_same(row["video"], VIDEO)
        assert_same(row["c2w"], C2W)


@pytest.mark.parametrize(
    "control",
    [
        "left",
        "walk/left",
        {"trajectory_id": "left", "spec_path": "trajectory_specs/left.json"},
        {"dir": "camera_controls/walk/left", "file": "transforms.json", "id": "walk__left"},
    ],
)
def test_the_ways_to_name_a_control(tiny, control):
    writers.write_cameras(tiny.folder / "camera_controls/walk/left", C2W[::-1], list(LENS.values()), (H, W))
    tiny.entry |= {"scene": "walk", "camera_control": control}
    row = tiny.row()
    assert row["trajectory"] == "left"
    assert_same(row["control_c2w"], C2W[::-1])


@pytest.mark.parametrize(
    "protocol",
    [
        {},
        {"resolution": [W, H]},
        {"size": [H, W]},
        {"resolution": f"{W}x{H}"},
        {"video": {"height": 1080, "width": 1920}},
    ],
)
def test_size_length_and_rate_are_the_pictures(tiny, protocol):
    shutil.rmtree(tiny.source / "rgb")
    writers.write_mp4(tiny.source / "clip/walk.mp4", VIDEO, 25)
    tiny.manifest["protocol"] = protocol
    tiny.entry |= {"original_video": {"fps": 60, "num_frames": 300}, "source_fps": 60, "info": {"num_frames": 99}}
    row = tiny.row()
    assert (row["num_frames"], row["height"], row["width"], row["fps"], row["video"][:].shape) == (
        T,
        H,
        W,
        25,
        VIDEO.shape,
    )


def test_a_cases_own_folder_is_no_scene(tiny):
    tiny.sequence("cases/007/source")
    tiny.entry["source_path"] = "cases/007/source"
    assert tiny.row()["scene"] is None


def test_each_case_has_its_own_size(tiny):
    writers.write_pngs(tiny.folder / "small/rgb", VIDEO[:3, :4, :6])
    tiny.manifest = {"cases": [tiny.entry, {"case_id": "b", "source_path": "small"}]}
    assert [(row["num_frames"], row["height"], row["width"]) for row in stream(tiny.save(), "vista4d")] == [
        (T, H, W),
        (3, 4, 6),
    ]


@settings(max_examples=40)
@given(
    st.sampled_from(["{}.png", "frame_{:03}.PNG", "{:05}_rgb.png", "{:05}_cam0.png"]),
    st.integers(0, 1),
    st.sets(st.integers(0, 3)),
    st.data(),
)
def test_a_gap_or_a_stray_copy_never_shifts_a_frame(tmp_path_factory, pattern, start, lost, data):
    tiny = TinySet(tmp_path_factory.mktemp("set"))
    folder = tiny.source / "rgb"
    paths = [path.rename(folder / f"x{path.name}") for path in sorted(folder.iterdir())]
    paths = [path.rename(folder / pattern.format(start + t)) for t, path in enumerate(paths)]
    for ending in data.draw(st.sets(st.sampled_from([" (1)", " copy", " - Copy (2)", " 2"]))):
        original = data.draw(st.sampled_from(paths))
        shutil.copy(original, original.with_stem(original.stem + ending))
    (folder / "Thumbs.db").touch()
    for t in lost:
        paths[t].unlink()
    if lost:
        with pytest.raises(DataError, match="walk"):
            tiny.row()["video"][:]
    else:
        assert_same(tiny.row()["video"], VIDEO)


def test_numbers_with_a_gap_are_frames_only_if_they_are_the_times(tmp_path):
    tiny = TinySet(tmp_path, "spatialvid")
    (tiny.source / "rgb/00003.png").rename(tiny.source / "rgb/00007.png")
    with pytest.raises(DataError, match=r"rgb: .*00002\.png is followed by 00007\.png"):
        tiny.row()["video"][0]
    writers.write_json(tiny.source / "extras/temporal_mapping.json", [0, 1, 2, 7])
    assert_same(tiny.row()["video"], VIDEO)


def test_two_videos_are_a_doubt(tiny):
    for name in ("left", "right"):
        writers.write_mp4(tiny.source / f"{name}.mp4", VIDEO)
    with pytest.raises(DataError, match=r"each of left\.mp4, right\.mp4 could be its pictures.*names="):
        tiny.row()["video"][0]
    assert_same(tiny.row(names={"pictures": "rgb"})["video"], VIDEO)


STEPS, TIMES = [0, 1, 2, 3], [9, 7, 7, 2]


@pytest.mark.parametrize(
    ("mapping", "times"),
    [
        ({"n": STEPS, "cams": [4, 5, 6, 7], "orig": TIMES, "timestamps": [1, 1, 1, 1]}, TIMES),
        ([{"output_index": t, "moment": TIMES[t], "view": 3} for t in (2, 0, 3, 1)], TIMES),
        ({"map": {str(t): time for t, time in enumerate(TIMES)}}, TIMES),
        ({"pairs": list(zip(STEPS, TIMES))}, TIMES),
        ({"index": STEPS, "time_ids": STEPS, "rig": [1] * 4}, STEPS),
        ({"index": STEPS, "frame": STEPS[::-1]}, STEPS[::-1]),
        ({"source": {"motion": STEPS}, "target": {"motion": TIMES}}, TIMES),
        ({"index": STEPS, "camera": TIMES}, "found no list"),
        ({"target_index": STEPS, "time": [0, 0.5, 1, 1.5], "shape": [4, 8, 8, 3]}, "found no list"),
        ([{"target_frame": t, "moment": TIMES[t]} for t in (2, 0, 3, 1)], TIMES),
        ({"source_motion_frame": TIMES[:3], "source_frame_index": STEPS}, "one for each frame"),
        ({"a": TIMES, "b": TIMES[::-1]}, "each of a, b"),
        ({"motion_frame": [0, 0.5, 1, 1.5], "rig": TIMES}, "must be a whole number"),
        ({"motion_frame": TIMES[:3]}, "has 3 frames"),
        (None, None),
    ],
)
def test_times(tmp_path, mapping, times):
    tiny = TinySet(tmp_path, "camxtime")
    if mapping:
        writers.write_json(tiny.with_target() / "extras/temporal_mapping.json", mapping)
    tiny.with_target()
    row = tiny.row()
    assert_same(row["target_video"], VIDEO)
    assert row["time"] is None
    if isinstance(times, str):
        with pytest.raises(DataError, match=f"other.*{times}"):
            row["target_time"][:]
    else:
        assert_same(row["target_time"], times and np.array(times))


@pytest.mark.parametrize(
    ("entry", "file", "content"),
    [
        ({"prompt": {"text": "A walk.", "source": "Qwen"}, "caption_source": "model"}, None, None),
        ({"captions": {"source": "A walk."}}, None, None),
        ({"caption": "texts/a.txt"}, "texts/a.txt", "A walk.\n"),
        ({"caption_path": "all.json"}, "all.json", {"walk": "A walk.", "run": "A run."}),
        ({}, "walk/text/Prompt.JSON", {"text": "A walk.", "negative_prompt": "Blur."}),
        ({"video_caption": "A walk.", "metadata": {"camera_notes": "가" * 300}}, None, None),
        ({"caption": "walk/said"}, "walk/said", "A walk."),
        ({}, "walk/meta.json", {"caption": "A walk."}),
        ({}, "walk/transforms.json", {"caption": "A walk.", "c2w": C2W.tolist()}),
    ],
)
def test_captions(tiny, entry, file, content):
    tiny.entry |= entry
    if file:
        writers.write_json(tiny.folder / file, content)
    if isinstance(content, str):
        (tiny.folder / file).write_text(content)
    assert tiny.row()["caption"] == "A walk."


def test_a_caption_that_differs_among_a_sources_cases_is_the_targets(tmp_path):
    tiny = TinySet(tmp_path, "camxtime")
    tiny.with_target()
    (tiny.source / "caption.txt").write_text("Spinning.")
    tiny.manifest["cases"] = [tiny.entry | {"case_id": text, "caption": text} for text in ("Frozen.", "Backward.")]
    assert [(row["caption"], row["target_caption"]) for row in stream(tiny.save(), "camxtime")] == [
        ("Spinning.", "Frozen."),
        ("Spinning.", "Backward."),
    ]


def test_a_fault_stays_in_its_column(tiny, tmp_path):
    tiny.entry |= {"caption": "gone.txt", "dynamic_mask": "gone"}
    with pytest.warns(UserWarning, match=r"`caption` is None.*gone\.txt"):
        cases = datasets4d.load_dataset(tiny.save(), "vista4d", split="test")
    cases.save_to_disk(tmp_path / "saved")
    (row,) = cases = datasets4d.load_from_disk(tmp_path / "saved")
    assert row["caption"] is None
    assert_same(Clips(cases, columns="video", size=(H, W))[0]["video"], VIDEO)
    for use in (lambda: Clips(cases), lambda: row["dynamic_mask"].shape, lambda: np.asarray(row["dynamic_mask"])):
        with pytest.raises(DataError, match="declares a dynamic mask"):
            use()
    with pytest.raises(DataError, match=r"gone\.txt"):
        tiny.row(columns="caption")
    del tiny.entry["caption"]
    assert main(["build", str(tmp_path / "package"), str(tiny.save()), "--local"]) != 0


@pytest.mark.parametrize("evidence", ["name", "targets", "mapping"])
def test_a_set_under_anothers_name_is_refused(tmp_path, evidence):
    tiny = TinySet(tmp_path, "camxtime")
    writers.write_json(tiny.source / "extras/temporal_mapping.json", TIMES)
    tiny.with_target()
    tiny.manifest |= {"dataset": {"name": "CamXTime"}} if evidence == "name" else {}
    mine = (tiny.save() / "camxtime_eval").rename(tmp_path / "mine")
    assert first(mine, "camxtime")["time"][:].tolist() == TIMES
    with pytest.raises(DataError, match=r"manifest\.json: .*Load it as camxtime"):
        first(mine, "dynpose" if evidence == "targets" else "dycheck")


def test_a_function_mends_entries_and_check_shows_the_origins(tiny, tmp_path, capsys):
    tiny.manifest["cases"] = [{"what": "walk@24"}]
    code = (
        'def rewrite(entry):\n    path, fps = entry["what"].split("@")\n    return {"source_path": path, "fps": fps}\n'
    )
    (script := tmp_path / "mend.py").write_text(code)
    assert main(["check", str(tiny.save()), "--rewrite", str(script), "--json"]) == 0
    origins = {own["column"]: own for own in json.loads(capsys.readouterr().out)["configs"]["vista4d"]["origins"]}
    assert (origins["fps"]["value"], origins["video"]["file"]) == ("24.0", "vista4d_eval/walk/rgb")
    assert [origins["c2w"][part] for part in ("file", "key")] == [
        "vista4d_eval/walk/transforms.json",
        "frames.transform_matrix",
    ]
    assert main(["check", str(tiny.root), "--rewrite", str(script)]) == 0
    assert "frames.transform_matrix  nothing is declared" in capsys.readouterr().out
    with pytest.raises(TypeError, match="rewrite must return"):
        tiny.row(rewrite=lambda entry: None)


def test_check_counts_the_controls_that_bear_out_the_axes(sample, capsys):
    assert main(["check", str(sample), "--config", "dynpose"]) == 0
    assert "axes: 24 of 24 controls are source @ their standard path" in capsys.readouterr().out


def test_a_download_loads_offline_whatever_its_rows_were_made_from(tiny, hub, tmp_path):
    tiny.manifest["protocol"] = {}
    writers.write_json(tiny.source / "meta.json", {"caption": "A walk.", "convention": "opencv"})
    repo, columns = hub.publish(tiny.save()), ["caption", "height", "c2w"]
    datasets4d.load_dataset(repo, "vista4d", split="test", columns=columns, cache_dir=tmp_path / "cache")
    (snapshot,) = (tmp_path / "cache").glob("*/snapshots/*")
    row = first(snapshot, "vista4d", columns=["caption", "height"])
    assert (row["caption"], row["height"]) == ("A walk.", H)
