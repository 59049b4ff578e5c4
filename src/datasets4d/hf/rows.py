"""The rows of whatever a user passes as a dataset of cases."""

from collections.abc import Iterator, Mapping
from typing import Any

import datasets

BATCH_ROWS = 1000


def one_split(dataset: Any) -> Any:
    """The dataset itself, if `load_dataset` was called without `split`."""
    if not isinstance(dataset, Mapping):
        return dataset
    if len(dataset) != 1:
        names = ", ".join(map(repr, dataset)) or "none"
        raise ValueError(f"One dataset of cases is needed, and this dict has the splits {names}. Choose one of them")
    return next(iter(dataset.values()))


def several(given: Any) -> list[Any] | None:
    """The datasets in a list of them. None for one dataset, which may be a list of rows."""
    kinds = (
        datasets.Dataset,
        datasets.IterableDataset,
        datasets.DatasetDict,
        datasets.IterableDatasetDict,
        list,
        tuple,
    )
    return list(given) if isinstance(given, list | tuple) and any(isinstance(own, kinds) for own in given) else None


def stored_rows(dataset: Any) -> Iterator[Mapping[str, Any]]:
    """Every row of a dataset, a stream or a list, with Python scalars and lazy arrays: no format applies."""
    rows = one_split(dataset)
    if not isinstance(rows, datasets.Dataset | datasets.IterableDataset):
        yield from rows
    elif rows.features is None:  # a mapped stream, whose rows may hold pixels
        yield from rows.with_format(None)
    else:  # Arrow gives batches several times as fast as rows
        for batch in rows.with_format(None).iter(BATCH_ROWS):
            yield from (dict(zip(batch, values)) for values in zip(*batch.values()))
