"""One case as `Clips` holds it: its chosen columns, and reading a window of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from datasets4d.clips.clip import Clip, is_array, is_numbers, picture_size, stated_sizes, unaligned, unknown_kind
from datasets4d.clips.column import Column
from datasets4d.clips.retiming import Retiming
from datasets4d.clips.warping import after_warp, tracks_of_visibility
from datasets4d.formats.lazy import LazyArray
from datasets4d.kinds import Coverage, Meaning, Size
from datasets4d.kinds.warp import Fit, Warp


@dataclass
class Case:
    """All that can be wrong with a case's columns is refused when it is made."""

    name: str
    values: dict[str, Any]
    meanings: dict[str, Meaning]  # of the arrays among `values`
    frames: int
    sizes: dict[str, Size]  # the picture's size, by each column of the whole row that states it
    size: Size | None  # that the clips are brought to
    warp: Warp | None = None  # for the columns that change
    retiming: Retiming | None = None

    @classmethod
    def of(
        cls,
        name: str,
        row: Mapping[str, Any],
        meanings: Mapping[str, Meaning],
        columns: Sequence[str],
        *,
        cut: bool,
        size: Size | None,
        fit: Fit,
    ) -> Case:
        """The `columns` of a row whose arrays have these `meanings`. With `cut`, its clips are windows."""
        values: dict[str, Any] = {column: row.get(column) for column in columns}
        chosen = {column: meanings[column] for column in columns if column in meanings}
        for column, meaning in chosen.items():
            if size and not meaning.aligned:
                raise unaligned(column)
            if meaning.aligned and _is_measured(values[column]):
                meaning.require_fit(column, values[column].shape)
        frames = _count_frames(name, row, meanings, chosen)
        for column in values.keys() - chosen.keys():
            per_frame_list = is_numbers(values[column]) and len(values[column]) in (frames, frames - 1)
            if (cut and per_frame_list) or ((cut or size) and is_array(values[column])):
                raise unknown_kind(column)

        case = cls(name, values, chosen, frames, stated_sizes(row, meanings), size)
        changing = {column: meaning for column, meaning in chosen.items() if case._changes(meaning)}
        if changing:
            hw = picture_size(values, changing, case.sizes if size else _own_first(case.sizes, chosen))
            if hw is None and any(meaning.kind.on_pixels for meaning in changing.values()):
                raise ValueError(
                    f"Nothing in case {name!r} tells the picture's size. Keep `height` and `width` in its row"
                )
            case.warp = Warp.resize(hw, size or hw, fit) if hw else None
        if fit == "cover":
            tracks_of_visibility(chosen)
        if cut:
            case.retiming = Retiming.of(name, row, meanings, chosen)
        return case

    def _changes(self, meaning: Meaning) -> bool:
        """Whether a column is brought to the clip's grid. Disparity and positions are, even without a `size`."""
        on_own_grid = meaning.grid.coverage is Coverage.OWN and meaning.grid.hw is not None
        if meaning.kind.stretches or (meaning.kind.holds_positions and on_own_grid):
            return True
        return self.size is not None and meaning.kind.follows_picture

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The arrays of known meaning."""
        return {
            name: Column(self.values[name], meaning, self.warp if self._changes(meaning) else None)
            for name, meaning in self.meanings.items()
        }

    @property
    def remote(self) -> bool:
        """Whether reading a window waits for the network."""
        return any(isinstance(value, LazyArray) and value.remote for value in self.values.values())

    def frames_by_column(self, frames: Sequence[int]) -> dict[str, Sequence[int]]:
        """For each of the `columns`, its entries that belong to a clip of these frames."""
        of_source, source_columns = frames, frozenset[str]()
        if self.retiming and isinstance(frames, range):
            of_source, source_columns = self.retiming.source_frames(frames), self.retiming.source_columns
        entries = {}
        for name, meaning in self.meanings.items():
            own = of_source if name in source_columns else frames
            entries[name] = range(1) if meaning.time_axis is None else own[: len(own) - meaning.short_by]
        return entries

    def clip(self, frames: Sequence[int], arrays: Mapping[str, np.ndarray], padded_to: int | None) -> Clip:
        """The clip of these frames, given those of the `columns`."""
        clip = Clip(case=self.name, start=frames[0] if frames else 0)
        for name, value in self.values.items():
            if name in arrays:
                value = self.columns[name].as_stored(arrays[name])
            clip[name] = np.array(value) if name not in arrays and isinstance(value, LazyArray | np.ndarray) else value
        clip.meanings = self._clip_meanings.copy()
        clip.case_sizes = {"the clip": self.size} if self.size else self.sizes
        clip |= {name: side for name, side in zip(("height", "width"), self.size or ()) if name in clip}
        if padded_to is not None:
            clip.add("frames_valid", np.arange(padded_to) < len(frames))
        if self.warp:
            after_warp(clip, self.warp)
        return clip

    @cached_property
    def _clip_meanings(self) -> dict[str, Meaning]:
        return {
            column: meaning.after(self.warp) if self.warp and self._changes(meaning) else meaning
            for column, meaning in self.meanings.items()
        }


def _own_first(sizes: Mapping[str, Size], chosen: Mapping[str, Meaning]) -> dict[str, Size]:
    """The sizes, with those of the chosen columns first: disparity goes to the grid of the clip's other maps."""
    return dict(sorted(sizes.items(), key=lambda item: item[0] not in chosen))


def _is_measured(value: Any) -> bool:
    """Whether its shape is known without opening a file."""
    return not isinstance(value, LazyArray) or None not in (value.reference.shape, value.reference.dtype)


def _count_frames(
    case: str, row: Mapping[str, Any], meanings: Mapping[str, Meaning], chosen: Mapping[str, Meaning]
) -> int:
    """T. The chosen columns must agree on it, and a user's own arrays with their case too."""
    timed = {name: meaning for name, meaning in meanings.items() if meaning.time_axis is not None}
    counts = {name: meaning.count_frames(row[name]) for name, meaning in timed.items() if name in chosen}
    if not any(timed[name].origin for name in counts):  # none of ours speaks for the case
        ours = [name for name, meaning in timed.items() if meaning.origin] or ([] if counts else list(timed))
        if row.get("num_frames") is not None:
            counts["num_frames"] = int(row["num_frames"])
        elif ours:
            counts[ours[0]] = timed[ours[0]].count_frames(row[ours[0]])
    if len(set(counts.values())) > 1:
        raise ValueError(
            f"The columns of case {case!r} are on timelines of different lengths: {counts}. Flow has an entry for each "
            "of the T - 1 steps, and the other kinds for each of the T frames, unless `axes` says otherwise"
        )
    return next(iter(counts.values()), 0)
