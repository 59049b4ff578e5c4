"""Fetching the Hub files that rows refer to."""

from collections.abc import Iterable

from datasets.utils import tqdm

from datasets4d.formats.lazy import LazyArray
from datasets4d.io import Source
from datasets4d.io.source import inside
from datasets4d.runtime.threads import parallel_map

DOWNLOADS = 8  # at once, as in `snapshot_download`: Xet fetches each file over many connections


def download(arrays: Iterable[LazyArray]) -> None:
    """Fetch their Hub files into the Hub cache, where they then find them."""
    sizes: dict[tuple[Source, str], int | None] = {}
    for array in {id(array): array for array in arrays}.values():
        source = array.source
        if source.remote:
            sizes |= {(source, inside(source, path)): size for path, size in array.files.items()}
    if not sizes:
        return
    total = sum(filter(None, sizes.values()))
    with tqdm(desc=f"Downloading {len(sizes):,} files", total=total, unit="B", unit_scale=True) as bar:

        def fetch(file: tuple[Source, str]) -> None:
            (source, path), size = file, sizes[file]
            counted = []

            def progress(count: int) -> None:
                counted.append(count)
                bar.update(count)

            source.download(path, size, progress if size else None)
            bar.update((size or 0) - sum(counted))  # all of a file that was there already

        parallel_map(fetch, list(sizes), remote=True, most=DOWNLOADS)
