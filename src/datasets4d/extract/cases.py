"""Finding worlds under `--data`."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from datasets4d.extract import HUB_REPO
from datasets4d.io import Access, Folder, Source
from datasets4d.io.names import differ_only_in_case, without_suffix
from datasets4d.runtime.errors import DataError

Fetch = Callable[[], Path]


def find_worlds(data: str) -> dict[str, Fetch]:
    """Each case's name, in order, and a call that gives its world on this machine."""
    source = _open(data)
    worlds = _by_case(source, "worlds/*.h5", ".h5")
    if not source.remote:
        worlds |= _by_case(source, "synthetic/*/world")
    if not worlds:
        raise DataError(f"{data}: holds neither synthetic/<case>/world/ nor worlds/<case>.h5")
    return {name: partial(_fetch, source, worlds[name]) for name in sorted(worlds)}


def _open(data: str) -> Source:
    if (folder := Path(data).expanduser()).is_dir():
        return Folder(str(folder))
    # `data/sythetic` has the form of a repo, but beside a folder `data` it is a mistyped path.
    if Path(data).parent.is_dir() and not data.startswith(HUB_REPO):
        raise DataError(
            f"{data}: is not a folder. Give --data a folder with synthetic/<case>/world/ or worlds/<case>.h5, "
            f"or the Hub repo {HUB_REPO}"
        )
    return Access.grant().open(data)


def _by_case(source: Source, pattern: str, suffix: str | None = None) -> dict[str, list[str]]:
    """The paths that match, by the case that their second part names."""
    paths = defaultdict(list)
    for path in source.glob(pattern):
        name = path.split("/")[1]
        paths[without_suffix(name, suffix) if suffix else name].append(path)
    # A name becomes a folder under --out. Hidden ones, `..` among them, are no cases.
    return {name: found for name, found in paths.items() if name and not name.startswith(".")}


def _fetch(source: Source, paths: list[str]) -> Path:
    if len(paths) > 1:
        raise differ_only_in_case(source, paths)
    return source.download(paths[0])
