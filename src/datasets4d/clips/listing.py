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
from datasets4d.clips.sampling import Sampling
from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.user_arrays import as_numpy, store
from datasets4d.hf.feature import LazyArrayFeature
from datasets4d.hf.rows import one_split, several, stored_rows
from datasets4d.kinds import Meaning, Size
from datasets4d.kinds.warp import Fit
from datasets4d.runtime.errors import unknown
from datasets4d.runtime.selection import as_list

Listed = tuple[Mapping[str, Any], dict[str, Meaning]]  # a row, and the meanings of its arrays


class _Part:
    """One dataset's rows."""

    def __init__(self, dataset: Any) -> None:
        dataset = one_split(dataset)
        is_transformed = isinstance(dataset, datasets.Dataset) and dataset.format["type"] == "custom"
        self.transformed = dataset if is_transformed else None  # its rows are made again for each clip
        self._may_be_mapped = isinstance(dataset, datasets.Dataset | datasets.IterableDataset)
        features = getattr(dataset, "features", None) or {}
        self._declared = {
            name: feature.meaning
            for name, feature in features.items()
            if isinstance(feature, LazyArrayFeature) and feature.meaning
        }

    def rows(self, dataset: Any) -> list[Listed]:
        """Every row of the dataset, without pixels in memory."""
        if self.transformed is not None:
            return [_without_pixels(self.listed(self.transformed[number])) for number in range(len(self.transformed))]
        rows = map(self.listed, stored_rows(dataset))
        return list(map(_spilled, rows) if isinstance(one_split(dataset), datasets.IterableDataset) else rows)

    def listed(self, row: Mapping[str, Any]) -> Listed:
        """The row with its meanings."""
        meanings = meanings_of(row, self._declared)
        return row, with_doubts(row, meanings) if self._may_be_mapped else meanings


class Listing:
    """The `cases` of one dataset or several, with the `columns` that clips of them hold."""

    def __init__(
        self, dataset: Any, columns: str | Iterable[str] | None, sampling: Sampling, size: Size | None, fit: Fit
    ) -> None:
        self._cut, self._size, self._fit = sampling.length is not None or sampling.skips_frames(0), size, fit
        given = several(dataset) or [dataset]
        self._parts = [_Part(own) for own in given]
        by_part = [part.rows(own) for part, own in zip(self._parts, given)]
        self.places = [(part, number) for part, rows in enumerate(by_part) for number in range(len(rows))]
        self.is_transformed = any(part.transformed is not None for part in self._parts)
        rows = [row for own in by_part for row in own]

        named = None if columns is None else _named_columns(rows, as_list(columns))
        apart = _unaligned(rows) if named is None else _unaligned(rows).intersection(named)
        self._placed = [name for name in apart if can_be_placed((row for row, _ in rows), name)]
        rows = [self._on_video_grid(row) for row in rows]
        self.columns = _default_columns(rows, size) if named is None else named
        self.cases = [self._case(number, row) for number, row in enumerate(rows)]
        if of_steps := self._lost_between_frames(sampling):
            cause = (
                f"{', '.join(map(repr, of_steps))} can be had only between neighbouring frames, and these clips skip"
            )
            if named is not None:
                raise ValueError(f"{cause} frames. Leave that out of `columns`")
            warnings.warn(f"{cause} frames, so they leave that out", stacklevel=3)
            self.columns = [name for name in self.columns if name not in of_steps]
            self.cases = [self._case(number, row) for number, row in enumerate(rows)]

    def _lost_between_frames(self, sampling: Sampling) -> list[str]:
        skipping = (case for case in self.cases if sampling.skips_frames(case.frames))
        return list(dict.fromkeys(name for case in skipping for name, own in case.meanings.items() if own.short_by))

    def case(self, number: int) -> Case:
        """One case, ready to be read."""
        listed, (position, row) = self.cases[number], self.places[number]
        part = self._parts[position]
        if part.transformed is None:
            return listed
        case = self._case(number, self._on_video_grid(part.listed(part.transformed[row])))
        if case.frames != listed.frames:
            raise ValueError(
                f"The dataset's transform gave case {case.name!r} {listed.frames} frames and then {case.frames}, so "
                "its windows cannot be listed. Cut frames with Clips, and not in `with_transform`"
            )
        return case

    def array_columns(self) -> list[Column]:
        """The arrays of every case."""
        return [column for case in self.cases for column in case.columns.values()]

    def _on_video_grid(self, listed: Listed) -> Listed:
        row, meanings = listed
        arrays = placed_columns(row, self._placed)
        if not arrays:
            return listed
        return {**row, **arrays}, meanings | {name: array.meaning for name, array in arrays.items() if array.meaning}

    def _case(self, number: int, listed: Listed) -> Case:
        row, meanings = listed
        name = row.get("case", str(number))
        return Case.of(name, row, meanings, self.columns, cut=self._cut, size=self._size, fit=self._fit)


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
