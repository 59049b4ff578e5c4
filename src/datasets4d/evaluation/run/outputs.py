"""A model's outputs: in a folder, where scores are saved and resumed, or straight from a function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from datasets4d.evaluation.outcomes import NoScore, attempt
from datasets4d.evaluation.run import versions
from datasets4d.evaluation.run.cases import Case
from datasets4d.evaluation.run.saved import Outcomes, resume
from datasets4d.evaluation.scorers.base import Output, Row, Scorer
from datasets4d.formats.user_arrays import as_numpy
from datasets4d.io.source import inside

Model = Callable[[Row], Output | None]


@dataclass(frozen=True)
class MetricGroup:
    """Metrics of one case that are computed in one call: ours, or the user's own."""

    name: str
    metrics: Sequence[str]
    compute: Callable[[Output, Sequence[str]], Outcomes]
    version: Callable[[str], str | None]  # a hash of all that a metric depends on but the output, if one can be made


class CaseOutput(Protocol):
    """One case's output."""

    def score(self, group: MetricGroup) -> Outcomes:
        """The outcome of each of the group's metrics. Only a `HubError` is raised."""


class OutputFolder:
    """A model's folder. A config's outputs are in the folder of its name, if there is one, and else at the top."""

    def __init__(self, path: str | Path, *, overwrite: bool) -> None:
        self._path, self._overwrite = Path(path).expanduser().resolve(), overwrite
        if not self._path.is_dir():
            raise FileNotFoundError(f"{path}: there is no such folder of outputs")
        self._configs_at_top: dict[str, str] = {}  # by case name

    def output_of(self, case: Case, scorer: Scorer) -> CaseOutput:
        """The case's output, of which nothing is read yet."""
        if (self._path / case.config).is_dir():
            return _Stored(self._path / case.config, case, scorer, self._overwrite)
        other = self._configs_at_top.setdefault(case.name, case.config)
        if other != case.config:
            raise ValueError(
                f"{self._path}: both {other!r} and {case.config!r} have a case {case.name!r}. "
                f"Put each config's outputs into a folder of its name, such as {self._path / case.config}"
            )
        return _Stored(self._path, case, scorer, self._overwrite)


@dataclass(frozen=True)
class _Stored:
    folder: Path
    case: Case
    scorer: Scorer
    overwrite: bool

    def score(self, group: MetricGroup) -> Outcomes:
        return _for_each(group.metrics, attempt(lambda: self._resume(group))) if group.metrics else {}

    def _resume(self, group: MetricGroup) -> Outcomes:
        name = inside(self.folder, self.case.name)
        # Hashed before the output is read, so that a change while it is scored leaves the scores stale.
        common = versions.of_package(), versions.of_paths(self.scorer.paths(self.folder, name))
        current = {metric: group.version(metric) for metric in group.metrics}
        return resume(
            f"scores {versions.digest(str(self.folder), self.case.config, name, group.name)}",
            {metric: version and versions.digest(common, version) for metric, version in current.items()},
            lambda stale: group.compute(self.scorer.open(self.folder, name), stale),
            overwrite=self.overwrite,
        )


@dataclass(frozen=True)
class OutputFunction:
    """A model that is called for each case. Nothing shows whether it has changed, so no score is saved."""

    model: Model

    def output_of(self, case: Case, scorer: Scorer) -> CaseOutput:
        """Call the model."""
        return _Returned(attempt(lambda: self._call(case.row)))

    def _call(self, row: Row) -> Output:
        output = self.model(row)
        if output is not None and not isinstance(output, Mapping):
            raise ValueError(f"the function returned a {type(output).__name__}; expected a dict of arrays, or None")
        return {name: _copy(value) for name, value in (output or {}).items() if value is not None}


@dataclass(frozen=True)
class _Returned:
    output: Output | NoScore

    def score(self, group: MetricGroup) -> Outcomes:
        output = self.output
        if not group.metrics:
            return {}
        if isinstance(output, NoScore):
            return _for_each(group.metrics, output)
        return _for_each(group.metrics, attempt(lambda: group.compute(output, group.metrics)))


def _copy(value: Any) -> Any:
    """An array or a tensor as a new NumPy array: the model may fill its memory again while this case is scored."""
    if hasattr(value, "detach"):
        value = as_numpy(value)
    return value.copy() if isinstance(value, np.ndarray) else value


def _for_each(metrics: Sequence[str], outcomes: Outcomes | NoScore) -> Outcomes:
    return {metric: outcomes if isinstance(outcomes, NoScore) else outcomes[metric] for metric in metrics}
