"""What a process keeps of the files that it has decoded."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from datasets4d.runtime.cache import Cache

MEMORY_BYTES = int(os.environ.get("DATASETS4D_MEMORY_MB", 512)) << 20

decoded = Cache(MEMORY_BYTES)  # pictures and whole arrays
paused_decoders = Cache(MEMORY_BYTES // 2)  # for each video, those that have stopped in the middle of it


@contextmanager
def small_caches(capacity: int) -> Iterator[None]:
    """For a job that goes through a source in order, and would only fill the caches with what it is done with."""
    with decoded.limited_to(capacity), paused_decoders.limited_to(capacity // 8):
        yield
