"""Several models and metrics: means, what is missing, intervals, and the tables that people pass."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from datasets4d import report
from datasets4d.evaluation.report.directions import METRICS, Metric
from datasets4d.evaluation.scorers.registry import Scorers
from tests.samples import stream

NAN = float("nan")
ROWS = [{"case": case} for case in "abcd"]


def scores(reasons="", **columns):
    frame = pd.DataFrame(columns, index=pd.Index(list("abcd")[: len(next(iter(columns.values())))], name="case"))
    return frame.assign(reason=reasons)


def overall(result):
    return result.to_frame(by=[]).set_index(["model", "metric"])


cell = st.none() | st.floats(0, 1)


@settings(max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("xyz"), cell, cell), min_size=1, max_size=12))
def test_means_are_pandas_with_gaps_filled_or_left_out(rows):
    rows = [("a", "x", 0.5, 0.25), ("b", "x", 0.5, 0.75), ("c", "y", 0.1, 0.2), *rows]
    frame = pd.DataFrame(rows, columns=["set", "scene", "p", "q"]).rename_axis("case").reset_index()
    tables = {model: pd.DataFrame({"psnr": frame[model], "depth_error": frame[model]}) for model in "pq"}
    sets = {name: own.to_dict("records") for name, own in frame.groupby("set")}
    got = report(tables, sets, by="scene", resamples=20).to_frame().set_index(["layer", "group", "model", "metric"])
    for metric, settled in [("psnr", frame.dropna()), ("depth_error", frame.fillna(2))]:
        groups = [("all", "all", settled), *(("scene", *group) for group in settled.groupby("scene"))]
        for layer, group, own in groups:
            for model in "pq":
                row = got.sort_index().loc[layer, group, model, metric]
                assert row["macro"] == pytest.approx(own.groupby("set")[model].mean().mean())
                assert (row["micro"], row["compared"]) == pytest.approx((own[model].mean(), len(own)))
                assert not row["micro_low"] > row["micro"] and not row["micro_high"] < row["micro"]


@pytest.mark.parametrize(
    ("reason", "mean", "state"),
    [
        ("track2d_dtw: error: no_video", 0.3, "error"),
        ("track2d_dtw: not_generated: no folder", 0.3, "not_generated"),
        ("track2d_dtw: uncomputable: submission_empty: nothing is visible", 0.3, "uncomputable"),
        ("track2d_dtw: uncomputable: reference_empty", 0.6, "uncomputable"),
        ("psnr, track2d_dtw: excluded: transparent\nate: no_pose: none", 0.6, "excluded"),
        ("track2d_dtw: not_applicable:", 0.6, "not_applicable"),
        ("psnr: not_applicable: another metric's reason", 0.3, "not_generated"),
        ("", 0.3, "not_generated"),
        ("ran out of memory: twice: sorry", 0.3, "error"),
        (" excluded ", 0.6, "excluded"),
    ],
)
def test_a_failure_counts_as_the_worst_value(reason, mean, state):
    row = overall(report(scores(["", reason], track2d_dtw=[0.6, NAN]), ROWS[:2])).iloc[0]
    assert (row["micro"], row[state], row["scored"], row["as_worst"]) == (mean, 1, 1, mean == 0.3)


def test_absent_rows_are_failures_unless_no_model_could_have_a_score():
    rows = [*ROWS[:3], {"case": "d", "transparent": True}]
    whole = scores(["", "", "depth_error: not_applicable: x"], depth_error=[0.5, 0.5, NAN])
    got = overall(report({"whole": whole, "short": scores(depth_error=[0.1])}, rows))
    assert got["micro"].tolist() == [0.5, 1.05] and got["micro_best"].tolist() == [True, False]
    assert got[["not_generated", "not_applicable", "excluded"]].to_numpy().tolist() == [[0, 1, 1], [1, 1, 1]]


def test_failing_on_hard_cases_gains_nothing():
    honest = scores(psnr=[30, 30, 10, 10], epe=[1, 1, 1, 1])
    failing = scores(["", "", "psnr: error: corrupt", "psnr: no_pose: x"], psnr=[29, 29, NAN, NAN])
    result = report({"honest": honest, "failing": failing}, ROWS)
    assert result["honest", "psnr"].overall == (30, 30, 2, 2)
    assert result["honest", "psnr"].unscored == {"cases": ["c", "d"]}
    assert result["honest", "epe"].overall == (1, 1, 4, 0) and result["failing", "epe"].overall.micro is None
    assert "30.00*" in str(result) and "2 of 4" in str(result) and "psnr: 1 no pose, 1 error." in str(result)
    assert "Compared on the cases that all models have: psnr." in result.to_latex()
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


def test_the_best_value_follows_the_direction():
    tables = {"p": scores(ssim=[0.9], ate=[0.9], lpips=[0.9]), "q": scores(ssim=[0.1], ate=[0.1], lpips=[0.1])}
    tables["tie"] = tables["p"]
    for directions, lpips in [(None, []), ({"lpips": False}, [("q", "lpips")])]:
        got = overall(report(tables, ROWS[:1], higher_is_better=directions))
        assert set(got.index[got["macro_best"]]) == {("p", "ssim"), ("tie", "ssim"), ("q", "ate"), *lpips}
    latex = report(tables, ROWS[:1], metrics={"ate": "ATE"}).to_latex(decimals=1)
    assert "model & ATE $\\downarrow$ \\\\\n\\midrule\np & 0.9 \\\\\nq & \\textbf{0.1} \\\\" in latex


def test_an_infinite_psnr_is_a_score():
    tables = {"copy": scores(psnr=[np.inf, 20, 20, 20]), "other": scores(psnr=[30, 31, 32, 33])}
    result = report(tables, ROWS)
    got = overall(result)[["micro", "micro_low", "micro_high", "micro_best", "scored"]]
    assert got.iloc[0].tolist() == [np.inf, 20, np.inf, True, 4] and 30 < got["micro_low"].iloc[1] < 31.5
    assert r"\textbf{\boldmath$\infty$} [20.00, $\infty$]" in result.to_latex() and "**∞**" in result.to_markdown()
    assert overall(report(scores(dynamic_iou=[np.inf, 1]), ROWS[:2]))["micro"].item() == 0.5


def test_intervals_are_scipys_over_scenes():
    rng = np.random.default_rng(0)
    sizes = {"large": rng.integers(1, 13, 60), "small": np.full(15, 12)}
    sets, tables, totals = {}, {}, []
    for name, counts in sizes.items():
        scene = np.repeat(np.arange(len(counts)), counts)
        values = rng.normal(20 + 5 * len(sets), 3, len(counts))[scene] + rng.normal(0, 0.3, len(scene))
        sets[name] = [{"case": f"c{case}", "scene": f"s{own}"} for case, own in enumerate(scene)]
        tables[name] = pd.DataFrame({"psnr": values}, index=[row["case"] for row in sets[name]])
        totals.append((np.bincount(scene, values), counts))

    def means(*drawn, axis):
        parts = np.array([[own[scenes].sum(axis) for own in total] for total, scenes in zip(totals, drawn)])
        return np.array([(parts[:, 0] / parts[:, 1]).mean(0), parts[:, 0].sum(0) / parts[:, 1].sum(0)])

    scenes = [np.arange(len(counts)) for counts in sizes.values()]
    want = stats.bootstrap(scenes, means, confidence_level=0.9, method="percentile", random_state=0)
    got = overall(report({"m": tables}, sets, confidence=0.9, resamples=10_000)).iloc[0]
    assert got[["macro_low", "micro_low"]].tolist() == pytest.approx(want.confidence_interval.low, abs=0.04)
    assert got[["macro_high", "micro_high"]].tolist() == pytest.approx(want.confidence_interval.high, abs=0.04)

    def ends(tables, sets, **options):
        return overall(report(tables, sets, **options)).loc["m"][["macro_low", "micro_high"]].to_numpy()

    backwards = {name: rows[::-1] for name, rows in reversed(sets.items())}
    assert ends({"other": tables, "m": tables}, backwards) == pytest.approx(ends({"m": tables}, sets), rel=1e-12)
    assert (ends({"m": tables}, sets, seed=1) != ends({"m": tables}, sets)).all()
    assert np.isnan(ends({"m": tables}, sets, resamples=0)).all()
    by_scene = report({"m": tables["small"]}, sets["small"]).to_frame("scene")
    assert by_scene["micro_low"].notna().tolist() == [True] + [False] * 15


def test_a_model_with_several_configs(sample):
    sets = {config: stream(sample, config) for config in ("dynpose", "spatialvid", "vista4d", "real")}
    names = {config: [row["case"] for row in cases] for config, cases in sets.items()}
    tables = {config: pd.DataFrame({"ate": 1.0 + at}, index=names[config]) for at, config in enumerate(sets)}
    tables["real"] = tables["real"].rename(columns={"ate": "semantic_tips"})
    joined = pd.concat(tables)
    saved = pd.read_csv(io.StringIO(joined.rename_axis([None, "case"]).to_csv()))
    result = report({"dynpose": tables, "joined": joined, "saved": saved}, list(sets.values()))
    for model in ("dynpose", "joined", "saved"):
        assert result[model, "ate"].overall.macro == 2 and result[model, "semantic_tips"].overall.macro == 4
    families = result["joined", "ate"].layers["trajectory_family"]
    assert list(families) == ["boom", "move", "orbit", "other", "pan", "push_pull", "tilt", None]
    assert families["push_pull"] == (1.5, 8 / 6, 6, 0)
    assert overall(result).loc[("joined", "ate"), "not_applicable"] == len(names["real"])
    assert "all (macro)" in result.to_latex() and "all (micro)" not in result.to_latex(mean="macro")
    assert "trajectory_family: pan" in str(result) and "trajectory_family" not in result.to_markdown()
    in_a_list = report([tables["dynpose"], tables["real"]], [sets["dynpose"], sets["real"]])
    assert in_a_list["model", "ate"].overall.micro == 1
    with pytest.raises(ValueError, match="Several cases are called"):
        report(tables["dynpose"], sets)


@pytest.mark.parametrize("names", [["007", "8", "09"], ["a,b", "é", 'c"d']])
@pytest.mark.parametrize("index_name", ["case", None])
@pytest.mark.parametrize("options", [{}, {"index_col": 0}, {"dtype": str}, {"dtype_backend": "pyarrow"}])
def test_a_table_that_went_through_csv(names, index_name, options):
    table = scores(["", "dynamic_iou: excluded: a: b\nown: error: x", ""], dynamic_iou=[0.5, NAN, NAN], own=[1, NAN, 2])
    table.index = pd.Index(names, name=index_name)
    rows = [{"case": name} for name in names]
    saved = pd.read_csv(io.StringIO(table.to_csv()), **options)
    assert report(saved, rows).to_csv() == report(table, rows).to_csv()


def test_a_table_saved_by_a_spreadsheet():
    text = "Case, Depth Error ,Reason,\na,0.5,,\n,,,\nb,, depth_error: excluded: transparent,\nc,,,\n"
    got = overall(report(pd.read_csv(io.StringIO(text)), ROWS[:3]))
    assert got["micro"].to_dict() == {("model", "Depth Error"): 1.25}


def test_a_table_made_by_hand():
    table = pd.DataFrame({"case": list("dcba"), "notes": "fine", "dynamic_iou": [0.9, "error", "excluded", " 0.6"]})
    assert overall(report(table, ROWS))["micro"].to_dict() == {("model", "dynamic_iou"): 0.5}
    assert overall(report({"m": pd.Series({"a": 1, "b": 2})}, ROWS))["micro"].to_dict() == {("m", "score"): 1.5}
    assert overall(report(scores(psnr=[]), ROWS))["not_generated"].item() == 4
    assert "0 of 4" in str(report(scores(psnr=[]), ROWS))


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (scores(psnr=[1, "2,5"]), {}, "'m': 'psnr' of the case 'b' is '2,5'"),
        (scores(psnr=[1]).rename({"a": "typo"}), {}, "'m': There is no case 'typo'"),
        (scores(psnr=[1, 2]).rename({"b": "a"}), {}, "'a' has two rows"),
        ([scores(psnr=[1])] * 2, {}, "'a' has two rows"),
        (scores(psnr=[1], ssim=[1]).rename(columns={"ssim": "psnr"}), {}, "Two columns"),
        ({"typo": scores(psnr=[1])}, {}, "a set 'typo'"),
        ([scores(psnr=[1]), {"a": 1}], {}, "one is a dict"),
        (scores(notes=["x"]), {}, "no metric to report"),
        (scores(psnr=[1]), {"metrics": "ssim"}, "no metric 'ssim'"),
        (scores(psnr=[1]), {"higher_is_better": {"lpips": False}}, "no metric 'lpips'"),
        (scores(psnr=[1]), {"higher_is_better": {"psnr": "lower"}}, "True or False"),
        (scores(psnr=[1]), {"confidence": 95}, "between 0 and 1"),
        (scores(psnr=[1]), {"by": "typo"}, "no column 'typo'"),
    ],
)
def test_what_is_refused(table, options, message):
    with pytest.raises(ValueError, match=message):
        report({"m": table}, ROWS, **options)


def test_every_scorers_metric_has_a_direction():
    assert [name for name in Scorers().metrics() if METRICS.get(name, Metric()).higher_is_better is None] == []
    assert all(METRICS[name].worst is not None for name in Scorers().of("real").all_metrics)
