"""What a scorer gives to the run that drives it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from datasets4d.evaluation.outcomes import Outcome

Row = Mapping[str, Any]
Output = Mapping[str, Any]  # what a model gave for one case, by name. What it did not give is left out


class Scorer(ABC):
    """Compares one case's output with its row. Several threads may use it at once."""

    metrics: tuple[str, ...]  # in the order of the table's columns
    optional_metrics: tuple[str, ...] = ()  # further ones, which are computed only when they are asked for by name

    @property
    def all_metrics(self) -> tuple[str, ...]:
        """Every metric that it can compute."""
        return self.metrics + self.optional_metrics

    @abstractmethod
    def columns(self, metrics: Sequence[str]) -> set[str]:
        """The columns of a row that these metrics read. One that the cases lack is None in the row."""

    @abstractmethod
    def paths(self, folder: Path, case: str) -> list[Path]:
        """The files and folders where a case's output may be. A change to any of them makes its scores stale."""

    @abstractmethod
    def open(self, folder: Path, case: str) -> Output:
        """A case's output in a model's folder, as a function would return it. Arrays may be lazy."""

    @abstractmethod
    def score(self, row: Row, output: Output, metrics: Sequence[str]) -> dict[str, Outcome]:
        """An outcome for each metric. A faulty part of the output costs only the metrics that need it.

        A `HubError` is no fault of the output, and must be left to end the run.
        """
