"""What each score of a world's geometry gives to the one pass that renders it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from datasets4d.evaluation.outcomes import NoScore, Outcome, State
from datasets4d.evaluation.scorers.base import Row
from datasets4d.extract.render.tracks import Tracks
from datasets4d.formats.world.world import World

Rendered = Mapping[str, np.ndarray]  # one frame of a `Rendering`

FAILURE = "metric_failure"  # the benchmark's cause for a score that raised an error


class WorldMetric(ABC):
    """One score of one case. Making it checks that the reference fits the world."""

    columns: tuple[str, ...]  # of the reference, which it cannot do without
    state_without_reference = State.UNCOMPUTABLE
    uses_every_frame = False  # and not only those of the timeline
    rendered: tuple[str, ...] = ()  # the arrays that it needs of each frame
    queries: np.ndarray | None = None  # (Q, 3) as (t, x, y): the points that it needs tracked

    @abstractmethod
    def __init__(self, row: Row, world: World) -> None: ...

    def references(self) -> Iterable[Any]:
        """The reference's side of each frame that is compared, from frame 0 on."""
        return ()

    def compare(self, reference: Any, rendered: Rendered) -> float | None:
        """One frame's value, or None to leave the frame out. Several threads call it at once."""
        return None

    @abstractmethod
    def total(self, values: list[float], tracks: Tracks) -> Outcome:
        """The score, from the frames' values and the tracks of `queries`."""


def require_size(what: str, size: Iterable[int], world: World) -> None:
    """Refuse a reference whose (height, width) is not the world's."""
    height, width = size
    if (height, width) != (world.camera.height, world.camera.width):
        raise ValueError(
            f"the reference's {what} is for {width}x{height} pixels, "
            f"and the world has {world.camera.width}x{world.camera.height}"
        )


def stated_size(array: Any) -> tuple[int, int] | None:
    """The (height, width) of the video that an array belongs to, if its file states it."""
    meaning = getattr(array, "meaning", None)
    return meaning and meaning.grid.hw


def finite(outcome: Outcome) -> Outcome:
    """The benchmark takes a score that is not finite for an error."""
    if isinstance(outcome, NoScore) or math.isfinite(outcome):
        return outcome
    return NoScore(State.ERROR, f"degenerate: the score is {outcome}")
