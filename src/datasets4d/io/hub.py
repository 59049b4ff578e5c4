"""A Hub dataset repo, pinned to one commit."""

import os
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from multiprocessing.context import get_spawning_popen
from pathlib import Path
from typing import Any
from urllib.parse import quote, urljoin

from huggingface_hub import constants, hf_hub_download, hf_hub_url
from tqdm import tqdm

from datasets4d.io import disk_cache, http
from datasets4d.io.files import File, LocalFile
from datasets4d.io.folder import Source
from datasets4d.io.hub_file import HubFile
from datasets4d.io.trust import Token, tokens
from datasets4d.runtime.errors import HubError, Refused, Unreachable


class Hub(Source):
    """A commit never changes, so all that is learned of it is kept. A file in the Hub cache is read from there."""

    remote = True

    def __init__(self, repo: str, commit: str, token: Token = None) -> None:
        self.repo, self.commit = repo, commit
        self.uri, self.name = f"hf://datasets/{repo}@{commit}", repo.partition("/")[2]
        if token is not None:
            tokens[self.uri] = token

    def __reduce__(self) -> tuple[Any, ...]:
        """The token travels down the pipe that starts a worker, and into no other pickle."""
        return Hub, (self.repo, self.commit, tokens.get(self.uri) if get_spawning_popen() else None)

    def _tree(self, folder: str, *, recursive: bool) -> dict[str, int]:
        """Sizes by path. Without `recursive`, folders are there too."""

        def learn() -> dict[str, int]:
            place = f"/{quote(folder, safe='')}" if folder else ""
            path = f"{self.repo}/tree/{self.commit}{place}?recursive={str(recursive).lower()}"
            try:
                return {
                    entry["path"]: entry.get("size", 0)
                    for page in _pages(self.uri, path, tokens.get(self.uri))
                    for entry in page
                    if (entry["type"] == "file" or not recursive) and "/." not in f"/{entry['path']}"
                }
            except Refused as refusal:
                if refusal.code == "EntryNotFound":
                    return {}
                raise

        return disk_cache.cached(f"{self.uri}/{folder} tree {recursive}", learn)

    def children(self, folder: str = "") -> set[str]:
        return {path.rpartition("/")[2] for path in self._tree(folder, recursive=False)}

    def list(self, folder: str = "") -> dict[str, int]:
        return self._tree(folder, recursive=True)

    def glob(self, pattern: str) -> dict[str, int]:
        parts = pattern.split("/")
        if "*" in parts[0] or len(parts) == 1:
            files = self._tree("", recursive=len(parts) > 1)
        else:
            files = self.list(parts[0]) if parts[0] in self.children() else {}
        return {
            path: size
            for path, size in files.items()
            if path.count("/") == len(parts) - 1 and fnmatchcase(path, pattern)
        }

    def _cached(self, path: str) -> str:
        return f"{constants.HF_HUB_CACHE}/datasets--{self.repo.replace('/', '--')}/snapshots/{self.commit}/{path}"

    def needs_network(self, path: str) -> bool:
        return not _whole(Path(self._cached(path)), None)

    def open(self, path: str, size: int | None = None) -> File:
        cached = Path(self._cached(path))
        if _whole(cached, size):
            return LocalFile(str(cached))
        url = hf_hub_url(self.repo, path, repo_type="dataset", revision=self.commit, endpoint=constants.ENDPOINT)
        return HubFile(f"{self.uri}/{path}", url, tokens.get(self.uri), size)

    def download(self, path: str, size: int | None = None, progress: Callable[[int], object] | None = None) -> Path:
        cached = Path(self._cached(path))
        if _whole(cached, size):
            return cached

        class Relay(tqdm):
            """Callers show one bar for all their files."""

            def __init__(self, *args: Any, **options: Any) -> None:
                super().__init__(disable=True)

            def update(self, n: Any = 1) -> None:
                if progress:
                    progress(n)

        return Path(
            hf_hub_download(
                self.repo, path, repo_type="dataset", revision=self.commit, token=tokens.get(self.uri),
                endpoint=constants.ENDPOINT, force_download=cached.exists(), tqdm_class=Relay,
            )
        )  # fmt: skip


def _whole(cached: Path, size: int | None) -> bool:
    try:
        return cached.is_file() and size in (None, cached.stat().st_size)
    except OSError:
        return False


def _pages(name: str, path: str, token: Token) -> Iterator[Any]:
    """Each page of an API answer."""

    def consume(response: Any) -> tuple[Any, str | None]:
        response.read()
        if response.status_code >= 300:  # a repo that was renamed
            return None, response.headers.get("Location")
        try:
            return response.json(), response.links.get("next", {}).get("url")
        except ValueError:
            raise http.Retry("the answer is not JSON") from None

    url, seen = f"{constants.ENDPOINT}/api/datasets/{path}", set()
    while url not in seen:
        seen.add(url)
        page, following = http.get(name, url, token, consume)
        if page is not None:
            yield page
        if not following:
            return
        url = urljoin(url, following)
    raise HubError(f"{name}: the Hub's answers lead in a circle")


def pin(repo: str, revision: str, token: Token) -> Hub:
    """The repo at the commit that `revision` names now or, with no network, named the last time."""
    if re.fullmatch("[0-9a-f]{40}", revision):
        return Hub(repo, revision, token)
    name = f"{repo}@{revision}"

    def ask() -> str:
        try:
            commit = next(_pages(name, f"{repo}/revision/{quote(revision, safe='')}?expand=sha", token))["sha"]
        except Unreachable:
            if (last := disk_cache.read(name)) is None:
                raise
            if not constants.is_offline_mode():
                http.log.warning("%s: the Hub cannot be reached; using the last known commit, %s", name, last.decode())
            return last.decode()
        disk_cache.write(name, commit.encode())
        return commit

    # `torchrun` gives each launch a folder of its own. Its ranks on one machine ask once, and so agree on the commit.
    launch = Path(os.environ.get("TORCHELASTIC_ERROR_FILE", "")).parent.parent
    return Hub(repo, disk_cache.cached(f"{name} {launch}", ask) if launch.name.startswith("attempt") else ask(), token)
