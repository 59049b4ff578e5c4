"""The layout of a hub package, and reading one."""

from collections.abc import Sequence
from typing import Any

from datasets4d.formats.reference import VERSION, Reference
from datasets4d.io import Source, Token
from datasets4d.io.access import Access, Root, admit, roots_of
from datasets4d.io.files import read_json
from datasets4d.io.source import inside
from datasets4d.runtime import limits
from datasets4d.runtime.cache import Cache
from datasets4d.runtime.errors import DataError, as_data_error, unknown
from datasets4d.runtime.selection import Names, choose_cases, choose_columns
from datasets4d.sets.catalog import Catalog, Row
from datasets4d.sets.schema import columns_of, previews_of

# {"version": 1, "configs": {<config>: {<Parquet file>: [[the cases that share a source], ...]}}}
INDEX = "datasets4d.json"
PART_BYTES = 1 << 30

_tables = Cache(256 << 20)  # a Parquet file holds the rows of many shards

Parts = dict[str, list[list[str]]]


def is_package(source: Source) -> bool:
    """Whether the source is what `build` writes."""
    return INDEX in source.children()


def read_index(source: Source) -> dict[str, Parts]:
    """The cases in each Parquet file of each config."""
    with source.open(INDEX) as file:
        index = file.cached("json", read_json)
    with as_data_error(file.name, "not the index of a hub package", TypeError, KeyError, AttributeError):
        if index["version"] != VERSION:
            raise DataError(
                f"{file.name}: the package has format version {index['version']}, and this release reads version "
                f"{VERSION}. Upgrade datasets4d"
            )
        return {
            config: {
                inside(file.name, path): [list(map(str, group)) for group in groups] for path, groups in parts.items()
            }
            for config, parts in index["configs"].items()
        }


class PackageCatalog(Catalog):
    """The rows of a hub package. Previews are left out unless `columns` names them."""

    def __init__(
        self,
        config: str,
        source: Source,
        *,
        columns: Names = None,
        cases: Names = None,
        root: Root | None = None,
        token: Token = None,
        **_: None,
    ) -> None:
        index = read_index(source)
        if config not in index:
            raise unknown(f"config in {source} called", config, index)
        own = list(columns_of(config))
        chosen = choose_columns([*own, *previews_of(config)], own if columns is None else columns)
        self.places = {
            case: (path, group[0]) for path, groups in index[config].items() for group in groups for case in group
        }
        self.roots = roots_of(root)
        self.access = Access.grant(token)
        super().__init__(config, [source], choose_cases(self.places, cases), chosen)

    def group(self, case: str) -> str:
        return self.places[case][1]

    def prefetch_from(self, shard: int) -> None:
        """One file holds many shards' rows, so there is nothing to learn ahead."""

    def _part(self, path: str) -> Any:
        import pyarrow as pa  # the commands ask every source whether it is a package, and most are not
        import pyarrow.parquet as pq

        with self.sources[0].open(path) as file:

            def read() -> Any:
                with as_data_error(file.name, "not readable as Parquet", pa.ArrowException, OSError):
                    parquet = pq.ParquetFile(pa.BufferReader(pa.py_buffer(file.read_all(PART_BYTES))))
                    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
                    limits.check(file.name, "the table", sum(group.total_byte_size for group in groups), PART_BYTES)
                    if missing := set(self.columns) - set(parquet.schema_arrow.names):
                        raise DataError(f"{file.name}: it lacks the columns {', '.join(sorted(missing))}")
                    return parquet.read(self.columns, use_threads=False)

            return _tables.cached((file.identity, tuple(self.columns)), read, lambda table: table.nbytes)

    def rows(self, cases: Sequence[str]) -> list[Row]:
        path = self.places[cases[0]][0]
        table = self._part(path)
        numbers = {case: number for number, case in enumerate(table["case"].to_pylist())}
        if missing := [case for case in cases if case not in numbers]:
            raise DataError(
                f"{self.sources[0]}/{path}: {INDEX} says that it holds the case {missing[0]!r}, and it does not"
            )
        rows = table.take([numbers[case] for case in cases]).to_pylist()
        arrays = [name for name, column in columns_of(self.config).items() if column.axes and name in self.columns]
        return [row | {name: self._admit(row[name]) for name in arrays if row[name] is not None} for row in rows]

    def _admit(self, struct: dict[str, Any]) -> Reference:
        """A package is a stranger's input, and one from the Hub may refer only to Hub files."""
        package, reference = self.sources[0], Reference.from_struct(struct)
        if reference.format == "inline":
            return reference
        source = admit(reference.source, reference.path, self.roots, local=not package.remote)
        self.access.own_source(source)
        return reference if source == reference.source else reference.replace(source=source)
