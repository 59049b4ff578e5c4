"""Maps that lie on another canvas than the video, such as DynPose's depth."""

from collections.abc import Iterable, Mapping
from typing import Any

from datasets4d.formats.lazy import LazyArray
from datasets4d.runtime.errors import DataError

TRIED = 3  # files of a column, before its set is taken not to say where the video lies


def placed_columns(row: Mapping[str, Any], columns: Iterable[str]) -> dict[str, LazyArray]:
    """On the video's grid, each of the columns that is on another canvas and whose files may say where it lies."""
    arrays = {name: row[name].on_video_grid() for name in columns if isinstance(row.get(name), LazyArray)}
    return {name: array for name, array in arrays.items() if array is not None}


def can_be_placed(rows: Iterable[Mapping[str, Any]], column: str) -> bool:
    """Whether a column's files do say so. The first few speak for all, and the rest are checked as they are read."""
    tried: set[str] = set()
    for row in rows:
        array = placed_columns(row, [column]).get(column)
        if array is None or array.reference.name in tried:
            continue
        try:
            array.format.check_header(array.reference, array.source)
            return True
        except DataError:
            tried.add(array.reference.name)
        if len(tried) == TRIED:
            break
    return False
