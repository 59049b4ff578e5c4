"""Rows on their way to the Hub, which must hold no path of this machine."""

import io
import re
from functools import partial

import datasets
import pyarrow as pa
from datasets.table import cast_table_to_features

from datasets4d.formats.scratch import holds_user_arrays
from datasets4d.formats.unreadable import UNREADABLE
from datasets4d.hf.schemas import change_array_features, holds_references, reference_fields, without_access
from datasets4d.io.access import PINNED

_ABSOLUTE_PATH = re.compile(r"""(?:^|[\s'"(\[=])/[^\s/]""")
_USE_BUILD = "To publish them, upload the files to a repo and run `datasets4d build`"


def is_on_hub(target: object) -> bool:
    """Whether a path, or a file that fsspec has opened, is written to the Hub."""
    file = target.buffer if isinstance(target, io.TextIOWrapper) else target
    if protocol := getattr(getattr(file, "fs", None), "protocol", None):
        return "hf" in ([protocol] if isinstance(protocol, str) else protocol)
    return isinstance(target, str) and any(url.startswith("hf://") for url in target.split("::"))


def require_public(table: pa.Table) -> None:
    """Refuse rows with a reference that holds a local path."""
    for name, column in zip(table.column_names, table.columns):
        for format, source, path, key in reference_fields(column, "format", "source", "path", "key"):
            if format == UNREADABLE.name and _may_name_local_file(key or ""):
                raise ValueError(
                    f"{name!r} has an array that could not be read, and uploading it would publish the local path in "
                    f"its error: {key}. Leave the column out, or mend the files. {_USE_BUILD}"
                )
            if holds_user_arrays(source or ""):
                raise ValueError(
                    f"{name!r} holds your own arrays in local files, and uploading the rows would publish only their "
                    "paths. Leave the column out, or upload a folder from `save_to_disk`, which copies them. "
                    "To publish a source's cases, run `datasets4d build`"
                )
            if (source or path) and not PINNED.fullmatch(source or ""):
                raise ValueError(
                    f"{name!r} refers to local files, such as {source}/{path}, and uploading the rows would publish "
                    f"only their paths. {_USE_BUILD}"
                )


def _may_name_local_file(message: str) -> bool:
    """A message starts with its file. Even for a repo's rows that is a local one, once it has been downloaded."""
    return not PINNED.match(message) or _ABSOLUTE_PATH.search(message) is not None


def require_public_rows(dataset: datasets.Dataset) -> None:
    """The same for a dataset. Rows that a `filter` or `select` has left out are not uploaded, and do not count."""
    for table in dataset.with_format("arrow").iter(datasets.config.DEFAULT_MAX_BATCH_SIZE):
        require_public(table)


def checked_stream(stream: datasets.IterableDataset) -> datasets.IterableDataset:
    """A stream with known features, whose rows are checked as they pass, in whichever process uploads them."""
    if not holds_references(stream.features):
        return stream
    tables, features = stream.with_format("arrow"), change_array_features(stream.features, without_access)
    check = partial(_checked, features, features.arrow_schema)
    for first in tables.take(1):  # most refusals then come before the repo is created
        check(first)
    return tables.map(check, features=features)


def _checked(features: datasets.Features, schema: pa.Schema, table: pa.Table) -> pa.Table:
    if table.schema != schema:  # first, since this is what puts a bare array into a temporary file
        table = cast_table_to_features(table, features)
    require_public(table)
    return table.replace_schema_metadata(schema.metadata)  # a Parquet file takes its features from here
