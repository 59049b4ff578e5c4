"""Ranged reads of one file at one Hub commit."""

import re
import threading
from collections.abc import Callable
from typing import Any, Self, TypeVar
from urllib.parse import urljoin

from datasets4d.io import disk_cache, http
from datasets4d.io.files import File, refuse_pointer
from datasets4d.io.trust import Token
from datasets4d.runtime import limits
from datasets4d.runtime.cache import Cache
from datasets4d.runtime.errors import DataError, HubError, Refused
from datasets4d.runtime.process import PerProcess

T = TypeVar("T")

REDIRECTS = 8
RESOLVE_WAIT = 2.0  # seconds that a thread waits for another's `resolve` before it sends its own

# Where each file's bytes really come from. A signed target is a credential, so it stays in memory.
targets = Cache(64 << 20)
_resolving: PerProcess[dict[str, threading.Event]] = PerProcess(dict)


class HubFile(File):
    """A file on the Hub. `resolve` is rate limited, so its redirect is followed once and reused until it expires."""

    remote = True

    def __init__(self, name: str, url: str, token: Token, size: int | None) -> None:
        self.name, self.identity = name, url
        self._url, self._token, self._size = url, token, size

    @property
    def size(self) -> int:
        if self._size is None:
            self._size = self.cached("size", HubFile._ask_size)
        return self._size

    def _ask_size(self) -> int:
        self.read_into(0, memoryview(bytearray(1)))
        return self.size

    def cached(self, topic: str, learn: Callable[[Self], T]) -> T:
        return disk_cache.cached(f"{self.name} {topic}", lambda: learn(self))

    def close(self) -> None:
        pass

    def read_all(self, limit: int) -> bytes:
        limits.check(self.name, "the file", self._size or 0, limit)

        def take(response: Any) -> bytes:
            limits.check(self.name, "the file", int(response.headers.get("Content-Length", 0)), limit)
            pieces, total = [], 0
            for piece in response.iter_bytes():
                pieces.append(piece)
                total += len(piece)
                limits.check(self.name, "the file", total, limit)
            stated = response.headers.get("Content-Range", "").rpartition("/")[2]
            if (size := int(stated) if stated.isdigit() else self._size) not in (None, total):
                raise http.Retry(f"{total:,} bytes came in place of {size:,}")
            return b"".join(pieces)

        # The answer to a range states the file's size, which a short body can be held against.
        data = self._get({} if self._size is not None else {"Range": "bytes=0-", "Accept-Encoding": "identity"}, take)
        refuse_pointer(self.name, data)
        return data

    def read_into(self, start: int, buffer: memoryview) -> None:
        stop = start + len(buffer)
        if self._size is not None:
            self.require(stop)
        if not buffer:
            return

        def take(response: Any) -> None:
            if response.status_code == 206:
                given = re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", response.headers.get("Content-Range", ""))
                if not given or int(given[1]) > start:
                    raise http.Retry(f"bytes from {start} were asked for, and others came")
                position, total = int(given[1]), given[2]
            else:  # the server ignored the range, and sends the file from its start
                position, total = 0, response.headers.get("Content-Length", "*")
            if total != "*" and self._size not in (None, int(total)):
                if response.status_code != 206:
                    raise http.Retry(f"{int(total):,} bytes came in place of {self._size:,}")
                raise DataError(f"{self.name}: the file has {int(total):,} bytes, and its row says {self._size:,}")
            if total != "*":
                self._size = int(total)
                self.require(stop)
            for piece in response.iter_raw():
                low, high = max(start, position), min(stop, position + len(piece))
                if low < high:
                    buffer[low - start : high - start] = memoryview(piece)[low - position : high - position]
                position += len(piece)
                if position > stop:  # a body that is read to its end leaves the connection fit for reuse
                    break
            if position < stop:
                raise http.Retry(f"the body ended {stop - position:,} bytes early")

        self._get({"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}, take)
        if start == 0:
            refuse_pointer(self.name, buffer)

    def _get(self, headers: dict[str, str], take: Callable[[Any], T]) -> T:
        """`take` of the final response. While one thread resolves the file, the others wait for its target."""
        expired = 0
        while True:
            target, mine = targets.get(self._url), threading.Event()
            resolving = mine if target else _resolving().setdefault(self._url, mine)
            if resolving is not mine and resolving.wait(RESOLVE_WAIT):
                continue
            try:
                return self._follow(target or self._url, headers, take, mine)
            except _Expired as error:
                expired += 1
                if expired > 3:
                    raise HubError(f"{self.name}: the Hub keeps redirecting to a place that refuses") from error
            finally:
                self._resolved(mine)

    def _resolved(self, event: threading.Event) -> None:
        if _resolving().get(self._url) is event:
            del _resolving()[self._url]
        event.set()

    def _follow(self, url: str, headers: dict[str, str], take: Callable[[Any], T], event: threading.Event) -> T:
        def consume(response: Any) -> str | tuple[T]:
            there = urljoin(url, response.headers.get("Location", "")) if response.status_code >= 300 else None
            targets.put(self._url, there or url, 200 + len(self._url) + len(there or url))
            self._resolved(event)
            if there:
                response.read()
            return there or (take(response),)

        for _ in range(REDIRECTS):
            try:
                answer = http.get(self.name, url, self._token, consume, headers)
            except Refused as refusal:
                if refusal.status == 416:
                    raise DataError(f"{self.name}: the file is empty or truncated") from None
                if url == self._url:
                    if refusal.code == "EntryNotFound":
                        raise DataError(f"{self.name}: the file is missing") from None
                    raise
                if targets.get(self._url) == url:
                    targets.pop(self._url)
                raise _Expired(refusal) from None
            if isinstance(answer, tuple):
                return answer[0]
            url = answer
        targets.pop(self._url)
        raise HubError(f"{self.name}: more than {REDIRECTS} redirects")


class _Expired(Exception):
    """A redirect's target no longer answers."""
