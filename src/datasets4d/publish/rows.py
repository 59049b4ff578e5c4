"""From a catalog's rows to a hub package's."""

import hashlib
from collections.abc import Iterable

import numpy as np

from datasets4d.formats.base import WholeFormat
from datasets4d.formats.inline import INLINE
from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.reference import VERSION
from datasets4d.publish.copies import Copy
from datasets4d.sets.catalog import Catalog, Row
from datasets4d.sets.columns import Preview
from datasets4d.sets.registry import set_of
from datasets4d.viz.previews import Embedded, draw_previews

DRAWING = 2  # raise it when earlier parts' previews must not be reused, so that a rebuild draws them again


class PackageRows:
    """Adds previews and small arrays to rows, and points their references to the published repos."""

    def __init__(self, catalog: Catalog, local: bool) -> None:
        self.config, self.case_set, self.local = catalog.config, set_of(catalog.config), local
        self.remote = all(source.remote for source in catalog.sources)
        self.copies = {source.uri: source for source in catalog.sources if isinstance(source, Copy)}

    def completed(self, rows: list[Row]) -> list[Row]:
        """The rows, with all that a package holds of each array: its values, or the places of its chunks."""

        def complete(array: LazyArray) -> LazyArray:
            if isinstance(array.format, WholeFormat) and array.format.copied_into_packages:
                held = INLINE.holding(np.asarray(array), array.reference.grid)
                return LazyArray(held.with_times(array.reference.times), array.meaning)
            return array.located()

        return [
            {name: complete(value) if isinstance(value, LazyArray) else value for name, value in row.items()}
            for row in rows
        ]

    def digest(self, rows: Iterable[Row]) -> str:
        """A hash of all that decides what `finished` makes of the rows."""
        located = ({name: _located(value) for name, value in row.items()} for row in rows)  # downloaded or not
        stored = [[_stored(value) for value in self._published(row).values()] for row in located]
        return hashlib.sha256(repr((VERSION, DRAWING, self.local, stored)).encode()).hexdigest()[:16]

    def finished(self, rows: list[Row]) -> list[Row]:
        """The package's rows for the cases of one shard."""
        drawn: dict[tuple[object, ...], Embedded | None] = {}  # twelve cases may share a source, and so its preview
        done = []
        for row in self.completed(rows):
            published = self._published(row)
            shown = {name: value for name, value in row.items() if self._may_show(name, published[name])}
            frame = self.case_set.preview_frame(row)
            keys = {preview: _key(preview, row, frame) for preview in self.case_set.previews}
            new = [preview for preview, key in keys.items() if key not in drawn]
            pictures = draw_previews(shown, new, frame)
            drawn |= {keys[preview]: pictures.get(preview.name) for preview in new}
            done.append(published | {preview.name: drawn[key] for preview, key in keys.items()})
        return done

    def _published(self, row: Row) -> Row:
        moved = dict(row)
        for name, value in row.items():
            if isinstance(value, LazyArray) and (copy := self.copies.get(value.reference.source or "")):
                for path, size in value.files.items():
                    copy.require(path, size)
                moved[name] = LazyArray(value.reference.replace(source=copy.repo.uri), value.meaning, value.access)
        return moved

    def _may_show(self, name: str, value: object) -> bool:
        return self.local or not isinstance(value, LazyArray) or self.case_set.may_show(self.config, name, value.source)


def _located(value: object) -> object:
    return value.located() if isinstance(value, LazyArray) else value


def _stored(value: object) -> object:
    return value.reference if isinstance(value, LazyArray) else value


def _key(preview: Preview, row: Row, frame: int) -> tuple[object, ...]:
    """Rows that share their arrays have the same reference objects, apart from those that hold their own values."""
    references = [row[column].reference for column in preview.columns if row.get(column) is not None]
    return preview.name, frame, *(reference.data or id(reference) for reference in references)
