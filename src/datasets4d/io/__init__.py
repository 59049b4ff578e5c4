"""Bytes: folders and Hub repos behind one interface. The Hub's client is imported only when a repo is opened."""

import re
from pathlib import Path

from datasets4d.io.files import File
from datasets4d.io.folder import Folder, Source
from datasets4d.io.trust import PINNED, REPO, Location, Token
from datasets4d.runtime.errors import DataError

__all__ = ["PINNED", "File", "Folder", "Location", "Source", "Token", "open_source", "source_at"]


def open_source(location: Location, *, revision: str | None = None, token: Token = None) -> Source:
    """A folder, or a Hub dataset repo written `org/name`, `org/name@revision` or with `hf://datasets/` before it."""
    folder = Path(location).expanduser()
    if folder.is_dir():
        if revision is not None:
            raise ValueError(f"{location} is a folder, and only a Hub repo has a revision")
        return Folder(str(folder.resolve()))
    named = isinstance(location, str) and re.fullmatch(rf"(?:hf://datasets/)?({REPO})(?:@(.+))?", location, re.ASCII)
    if folder.exists() or not named:
        raise FileNotFoundError(f"{location}: not a folder, and not a Hub repo of the form org/name")
    from datasets4d.io.hub import pin

    return pin(named[1], revision or named[2] or "main", token)


def source_at(uri: str) -> Source:
    """The source that a reference names. This costs no request."""
    if uri.startswith("/"):
        return Folder(uri)
    if not (pinned := PINNED.fullmatch(uri)):
        raise DataError(f"{uri}: a reference must point to a folder, or to a Hub dataset repo at a commit")
    from datasets4d.io.hub import Hub

    return Hub(pinned[1], pinned[2])
