"""The scores of a world's geometry, from one pass that renders it."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from datasets4d.evaluation.outcomes import NoScore, Outcome, State, attempt
from datasets4d.evaluation.scorers.base import Row
from datasets4d.evaluation.scorers.world.base import FAILURE, Rendered, WorldMetric, finite
from datasets4d.evaluation.scorers.world.depth import DepthError
from datasets4d.evaluation.scorers.world.flow import FlowDistribution
from datasets4d.evaluation.scorers.world.masks import DynamicIou
from datasets4d.evaluation.scorers.world.tracks import Track2dDtw
from datasets4d.extract.render.rendering import Rendering
from datasets4d.extract.render.scene import Rasteriser
from datasets4d.extract.render.tracks import Tracks
from datasets4d.formats.world.submission import Submission, missing_entries
from datasets4d.formats.world.world import World
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.threads import cores, prefetch_map

METRICS: dict[str, type[WorldMetric]] = {
    "flow_distribution": FlowDistribution,
    "track2d_dtw": Track2dDtw,
    "depth_error": DepthError,
    "dynamic_iou": DynamicIou,
}
_MOST_COMPARED = 4  # frames at once: one reader cannot feed more, and each takes memory


def score_geometry(folder: Path, row: Row, names: list[str], rasteriser: Rasteriser) -> dict[str, Outcome]:
    """The outcome of each of these metrics. A world that fails the world gate makes them all errors."""
    if missing := missing_entries(folder):
        return dict.fromkeys(names, NoScore(State.ERROR, f"no_world: {folder} has no {' and no '.join(missing)}"))
    try:
        world = Submission(folder, stride=row.get("stride"))
        # Only a video that is thinned to its timeline takes a second pass.
        apart = [name for name in names if METRICS[name].uses_every_frame and world.stride > 1]
        outcomes = _one_pass(world, row, [name for name in names if name not in apart], rasteriser)
        if apart:
            outcomes |= _one_pass(Submission(folder, stride=1), row, apart, rasteriser)
        return outcomes
    except DataError as fault:  # the world's, since each `_Tally` keeps those of its reference
        return dict.fromkeys(names, NoScore(State.ERROR, f"invalid_world: {fault}"))


def _one_pass(world: World, row: Row, names: list[str], rasteriser: Rasteriser) -> dict[str, Outcome]:
    if not names:
        return {}
    prepared = {name: _prepare(METRICS[name], row, world) for name in names}
    tallies = {name: _Tally(metric) for name, metric in prepared.items() if isinstance(metric, WorldMetric)}
    columns = {column for tally in tallies.values() for column in tally.metric.rendered}
    asked = (tally.metric.queries for tally in tallies.values() if tally.metric.queries is not None)
    queries = next(asked, np.empty((0, 3)))

    # The pass is made even if no metric is left, since a faulty world is an error before anything is uncomputable.
    with closing(Rendering(world, columns, queries=queries, rasteriser=rasteriser, exact_flow=True)) as rendering:
        frames = ((rendered, {tally: tally.next_reference() for tally in tallies.values()}) for rendered in rendering)
        for values in prefetch_map(_compare, frames, min(cores(), _MOST_COMPARED)):
            for tally, value in values.items():
                tally.add(value)
    refused = {name: reason for name, reason in prepared.items() if isinstance(reason, NoScore)}
    return refused | {name: tally.outcome(rendering.tracks) for name, tally in tallies.items()}


def _prepare(metric: type[WorldMetric], row: Row, world: World) -> WorldMetric | NoScore:
    if lacking := [column for column in metric.columns if row.get(column) is None]:
        cause = FAILURE if metric.state_without_reference is State.ERROR else "no_reference"
        return NoScore(metric.state_without_reference, f"{cause}: the case has no {lacking[0]}")
    return attempt(partial(metric, row, world), FAILURE)


class _Tally:
    """One metric's way through the pass. A fault in its reference stops it, and no other."""

    def __init__(self, metric: WorldMetric) -> None:
        self.metric = metric
        self._references: Iterator[Any] = iter(metric.references())
        self._values: list[float] = []
        self._fault: NoScore | None = None

    def next_reference(self) -> Any:
        """The reference's side of the next frame, or None if there is none."""
        reference = None if self._fault else attempt(lambda: next(self._references, None), FAILURE)
        if isinstance(reference, NoScore):
            self._fault, reference = reference, None
        return reference

    def add(self, value: float | NoScore | None) -> None:
        """Count what `compare` gave for a frame."""
        if isinstance(value, NoScore):
            self._fault = self._fault or value
        elif value is not None:
            self._values.append(value)

    def outcome(self, tracks: Tracks) -> Outcome:
        """The score, once the pass is over."""
        return self._fault or finite(attempt(lambda: self.metric.total(self._values, tracks), FAILURE))


def _compare(frame: tuple[Rendered, Mapping[_Tally, Any]]) -> dict[_Tally, float | NoScore | None]:
    rendered, references = frame
    return {
        tally: attempt(partial(tally.metric.compare, reference, rendered), FAILURE)
        for tally, reference in references.items()
        if reference is not None
    }
