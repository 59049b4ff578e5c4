"""geo4d's scorer, on outputs as people save them."""

import shutil

import numpy as np
import pytest
import torch
from pytest import approx

import datasets4d
from datasets4d.cli.demo.writers import write_mp4, write_pngs
from datasets4d.evaluation.outcomes import NoScore, State
from datasets4d.evaluation.scorers.novel_views import NovelViewScorer
from tests.evaluation import published
from tests.samples import first, pyav_frames, stream

SCORER = NovelViewScorer()
POSES = SCORER.metrics[2:]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("datasets4d.evaluation.metrics.frames.BLOCK_BYTES", 1)


def scored(row, output, case="a", metrics=SCORER.metrics):
    """The outcomes of a dict or of a folder, from only the columns that the scorer asks for."""
    output = output if isinstance(output, dict) else SCORER.open(output, case)
    outcomes = SCORER.score({name: row[name] for name in SCORER.columns(metrics)}, output, metrics)
    assert list(outcomes) == list(metrics)
    return outcomes


def states(outcomes):
    """Of the pictures' metrics and of the poses'. None is a score."""
    found = [own.state if isinstance(own, NoScore) else None for own in outcomes.values()]
    assert len({*found[:2]}) == len({*found[2:]}) == 1
    return found[0], found[2]


def expected(row, video, c2w):
    masks = [None] * len(video) if row["covisible_mask"] is None else row["covisible_mask"][:]
    frames = [own for own in zip(video, row["target_video"][:], masks) if own[2] is None or own[2].any()]
    means = {own.__name__: np.mean([own(*frame) for frame in frames]) for own in (published.psnr, published.ssim)}
    return approx(means | published.pose_errors(c2w, row["target_c2w"][:]), abs=2e-5)


@pytest.mark.parametrize("case", ["a", "scene.v2/pan.left"])
def test_an_mp4_and_its_cameras(source, tmp_path, case):
    row = first(source, "camxtime")
    write_mp4(tmp_path / f"{case}.mp4", row["video"])
    np.save(tmp_path / f"{case}.npy", row["c2w"][:][:, :3].astype("f4"))
    assert scored(row, tmp_path, case) == expected(row, pyav_frames(tmp_path / f"{case}.mp4"), row["c2w"][:])
    assert {tmp_path / f"{case}{end}" for end in (".mp4", ".npy", "")} <= set(SCORER.paths(tmp_path, case))


@pytest.mark.parametrize("naming", ["padded", "from one", "times"])
def test_pngs_are_scored_under_the_covisible_mask(sample, tmp_path, naming):
    row = first(sample, "dycheck")
    names = {"from one": [f"f{t + 1}" for t in range(len(row["video"]))], "times": [f"1_{t:05}" for t in row["time"]]}
    write_pngs(tmp_path / "a", row["video"], names.get(naming, ()))
    (tmp_path / "a/._00000.png").write_bytes(b"junk")
    np.save(tmp_path / "a.npy", row["c2w"][:])
    assert scored(row, tmp_path) == expected(row, row["video"][:], row["c2w"][:])


def test_a_functions_tensors_and_empty_masks(sample):
    row = first(sample, "dycheck")
    output = {"video": torch.tensor(row["video"][:] / 255)[None], "c2w": torch.tensor(row["c2w"][:])}
    row["covisible_mask"] = row["covisible_mask"][:]
    row["covisible_mask"][2] = False
    assert scored(row, output) == expected(row, row["video"][:], row["c2w"][:])
    row["covisible_mask"][:] = False
    assert states(scored(row, output)) == (State.UNCOMPUTABLE, None)
    assert scored(first(sample, "dycheck"), {"video": row["target_video"]}, metrics=["psnr"]) == {"psnr": np.inf}


def test_not_applicable_not_generated_and_no_pose_are_kept_apart(sample, tmp_path):
    paired, controlled = first(sample, "camxtime"), first(sample, "dynpose")
    video, c2w = {"video": paired["video"], "c2w": None}, {"c2w": controlled["control_c2w"]}
    (tmp_path / "a").mkdir()
    assert states(scored(paired, tmp_path)) == (State.NOT_GENERATED, State.NOT_GENERATED)
    assert states(scored(paired, video)) == (None, State.NO_POSE)
    assert states(scored(paired, video | {"c2w": paired["c2w"] * np.nan})) == (None, State.NO_POSE)
    assert states(scored(paired, c2w)) == (State.NOT_GENERATED, None)
    assert states(scored(controlled, video)) == (State.NOT_APPLICABLE, State.NO_POSE)
    assert scored(controlled, c2w, metrics=POSES) == approx(dict.fromkeys(POSES, 0), abs=1e-9)
    assert states(scored(first(sample, "dycheck", "generated_2"), video | c2w)) == (State.NOT_APPLICABLE,) * 2


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


VIDEO_FAULTS = {
    "short": lambda at, video: write_mp4(at / "a.mp4", video[1:]),
    "long": lambda at, video: write_pngs(at / "a", [*video, video[0]]),
    "small": lambda at, video: write_mp4(at / "a.MP4", video[:, 2:]),
    "empty": lambda at, video: (at / "a.mp4").touch(),
    "broken link": lambda at, video: (at / "a.mp4").symlink_to("nowhere"),
    "cut mp4": lambda at, video: (write_mp4(at / "a.mp4", video), cut(at / "a.mp4")),
    "cut png": lambda at, video: (write_pngs(at / "a", video), cut(at / "a/00007.png")),
    "one small png": lambda at, video: write_pngs(at / "a", [*video[1:], video[0, 1:]]),
    "gap": lambda at, video: (write_pngs(at / "a", [*video, video[0]]), (at / "a/00004.png").unlink()),
    "no numbers": lambda at, video: write_pngs(at / "a", video[:1], ["sheet"]),
    "both": lambda at, video: (write_pngs(at / "a", video), write_mp4(at / "a.mp4", video)),
}
POSE_FAULTS = {
    "short": lambda path, c2w: np.save(path, c2w[1:]),
    "scalar": lambda path, c2w: np.save(path, 1.0),
    "transposed": lambda path, c2w: np.save(path, (c2w + np.eye(4, k=3)).mT),
    "pickled": lambda path, c2w: np.save(path, {"c2w": c2w}),
    "text": lambda path, c2w: np.save(path, c2w.astype(str)),
    "cut": lambda path, c2w: (np.save(path, c2w), cut(path)),
    "folder": lambda path, c2w: path.mkdir(),
}


@pytest.mark.parametrize("fault", VIDEO_FAULTS)
def test_a_faulty_video_costs_only_its_metrics(sample, tmp_path, fault):
    row = first(sample, "camxtime")
    np.save(tmp_path / "a.npy", row["c2w"][:].astype("f2"))
    VIDEO_FAULTS[fault](tmp_path, row["video"][:])
    outcomes = scored(row, tmp_path)
    assert states(outcomes) == (State.ERROR, None) and outcomes["psnr"].cause.startswith(f"{tmp_path}/a")


@pytest.mark.parametrize("fault", POSE_FAULTS)
def test_faulty_cameras_cost_only_their_metrics(sample, tmp_path, fault):
    row = first(sample, "camxtime")
    write_mp4(tmp_path / "a.mp4", row["video"])
    POSE_FAULTS[fault](tmp_path / "a.npy", row["c2w"][:])
    outcomes = scored(row, tmp_path)
    assert states(outcomes) == (None, State.ERROR) and outcomes["ate"].cause.startswith(f"{tmp_path}/a.npy")


@pytest.mark.parametrize("change", [lambda v: v * np.nan, lambda v: v * 1.0, lambda v: v.transpose(0, 3, 1, 2), str])
def test_a_functions_faulty_video_is_an_error(sample, change):
    row = first(sample, "camxtime")
    assert scored(row, {"video": change(row["video"][:])})["ssim"].state == State.ERROR


def test_a_fault_of_the_reference_is_not_the_models(editable):
    row = first(editable, "dycheck")
    video = row["video"][:]
    shutil.rmtree(editable / "dycheck_eval/source")
    with pytest.raises(datasets4d.DataError, match="source"):
        SCORER.score(row, {"video": row["video"]}, ["psnr"])
    shutil.rmtree(editable / "dycheck_eval/target")
    with pytest.raises(datasets4d.DataError, match="target"):
        scored(row, {"video": video})


def test_through_score_with_a_metric_of_ones_own(sample, tmp_path):
    def frames(output, row):
        return len(output["video"][:])

    cases = stream(sample, "camxtime").take(3)
    good, corrupt, _ = rows = list(cases)
    for row in rows[:2]:
        write_pngs(tmp_path / row["case"], row["video"])
        np.save(tmp_path / f"{row['case']}.npy", row["c2w"][:])
    cut(tmp_path / corrupt["case"] / "00003.png")
    table = datasets4d.score(tmp_path, cases, [*SCORER.metrics, frames])
    assert table.iloc[0, :7].to_dict() == expected(good, good["video"][:], good["c2w"][:])
    assert table[["psnr", "ate", "frames"]].notna().to_numpy().tolist() == [[1, 1, 1], [0, 1, 0], [0, 0, 0]]
    assert "00003.png" in table["reason"].iloc[1]
