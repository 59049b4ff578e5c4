"""What a case without a score counts as, so that a missing or failed output never favours a model."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from datasets4d.evaluation.outcomes import State
from datasets4d.evaluation.report.cases import Cases
from datasets4d.evaluation.report.directions import Metric
from datasets4d.evaluation.report.tables import NO_STATE, STATES, Column, ModelScores

FAILURES = (State.NOT_GENERATED, State.NO_POSE, State.ERROR)  # the model's doing
OF_THE_CASE = (State.NOT_APPLICABLE, State.EXCLUDED)  # the same for every model


class Settled(NamedTuple):
    """The scores as they enter the means. Each array is (cases, models, metrics)."""

    values: np.ndarray  # float64, NaN where the case is left out
    states: np.ndarray  # int8: an index into `STATES`, or `NO_STATE` where the model has a score


def settle(models: Sequence[ModelScores], metrics: Mapping[str, Metric], cases: Cases) -> Settled:
    """Give every gap a state, and then fill it with the worst value or leave its case out."""
    values, states = zip(*(_settle_metric(models, name, metric, cases) for name, metric in metrics.items()))
    return Settled(np.stack(values, axis=-1), np.stack(states, axis=-1))


def _settle_metric(
    models: Sequence[ModelScores], name: str, metric: Metric, cases: Cases
) -> tuple[np.ndarray, np.ndarray]:
    """One metric's values and states, each (cases, models)."""
    columns = [model.columns.get(name) or Column.blank(len(cases.names)) for model in models]
    values = np.stack([column.values for column in columns], axis=1)
    states = np.stack([column.states for column in columns], axis=1)
    if metric.worst is not None:  # to the benchmark, a score that is not finite is an error
        states[np.isinf(values)] = STATES.index(State.ERROR)
        values[np.isinf(values)] = np.nan

    def explain(state: State, which_cases: Any) -> None:
        states[np.isnan(values) & (states == NO_STATE) & which_cases[:, None]] = STATES.index(state)

    # In a report of several sets, a metric may be for only some of them.
    is_mentioned = (~np.isnan(values) | (states != NO_STATE)).any(axis=1)
    in_use = np.isin(cases.sets, cases.sets[is_mentioned]) | ~is_mentioned.any()
    has_row = np.any([model.has_row for model in models], axis=0)
    explain(State.NOT_APPLICABLE, ~in_use & np.isin(cases.sets, cases.sets[has_row]))
    for state in OF_THE_CASE:
        explain(state, _is_in(states, [state]).any(axis=1))
    explain(State.EXCLUDED, cases.transparent & metric.skips_transparent)
    explain(State.NOT_GENERATED, np.ones(len(values), bool))

    if metric.worst is None:
        # A model without any score has no mean, and takes no case away from the others.
        takes_part = ~np.isnan(values).all(axis=0)
        values[np.isnan(values[:, takes_part]).any(axis=1)] = np.nan
    else:
        has_failed = _is_in(states, FAILURES) | np.stack([column.is_empty_submission for column in columns], axis=1)
        has_column = np.array([name in model.columns for model in models])
        values[has_failed & in_use[:, None] & has_column] = metric.worst
        values[_is_in(states, OF_THE_CASE).any(axis=1)] = np.nan
    return values, states


def _is_in(states: np.ndarray, wanted: Sequence[State]) -> np.ndarray:
    return np.isin(states, [STATES.index(state) for state in wanted])
