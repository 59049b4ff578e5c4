"""The features of a config, and rows as Arrow data."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import datasets
import pyarrow as pa

from datasets4d.formats.arrow import STRUCT
from datasets4d.formats.lazy import LazyArray
from datasets4d.hf.feature import LazyArrayFeature
from datasets4d.io.access import STRANGER, Access, Root, roots_of
from datasets4d.sets.columns import Column
from datasets4d.sets.package.lists import as_lists, list_type
from datasets4d.sets.registry import set_of


def features(name: str, *, root: Root | None = None) -> datasets.Features:
    """Give the features with which stock `datasets` decodes a hub package's references to lazy arrays.

    Args:
        name: The config, such as `real`.
        root: A local copy of the files that the package refers to, or a mapping from repo to copy. Without it, only
            references to the Hub decode.

    Returns:
        The features of every column and preview, for `datasets.load_dataset(package, name, features=...)`.

    Example:
        >>> rows = datasets.load_dataset(PACKAGE, "real", split="test", features=datasets4d.features("real"))
        >>> rows[0]["flow"][0].shape
        (48, 64, 2)
    """
    return features_of(_package_columns(name), Access.to_folders(roots_of(root)))


def _package_columns(config: str) -> list[Column]:
    """Every column that a hub package can have, in the order of the viewer: the case and its previews come first."""
    case_set = set_of(config)
    case, *others = case_set.columns.values()
    return [case, *(preview.column for preview in case_set.previews), *others]


def features_of(columns: Iterable[Column], access: Access) -> datasets.Features:
    """The features of these columns."""
    return datasets.Features({column.name: _feature(column, access) for column in columns})


def _feature(column: Column, access: Access) -> Any:
    if column.meaning:
        return LazyArrayFeature.of(column.meaning, access, column.dtype)
    if column.dtype == "image":
        return datasets.Image()
    if column.dtype == "video":
        return datasets.Video(decode=False)  # to decode it, `datasets` would need torchcodec
    return datasets.Sequence(datasets.Value("string")) if column.dtype == "list" else datasets.Value(column.dtype)


def stored_features(config: str) -> datasets.Features:
    """A hub package's features in built-in types only, which the viewer and stock `datasets` can read."""
    return datasets.Features({column.name: _stored_feature(column) for column in _package_columns(config)})


def _stored_feature(column: Column) -> Any:
    if column.meaning is None:
        return _feature(column, STRANGER)
    stored_type = list_type(column) if column.is_listed else STRUCT
    return datasets.Features.from_arrow_schema(pa.schema({column.name: stored_type}))[column.name]


def array_features(feature: Any) -> Iterator[LazyArrayFeature]:
    """Every array feature in some features, also inside lists and structs."""
    if isinstance(feature, LazyArrayFeature):
        yield feature
    elif isinstance(feature, Mapping):
        for inner in feature.values():
            yield from array_features(inner)
    elif hasattr(feature, "feature"):
        yield from array_features(feature.feature)


def change_array_features(old: datasets.Features, change: Callable[[str, LazyArrayFeature], Any]) -> datasets.Features:
    """The features, with `change` of each array feature and the name of its column."""

    def visit(name: str, feature: Any) -> Any:
        if isinstance(feature, LazyArrayFeature):
            return change(name, feature)
        if isinstance(feature, Mapping):
            return {key: visit(key, inner) for key, inner in feature.items()}
        return replace(feature, feature=visit(name, feature.feature)) if hasattr(feature, "feature") else feature

    return datasets.Features(visit("", old))


def without_access(name: str, feature: LazyArrayFeature) -> LazyArrayFeature:
    """A change that makes a feature a stranger's: it names no folder, and its references read only the Hub."""
    return feature.with_access(STRANGER)


def _is_reference(data_type: pa.DataType) -> bool:
    """Told by its fields, since a stream that has lost its features infers other types for them."""
    return pa.types.is_struct(data_type) and set(data_type.names) >= set(STRUCT.names)


def holds_references(features: datasets.Features) -> bool:
    """Whether rows with these features have references, be they declared as arrays or as plain structs."""

    def visit(data_type: pa.DataType) -> bool:
        inner = (data_type.field(number).type for number in range(data_type.num_fields))
        return _is_reference(data_type) or any(map(visit, inner))

    return visit(features.type)


def reference_fields(values: pa.Array | pa.ChunkedArray | pa.Table, *names: str) -> set[tuple[Any, ...]]:
    """The distinct values of these fields among the references in some Arrow data, also inside lists and structs."""
    if isinstance(values, pa.Table):
        parts = values.columns
    elif isinstance(values, pa.ChunkedArray):
        parts = values.chunks
    elif _is_reference(values.type):
        fields = dict(zip(values.type.names, values.flatten()))
        return set(zip(*(fields[name].to_pylist() for name in names)))
    elif isinstance(values, pa.StructArray):
        parts = values.flatten()
    elif isinstance(values, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        parts = [values.flatten()]
    else:
        parts = []
    return {found for part in parts for found in reference_fields(part, *names)}


def with_null_columns(table: pa.Table, schema: pa.Schema) -> pa.Table | None:
    """The table in this schema, with nulls for the columns that it lacks. None if one of its own has another type."""
    if any(field.type != schema.field(field.name).type for field in table.schema):
        return None
    held = dict(zip(table.column_names, table.columns))
    columns = [held[field.name] if field.name in held else pa.nulls(len(table), field.type) for field in schema]
    return pa.Table.from_arrays(columns, schema=schema)


def as_table(rows: Sequence[Mapping[str, Any]], schema: pa.Schema) -> pa.Table:
    """Rows as Arrow data. A column that a row lacks is null.

    Arrow takes long to set up the conversion of a struct, so all columns of references are converted in one call.
    """
    arrays = [field.name for field in schema if field.type == STRUCT]
    others = [field for field in schema if field.name not in arrays]
    values = (row.get(name) for name in arrays for row in rows)
    structs = pa.array([None if value is None else value.to_struct() for value in values], STRUCT)
    columns = {name: structs.slice(number * len(rows), len(rows)) for number, name in enumerate(arrays)}
    columns |= {field.name: _as_column([row.get(field.name) for row in rows], field.type) for field in others}
    return pa.Table.from_arrays([columns[name] for name in schema.names], schema=schema)


def _as_column(values: list[Any], data_type: pa.DataType) -> pa.Array:
    return as_lists(values, data_type) if LazyArray in map(type, values) else pa.array(values, data_type)
