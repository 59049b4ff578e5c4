import json
import shutil

import h5py
import numpy as np
import pytest
from PIL import Image

from datasets4d.cli import main
from datasets4d.cli.demo import writers
from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.mp4.decoder import Decoder
from datasets4d.kinds.colours import NOTHING, flow_colours
from datasets4d.viz.panels import Panels
from tests.samples import CONFIGS, edit_json, first, pyav_frames, run_python, stream, write_case


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = main(list(map(str, arguments)))
        out, error = capsys.readouterr()
        return status, json.loads(out) if "--json" in arguments else out + error

    return run


def faults(run, *arguments):
    status, found = run("check", *arguments, "--json")
    listed = [fault for config in found["configs"].values() for fault in config["faults"]]
    assert status == bool(listed) != found["ok"]
    return listed


def assert_each_once(listed, *fragments):
    assert [sum(fragment in fault for fault in listed) for fragment in fragments] == [1] * len(fragments), listed


def test_help_imports_nothing_heavy():
    report = "import atexit, sys; atexit.register(lambda: print({'numpy', 'datasets'} & {*sys.modules}))"
    printed = run_python("-c", f"{report}; from datasets4d.cli import main; main()", "--help")
    assert "extract" in printed and printed.endswith("set()\n")


def test_the_demo_writes_a_labelled_sample_that_passes_check(run, tmp_path):
    status, out = run("demo", tmp_path / "sample")
    assert status == 0 and "(4, 7, 256, 256, 2)  torch.float16" in out and "frames/s" in out
    assert "none of their data" in (tmp_path / "sample/GENERATED.txt").read_text()
    assert list(run("info", tmp_path / "sample", "--json")[1]["configs"]) == CONFIGS
    assert faults(run, tmp_path / "sample", "--deep") == []
    status, out = run("demo", tmp_path)
    assert status == 1 and "not empty" in out


def test_info(run, source, sample, package):
    real = run("info", source, "--json")[1]["configs"]["real"]
    assert (real["num_cases"], real["frames"], real["columns"]["video"]["cases"]) == (4, [1, 12], 2)
    assert real["columns"]["flow"]["decoded_bytes"] == sum(row["flow"].nbytes for row in stream(sample, "real"))
    files = [*sample.glob("real/*/*"), *sample.glob("videos/[aw]*"), *sample.glob("annotations/*/*")]
    assert real["file_bytes"] == sum(path.stat().st_size for path in files)
    assert "dynpose: 24 cases, 13 to 17 frames, 52x36" in run("info", package)[1]
    assert list(run("info", sample / "dycheck_eval", "--json")[1]["configs"]) == ["dycheck"]


def test_a_sound_source_has_no_faults(run, source, package):
    assert faults(run, source, "--deep") == faults(run, package) == []


def test_check_reports_every_fault_of_the_estimates(run, editable):
    for name in ("a_full/tracks.npz", "a_full/depth.h5", "c_one/moge.npz"):
        (editable / "real" / name).write_bytes(b"junk")
    with h5py.File(editable / "real/b_odd/flow.h5", "r+") as file:
        for frame in (3, 5):
            file["flow"].id.write_direct_chunk((frame, 0, 0, 0), b"\xff\xff")
    writers.write_npz(editable / "synthetic/B_02/semantic_tips.npz", embeddings=np.zeros((5, 1024)), stride=1)
    quick = ("a_full/tracks.npz", "a_full/depth.h5", "c_one/moge.npz", "tips is float64")
    assert_each_once(faults(run, editable), *quick)
    assert_each_once(faults(run, editable, "--deep"), *quick, "flow.h5: frame 3", "flow.h5: frame 5")


def test_check_counts_a_full_set(run, tmp_path):
    folder = write_case(tmp_path, "synthetic", "0", 2, 4, 4)
    for number in range(1, 99):
        shutil.copytree(folder, folder.with_name(str(number)))
    (folder / "semantic_tips.npz").unlink()
    assert_each_once(
        faults(run, tmp_path), "99 synthetic cases, and the card says 100", "case 0 has no semantic_tips.npz"
    )


def test_check_finds_wrong_pairs_rotations_and_axes(run, editable):
    def change_poses(path, change):
        edit_json(
            path,
            lambda file: [
                frame.update(transform_matrix=change(np.array(frame["transform_matrix"])).tolist())
                for frame in file["frames"]
            ],
        )

    for path in (editable / "spatialvid_eval").rglob("transforms.json"):
        change_poses(path, lambda pose: pose * [1, -1, -1, 1])
    change_poses(editable / "vista4d_eval/source/generated_1/transforms.json", lambda pose: pose * [1.1, 1, -1, 1])
    edit_json(
        editable / "camxtime_eval/manifest.json",
        lambda m: [m["cases"][0].update(target_path=None), m["cases"][1].update(source_path="/x")],
    )
    (editable / "camxtime_eval/target/generated_1/slowmo/extras/temporal_mapping.json").unlink()
    assert_each_once(
        faults(run, editable), "pan_left only in OpenGL axes", "push_in only in OpenGL axes", "is not a pose",
        "has the pair 'generated_1_backward'", "leaves its source",
        "slowmo: found no mapping file",
    )  # fmt: skip


def test_check_shows_what_an_assumed_name_missed(run, editable):
    for path in editable.glob("dynpose_eval/source/*/extras/pose.npz"):
        path.rename(path.with_name("cameras.npz"))
    out = run("check", editable, "--config", "dynpose")[1]
    assert "used by no column: extras/cameras.npz (2)" in out and "no case has vipe_c2w" in out


@pytest.mark.parametrize("config", CONFIGS)
def test_show_writes_a_sheet_and_a_video(run, sample, tmp_path, config):
    row = first(sample, config)
    for name in ("case.png", "case.mp4"):
        assert run("show", sample, config, row["case"], "-o", tmp_path / name)[0] == 0
    assert len(Image.open(tmp_path / "case.png").getcolors(1 << 24)) > 500
    assert len(pyav_frames(tmp_path / "case.mp4")) == row["num_frames"]


def test_show_at_the_edges(run, sample, tmp_path):
    assert run("show", sample, "real", "c_one", "-o", tmp_path / "one.png")[0] == 0
    for case, name, cause in (
        ("B_02", "x.png", "nothing to draw"),
        ("B_01", "x.gif", ".png, .mp4 or .rrd"),
        ("B", "x.png", "B_01, B_02"),
    ):
        status, out = run("show", sample, "synthetic", case, "-o", tmp_path / name)
        assert status == 1 and cause in out
    assert [path.name for path in tmp_path.iterdir()] == ["one.png"]


def test_flow_has_one_colour_scale(tmp_path):
    assert flow_colours(np.array([[[0, 0], [2, 0], [np.inf, 0]]]), 2).tolist() == [
        [[255] * 3, [255, 0, 0], list(NOTHING)]
    ]
    writers.write_h5(
        tmp_path / "real/a/flow.h5", flow=np.tile(np.float16([[1, 0], [4, 0]])[:, None, None], (1, 4, 4, 1))
    )
    slow, fast = Panels(first(tmp_path, "real", columns="flow"), [0, 1], 4).draw([0, 1])["flow"]
    assert (slow.getpixel((0, 0)), fast.getpixel((0, 0))) == ((255, 192, 192), (255, 0, 0))


def test_show_draws_around_an_unreadable_depth_frame(run, editable, tmp_path, caplog):
    path = editable / "dynpose_eval/source/generated_1/extras/depth.zip"
    path.write_bytes(path.read_bytes()[:60] + b"junk" + path.read_bytes()[64:])
    assert run("show", editable, "dynpose", "generated_1_pan_left", "-o", tmp_path / "case.png")[0] == 0
    assert "depth.zip: frame 0" in caplog.text


def test_check_compares_every_fixed_width(run, editable):
    writers.write_npz(editable / "real/a_full/semantic_tips.npz", embeddings=np.zeros((12, 768), "f4"), stride=1)
    writers.write_npz(editable / "dynpose_eval/source/generated_1/extras/intrinsics.npz", data=np.ones((13, 5), "f4"))
    assert_each_once(faults(run, editable), "tips has the shape (12, 768)", "vipe_intrinsics has the shape (13, 5)")


def test_a_deep_check_decodes_a_video_once_where_no_decoder_fits_in_memory(run, tmp_path, monkeypatch):
    write_case(tmp_path, "real", "a", 40, 32, 32, media=True)
    sent, send = [], Decoder.send
    monkeypatch.setattr(Decoder, "send", lambda self, packet: sent.append(packet) or send(self, packet))
    monkeypatch.setattr(LazyArray, "block", 4)
    monkeypatch.setattr("datasets4d.sets.checks.CACHE_BYTES", 8)
    assert faults(run, tmp_path, "--deep") == []
    assert 40 <= len(sent) <= 45
