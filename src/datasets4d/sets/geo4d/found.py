"""A column's value with its origin, or the fault that stands in its place."""

from collections.abc import Callable
from typing import Any, NamedTuple

from datasets4d.runtime.errors import DataError


class Found(NamedTuple):
    """`check` shows the other fields, so that a user can confirm the value."""

    value: Any
    file: str
    key: str
    rule: str

    def holding(self, value: Any) -> Found:
        """Another value of the same origin."""
        return Found(value, self.file, self.key, self.rule)


Outcome = Found | DataError | None  # None where the case has no such value


def attempt[T](find: Callable[..., T], *arguments: Any) -> T | DataError:
    """What `find` gives, or its fault."""
    try:
        return find(*arguments)
    except DataError as fault:
        return fault.with_traceback(None)


def narrow[T](candidates: list[T], *preferences: Callable[[T], object]) -> list[T]:
    """The candidates that meet each preference in turn. One that none of them meets is passed over."""
    for prefers in preferences:
        if len(candidates) > 1:
            candidates = [candidate for candidate in candidates if prefers(candidate)] or candidates
    return candidates
