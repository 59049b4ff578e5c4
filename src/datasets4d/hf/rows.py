"""The rows of whatever a user passes as a dataset of cases."""

from collections.abc import Mapping
from typing import Any


def one_split(dataset: Any) -> Any:
    """The dataset itself, if `load_dataset` was called without `split`."""
    return dataset["test"] if isinstance(dataset, Mapping) else dataset


def list_rows(dataset: Any) -> list[Mapping[str, Any]]:
    """Every row of a dataset, a stream or a list, with Python scalars and lazy arrays."""
    rows = one_split(dataset)
    if not hasattr(rows, "with_format"):
        return list(rows)
    if not hasattr(rows, "num_rows"):
        return list(rows.with_format(None))
    batches = rows.with_format(None).iter(1000)  # a table gives batches three times as fast as rows
    return [dict(zip(batch, values)) for batch in batches for values in zip(*batch.values())]
