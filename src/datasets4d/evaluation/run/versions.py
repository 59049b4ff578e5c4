"""Hashes of all that a score depends on. A saved score is used only while they stay the same."""

import hashlib
import os
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

from datasets.fingerprint import Hasher

from datasets4d.evaluation.outcomes import NoScore, attempt
from datasets4d.evaluation.scorers.base import Row
from datasets4d.formats.lazy import LazyArray


def digest(*parts: object) -> str:
    """A hash of plain values."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


@cache
def of_package() -> str:
    """Any change to the package may change a score."""
    return digest(*(path.read_bytes() for path in sorted(Path(__file__).parents[2].rglob("*.py"))))


def of_paths(paths: Iterable[Path]) -> str:
    """Files and folders, with all that is in them. They need not exist."""
    found = [entry for path in paths for entry in (path, *sorted(path.rglob("*")))]
    return digest([_status(entry) for entry in found])


def _status(path: str | Path) -> tuple[object, ...]:
    """The time of the last change of status also shows a new file that was given the old one's modification time."""
    try:
        status = os.stat(path)  # noqa: PTH116  (a case may have thousands of pictures, and a Path for each is slow)
    except OSError:
        return (str(path),)
    return str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def of_row(row: Row) -> str:
    """A row's values, and the files behind its arrays."""
    return digest(sorted((column, _of_value(value)) for column, value in row.items()))


def _of_value(value: Any) -> str:
    if isinstance(value, LazyArray):
        source = value.source  # the address of a remote one names its commit
        files = [] if source.remote else [_status(f"{source.uri}/{path}") for path in value.files]
        return digest(value.reference, files)
    return ascii(value) if isinstance(value, str | int | float | None) else Hasher.hash(value)


def of_function(function: Callable[..., Any]) -> str | None:
    """A function's code, the values that it refers to, and its file. None if they cannot be hashed."""
    if not isinstance(function, FunctionType):  # the hash of another callable would not cover its code
        return None
    # A function that can be imported is pickled as its name alone, and a copy under another name by its content.
    copy = FunctionType(
        function.__code__, function.__globals__, "<metric>", function.__defaults__, function.__closure__
    )
    copy.__qualname__ = copy.__name__
    content = attempt(lambda: Hasher.hash((copy, function.__kwdefaults__)))
    return None if isinstance(content, NoScore) else digest(content, _status(function.__code__.co_filename))
