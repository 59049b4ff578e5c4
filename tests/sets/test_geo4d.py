import io
import json
import os
import shutil
import tarfile
import zipfile

import numpy as np
import OpenEXR
import pytest
from PIL import Image

from datasets4d import Clips, DataError
from datasets4d.cli.demo import writers
from datasets4d.sets.geo4d.facts import FACTS as GEO4D
from tests.samples import assert_same, assert_same_rows, edit_json, first, moving_frames, pyav_frames, stream


def pngs(folder):
    return np.stack([np.asarray(Image.open(path)) for path in sorted(folder.iterdir())])


def cameras(path):
    document = json.loads(path.read_text())
    lens = [[{**frame, **document}[key] for key in ("fl_x", "fl_y", "cx", "cy")] for frame in document["frames"]]
    intrinsics = np.array([[[fx, 0, cx], [0, fy, cy], [0, 0, 1]] for fx, fy, cx, cy in lens], float)
    return np.array([frame["transform_matrix"] for frame in document["frames"]]), intrinsics


def edit_cases(root, config, **changes):
    edit_json(
        root / f"{config}_eval/manifest.json", lambda manifest: [case.update(changes) for case in manifest["cases"]]
    )


@pytest.mark.parametrize("config", GEO4D)
def test_pictures_and_cameras_are_what_is_stored(source, sample, config):
    root = sample / f"{config}_eval"
    entries = json.loads((root / "manifest.json").read_text())["cases"]
    for row, entry in zip(stream(source, config), entries, strict=True):
        assert (row["case"], row["scene"], row["caption"]) == (entry["case_id"], entry["scene_id"], entry["caption"])
        assert (row["height"], row["width"], json.loads(row["metadata"])["case"]) == (36, 52, entry)
        for prefix, path in (
            ("", entry["source_path"]),
            ("target_", entry["target_path"]),
            ("control_", entry["camera_control"]),
        ):
            want = (
                cameras(root / path if prefix == "control_" else root / path / "transforms.json")
                if path
                else (None, None)
            )
            assert_same(row[f"{prefix}c2w"], want[0])
            assert_same(row[f"{prefix}intrinsics"], want[1])
            if path and prefix != "control_":
                mp4 = root / path / "video.mp4"
                assert_same(
                    row[f"{prefix}video"], pyav_frames(mp4) if mp4.exists() else pngs(root / path / "rgb")[..., :3]
                )
    assert_same_rows(stream(root, config), stream(sample, config))


def test_extras_are_what_is_stored(source, sample):
    row, extras = first(source, "dynpose"), sample / "dynpose_eval/source/generated_1/extras"
    with zipfile.ZipFile(extras / "depth.zip") as archive:
        depth = [OpenEXR.File(io.BytesIO(archive.read(name))).channels()["Z"].pixels for name in archive.namelist()]
    assert "?" in repr(row["depth"])
    assert_same(row["depth"], np.stack(depth))
    for column, file, key in (
        ("vipe_c2w", "pose", "data"),
        ("vipe_frames", "pose", "inds"),
        ("vipe_intrinsics", "intrinsics", "data"),
    ):
        assert_same(row[column], np.load(extras / f"{file}.npz")[key])
    row = first(source, "spatialvid")
    assert (row["motion_tags"], row["crowd_density"], row["aesthetic_score"]) == (["left", "forward"], "Deserted", 4.5)


def test_groupings(sample):
    names = ("category", "supervision", "time_structure", "caption_origin", "trajectory", "pattern")
    found = [
        tuple(row[name] for name in names)
        for config in GEO4D
        for row in stream(sample, config).take(1 + (config == "dycheck"))
    ]
    assert found == [
        ("multi_view_novel_time", "paired", "retimed", "original", None, "backward"),
        ("multi_view", "mixed_pair", "synchronized", "generated", None, None),
        ("multi_view", "source_only", "synchronized", "generated", None, None),
        ("monocular", "camera_only", "original", "original", "pan_left", None),
        ("monocular", "camera_only", "subsampled", "generated", "pan_left", None),
        ("monocular", "camera_only", "original", "original", "arc-right", None),
    ]


def test_rule_1_paths_come_from_the_manifest(editable, sample):
    root = editable / "camxtime_eval"
    (root / "target/generated_1/backward").rename(root / "elsewhere")
    shutil.copytree(root / "target/generated_1/zigzag", root / "target/generated_1/backward")
    edit_json(
        root / "manifest.json",
        lambda m: (m["cases"][0].pop("target_path"), m["pairing"][0].update(target_path="elsewhere")),
    )
    assert_same(first(editable, "camxtime")["target_video"], first(sample, "camxtime")["target_video"])
    edit_cases(editable, "camxtime", target_path="target/generated_1/backward")
    with pytest.raises(DataError, match="and that of its pair"):
        first(editable, "camxtime")


def test_rule_2_a_decoy_target_folder_is_not_read(editable):
    shutil.copytree(editable / "dycheck_eval/target/generated_1", editable / "dycheck_eval/target/generated_2")
    row = first(editable, "dycheck", "generated_2")
    assert json.loads(row["metadata"])["manifest"]["protocol"]["has_target"]
    assert [name for name, value in row.items() if name.startswith(("target", "covis")) and value is not None] == []


def test_rule_3_a_control_is_no_target_and_not_the_sources_path(editable):
    root = editable / "dynpose_eval"
    shutil.copy(root / "source/generated_1/video.mp4", root / "camera_controls/generated_1/pan_left")
    row = first(editable, "dynpose")
    assert row["target_video"] is row["target_c2w"] is None
    assert not np.allclose(row["control_c2w"][-1], row["c2w"][-1], atol=0.1)


def test_rule_4_a_null_in_the_protocol_leaves_it_to_the_case(sample):
    found = {
        (row["num_frames"], len(row["video"]), row["fps"], row["fps_rational"]) for row in stream(sample, "dynpose")
    }
    assert found == {(13, 13, 30000 / 1001, "30000/1001"), (17, 17, 25.0, "25/1")}
    assert (first(sample, "spatialvid")["fps"], first(sample, "camxtime")["fps"]) == (None, 30.0)


def test_rule_5_times_come_from_the_mapping_files(editable):
    assert first(editable, "spatialvid")["time"][:3].tolist() == [4, 6, 9]
    mapping = {"source_cam_idx": list(range(13)), "source_motion_frame": [41] * 13}
    writers.write_json(
        editable / "camxtime_eval/target/generated_1/bullettime_mid/extras/temporal_mapping.json", mapping
    )
    row = first(editable, "camxtime", "*bullettime_mid")
    assert (row["time"][:].tolist(), row["target_time"][:].tolist()) == (list(range(13)), [41] * 13)
    assert json.loads(row["metadata"])["target_mapping"] == mapping


def test_rule_6_a_dycheck_pair_is_matched_by_time_id(tmp_path, hub):
    ids = {"source": [0, 1, 2, 3, 4, 5, 9, 10], "target": [2, 3, 5, 7, 10]}
    for camera, (side, times) in enumerate(ids.items()):
        stamps, folder = np.array(times, np.uint8), tmp_path / "dycheck_eval" / side
        writers.write_pngs(
            folder / "rgb", np.tile(stamps[:, None, None, None], (1, 4, 6, 3)), [f"{camera}_{t}" for t in times]
        )
        writers.write_cameras(folder, np.eye(4) + stamps[:, None, None] * np.eye(4, k=3), (5, 5, 3, 2), (4, 6))
        writers.write_json(folder / "extras/frame_mapping.json", {"frames": [{"time_id": time} for time in times]})
    writers.write_npz(folder / "seen.npz", any_name=np.tile(stamps[:, None, None] % 2, (1, 4, 6)))
    case = {"case_id": "a", "source_path": "source", "target_path": "target", "pair_id": "p", "num_frames": 8}
    writers.write_manifest(folder.parent, [case], {"seen.npz": "covisible"})
    for row in (first(tmp_path, "dycheck"), first(hub.publish(tmp_path), "dycheck")):
        assert row["num_frames"] == 4
        for prefix in ("", "target_"):
            for values in (row[f"{prefix}time"][:], row[f"{prefix}video"][:, 0, 0, 0], row[f"{prefix}c2w"][:, 0, 3]):
                assert values.tolist() == [2, 3, 5, 10]
        assert row["covisible_mask"][:, 0, 0].tolist() == [False, True, True, False]
        assert row["valid_mask"] is None  # the pictures have no alpha channel


def test_rule_7_a_mask_means_what_is_declared(editable):
    row, root = first(editable, "dycheck"), editable / "dycheck_eval"
    assert_same(row["valid_mask"], pngs(root / "source/generated_1/rgb")[..., 3] > 0)
    assert_same(row["covisible_mask"], pngs(root / "target/generated_1/covisible") > 0)
    assert row["dynamic_mask"] is None
    root = editable / "vista4d_eval"
    ball = pngs(root / "source/generated_1/masks/dynamic") > 0
    assert_same(first(editable, "vista4d")["dynamic_mask"], ball)
    edit_json(
        root / "manifest.json", lambda m: m["extensions"].update(masks={"masks/dynamic": {"meaning": "background"}})
    )
    row = first(editable, "vista4d")
    assert_same(row["dynamic_mask"], ~ball)
    assert_same(row["sky_mask"], np.load(root / "source/generated_1/extras/sky_masks.npz")["masks"])
    edit_json(root / "manifest.json", lambda m: m["extensions"].update(masks={"masks/dynamic": {"meaning": "people"}}))
    shutil.rmtree(root / "source/generated_1/masks/background")
    with pytest.raises(DataError, match="'masks/dynamic' means 'people'"):
        first(editable, "vista4d")["dynamic_mask"][0]
    assert_same(first(editable, "vista4d", names={"means_dynamic": "people"})["dynamic_mask"], ball)


def test_rule_8_translations_are_not_rescaled_and_say_their_unit(editable):
    folder = editable / "spatialvid_eval/source/generated_1"
    c2w = cameras(folder / "transforms.json")[0]
    c2w[:, :3, 3] = c2w[:, :3, 3] * 1e4 + 77
    writers.write_cameras(folder, c2w, (-40, -40, 26, 18), (36, 52))
    row = first(editable, "spatialvid")
    assert (row["translation_unit"], row["intrinsics"][0, 0, 0]) == ("unspecified", -40)
    assert_same(row["c2w"], c2w)
    edit_cases(editable, "spatialvid", translation_unit="meter")
    assert first(editable, "spatialvid")["translation_unit"] == "meter"


def test_an_unreadable_depth_frame_is_named_and_the_others_read(editable, sample):
    want, path = first(sample, "dynpose")["depth"], editable / "dynpose_eval/source/generated_1/extras/depth.zip"
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members |= {"00000.exr": b"junk", "00004.exr": members["00004.exr"][:-90]}
    del members["00007.exr"]
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    depth = first(editable, "dynpose")["depth"]
    assert_same(depth[[1, 8]], want[[1, 8]])
    for frame in (0, 4, 7):
        with pytest.raises(DataError, match=rf"depth\.zip: frame {frame} "):
            depth[frame]


def test_other_names_are_shown_and_can_be_overridden(editable, sample, tmp_path):
    root = editable / "spatialvid_eval"
    for path in root.rglob("*.json"):
        text = path.read_text()
        for old, new in (("source_path", "clip_at"), ("source_frame_index", "stamps"), ("transform_matrix", "raw")):
            text = text.replace(old, new)
        path.write_text(text)
    mapping = root / "source/generated_1/extras/temporal_mapping.json"
    edit_json(mapping, lambda file: [frame.update(shot=7) for frame in file["frames"]])
    with pytest.raises(DataError, match=r"manifest\.json, case .*no 'source_path'.*It holds: .*clip_at.*names="):
        first(editable, "spatialvid")
    row = first(editable, "spatialvid", names={"source_path": "clip_at"})
    with pytest.raises(
        DataError, match=r"temporal_mapping\.json: each of frames.shot, frames.stamps .*time_spatialvid"
    ):
        row["time"][:]
    with pytest.raises(DataError, match=r"transforms\.json: found no poses.*frames.raw \(13, 4, 4\).*camera_matrix"):
        row["c2w"][:]
    names = tmp_path / "names.json"
    writers.write_json(names, {"source_path": "clip_at", "time_spatialvid": ["stamps"], "camera_matrix": "raw"})
    columns = ["time", "c2w", "control_c2w"]
    assert_same_rows(stream(editable, "spatialvid", names=names), stream(sample, "spatialvid", columns=columns))


def test_the_assumed_variants_of_a_manifest(editable, sample):
    def vary(manifest):
        for number, case in enumerate(manifest["cases"]):
            folder = case["camera_control"].removesuffix("/transforms.json")
            case.update(camera_control={"path": folder} if number else f"./{folder}/")
            del case["caption"]
        manifest.update(pairing="unpaired", cases={case.pop("case_id"): case for case in manifest["cases"][::-1]})

    edit_json(editable / "vista4d_eval/manifest.json", vary)
    (editable / "vista4d_eval/source/generated_1/caption.txt").write_bytes("\ufeff공이 튄다\r\n".encode())
    rows = list(stream(editable, "vista4d"))
    assert_same_rows(rows, stream(sample, "vista4d", columns=["control_c2w", "trajectory", "fsff_c2w", "video"]))
    assert rows[0]["caption"] == "공이 튄다"


@pytest.mark.parametrize("config", GEO4D)
def test_json_as_people_save_it_gives_the_same_rows(editable, config):
    edit_cases(editable, config, caption="공이 튄다", 메모="그대로")
    want = [
        {name: np.asarray(value) if hasattr(value, "shape") else value for name, value in row.items()}
        for row in stream(editable, config)
    ]
    for path in (editable / f"{config}_eval").rglob("*.json"):
        value = json.loads(path.read_text("utf-8"), parse_int=float, object_pairs_hook=lambda pairs: dict(pairs[::-1]))
        path.write_text(json.dumps(value, indent=1, ensure_ascii=False), "utf-8-sig", newline="\r\n")
    assert_same_rows(stream(editable, config), want)
    assert "그대로" in want[0]["metadata"]


@pytest.mark.parametrize("key", ["source_path", "target_path", "camera_control"])
@pytest.mark.parametrize(
    "path", ["../../outside", "/etc", "source/../../../x", "..\\..\\x", "C:\\x", "https://example.org/x"]
)
def test_a_path_that_leaves_its_source_is_refused(editable, key, path):
    edit_cases(editable, "vista4d", **{key: path})
    with pytest.raises(DataError, match=r"manifest\.json, case .* leaves its source"):
        stream(editable, "vista4d")


def test_files_that_do_not_fit_their_case_are_errors(editable):
    writers.write_mp4(editable / "vista4d_eval/source/generated_1/video.mp4", moving_frames(12, 36, 52))
    with pytest.raises(DataError, match=r"video\.mp4: it holds an array of shape \(12,"):
        first(editable, "vista4d")["video"][0]
    (editable / "spatialvid_eval/source/generated_1/rgb/00003.png").unlink()
    with pytest.raises(DataError, match=r"rgb has 12 frames, and the sequence should have 13. 00002.png is fol"):
        first(editable, "spatialvid")["video"][0]
    with pytest.raises(DataError, match="no dynpose_eval/manifest"):
        first(editable / "vista4d_eval", "dynpose")


@pytest.mark.parametrize(
    ("size", "read"),
    [({"height": 36, "width": 52}, {"manifest.json"}), ({"resolution": [52, 36]}, {"manifest.json", "video.mp4"})],
)
def test_listing_every_dynpose_case_takes_a_handful_of_requests(editable, hub, size, read):
    root = editable / "dynpose_eval"
    like = json.loads((root / "manifest.json").read_text())["cases"][:12]
    for scene in range(377):
        shutil.copytree(root / "source/generated_1", root / f"source/{scene}", copy_function=os.link)
    cases = [
        case | {"case_id": f"{scene}_{case['case_id']}", "source_path": f"source/{scene}"}
        for scene in range(377)
        for case in like
    ]
    writers.write_manifest(root, cases, **size)
    assert len(Clips(stream(hub.publish(editable), "dynpose"), columns="video")) == 4524
    assert {entry["path"].split("?")[0].rpartition("/")[2] for entry in hub.log if entry["kind"] != "api"} == read
    assert hub.reset()["requests"] <= 10


def test_real_cameras_come_through_unchanged(shared, tmp_path):
    with tarfile.open(shared / "public-files/dycheck/paper-windmill.tar.gz") as archive:
        files = {
            member.name.rpartition("/")[2][:-5]: json.load(archive.extractfile(member))
            for member in archive
            if "camera/" in member.name
        }
    want = {}
    for side, camera in (("source", "0_"), ("target", "1_")):
        own = {int(name[2:]): value for name, value in sorted(files.items()) if name.startswith(camera)}
        want[side] = {
            time: np.r_[np.c_[np.transpose(c["orientation"]), c["position"]], np.eye(4)[3:]] for time, c in own.items()
        }
        lens = [[c["focal_length"], c["focal_length"], *c["principal_point"]] for c in own.values()]
        writers.write_cameras(tmp_path / "dycheck_eval" / side, np.stack(list(want[side].values())), lens, (960, 720))
        writers.write_json(tmp_path / "dycheck_eval" / side / "extras/frame_mapping.json", {"time_id": list(own)})
    case = {"case_id": "a", "source_path": "source", "target_path": "target", "num_frames": len(want["source"])}
    writers.write_manifest(tmp_path / "dycheck_eval", [case])
    row = first(tmp_path, "dycheck", columns=["c2w", "target_c2w", "time"])
    assert row["time"][:].tolist() == list(want["target"]) != list(want["source"])
    for column, side in (("c2w", "source"), ("target_c2w", "target")):
        assert_same(row[column], np.stack([want[side][time] for time in want["target"]]))

    paths, root = sorted((shared / "public-files/vista4d").glob("*.npz")), tmp_path / "vista4d_eval"
    for path in paths:
        writers.write_cameras(root / path.stem, np.load(path)["cam_c2w"], np.load(path)["intrinsics"], (480, 832))
        (root / path.stem / "extras").mkdir()
        shutil.copy(path, root / path.stem / "extras/original_fsff.npz")
    writers.write_manifest(
        root, [{"id": p.stem, "source_path": paths[0].stem, "camera_control": p.stem} for p in paths], num_frames=49
    )
    rows = stream(tmp_path, "vista4d", columns=["control_c2w", "control_intrinsics", "fsff_c2w", "fsff_intrinsics"])
    for row, stored in zip(rows, map(np.load, paths), strict=True):
        assert_same(row["control_c2w"], stored["cam_c2w"])
        assert_same(row["control_intrinsics"][:, [0, 1, 0, 1], [0, 1, 2, 2]], stored["intrinsics"])
        assert_same(row["fsff_c2w"], stored["cam_c2w_fsff"])
        assert_same(row["fsff_intrinsics"], stored["intrinsics_fsff"])


def test_other_dialects_of_transforms_json(shared, tmp_path):
    (tmp_path / "a").mkdir()
    writers.write_manifest(tmp_path, [{"id": 1, "source_path": "a"}], num_frames=1)
    shutil.copyfile(shared / "public-files/transforms/brush_transforms.json", tmp_path / "a/transforms.json")
    row = first(tmp_path, "vista4d", columns=["intrinsics", "width"])
    assert (row["width"], row["intrinsics"][0].tolist()) == (50, [[50, 0, 25], [0, 50, 25], [0, 0, 1]])
    writers.write_manifest(tmp_path, [{"id": 1, "source_path": "a"}], num_frames=1, width=50, height=50)
    shutil.copyfile(
        shared / "public-files/transforms/nerfstudio_lego_transforms_train.json", tmp_path / "a/transforms.json"
    )
    with pytest.raises(DataError, match=r"transforms\.json: found no fx .*camera_angle_x.*names="):
        first(tmp_path, "vista4d", columns="intrinsics")["intrinsics"][0]


@pytest.mark.parametrize("fault", ["extra cameras", "mapping order", "mask ids", "one mapping"])
def test_a_dycheck_pair_whose_files_disagree_is_refused(editable, fault):
    source, target = (editable / "dycheck_eval" / side / "generated_1" for side in ("source", "target"))
    if fault == "extra cameras":
        edit_json(target / "extras/frame_mapping.json", lambda mapping: mapping["frames"][0].update(time_id=0))
        edit_json(source / "transforms.json", lambda file: file["frames"].append(file["frames"][0]))
    elif fault == "mapping order":
        edit_json(source / "extras/frame_mapping.json", lambda mapping: mapping["frames"].reverse())
    elif fault == "mask ids":
        (target / "covisible/1_00003.png").rename(target / "covisible/1_00099.png")
    else:
        (target / "extras/frame_mapping.json").unlink()
        for number, path in enumerate(sorted((target / "rgb").iterdir())):
            path.rename(path.with_name(f"{number}.png"))
    column = {"extra cameras": "c2w", "mask ids": "covisible_mask", "one mapping": "target_video"}.get(fault, "video")
    with pytest.raises(DataError, match=r"generated_1.*(its case needs|should have the time id|found no)"):
        first(editable, "dycheck", columns=column)[column][0]


def test_pairs_by_id_and_a_partial_download(editable, sample):
    def vary(manifest):
        manifest["pairing"] = {pair.pop("pair_id"): pair for pair in manifest["pairing"]}
        del manifest["cases"][0]["target_path"]
        manifest["cases"].insert(0, {"id": "absent", "source_path": "nowhere"})

    edit_json(editable / "dycheck_eval/manifest.json", vary)
    assert_same(first(editable, "dycheck", "*cam1")["target_video"], first(sample, "dycheck")["target_video"])
