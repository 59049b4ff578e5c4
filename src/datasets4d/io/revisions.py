"""From a branch or tag of a Hub repo to one commit."""

import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from huggingface_hub import constants

from datasets4d.io import disk_cache, http
from datasets4d.io.access import Access
from datasets4d.io.hub_cache import repo_folders
from datasets4d.runtime.errors import Unreachable
from datasets4d.runtime.log import log

_COMMIT = re.compile("[0-9a-f]{40}")


def pin(repo: str, revision: str, access: Access) -> str:
    """The commit that `revision` names now or, if the Hub does not answer, the one that this machine has."""
    if _COMMIT.fullmatch(revision):
        return revision
    # `torchrun` gives each launch a folder of its own. Its ranks on one machine ask once, and so agree on the commit.
    launch = Path(os.environ.get("TORCHELASTIC_ERROR_FILE", "")).parent.parent
    if launch.name.startswith("attempt"):
        return disk_cache.cached(f"{repo}@{revision} {launch}", lambda: _ask(repo, revision, access))
    return _ask(repo, revision, access)


def _ask(repo: str, revision: str, access: Access) -> str:
    name = f"{repo}@{revision}"
    fallback = _cached_commit(repo, revision, access)
    path = f"{repo}/revision/{quote(revision, safe='')}?expand=sha"
    try:
        # An outage should not hold up a load that the cache can serve.
        commit = next(http.api_pages(name, path, access.token, dict, patient=fallback is None)).get("sha")
        if not _COMMIT.fullmatch(str(commit)):
            raise Unreachable(f"{name}: the answer of {http.host_of(constants.ENDPOINT)} names no commit")
    except Unreachable as error:
        if fallback is None:
            raise
        if not constants.is_offline_mode():
            log.warning("%s. Using the cached commit %s.", error, fallback)
        return fallback
    disk_cache.write(name, str(commit).encode())
    return str(commit)


def _cached_commit(repo: str, revision: str, access: Access) -> str | None:
    """The commit that `revision` named when we or the Hub's client last asked. One with downloaded files wins."""
    folders = [Path(folder) for folder in repo_folders(repo, access)]
    snapshots = sorted((path for folder in folders for path in folder.glob("snapshots/*")), key=os.path.getmtime)
    downloaded = [path.name for path in reversed(snapshots) if any(path.glob("*/*"))]  # more than a README

    name = f"{repo}@{revision}"
    records = []  # when each was written, and its commit
    with suppress(OSError):
        records.append((disk_cache.path_of(name).stat().st_mtime, disk_cache.read(name) or b""))
    for folder in folders:
        with suppress(OSError):
            ref = folder / "refs" / revision
            records.append((ref.stat().st_mtime, ref.read_bytes().strip()))
    named = [commit.decode(errors="replace") for _, commit in sorted(records, reverse=True)]
    unnamed = downloaded if revision == "main" else []  # a download by commit leaves no ref
    best_first = [commit for commit in named if commit in downloaded] + unnamed + named
    return next(filter(_COMMIT.fullmatch, best_first), None)
