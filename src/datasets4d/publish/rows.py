"""From a catalog's rows to a hub package's."""

import hashlib
from collections.abc import Iterable, Iterator

import numpy as np

from datasets4d.formats.base import WholeFormat
from datasets4d.formats.inline import INLINE
from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.reference import VERSION
from datasets4d.publish.copies import Copy
from datasets4d.runtime.errors import DataError
from datasets4d.sets.catalog import Catalog, Row
from datasets4d.sets.columns import Column
from datasets4d.sets.package.index import INDEX_VERSION
from datasets4d.sets.registry import set_of
from datasets4d.sets.summary import Summary
from datasets4d.viz.previews import Previews

DRAWING = 3  # raise it when earlier parts' previews must not be reused, so that a rebuild draws them again


class PackageRows:
    """Adds previews and small arrays to rows, and points their references to the published repos."""

    def __init__(self, catalog: Catalog, local: bool) -> None:
        self.catalog, self.case_set, self.local = catalog, set_of(catalog.config), local
        self.remote = all(source.remote for source in catalog.sources)
        self.copies = {source.uri: source for source in catalog.sources if isinstance(source, Copy)}

    def survey(self) -> tuple[Summary, set[str]]:
        """The config's summary, and the columns and previews that any of its cases has."""
        previews, drawn = Previews(self.case_set), set[str]()

        def rows() -> Iterator[Row]:
            for row in self.catalog.each_row():
                drawn.update(preview.name for preview in previews.shown_by(self._visible(row)))
                yield row

        summary = Summary.of(rows())
        return summary, {"case", *drawn, *summary.columns}

    def completed(self, rows: list[Row]) -> list[Row]:
        """The rows, with all that a package holds of each array: its values, or the places of its chunks."""
        done: dict[int, LazyArray] = {}  # by id: rows that shared an array still do

        def complete(name: str, array: LazyArray) -> LazyArray:
            if id(array) not in done:
                done[id(array)] = _completed(self.catalog.schema[name], array)
            return done[id(array)]

        return [
            {name: complete(name, value) if isinstance(value, LazyArray) else value for name, value in row.items()}
            for row in rows
        ]

    def digest(self, rows: Iterable[Row], columns: list[str]) -> str:
        """A hash of all that decides a Parquet file of these rows and columns."""
        state = hashlib.sha256(repr((INDEX_VERSION, VERSION, DRAWING, self.local, columns)).encode())
        for row in rows:
            located = {name: _located(value) for name, value in row.items()}  # the same, downloaded or not
            for value in self._published(located).values():
                if isinstance(value, LazyArray):
                    state.update(value.reference.data or b"")
                    value = value.reference.replace(data=None)
                state.update(f"{value!r},".encode())
        return state.hexdigest()[:16]

    def finished(self, rows: list[Row]) -> list[Row]:
        """The package's rows for the cases of one shard."""
        previews = Previews(self.case_set)
        return [self._published(row) | previews.draw(self._visible(row)) for row in self.completed(rows)]

    def _published(self, row: Row) -> Row:
        moved = dict(row)
        for name, value in row.items():
            if isinstance(value, LazyArray) and (copy := self.copies.get(value.reference.source or "")):
                for path, size in value.files.items():
                    copy.require(path, size)
                moved[name] = LazyArray(value.reference.replace(source=copy.repo.uri), value.meaning, value.access)
        return moved

    def _visible(self, row: Row) -> Row:
        """The row, with None for each array whose pixels a published preview may not show."""
        return row if self.local else {name: self._if_visible(name, value) for name, value in row.items()}

    def _if_visible(self, name: str, value: object) -> object:
        if not isinstance(value, LazyArray):
            return value
        copy = self.copies.get(value.reference.source or "")
        return value if self.case_set.may_show(self.catalog.config, name, copy.repo if copy else value.source) else None


def _completed(column: Column, array: LazyArray) -> LazyArray:
    is_copied = column.is_listed or (isinstance(array.format, WholeFormat) and array.format.copied_into_packages)
    if not is_copied:
        return array.located()
    if column.is_listed and column.meaning and not column.meaning.fits(array.shape):
        raise DataError(
            f"{array.reference.name}: {column.name} has the shape {array.shape}, and is {column.meaning.describe()}"
        )
    held = INLINE.holding(np.asarray(array, column.dtype if column.is_listed else None), array.reference.grid)
    return LazyArray(held.with_times(array.reference.times), array.meaning)


def _located(value: object) -> object:
    return value.located() if isinstance(value, LazyArray) else value
