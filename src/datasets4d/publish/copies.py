"""A local copy of a Hub repo, from which a package that points to the repo can be built."""

from collections.abc import Sequence

from datasets4d.io import Access, Folder, Source
from datasets4d.io.source import join
from datasets4d.runtime.errors import DataError


class Copy(Folder):
    """Shows only the files that the repo has too, so that nothing else can reach a reference or a preview."""

    def __init__(self, folder: Source, repo: Source) -> None:
        super().__init__(folder.uri)
        self.repo, self._published = repo, repo.list()
        self._names = {
            "/".join(parts[:depth])
            for path in self._published
            for parts in [path.split("/")]
            for depth in range(1, len(parts) + 1)
        }
        self.hidden: set[str] = set()

    def _keep(self, files: dict[str, int]) -> dict[str, int]:
        self.hidden |= files.keys() - self._published.keys()
        return {path: size for path, size in files.items() if path in self._published}

    def children(self, folder: str = "") -> dict[str, int]:
        return {name: size for name, size in super().children(folder).items() if join(folder, name) in self._names}

    def list(self, folder: str = "") -> dict[str, int]:
        return self._keep(super().list(folder))

    def glob(self, pattern: str) -> dict[str, int]:
        return self._keep(super().glob(pattern))

    def require(self, path: str, size: int | None) -> None:
        """Refuse a file whose chunk offsets would be wrong for the repo's."""
        if size is not None and size != self._published.get(path):
            raise DataError(
                f"{self.uri}/{path}: it has {size:,} bytes, and in {self.repo} it has "
                f"{self._published.get(path, 0):,}. The folder is not a copy of that commit"
            )


def open_sources(locations: Sequence[str], repos: Sequence[str], access: Access) -> list[Source]:
    """The sources of a package. If `repos` are given, each folder in turn is a copy of one."""
    sources = [access.open(location) for location in locations]
    named = [access.open(f"hf://datasets/{repo}") for repo in repos]
    folders = sum(not source.remote for source in sources)
    if named and len(named) != folders:
        raise ValueError(
            f"Give one --repo for each folder, in order: there are {folders} folders and {len(named)} repos"
        )
    return [Copy(source, named.pop(0)) if named and not source.remote else source for source in sources]
