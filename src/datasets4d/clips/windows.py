"""`Clips`: a map-style dataset of windows over cases."""

import operator
import warnings
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np

from datasets4d.clips import shared
from datasets4d.clips.transforms import Clip, as_size, column_of, picture_size
from datasets4d.formats.lazy import LazyArray
from datasets4d.hf.rows import list_rows
from datasets4d.kinds import resample
from datasets4d.kinds.warp import ON_PIXELS, Warp, unaligned
from datasets4d.runtime.errors import unknown
from datasets4d.runtime.text import abbreviate
from datasets4d.runtime.threads import parallel_map, worker_info
from datasets4d.sets.schema import Column, Rule


@dataclass
class _Case:
    name: str
    values: dict[str, Any]
    columns: dict[str, Column]
    frames: int
    hw: tuple[int, int] | None
    starts: Sequence[int] = ()

    @property
    def remote(self) -> bool:
        return any(isinstance(value, LazyArray) and value.reference.remote for value in self.values.values())


class Clips:
    """Windows of `length` frames, `hop` apart, over a dataset of cases, streamed or not. None crosses a case.

    An item is a dict of `case`, `start` and NumPy arrays, and only its own frames are read. Flow has `length - 1`
    steps, so `hop=length - 1` visits every step.

    Args:
        dataset: The cases. They are listed once, here.
        length: Frames in a window. None is the whole case.
        hop: Frames from one start to the next. The default is `length`.
        columns: What an item holds. The default is every array column.
        size: The (height, width) that all columns are brought to.
        transform: Called on each item, after `size`.
        tail: "drop" leaves out the frames after a case's last full window; "overlap" adds a window that ends with it.
        short: A case shorter than `length` is left out and listed in `skipped` ("skip"), given whole ("keep"), or
            an "error".
    """

    def __init__(
        self,
        dataset: Iterable[Mapping[str, Any]] | Mapping[str, Any],
        length: int | None = None,
        *,
        hop: int | None = None,
        columns: str | Iterable[str] | None = None,
        size: Sequence[int] | None = None,
        transform: Callable[[Clip], Any] | None = None,
        tail: Literal["drop", "overlap"] = "drop",
        short: Literal["skip", "keep", "error"] = "skip",
    ) -> None:
        for name, value in (("length", length), ("hop", hop)):
            if value is not None and operator.index(value) < 1:
                raise ValueError(f"{name} must be at least 1, not {value}")
        for name, choice, valid in (("tail", tail, ["drop", "overlap"]), ("short", short, ["skip", "keep", "error"])):
            if choice not in valid:
                raise unknown(f"{name} rule", choice, valid)
        self.length, self.transform, self.size = length, transform, None if size is None else as_size(size)
        rows = list_rows(dataset)
        self.columns = self._choose(rows, [columns] if isinstance(columns, str) else columns)
        self._cases = [self._case(row.get("case", str(number)), row) for number, row in enumerate(rows)]
        for case in self._cases:
            case.starts = _starts(case.frames, length, hop, tail, short)
        self.skipped = [case.name for case in self._cases if not case.starts]
        if self.skipped:
            message = (
                f"{len(self.skipped)} of {len(rows)} cases have fewer than {length} frames: {abbreviate(self.skipped)}"
            )
            if short == "error":
                raise ValueError(message)
            warnings.warn(
                f'{message}. They are left out and listed in `skipped`; short="keep" keeps them', stacklevel=2
            )
        self._ends = list(accumulate(len(case.starts) for case in self._cases))
        self._warm_up()

    def _warm_up(self) -> None:
        """Load the readers and kernels now. Forked workers inherit them, and would each spend 0.4 s an epoch on it."""
        arrays = (value for case in self._cases for value in case.values.values() if isinstance(value, LazyArray))
        for array in {array.reference.format: array for array in arrays}.values():
            array.warm_up()
        if self.size or self.transform or "disparity" in self.columns:
            resample.warm_up()

    def _choose(self, rows: list[Mapping[str, Any]], columns: Iterable[str] | None) -> list[str]:
        arrays = {
            name: value for row in rows for name, value in row.items() if isinstance(value, LazyArray | np.ndarray)
        }
        chosen = list(arrays if columns is None else (name for name in columns if name not in ("case", "start")))
        for name in list(chosen):
            if rows and name not in rows[0]:
                raise unknown("column", name, rows[0])
            column = column_of(name, arrays[name]) if name in arrays else None
            if self.size and column and column.rule is Rule.UNALIGNED:
                if columns is not None:
                    raise unaligned(name)
                warnings.warn(f"{name!r} cannot be resized with the video, so the clips leave it out", stacklevel=3)
                chosen.remove(name)
        return chosen

    def _case(self, case: str, row: Mapping[str, Any]) -> _Case:
        known = {
            name: column for name, value in row.items() if value is not None and (column := column_of(name, value))
        }
        counts = {name: _frames(column, row[name]) for name, column in known.items() if column.time_axis is not None}
        own = {name: count for name, count in counts.items() if name in self.columns}
        if len(set(own.values())) > 1:
            raise ValueError(f"The columns of case {case!r} are on timelines of different lengths: {own}")
        frames = next(iter((own or counts).values()), row.get("num_frames") or 0)
        columns = {name: column for name, column in known.items() if name in self.columns}
        values = {name: row[name] for name in self.columns}
        hw = picture_size({**values, **row})  # the chosen columns speak first
        for name in values.keys() - columns.keys():
            shape = getattr(values[name], "shape", ())
            if (self.length and {frames, frames - 1} & set(shape[:2])) or (self.size and hw and hw in pairwise(shape)):
                raise ValueError(
                    f"{name!r} seems to have a time axis or pixels, and is no known column, so a clip cannot cut or "
                    "resize it. Keep the schema's name for it, or leave it out of `columns`"
                )
        return _Case(case, values, columns, frames, hw)

    def __len__(self) -> int:
        return self._ends[-1] if self._ends else 0

    def _locate(self, index: int) -> tuple[_Case, int, int]:
        if not -len(self) <= index < len(self):
            raise IndexError(f"Clip {index} is out of range: there are {len(self)}")
        index = operator.index(index) % len(self)
        position = bisect_right(self._ends, index)
        case = self._cases[position]
        start = case.starts[index - self._ends[position]]
        return case, start, case.frames if self.length is None else min(start + self.length, case.frames)

    def __getitem__(self, index: int) -> Any:
        return self._item(*self._locate(index), {})

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """A DataLoader's batch. In a worker, frames that need no change are decoded straight into its memory."""
        windows, batches = [self._locate(index) for index in indices], {}
        for name in self.columns if worker_info() and not (self.size or self.transform) else ():
            kinds = {_plain_frames(case, name, stop - start) for case, start, stop in windows}
            if len(kinds) == 1 and (kind := kinds.pop()):
                batches[name] = shared.allocate((len(windows), *kind[0]), kind[1])

        def item(at: int) -> Any:
            return self._item(*windows[at], {name: batch[at] for name, batch in batches.items()})

        if self.transform or not any(case.remote for case, _, _ in windows):  # a transform may draw random numbers
            return [item(at) for at in range(len(windows))]
        return parallel_map(item, range(len(windows)), remote=True)

    def _item(self, case: _Case, start: int, stop: int, places: dict[str, np.ndarray]) -> Any:
        def read(name: str) -> Any:
            if name in places:
                return case.values[name].read(range(start, start + len(places[name])), places[name])
            return self._read(case, name, start, stop)

        arrays = parallel_map(read, self.columns, remote=case.remote)
        clip = Clip({"case": case.name, "start": start, **dict(zip(self.columns, arrays))})
        clip.hw, clip.columns = self.size or case.hw, case.columns
        clip |= {name: side for name, side in zip(("height", "width"), self.size or ()) if name in clip}
        return self.transform(clip) if self.transform else clip

    def _read(self, case: _Case, name: str, start: int, stop: int) -> Any:
        value, column = case.values[name], case.columns.get(name)
        if column is None:
            return np.array(value) if isinstance(value, LazyArray | np.ndarray) else value
        axis = column.time_axis
        frames = range(start, stop - column.short_by)
        window = ... if axis is None else (*[slice(None)] * axis, slice(frames.start, frames.stop))
        lazy = isinstance(value, LazyArray)

        def stored() -> np.ndarray:
            return value[window] if lazy else np.array(np.asarray(value)[window])

        if column.rule is Rule.FIXED or not (self.size or column.rule is Rule.DISPARITY):
            return stored()
        if case.hw is None:
            raise ValueError(
                f"Nothing in case {case.name!r} tells the picture's size. Keep `height` and `width` in its row"
            )
        warp, grid = Warp(case.hw, (0, 0), case.hw, self.size or case.hw), value.reference.grid if lazy else None
        if lazy and axis == 0 and column.rule in ON_PIXELS and len(frames) > value.block and self.size:
            return np.concatenate([warp.apply(column, block, grid) for _, block in value.blocks(frames)])
        return warp.apply(column, stored(), grid)

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        cases = len(self._cases) - len(self.skipped)
        settings = f"length={self.length}, size={self.size}, columns={self.columns}"
        return f"Clips({len(self)} windows over {cases} cases, {settings})"


def _frames(column: Column, value: Any) -> int:
    """T, as an array tells it. `len` needs no file, which the shape of DynPose's depth would."""
    return (np.shape(value)[column.time_axis or 0] if column.time_axis else len(value)) + column.short_by


def _plain_frames(case: _Case, name: str, count: int) -> tuple[tuple[int, ...], np.dtype] | None:
    """The shape and dtype of a window that is just its stored frames, else None."""
    value, column = case.values[name], case.columns.get(name)
    if not (column and column.time_axis == 0 and isinstance(value, LazyArray) and value.framed):
        return None
    shape = (count - column.short_by, *value.shape[1:])
    return (shape, value.dtype) if column.rule is not Rule.DISPARITY and value.dtype.isnative else None


def _starts(frames: int, length: int | None, hop: int | None, tail: str, short: str) -> Sequence[int]:
    if length is None or frames < length:
        return [0] if length is None or short == "keep" else []
    starts = range(0, frames - length + 1, hop or length)
    return [*starts, frames - length] if tail == "overlap" and starts[-1] != frames - length else starts
