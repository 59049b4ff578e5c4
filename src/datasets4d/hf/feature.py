"""The `datasets` feature that stores a reference and decodes it to a lazy array."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import datasets
import numpy as np
import pyarrow as pa
from datasets.features.features import register_feature

from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.reference import Reference
from datasets4d.hf import patches as hooks
from datasets4d.io.access import Access, Root, admit, roots_of
from datasets4d.sets.schema import Column, columns_of, previews_of

_TYPES = {
    **dict.fromkeys(("version", "size", "total", "crc"), pa.int64()),
    **dict.fromkeys(("shape", "grid", "frames", "offsets", "lengths", "codecs"), pa.list_(pa.int64())),
    "names": pa.list_(pa.string()),
    "data": pa.binary(),
}
STRUCT = pa.struct({name: _TYPES.get(name, pa.string()) for name in ("version", *Reference._fields)})


@dataclass
class LazyArrayFeature:
    """An array column. Its fields are written into saved datasets, so none may hold a token."""

    dtype: str | None = field(default=None, compare=False)
    axes: str | None = field(default=None, compare=False)
    local: bool = False  # whether references to this machine's files are trusted
    roots: dict[str, str] | None = None  # the folder that stands in for each repo
    decode: bool = True
    id: str | None = field(default=None, repr=False)
    _type: str = field(default="LazyArray", init=False, repr=False)

    def __call__(self) -> pa.DataType:
        return STRUCT

    def encode_example(self, value: Any) -> dict[str, Any]:
        """The struct for a lazy array, or for an array that a `map` returned."""
        if isinstance(value, Mapping):
            return dict(value)
        return (value.reference if isinstance(value, LazyArray) else Reference.inline(np.asarray(value))).to_struct()

    def decode_example(self, value: Any, token_per_repo_id: Mapping[str, Any] | None = None) -> LazyArray:
        """The lazy array. This reads nothing: `filter` and `shuffle` decode rows that are never used."""
        if isinstance(value, LazyArray):
            return value
        reference = Reference.from_struct(value)
        if reference.format != "inline" and (self.roots or not self.local):
            reference = reference.replace(source=admit(reference.source, reference.path, self.roots, local=self.local))
        for token in (token_per_repo_id or {}).values():
            if token is not None and reference.source:
                Access.find(None).with_token(token).own_source(reference.source)
        return LazyArray(reference)

    def flatten(self) -> Self:
        """Itself: the fields of a reference are no columns."""
        return self

    def cast_storage(self, storage: pa.Array) -> pa.Array:
        """Arrow data of another type as references."""
        if storage.type == STRUCT:
            return storage
        if pa.types.is_null(storage.type):
            return pa.nulls(len(storage), STRUCT)
        if pa.types.is_struct(storage.type) and "format" in storage.type.names:
            return pa.array(storage.to_pylist(), STRUCT)
        leaf = storage.type
        while hasattr(leaf, "value_type"):
            leaf = leaf.value_type
        if leaf == storage.type or not pa.types.is_primitive(leaf):
            raise TypeError(f"An array column cannot hold {storage.type}")
        arrays = (None if rows is None else np.array(rows, leaf.to_pandas_dtype()) for rows in storage.to_pylist())
        return pa.array([None if array is None else self.encode_example(array) for array in arrays], STRUCT)


def _feature(column: Column, **trust: Any) -> Any:
    if column.axes is not None:
        return LazyArrayFeature(column.dtype, ", ".join(column.axes), **trust)
    return datasets.Sequence(datasets.Value("string")) if column.dtype == "list" else datasets.Value(column.dtype)


def features_of(config: str, names: Iterable[str], **trust: Any) -> datasets.Features:
    """The features of these columns and previews."""
    columns = columns_of(config)
    return datasets.Features(
        {name: _feature(columns[name], **trust) if name in columns else datasets.Image() for name in names}
    )


def features(name: str, *, root: Root | None = None) -> datasets.Features:
    """A hub package's features, for `datasets.load_dataset(package, name, features=...)` to give lazy arrays.

    `root` is a local copy of the files, or a mapping from repo to copy. Without it only Hub references decode.
    """
    return features_of(name, [*columns_of(name), *previews_of(name)], roots=roots_of(root))


def stored_features(config: str) -> datasets.Features:
    """The package's features in built-in types only, which the viewer and stock `datasets` can read."""
    plain = datasets.Features.from_arrow_schema(pa.schema({"reference": STRUCT}))["reference"]
    return datasets.Features(
        {
            name: plain if isinstance(feature, LazyArrayFeature) else feature
            for name, feature in features(config).items()
        }
    )


def as_table(rows: Iterable[Mapping[str, Any]], schema: pa.Schema) -> pa.Table:
    """Rows of references as Arrow data. A column that a row lacks is null."""
    structs = [
        {name: value.to_struct() if isinstance(value, Reference) else value for name, value in row.items()}
        for row in rows
    ]
    return pa.Table.from_arrays(pa.array(structs, pa.struct(schema)).flatten(), schema=schema)


with warnings.catch_warnings():
    warnings.simplefilter("ignore", UserWarning)  # `register_feature` is marked experimental
    register_feature(LazyArrayFeature, "LazyArray")
hooks.install(LazyArrayFeature)
