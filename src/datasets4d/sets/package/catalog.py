"""The rows of a hub package."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from datasets4d.formats.reference import Reference
from datasets4d.io import PINNED, File, Source
from datasets4d.io.access import admit, roots_of
from datasets4d.io.provenance import came_from_hub
from datasets4d.io.source import Place
from datasets4d.runtime import limits
from datasets4d.runtime.cache import Cache
from datasets4d.runtime.errors import DataError, as_data_error, unknown
from datasets4d.runtime.process import no_fork
from datasets4d.sets.base import CaseSet
from datasets4d.sets.catalog import Catalog, Download, LoadOptions, Row
from datasets4d.sets.package.index import INDEX, read_index
from datasets4d.sets.summary import Summary

PART_BYTES = 1 << 30

tables = Cache(256 << 20)  # a Parquet file holds the rows of many shards


class PackageCatalog(Catalog):
    """Previews are left out unless `columns` names them. A column that the package lacks is None."""

    def __init__(self, config: str, case_set: CaseSet, source: Source, options: LoadOptions) -> None:
        index = read_index(source)
        if config not in index:
            raise unknown(f"config in {source} called", config, index)
        self.parts: dict[str, str] = {}  # each case's Parquet file
        self.groups: dict[str, str] = {}  # the first case that shares each case's source
        for path, groups in index[config].parts.items():
            for group in groups:
                self.parts |= dict.fromkeys(group, path)
                self.groups |= {case: group[0] for case in group}
        self._summary = index[config].summary
        self._is_users = not (source.remote or came_from_hub(Path(source.uri, INDEX)))
        self.roots = roots_of(options.root)
        self._moved: dict[tuple[str, str], str] = {}  # the repo that a root stands in for, by root and path
        previews = {preview.name: preview.column for preview in case_set.previews}
        if options.columns is None:
            options = replace(options, columns=list(case_set.columns))
        super().__init__(config, {**case_set.columns, **previews}, [source], self.parts, options)

    def group(self, case: str) -> str:
        return self.groups[case]

    def summary(self) -> Summary:
        is_whole = len(self.cases) == len(self.parts)
        return self._summary if self._summary and is_whole else super().summary()

    def prefetch_tasks(self, cases: Sequence[str]) -> Iterable[Callable[[], object]]:
        return []

    def listing_files(self) -> list[Place]:
        parts = dict.fromkeys(self.parts[case] for case in self.cases)
        return [Place(self.sources[0], path) for path in (INDEX, *parts)]

    def downloaded_rows(self, download: Download) -> list[Row]:
        download(self.listing_files())  # first, or each would be streamed to make the rows
        return super().downloaded_rows(download)

    def stored_rows(self, cases: Sequence[str]) -> list[Row]:
        table = self._table_of(cases)
        arrays, rows = self._array_columns(table), table.to_pylist()
        return [row | {name: self._admit(row[name]) for name in arrays if row[name] is not None} for row in rows]

    def stored_table(self, shard: int) -> Any:
        if self.roots:  # its references have to be changed
            return None
        table = self._table_of(self.shards[shard])
        for name in self._array_columns(table):
            for chunk in table[name].chunks:
                fields = dict(zip(chunk.type.names, chunk.flatten()))
                for source, path in set(zip(fields["source"].to_pylist(), fields["path"].to_pylist())):
                    self._admit_source(source, path)
        return table

    def _array_columns(self, table: Any) -> list[str]:
        return [name for name in table.column_names if self.schema[name].meaning]

    def _table_of(self, cases: Sequence[str]) -> Any:
        path = self.parts[cases[0]]
        with self.sources[0].open(path) as file:
            key = (file.identity, tuple(self.columns))
            table = tables.cached(key, lambda: self._read_part(file), lambda table: table.nbytes)
        numbers = {case: number for number, case in enumerate(table["case"].to_pylist())}
        if missing := [case for case in cases if case not in numbers]:
            raise DataError(f"{file.name}: {INDEX} says that it holds the case {missing[0]!r}, and it does not")
        wanted = [numbers[case] for case in cases]
        in_a_row = wanted == list(range(wanted[0], wanted[0] + len(wanted)))
        return table.slice(wanted[0], len(wanted)) if in_a_row else table.take(wanted)

    def _read_part(self, file: File) -> Any:
        with no_fork():  # the commands ask every source whether it is a package, and most are not
            import pyarrow as pa
            import pyarrow.parquet as pq

            from datasets4d.sets.package import lists

        data = file.read_all(PART_BYTES)
        with as_data_error(file.name, "not readable as Parquet", pa.ArrowException, OSError):
            parquet = pq.ParquetFile(pa.BufferReader(pa.py_buffer(data)))
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            limits.check(file.name, "the table", sum(group.total_byte_size for group in groups), PART_BYTES)
            stored = parquet.schema_arrow.names
            if "case" not in stored:
                raise DataError(f"{file.name}: it lacks the column 'case'")
            needed = lists.needed_for(self.columns, self.schema)
            table = parquet.read([name for name in needed if name in stored], use_threads=False)
        table = lists.with_references(table, self.schema.values(), file.name)
        table = table.select([name for name in self.columns if name in stored])
        for name in self._array_columns(table):
            if not {"source", "path"} <= set(getattr(table[name].type, "names", ())):
                raise DataError(f"{file.name}: the column {name!r} does not hold references")
        return table

    def _admit(self, struct: dict[str, Any]) -> Reference:
        reference = Reference.from_struct(struct)
        source = self._admit_source(reference.source, reference.path)
        if source == reference.source:
            return reference
        if source and reference.source and PINNED.fullmatch(reference.source):
            self._moved[source, reference.path or ""] = reference.source
        return reference.replace(source=source)

    def repo_of(self, place: Place) -> str | None:
        """The repo that the rows so far name for a file that is read from a root."""
        root, folder = place.source.uri, place.path.rpartition("/")[0]  # a reference to pictures names their folder
        return self._moved.get((root, place.path)) or self._moved.get((root, folder))

    def _admit_source(self, source: str | None, path: str | None) -> str | None:
        """A package is a stranger's input, and one from the Hub, downloaded or not, may refer only to Hub files."""
        if source is None and path is None:
            return None
        admitted = admit(source, path, self.roots, local=self._is_users)
        self.access.own_source(admitted)  # the package's token opens the repos that it refers to
        return admitted
