"""The metrics that a user chooses: ours by name, and their own functions."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from datasets4d.evaluation.outcomes import REASON, NoScore, Outcome, State, attempt
from datasets4d.evaluation.scorers.base import Output, Row, Scorer
from datasets4d.runtime.errors import unknown
from datasets4d.runtime.selection import as_list

type OwnMetric = Callable[[Output, Row], Any]
type Metric = str | OwnMetric | Mapping[str, OwnMetric]
type Metrics = Metric | Iterable[Metric] | None


class Choice:
    """`names` are the chosen metrics in order, or None for each scorer's usual ones. `own` are the user's functions."""

    def __init__(self, metrics: Metrics, known: Sequence[str]) -> None:
        self.names: list[str] | None = None
        self.own: dict[str, OwnMetric] = {}
        if metrics is None:
            return
        self.names = []
        for name, metric in _named(metrics):
            if name in self.names:
                raise ValueError(f"Two metrics are called {name!r}. Name each in a dict, as in {{'lpips': function}}")
            if callable(metric):
                self.own[_checked_name(name)] = metric
            elif name not in known:
                raise unknown("metric", name, known)
            self.names.append(name)
        if not self.names:
            raise ValueError("metrics is empty. Leave it out for the usual ones")

    def built_in(self, scorer: Scorer) -> list[str]:
        """The chosen metrics that this scorer computes."""
        if self.names is None:
            return list(scorer.metrics)
        return [name for name in self.names if name in scorer.all_metrics and name not in self.own]

    def call_own(self, row: Row, output: Output, names: Sequence[str]) -> dict[str, Outcome]:
        """The outcome of each of these functions of the user's."""
        if not output:
            return dict.fromkeys(names, NoScore(State.NOT_GENERATED, "there is no output"))
        return {name: _call(self.own[name], output, row) for name in names}


def _call(metric: OwnMetric, output: Output, row: Row) -> Outcome:
    def as_outcome() -> Outcome:
        value = metric(output, row)
        if value is None or math.isnan(float(value)):
            return NoScore(State.UNCOMPUTABLE, f"the function returned {value}")
        return float(value)

    return attempt(as_outcome)


def _named(metrics: Metrics) -> Iterator[tuple[str, str | OwnMetric]]:
    is_one = isinstance(metrics, Mapping) or callable(metrics)
    for metric in [metrics] if is_one else as_list(metrics):
        if isinstance(metric, str):
            yield metric, metric
        elif isinstance(metric, Mapping) and all(map(callable, metric.values())):
            yield from metric.items()
        elif callable(metric) and hasattr(metric, "__name__"):
            yield metric.__name__, metric
        else:
            raise TypeError(
                "A metric is a name, a function with a __name__, or a dict from names to functions, "
                f"and one is a {type(metric).__name__}"
            )


def _checked_name(name: str) -> str:
    """The `reason` column lists names with commas between them, and a colon after them."""
    if not isinstance(name, str) or name in ("", REASON) or not name.isprintable() or ", " in name or ": " in name:
        raise ValueError(f"A metric cannot be called {name!r}: use printable text without ', ' or ': ', not {REASON!r}")
    return name
