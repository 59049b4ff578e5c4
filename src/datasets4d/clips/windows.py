"""`Clips`: a map-style dataset of windows over cases."""

import operator
import warnings
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, Literal, NamedTuple

import numpy as np

from datasets4d.clips.cases import Case
from datasets4d.clips.clip import Clip
from datasets4d.clips.listing import Listing
from datasets4d.formats.lazy import LazyArray
from datasets4d.kinds.grid import as_size
from datasets4d.runtime import shared_memory
from datasets4d.runtime.errors import unknown
from datasets4d.runtime.text import abbreviate
from datasets4d.runtime.threads import parallel_map, worker_info


class _Window(NamedTuple):
    case: Case
    start: int
    stop: int


class Clips:
    """A map-style dataset of windows of `length` frames over cases, streamed or not. No window crosses a case.

    An item is a dict of `case`, `start` and NumPy arrays, and only its own frames are read. Video is then
    (length, H, W, 3) and tracks are (Q, length, 2). Flow has `length - 1` steps, so `hop=length - 1` visits every step.

    Args:
        dataset: The cases. They are listed once, here. A dataset's `with_transform` is applied again for each item.
        length: Frames in a window. None is the whole case.
        hop: Frames from one start to the next. The default is `length`.
        columns: What an item holds. The default is every array column.
        size: The (height, width) that all columns are brought to.
        transform: Called on each item, after `size`. It may return anything.
        tail: "drop" leaves out the frames after a case's last full window; "overlap" adds a window that ends with it.
        short: A case shorter than `length` is left out and listed in `skipped` ("skip"), given whole ("keep"), or
            an "error".

    Example:
        >>> clips = datasets4d.Clips(cases, 4, columns=["video", "flow"], size=(32, 40))
        >>> len(clips), clips[1]["start"], clips[1]["flow"].shape
        (3, 4, (3, 32, 40, 2))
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
        self._listing = Listing(dataset, columns, cut=length is not None, size=self.size)
        self.columns = self._listing.columns
        cases = self._listing.cases
        self._starts = [_starts(case.frames, length, hop, tail, short) for case in cases]
        self._ends = list(accumulate(map(len, self._starts)))
        self.skipped = [case.name for case, starts in zip(cases, self._starts) if not starts]
        if self.skipped:
            message = f"{len(self.skipped)} of {len(cases)} cases have fewer than {length} frames"
            message += f": {abbreviate(self.skipped)}"
            if short == "error":
                raise ValueError(message)
            advice = 'They are left out and listed in `skipped`; short="keep" keeps them'
            warnings.warn(f"{message}. {advice}", stacklevel=2)
        self._warm_up(cases)

    def _warm_up(self, cases: Sequence[Case]) -> None:
        """Load the readers and kernels now. Forked workers inherit them, and would each spend 0.4 s an epoch on it."""
        values = (value for case in cases for value in case.values.values())
        for format in {value.format for value in values if isinstance(value, LazyArray)}:
            format.warm_up()
        for kind in {meaning.kind for case in cases for meaning in case.meanings.values()}:
            if self.size or self.transform or kind.stretches:
                kind.warm_up()

    def __len__(self) -> int:
        return self._ends[-1] if self._ends else 0

    def _window(self, index: int) -> _Window:
        if not -len(self) <= index < len(self):
            raise IndexError(f"Clip {index} is out of range: there are {len(self)}")
        index = operator.index(index) % len(self)
        position = bisect_right(self._ends, index)
        case = self._listing.case(position)
        start = self._starts[position][index - self._ends[position]]
        return _Window(case, start, case.frames if self.length is None else min(start + self.length, case.frames))

    def __getitem__(self, index: int) -> Any:
        case, start, stop = self._window(index)
        clip = case.clip(start, stop, {})
        return self.transform(clip) if self.transform else clip

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """A DataLoader's batch. In a worker, frames that need no change are decoded straight into its memory."""
        overridden = type(self).__getitem__ is not Clips.__getitem__
        if overridden or self.transform or self._listing.is_transformed:  # the user's code may draw random numbers
            return [self[index] for index in indices]
        windows = [self._window(index) for index in indices]
        batches = self._allocate(windows) if worker_info() else {}

        def read(position: int) -> Clip:
            case, start, stop = windows[position]
            return case.clip(start, stop, {name: batch[position] for name, batch in batches.items()})

        if any(window.case.remote for window in windows):
            return parallel_map(read, range(len(windows)), remote=True)
        return [read(position) for position in range(len(windows))]

    def _allocate(self, windows: Sequence[_Window]) -> dict[str, np.ndarray]:
        """An empty batch for each column whose windows are all plain and alike."""
        batches = {}
        for name in self.columns:
            layouts = {case.plain_window(name, stop - start) for case, start, stop in windows}
            if len(layouts) == 1 and (layout := layouts.pop()):
                shape, dtype = layout
                batches[name] = shared_memory.allocate((len(windows), *shape), dtype)
        return batches

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        cases = len(self._starts) - len(self.skipped)
        settings = f"length={self.length}, size={self.size}, columns={self.columns}"
        return f"Clips({len(self)} windows over {cases} cases, {settings})"


def _starts(frames: int, length: int | None, hop: int | None, tail: str, short: str) -> Sequence[int]:
    if length is None or frames < length:
        return [0] if length is None or short == "keep" else []
    starts = range(0, frames - length + 1, hop or length)
    return [*starts, frames - length] if tail == "overlap" and starts[-1] != frames - length else starts
