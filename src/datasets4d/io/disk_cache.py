"""Listings and file layouts of Hub commits, cached on disk so that no other run, rank or worker asks again.

The cache only saves requests: a damaged entry is computed again, and a folder that cannot be written is done without.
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
from datasets4d.io.files import descriptions, unchanged


def path_of(key: str) -> Path:
    """The entry's file. When what an entry holds changes, so must its key."""
    name = hashlib.sha256(f"{constants.ENDPOINT} {key}".encode()).hexdigest()[:40]
    return Path(constants.HF_ASSETS_CACHE, "datasets4d", "v1", name[:2], name)


def _digest(text: bytes) -> bytes:
    return hashlib.sha256(text).hexdigest().encode()


def read(key: str) -> bytes | None:
    """The entry's text, if it is there and whole."""
    with suppress(OSError):
        digest, _, text = path_of(key).read_bytes().partition(b"\n")
        if digest == _digest(text):
            return text
    return None


def write(key: str, text: bytes) -> None:
    """Store an entry if the disk allows."""
    with suppress(OSError), replacing(path_of(key)) as partial:
        partial.write_bytes(_digest(text) + b"\n" + text)


@contextmanager
def _locked(key: str) -> Iterator[None]:
    """Keep other threads and processes from computing the same entry at the same time."""
    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):  # some network file systems have no locks
            stack.enter_context(FileLock(path_of(key).with_suffix(".lock")))
        yield


def cached[T](key: str, compute: Callable[[], T], from_json: Callable[[Any], T] = unchanged) -> T:
    """The value stored under `key`, computed first if no process has. `from_json` makes a dataclass of it again."""
    memory_key = (constants.HF_ASSETS_CACHE, constants.ENDPOINT, key)
    if (value := descriptions.get(memory_key)) is not None:
        return value
    if (text := read(key)) is None:
        with _locked(key):
            if (text := read(key)) is None:
                text = json.dumps(compute(), default=vars).encode()
                write(key, text)
    value = from_json(json.loads(text))
    descriptions.put(memory_key, value, 5 * len(text))
    return value
