"""A config's cases, columns and sizes, as `info` shows them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from datasets4d.formats.lazy import LazyArray
from datasets4d.formats.reference import Reference


@dataclass
class ColumnSummary:
    """One column that has values. Only arrays have sizes, and a size that the rows do not tell is None."""

    cases: int
    stored_bytes: int | None = None
    decoded_bytes: int | None = None


@dataclass
class Summary:
    """What the rows of a config say of themselves. A hub package stores it, so it names no file."""

    frames: list[int]  # the least and the most, or nothing if no case states them
    sizes: list[list[int]]  # each distinct [height, width]
    file_bytes: int
    columns: dict[str, ColumnSummary]

    @classmethod
    def of(cls, rows: Iterable[dict[str, Any]]) -> Self:
        """The summary of some rows. No array is read, and no row is kept."""
        frames, sizes, arrays = set(), set(), _ArraySizes()
        cases: Counter[str] = Counter()
        for row in rows:
            present = {name: value for name, value in row.items() if value is not None}
            cases.update(present.keys())
            for name, value in present.items():
                if isinstance(value, LazyArray):
                    arrays.add(name, value)
            if "num_frames" in present:
                frames.add(row["num_frames"])
            if row.get("height"):
                sizes.add((row["height"], row["width"]))
        return cls(
            frames=[min(frames), max(frames)] if frames else [],
            sizes=[list(size) for size in sorted(sizes)],
            file_bytes=sum(arrays.files.values()),
            columns={name: ColumnSummary(count, *arrays.bytes_of(name)) for name, count in cases.items()},
        )

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """A summary from a package's index. Any other JSON value is a TypeError, KeyError or ValueError."""
        columns = {
            name: ColumnSummary(**{key: None if number is None else int(number) for key, number in own.items()})  # type: ignore[arg-type]
            for name, own in stored["columns"].items()
        }
        sizes = [[int(height), int(width)] for height, width in stored["sizes"]]
        return cls(list(map(int, stored["frames"])), sizes, int(stored["file_bytes"]), columns)


class _ArraySizes:
    """Adds up the bytes of arrays. One that several cases share is stored once, and decoded for each."""

    def __init__(self) -> None:
        self.files: dict[tuple[str | None, str], int] = {}  # by source and path
        self._stored: dict[str, dict[object, int]] = defaultdict(dict)  # by column, then by array
        self._decoded: Counter[str] = Counter()
        self._unmeasured: set[str] = set()

    def add(self, name: str, array: LazyArray) -> None:
        reference = array.reference
        place = reference.source, reference.path, hash(reference.data)
        if place not in self._stored[name]:
            self._stored[name][place] = _stored_bytes(array.located().reference)
            self.files |= {(reference.source, path): size or 0 for path, size in array.files.items()}
        if reference.shape is None or reference.dtype is None:
            self._unmeasured.add(name)
        else:
            self._decoded[name] += math.prod(reference.shape) * np.dtype(reference.dtype).itemsize

    def bytes_of(self, name: str) -> tuple[int | None, int | None]:
        """A column's stored and decoded bytes."""
        stored = sum(self._stored[name].values()) or None
        return stored, None if name in self._unmeasured else self._decoded.get(name)


def _stored_bytes(reference: Reference) -> int:
    return sum(reference.lengths or ()) or reference.size or len(reference.data or b"")
