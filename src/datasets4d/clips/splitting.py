"""`split`: cases for training and for testing that share no scene."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from numbers import Integral
from typing import Any

import datasets

from datasets4d.formats.lazy import LazyArray
from datasets4d.hf.rows import one_split, several, stored_rows
from datasets4d.runtime.errors import unknown
from datasets4d.sets.registry import SETS


def split(cases: Any, test_size: float, by: str = "scene", seed: int = 0) -> dict[str, Any]:
    """Divide cases so that no scene is on both sides. The result depends on neither their order nor the machine.

    Args:
        cases: A dataset, streamed or not, or a list of datasets.
        test_size: The share or the number of cases for testing. The nearest that whole scenes give is taken.
        by: The column whose values stay together. A set without scenes goes by case.
        seed: The same seed gives the same split.

    Returns:
        A dict of `train` and `test`, each of the same sort as `cases`.

    Example:
        >>> parts = datasets4d.split(datasets4d.load_dataset(ESTIMATES, "dynpose", split="test"), 0.5)
        >>> len(parts["train"]), len(parts["test"])
        (12, 12)
    """
    parts = [one_split(own) for own in several(cases) or [cases]]
    parts = [own if isinstance(own, datasets.Dataset | datasets.IterableDataset) else list(own) for own in parts]
    groups = [[_group_of(row, by, _config_of(part)) for row in stored_rows(part)] for part in parts]
    tested = _for_testing(Counter(group for own in groups for group in own), test_size, by, seed)
    sides = {
        name: [_selected(part, own, _IsOnSide(by, tested, name == "test")) for part, own in zip(parts, groups)]
        for name in ("train", "test")
    }
    if several(cases):
        return sides
    single = {name: own for name, (own,) in sides.items()}
    if isinstance(parts[0], datasets.Dataset):
        return datasets.DatasetDict(single)
    return datasets.IterableDatasetDict(single) if isinstance(parts[0], datasets.IterableDataset) else single


def _config_of(part: Any) -> str | None:
    return getattr(getattr(part, "info", None), "config_name", None)


def _group_of(row: Mapping[str, Any], by: str, config: str | None = None) -> str:
    """Cases that have no value go together if they share their video."""
    if by not in row and by != "scene":
        raise unknown("column", by, row)
    if by not in row and _has_scenes(row, config):
        raise ValueError("These cases have scenes, and their rows lack the column `scene`. Keep it to split by it")
    if row.get(by) is not None:
        return str(row[by])
    video = row.get("video")
    if by == "scene" and isinstance(video, LazyArray) and by in row and video.reference.path:
        return video.reference.path
    if row.get("case") is None:
        raise ValueError(f"A row has neither {by!r} nor `case`, so nothing says which side it belongs on")
    return str(row["case"])


def _has_scenes(row: Mapping[str, Any], config: str | None) -> bool:
    """Whether the row is of a set with scenes, by its config or by an array that only such a set has."""
    with_scenes = [case_set for case_set in SETS if "scene" in case_set.columns]
    if any(config in case_set.configs for case_set in SETS):
        return any(config in case_set.configs for case_set in with_scenes)

    def arrays_of(case_sets: list[Any]) -> set[tuple[str, str | None]]:
        return {
            (own.name, own.meaning.partner)
            for case_set in case_sets
            for own in case_set.columns.values()
            if own.meaning
        }

    telling = arrays_of(with_scenes) - arrays_of([case_set for case_set in SETS if case_set not in with_scenes])
    meanings = [value.meaning for value in row.values() if isinstance(value, LazyArray) and value.meaning]
    return any((meaning.origin, meaning.partner) in telling for meaning in meanings)


def _for_testing(sizes: Counter[str], test_size: float, by: str, seed: int) -> frozenset[str]:
    total = sizes.total()
    wanted = test_size if isinstance(test_size, Integral) else test_size * total
    if not 0 < wanted < total:
        raise ValueError(f"test_size must be a share between 0 and 1, or fewer than the {total} cases, not {test_size}")
    if len(sizes) < 2:
        raise ValueError(f"All {total} cases have the same {by}, so they cannot be split by it")
    order = sorted(sizes, key=lambda group: hashlib.sha256(f"{seed} {group}".encode()).digest())
    misses = [abs(count - wanted) for count in accumulate(sizes[group] for group in order[:-1])]
    return frozenset(order[: misses.index(min(misses)) + 1])


@dataclass(frozen=True)
class _IsOnSide:
    """A filter that spawned workers can unpickle."""

    by: str
    tested: frozenset[str]
    is_test: bool

    def has(self, group: str) -> bool:
        return (group in self.tested) == self.is_test

    def __call__(self, row: Mapping[str, Any]) -> bool:
        return self.has(_group_of(row, self.by))


def _selected(part: Any, groups: list[str], side: _IsOnSide) -> Any:
    positions = [position for position, group in enumerate(groups) if side.has(group)]
    if isinstance(part, datasets.IterableDataset):
        return part.filter(side)
    return part.select(positions) if isinstance(part, datasets.Dataset) else [part[position] for position in positions]
