"""A config's files against the hashes that the Hub lists. LZF has no checksum, so nothing else shows a flipped bit."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

from datasets4d.io import Access, File, Folder, Source
from datasets4d.io.hashes import FileHash
from datasets4d.io.names import NameIndex
from datasets4d.io.source import Place, join
from datasets4d.runtime.errors import DataError, HubError
from datasets4d.runtime.text import abbreviate
from datasets4d.runtime.threads import parallel_map
from datasets4d.sets.catalog import Catalog
from datasets4d.sets.findings import Findings
from datasets4d.sets.package.catalog import PackageCatalog

_SNAPSHOT = re.compile(r".*/datasets--([\w.-]+?)--([\w.-]+)/snapshots/([0-9a-f]{40})(?:/.*)?", re.ASCII)


class WatchedFolder(Folder):
    """Records the files that are opened in it, which tells what a config's rows were made from."""

    def __init__(self, root: str) -> None:
        super().__init__(root)
        self.opened: set[str] = set()

    def open(self, path: str, size: int | None = None) -> File:
        self.opened.add(path)
        return super().open(path, size)


def compare_hashes(catalog: Catalog, places: Iterable[Place], repos: Mapping[str, Source], findings: Findings) -> None:
    """Compare each file with its repo's. `repos` has the repo that the user says a folder is a copy of, by its uri."""
    groups: dict[tuple[str, str | None], dict[str, Place]] = defaultdict(dict)  # by source and repo
    for place in places:
        uri = place.source.uri
        repo = repos[uri].uri if uri in repos else _repo_of(place, catalog)
        groups[uri, repo][place.path] = place
    for (uri, repo), group in groups.items():
        if repo is None:
            findings.notes.append(
                f"{uri}: hashes were not compared. If it is a copy of a Hub repo, name that with --repo ORG/NAME"
            )
            continue
        try:
            listed = _listed_hashes(catalog.access, repo, list(group.values()))
        except HubError as error:
            if uri in repos:
                raise
            findings.notes.append(f"{uri}: hashes were not compared: {error}")  # a check works offline too
            continue
        if not listed and uri in repos:
            findings.faults.append(f"{uri}: it is no copy of {repo}, which lists none of {abbreviate(sorted(group))}")
        elif unlisted := sorted(group.keys() - listed.keys()):
            findings.notes.append(f"{uri}: hashes were not compared where {repo} lists none: {abbreviate(unlisted)}")
        if listed:
            _compare({group[path]: listed[path] for path in listed}, repo, findings)
            findings.notes.append(f"{uri}: {len(listed):,} files were compared with the hashes of {repo}")


def _repo_of(place: Place, catalog: Catalog) -> str | None:
    """The repo that the file is in, that a hub package names for it, or in whose folder of the Hub cache it lies."""
    source = place.source
    if source.remote:
        return source.uri
    if isinstance(catalog, PackageCatalog) and (named := catalog.repo_of(place)):
        return named
    snapshot = _SNAPSHOT.fullmatch(source.uri)
    return f"hf://datasets/{snapshot[1]}/{snapshot[2]}@{snapshot[3]}" if snapshot else None


def _listed_hashes(access: Access, uri: str, places: list[Place]) -> dict[str, FileHash]:
    """The hashes that a repo has for the files of one source, by their paths there.

    A folder may stand for the repo or for one of its top folders, and may have its names in another case.
    """
    repo, source = access.source(uri), places[0].source
    tops = NameIndex(repo, repo.children())
    is_whole = source.remote or any(tops.find(place.path.partition("/")[0]) for place in places)
    paths = {place.path: join("" if is_whole else source.name, place.path) for place in places}
    folders = {path.partition("/")[0] if "/" in path else "" for path in paths.values()}
    hashes: dict[str, FileHash] = {}
    for top in ["", *repo.children()]:
        if top.lower() in map(str.lower, folders):
            hashes |= repo.hashes(top)
    names, listed = NameIndex(repo, hashes), {}
    for own, path in paths.items():
        with suppress(DataError):  # two of the repo's files could be meant
            if name := path if path in hashes else names.find(path):
                listed[own] = hashes[name]
    return listed


def _compare(listed: Mapping[Place, FileHash], repo: str, findings: Findings) -> None:
    def compare(place: Place) -> None:
        source, path, expected = place.source, place.path, listed[place]
        # With a size, the Hub's own file would be opened in place of a damaged download.
        with findings.collecting(), source.open(path, expected.size if source.needs_network(path) else None) as file:
            digest = expected.digest_of(file)
            if digest != expected.digest:
                raise DataError(
                    f"{file.name}: its hash is not the one that {repo} lists ({expected.algorithm} {digest[:12]} for "
                    f"{expected.digest[:12]}). It is damaged or has been changed: delete it and download it again"
                )

    parallel_map(compare, list(listed), remote=any(place.source.needs_network(place.path) for place in listed))
