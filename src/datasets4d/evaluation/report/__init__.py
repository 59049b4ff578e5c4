"""Scores by layer, as geo4d's card asks: one mean would be mostly DynPose."""

from collections.abc import Iterable, Mapping
from typing import Any

from datasets4d.evaluation.report.cases import LAYERS, read_cases
from datasets4d.evaluation.report.comparison import Comparison, Group, Report
from datasets4d.evaluation.report.directions import metric_called
from datasets4d.evaluation.report.means import Resampling
from datasets4d.evaluation.report.missing import settle
from datasets4d.evaluation.report.summary import Results
from datasets4d.evaluation.report.tables import holds_tables, read_plain, read_tables
from datasets4d.runtime.errors import unknown
from datasets4d.runtime.selection import as_list

__all__ = ["LAYERS", "Comparison", "Group", "Report", "report"]

UNNAMED_MODEL = "model"


def report(
    scores: Any,
    datasets: Any,
    *,
    by: str | Iterable[str] | None = None,
    metrics: str | Iterable[str] | Mapping[str, str] | None = None,
    higher_is_better: Mapping[str, bool] | None = None,
    confidence: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
) -> Comparison:
    """Average per-case scores: overall, by set, and by each grouping. Print the result for a table.

    A missing or failed output counts as the worst value where the benchmark defines one. For any other metric, all
    models are compared on the cases that they all have.

    Args:
        scores: A DataFrame from `score`, or a dict of them by model. A model with several sets has a dict of
            DataFrames by set. One model's one metric may also be `{case: score}` or `{set: {case: score}}`.
        datasets: The cases: one dataset, a list of them, or a dict of them by name.
        by: The columns to group by, and `trajectory_family`. The default is those of geo4d's card that the rows have.
        metrics: The metrics to report, in order, or a dict that gives each a name to show. The default is all.
        higher_is_better: True or False for each of your own metrics. Without it, none of its values is marked best.
        confidence: The level of the intervals.
        resamples: How often the scenes are resampled for an interval. With 0 there are no intervals.
        seed: Fixes the resamples.

    Returns:
        A comparison, with `to_frame`, `to_text`, `to_markdown`, `to_csv` and `to_latex`. Its `[model, metric]` has
        `overall` and `layers[column][value]`, each with `macro`, `micro`, `scored` and `unscored`. The report of plain
        numbers has those itself.

    Example:
        >>> import pandas as pd
        >>> mine = pd.DataFrame({"depth_error": [0.25]}, index=["a_full"])
        >>> failed = pd.DataFrame({"depth_error": [None]}, index=["a_full"])
        >>> print(datasets4d.report({"mine": mine, "failed": failed}, cases))
        model   depth_error (lower)
        mine    0.25*
        failed  2.00
        cases   1
        A star marks the best value.
        No score for failed in depth_error: 1 not generated; 1 counted as the worst value.
        >>> datasets4d.report({"a_full": 0.5}, cases, by="transparent").layers["transparent"][False].micro
        0.5
    """
    resampling = Resampling(confidence, resamples, seed)
    chosen = None if by is None else as_list(by)
    cases = read_cases(datasets, chosen)
    is_plain = not holds_tables(scores)
    if is_plain:
        models = {UNNAMED_MODEL: read_plain(scores, cases)}
    else:
        by_model = scores if isinstance(scores, Mapping) else {UNNAMED_MODEL: scores}
        models = {model: read_tables(str(model), tables, cases) for model, tables in by_model.items()}

    present = list(dict.fromkeys(metric for model in models.values() for metric in model.columns))
    labels = _labels(metrics, present)
    known = {name: metric_called(name) for name in labels}
    directions = {name: metric.higher_is_better for name, metric in known.items()}
    for name, higher in (higher_is_better or {}).items():
        if name not in present:
            raise unknown("metric", name, present)
        if higher not in (True, False):
            raise ValueError(f"higher_is_better[{name!r}] must be True or False, and is {higher!r}")
        directions[name] = bool(higher)

    settled = settle(list(models.values()), known, cases)
    results = Results(cases, list(models), {labels[name]: directions[name] for name in labels}, settled, resampling)
    return Report(results, chosen) if is_plain else Comparison(results, chosen)


def _labels(metrics: str | Iterable[str] | Mapping[str, str] | None, present: list[str]) -> dict[str, str]:
    """The name to show for each chosen metric."""
    names = present if metrics is None else as_list(metrics)
    labels = {name: str(metrics[name]) if isinstance(metrics, Mapping) else name for name in names}
    for name in labels:
        if name not in present:
            raise unknown("metric", name, present)
    if not labels:
        raise ValueError("There is no metric to report: a table needs a column of numbers")
    if len(set(labels.values())) < len(labels):
        raise ValueError(f"Each metric needs a name of its own, and they are {list(labels.values())}")
    return labels
