"""The files of one set: what a path in its manifest means, and what lies there."""

import glob
import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence

from datasets4d.io import File, Source
from datasets4d.io.source import inside, join
from datasets4d.runtime.errors import DataError

NAME_BYTES = 255
MOST_LISTINGS = 4  # with more top folders than this, one listing of the whole set takes fewer requests


class SetFiles:
    """Paths are relative to the source. A folder is seen as it is now, and a Hub commit is listed once."""

    def __init__(self, source: Source, folder: str, config: str) -> None:
        self.source, self.folder = source, folder
        self.top = source.children(folder)
        self._set_name = re.compile(f"(?:^|/){config}_eval/", re.IGNORECASE)
        self.opened: set[str] = set()
        self._roots: list[str] = []
        self._listed: dict[str, list[tuple[str, int]]] = {}

    def add_root(self, root: str) -> None:
        """Take note of a folder that the manifest says its paths are in."""
        self._roots.append(root.replace("\\", "/").rstrip("/"))

    def resolve(self, where: str, path: str) -> str:
        """A path of the manifest. It may start at the set, above it, or at the root of the machine that wrote it."""
        path = path.replace("\\", "/")
        first = path.partition("/")[0]
        if first in self.top:
            return inside(where, join(self.folder, path))
        if "://" not in path and first != ".." and (found := self._set_name.search(path)):
            return self.resolve(where, path[found.end() :] or ".")
        for root in self._roots:
            if root.startswith("/") and path.startswith(f"{root}/"):
                return self.resolve(where, path.removeprefix(f"{root}/"))
            if root.partition("/")[0] in self.top and first:
                return inside(where, join(self.folder, root, path))
        if not first or ":" in path:
            inside(where, path)
        return inside(where, join(self.folder, path))

    def within(self, where: str, folder: str, path: str) -> str:
        """A path that starts at a folder of the source."""
        if path.startswith(("/", "\\")) or ":" in path:
            inside(where, path)
        return inside(where, join(folder, path))

    def has_top_of(self, path: str) -> bool:
        """Whether a resolved path starts at something that the set holds. It costs no listing."""
        return path.removeprefix(f"{self.folder}/").partition("/")[0] in self.top

    def locate(self, where: str, path: str, folders: Sequence[str]) -> tuple[str, dict[str, int]]:
        """A path that may also start at one of `folders`, and the files that it is or holds. There may be none."""
        is_relative = not path.startswith(("/", "\\")) and ":" not in path
        places = [inside(where, join(folder, path)) for folder in folders if is_relative]
        for place in [*places, self.resolve(where, path)]:
            if files := self.at(place):
                return place, files
        return place, {}

    def open(self, path: str, size: int) -> File:
        """A file that a row is made from."""
        self.opened.add(path)
        return self.source.open(path, size)

    def prepare(self, paths: Iterable[str]) -> None:
        """List, in few requests, the parts of a Hub repo that these paths are in."""
        paths = set(paths)
        tops = {self._top_of(path) for path in paths}
        if len(paths) <= 2:
            tops = {posixpath.dirname(path) if is_file(path) else path for path in paths}
        elif len(tops) > MOST_LISTINGS:
            tops = {self.folder if all(top.startswith(self.folder) for top in tops) else ""}
        for top in sorted(tops):
            self._listing(top)

    def _top_of(self, path: str) -> str:
        return "/".join(path.split("/")[: 1 + bool(self.folder)])

    def _listing(self, folder: str) -> list[tuple[str, int]]:
        if folder not in self._listed:
            self._listed[folder] = sorted(self.source.list(folder).items())
        return self._listed[folder]

    def _remote(self, prefix: str) -> dict[str, int]:
        """The files of a Hub repo whose paths start so."""
        covering = (folder for folder in list(self._listed) if not folder or prefix.startswith(f"{folder}/"))
        folder = next(covering, None)
        if folder is None and posixpath.dirname(prefix) == self.folder and not prefix.endswith("/"):
            files = ((join(self.folder, name), size) for name, size in self.top.items() if size)
            return {path: size for path, size in files if path.startswith(prefix)}
        listing = self._listing(self._top_of(prefix).rstrip("/") if folder is None else folder)
        return dict(listing[bisect_left(listing, (prefix,)) : bisect_left(listing, (f"{prefix}\U0010ffff",))])

    def under(self, folder: str) -> dict[str, int]:
        """The size of every file at any depth under a folder."""
        return self._remote(f"{folder}/" if folder else "") if self.source.remote else self.source.list(folder)

    def at(self, path: str) -> dict[str, int]:
        """The file at a path, or else those under it."""
        if max(map(len, path.encode(errors="replace").split(b"/"))) > NAME_BYTES or len(path) > 4 * NAME_BYTES:
            return {}  # it is prose
        if self.source.remote:
            size = self._remote(path).get(path)
            return self.under(path) if size is None else {path: size}
        try:
            with self.source.open(path) as file:
                return {path: file.size}
        except DataError:
            return self.under(path)

    def namesakes(self, path: str) -> dict[str, int]:
        """A file, and those beside it that differ from it only after a dot."""
        stem = posixpath.splitext(path)[0]
        return self._remote(f"{stem}.") if self.source.remote else self.source.glob(f"{glob.escape(stem)}.*")


def is_file(path: str) -> bool:
    """Whether a path ends as the files of a set do. Scenes have dots in their names too."""
    return path.lower().endswith((".mp4", ".json", ".txt", ".npz", ".npy", ".zip", ".png"))
