"""Datasets on disk: the user's arrays that they hold, the files that they refer to, and those of format 1."""

import hashlib
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from datasets4d.formats.arrow import STRUCT
from datasets4d.formats.scratch import FOLDER_NAME, holds_user_arrays
from datasets4d.hf.feature import LazyArrayFeature
from datasets4d.hf.schemas import reference_fields
from datasets4d.io.access import PINNED
from datasets4d.io.atomic import replacing
from datasets4d.io.source import inside, join
from datasets4d.kinds import Meaning
from datasets4d.kinds.maps import BACKWARD_FLOW
from datasets4d.runtime.errors import DataError
from datasets4d.sets.registry import SETS

Target = tuple[str, str]  # a reference's source and path


def places_in(values: pa.Array | pa.ChunkedArray | pa.Table) -> set[Target]:
    """Where the references in some Arrow data point, also those inside lists and structs."""
    return {(source, path) for source, path in reference_fields(values, "source", "path") if source and path}


def moved_columns(table: pa.Table, new_source: Callable[[str], str]) -> dict[str, pa.Array]:
    """The columns in which `new_source` changes a reference's source, with those changes made."""

    def move(value: Any) -> Any:
        if isinstance(value, list):
            return [move(item) for item in value]
        if not isinstance(value, dict):
            return value
        if list(value) == STRUCT.names:
            return value | {"source": value["source"] and new_source(value["source"])}
        return {key: move(item) for key, item in value.items()}

    return {
        name: pa.array(move(column.to_pylist()), column.type)
        for name, column in zip(table.column_names, table.columns)
        if any(new_source(source) != source for source, _ in places_in(column))
    }


def with_own_copies(table: pa.Table, file: str, subfolder: str) -> pa.Table:
    """The table for an Arrow file, which is given its own copy of each user's array in a folder beside it.

    With `subfolder`, that folder lies one level further down.
    """
    originals = [place for place in places_in(table) if holds_user_arrays(place[0])]
    if not originals:
        return table
    if "://" in file:
        raise ValueError(f"{file}: the values of `datasets4d.array` can be saved only to a local folder. Upload that")
    folder, name = Path(file).resolve().parent, join(subfolder, FOLDER_NAME)
    for source, path in originals:
        _copy(Path(source, inside(source, path)), folder / name / inside(source, path))
    final = f"{str(folder).removesuffix('.incomplete')}/{name}"  # a builder renames its folder when it is done
    moved = moved_columns(table, lambda source: final if holds_user_arrays(source) else source)
    for column, values in moved.items():
        table = table.set_column(table.column_names.index(column), table.field(column), values)
    return table


def _copy(original: Path, copy: Path) -> None:
    """These files never change and their names are unique, so a hard link is as good as a copy."""
    if copy.exists():
        return
    if not original.is_file():
        raise DataError(f"{original}: the file is missing")
    with replacing(copy) as partial:
        try:
            partial.hardlink_to(original)
        except OSError:  # another file system
            shutil.copyfile(original, partial)


def remove_unused_copies(folder: Path, table: pa.Table) -> None:
    """Remove the arrays of a dataset that the table has just replaced in this folder."""
    used = {path for source, path in places_in(table) if holds_user_arrays(source)}
    for file in (folder / FOLDER_NAME).glob("*.npy"):
        if file.name not in used:
            file.unlink()


def self_contained_columns(table: pa.Table, own_arrays: str) -> set[str]:
    """The columns that refer to the dataset's own folder of arrays, and to no other folder."""

    def folders(column: pa.ChunkedArray) -> set[str]:
        return {source for (source,) in reference_fields(column, "source") if source and not PINNED.fullmatch(source)}

    return {name for name, column in zip(table.column_names, table.columns) if folders(column) == {own_arrays}}


def state_of_files(table: pa.Table) -> str | None:
    """A hash that changes whenever a local file that the table refers to does. None if it refers to none."""
    places = [place for place in places_in(table) if place[0].startswith("/") and not holds_user_arrays(place[0])]
    digest = hashlib.sha256()
    for source, path in sorted(places):
        place = Path(source, path)
        for file in sorted(place.iterdir()) if place.is_dir() else [place]:
            with suppress(OSError):  # reading it will name the fault
                status = file.stat()
                digest.update(repr((str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
    return digest.hexdigest()[:16] if places else None


def format_1_meaning(name: str, feature: LazyArrayFeature, config: str | None) -> Meaning | None:
    """The meaning of a column that was saved without a kind.

    Its feature has the axes and dtype of the schema's column, even after a rename, unless a `map` added it.
    """
    own_sets = [case_set for case_set in SETS if config in case_set.configs] or SETS
    columns = [column for case_set in own_sets for column in case_set.columns.values()]
    meanings = [
        column.meaning
        for column in columns
        if column.meaning
        and (feature.axes is None or (feature.axes, feature.dtype) == (", ".join(column.meaning.axes), column.dtype))
    ]
    for meaning in meanings:
        if meaning.origin == name:
            return meaning
    meanings = [meaning for meaning in meanings if meaning.kind is not BACKWARD_FLOW]  # format 1 had only forward flow
    unambiguous = len({(meaning.kind, meaning.grid) for meaning in meanings}) == 1
    return meanings[0] if feature.axes and unambiguous else None
