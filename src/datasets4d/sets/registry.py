"""Every set."""

from collections.abc import Collection, Mapping
from typing import Any

from datasets4d.io import Source
from datasets4d.runtime.errors import unknown
from datasets4d.sets.base import CaseSet
from datasets4d.sets.columns import Column
from datasets4d.sets.estimates import ESTIMATES
from datasets4d.sets.geo4d import GEO4D
from datasets4d.sets.package import Package
from datasets4d.sets.package.index import is_package, read_index

SETS: list[CaseSet] = [ESTIMATES, GEO4D]


def all_configs() -> list[str]:
    """The name of every config."""
    return [config for case_set in SETS for config in case_set.configs]


def set_of(config: str) -> CaseSet:
    """The set that a config belongs to."""
    for case_set in SETS:
        if config in case_set.configs:
            return case_set
    raise unknown("config", config, all_configs())


def config_of(row: Mapping[str, Any]) -> str | None:
    """The config that a row without a column `config` is from, if its arrays show that."""
    return next(filter(None, (case_set.config_of(row) for case_set in SETS)), None)


def set_in(source: Source, config: str, root: object = None) -> CaseSet:
    """The set that reads this config from this source: a hub package, or the authors' own files."""
    if is_package(source):
        return Package(set_of(config))
    if root is not None:
        raise ValueError(f"root is for a hub package, and {source} is not one. To read a copy, pass it as the path")
    return set_of(config)


def upstream_configs_in(source: Source) -> list[str]:
    """The configs whose own files a source can be seen to hold."""
    return [config for case_set in SETS for config in case_set.configs_in(source)]


def configs_in(source: Source) -> list[str]:
    """The same, or the configs of a hub package."""
    return list(read_index(source)) if is_package(source) else upstream_configs_in(source)


def columns_named(name: str, beside: Collection[str]) -> list[Column]:
    """The column of this name in the set that has the most of the names `beside`, or in each of several such sets."""
    having = [case_set for case_set in SETS if name in case_set.columns]
    shared = [_count_shared(case_set, beside) for case_set in having]
    return [case_set.columns[name] for case_set, count in zip(having, shared) if count == max(shared)]


def _count_shared(case_set: CaseSet, names: Collection[str]) -> tuple[int, int]:
    """The names that the set has and, to break a tie, those that all its configs have: a camera suggests geo4d."""
    columns = [case_set.columns[name] for name in case_set.columns.keys() & names]
    return len(columns), sum(not column.only for column in columns)
