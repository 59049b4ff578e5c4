"""What a file format must provide. A new one subclasses `FrameFormat` or `WholeFormat`, and joins `registry`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from datasets4d.formats.layout import Layout
from datasets4d.formats.reference import Reference
from datasets4d.io import File, Source
from datasets4d.runtime import limits
from datasets4d.runtime.errors import DataError

Take = Callable[[int, np.ndarray], None]  # is given a position among the frames asked for, and the values there


class Format(ABC):
    """One way in which arrays are stored."""

    name: str  # stored in references
    suffixes: tuple[str, ...] = ()  # of the files that `describe` takes

    def reference(self, source: str | None = None, path: str | None = None, **fields: Any) -> Reference:
        """A reference to an array of this format."""
        return Reference(self.name, source, path, **fields)

    def describe(self, file: File) -> Layout:
        """The arrays and values in a file, from its headers."""
        raise DataError(f"{file.name}: a file of the format {self.name} does not describe its own arrays")

    def located(self, reference: Reference, source: Source) -> Reference:
        """The reference with the places of its chunks, if `describe` left them to be found when they are read."""
        return reference

    def on_video_grid(self, reference: Reference) -> Reference | None:
        """For a map on another canvas, a reference to it on the video's grid, if its files say how the two relate."""
        return None

    def measure(self, reference: Reference, source: Source) -> tuple[Sequence[int], str]:
        """The stored shape and dtype, for a reference that leaves one of them open."""
        raise DataError(f"{reference.name}: its reference states no shape or no dtype")

    def check_header(self, reference: Reference, source: Source) -> None:  # noqa: B027
        """Refuse files that do not fit what the row says of the array, if that shows without reading it."""

    def files(self, reference: Reference) -> dict[str, int | None]:
        """The size, where it is known, of each file that holds a part of the array, by path."""
        return {} if reference.path is None else {reference.path: reference.size}

    def last_file(self, reference: Reference) -> str:
        """The path of the last of those files."""
        return reference.path or ""

    @abstractmethod
    def check_limits(self, reference: Reference) -> None:
        """Refuse an array that is too large, before any memory is taken for it."""

    def warm_up(self) -> None:  # noqa: B027  (most formats have nothing to load)
        """Import the libraries and load the kernels that reading needs."""


class FrameFormat(Format):
    """Frames are stored apart, so reading one costs less than reading all."""

    sequential = False  # whether a frame is decoded from the ones before it
    file_per_frame = False  # whether `files` has one for each stored frame, in their order
    has_bad_frames = False  # whether published files are known to have single frames that cannot be read

    @abstractmethod
    def read(self, reference: Reference, source: Source, frames: Sequence[int], out: np.ndarray) -> None:
        """Decode the stored `frames` into the C-contiguous `out`, which is not empty."""

    def check_limits(self, reference: Reference) -> None:
        limits.check_frames(reference.name, reference.shape or (-1,), reference.dtype)


class StreamedFormat(FrameFormat):
    """One pass of a decoder gives the frames one by one, so each can be used before the next takes any memory."""

    sequential = True

    @abstractmethod
    def read_each(self, reference: Reference, source: Source, frames: Sequence[int], take: Take, *, keep: bool) -> None:
        """Give `take` each stored frame. With `keep`, frames that are likely to be read again stay in memory."""


class WholeFormat(Format):
    """An array is read whole."""

    copied_into_packages = False  # whether a hub package holds the values in place of a reference

    @abstractmethod
    def load(self, reference: Reference, source: Source, *, keep: bool) -> np.ndarray:
        """The stored array. It is read-only if it is cached, as `keep` asks for, and the caller's own if not."""

    def take(self, reference: Reference, source: Source, frames: Sequence[int], out: np.ndarray) -> bool:
        """Fill `out` with some stored frames, converted, if the format has a better way than `load`."""
        return False

    def check_limits(self, reference: Reference) -> None:
        limits.check_array(reference.name, reference.shape or (), reference.dtype, limits.MEMBER_BYTES)
