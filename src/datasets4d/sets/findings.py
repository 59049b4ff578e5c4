"""What a check found in one config."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from datasets4d.runtime.errors import DataError


class Origin(NamedTuple):
    """Where some cases get a column from. The file and the value are those of the first of them."""

    column: str
    cases: int
    file: str
    key: str
    rule: str
    value: str


@dataclass
class Findings:
    """A fault breaks the format, and starts with its file. A note is worth knowing and may be fine."""

    cases: int = 0
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Record the block's fault, and go on after it."""
        try:
            yield
        except (DataError, PermissionError) as fault:
            self.faults.append(str(fault))

    def count(self, where: object, what: str, found: int, stated: int) -> None:
        """Compare a count with the card's."""
        if found != stated:
            self.faults.append(f"{where}: it has {found:,} {what}, and the card says {stated:,}")

    def is_full(self, upstream: bool, stated: int) -> bool:
        """Whether the source is meant to be the whole set, so that the card's counts apply."""
        full = upstream or 0.9 * stated <= self.cases <= 1.1 * stated
        if not full:
            self.notes.append(f"{self.cases:,} cases, where the full set has {stated:,}: counts were not compared")
        return full
