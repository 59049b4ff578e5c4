"""Filling the frame cache ahead of a run."""

import warnings
from collections.abc import Sequence
from contextlib import suppress

from tqdm import tqdm

from datasets4d.clips.cache.entry import Entry
from datasets4d.clips.cache.frames import FrameCache
from datasets4d.clips.column import Column
from datasets4d.runtime import text
from datasets4d.runtime.threads import cores, parallel_map

LEAST_DOWNLOADS = 8  # files under way from the Hub, however few the cores


def fill(cache: FrameCache, columns: Sequence[Column]) -> float:
    """Decode every frame of the columns that is not in the cache, and return the share of their bytes that then is."""
    cache.forget()
    remote = any(getattr(column.array, "remote", False) for column in columns)
    by_file: dict[object, dict[Entry, None]] = {}  # the columns of one file are decoded together
    for entry in filter(None, parallel_map(cache.entry_of, columns, remote=remote)):
        reference = entry.column.array.reference
        by_file.setdefault((reference.source, reference.path), {})[entry] = None
    total = sum(_bytes_of(entry) for entries in by_file.values() for entry in entries)

    with tqdm(desc="Caching frames", total=total, unit="B", unit_scale=True) as bar:

        def fill_file(entries: dict[Entry, None]) -> int:
            cache.prepare([(entry.column, range(len(entry.column))) for entry in entries], remote=remote)
            bar.update(sum(map(_bytes_of, entries)))
            return sum(map(_cached_bytes_of, entries))

        most = max(cores(), LEAST_DOWNLOADS) if remote else None
        cached = sum(parallel_map(fill_file, list(by_file.values()), remote=remote, most=most))
    if cached < total:
        warnings.warn(
            f"{cache.folder.path} holds {text.size(cached)} of the {text.size(total)} of frames. The others have no "
            "room under its bound or on its disk, or cannot be decoded, and will be read from their source",
            stacklevel=3,
        )
    return cached / total if total else 1.0


def _bytes_of(entry: Entry) -> int:
    return len(entry.column) * entry.frame_bytes


def _cached_bytes_of(entry: Entry) -> int:
    with suppress(OSError):
        return _bytes_of(entry) - len(entry.missing(range(len(entry.column)))) * entry.frame_bytes
    return 0
