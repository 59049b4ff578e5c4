"""`Clips`: a map-style dataset of windows over cases."""

import operator
import warnings
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, SupportsIndex

import numpy as np
import pandas as pd

from datasets4d.clips import randomness
from datasets4d.clips.cache.filling import fill
from datasets4d.clips.cache.folder import CacheFolder
from datasets4d.clips.cache.frames import FrameCache
from datasets4d.clips.cases import Case
from datasets4d.clips.clip import Clip
from datasets4d.clips.listing import Listing
from datasets4d.clips.randomness import Epoch
from datasets4d.clips.reading import Window, read_windows
from datasets4d.clips.sampling import Sample, Sampling, Short, Tail, as_steps
from datasets4d.clips.transforms import as_fit
from datasets4d.clips.user_code import is_starting_a_worker, sendable
from datasets4d.formats.lazy import LazyArray
from datasets4d.io import Location
from datasets4d.kinds.grid import as_size
from datasets4d.kinds.warp import Fit
from datasets4d.runtime import batch_memory
from datasets4d.runtime.text import abbreviate

_FRAMES, _TRANSFORM = 0, 1  # a clip's two streams of draws


class Clips:
    """A map-style dataset of clips of `length` frames from cases, streamed or not. No clip crosses a case.

    An item is a dict of `case`, `start` and NumPy arrays, and only its own frames are read. Video is then
    (length, H, W, 3) and tracks are (Q, length, 2). Flow has `length - 1` steps, so `hop=length - 1` visits every step.

    Args:
        dataset: The cases, or a list of datasets of them. They are listed once, here. A dataset's `with_transform` is
            applied again for each item.
        length: Frames in a clip. None is the whole case.
        hop: Frames from one clip's start to the next one's. The default is `length`.
        step: The stride between a clip's frames, or a (least, most) pair or a range to draw it from.
        sample: "windows" gives every window of a case. "uniform" gives one clip that is spread from its first frame to
            its last, and "random" one window that is drawn anew in each epoch.
        columns: What an item holds. The default is every array column.
        size: The (height, width) that all columns are brought to.
        fit: What to do if the aspect ratio differs: "stretch", "cover" or "pad", as in `resize`.
        transform: Called on each item, after `size`. It may return anything.
        tail: "drop" leaves out the frames after a case's last full window; "overlap" adds a window that ends with it.
        short: A case that is too short is left out and listed in `skipped` ("skip"), given whole ("keep"), or an
            "error". With "pad" it is padded to `length`, and every item has `frames_valid` (length,).
        seed: With `set_epoch` and an item's index, it fixes the item's draws, those of our transforms included.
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
        dataset: Iterable[Any] | Mapping[str, Any],
        length: int | None = None,
        *,
        hop: int | None = None,
        step: int | Sequence[int] = 1,
        sample: Sample = "windows",
        columns: str | Iterable[str] | None = None,
        size: Sequence[int] | None = None,
        fit: Fit = "stretch",
        transform: Callable[[Clip], Any] | None = None,
        tail: Tail = "drop",
        short: Short = "skip",
        seed: int | None = None,
        cache: bool | Location | None = None,
        cache_size: int | str | None = None,
        pin_memory: bool = False,
    ) -> None:
        self._sampling = Sampling(length, hop, as_steps(step), sample, tail, short)
        if as_fit(fit) != "stretch" and size is None:
            raise ValueError(f'fit="{fit}" says how clips are brought to a size. Pass size=(height, width) with it')
        if cache_size is not None and not cache:
            raise ValueError("cache_size is the bound of the frame cache. Pass cache=True, or a folder, with it")
        self.length, self.transform, self.size = length, transform, None if size is None else as_size(size)
        self.seed, self._epoch = None if seed is None else operator.index(seed), Epoch()
        self.pin_memory = pin_memory

        self._listing = Listing(dataset, columns, self._sampling, self.size, fit)
        self.columns, cases = self._listing.columns, self._listing.cases
        self._starts = [self._sampling.starts(case.frames) for case in cases]
        self._ends = list(accumulate(map(len, self._starts)))
        self.skipped = [case.name for case, starts in zip(cases, self._starts) if not starts]
        if self.skipped:
            message = f"{len(self.skipped)} of {len(cases)} cases have fewer than {self._sampling.span} frames"
            message += f": {abbreviate(self.skipped)}"
            if short == "error":
                raise ValueError(message)
            advice = 'They are left out and listed in `skipped`; short="keep" or "pad" keeps them'
            warnings.warn(f"{message}. {advice}", stacklevel=2)
        self._cache: FrameCache | None = None
        if cache:
            folder = CacheFolder(None if cache is True else cache, cache_size)
            self._cache = FrameCache(folder, self._listing.array_columns)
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

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch that random draws depend on, in persistent workers too. Call it before each epoch."""
        if operator.index(epoch) < 0:
            raise ValueError(f"The epoch must be at least 0, not {epoch}")
        self._epoch.shared.value = epoch

    def _generator(self, index: int, stream: int) -> np.random.Generator:
        if self.seed is None:
            return randomness.generator()
        return np.random.default_rng([self.seed % 2**64, self._epoch.shared.value, index % len(self), stream])

    def _locate(self, index: int) -> tuple[int, Sequence[int]]:
        """A clip's case, by its position, and its frames."""
        if not -len(self) <= index < len(self):
            raise IndexError(f"Clip {index} is out of range: there are {len(self)}")
        index = operator.index(index) % len(self)
        position = bisect_right(self._ends, index)
        start, count = self._starts[position][index - self._ends[position]], self._listing.cases[position].frames
        return position, self._sampling.frames(count, start, partial(self._generator, index, _FRAMES))

    def frames(self, index: int) -> list[int]:
        """The numbers of a clip's frames in its case, in this epoch. Padding repeats the last one.

        Those of a retimed pair are its target's. Frames that are drawn at random are known only with a `seed`.
        """
        if self._sampling.is_random and self.seed is None:
            raise ValueError("Without a seed, a clip's frames are drawn anew each time that it is read. Pass seed=")
        frames = list(self._locate(index)[1])
        return frames + frames[-1:] * ((self._padded_to or 0) - len(frames))

    @property
    def table(self) -> pd.DataFrame:
        """A row for each clip: its `dataset`, as a position in the list of them, its `case` and its `start`.

        A start that is drawn at random is this epoch's, and without a `seed` it is missing.
        """
        counts = list(map(len, self._starts))
        starts: Any = [start for own in self._starts for start in own]
        if self._sampling.sample == "random":
            drawn = [None if self.seed is None else self._locate(index)[1][0] for index in range(len(self))]
            starts = pd.array(drawn, "Int64") if self.seed is None else drawn
        parts = np.array([part for part, _ in self._listing.places], int)
        names = np.array([case.name for case in self._listing.cases], object)
        return pd.DataFrame({"dataset": parts.repeat(counts), "case": names.repeat(counts), "start": starts})

    @property
    def _padded_to(self) -> int | None:
        return self.length if self._sampling.short == "pad" else None

    def _window(self, index: int) -> Window:
        position, frames = self._locate(index)
        return Window(self._listing.case(position), frames, self._padded_to)

    def _transformed(self, index: int, clip: Clip) -> Any:
        if self.transform is None:
            return clip
        with randomness.drawing_from(None if self.seed is None else self._generator(index, _TRANSFORM)):
            return self.transform(clip)

    def __getitem__(self, index: int) -> Any:
        (clip,) = read_windows([self._window(index)], self._cache, None)
        return self._transformed(index, clip)

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """A DataLoader's batch. Without a transform, its frames are decoded straight into the batch's memory."""
        if type(self).__getitem__ is not Clips.__getitem__ or self._listing.is_transformed:
            return [self[index] for index in indices]
        windows = [self._window(index) for index in indices]
        if self.transform is None:
            return read_windows(windows, self._cache, partial(batch_memory.allocate, pinned=self.pin_memory))
        if self._cache is None and not any(window.case.remote for window in windows):  # one at a time takes less memory
            return [self._transformed(at, read_windows([own], None, None)[0]) for at, own in zip(indices, windows)]
        return list(map(self._transformed, indices, read_windows(windows, self._cache, None)))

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

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if not is_starting_a_worker():
            return super().__reduce_ex__(protocol)
        state: Any = self.__getstate__()
        if isinstance(state, dict):  # a subclass may have a state of its own
            state = {name: sendable(value) if callable(value) else value for name, value in state.items()}
        return object.__new__, (sendable(type(self)),), state

    def __repr__(self) -> str:
        cases = len(self._starts) - len(self.skipped)
        settings = f"length={self.length}, size={self.size}, columns={self.columns}"
        return f"Clips({len(self)} windows over {cases} cases, {settings})"
