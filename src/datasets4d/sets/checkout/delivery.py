"""Putting files and folders into a checkout. Each appears whole, and replaces another only on request."""

import filecmp
import json
import shutil
from abc import ABC, abstractmethod
from pathlib import Path

from datasets4d.io.atomic import replacing
from datasets4d.io.copying import Original, is_taken
from datasets4d.io.source import Progress
from datasets4d.runtime.errors import DataError
from datasets4d.sets.checkout import Packed, Tree


class Delivery(ABC):
    """One path of the checkout. Making one looks at what is there already, and writes nothing."""

    bytes_left: int  # to read from the source

    @abstractmethod
    def run(self, progress: Progress) -> list[Path]:
        """Complete it. Returns the user's files that differ from the source's and were kept."""


def plan(content: Original | Tree | Packed, target: Path, *, overwrite: bool) -> Delivery:
    """What has to be done for `target` to hold the content."""
    if isinstance(content, Original):
        return _FileDelivery(content, target, overwrite)
    if isinstance(content, Tree):
        return _TreeDelivery(content, target, overwrite)
    return _PackedDelivery(content, target, overwrite)


def originals(content: Original | Tree | Packed) -> list[Original]:
    """The source's files that it is made from."""
    if isinstance(content, Tree):
        return list(content.files.values())
    return [content.file if isinstance(content, Packed) else content]


class _FileDelivery(Delivery):
    def __init__(self, original: Original, target: Path, overwrite: bool) -> None:
        self._original, self._target, self._overwrite = original, target, overwrite
        try:
            self._is_there = original.is_at(target)
        except DataError:  # the user's file is a Git LFS pointer, or `run` will meet the source's fault again
            self._is_there = False
        self.bytes_left = 0 if self._is_there or self._must_keep() else original.bytes_left(target)

    def _must_keep(self) -> bool:
        return is_taken(self._target) and not self._overwrite

    def run(self, progress: Progress) -> list[Path]:
        if self._is_there:
            return []
        if not self._must_keep():
            whole = self._original.fetch(self._target, progress)
            if not self._must_keep():  # the user may have put a file there meanwhile
                whole.replace(self._target)
                return []
        return [self._target]


def _staging(target: Path) -> Path:
    return target.with_name(f".{target.name}.partial")


class _TreeDelivery(Delivery):
    """A new folder is filled under a hidden name. One that exists is completed in place."""

    def __init__(self, tree: Tree, target: Path, overwrite: bool) -> None:
        self._tree, self._target = tree, target
        self._is_new = not is_taken(target)
        self._folder = _staging(target) if self._is_new else target
        self._files = [
            _FileDelivery(original, self._folder / path, overwrite or self._is_new)
            for path, original in tree.files.items()
        ]
        self.bytes_left = sum(file.bytes_left for file in self._files)

    def run(self, progress: Progress) -> list[Path]:
        kept = [path for file in self._files for path in file.run(progress)]
        for name in self._tree.folders:
            (self._folder / name).mkdir(parents=True, exist_ok=True)
        if self._is_new:
            for stale in _files_in(self._folder) - self._tree.files.keys():  # from another source's unfinished run
                (self._folder / stale).unlink()
            self._folder.rename(self._target)
        return kept


class _PackedDelivery(Delivery):
    """The packed file is not kept. A hidden record beside the folder spares the next run from fetching it again."""

    def __init__(self, packed: Packed, target: Path, overwrite: bool) -> None:
        self._packed, self._target, self._overwrite = packed, target, overwrite
        self._record = target.with_name(f".{target.name}.json")
        self._is_there = self._is_as_recorded()
        self.bytes_left = 0 if self._is_there else packed.file.bytes_left(target)

    def _describe(self, paths: list[str]) -> dict[str, object]:
        statuses = {path: (self._target / path).stat() for path in paths}
        files = {path: [status.st_size, status.st_mtime_ns] for path, status in statuses.items()}
        return {"version": self._packed.file.version(), "files": files}

    def _is_as_recorded(self) -> bool:
        try:
            recorded = json.loads(self._record.read_bytes())
            return recorded == self._describe(list(recorded["files"]))
        except FileNotFoundError, NotADirectoryError, ValueError, TypeError, KeyError:
            return False

    def run(self, progress: Progress) -> list[Path]:
        kept = [] if self._is_there else self._unpack(progress)
        for name in self._packed.folders:
            (self._target / name).mkdir(exist_ok=True)
        return kept

    def _unpack(self, progress: Progress) -> list[Path]:
        file, staging = self._packed.file.fetch(self._target, progress), _staging(self._target)
        shutil.rmtree(staging, ignore_errors=True)
        try:
            self._packed.unpack(file, staging)
        except DataError as error:
            shutil.rmtree(staging, ignore_errors=True)
            file.unlink()
            source, path, _ = self._packed.file.place
            raise DataError(str(error).replace(str(file), f"{source}/{path}")) from None
        paths = sorted(_files_in(staging))
        if is_taken(self._target):
            kept = [self._target / path for path in paths if not self._move(staging / path, self._target / path)]
            shutil.rmtree(staging)
        else:
            kept = []
            staging.rename(self._target)
        if not kept:
            with replacing(self._record) as partial:
                partial.write_text(json.dumps(self._describe(paths)), "utf-8")
        file.unlink()
        return kept

    def _move(self, new: Path, target: Path) -> bool:
        """Make `target` hold what `new` does, if that is allowed, and say whether it does."""
        if target.is_file() and (filecmp.cmp(new, target, shallow=False) or self._packed.is_equivalent(new, target)):
            return True
        if is_taken(target) and not self._overwrite:
            return False
        target.parent.mkdir(parents=True, exist_ok=True)
        new.replace(target)
        return True


def _files_in(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
