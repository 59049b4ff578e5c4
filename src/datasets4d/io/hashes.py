"""The hashes that the Hub lists, and the same of a file's bytes."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from datasets4d.io.files import File

PIECE_BYTES = 4 << 20  # of a file, in memory at a time


class FileHash(NamedTuple):
    """A file in LFS or Xet is listed with its SHA-256, and one in Git itself with the SHA-1 of its blob."""

    algorithm: str
    digest: str  # hexadecimal
    size: int  # of the file, in bytes

    @classmethod
    def from_listing(cls, entry: Mapping[str, Any]) -> Self | None:
        """The hash in one entry of a listing. None if it has none, as when a gated repo shows asterisks."""
        large = entry.get("lfs")
        algorithm, digits, digest = ("sha256", 64, large.get("oid")) if large else ("sha1", 40, entry.get("oid"))
        if not re.fullmatch(f"[0-9a-f]{{{digits}}}", str(digest)):
            return None
        return cls(algorithm, str(digest), entry.get("size", 0))

    @classmethod
    def of(cls, file: File) -> Self:
        """The hash that a listing has of this file, if it is in LFS."""
        blank = cls("sha256", "", file.size)
        return blank._replace(digest=blank.digest_of(file))

    def matches(self, file: File) -> bool:
        """Whether the file has this hash. It is read again only if it has changed."""
        return file.size == self.size and file.cached(self.algorithm, self.digest_of) == self.digest

    def digest_of(self, file: File) -> str:
        """The same kind of digest, of this file."""
        state = hashlib.new(self.algorithm, usedforsecurity=False)
        if self.algorithm == "sha1":
            state.update(b"blob %d\0" % file.size)
        buffer = memoryview(bytearray(min(PIECE_BYTES, file.size)))
        for start in range(0, file.size, PIECE_BYTES):
            piece = buffer[: file.size - start]
            file.read_into(start, piece)
            state.update(piece)
        return state.hexdigest()
