"""The rows of the five geo4d configs."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Self

from datasets4d.formats.unreadable import UNREADABLE
from datasets4d.io.source import Place
from datasets4d.runtime.errors import DataError
from datasets4d.sets.catalog import Catalog, LoadOptions, Row
from datasets4d.sets.geo4d import extras
from datasets4d.sets.geo4d.case import Cases
from datasets4d.sets.geo4d.columns import COLUMNS
from datasets4d.sets.geo4d.facts import FACTS, WITH_STANDARD_CONTROLS
from datasets4d.sets.geo4d.found import Found, Outcome, attempt
from datasets4d.sets.geo4d.manifest import Manifest
from datasets4d.sets.geo4d.sequence import Item
from datasets4d.sets.geo4d.view import Layout


class Geo4dCatalog(Catalog):
    """A row is made from the manifest, a listing, and the small files that hold what the manifest does not.

    An array that cannot be found raises its fault when it is used. A scalar cannot wait: it is an error if the column
    was named, or with `strict`, and else None with a warning.
    """

    def __init__(self, manifest: Manifest, options: LoadOptions, *, strict: bool = False) -> None:
        self.manifest, self.layout = manifest, Layout(manifest)
        super().__init__(manifest.config, COLUMNS, [manifest.source], manifest.entries, options)
        self._strict = strict or options.columns is not None
        self._warned: set[str] = set()
        if manifest.source.remote:
            self._list_remote()
        if self.cases:
            if not manifest.is_named:
                self._require_own_set()
            attempt(self.outcomes, self.cases[:1])  # the layout is worked out here, so that no worker has to

    def _list_remote(self) -> None:
        """Camera controls, which are most of a set's files, need a listing only for what lies beside them."""
        entries = [self.manifest.entries[case] for case in self.cases]
        with_controls = self.config == "vista4d" and not extras.FSFF.keys().isdisjoint(self.columns)
        paths = [path for own in entries for path in (own.source, own.target, with_controls and own.control_file)]
        self.manifest.files.prepare(path for path in paths if isinstance(path, str))

    def _require_own_set(self) -> None:
        """Where neither a folder nor the manifest names the set, its cases must be of this set's sort."""
        manifest, entries = self.manifest, self.manifest.entries.values()
        is_paired = FACTS[self.config].paired > 0
        if not is_paired and any(entry.target for entry in entries):
            raise manifest.wrong_set("its cases have targets", "camxtime or dycheck")
        if is_paired and all(entry.control and not entry.target for entry in entries):
            raise manifest.wrong_set("its cases have camera controls", "dynpose, spatialvid or vista4d")
        source, _ = Cases(self.layout, []).views(manifest.entries[self.cases[0]])
        mapping = attempt(getattr, source, "mapping_item")
        if isinstance(mapping, Item) and not manifest.names["mapping_file"]:
            sets = {"temporal_mapping.json": ("camxtime", "spatialvid"), "frame_mapping.json": ("dycheck",)}
            fitting = sets.get(mapping.name.rpartition("/")[2], (self.config,))
            if self.config not in fitting:
                raise manifest.wrong_set(f"its sequences have {mapping.name}", " or ".join(fitting))

    def with_columns(self, columns: list[str]) -> Self:
        narrow = super().with_columns(columns)
        narrow._strict = True
        return narrow

    def listing_files(self) -> list[Place]:
        """The manifest, and each file that was opened to make the rows."""
        source, paths = self.sources[0], sorted({self.manifest.path, *self.manifest.files.opened})
        return [Place(source, path) for path in paths] if source.remote else []

    def group(self, case: str) -> str:
        return self.manifest.entries[case].source

    def prefetch_tasks(self, cases: Sequence[str]) -> Iterable[Callable[[], object]]:
        """The cases of a source with standard controls differ in no file that a row opens."""
        return [
            partial(self.outcomes, [case]) for case in (cases[:1] if self.config in WITH_STANDARD_CONTROLS else cases)
        ]

    def outcomes(self, cases: Sequence[str]) -> list[dict[str, Outcome]]:
        """Each selected column of each case, with its origin."""
        maker = Cases(self.layout, self.columns)
        return [maker.outcomes(self.manifest.entries[case]) for case in cases]

    def stored_rows(self, cases: Sequence[str]) -> list[Row]:
        return [
            {
                name: found.value if type(found) is Found else self._in_place_of(name, found)
                for name, found in row.items()
            }
            for row in self.outcomes(cases)
        ]

    def _in_place_of(self, name: str, outcome: Outcome) -> object:
        if not isinstance(outcome, DataError):
            return None
        if COLUMNS[name].meaning is not None:
            return UNREADABLE.because_of(outcome)
        if self._strict:
            raise outcome
        if name not in self._warned:
            self._warned.add(name)
            warnings.warn(f"`{name}` is None where it cannot be read. {outcome}", stacklevel=2)
        return None
