"""Every number of a report, as a DataFrame with a row for each group, model and metric."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from datasets4d.evaluation.report.cases import Cases, Layer
from datasets4d.evaluation.report.means import MEANS, Bootstrap, Resampling, group_means, sum_by
from datasets4d.evaluation.report.missing import Settled
from datasets4d.evaluation.report.tables import NO_STATE, STATES

NAME_COLUMNS = ("layer", "group", "model", "metric")


@dataclass(frozen=True)
class Results:
    """What a report is made from."""

    cases: Cases
    models: list[str]
    metrics: dict[str, bool | None]  # whether higher is better, by the name to show
    scores: Settled
    resampling: Resampling

    @property
    def values(self) -> np.ndarray:
        """(cases, models * metrics) float64, NaN where the case is left out."""
        return self.scores.values.reshape(-1, len(self.models) * len(self.metrics))


def summarise(results: Results, layers: Sequence[str]) -> pd.DataFrame:
    """The rows of these layers, ordered by layer, group, model and metric."""
    bootstrap = Bootstrap(results.values, results.cases, results.resampling)
    parts = [_layer_columns(results, name, bootstrap) for name in layers]
    frame = pd.DataFrame({column: np.concatenate([part[column].ravel() for part in parts]) for column in parts[0]})
    # A group keeps its own value, where pandas would make NaN of None.
    frame["group"] = pd.Series(np.concatenate([part["group"].ravel() for part in parts]), dtype=object)
    return frame


def _layer_columns(results: Results, name: str, bootstrap: Bootstrap) -> dict[str, np.ndarray]:
    """Each column as an array that is, or flattens like, (groups, models, metrics)."""
    layer = results.cases.layers[name]
    shape = (len(layer.values), len(results.models), len(results.metrics))
    names = [np.fromiter(own, object) for own in ([name], layer.values, results.models, results.metrics)]
    columns = dict(zip(NAME_COLUMNS, np.meshgrid(*names, indexing="ij")))

    means = group_means(results.values, results.cases, layer)
    ends = bootstrap.intervals(layer)
    for number, mean in enumerate(MEANS):
        columns[mean] = means[:, number]
        # Rounding could put an end just past the mean of equal scores.
        columns[f"{mean}_low"] = np.minimum(ends[:, number, :, 0], means[:, number])
        columns[f"{mean}_high"] = np.maximum(ends[:, number, :, 1], means[:, number])
        columns[f"{mean}_best"] = _is_best(means[:, number].reshape(shape), list(results.metrics.values()))
    return columns | _counts(results, layer)


def _is_best(means: np.ndarray, higher_is_better: list[bool | None]) -> np.ndarray:
    """Which of the (groups, models, metrics) means are best among two or more. Ties are all best."""
    signs = np.array([np.nan if higher is None else 1 if higher else -1 for higher in higher_is_better])
    merits = means * signs
    has_rival = (~np.isnan(merits)).sum(axis=1, keepdims=True) > 1
    return has_rival & np.isclose(merits, np.fmax.reduce(merits, axis=1, keepdims=True), rtol=1e-12, atol=0)


def _counts(results: Results, layer: Layer) -> dict[str, np.ndarray]:
    is_compared = ~np.isnan(results.values)
    states = results.scores.states.reshape(is_compared.shape)
    marks = {
        "cases": np.ones_like(is_compared),
        "compared": is_compared,
        "as_worst": is_compared & (states != NO_STATE),
        "scored": states == NO_STATE,
        **{state.value: states == number for number, state in enumerate(STATES)},
    }
    return {name: sum_by(layer.groups, mark, len(layer.values), layer.cases) for name, mark in marks.items()}
