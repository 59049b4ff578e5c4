"""Fetching Hub files, with one progress bar."""

from collections.abc import Callable, Iterable

from datasets.utils import tqdm

from datasets4d.io.source import Place, inside
from datasets4d.runtime.threads import parallel_map

DOWNLOADS = 8  # at once, as in `snapshot_download`: Xet fetches each file over many connections


def download(places: Iterable[Place], attempt: Callable[[Callable[[], None]], None] | None = None) -> None:
    """Fetch those that are on the Hub into the Hub cache. `attempt` is given each file's download to run."""
    missing = [place for place in dict.fromkeys(places) if place.source.remote]
    if not missing:
        return
    total = sum(place.size or 0 for place in missing)
    with tqdm(desc=f"Downloading {len(missing):,} files", total=total, unit="B", unit_scale=True) as bar:

        def fetch(place: Place) -> None:
            source, path, size = place
            counted = []

            def progress(count: int) -> None:
                counted.append(count)
                bar.update(count)

            source.download(inside(source, path), size, progress if size else None)
            bar.update((size or 0) - sum(counted))  # all of a file that was there already

        def run(place: Place) -> None:
            return attempt(lambda: fetch(place)) if attempt else fetch(place)

        parallel_map(run, missing, remote=True, most=DOWNLOADS)
