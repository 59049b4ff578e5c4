"""Cameras and times as the plain nested lists that a hub package stores, and as references again."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from datasets4d.formats.arrow import STRUCT
from datasets4d.formats.inline import INLINE
from datasets4d.formats.reference import Reference
from datasets4d.kinds import Grid
from datasets4d.kinds.maps import VIDEO
from datasets4d.runtime.errors import DataError
from datasets4d.sets.columns import Column

_SIZE = ("height", "width")


def list_type(column: Column) -> pa.DataType:
    """A list for each axis. Parquet readers differ on null lists of a fixed size, so none has one."""
    data_type = pa.from_numpy_dtype(np.dtype(column.dtype))
    for _ in _axes(column):
        data_type = pa.list_(data_type)
    return data_type


def as_lists(arrays: Sequence[Any], data_type: pa.DataType) -> pa.Array:
    """Arrays that differ only in their length, or None, as a column of nested lists. One at least is an array."""
    values = np.concatenate([np.asarray(array) for array in arrays if array is not None])
    lists = pa.array(values.ravel())
    for width in reversed(values.shape[1:]):
        lists = pa.ListArray.from_arrays(np.arange(0, len(lists) + 1, width, dtype=np.int32), lists)
    offsets = np.cumsum([0, *(0 if array is None else len(array) for array in arrays)], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, lists, mask=pa.array([array is None for array in arrays])).cast(data_type)


def needed_for(names: Collection[str], schema: Mapping[str, Column]) -> list[str]:
    """These columns, and those that `with_references` reads to restore them."""
    cameras = [schema[name] for name in names if _is_camera(schema[name])]
    videos = [video for camera in cameras if (video := _video_of(camera, schema.values()))]
    return list(dict.fromkeys([*names, *videos, *(_SIZE if cameras else ())]))


def with_references(table: pa.Table, columns: Iterable[Column], file: str) -> pa.Table:
    """The table, with an inline reference in place of each list in these columns.

    A list has only numbers. A camera's pixel grid is its row's size, and its times are those of its side's video.
    """
    held = [column for column in columns if column.name in table.column_names]
    for column in held:
        if not (column.is_listed and pa.types.is_list(table[column.name].type)):
            continue
        arrays = _as_arrays(table[column.name].combine_chunks(), column, file)
        grids = _grids(table) if _is_camera(column) else [None] * len(table)
        times = _times(table, _video_of(column, held) if _is_camera(column) else None)
        structs = [
            None if values is None else INLINE.holding(values, grid).with_times(own_times).to_struct()
            for values, grid, own_times in zip(arrays, grids, times)
        ]
        table = table.set_column(table.column_names.index(column.name), column.name, pa.array(structs, STRUCT))
    return table


def _as_arrays(lists: pa.ListArray, column: Column, file: str) -> list[np.ndarray | None]:
    """Each row's array. The lists may be a stranger's, so each must have its axis' width."""
    fault = DataError(f"{file}: the column {column.name!r} does not hold lists of ({', '.join(_axes(column))}) numbers")
    widths, inner = [int(axis) for axis in _axes(column)[1:]], lists.flatten()
    for width in widths:
        if not pa.types.is_list(inner.type) or inner.null_count or (np.diff(inner.offsets) != width).any():
            raise fault
        inner = inner.flatten()
    if inner.null_count or not (pa.types.is_integer(inner.type) or pa.types.is_floating(inner.type)):
        raise fault
    values = inner.to_numpy().reshape(-1, *widths)
    lengths = lists.value_lengths().to_pylist()
    ends = np.cumsum([length or 0 for length in lengths])
    return [None if length is None else values[end - length : end] for length, end in zip(lengths, ends)]


def _grids(table: pa.Table) -> Sequence[Grid | None]:
    if not all(name in table.column_names and pa.types.is_integer(table[name].type) for name in _SIZE):
        return [None] * len(table)
    sizes = zip(*(table[name].to_pylist() for name in _SIZE))
    return [Grid(hw=(height, width)) if height and width else None for height, width in sizes]


def _times(table: pa.Table, video: str | None) -> Sequence[Sequence[int] | None]:
    if video is None or table[video].type != STRUCT:
        return [None] * len(table)
    fields = dict(zip(STRUCT.names, table[video].flatten()))
    stored = zip(fields["format"].to_pylist(), fields["offsets"].to_pylist())
    return [Reference(format, offsets=offsets).times for format, offsets in stored]


def _axes(column: Column) -> tuple[str, ...]:
    return column.meaning.axes if column.meaning else ()


def _is_camera(column: Column) -> bool:
    return column.is_listed and len(_axes(column)) > 1


def _video_of(camera: Column, columns: Iterable[Column]) -> str | None:
    videos = (column for column in columns if column.meaning and column.meaning.kind is VIDEO)
    return next((video.name for video in videos if video.side == camera.side), None)
