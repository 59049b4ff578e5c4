"""The `datasets` feature that stores a reference and decodes it to a lazy array."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from datasets.features.features import register_feature

from datasets4d.formats import scratch
from datasets4d.formats.arrow import STRUCT
from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.reference import Reference
from datasets4d.formats.user_arrays import as_numpy, store
from datasets4d.io.access import Access, admit
from datasets4d.kinds import Coverage, Grid, Meaning, kind_named


@dataclass(eq=False)
class LazyArrayFeature:
    """An array column, with its meaning. Its fields are written into saved datasets, so none may hold a token."""

    dtype: str | None = None
    kind: str | None = None  # this and the next four are a `Meaning`'s. Format 1 has only `axes`
    axes: str | None = None
    grid: str = "video"  # the coverage of an array that does not state its own
    origin: str | None = None
    partner: str | None = None
    access: str | None = None  # the id of the `Access` that decides what its references may read
    local: bool = False  # this and `roots` say what that access was, and only `load_from_disk` believes them
    roots: dict[str, str] | None = None
    decode: bool = True
    id: str | None = field(default=None, repr=False)
    _type: str = field(default="LazyArray", init=False, repr=False)

    @classmethod
    def of(cls, meaning: Meaning | None, access: Access, dtype: str | None = None) -> LazyArrayFeature:
        """The feature of a column of such arrays."""
        return cls(dtype).with_meaning(meaning).with_access(access)

    def with_meaning(self, meaning: Meaning | None) -> Self:
        """A copy with this meaning, if there is one."""
        if meaning is None:
            return self
        kind, axes, grid = meaning.kind.name, ", ".join(meaning.axes), meaning.grid.coverage.name.lower()
        return replace(self, kind=kind, axes=axes, grid=grid, origin=meaning.origin, partner=meaning.partner)

    def with_access(self, access: Access) -> Self:
        """A copy whose references are read through this access."""
        return replace(self, access=access.id, local=access.local, roots=access.roots)

    @cached_property
    def meaning(self) -> Meaning | None:
        """What the column's arrays mean, or None if that is unknown."""
        if self.kind is None:
            return None
        axes = tuple((self.axes or "").replace(",", " ").split())
        return Meaning(kind_named(self.kind), axes, Grid(Coverage[self.grid.upper()]), self.origin, self.partner)

    @property
    def granted(self) -> Access:
        """The access that its references have in this process."""
        return Access.find(self.access)

    def __call__(self) -> pa.DataType:
        return STRUCT

    def __eq__(self, other: object) -> bool:
        """Whether rows of the two can share a column: `datasets` gives it the first one's feature."""
        if not isinstance(other, LazyArrayFeature):
            return NotImplemented
        mine, theirs = self.granted, other.granted
        same_trust = (mine.local, mine.roots) == (theirs.local, theirs.roots)
        return same_trust and self.decode == other.decode and _alike(self.meaning, other.meaning)

    def __getstate__(self) -> tuple[Access, dict[str, Any]]:
        """Unpickling the access is what grants it in another process."""
        return self.granted, {name: value for name, value in vars(self).items() if name != "meaning"}

    def __setstate__(self, state: tuple[Access, dict[str, Any]]) -> None:
        vars(self).update(state[1])

    def __deepcopy__(self, memo: object) -> Self:
        return replace(self)

    def as_array(self, value: Any, column: str | None = None) -> LazyArray:
        """A value for this column as a lazy array. A bare array takes the column's meaning."""
        if isinstance(value, Mapping):
            return self.decode_example(value)
        if not isinstance(value, LazyArray):
            stored = store(as_numpy(value), self.meaning)
            stored.access = self.granted
            return stored
        if value.meaning and self.meaning and not value.meaning.is_like(self.meaning):
            name = "The column" if column is None else f"The column {column!r}"
            raise ValueError(f"{name} is {self.meaning.describe()}, and cannot also hold {value.meaning.describe()}")
        self.granted.join(value.access)
        return value

    def encode_example(self, value: Any) -> dict[str, Any]:
        """The struct for a lazy array, or for an array that a `map` returned."""
        return dict(value) if isinstance(value, Mapping) else self.as_array(value).to_struct()

    def decode_example(self, value: Any, token_per_repo_id: Mapping[str, Any] | None = None) -> LazyArray:
        """The lazy array. This reads nothing: `filter` and `shuffle` decode rows that are never used."""
        if isinstance(value, LazyArray):
            return value
        reference, access = Reference.from_struct(value), self.granted
        needs_admission = (reference.source or reference.path) and (access.roots or not access.local)
        if needs_admission and not scratch.is_own(reference.source or ""):
            reference = reference.replace(
                source=admit(reference.source, reference.path, access.roots, local=access.local)
            )
        if token_per_repo_id:
            access = access.with_settings(stock_token(token_per_repo_id))
        return LazyArray(reference, self.meaning, access)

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


def _alike(first: Meaning | None, second: Meaning | None) -> bool:
    return first.is_like(second) if first and second else first is second


def stock_token(token_per_repo_id: Mapping[str, Any]) -> Any:
    """The token with which stock `datasets` opened a hub package, or None."""
    return next((token for token in token_per_repo_id.values() if token is not None), None)


with warnings.catch_warnings():
    warnings.simplefilter("ignore", UserWarning)  # `register_feature` is marked experimental
    register_feature(LazyArrayFeature, "LazyArray")
