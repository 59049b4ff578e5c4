"""A Hub dataset repo, pinned to one commit."""

import os
import stat
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import quote

from huggingface_hub import constants, hf_hub_url

from datasets4d.io import disk_cache, http, hub_cache
from datasets4d.io.access import Access
from datasets4d.io.files import File, LocalFile
from datasets4d.io.folder import Folder
from datasets4d.io.hashes import FileHash
from datasets4d.io.hub_file import HubFile
from datasets4d.io.names import has_junk
from datasets4d.io.source import Progress, Source, join
from datasets4d.runtime.errors import Refused, Unreachable
from datasets4d.runtime.log import log


class Hub(Source):
    """A commit never changes, so its listings are cached on disk. A file in the Hub cache is read from there."""

    remote = True

    def __init__(self, repo: str, commit: str, access: Access) -> None:
        self.repo, self.commit, self.access = repo, commit, access
        self.uri, self.name = f"hf://datasets/{repo}@{commit}", repo.partition("/")[2]
        self._unreachable: Unreachable | None = None  # set once listings have to come from the downloaded files

    def __reduce__(self) -> tuple[Any, ...]:
        return Access.own_source, (self.access, self.uri)

    def children(self, folder: str = "") -> dict[str, int]:
        return {path.rpartition("/")[2]: size for path, size in self._tree(folder, recursive=False).items()}

    def list(self, folder: str = "") -> dict[str, int]:
        return self._tree(folder, recursive=True)

    def glob(self, pattern: str) -> dict[str, int]:
        pattern = pattern.lower()
        parts = pattern.split("/")
        if "*" in parts[0] or len(parts) == 1:
            files = self._tree("", recursive=len(parts) > 1)
        else:
            tops = [top for top in self.children() if top.lower() == parts[0]]
            files = {path: size for top in tops for path, size in self.list(top).items()}
        return {
            path: size
            for path, size in files.items()
            if path.count("/") == len(parts) - 1 and fnmatchcase(path.lower(), pattern)
        }

    def _tree(self, folder: str, *, recursive: bool) -> dict[str, int]:
        """Sizes by path. Without `recursive`, folders are there too."""
        try:
            return disk_cache.cached(f"{self.uri}/{folder} sizes {recursive}", lambda: self._sizes(folder, recursive))
        except Unreachable as error:
            snapshots = [Folder(path) for path in self._snapshots() if Path(path).is_dir()]
            if not snapshots:
                raise
            if self._unreachable is None:
                log.warning("%s: the Hub cannot list it now, so only its downloaded files are seen.", self.uri)
            self._unreachable = error
        found: dict[str, int] = {}
        for snapshot in snapshots:
            if recursive:
                found |= snapshot.list(folder)
            else:
                found |= {join(folder, name): size for name, size in snapshot.children(folder).items()}
        return found

    def _sizes(self, folder: str, recursive: bool) -> dict[str, int]:
        return {
            entry["path"]: entry.get("size", 0)
            for entry in self._ask_tree(folder, recursive)
            if (entry["type"] == "file" or not recursive) and not has_junk(entry["path"])
        }

    def hashes(self, top: str) -> dict[str, FileHash]:
        def ask() -> dict[str, FileHash]:
            files = (entry for entry in self._ask_tree(top, recursive=bool(top)) if entry["type"] == "file")
            return {entry["path"]: listed for entry in files if (listed := FileHash.from_listing(entry))}

        def from_json(stored: dict[str, Any]) -> dict[str, FileHash]:
            return {path: FileHash(*fields) for path, fields in stored.items()}

        return disk_cache.cached(f"{self.uri}/{top} hashes", ask, from_json)

    def _ask_tree(self, folder: str, recursive: bool) -> Sequence[dict[str, Any]]:
        if self._unreachable:
            raise self._unreachable
        place = f"/{quote(folder, safe='')}" if folder else ""
        path = f"{self.repo}/tree/{self.commit}{place}?recursive={str(recursive).lower()}"
        try:
            return [entry for page in http.api_pages(self.uri, path, self.access.token, list) for entry in page]
        except Refused as refusal:
            if refusal.code == "EntryNotFound":
                return []
            raise

    def _snapshots(self) -> tuple[str, ...]:
        return tuple(f"{folder}/snapshots/{self.commit}" for folder in hub_cache.repo_folders(self.repo, self.access))

    def _downloaded(self, path: str, size: int | None = None) -> str | None:
        """The file's place in the Hub cache, if it is there and has this size."""
        for snapshot in self._snapshots():
            try:
                status = os.stat(f"{snapshot}/{path}")  # noqa: PTH116  (a Path costs more than the call, on every read)
            except OSError:
                continue
            if stat.S_ISREG(status.st_mode) and size in (None, status.st_size):
                return f"{snapshot}/{path}"
        return None

    def needs_network(self, path: str) -> bool:
        return self._downloaded(path) is None

    def open(self, path: str, size: int | None = None) -> File:
        if downloaded := self._downloaded(path, size):
            return LocalFile(downloaded)
        return self.open_remote(path, size)

    def open_remote(self, path: str, size: int | None = None) -> File:
        """Open the Hub's own file, whatever has been downloaded."""
        url = hf_hub_url(self.repo, path, repo_type="dataset", revision=self.commit, endpoint=constants.ENDPOINT)
        return HubFile(f"{self.uri}/{path}", url, self.access, size)

    def download(self, path: str, size: int | None = None, progress: Progress | None = None) -> Path:
        if downloaded := self._downloaded(path, size):
            return Path(downloaded)
        damaged = not self.needs_network(path)
        return hub_cache.download(self.repo, self.commit, path, self.access, progress, again=damaged)
