"""A lock that leaves no file behind, for a folder that will be uploaded."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout


@contextmanager
def sole_holder(path: Path, busy: Exception) -> Iterator[None]:
    """A block that one process at a time is in: any other gets `busy`. A killed holder blocks nobody."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise busy from None
    try:
        yield
    finally:
        path.unlink(missing_ok=True)  # while it is held, or the next holder's file could be the one that goes
        lock.release()
