"""`Clips`: a map-style dataset of windows over cases."""

import operator
import warnings
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, Literal

from datasets4d.clips.cache.filling import fill
from datasets4d.clips.cache.folder import CacheFolder
from datasets4d.clips.cache.frames import FrameCache
from datasets4d.clips.cases import Case
from datasets4d.clips.clip import Clip
from datasets4d.clips.listing import Listing
from datasets4d.clips.reading import Window, read_windows
from datasets4d.formats.lazy import LazyArray
from datasets4d.io import Location
from datasets4d.kinds.grid import as_size
from datasets4d.runtime import batch_memory
from datasets4d.runtime.errors import unknown
from datasets4d.runtime.text import abbreviate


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
        cache: True, or a folder. Decoded and resized frames are kept there, for every worker, rank and later run.
        cache_size: The folder's bound, in bytes or as "20GB". The default is a third of the free disk.
        pin_memory: Without DataLoader workers, threads write each batch straight into pinned memory.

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
        cache: bool | Location | None = None,
        cache_size: int | str | None = None,
        pin_memory: bool = False,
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
        if cache_size is not None and not cache:
            raise ValueError("cache_size is the bound of the frame cache. Pass cache=True, or a folder, with it")
        self._cache: FrameCache | None = None
        if cache:
            folder = CacheFolder(None if cache is True else cache, cache_size)
            self._cache = FrameCache(folder, self._listing.array_columns)
        self.pin_memory = pin_memory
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

    def _window(self, index: int) -> Window:
        if not -len(self) <= index < len(self):
            raise IndexError(f"Clip {index} is out of range: there are {len(self)}")
        index = operator.index(index) % len(self)
        position = bisect_right(self._ends, index)
        case = self._listing.case(position)
        start = self._starts[position][index - self._ends[position]]
        return Window(case, start, case.frames if self.length is None else min(start + self.length, case.frames))

    def __getitem__(self, index: int) -> Any:
        (clip,) = read_windows([self._window(index)], self._cache, None)
        return self.transform(clip) if self.transform else clip

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """A DataLoader's batch. Without a transform, its frames are decoded straight into the batch's memory."""
        if type(self).__getitem__ is not Clips.__getitem__ or self._listing.is_transformed:
            return [self[index] for index in indices]
        windows = [self._window(index) for index in indices]
        if self.transform:
            return [self.transform(clip) for clip in read_windows(windows, self._cache, None)]
        return read_windows(windows, self._cache, partial(batch_memory.allocate, pinned=self.pin_memory))

    def fill(self) -> float:
        """Decode all frames into the cache now, on all cores, with a progress bar.

        Returns:
            The share of their bytes that the cache then holds. It is below 1, with a warning, if not all of them fit.

        Example:
            >>> datasets4d.Clips(cases, 4, columns=["video", "flow"], size=(32, 40), cache="frames").fill()
            1.0
        """
        if self._cache is None:
            raise ValueError("There is no cache to fill. Make the clips with cache=True, or a folder")
        cases = (self._listing.case(number) for number, starts in enumerate(self._starts) if starts)
        return fill(self._cache, [column for case in cases for column in case.columns.values()])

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
