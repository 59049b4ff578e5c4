"""Scoring many cases at once.

Our scorers work on a pool of threads. A user's functions, the model and their own metrics, are called one at a time on
the calling thread, since they may hold a GPU or depend on `torch.no_grad`.
"""

from collections.abc import Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from functools import partial
from typing import NamedTuple

from datasets4d.evaluation.run import versions
from datasets4d.evaluation.run.cases import Case
from datasets4d.evaluation.run.choice import Choice
from datasets4d.evaluation.run.outputs import CaseOutput, MetricGroup, OutputFolder, OutputFunction
from datasets4d.evaluation.run.saved import Outcomes
from datasets4d.evaluation.scorers.base import Row, Scorer
from datasets4d.evaluation.scorers.registry import Scorers
from datasets4d.runtime.log import log
from datasets4d.sets.registry import set_of


class Result(NamedTuple):
    """One case's outcomes."""

    position: int  # among the cases
    config: str
    case: str
    outcomes: Outcomes


class Runner:
    """One model's run."""

    def __init__(self, outputs: OutputFolder | OutputFunction, scorers: Scorers, choice: Choice) -> None:
        self._outputs, self._scorers, self._choice = outputs, scorers, choice
        # Hashed before their first call, which may change what they refer to.
        saved = choice.own if isinstance(outputs, OutputFolder) else {}
        self._own_versions = {name: versions.of_function(function) for name, function in saved.items()}
        self._lacking: set[str] = set()  # the columns that have been warned of

    def results(self, cases: Iterable[Case], workers: int) -> Generator[Result]:
        """Each case's result as it is finished. At most `workers` + 1 outputs are in memory."""
        with ThreadPoolExecutor(workers, "datasets4d-score") as pool:
            running: set[Future[Result]] = set()
            for position, case in enumerate(cases):
                scorer = self._scorers.of(case.config)
                output = self._outputs.output_of(case, scorer)
                result = Result(position, case.config, case.name, output.score(self._own_metrics(case.row)))
                finished, running = wait(running, None if len(running) == workers else 0, FIRST_COMPLETED)
                yield from (future.result() for future in finished)
                running.add(pool.submit(_completed, result, output, self._built_in_metrics(case, scorer)))
            yield from (future.result() for future in as_completed(running))

    def _own_metrics(self, row: Row) -> MetricGroup:
        def version(metric: str) -> str | None:
            of_function = self._own_versions[metric]
            return of_function and versions.digest(of_function, versions.of_row(row))

        return MetricGroup("own", list(self._choice.own), partial(self._choice.call_own, row), version)

    def _built_in_metrics(self, case: Case, scorer: Scorer) -> MetricGroup:
        def read_by(metrics: list[str]) -> Row:
            return {"case": case.name} | {column: case.row.get(column) for column in scorer.columns(metrics)}

        def version(metric: str) -> str:
            return versions.digest(self._scorers.device, versions.of_row(read_by([metric])))

        metrics = self._choice.built_in(scorer)
        if metrics:
            self._warn_of_lacking_arrays(case, scorer.columns(metrics))
        return MetricGroup("built in", metrics, partial(scorer.score, read_by(metrics)), version)

    def _warn_of_lacking_arrays(self, case: Case, columns: set[str]) -> None:
        schema = set_of(case.config).columns
        lacking = {name for name in columns - case.row.keys() if name in schema and schema[name].meaning}
        if lacking - self._lacking:
            names = ", ".join(sorted(lacking))
            log.warning("The cases were loaded without %s, which the metrics read. Scores may differ", names)
            self._lacking |= lacking


def _completed(result: Result, output: CaseOutput, group: MetricGroup) -> Result:
    return result._replace(outcomes=result.outcomes | output.score(group))
