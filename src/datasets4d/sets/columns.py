"""How a set declares its columns. Features, clips, checks, the docs and the card all derive from them."""

from dataclasses import dataclass
from typing import Literal

from datasets4d.kinds import Coverage, Grid, Kind, Meaning
from datasets4d.kinds.geometry import INTRINSICS, POSE


@dataclass(frozen=True)
class Column:
    """A scalar or, with a `meaning`, an array."""

    name: str
    dtype: str
    about: str
    unit: str = ""
    only: tuple[str, ...] = ()  # the configs in which it can have a value; empty is all of its set's
    meaning: Meaning | None = None
    assumed_dtype: bool = False  # the upstream card does not state it, so another is no fault
    side: Literal["source", "target", "case"] = "source"  # whose it is, where a case pairs a video with something
    label: Literal["", "path", "motion", "timing"] = ""  # what it names, if a flip or a reversal can make that false

    @property
    def is_listed(self) -> bool:
        """Whether a hub package holds its values as plain lists: a camera or a number for each frame."""
        if self.meaning is None or self.meaning.time_axis != 0:
            return False
        return self.meaning.kind in (POSE, INTRINSICS) or self.meaning.axes == ("T",)


@dataclass(frozen=True)
class Preview:
    """A picture that a hub package adds to each row. It shows whichever of `columns` the row has."""

    name: str
    about: str
    columns: tuple[str, ...]
    moves: bool = False  # a short video of those columns side by side, in place of one picture

    @property
    def column(self) -> Column:
        """The column that holds it."""
        return Column(self.name, "video" if self.moves else "image", self.about)


def array_column(
    name: str,
    kind: Kind,
    dtype: str,
    about: str,
    *,
    axes: str = "",
    unit: str = "",
    only: str = "",
    partner: str | None = None,
    coverage: Coverage = Coverage.VIDEO,
    assumed_dtype: bool = False,
    side: Literal["source", "target", "case"] = "source",
) -> Column:
    """An array column. `axes`, if they are not the kind's, and `only` are words with spaces between them."""
    meaning = Meaning(kind, tuple(axes.split()) or kind.axes, Grid(coverage), name, partner)
    return Column(name, dtype, about, unit, tuple(only.split()), meaning, assumed_dtype, side)


def by_name(*columns: Column) -> dict[str, Column]:
    """The columns, in order."""
    return {column.name: column for column in columns}


CASE = Column("case", "string", "The case's name")
SIZE = (
    Column("num_frames", "int64", "T, the length of the timeline that every time axis is on"),
    Column("height", "int64", "H, the video's height", unit="px"),
    Column("width", "int64", "W, the video's width", unit="px"),
)
