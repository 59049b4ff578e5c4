"""What a column means: its kind, its axes, its pixel grid and the column that it goes with."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from datasets4d.kinds.base import Kind
from datasets4d.kinds.grid import Coverage, Grid, Size
from datasets4d.kinds.warp import Warp

_ON_THE_VIDEO = Grid()


class Meaning(NamedTuple):
    """All that cutting, resizing, batching or drawing an array needs to know. It never depends on a column's name."""

    kind: Kind
    axes: tuple[str, ...]
    grid: Grid = _ON_THE_VIDEO
    origin: str | None = None  # its name in the schema; None for a user's own array
    partner: str | None = None  # the origin or name of the column that it goes with

    @property
    def time_axis(self) -> int | None:
        """The position of the T or T-1 axis."""
        for name in ("T", "T-1"):
            if name in self.axes:
                return self.axes.index(name)
        return None

    @property
    def short_by(self) -> int:
        """How many entries the time axis has fewer than T: 1 for steps between frames, and else 0."""
        return int("T-1" in self.axes)

    @property
    def per_track(self) -> bool:
        """Whether the first axis counts tracks, of which each case has its own number."""
        return self.axes[:1] == ("Q",)

    @property
    def aligned(self) -> bool:
        """Whether the array can follow a change of the picture."""
        return self.grid.coverage is not Coverage.UNRELATED

    @property
    def needs_picture_size(self) -> bool:
        """Whether it holds pixel positions and does not say on which grid."""
        return self.kind.holds_positions and self.grid.hw is None

    def describe(self) -> str:
        """Such as `flow (T-1, H, W, 2)`."""
        return f"{self.kind.name} ({', '.join(self.axes)})"

    def is_like(self, other: Meaning) -> bool:
        """Whether arrays of the two meanings can share a column. Each row keeps its own grid."""
        return (self.kind, self.time_axis, self.short_by) == (other.kind, other.time_axis, other.short_by)

    def fits(self, shape: Sequence[int], *, widths: bool = True) -> bool:
        """Whether a shape has these axes and, with `widths`, their fixed widths."""
        named = [axis for axis in self.axes if axis != "..."]
        if len(shape) < len(named) or (len(shape) > len(named) and "..." not in self.axes):
            return False
        return not widths or all(int(axis) == size for axis, size in zip(named, shape) if axis.isdecimal())

    def require_fit(self, name: str, shape: Sequence[int]) -> None:
        """Refuse an array that the kind's operations would misread."""
        if not self.fits(shape, widths=self.kind.follows_picture):
            raise ValueError(f"{name!r} is {self.describe()}, and its shape is {tuple(shape)}")

    def count_frames(self, values: Any) -> int:
        """T, as an array with a time axis tells it. `len` opens no file, which `shape` may."""
        length = values.shape[self.time_axis] if self.time_axis else len(values)
        return length + self.short_by

    def own_size(self, values: Any) -> Size | None:
        """The size of the grid that the values are on, if it is known."""
        if not self.kind.is_map:
            return self.grid.hw
        height, width = values.shape[0 if self.time_axis is None else 1 :][:2]
        return height, width

    def picture_size(self, values: Any) -> Size | None:
        """The size of the case's picture, if the array tells it."""
        if self.grid.coverage is not Coverage.VIDEO:
            return None
        return self.grid.hw if self.kind.stretches else self.own_size(values)

    def warp(self, values: np.ndarray, warp: Warp) -> np.ndarray:
        """The values after a change of the picture."""
        one_frame = self.kind.is_map and self.time_axis is None
        steps = self._steps(values, warp)
        if self.kind.needs_floats and values.dtype.kind != "f":
            values = values.astype(np.result_type(values.dtype, np.float32))
        values = values[None] if one_frame else values
        for step in steps:
            values = self.kind.warp(values, step)
        if self.kind.is_map and warp.new_size != warp.size:
            values = self._padded(values, warp)
        return values[0] if one_frame else values

    def _padded(self, frames: np.ndarray, warp: Warp) -> np.ndarray:
        outside = self.kind.outside if frames.dtype.kind == "f" else 0
        padded = np.full((len(frames), *warp.new_size, *frames.shape[3:]), outside, frames.dtype)
        padded[:, *warp.place] = frames
        return padded

    def _steps(self, values: np.ndarray, warp: Warp) -> list[Warp]:
        if self.grid.coverage is Coverage.OWN and not self.kind.stretches:
            return warp.steps_from(self.own_size(values) or warp.hw)
        return [warp]

    def after(self, warp: Warp) -> Meaning:
        """The meaning of what `warp` gives."""
        stays = self.grid.coverage is Coverage.OWN and warp.only_flips and not self.kind.stretches
        return self if stays else self._replace(grid=Grid(Coverage.VIDEO, warp.new_size))
