"""Copying a source's file to a path of the user's: resumable, checked, and whole or not at all."""

import glob
import hashlib
import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from datasets4d.io.files import File, LocalFile
from datasets4d.io.hashes import FileHash
from datasets4d.io.source import Place, Progress, inside
from datasets4d.runtime.errors import DataError
from datasets4d.runtime.threads import prefetch_map

PIECE_BYTES = 8 << 20  # one request, and the most that an interruption loses of each
PIECES_AHEAD = 2  # of a remote file, so that one large file uses several connections


@dataclass(frozen=True)
class Original:
    """A file to copy: that at a place, or an `entry` inside it."""

    place: Place
    entry: Callable[[File], File] | None = None

    def open(self) -> File:
        """The place's own file."""
        source, path, size = self.place
        return source.open(inside(source, path), size)

    def _content(self, file: File) -> File:
        return self.entry(file) if self.entry else file

    def listed_hash(self) -> FileHash | None:
        """The SHA-256 that its repo lists, if any. A file in Git itself is small, and is compared by its bytes."""
        top, is_in_folder, _ = self.place.path.partition("/")
        listed = self.place.source.hashes(top if is_in_folder else "").get(self.place.path)
        return listed if listed and listed.algorithm == "sha256" and self.entry is None else None

    def size(self) -> int:
        """The length in bytes."""
        if self.place.size is not None and self.entry is None:
            return self.place.size
        with self.open() as file:
            return self._content(file).size

    def version(self) -> str:
        """A short name for the content, which changes whenever that may have."""
        with self.open() as file:
            return hashlib.sha256(repr(self.listed_hash() or file.identity).encode()).hexdigest()[:16]

    def is_at(self, path: Path) -> bool:
        """Whether a local file has the same bytes."""
        if not path.is_file() or path.stat().st_size != self.size():
            return False
        with LocalFile(str(path)) as copy:
            if listed := self.listed_hash():
                return listed.matches(copy)
            with self.open() as file:
                content = self._content(file)
                return all(content.read(*span) == copy.read(*span) for span in _spans(0, copy.size))

    def partial(self, target: Path) -> Path:
        """The hidden file beside `target` in which a copy of this version grows."""
        return target.with_name(f".{target.name}.{self.version()}.partial")

    def bytes_left(self, target: Path) -> int:
        """What `fetch` has still to read."""
        return self.size() - self._bytes_in(self.partial(target)) if target.parent.is_dir() else self.size()

    def _bytes_in(self, partial: Path) -> int:
        done = partial.stat().st_size if partial.is_file() else 0
        return done if done <= self.size() else 0

    def fetch(self, target: Path, progress: Progress) -> Path:
        """Complete the hidden copy beside `target`, going on from an earlier run's, and return it."""
        partial = self.partial(target)
        partial.parent.mkdir(parents=True, exist_ok=True)
        for other in partial.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 16}.partial"):
            if other != partial:  # of another version
                other.unlink()
        listed = self.listed_hash()
        with self.open() as file:
            content = self._content(file)
            if content.size != self.size():
                raise DataError(f"{file.name}: the file has {content.size:,} bytes, and is listed with {self.size():,}")
            # What an earlier run left may be damaged, so a resumed copy gets a second try from the start.
            for start in dict.fromkeys([self._bytes_in(partial), 0]):
                digest = _append(content, partial, start, progress, hashed=listed is not None)
                if listed is None or digest == listed.digest:
                    return partial
            partial.unlink()
            advice = "" if file.remote else ". Delete this damaged download, and run the command again"
            raise DataError(f"{file.name}: its bytes do not have the hash that the repo lists{advice}")


def _spans(start: int, size: int) -> list[tuple[int, int]]:
    return [(at, min(at + PIECE_BYTES, size)) for at in range(start, size, PIECE_BYTES)]


def _append(file: File, partial: Path, start: int, progress: Progress, *, hashed: bool) -> str | None:
    """Write the file's bytes from `start` on. Returns the whole copy's SHA-256, which is taken as pieces arrive."""
    spans = _spans(start, file.size)
    depth = PIECES_AHEAD if file.remote and len(spans) > 1 else 0
    pieces = prefetch_map(lambda span: file.read(*span), spans, depth)
    with partial.open("a+b") as out, closing(pieces):  # type: ignore[type-var]
        out.truncate(start)
        out.seek(0)
        state = hashlib.file_digest(out, "sha256") if hashed else None
        for piece in pieces:
            out.write(piece)
            out.flush()
            if state:
                state.update(piece)
            progress(len(piece))
    return state.hexdigest() if state else None


def is_taken(path: Path) -> bool:
    """Whether anything has this path, a broken link included."""
    return os.path.lexists(path)
