"""The repo of videos that joins the upstream estimates by default."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from datasets4d.io import Access, Source
from datasets4d.runtime.errors import DataError, HubError
from datasets4d.sets.estimates.trees import Cases, Place, find_cases

log = logging.getLogger("datasets4d")

COLUMNS = {"video", "dynamic_mask", "metadata", "height", "width", "fps"}  # those that its files can fill


class VideoRepo:
    """The user did not name it, so no fault of it may stop a load: what it cannot give is None, with one warning."""

    def __init__(self, repo: str) -> None:
        self.repo = repo
        self.source: Source | None = None
        self.faults: set[str] = set()
        self.reachable = True  # once it is not, only its downloaded files are used

    def open(self, config: str, access: Access) -> Cases:
        """Its files, by case."""
        cases: Cases = {}
        with self.tolerating():
            self.source = access.open(self.repo)
            cases = find_cases(self.source, config, joining=True)
            places = (place for files in cases.values() for place in files.values())
            if probe := next((place for place in places if place.source.needs_network(place.path)), None):
                with probe.source.open(probe.path, probe.size) as file:  # anyone may list a gated repo
                    file.read(0, 1)
        return cases

    def holds(self, place: Place) -> bool:
        """Whether the file is one of this repo's."""
        return place.source is self.source

    def can_give(self, place: Place) -> bool:
        """Whether one of its files is worth trying."""
        return self.reachable or not place.source.needs_network(place.path)

    @contextmanager
    def tolerating(self) -> Iterator[None]:
        """Go on after a block that fails to read from the repo."""
        try:
            yield
        except (DataError, HubError) as error:
            self.report(error)

    def report(self, error: Exception) -> None:
        """Record a fault, and warn of the first."""
        if isinstance(error, HubError):
            self.reachable = False
        if not self.faults:
            log.warning(
                "%s. Going on: the videos and masks that %s cannot give are None. Name it in extra_sources to get "
                "errors instead.", error, self.repo,
            )  # fmt: skip
        self.faults.add(str(error))
