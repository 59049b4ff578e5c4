"""Local copies of a Hub repo's files. A package that points to the repo may be made only from the repo's own bytes."""

import posixpath
from collections.abc import Sequence
from pathlib import Path

from datasets4d.io import Access, File, Folder, Source
from datasets4d.io.hashes import FileHash
from datasets4d.io.hub import Hub
from datasets4d.io.source import join
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.text import abbreviate

SIDECARS = (".json", ".txt")  # captions, mappings and camera conventions


class Verifier:
    """Compares local files with a repo's, as they are opened."""

    def __init__(self, repo: Hub, advice: str) -> None:
        self.repo, self._advice = repo, advice
        self._hashes: dict[str, dict[str, FileHash]] = {}  # by top folder, then by path
        self._faults: list[DataError] = []

    def verified(self, path: str, file: File) -> File:
        """The open file, if it has the content of the repo's file at `path`."""
        try:
            if not self._hash_of(path).matches(file):
                raise self.fault(file.name)
        except BaseException:
            file.close()
            raise
        return file

    def _hash_of(self, path: str) -> FileHash:
        top = path.partition("/")[0] if "/" in path else ""
        if top not in self._hashes:
            self._hashes[top] = self.repo.hashes(top)
        hashes = self._hashes[top]
        if path not in hashes:  # a gated repo may list none
            with self.repo.open_remote(path) as original:
                hashes[path] = FileHash.of(original)
        return hashes[path]

    def fault(self, name: str) -> DataError:
        """Record that a file differs, and return the error."""
        self._faults.append(DataError(f"{name}: its content is not that of the file in {self.repo}. {self._advice}"))
        return self._faults[-1]

    def raise_fault(self) -> None:
        """Raise the first recorded error. A reader may have caught it, and gone on without the file."""
        if self._faults:
            raise self._faults[0]


class Copy(Folder):
    """Shows only the files that the repo has too, and opens only those with the repo's content."""

    def __init__(self, folder: Source, repo: Hub) -> None:
        super().__init__(folder.uri)
        self.repo, self._published = repo, repo.list()
        self.verifier = Verifier(repo, "Download it again, or upload your change and build from the new commit")
        self._names = {
            "/".join(parts[:depth])
            for path in self._published
            for parts in [path.split("/")]
            for depth in range(1, len(parts) + 1)
        }
        self.hidden: set[str] = set()
        self._folders_read: set[str] = set()

    def _keep(self, files: dict[str, int]) -> dict[str, int]:
        self.hidden |= files.keys() - self._names
        return {path: size for path, size in files.items() if path in self._published}

    def children(self, folder: str = "") -> dict[str, int]:
        return {name: size for name, size in super().children(folder).items() if join(folder, name) in self._names}

    def missing(self) -> list[str]:
        """The repo's files that the copy lacks, in the subfolders from which a file was read."""
        beside = (path for path in self._published if "/" in path and posixpath.dirname(path) in self._folders_read)
        return [path for path in beside if not Path(self.uri, path).exists()]

    def require_sidecars(self) -> None:
        """Refuse a copy that lacks a text file beside those that were read: it may say what they mean."""
        if lacking := [path for path in self.missing() if path.lower().endswith(SIDECARS)]:
            raise DataError(
                f"{self.uri}: it lacks {abbreviate(lacking)}, so its rows may not be those of {self.repo}. "
                "Download the missing files"
            )

    def list(self, folder: str = "") -> dict[str, int]:
        return self._keep(super().list(folder))

    def glob(self, pattern: str) -> dict[str, int]:
        return self._keep(super().glob(pattern))

    def open(self, path: str, size: int | None = None) -> File:
        file = super().open(path, size)
        if path not in self._published:  # a manifest can name a file that no listing showed
            file.close()
            self.hidden.add(path)
            raise DataError(f"{file.name}: the file is missing from {self.repo}")
        self._folders_read.add(posixpath.dirname(path))
        return self.verifier.verified(path, file)

    def require(self, path: str, size: int | None) -> None:
        """Refuse a size that is not the repo's. Of a file that was never opened, a reference holds nothing else."""
        if size is not None and size != self._published.get(path):
            raise self.verifier.fault(f"{self.uri}/{path}")


class VerifiedHub(Hub):
    """A repo whose downloaded files are compared too, since a file in the Hub cache can be edited like any other."""

    def __init__(self, repo: Hub) -> None:
        super().__init__(repo.repo, repo.commit, repo.access)
        self.verifier = Verifier(repo, "Delete it from the Hub cache")

    def open(self, path: str, size: int | None = None) -> File:
        file = super().open(path, size)
        return file if file.remote else self.verifier.verified(path, file)


def require_unchanged(sources: Sequence[Source]) -> None:
    """Refuse to go on if any file that was opened so far differs from its repo's."""
    for source in sources:
        if isinstance(source, Copy | VerifiedHub):
            source.verifier.raise_fault()


def open_sources(locations: Sequence[str], repos: Sequence[str], access: Access, *, local: bool) -> list[Source]:
    """The sources of a package. If `repos` are given, each folder in turn is a copy of one."""
    opened = [access.open(location) for location in locations]
    named = [access.open(f"hf://datasets/{repo}") for repo in repos]
    folders = sum(not source.remote for source in opened)
    if named and len(named) != folders:
        raise ValueError(
            f"Give one --repo for each folder, in order: there are {folders} folders and {len(named)} repos"
        )
    sources = []
    for source in opened:
        if isinstance(source, Hub):
            source = source if local else VerifiedHub(source)
        elif named:
            repo = named.pop(0)
            assert isinstance(repo, Hub)
            source = Copy(source, repo)
        sources.append(access.adopt(source))  # so that arrays and previews are read through it too
    return sources
