"""The cases of a run, each with its config."""

from collections.abc import Iterator, Mapping, Sized
from typing import Any, NamedTuple

from datasets4d.evaluation.scorers.base import Row
from datasets4d.hf.rows import one_split, several, stored_rows
from datasets4d.sets.registry import all_configs, config_of


class Case(NamedTuple):
    """A row, and the config that it is from."""

    config: str
    name: str
    row: Row


def _datasets_in(cases: Any) -> list[Any]:
    if isinstance(cases, Mapping):  # one row, or datasets by split or by name
        cases = [cases] if "case" in cases else list(cases.values())
    return [one_split(dataset) for dataset in several(cases) or [cases]]


def each_case(cases: Any) -> Iterator[Case]:
    """The cases of a dataset, a stream, a list of rows, or a list or dict of these."""
    seen = set()
    for dataset in _datasets_in(cases):
        loaded_as = getattr(dataset, "config_name", None)
        for row in stored_rows(dataset):
            # A dataset that was concatenated from several configs has lost its own config's name.
            stated = [config for config in (row.get("config"), loaded_as) if config in all_configs()]
            config, name = stated[0] if stated else config_of(row), row["case"]
            if config is None:
                raise ValueError(
                    f"Nothing shows which config the case {name!r} is from. "
                    "Pass the dataset that load_dataset gave, or give the rows a column `config`"
                )
            if (config, name) in seen:
                raise ValueError(f"The case {name!r} of {config!r} is among the cases twice")
            seen.add((config, name))
            yield Case(config, name, row)


def count_cases(cases: Any) -> int | None:
    """How many there are, or None if that is unknown. A stream that was filtered may have fewer."""
    total = 0
    for dataset in _datasets_in(cases):
        splits = getattr(getattr(dataset, "info", None), "splits", None)
        if isinstance(dataset, Sized):
            total += len(dataset)
        elif splits:
            total += splits.total_num_examples
        else:
            return None
    return total
