"""Names as other systems leave them: in upper case, and beside files that are no data."""

import re
from collections.abc import Iterable

from datasets4d.runtime.errors import DataError

_JUNK = ("__macosx", "thumbs.db", "desktop.ini")
_JUNK_IN_PATH = re.compile(rf"/(?:\.(?!\.?/)|(?:{'|'.join(map(re.escape, _JUNK))})/)")


def is_junk(name: str) -> bool:
    """Whether a file or folder is hidden, as `._x.png` and half-written files are, or is a file manager's own."""
    return name.startswith(".") or name.lower() in _JUNK


def has_junk(path: str) -> bool:
    """Whether any part of a path is junk. The `./` that some archivers write is not."""
    return _JUNK_IN_PATH.search(f"/{path.lower()}/") is not None


def without_suffix(name: str, suffix: str) -> str:
    """The name without a lower-case suffix, which it may have in any case."""
    return name[: -len(suffix)] if name.lower().endswith(suffix) else name


def differ_only_in_case(owner: object, names: Iterable[str]) -> DataError:
    """The error for names of which either could be the one that is meant."""
    return DataError(f"{owner}: {' and '.join(sorted(names))} differ only in case. Remove or rename one of them")


class NameIndex:
    """Finds a name in whichever case it is written. `owner` is the folder or file that holds the names."""

    def __init__(self, owner: object, names: Iterable[str]) -> None:
        self._owner = owner
        self._spellings: dict[str, list[str]] = {}
        for name in names:
            self._spellings.setdefault(name.lower(), []).append(name)

    def find(self, name: str) -> str | None:
        """The name as it is written, or None. Two ways of writing it are an error."""
        spellings = self._spellings.get(name.lower())
        if spellings and len(set(spellings)) > 1:
            raise differ_only_in_case(self._owner, set(spellings))
        return spellings[0] if spellings else None
