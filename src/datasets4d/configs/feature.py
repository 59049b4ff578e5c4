"""The `datasets` feature that stores a reference and decodes it to a lazy array."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
from datasets.features.features import register_feature

from datasets4d.arrays.lazy import LazyArray
from datasets4d.arrays.reference import STRUCT, Reference
from datasets4d.configs import hooks
from datasets4d.configs.schema import Column, columns_of, previews_of
from datasets4d.errors import DataError
from datasets4d.storage import PINNED, Location
from datasets4d.storage.hub import tokens

Root = Location | Mapping[str, Location]
EVERY_REPO = "*"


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
            reference = reference.but(source=trusted(reference.source, reference.path, self.roots, local=self.local))
        for token in (token_per_repo_id or {}).values():
            if token is not None and reference.source:
                tokens.setdefault(reference.source, token)
        return LazyArray(reference)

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


def trusted(source: str | None, path: str | None, roots: Mapping[str, str] | None, *, local: bool) -> str:
    """Where a stranger's reference may be read from: the user's own copy, or the Hub."""
    pinned, roots = PINNED.fullmatch(source or ""), roots or {}
    if root := roots.get(pinned[1] if pinned else EVERY_REPO) or roots.get(EVERY_REPO):
        return root
    if source and (pinned or source in roots.values() or (local and source.startswith("/"))):
        return source
    raise DataError(
        f"{source}/{path}: this reference does not point to a Hub dataset repo at a commit, so it is refused. "
        "To read your own copy of the files, name its folder with root="
    )


def roots_of(root: Root | None) -> dict[str, str] | None:
    """The user's `root` as absolute folders by repo."""
    if root is None:
        return None
    given = {EVERY_REPO: root} if isinstance(root, str | os.PathLike) else root
    folders = {repo: Path(folder).expanduser().resolve() for repo, folder in given.items()}
    for folder in folders.values():
        if not folder.is_dir():
            raise FileNotFoundError(f"{folder}: root must be a folder, and there is none")
    return {repo: str(folder) for repo, folder in folders.items()}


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


with warnings.catch_warnings():
    warnings.simplefilter("ignore", UserWarning)  # `register_feature` is marked experimental
    register_feature(LazyArrayFeature, "LazyArray")
hooks.install(LazyArrayFeature)
