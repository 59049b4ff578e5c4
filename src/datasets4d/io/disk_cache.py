"""What was learned about a Hub commit, kept on disk so that no other run, rank or worker asks again.

Notes only save requests: one that is damaged is learned again, and a folder that cannot be written is done without.
"""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from huggingface_hub import constants

from datasets4d.io.atomic import replacing
from datasets4d.io.files import descriptions

VERSION = 1  # raise it when the content of any note changes


def _path(key: str) -> Path:
    name = hashlib.sha256(f"{constants.ENDPOINT} {key}".encode()).hexdigest()[:40]
    return Path(constants.HF_ASSETS_CACHE, "datasets4d", f"v{VERSION}", name[:2], name)


def _digest(text: bytes) -> bytes:
    return hashlib.sha256(text).hexdigest().encode()


def read(key: str) -> bytes | None:
    """The note's text, if it is there and whole."""
    with suppress(OSError):
        digest, _, text = _path(key).read_bytes().partition(b"\n")
        if digest == _digest(text):
            return text
    return None


def write(key: str, text: bytes) -> None:
    """Keep a note if the disk allows."""
    with suppress(OSError), replacing(_path(key)) as partial:
        partial.write_bytes(_digest(text) + b"\n" + text)


@contextmanager
def _alone(key: str) -> Iterator[None]:
    """Keep others from learning the same thing at the same time."""
    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):  # some network file systems have no locks
            stack.enter_context(FileLock(_path(key).with_suffix(".lock")))
        yield


def cached(key: str, learn: Callable[[], Any]) -> Any:
    """The JSON value noted under `key`, learned first if no process has."""
    place = _path(key)
    if (value := descriptions.get(place)) is not None:
        return value
    if (text := read(key)) is None:
        with _alone(key):
            if (text := read(key)) is None:
                text = json.dumps(learn()).encode()
                write(key, text)
    value = json.loads(text)
    descriptions.put(place, value, 5 * len(text))
    return value
