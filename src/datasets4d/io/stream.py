"""A `File` as the seekable stream that h5py, zipfile and PyAV want, for reading a file's structure."""

import io
from collections.abc import Iterable
from typing import Any

from datasets4d.io.files import File
from datasets4d.runtime.threads import parallel_map

BLOCK = 4 << 10  # headers and index nodes are smaller, and often neighbours
SMALL = 96 << 10  # a file up to this size is cheaper in one request than in several


class FileStream(io.RawIOBase):
    """Small reads of a remote file go through blocks that are fetched once.

    With `blocking` off, a read of bytes that are not here yet gives zeros and is noted in `missed`. h5py needs that:
    it holds a global lock while it reads, so waiting for the network inside it would make every thread take turns.
    """

    def __init__(self, file: File, *, blocking: bool = True) -> None:
        self.file, self.blocking = file, blocking
        self.missed: set[int] = set()
        self._position = 0
        self._blocks: dict[int, bytearray] = {}

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self.file.size)[whence]
        if position < 0:
            raise OSError("seek before the start of the file")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        left = max(0, self.file.size - self._position)  # a damaged header may ask for any amount
        return super().read(left if size is None or size < 0 else min(size, left)) or b""

    def readinto(self, buffer: Any) -> int:
        start = self._position
        out = memoryview(buffer).cast("B")[: max(0, self.file.size - start)]
        self._position += len(out)
        if not out:
            return 0
        if not self.file.remote or (self.blocking and len(out) > SMALL):
            self.file.read_into(start, out)
            return len(out)
        span = range(start // BLOCK, (self._position - 1) // BLOCK + 1)
        missing = {block for block in span if block not in self._blocks}
        self.missed |= missing
        if missing and not self.blocking:
            out[:] = bytes(len(out))
            return len(out)
        if missing:
            self.fetch_missed()
        out[:] = b"".join(self._blocks[block] for block in span)[start % BLOCK :][: len(out)]
        return len(out)

    def fetch(self, spans: Iterable[tuple[int, int]]) -> None:
        """Fetch these (start, stop) bytes ahead of need."""
        for start, stop in spans:
            self.missed.update(range(start // BLOCK, -(-min(stop, self.file.size) // BLOCK)))
        self.fetch_missed()

    def fetch_missed(self) -> None:
        """Fetch the blocks that were asked for, and the next ones, in as few requests as they allow."""
        count = -(-self.file.size // BLOCK)
        wanted = set(range(count)) if self.file.size <= SMALL else self.missed | {block + 1 for block in self.missed}
        if count - 1 in wanted:  # an archive's contents and small members lie just before its end
            wanted.add(max(0, count - 2))
        runs: list[list[int]] = []
        for block in sorted(wanted - self._blocks.keys() - {count}):
            if runs and runs[-1][-1] == block - 1:
                runs[-1].append(block)
            else:
                runs.append([block])

        def fetch(run: list[int]) -> None:
            data = self.file.read(run[0] * BLOCK, min(self.file.size, (run[-1] + 1) * BLOCK))
            self._blocks |= {block: data[at * BLOCK : (at + 1) * BLOCK] for at, block in enumerate(run)}

        parallel_map(fetch, runs, remote=True)
        self.missed.clear()
