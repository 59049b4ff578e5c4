"""A hub package's list of its Parquet files."""

from datasets4d.io import Source
from datasets4d.io.files import read_json
from datasets4d.io.source import inside
from datasets4d.runtime.errors import DataError, as_data_error

# {"version": 1, "configs": {<config>: {<Parquet file>: [[the cases that share a source], ...]}}}
INDEX = "datasets4d.json"
INDEX_VERSION = 1

Parts = dict[str, list[list[str]]]


def is_package(source: Source) -> bool:
    """Whether the source is what `build` writes."""
    return INDEX in source.children()


def read_index(source: Source) -> dict[str, Parts]:
    """The cases in each Parquet file of each config."""
    with source.open(INDEX, source.children().get(INDEX)) as file:
        index = file.cached("json", read_json)
    with as_data_error(file.name, "not the index of a hub package", TypeError, KeyError, AttributeError):
        if index["version"] not in range(1, INDEX_VERSION + 1):
            raise DataError(
                f"{file.name}: the package has format version {index['version']}, and this release reads versions up "
                f"to {INDEX_VERSION}. Upgrade datasets4d"
            )
        return {config: _parts(file.name, parts) for config, parts in index["configs"].items()}


def _parts(name: str, stored: dict[str, list[list[object]]]) -> Parts:
    return {inside(name, path): [list(map(str, group)) for group in groups] for path, groups in stored.items()}
