"""The report beside pandas with SciPy's bootstrap, and `download` beside the Hub's client."""

import io
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from huggingface_hub import snapshot_download
from scipy import stats

from benchmarks.data import Data
from benchmarks.harness import Contest, Server
from datasets4d import report
from datasets4d.cli import main
from datasets4d.kinds.camera_paths import PATHS
from datasets4d.sets.geo4d.facts import FACTS

MODELS, RESAMPLES = 4, 2000
METRICS = ["rotation_error", "translation_error", "ate", "rpe_translation", "rpe_rotation"]
LAYERS = ["category", "time_structure", "trajectory"]


def geo4d_cases() -> pd.DataFrame:
    """As many cases and scenes in each set as the card states."""
    rows = [
        {"case": f"{config}_{case}", "config": config, "scene": f"{config}_{case * facts.sources // facts.cases}"}
        | {"category": facts.category, "time_structure": facts.time_structure, "trajectory": list(PATHS)[case % 12]}
        for config, facts in FACTS.items()
        for case in range(facts.cases)
    ]
    return pd.DataFrame(rows).set_index("case", drop=False)


def made_up_scores(cases: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each model has no pose for one case in a hundred."""
    rng, tables = np.random.default_rng(0), {}
    for model in range(MODELS):
        table = pd.DataFrame(rng.gamma(2, size=(len(cases), len(METRICS))), cases.index, METRICS)
        failed = rng.random(len(cases)) < 0.01
        table[failed] = np.nan
        tables[f"model_{model}"] = table.assign(reason=np.where(failed, f"{', '.join(METRICS)}: no_pose: no file", ""))
    return tables


def _resampled_means(totals: list[np.ndarray], *drawn: np.ndarray, axis: int) -> np.ndarray:
    """Macro and micro means of every column. `totals` has each set's (columns + 1, scenes) sums, with counts last."""
    sums = np.stack([own[:, scenes].sum(axis) for own, scenes in zip(totals, drawn)])
    return np.stack([(sums[:, :-1] / sums[:, -1:]).mean(0), sums[:, :-1].sum(0) / sums[:, -1:].sum(0)])


def peer_report(tables: dict[str, pd.DataFrame], cases: pd.DataFrame, layers: list[str]) -> pd.DataFrame:
    """One vectorised bootstrap for each group, of all models and metrics at once, on each scene's sums."""
    common = pd.concat({model: table[METRICS] for model, table in tables.items()}, axis=1).dropna()
    common["count", ""] = 1.0
    labels = cases.loc[common.index].assign(all="all")
    results = {}
    for layer in ["all", *layers]:
        by_scene = common.groupby([labels[layer].rename("group"), labels["config"], labels["scene"]]).sum()
        for group, own in by_scene.groupby("group"):
            totals = [part.to_numpy().T for _, part in own.groupby("config") if len(part) > 1]
            scenes, means = [np.arange(part.shape[1]) for part in totals], partial(_resampled_means, totals)
            ends = stats.bootstrap(scenes, means, n_resamples=RESAMPLES, batch=100, method="percentile", random_state=0)
            numbers = np.concatenate([means(*scenes, axis=-1), *ends.confidence_interval])
            results[layer, group] = pd.DataFrame(numbers.T, common.columns[:-1])
    return pd.concat(results)


def _downloads(data: Data, server: Server, work: str, count: int) -> Contest:
    source, into = data.many(8), Path(tempfile.gettempdir(), "checkout")
    names = [f"case_{number:04d}" for number in range(count)]

    def ours(repo: str) -> None:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # the benchmarks print a table
            assert main(["download", repo, "real", *names, "--into", str(into)]) == 0

    def peer(repo: str) -> None:
        snapshot_download(
            repo, repo_type="dataset", allow_patterns=[f"real/{name}/*" for name in names], local_dir=into
        )
        for name in names:
            (into / "data/real" / name).mkdir(parents=True)
            (into / "real" / name).rename(into / "data/real" / name / "estimates")

    def afresh(side: Callable[[str], None]) -> Callable[[], None]:
        shutil.rmtree(into, ignore_errors=True)
        return partial(side, server.publish(source))

    return Contest(work, partial(afresh, ours), "`snapshot_download`, which checks no hash", partial(afresh, peer))


def reporting(data: Data, server: Server) -> Iterator[Contest]:
    cases = geo4d_cases()
    rows, tables = cases.to_dict("records"), made_up_scores(cases)
    scale = f"{len(cases):,} cases, {MODELS} models and {len(METRICS)} metrics"
    for work, layers in ((f"`report` of {scale}, by set", []), ("the same by three more layers", LAYERS)):
        yield Contest(
            work,
            lambda layers=layers: lambda: report(tables, rows, by=layers, resamples=RESAMPLES).to_latex(),
            "pandas and `scipy.stats.bootstrap`",
            lambda layers=layers: lambda: peer_report(tables, cases, ["config", *layers]).to_string(),
            "2x",
        )
    yield _downloads(data, server, "`download` of one typical case", 1)
    yield _downloads(data, server, "`download` of four typical cases", 4)
