"""Finding worlds under `--data`."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath

from datasets4d.runtime.errors import DataError

HUB_REPO = "4DCodeBench/Dataset-Synthetic"

Fetch = Callable[[], Path]


def find_worlds(data: str) -> dict[str, Fetch]:
    """Each case's name, in order, and a call that gives its world on this machine."""
    worlds = _in_folder(Path(data).expanduser()) if Path(data).expanduser().is_dir() else _on_hub(data)
    # A name becomes a folder under --out. Hidden ones, `..` among them, are no cases.
    worlds = {name: worlds[name] for name in sorted(worlds) if name and not name.startswith(".")}
    if not worlds:
        raise DataError(f"{data}: holds neither synthetic/<case>/world/ nor worlds/<case>.h5")
    return worlds


def _in_folder(data: Path) -> dict[str, Fetch]:
    packed = {path.stem: path for path in data.glob("worlds/*.h5")}
    unpacked = {case.name: case / "world" for case in data.glob("synthetic/*") if os.path.lexists(case / "world")}
    return {name: partial(Path, path) for name, path in (packed | unpacked).items()}


def _on_hub(repo: str) -> dict[str, Fetch]:
    # `data/sythetic` has the form of a repo, but beside a folder `data` it is a mistyped path.
    if Path(repo).parent.is_dir() and not repo.startswith(HUB_REPO):
        raise DataError(
            f"{repo}: is not a folder. Give --data a folder with synthetic/<case>/world/ or worlds/<case>.h5, "
            f"or the Hub repo {HUB_REPO}"
        )
    from datasets4d.io import Access

    source = Access.grant().open(repo)
    paths = [PurePosixPath(path) for path in source.list("worlds")]
    return {
        path.stem: partial(source.download, str(path))
        for path in paths
        if path.suffix == ".h5" and str(path.parent) == "worlds"
    }
