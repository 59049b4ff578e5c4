"""The run: resuming, faults, a user's functions, and several configs."""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import datasets
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import datasets4d
from datasets4d.cli import main
from datasets4d.evaluation.outcomes import NoScore, State, read_reasons, write_reasons
from datasets4d.evaluation.scorers.ground_truth import GroundTruthScorer
from datasets4d.evaluation.scorers.world.scorer import WorldScorer
from tests.evaluation.submissions import FOUR, causes, score_pair, write_pair
from tests.extract.worlds import contents, edit
from tests.samples import forget, stream

CASES = ["a", "b", "c"]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return write_pair(tmp_path_factory.mktemp("pairs"), CASES)


@pytest.fixture
def root(original, tmp_path):
    return shutil.copytree(original, tmp_path / "pairs")


@pytest.fixture
def scored(monkeypatch):
    """A function that gives the metrics computed for each case since it was last called."""
    calls, score = {}, WorldScorer.score

    def recording(self, row, output, metrics):
        calls[row["case"]] = list(metrics)
        return score(self, row, output, metrics)

    monkeypatch.setattr(WorldScorer, "score", recording)
    return lambda: {case: calls.pop(case) for case in list(calls)}


def test_only_what_has_changed_is_scored_again(root, scored):
    before = contents(root)
    score_pair(root, "depth_error")
    assert scored() == {case: ["depth_error"] for case in CASES}
    first = score_pair(root)
    assert scored() == {case: [*FOUR[:2], FOUR[3]] for case in CASES}
    assert score_pair(root, streaming=True).equals(first) and not scored()
    assert contents(root) == before  # so a folder that is read-only will do

    camera = root / "model/b/world/camera.json"
    status = camera.stat()
    camera.write_text(camera.read_text().replace("-4.6", "-4.9"))
    os.utime(camera, ns=(status.st_atime_ns, status.st_mtime_ns))  # with its old size and time
    edit(root / "source/annotations/c/dynamic_mask.npz", mask=np.ones((8, 36, 48), "u1"))
    second = score_pair(root)
    assert scored() == {"b": FOUR, "c": ["dynamic_iou"]}
    assert (second[FOUR] != first[FOUR]).sum(axis=1).tolist() == [0, 4, 1]

    cases = datasets4d.load_dataset(root / "source", "real")
    assert datasets4d.score(root / "model", cases, overwrite=True).equals(second)
    assert scored() == dict.fromkeys(CASES, FOUR)


KILLED_RUN = """
import os, signal, sys, datasets4d
from datasets4d.evaluation.scorers.world.scorer import WorldScorer
score = WorldScorer.score
WorldScorer.score = lambda self, row, *rest: os.kill(os.getpid(), signal.SIGKILL) if row["case"] == "c" else score(self, row, *rest)
datasets4d.score(sys.argv[1] + "/model", datasets4d.load_dataset(sys.argv[1] + "/source", "real"), "depth_error")
"""  # noqa: E501


def test_a_killed_run_resumes(root, scored):
    environment = os.environ | {"DATASETS4D_THREADS": "1"}
    assert subprocess.run([sys.executable, "-c", KILLED_RUN, root], env=environment).returncode == -signal.SIGKILL
    assert score_pair(root, "depth_error")["depth_error"].notna().all()
    assert scored() == {"c": ["depth_error"]}


def test_a_faulty_or_missing_output_costs_its_case_alone(root, caplog):
    expected = score_pair(root)
    (root / "model/a/world/meshes/3.npz").write_bytes(b"\x1b[2J")
    shutil.rmtree(root / "model/c")
    table = score_pair(root)
    assert causes(table, "a") == dict.fromkeys(FOUR, "error invalid_world") and "3.npz" in table.loc["a", "reason"]
    assert table.loc["b"].equals(expected.loc["b"])
    assert causes(table, "c") == dict.fromkeys(FOUR, "not_generated there is no c/world")
    assert "1 of 3 cases have an error" in caplog.text


def test_an_error_is_not_saved(root, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(WorldScorer, "score", lambda *_: np.empty(1 << 60, "u1"))
        assert "MemoryError" in score_pair(root).loc["a", "reason"]
    assert not causes(score_pair(root))


def test_a_case_name_cannot_leave_the_folder(root):
    row = datasets4d.load_dataset(root / "source", "real", split="test")[0]
    table = datasets4d.score(root / "model/b", [row | {"case": "../a"}], "depth_error")
    assert "leaves its source" in table.loc["../a", "reason"]


@pytest.mark.parametrize("file", ["flow.h5", "tracks.npz", ".mp4"])
def test_a_network_fault_ends_the_run_and_is_no_result(root, hub, file):
    rows = list(stream(hub.publish(root / "source"), "real", cases="a"))
    forget()
    hub.hook = lambda request: request.name.endswith(file) and request.reply(503)
    with pytest.raises(datasets4d.HubError, match=file):
        datasets4d.score(root / "model", rows)
    hub.calm()
    assert datasets4d.score(root / "model", rows).equals(score_pair(root, cases="a"))


def test_a_stream_fetches_only_the_arrays_that_the_metrics_read(root, hub):
    rows = list(stream(hub.publish(root / "source"), "real"))
    forget()
    hub.reset()
    datasets4d.score(root / "model", rows, "depth_error")
    files = {request["path"].split("?")[0].rpartition("/")[2] for request in hub.log}
    assert files <= {"depth.h5", "a.mp4", "b.mp4", "c.mp4"} and "depth.h5" in files


SCALE = 1


def test_a_users_metrics_are_named_saved_and_follow_their_code(root, monkeypatch):
    log = root / "calls"

    def meshes(output, row):
        with log.open("a") as file:
            file.write(row["case"])
        return SCALE * len(list(output["world"].glob("meshes/*"))) + row["num_frames"]

    shutil.rmtree(root / "model/c")
    for _ in range(2):
        table = score_pair(root, ["depth_error", meshes, {"none": lambda *_: None, "bad": lambda output, _: output[0]}])
    assert [*table.columns] == ["depth_error", "meshes", "none", "bad", "reason"]
    assert table.loc["a", "meshes"] == 12 and log.read_text() == "ab"
    assert causes(table) == {"none": "uncomputable the function returned None", "bad": "error KeyError"}
    assert causes(table, "c")["meshes"].startswith("not_generated")
    monkeypatch.setitem(globals(), "SCALE", 2)
    assert score_pair(root, meshes).loc["a", "meshes"] == 16
    for value in (1, 2):
        assert score_pair(root, {"own": partial(lambda value, *_: value, value)}).loc["a", "own"] == value


def importable(output, row):
    return SCALE


def test_an_importable_metric_follows_its_globals_too(root, monkeypatch):
    monkeypatch.setitem(sys.modules, __name__, type(sys)(__name__))
    sys.modules[__name__].importable = importable
    assert score_pair(root, importable).loc["a", "importable"] == 1
    monkeypatch.setitem(globals(), "SCALE", 2)
    assert score_pair(root, importable).loc["a", "importable"] == 2


@pytest.mark.parametrize(
    ("metrics", "error", "words"),
    [
        ("depth", ValueError, "no metric 'depth'. Choose from: flow_distribution"),
        ([], ValueError, "empty"),
        ([lambda *_: 0, lambda *_: 1], ValueError, "Two metrics are called '<lambda>'"),
        ({"reason": len}, ValueError, "cannot be called 'reason'"),
        ({"a, b": len}, ValueError, "cannot be called"),
        ([partial(len)], TypeError, "one is a partial"),
    ],
)
def test_a_bad_choice_of_metrics(original, metrics, error, words):
    with pytest.raises(error, match=words):
        score_pair(original, metrics)


def test_a_function_is_called_in_order_on_this_thread_and_may_fail(sample):
    calls = []

    def model(row):
        calls.append((row["case"], threading.current_thread()))
        return {"a_full": lambda: {"guess": 3}, "b_odd": lambda: 1 / 0, "c_one": list}.get(row["case"], lambda: None)()

    table = datasets4d.score(model, stream(sample, "real"), {"guess": lambda output, row: output["guess"]})
    assert calls == [(case, threading.current_thread()) for case in table.index]
    assert table["guess"].tolist() == pytest.approx([3, np.nan, np.nan, np.nan], nan_ok=True)
    assert table["reason"].tolist()[1:] == [
        "guess: error: ZeroDivisionError: division by zero",
        "guess: error: the function returned a list; expected a dict of arrays, or None",
        "guess: not_generated: there is no output",
    ]


def test_cases_run_side_by_side_with_few_outputs_in_memory_and_each_its_own(monkeypatch):
    monkeypatch.setenv("DATASETS4D_THREADS", "2")
    buffer, waiting, together = np.zeros(1), [], threading.Barrier(2, timeout=20)

    def model(row):
        waiting.append(row["case"])
        assert len(waiting) <= 3
        buffer[:] = int(row["case"])
        return {"flow": buffer}

    def score(self, row, output, metrics):
        together.wait()
        time.sleep(0.01)
        waiting.remove(row["case"])
        return {"epe": output["flow"][0]}

    monkeypatch.setattr(GroundTruthScorer, "score", score)
    rows = [{"case": str(number), "config": "synthetic"} for number in range(8)]
    assert datasets4d.score(model, rows, "epe")["epe"].tolist() == list(range(8))


def test_each_case_of_a_mixture_gets_its_configs_scorer(sample, tmp_path):
    real, synthetic = (datasets4d.load_dataset(sample, name, split="test") for name in ("real", "synthetic"))
    mixed = datasets.concatenate_datasets([real, synthetic])
    for cases in (mixed, list(mixed), [real, synthetic], {"one": real, "other": synthetic}):
        table = datasets4d.score(tmp_path, cases, ["depth_error", "epe"])
        states = {case: [cause.split()[0] for cause in causes(table, case).values()] for case in ("a_full", "B_01")}
        assert states == {"a_full": ["not_generated", "not_applicable"], "B_01": ["not_applicable", "not_generated"]}
    with pytest.raises(ValueError, match="twice"):
        datasets4d.score(tmp_path, [real, real])
    with pytest.raises(ValueError, match="which config"):
        datasets4d.score(tmp_path, datasets4d.load_dataset(sample, "dycheck", split="test", columns="c2w")[0])


def test_a_name_in_two_configs_needs_a_folder_for_each(sample, tmp_path):
    row = datasets4d.load_dataset(sample, "dycheck", split="test")[0]
    rows = [row, row | {"config": "camxtime"}]
    with pytest.raises(ValueError, match="a folder of its name"):
        datasets4d.score(tmp_path, rows, "ate")
    (tmp_path / "camxtime").mkdir()
    np.save(tmp_path / "camxtime" / f"{row['case']}.npy", row["target_c2w"])
    table = datasets4d.score(tmp_path, rows, "ate")
    assert table.index.names == ["config", "case"]
    assert table["ate"].notna().to_dict() == {("dycheck", row["case"]): False, ("camxtime", row["case"]): True}
    assert datasets4d.report({"model": table}, rows)["model", "ate"].overall.scored == 1


@given(st.dictionaries(st.sampled_from(FOUR), st.tuples(st.sampled_from(State), st.text("a:, \n\x1b\u2028é"))))
def test_reasons_survive_any_cause(reasons):
    cell = write_reasons({metric: NoScore(*reason) for metric, reason in reasons.items()})
    assert {metric: reason.state for metric, reason in read_reasons(cell).items()} == {
        metric: state for metric, (state, _) in reasons.items()
    }
    assert "\x1b" not in cell


def test_the_command_compares_models_and_opens_only_the_files_that_it_needs(root, capsys):
    shutil.copytree(root / "model", root / "partial", ignore=shutil.ignore_patterns("b"))
    expected = score_pair(root, "depth_error")["depth_error"]
    (root / "source/real/a/tracks.npz").write_bytes(b"junk")
    command = ["score", str(root / "source"), "real", str(root / "model"), f"{root}/partial/", "--metric=depth_error"]
    assert main([*command, "--case", "a", "--case", "b"]) == 0
    means = {line.split()[0]: line.split()[1] for line in capsys.readouterr().out.splitlines() if " " in line}
    assert float(means["model"].rstrip("*")) == pytest.approx(expected[:2].mean(), abs=0.01)
    assert float(means["partial"]) == pytest.approx((expected["a"] + 2) / 2, abs=0.01)
    for more, words in ((["nowhere"], "no such folder"), (["--metric=psnr"], "no metric 'psnr'")):
        assert main([*command, *more]) == 1 and words in capsys.readouterr().err


@pytest.mark.parametrize(("name", "start"), [("a.tex", "\\begin{tabular}"), ("a.MD", "|"), ("a.csv", '"layer",')])
def test_the_command_writes_the_table_that_a_file_name_asks_for(root, tmp_path, name, start):
    mean = score_pair(root, "depth_error")["depth_error"].mean()
    command = ["score", str(root / "source"), "real", str(root / "model"), "--metric=depth_error"]
    assert main([*command, "-o", str(tmp_path / name)]) == 0
    table = (tmp_path / name).read_text("utf-8")
    assert any(line.startswith(start) for line in table.splitlines())
    assert any(abs(float(number) - mean) < 1e-3 for number in re.findall(r"\d+\.\d+", table))


@pytest.mark.parametrize(("name", "words"), [("a.pdf", "must end in"), ("nowhere/a.tex", "no folder")])
def test_a_table_that_cannot_be_written_is_refused_before_any_case_is_read(tmp_path, capsys, name, words):
    assert main(["score", "no source", "real", str(tmp_path), "-o", str(tmp_path / name)]) == 1
    assert words in capsys.readouterr().err
