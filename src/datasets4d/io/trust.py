"""Where a reference may point, and the tokens that go with repos."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from datasets4d.runtime.errors import DataError

Location = str | os.PathLike[str]
Root = Location | Mapping[str, Location]
Token = str | bool | None

REPO = r"\w[\w.-]*/\w[\w.-]*"
PINNED = re.compile(rf"hf://datasets/({REPO})@([0-9a-f]{{40}})", re.ASCII)
EVERY_REPO = "*"

# Rows name only a repo and a commit. The token that opened it stays here, in memory.
tokens: dict[str, Token] = {}


def trusted(source: str | None, path: str | None, roots: Mapping[str, str] | None, *, local: bool) -> str:
    """Where a stranger's reference may be read from: the user's own copy, or the Hub."""
    pinned, roots = PINNED.fullmatch(source or ""), roots or {}
    if root := roots.get(pinned[1] if pinned else EVERY_REPO) or roots.get(EVERY_REPO):
        return root
    if source and (pinned or source in roots.values() or (local and source.startswith("/"))):
        return source
    raise DataError(
        f"{source}/{path}: this reference does not point to a Hub dataset repo at a commit, so it is refused. "
        "To read your own copy of the files, name its folder with root="
    )


def roots_of(root: Root | None) -> dict[str, str] | None:
    """The user's `root` as absolute folders by repo."""
    if root is None:
        return None
    given = {EVERY_REPO: root} if isinstance(root, str | os.PathLike) else root
    folders = {repo: Path(folder).expanduser().resolve() for repo, folder in given.items()}
    for folder in folders.values():
        if not folder.is_dir():
            raise FileNotFoundError(f"{folder}: root must be a folder, and there is none")
    return {repo: str(folder) for repo, folder in folders.items()}
