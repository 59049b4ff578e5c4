"""The scorer of each task."""

from datasets4d.evaluation.scorers.base import Scorer
from datasets4d.evaluation.scorers.ground_truth import GroundTruthScorer
from datasets4d.evaluation.scorers.novel_views import NovelViewScorer
from datasets4d.evaluation.scorers.world.scorer import WorldScorer
from datasets4d.sets.base import Task
from datasets4d.sets.registry import set_of


class Scorers:
    """Every scorer of one run. `device` is where worlds are rendered."""

    def __init__(self, device: str = "cpu") -> None:
        self.device = device
        self._by_task: dict[Task, Scorer] = {
            Task.WORLD: WorldScorer(device),
            Task.GEOMETRY: GroundTruthScorer(),
            Task.NOVEL_VIEW: NovelViewScorer(),
        }

    def of(self, config: str) -> Scorer:
        """The scorer for the cases of a config."""
        task = set_of(config).tasks.get(config)
        if task is None:
            raise ValueError(f"The cases of {config!r} have no scores")
        return self._by_task[task]

    def metrics(self) -> list[str]:
        """The name of every metric."""
        return [metric for scorer in self._by_task.values() for metric in scorer.all_metrics]
