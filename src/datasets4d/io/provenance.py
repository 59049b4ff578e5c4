"""Whether a file on this machine was downloaded from the Hub. Its rows are then a stranger's, as they are there."""

import re
from contextlib import suppress
from pathlib import Path

_IN_A_CACHE = re.compile(r"/(?:datasets|models|spaces)--[^/]+/(?:snapshots/[0-9a-f]{40}|blobs)/")
_REMOTE = re.compile(r"^\s*url\s*=\s*(\S+)", re.MULTILINE)
_DATASET_REPO = re.compile(r"[/@](?:huggingface\.co|hf\.co)[/:]datasets/")


def came_from_hub(file: Path) -> bool:
    """Whether the file is in a Hub cache, in a `local_dir` of the Hub's client, or in a clone of a dataset repo."""
    placed = file.parent.resolve() / file.name  # in a snapshot, the file itself is a link to a blob
    return any(_in_a_cache(path) or _in_a_download(path) for path in {placed, placed.resolve()})


def _in_a_cache(file: Path) -> bool:
    return _IN_A_CACHE.search(file.as_posix()) is not None


def _in_a_download(file: Path) -> bool:
    for folder in file.parents:
        record = folder / f".cache/huggingface/download/{file.relative_to(folder)}.metadata"
        with suppress(OSError):  # a folder further up may be closed to this user
            if record.is_file() or _is_clone(folder):
                return True
    return False


def _is_clone(folder: Path) -> bool:
    config = folder / ".git/config"
    remotes = _REMOTE.findall(config.read_text("utf-8", "replace")) if config.is_file() else []
    return any(map(_DATASET_REPO.search, remotes))
