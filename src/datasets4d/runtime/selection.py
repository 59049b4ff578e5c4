"""Choosing columns and cases by name."""

from collections.abc import Iterable
from fnmatch import filter as matching
from typing import Any

from datasets4d.runtime.errors import unknown

Names = str | Iterable[str] | None


def as_list(names: Any) -> list[Any]:
    """One name or path, or many, as a list."""
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def choose_columns(valid: Iterable[str], columns: Names) -> list[str]:
    """The named columns and `case`, in the schema's order."""
    valid = list(valid)
    chosen = valid if columns is None else ["case", *as_list(columns)]
    for name in chosen:
        if name not in valid:
            raise unknown("column", name, valid)
    return [name for name in valid if name in chosen]


def choose_cases(valid: Iterable[str], cases: Names) -> list[str]:
    """The cases that these names or glob patterns match, in the source's order. Each must match one."""
    known = dict.fromkeys(valid)
    chosen: set[str] = set(known if cases is None else ())
    for pattern in () if cases is None else as_list(cases):
        if not (found := [pattern] if pattern in known else matching(known, str(pattern))):
            raise unknown("case", pattern, known)
        chosen.update(found)
    return [case for case in known if case in chosen]
