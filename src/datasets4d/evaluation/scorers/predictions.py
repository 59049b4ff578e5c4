"""A model's arrays, read so that a fault in them is told apart from one in the reference."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from datasets4d.evaluation.metrics.frames import Frames
from datasets4d.evaluation.outcomes import NoScore, Outcome, State
from datasets4d.evaluation.scorers.base import Output, Row
from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.model_outputs import squeezed
from datasets4d.formats.unreadable import UNREADABLE
from datasets4d.formats.user_arrays import as_numpy
from datasets4d.io.source import inside
from datasets4d.runtime.errors import DataError, HubError


class FaultyOutput(Exception):
    """A part of a model's output cannot be scored. The message names it, and says why."""


def spellings(folder: Path, case: str, suffix: str = "") -> list[Path]:
    """Where a case's file may be. A slash in the case's name makes a folder, and a dot is part of the name."""
    stem = folder.absolute() / inside(folder, case)
    return [Path(f"{stem}{ending}") for ending in dict.fromkeys((suffix, suffix.upper()))]


def find_file(folder: Path, case: str, suffix: str) -> Path | None:
    """A case's file. A broken link counts, so that opening it names the fault."""
    return next(filter(os.path.lexists, spellings(folder, case, suffix)), None)


class SavedArray(NamedTuple):
    """An array in a model's folder."""

    path: Path
    open: Callable[[], Any]

    @classmethod
    def faulty(cls, path: Path, fault: DataError) -> SavedArray:
        """One that cannot be opened."""
        return cls(path, lambda: _unreadable(fault))


def _unreadable(fault: DataError) -> LazyArray:
    return LazyArray(UNREADABLE.because_of(fault))


class SavedOutput(Mapping[str, Any]):
    """A case's arrays in a model's folder. Each is opened on request, and raises its fault when it is used."""

    def __init__(self, arrays: Mapping[str, SavedArray]) -> None:
        self.arrays = arrays
        self._opened: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._opened:
            try:
                self._opened[name] = self.arrays[name].open()
            except DataError as fault:
                self._opened[name] = _unreadable(fault)
        return self._opened[name]

    def __contains__(self, name: object) -> bool:
        return name in self.arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)


def is_given(output: Output, name: str) -> bool:
    """Whether the output has this array. It opens no file."""
    return name in output and (isinstance(output, SavedOutput) or output[name] is not None)


class Prediction(Frames):
    """One array of an output, with `ndim` axes if dropping some of size 1 gives that. Its faults are `FaultyOutput`."""

    def __init__(self, row: Row, output: Output, name: str, ndim: int) -> None:
        values = output[name]
        self.label = f"{output.arrays[name].path}: {name}" if isinstance(output, SavedOutput) else name
        self._is_rows_own = any(values is own for own in row.values())  # as a baseline's may be
        self._convert: Callable[[np.ndarray], np.ndarray] = np.asarray
        with self.blamed():
            if not isinstance(values, LazyArray):
                values = as_numpy(values)
                values = values.reshape(squeezed(values.shape, ndim))
            super().__init__(values)
        self._stored_bytes = super().frame_bytes

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """A block that touches nothing but this array, so that its errors are the model's."""
        try:
            yield
        except HubError:
            raise
        except DataError as error:
            if self._is_rows_own:
                raise
            raise FaultyOutput(str(error)) from error
        except (ValueError, TypeError, OSError) as error:
            raise self.fault(str(error)) from error

    def fault(self, cause: str) -> FaultyOutput:
        """The error for something that is wrong with the array."""
        return FaultyOutput(f"{self.label}: {cause}")

    def require_shape(self, expected: Sequence[int | str]) -> None:
        """Refuse another shape. An axis with a name may have any size but 0."""
        fits = (size > 0 if isinstance(want, str) else size == want for size, want in zip(self.shape, expected))
        if len(self.shape) != len(expected) or not all(fits):
            raise self.fault(f"its shape is {self.shape}, and its case needs ({', '.join(map(str, expected))})")

    def convert(self, function: Callable[[np.ndarray], np.ndarray], shape: tuple[int, ...]) -> None:
        """From now on, give `function` of each block of frames, which makes an array of this shape."""
        self._convert, self.shape = function, shape

    @property
    def frame_bytes(self) -> int:
        return max(self._stored_bytes, super().frame_bytes)

    def read(self, frames: range) -> np.ndarray:
        with self.blamed():
            return self._convert(super().read(frames))

    def read_all(self) -> np.ndarray:
        """The whole array, once its shape is known to be small."""
        return self.read(range(self.shape[0]))


def outcomes_of(
    metrics: Sequence[str], measure: Callable[[], Mapping[str, Outcome] | NoScore], undefined: str
) -> dict[str, Outcome]:
    """The outcomes of metrics that are measured together. `undefined` says why a value may be NaN."""
    if not metrics:
        return {}
    try:
        result = measure()
    except FaultyOutput as fault:
        result = NoScore(State.ERROR, str(fault))
    if isinstance(result, NoScore):
        return dict.fromkeys(metrics, result)
    uncomputable = NoScore(State.UNCOMPUTABLE, undefined)
    values = {metric: result[metric] for metric in metrics}
    return {name: uncomputable if isinstance(own, float) and math.isnan(own) else own for name, own in values.items()}
