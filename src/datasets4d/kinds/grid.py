"""The pixel grid that an array is on."""

import operator
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

Size = tuple[int, int]  # (height, width), in pixels


def as_size(size: Sequence[int]) -> Size:
    """A checked (height, width)."""
    if np.shape(size) != (2,) or min(size) < 1:
        raise ValueError(f"size must be (height, width), both at least 1, not {size!r}")
    return operator.index(size[0]), operator.index(size[1])


class Coverage(IntEnum):
    """How a grid relates to its case's picture. The numbers are stored."""

    VIDEO = 0  # it is the video's own grid
    OWN = 1  # it has a size of its own, and covers the whole picture
    UNRELATED = 2  # it is another canvas, and nothing records where the picture lies on it


class Grid(NamedTuple):
    """`hw` is the grid's size. It is None where the array's own shape tells it, or nothing does."""

    coverage: Coverage = Coverage.VIDEO
    hw: Size | None = None

    def to_stored(self) -> list[int] | None:
        """The `grid` field of a reference: None or [H, W] on the video's grid, and else [h, w, coverage]."""
        if self.coverage is Coverage.VIDEO:
            return None if self.hw is None else list(self.hw)
        return [*(self.hw or (-1, -1)), int(self.coverage)]

    @classmethod
    def from_stored(cls, numbers: Sequence[int]) -> Self:
        """The grid of a `grid` field that is not None. Any other list is a ValueError."""
        height, width, *rest = map(int, numbers)
        (coverage,) = rest or [Coverage.VIDEO]
        return cls(Coverage(coverage), None if min(height, width) < 0 else (height, width))
