"""The errors that bad input and a failing Hub raise."""

import difflib
from collections.abc import Iterable

from datasets4d.runtime.text import printable


class _Printable(Exception):
    """A message quotes names and text from files, and an error that nothing catches ends on the terminal."""

    def __str__(self) -> str:
        return printable(super().__str__())


class DataError(_Printable, ValueError):
    """A file is not what its format says. The message starts with the file and goes on with the cause.

    Example:
        >>> try:
        ...     datasets4d.load_dataset(ESTIMATES, "dynpose", names={"cases": "entries"})
        ... except datasets4d.DataError as error:
        ...     print("manifest.json: found no 'entries'" in str(error))
        True
    """


class as_data_error:
    """A block in which a library's error of these types becomes a `DataError` that names the file."""

    def __init__(self, file: object, cause: str, *types: type[Exception]) -> None:
        self.file, self.cause, self.types = file, cause, types

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, self.types) and not isinstance(error, DataError | HubError):
            raise DataError(f"{self.file}: {self.cause} ({error})") from error


class HubError(_Printable, OSError):
    """The Hub could not be reached, or refused. The message names the repo or file, and holds no token or signature.

    Example:
        >>> try:
        ...     datasets4d.load_dataset("nobody/nothing", "real")
        ... except datasets4d.HubError as error:
        ...     print(str(error).partition(". ")[0])
        nobody/nothing@main: there is no such folder or dataset repo
    """


class Unreachable(HubError):
    """No good answer came: the network or the Hub is down, or offline mode is on."""


class Refused(HubError):
    """The server said no, and asking again would not help."""

    def __init__(self, message: str, status: int = 0, code: str = "") -> None:
        super().__init__(message)
        self.status, self.code = status, code


def unknown(what: str, value: object, valid: Iterable[str]) -> ValueError:
    """The error for a name that does not exist: it lists those that do, the closest first when there are many."""
    names = list(valid)
    shown = names if len(names) <= 60 else difflib.get_close_matches(str(value), names, 20, 0)
    more = f" and {len(names) - len(shown):,} more" if len(shown) < len(names) else ""
    return ValueError(printable(f"There is no {what} {value!r}. Choose from: {', '.join(shown) or 'nothing'}{more}"))
