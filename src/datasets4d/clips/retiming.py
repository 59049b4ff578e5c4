"""Pairs whose source and target show different moments at equal indices."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from datasets4d.formats.lazy import LazyArray
from datasets4d.kinds import Meaning
from datasets4d.sets.registry import columns_named


def side_of(name: str, meaning: Meaning | None, row: Mapping[str, Any]) -> str:
    """ "source", "target" or "case". A user's array is the target's if its partner is, or its name says so."""
    for own in (meaning and meaning.origin, meaning and meaning.partner, name):
        if own and (columns := columns_named(own, row)):
            return columns[0].side
    return "target" if name.startswith("target_") else "source"


@dataclass(frozen=True)
class Retiming:
    """The original time of each frame of both sides, and the columns that are the source's."""

    source_times: np.ndarray
    target_times: np.ndarray
    source_columns: frozenset[str]

    @classmethod
    def of(
        cls, case: str, row: Mapping[str, Any], meanings: Mapping[str, Meaning], chosen: Collection[str]
    ) -> Retiming | None:
        """None unless the `chosen` columns are of both sides, and those differ in their times."""
        if not any((meaning.origin or name).startswith("target_") for name, meaning in meanings.items()):
            return None
        timed = [name for name, meaning in meanings.items() if meaning.time_axis is not None]
        targets = [name for name in timed if side_of(name, meanings[name], row) == "target"]
        sources = [name for name in timed if name not in targets]
        if set(chosen).isdisjoint(targets) or set(chosen).isdisjoint(sources):
            return None
        source, target = _times(row, meanings, sources, "time"), _times(row, meanings, targets, "target_time")
        is_retimed = row.get("time_structure") == "retimed" or any(_held_times(row[name]) is not None for name in timed)
        if source is None or target is None or len(source) != len(target):
            if not is_retimed:
                return None
            raise ValueError(
                f"Case {case!r} is a retimed pair, and a window of it needs `time` and `target_time` to find the "
                "source's frames. Keep them in its row, or take whole cases"
            )
        return None if np.array_equal(source, target) else cls(source, target, frozenset(sources))

    def source_frames(self, frames: range) -> range:
        """The source's window of the same length, over the moments that the target's `frames` show."""
        moments = self.target_times[frames]
        first, last = sorted((self._position_of(moments.min()), self._position_of(moments.max())))
        span = frames[-1] - frames[0]
        start = (first + last - span + 1) // 2
        if last - first <= span:
            start = first - (first - start) // frames.step * frames.step  # so that one of its frames is that moment
        start = min(max(start, 0), len(self.source_times) - 1 - span)
        return range(start, start + span + 1, frames.step)

    def _position_of(self, moment: int) -> int:
        """The source's frame that is nearest to a moment, or the one that would be if the source went on."""
        times = self.source_times
        nearest = int(np.abs(times - moment).argmin())
        if times.min() <= moment <= times.max() or times[0] == times[-1]:
            return nearest
        return nearest + round((moment - times[nearest]) * (len(times) - 1) / (times[-1] - times[0]))


def _held_times(value: Any) -> Sequence[int] | None:
    return value.reference.times if isinstance(value, LazyArray) else None


def _times(row: Mapping[str, Any], meanings: Mapping[str, Meaning], side: list[str], origin: str) -> np.ndarray | None:
    """One side's times: its column of them, or else those that its references hold."""
    for name in side:
        if meanings[name].origin == origin and not getattr(row[name], "fault", None):
            return np.asarray(row[name], np.int64)
    held = next(filter(None, (_held_times(row[name]) for name in side)), None)
    return None if held is None else np.asarray(held, np.int64)
