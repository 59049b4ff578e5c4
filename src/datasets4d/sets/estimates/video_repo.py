"""The repo of videos that joins the upstream estimates by default."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from datasets4d.io import Access, Source
from datasets4d.io.source import Place
from datasets4d.runtime.errors import DataError, HubError, Refused
from datasets4d.runtime.log import log
from datasets4d.sets.estimates.trees import Cases, find_cases

MOST_FAILURES = 3  # files that may fail on the way before the repo is given up: each costs a round of retries
COLUMNS = {"video", "dynamic_mask", "metadata", "height", "width", "fps"}  # those that its files can fill


class VideoRepo:
    """The user did not name it, so no fault of it may stop a load: what it cannot give is None, with one warning."""

    def __init__(self, repo: str) -> None:
        self.repo = repo
        self.source: Source | None = None
        self.faults: set[str] = set()
        self._failed_requests: set[str] = set()
        self.reachable = True  # once it is not, only its downloaded files are used

    def open(self, config: str, access: Access) -> Cases:
        """Its files, by case."""
        cases: Cases = {}
        self.reachable = False
        with self.tolerating():
            self.source = access.open(self.repo)
            # Its worlds are left out: opening each one for its camera would slow every load.
            cases = find_cases(self.source, config, joining=True, worlds=False)
            places = (place for files in cases.values() for place in files.values())
            probes = (place for place in places if place.size and place.source.needs_network(place.path))
            if probe := next(probes, None):
                with suppress(DataError):  # a fault of that one file
                    _read_a_byte(probe)
            self.reachable = True
        return cases

    def holds(self, place: Place) -> bool:
        """Whether the file is one of this repo's."""
        return place.source is self.source

    def can_give(self, place: Place) -> bool:
        """Whether one of its files is worth trying."""
        return self.reachable or not place.source.needs_network(place.path)

    def attempt(self, use: Callable[[], object]) -> None:
        """Use one of its files, unless the repo has been given up."""
        if self.reachable:
            with self.tolerating():
                use()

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
            self._failed_requests.add(str(error))
            self.reachable &= not isinstance(error, Refused) and len(self._failed_requests) < MOST_FAILURES
        if not self.faults:
            log.warning(
                "%s. Going on: the videos and masks that %s cannot give are None. Name it in extra_sources to get "
                "errors instead.", error, self.repo,
            )  # fmt: skip
        self.faults.add(str(error))


def _read_a_byte(place: Place) -> None:
    """Anyone may list a gated repo, so only a read shows whether it is open."""
    with place.source.open(place.path, place.size) as file:
        file.read(0, 1)
