"""`score`."""

import math
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from datasets4d.evaluation.outcomes import REASON, NoScore, State, write_reasons
from datasets4d.evaluation.run.cases import count_cases, each_case
from datasets4d.evaluation.run.choice import Choice, Metrics
from datasets4d.evaluation.run.outputs import Model, OutputFolder, OutputFunction
from datasets4d.evaluation.run.runner import Result, Runner
from datasets4d.evaluation.scorers.registry import Scorers
from datasets4d.extract.workers import count_workers
from datasets4d.runtime.log import log
from datasets4d.runtime.text import printable
from datasets4d.runtime.threads import cores

_OTHER_KIND = NoScore(State.NOT_APPLICABLE, "the metric is for another kind of case")


def score(
    outputs: str | Path | Model, cases: Any, metrics: Metrics = None, *, device: str = "cpu", overwrite: bool = False
) -> pd.DataFrame:
    """Score one model's outputs on all cores. A faulty output costs only its own case.

    A folder's scores are saved as they are made, so the same call resumes a run that was stopped. A case is scored
    again once its output, its reference or the metric has changed.

    Args:
        outputs: The model's folder. It holds `<case>/world/` for `real`, `<case>.npz` for `synthetic`, and for geo4d
            `<case>.mp4` or `<case>/` of PNGs, and `<case>.npy` with the estimated cameras. It may also be a function
            from a row to a dict of arrays, or to None where there is no output.
        cases: A dataset or a stream from `load_dataset`, or a list of them.
        metrics: The names of the metrics, and your own functions `metric(output, row)` that return a number. A dict
            gives the functions other names. The default is the usual metrics of the cases' config.
        device: Where worlds are rendered: "cpu", or "cuda", which needs nvdiffrast.
        overwrite: Score every case again, whatever was saved.

    Returns:
        A table indexed by `case`, with a column for each metric. Where there is no score it has NaN, and the column
        `reason` says why. If two configs have a case of one name, the index is (`config`, `case`).

    Raises:
        HubError: A reference could not be fetched. The finished cases are saved.

    Example:
        >>> table = datasets4d.score(lambda row: {"guess": 10}, cases, {"miss": lambda output, row: output["guess"]})
        >>> float(table.loc["a_full", "miss"])
        10.0
        >>> datasets4d.score(".", cases, "depth_error").loc["a_full", "reason"].split(": ")[:2]
        ['depth_error', 'not_generated']
    """
    scorers = Scorers(device)
    choice = Choice(metrics, scorers.metrics())
    source = OutputFunction(outputs) if callable(outputs) else OutputFolder(outputs, overwrite=overwrite)
    title = "Scoring" if callable(outputs) else f"Scoring {printable(Path(outputs).name)}"
    interval = 0.2 if sys.stderr.isatty() else 10  # a log file keeps every refresh
    workers = count_workers(cores(), cores())
    with closing(Runner(source, scorers, choice).results(each_case(cases), workers)) as running:
        results = sorted(tqdm(running, title, count_cases(cases), unit="case", mininterval=interval))
    _warn_of_errors(results)
    return _table(results, choice.names)


def _table(results: Sequence[Result], metrics: list[str] | None) -> pd.DataFrame:
    if metrics is None:
        metrics = list(dict.fromkeys(metric for result in results for metric in result.outcomes))
    index = pd.Index([result.case for result in results], name="case")
    if not index.is_unique:
        index = pd.MultiIndex.from_arrays([[result.config for result in results], index], names=["config", "case"])
    rows = [{metric: result.outcomes.get(metric, _OTHER_KIND) for metric in metrics} for result in results]
    numbers = [[math.nan if isinstance(outcome, NoScore) else outcome for outcome in row.values()] for row in rows]
    table = pd.DataFrame(numbers, index, metrics, dtype=float)
    table[REASON] = [write_reasons(row) for row in rows]
    return table


def _warn_of_errors(results: Sequence[Result]) -> None:
    """A mistake in a user's own function would otherwise show only as NaN."""
    causes = {
        (result.config, result.case): outcome.cause
        for result in results
        for outcome in result.outcomes.values()
        if isinstance(outcome, NoScore) and outcome.state is State.ERROR
    }
    if causes:
        (_, case), cause = next(iter(causes.items()))
        log.warning("%d of %d cases have an error. The first is %s: %s", len(causes), len(results), case, cause)
