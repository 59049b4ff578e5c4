"""A clip, and finding out what its columns mean and how large its picture is."""

import copy
import numbers
from collections.abc import Collection, Mapping
from typing import Any

from datasets4d.formats.lazy import LazyArray
from datasets4d.kinds import Coverage, Grid, Meaning, Size
from datasets4d.kinds.base import PER_FRAME
from datasets4d.kinds.geometry import QUERIES
from datasets4d.kinds.maps import MASK
from datasets4d.sets.registry import columns_named

# The columns that clips and transforms add to those of a case.
ADDED = {
    "frames_valid": Meaning(PER_FRAME, ("T",), origin="frames_valid"),
    "pixels_valid": Meaning(MASK, ("H", "W"), origin="pixels_valid"),
    "tracks_valid": Meaning(PER_FRAME, ("Q", "T"), origin="tracks_valid"),
    "queries": Meaning(QUERIES, QUERIES.axes, origin="queries"),
}


class Clip(dict[str, Any]):
    """A dict of NumPy arrays that also knows what they mean."""

    meanings: Mapping[str, Meaning] = {}
    case_sizes: Mapping[str, Size] = {}  # the picture's size, by the columns of its case that state one

    def add(self, name: str, values: Any, hw: Size | None = None) -> None:
        """Set one of the `ADDED` columns. `hw` is the size of the grid that its positions are on."""
        self[name], self.meanings = values, {**self.meanings, name: ADDED[name]._replace(grid=Grid(hw=hw))}

    def copy(self) -> Clip:
        return copy.copy(self)

    def __or__(self, other: Any) -> Clip:  # type: ignore[override]
        merged = self.copy()
        merged.update(other)
        return merged


def is_array(value: Any) -> bool:
    """Whether the value is an array or tensor with an axis, nested lists of numbers, or a container of one of them."""
    if isinstance(value, LazyArray):
        return True
    if isinstance(value, list | tuple):
        return bool(value) and (is_numbers(value[0]) or any(map(is_array, value)))
    if isinstance(value, dict):
        return any(map(is_array, value.values()))
    return getattr(value, "ndim", 0) > 0 and getattr(value.dtype, "kind", "f") in "biuf"


def is_numbers(value: Any) -> bool:
    """Whether the value is a flat list of numbers."""
    return isinstance(value, list) and bool(value) and isinstance(value[0], numbers.Number)


def meaning_of(name: str, row: Mapping[str, Any], declared: Mapping[str, Meaning] | None = None) -> Meaning | None:
    """What a value means: by the array itself, by its clip or its dataset's features, or by our name for it."""
    value = row[name]
    if isinstance(value, LazyArray) and value.meaning:
        return _on_its_grid(value.meaning, value, row) if value.is_users else value.meaning
    if not hasattr(value, "shape") or not is_array(value):
        return None
    if name in getattr(row, "meanings", {}):
        return row.meanings[name]  # type: ignore[attr-defined]
    by_name = (column.meaning for column in columns_named(name, row))
    meaning = (declared or {}).get(name) or next(by_name, None)
    if meaning is None and name in ADDED and ADDED[name].fits(value.shape):
        return ADDED[name]
    if meaning and isinstance(value, LazyArray) and value.reference.grid:
        return meaning._replace(grid=value.reference.grid)
    return meaning and _on_its_grid(meaning, value, row)


def _on_its_grid(meaning: Meaning, value: Any, row: Mapping[str, Any]) -> Meaning:
    """Both sets have a `depth`, and only one is on the video's grid. Where a bare one may be either, its size tells."""
    if not meaning.kind.is_map or meaning.origin is None or not meaning.fits(value.shape):
        return meaning
    if all(column.meaning and column.meaning.aligned for column in columns_named(meaning.origin, row)):
        return meaning
    video: Any = row.get("video")
    size = _size_columns(row) or (tuple(video.shape[1:3]) if hasattr(video, "shape") else None)
    if size is None:
        return meaning
    return meaning._replace(grid=Grid(Coverage.VIDEO if meaning.own_size(value) == size else Coverage.UNRELATED))


def _size_columns(row: Mapping[str, Any]) -> Size | None:
    height, width = row.get("height"), row.get("width")
    if height is None or width is None or not height > 0:  # a format turns None into NaN
        return None
    return int(height), int(width)


def meanings_of(row: Mapping[str, Any], declared: Mapping[str, Meaning] | None = None) -> dict[str, Meaning]:
    """The meaning of each array that has one."""
    found = ((name, meaning_of(name, row, declared)) for name, value in row.items() if value is not None)
    return {name: meaning for name, meaning in found if meaning}


def stated_sizes(row: Mapping[str, Any], meanings: Mapping[str, Meaning]) -> dict[str, Size]:
    """The picture's size, by each column that states it."""
    sizes = {}
    for name, meaning in meanings.items():
        if getattr(row[name], "fault", None):  # it is an error only for those who use it
            continue
        fits = meaning.aligned and (not meaning.kind.is_map or meaning.fits(row[name].shape, widths=False))
        if fits and meaning.kind.on_pixels and (size := meaning.picture_size(row[name])):
            sizes[name] = size
    if size := _size_columns(row):
        sizes["height and width"] = size
    return sizes


def picture_size(
    values: Mapping[str, Any], meanings: Mapping[str, Meaning], case_sizes: Mapping[str, Size]
) -> Size | None:
    """The size of the picture that the arrays in `values` are on. A doubt is an error, and None is no answer at all.

    The arrays' own word decides. The rest of their case is asked when they have none, or when one of them holds
    positions without saying on which grid.
    """
    own = stated_sizes({name: values[name] for name in meanings}, meanings)
    unplaced = [name for name, meaning in meanings.items() if meaning.needs_picture_size]
    if len(set(own.values())) > 1:
        raise ValueError(f"The columns are on different grids, so they cannot move together: {_listed(own)}")
    sizes = {**case_sizes, **own}
    if unplaced and len(set(sizes.values())) != 1:
        raise _unplaced(unplaced[0], f"the others disagree: {_listed(sizes)}" if sizes else "no other column does")
    for name in unplaced:
        if meanings[name].grid.coverage is not Coverage.VIDEO:
            raise _unplaced(name, "it may not be the video's")
    own_grids = (meaning.own_size(values[name]) for name, meaning in meanings.items())
    stated = (meaning.grid.hw for meaning in meanings.values())
    return next(filter(None, (*own.values(), *case_sizes.values(), *stated, *own_grids)), None)


def _unplaced(name: str, cause: str) -> ValueError:
    return ValueError(
        f"{name!r} does not say which grid its pixels are on, and {cause}. Give the row a true `height` and `width`, "
        "or state the grid with datasets4d.array(values, kind, grid=(height, width))"
    )


def with_doubts(row: Mapping[str, Any], meanings: dict[str, Meaning]) -> dict[str, Meaning]:
    """The meanings of a dataset's row. If a `map` has replaced all that stated its picture's size, the maps may have
    been resized without the positions, whose grid is then unknown.
    """
    unplaced = [name for name, meaning in meanings.items() if meaning.needs_picture_size]
    if not unplaced or _size_columns(row):
        return meanings
    stated = stated_sizes(row, meanings)
    if not stated or any(isinstance(row[name], LazyArray) and not row[name].is_users for name in stated):
        return meanings
    return meanings | {name: meanings[name]._replace(grid=Grid(Coverage.OWN)) for name in unplaced}


def _listed(sizes: Mapping[str, Size]) -> str:
    return ", ".join(f"{name!r} has {height} x {width}" for name, (height, width) in sizes.items())


def partner_of(name: str, meanings: Mapping[str, Meaning], candidates: Collection[str]) -> str | None:
    """Which of the `candidates` a column goes with, if that is clear. A partner is found after a rename too."""
    wanted = meanings[name].partner
    by_origin = [other for other in candidates if meanings[other].origin == wanted]
    if len(by_origin) == 1 and (meanings[name].origin or wanted not in candidates):
        return by_origin[0]
    return wanted if wanted in candidates else None


def unknown_kind(name: str) -> ValueError:
    """The error for an array that would have to be cut or resized, and whose kind nothing tells."""
    return ValueError(
        f"{name!r} is an array of unknown kind, so it cannot be cut or resized with the others. Give it one with "
        'datasets4d.array(values, kind), such as "depth", or "fixed" to leave it as it is; or leave it out of `columns`'
    )


def unaligned(name: str) -> ValueError:
    """The error for a column that cannot follow the picture."""
    return ValueError(
        f"{name!r} is not on the video's pixel grid and nothing records how the two relate, so it cannot be resized, "
        "cropped or flipped with the video. Leave it out of `columns`"
    )
