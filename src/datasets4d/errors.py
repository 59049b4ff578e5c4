"""The error that bad input raises."""

from collections.abc import Iterator
from contextlib import contextmanager


class DataError(ValueError):
    """A file is not what its format says. The message starts with the file and goes on with the cause."""


@contextmanager
def blame(file: object, cause: str, *kinds: type[Exception]) -> Iterator[None]:
    """Turn a library's complaint of one of these kinds into a `DataError` that names the file."""
    try:
        yield
    except DataError:
        raise
    except kinds as error:
        raise DataError(f"{file}: {cause} ({error})") from error
