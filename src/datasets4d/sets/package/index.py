"""A hub package's list of its Parquet files."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

from datasets4d.io import Source
from datasets4d.io.files import read_json
from datasets4d.io.source import inside
from datasets4d.runtime.errors import DataError, as_data_error
from datasets4d.sets.summary import Summary

# {"version": 2,
#  "configs": {<config>: {<Parquet file>: [[the cases that share a source], ...]}},
#  "summaries": {<config>: <its Summary>}}
# Version 1 has no summaries. Its Parquet files have every column, with cameras and times as inline references.
INDEX = "datasets4d.json"
INDEX_VERSION = 2

Parts = dict[str, list[list[str]]]


class ConfigIndex(NamedTuple):
    """What the index says of one config."""

    parts: Parts
    summary: Summary | None


def is_package(source: Source) -> bool:
    """Whether the source is what `build` writes."""
    return INDEX in source.children()


def read_index(source: Source) -> dict[str, ConfigIndex]:
    """Each config of a package."""
    with source.open(INDEX, source.children().get(INDEX)) as file:
        index = file.cached("json", read_json)
    errors = TypeError, KeyError, AttributeError, ValueError, OverflowError
    with as_data_error(file.name, "not the index of a hub package", *errors):
        if index["version"] not in range(1, INDEX_VERSION + 1):
            raise DataError(
                f"{file.name}: the package has format version {index['version']}, and this release reads versions up "
                f"to {INDEX_VERSION}. Upgrade datasets4d"
            )
        summaries = {config: Summary.from_json(own) for config, own in index.get("summaries", {}).items()}
        return {
            config: ConfigIndex(_parts(file.name, parts), summaries.get(config))
            for config, parts in index["configs"].items()
        }


def _parts(name: str, stored: dict[str, list[list[Any]]]) -> Parts:
    return {inside(name, path): [list(map(str, group)) for group in groups] for path, groups in stored.items()}


def index_text(configs: Mapping[str, ConfigIndex]) -> str:
    """The file that `read_index` reads."""
    index = {
        "version": INDEX_VERSION,
        "configs": {config: own.parts for config, own in configs.items()},
        "summaries": {config: asdict(own.summary) for config, own in configs.items() if own.summary},
    }
    return json.dumps(index, ensure_ascii=False)
