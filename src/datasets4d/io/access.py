"""What the rows of one load may read, and with which token.

A row names only a folder, or a repo at a commit, and anyone can write such a row. So the right to read local files
and the token are kept here, in memory, and stored data holds at most the id of an `Access`. In any other process that
id means nothing, and the rows are a stranger's.
"""

import hashlib
import os
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from multiprocessing.context import get_spawning_popen
from pathlib import Path
from typing import Any, Self

from datasets4d.io.folder import Folder
from datasets4d.io.source import Source
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.process import no_fork

Location = str | os.PathLike[str]
Root = Location | Mapping[str, Location]
Token = str | bool | None
Settings = tuple[str | None, str | None, bool, dict[str, str] | None]  # what a pickle holds of an `Access`

REPO = r"\w[\w.-]*/\w[\w.-]*"
PINNED = re.compile(rf"hf://datasets/({REPO})@([0-9a-f]{{40}})", re.ASCII)
EVERY_SOURCE = "*"

_granted: dict[str, Access] = {}  # by id; a forked child keeps them


@dataclass(eq=False)
class Access:
    """The token, cache folder and trust of one load. It opens that load's sources."""

    id: str | None  # None for a stranger's rows
    token: Token = field(default=None, repr=False)
    cache_dir: str | None = None  # in place of the Hub client's cache
    local: bool = False  # whether references to any folder of this machine are trusted
    roots: dict[str, str] | None = None  # the folder that stands in for each repo
    _sources: dict[str, Source] = field(default_factory=dict, repr=False)
    _joined: list[str] = field(default_factory=list, repr=False)  # ids
    _variants: dict[tuple[Token, str | None, bool], Access] = field(default_factory=dict, repr=False)

    @classmethod
    def grant(cls, token: Token = None, cache_dir: Location | None = None) -> Access:
        """Access for rows that the user's own call makes or names."""
        return _register(cls(secrets.token_hex(16), token, _folder(cache_dir), local=True))

    @classmethod
    def to_folders(cls, roots: dict[str, str] | None) -> Access:
        """Access for a stranger's rows, which may read the Hub and the user's copies of it in `roots`."""
        if roots is None:
            return STRANGER
        # `datasets` names its cache by the features, so the same folders must give the same id in every run.
        return _register(cls(hashlib.sha256(repr(sorted(roots.items())).encode()).hexdigest()[:32], roots=roots))

    @classmethod
    def find(cls, id: str | None) -> Access:
        """The access that this process has granted under `id`, or else a stranger's."""
        return _granted.get(id or "", STRANGER)

    def with_settings(self, token: Token, cache_dir: Location | None = None) -> Access:
        """The same trust, with those of the settings that are not None."""
        return self._variant(self.token if token is None else token, _folder(cache_dir) or self.cache_dir, self.local)

    def trusted(self) -> Access:
        """The same settings, for references that have been admitted already."""
        return self._variant(self.token, self.cache_dir, local=True)

    def _variant(self, token: Token, cache_dir: str | None, local: bool) -> Access:
        key = (token, cache_dir, local)
        if key == (self.token, self.cache_dir, self.local):
            return self
        if key not in self._variants:
            roots = None if local else self.roots
            self._variants[key] = _register(Access(secrets.token_hex(16), token, cache_dir, local, roots))
        return self._variants[key]

    def join(self, other: Access) -> None:
        """Note that a column with this access has been given rows of the other."""
        if self is not STRANGER and other is not self and other.id not in self._joined:
            self._joined += [id for id in (other.id, *other._joined) if id and id not in self._joined]

    def open(self, location: Location, revision: str | None = None) -> Source:
        """A folder, or a Hub repo written `org/name`, `org/name@revision` or with `hf://datasets/` before it."""
        folder = Path(location).expanduser()
        if folder.is_dir():
            if revision is not None:
                raise ValueError(f"{location} is a folder, and only a Hub repo has a revision")
            return Folder(str(folder.resolve()))
        pattern = rf"(?:hf://datasets/)?({REPO})(?:@(.+))?"
        named = isinstance(location, str) and re.fullmatch(pattern, location, re.ASCII)
        if folder.exists() or not named:
            raise FileNotFoundError(f"{location}: not a folder, and not a Hub repo of the form org/name")
        with no_fork():
            from datasets4d.io.revisions import pin

        commit = pin(named[1], revision or named[2] or "main", self)
        return self.own_source(f"hf://datasets/{named[1]}@{commit}")

    def own_source(self, uri: str) -> Source:
        """The source that a reference of this load names. This costs no request."""
        if uri not in self._sources:
            self._sources[uri] = self._new_source(uri)
        return self._sources[uri]

    def adopt(self, source: Source) -> Source:
        """Read this load's references to the source's folder or repo through it, and return it."""
        self._sources[source.uri] = source
        return source

    def source(self, uri: str) -> Source:
        """The same for any reference.

        A repo that this load never opened is read through a load that it was joined with. Failing that, it is looked
        up among all loads that opened it with a token or a cache folder, since a stored row names none.
        """
        if uri in self._sources:
            return self._sources[uri]
        for_any_repo = (self.token is not None or self.cache_dir) and not self._sources  # it was given for stored rows
        if PINNED.fullmatch(uri):
            others = (
                [] if for_any_repo else [other for other in list(_granted.values()) if other.token or other.cache_dir]
            )
            for other in [*map(Access.find, self._joined), *reversed(others)]:
                if uri in other._sources:
                    return other._sources[uri]
        return self._new_source(uri)

    def _new_source(self, uri: str) -> Source:
        if uri.startswith("/"):
            return Folder(uri)
        if not (pinned := PINNED.fullmatch(uri)):
            raise DataError(f"{uri}: a reference must point to a folder, or to a Hub dataset repo at a commit")
        with no_fork():
            from datasets4d.io.hub import Hub

        return Hub(pinned[1], pinned[2], self)

    def __reduce__(self) -> tuple[Any, ...]:
        """Tokens travel down the pipe that starts a worker, and into no other pickle."""
        if not get_spawning_popen():
            return _restore, (self._settings(),)
        loads = [(own._settings(), own.token, list(own._sources), own._joined) for own in list(_granted.values())]
        return _restore_all, (loads, self._settings())

    def _settings(self) -> Settings:
        return self.id, self.cache_dir, self.local, self.roots

    def __deepcopy__(self, memo: object) -> Self:
        return self


STRANGER = Access(None)


def _folder(location: Location | None) -> str | None:
    return None if location is None else str(Path(location).expanduser().resolve())


def _register(access: Access) -> Access:
    return _granted.setdefault(access.id, access) if access.id else STRANGER


def _restore(settings: Settings) -> Access:
    id, cache_dir, local, roots = settings
    return _register(Access(id, None, cache_dir, local, roots))


def _restore_all(loads: list[tuple[Settings, Token, list[str], list[str]]], settings: Settings) -> Access:
    for own_settings, token, uris, joined in loads:
        access = _restore(own_settings)
        access.token, access._joined = token, joined
        for uri in uris:
            access.own_source(uri)
    return _restore(settings)


def roots_of(root: Root | None) -> dict[str, str] | None:
    """The user's `root` as absolute folders, by the repo or folder that each stands in for."""
    if root is None:
        return None
    given = {EVERY_SOURCE: root} if isinstance(root, str | os.PathLike) else root
    folders = {os.fspath(source): Path(folder).expanduser().resolve() for source, folder in given.items()}
    for folder in folders.values():
        if not folder.is_dir():
            raise FileNotFoundError(f"{folder}: root must be a folder, and there is none")
    return {_source_name(source): str(folder) for source, folder in folders.items()}


def _source_name(source: str) -> str:
    """A repo as it is, and a folder as a reference writes it."""
    is_folder = source != EVERY_SOURCE and not re.fullmatch(REPO, source, re.ASCII)
    return str(Path(source).expanduser().resolve()) if is_folder else source


def admit(source: str | None, path: str | None, roots: Mapping[str, str] | None, *, local: bool) -> str:
    """Where a stored reference may be read from: the user's own copy, the Hub or, if `local`, any folder."""
    source, roots = source or "", roots or {}
    pinned = PINNED.fullmatch(source)
    if root := roots.get(pinned[1] if pinned else source) or roots.get(EVERY_SOURCE):
        return root
    if pinned or source in roots.values() or (local and source.startswith("/")):
        return source
    raise DataError(
        f"{source}/{path}: this reference does not point to a Hub dataset repo at a commit, so it is refused. "
        "To read your own copy of the files, name its folder with root="
    )
