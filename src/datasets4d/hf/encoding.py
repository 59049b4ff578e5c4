"""Python values on their way into a column of references."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

import datasets
import numpy as np
import pyarrow as pa

from datasets4d.formats.arrow import STRUCT
from datasets4d.formats.lazy import LazyArray
from datasets4d.hf.feature import LazyArrayFeature
from datasets4d.io.access import STRANGER
from datasets4d.sets.package.lists import with_references
from datasets4d.sets.registry import columns_named


def holds_lazy(values: Any) -> bool:
    """Whether a column of Python values has a lazy array in it."""
    listed = isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.dtype == object)
    return listed and LazyArray in map(type, values)


def nests_lazy(value: Any) -> bool:
    """Whether a list, tuple or dict has a lazy array in it, at any depth. A long list is judged by its start."""
    if not isinstance(value, list | tuple | dict):
        return False
    items = islice(value.values() if isinstance(value, dict) else value, 16)
    return any(isinstance(item, LazyArray) or nests_lazy(item) for item in items)


def is_bare_array(value: Any) -> bool:
    """Whether the value is a NumPy array or a tensor, and no scalar."""
    return not isinstance(value, LazyArray) and getattr(value, "ndim", 0) > 0


def infer_feature(values: Iterable[Any], old: LazyArrayFeature | None = None) -> LazyArrayFeature:
    """The feature of a column with these values: that of its first lazy array, or else the one that it had."""
    first = next((value for value in values if isinstance(value, LazyArray)), None)
    if first is None:
        assert old is not None
        return old
    # A lazy array that exists has been admitted by its own feature, so the new column may trust it.
    access = old.granted if old and first.access is STRANGER else first.access
    return LazyArrayFeature.of(first.meaning, access.trusted(), first.reference.dtype)


def encode_column(
    values: Iterable[Any], feature: LazyArrayFeature, name: str | None, old: LazyArrayFeature | None = None
) -> list[dict[str, Any] | None]:
    """The structs of a column. A stored struct among the values is admitted by the `old` feature that it came with."""
    structs: list[dict[str, Any] | None] = []
    for value in values:
        if isinstance(value, Mapping):
            value = (old or feature).decode_example(value)
        structs.append(None if value is None else feature.as_array(value, name).to_struct())
    return structs


def with_encoded_columns(
    batch: Mapping[str, Any], declared: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, LazyArrayFeature]]:
    """A batch with Arrow structs for each column that holds lazy arrays or is declared to, and their features."""
    encoded, features = dict(batch), {}
    for name, values in batch.items():
        if isinstance(getattr(values, "features", None), LazyArrayFeature):  # a column of another dataset
            values = list(values)
        if isinstance(declared.get(name), LazyArrayFeature) and isinstance(values, list | np.ndarray):
            features[name] = declared[name]
        elif holds_lazy(values):
            features[name] = infer_feature(values)
        else:
            continue
        encoded[name] = pa.array(encode_column(values, features[name], name), STRUCT)
    return encoded, features


def infer_stream_features(batch: Mapping[str, list[Any]]) -> dict[str, LazyArrayFeature]:
    """The features of a stream's array columns, from its first rows. Bare arrays get those of our column names."""
    features = {name: infer_feature(values) for name, values in batch.items() if holds_lazy(values)}
    access = next((feature.granted for feature in features.values()), STRANGER.trusted())
    for name, values in batch.items():
        columns = [column for column in columns_named(name, batch) if column.meaning]
        least_axes = 1 if features else 2  # in a stream that may not be ours, only what `datasets` would refuse
        if columns and name not in features and any(is_bare_array(own) and own.ndim >= least_axes for own in values):
            features[name] = LazyArrayFeature.of(columns[0].meaning, access)
    return features


def with_references_for(table: pa.Table, features: Mapping[str, Any]) -> pa.Table:
    """A hub package's table, with references in place of the plain lists that these features declare as arrays."""
    arrays = [name for name in table.column_names if isinstance(features.get(name), LazyArrayFeature)]
    columns = [column for name in arrays for column in columns_named(name, table.column_names)[:1]]
    return with_references(table, columns, "a Parquet file")


def with_features(table: pa.Table, features: Mapping[str, LazyArrayFeature]) -> pa.Table:
    """The table, with these features among those that its schema declares."""
    declared = datasets.Features(datasets.Features.from_arrow_schema(table.schema) | features)
    return table.replace_schema_metadata(declared.arrow_schema.metadata)
