"""Fetching the Hub files that rows refer to."""

from collections.abc import Iterable

from datasets.utils import tqdm

from datasets4d.formats.reference import Reference
from datasets4d.io import PINNED, source_at
from datasets4d.io.source import inside
from datasets4d.runtime.threads import parallel_map


def download(references: Iterable[Reference]) -> None:
    """Fetch their Hub files into the Hub cache, where they then find them."""
    files = {
        (reference.source or "", inside(reference.source, path)): size
        for reference in references
        if PINNED.fullmatch(reference.source or "")
        for path, size in reference.files().items()
    }
    if not files:
        return
    with tqdm(
        desc=f"Downloading {len(files):,} files", total=sum(filter(None, files.values())), unit="B", unit_scale=True
    ) as bar:

        def fetch(file: tuple[str, str]) -> None:
            counted = []

            def progress(count: int) -> None:
                counted.append(count)
                bar.update(count)

            source_at(file[0]).download(file[1], files[file], progress if files[file] else None)
            bar.update((files[file] or 0) - sum(counted))  # all of a file that was there already

        parallel_map(fetch, list(files), remote=True)
