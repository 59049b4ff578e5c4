"""Temporary files for the arrays that a user makes.

A file goes when its array does. Once a table or a pickle refers to it, it stays until the program ends. Worker
processes write into their parent's folder, so that their results outlive them.
"""

import atexit
import hashlib
import multiprocessing
import os
import shutil
import sys
import uuid
import weakref
from pathlib import Path
from typing import Any

from datasets4d.io.temporary import temporary_folder

FOLDER_NAME = "datasets4d-arrays"  # of each folder that holds such arrays, here and in a saved dataset


def _libraries() -> list[Any]:
    """`datasets` starts its workers with `multiprocess`, a copy of the standard module."""
    return [library for library in (multiprocessing, sys.modules.get("multiprocess")) if library]


def _run_folder(library: Any) -> Path:
    """A program and all of its workers share one random key, however they were started."""
    run = hashlib.sha256(library.current_process().authkey).hexdigest()[:24]
    return Path(temporary_folder(), f"datasets4d-{run}").absolute()


def holds_user_arrays(source: str) -> bool:
    """Whether a source is a folder of the files that `datasets4d.array` writes."""
    return source.endswith(f"/{FOLDER_NAME}")


def is_own(folder: str) -> bool:
    """Whether this program writes its arrays into the folder."""
    return holds_user_arrays(folder) and Path(folder).parent in map(_run_folder, _libraries())


class ScratchFile:
    """A file that is removed with this object unless it is kept."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._remove = weakref.finalize(self, _remove_file, path, os.getpid())

    @classmethod
    def new(cls, suffix: str) -> ScratchFile:
        """A name in this program's folder."""
        started_by = next((library for library in _libraries() if library.parent_process()), multiprocessing)
        run = _run_folder(started_by)
        run.mkdir(mode=0o700, exist_ok=True)
        (run / FOLDER_NAME).mkdir(exist_ok=True)
        return cls(run / FOLDER_NAME / f"{uuid.uuid4().hex}{suffix}")

    def link(self) -> Path:
        """A second name of the file, for another process to own."""
        other = self.path.with_stem(uuid.uuid4().hex)
        other.hardlink_to(self.path)
        return other

    def keep(self) -> None:
        """Leave the file until the program ends."""
        self._remove.detach()


def _remove_file(path: Path, owner: int) -> None:
    if os.getpid() == owner:
        path.unlink(missing_ok=True)


def _remove_run_folders(owner: int) -> None:
    if os.getpid() == owner and not any(library.parent_process() for library in _libraries()):
        for library in _libraries():
            shutil.rmtree(_run_folder(library), ignore_errors=True)


atexit.register(_remove_run_folders, os.getpid())
