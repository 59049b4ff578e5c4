"""Listing the cases of whatever `Clips` is given, without holding their pixels."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import datasets
import numpy as np

from datasets4d.clips.cases import Case
from datasets4d.clips.clip import is_array, meanings_of, with_doubts
from datasets4d.clips.column import Column
from datasets4d.clips.placing import can_be_placed, placed_columns
from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.user_arrays import as_numpy, store
from datasets4d.hf.feature import LazyArrayFeature
from datasets4d.hf.rows import one_split, stored_rows
from datasets4d.kinds import Meaning, Size
from datasets4d.runtime.errors import unknown
from datasets4d.runtime.selection import as_list

Listed = tuple[Mapping[str, Any], dict[str, Meaning]]  # a row, and the meanings of its arrays


class Listing:
    """The `cases` of a dataset, with the `columns` that clips of them hold."""

    def __init__(self, dataset: Any, columns: str | Iterable[str] | None, *, cut: bool, size: Size | None) -> None:
        dataset = one_split(dataset)
        self._cut, self._size = cut, size
        self.is_transformed = isinstance(dataset, datasets.Dataset) and dataset.format["type"] == "custom"
        self._may_be_mapped = isinstance(dataset, datasets.Dataset | datasets.IterableDataset)
        self._dataset = dataset if self.is_transformed else None
        features = getattr(dataset, "features", None) or {}
        self._declared = {
            name: feature.meaning
            for name, feature in features.items()
            if isinstance(feature, LazyArrayFeature) and feature.meaning
        }
        if self.is_transformed:
            rows = [_without_pixels(self._listed(dataset[number])) for number in range(len(dataset))]
        elif isinstance(dataset, datasets.IterableDataset):
            rows = [_spilled(self._listed(row)) for row in stored_rows(dataset)]
        else:
            rows = [self._listed(row) for row in stored_rows(dataset)]
        named = None if columns is None else _named_columns(rows, as_list(columns))
        apart = _unaligned(rows) if named is None else _unaligned(rows).intersection(named)
        self._placed = [name for name in apart if can_be_placed((row for row, _ in rows), name)]
        rows = [self._on_video_grid(row) for row in rows]
        self.columns = _default_columns(rows, size) if named is None else named
        self.cases = [self._case(number, row) for number, row in enumerate(rows)]

    def case(self, number: int) -> Case:
        """One case, ready to be read."""
        listed = self.cases[number]
        if self._dataset is None:
            return listed
        case = self._case(number, self._on_video_grid(self._listed(self._dataset[number])))
        if case.frames != listed.frames:
            raise ValueError(
                f"The dataset's transform gave case {case.name!r} {listed.frames} frames and then {case.frames}, so "
                "its windows cannot be listed. Cut frames with Clips, and not in `with_transform`"
            )
        return case

    def array_columns(self) -> list[Column]:
        """The lazy arrays of every case."""
        return [column for case in self.cases for column in case.columns.values()]

    def _listed(self, row: Mapping[str, Any]) -> Listed:
        meanings = meanings_of(row, self._declared)
        return row, with_doubts(row, meanings) if self._may_be_mapped else meanings

    def _on_video_grid(self, listed: Listed) -> Listed:
        row, meanings = listed
        arrays = placed_columns(row, self._placed)
        if not arrays:
            return listed
        return {**row, **arrays}, meanings | {name: array.meaning for name, array in arrays.items() if array.meaning}

    def _case(self, number: int, listed: Listed) -> Case:
        row, meanings = listed
        return Case.of(row.get("case", str(number)), row, meanings, self.columns, cut=self._cut, size=self._size)


def _in_memory(row: Mapping[str, Any]) -> list[str]:
    return [name for name, value in row.items() if hasattr(value, "__array__") and _is_bare(value)]


def _is_bare(value: Any) -> bool:
    return not isinstance(value, LazyArray) and is_array(value)


def _without_pixels(listed: Listed) -> Listed:
    """The row with only the shape of each array that is in memory."""
    row, meanings = listed
    return {**row, **{name: np.broadcast_to(False, tuple(row[name].shape)) for name in _in_memory(row)}}, meanings


def _spilled(listed: Listed) -> Listed:
    """The row with the large arrays that a stream's `map` returned in temporary files."""
    row, meanings = listed
    stored = {name: store(as_numpy(row[name]), meanings.get(name)) for name in _in_memory(row)}
    return ({**row, **stored} if stored else row), meanings


def _unaligned(rows: list[Listed]) -> set[str]:
    return {name for _, meanings in rows for name, meaning in meanings.items() if not meaning.aligned}


def _default_columns(rows: list[Listed], size: Size | None) -> list[str]:
    names = dict.fromkeys(name for row, _ in rows for name in row)
    arrays = {name for row, meanings in rows for name, value in row.items() if name in meanings or is_array(value)}
    unaligned = _unaligned(rows)
    left_out = [name for name in names if size and name in unaligned]
    for name in left_out:
        warnings.warn(f"{name!r} cannot be resized with the video, so the clips leave it out", stacklevel=4)
    return [name for name in names if name in arrays and name not in left_out]


def _named_columns(rows: list[Listed], columns: list[str]) -> list[str]:
    chosen = [name for name in dict.fromkeys(columns) if name not in ("case", "start")]
    for name in chosen:
        if rows and not any(name in row for row, _ in rows):
            raise unknown("column", name, rows[0][0])
    return chosen
