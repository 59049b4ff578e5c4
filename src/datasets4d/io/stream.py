"""Reading a file's structure, in many small pieces: by position, or as the stream that h5py, zipfile and PyAV want."""

import io
from collections.abc import Iterable
from typing import Any

from datasets4d.io.files import File
from datasets4d.runtime.threads import parallel_map

BLOCK = 4 << 10  # headers and index nodes are smaller, and often neighbours
SMALL = 96 << 10  # a file up to this size is cheaper in one request than in several


class FileStream(io.RawIOBase):
    """Small reads of a remote file go through blocks that are fetched once.

    With `blocking` off, the stream gives zeros for bytes that are not here yet, and notes their blocks in `missed`.
    """

    def __init__(self, file: File, *, blocking: bool = True) -> None:
        self.file, self.blocking = file, blocking
        self.missed: set[int] = set()
        self._size, self._position = file.size, 0
        self._blocks: dict[int, bytes] = {}
        self._recent = 0, b""  # of a local file: where the last read began, and a block or more from there

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("seek before the start of the file")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        data = self.read_at(self._position, self._size if size is None or size < 0 else size)
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        out = memoryview(buffer).cast("B")[: max(0, self._size - self._position)]
        if not out:
            return 0
        if self.file.remote:
            out[:] = self.read_at(self._position, len(out))
        else:
            self.file.read_into(self._position, out)
        self._position += len(out)
        return len(out)

    def read_at(self, start: int, length: int) -> bytes:
        """Up to `length` bytes: a damaged header may ask for any amount."""
        first, recent = self._recent
        if first <= start <= start + length <= first + len(recent):
            return recent[start - first : start - first + length]
        stop = min(start + length, self._size)
        if stop <= start:
            return b""
        if not self.file.remote:
            recent = self.file.read_bytes(start, min(max(stop, start + BLOCK), self._size))
            self._recent = start, recent
            return recent[:length]
        if self.blocking and stop - start > SMALL:
            return self.file.read_bytes(start, stop)
        span = _blocks_of(start, stop)
        missing = {block for block in span if block not in self._blocks}
        if missing and not self.blocking:
            self.missed |= missing
            return bytes(stop - start)
        if missing:
            self._fetch_blocks(missing)
        return b"".join(self._blocks[block] for block in span)[start % BLOCK :][: stop - start]

    def fetch(self, spans: Iterable[tuple[int, int]]) -> None:
        """Fetch these (start, stop) bytes of a remote file side by side, ahead of need."""
        if self.file.remote:
            blocks = {block for start, stop in spans for block in _blocks_of(start, min(stop, self._size))}
            self._fetch_blocks(blocks - self._blocks.keys())

    def fetch_missed(self) -> None:
        """Fetch what the reads since the last call have missed."""
        self._fetch_blocks(self.missed)
        self.missed.clear()

    def _fetch_blocks(self, needed: set[int]) -> None:
        """Fetch the blocks, and the one after each, in as few requests as they allow."""
        count = -(-self._size // BLOCK)
        wanted = set(range(count)) if needed and self._size <= SMALL else needed | {block + 1 for block in needed}
        if count - 1 in wanted:  # an archive's contents and small members lie just before its end
            wanted.add(max(0, count - 2))
        runs: list[list[int]] = []
        for block in sorted(wanted - self._blocks.keys() - {count}):
            if runs and runs[-1][-1] == block - 1:
                runs[-1].append(block)
            else:
                runs.append([block])
        parallel_map(self._fetch_run, runs, remote=True)

    def _fetch_run(self, run: list[int]) -> None:
        data = self.file.read_bytes(run[0] * BLOCK, min(self._size, (run[-1] + 1) * BLOCK))
        self._blocks.update({block: data[at * BLOCK : (at + 1) * BLOCK] for at, block in enumerate(run)})


def _blocks_of(start: int, stop: int) -> range:
    return range(start // BLOCK, -(-stop // BLOCK))
