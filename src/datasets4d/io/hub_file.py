"""Ranged reads of one file at one Hub commit."""

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urljoin, urlsplit
from weakref import WeakValueDictionary

from datasets4d.io import disk_cache, http
from datasets4d.io.access import Access
from datasets4d.io.files import File, refuse_pointer, unchanged
from datasets4d.runtime import limits
from datasets4d.runtime.cache import Cache
from datasets4d.runtime.errors import DataError, HubError, Refused
from datasets4d.runtime.process import PerProcess

MOST_REDIRECTS = 8
SMALL_BYTES = 1 << 20  # a file up to this size that `resolve` sends in place of a redirect is kept whole
_RESOLVE_PATH = re.compile(r"/datasets/[^/]+/[^/]+/resolve/")


@dataclass(frozen=True, eq=False)
class _Route:
    """Where a file's ranges are asked for, or the whole file. A signed URL is a credential, so it stays in memory."""

    url: str
    content: bytes | None = None


_routes = Cache(64 << 20)
_resolving: PerProcess[WeakValueDictionary[object, Any]] = PerProcess(WeakValueDictionary)  # a lock for each file


class _TargetRefused(Exception):
    """The target of a redirect said no. Its signature may have expired, or hold for another range."""

    def __init__(self, url: str, status: int) -> None:
        self.failure = http.Transient(url, f"status {status}")


class HubFile(File):
    """A file on the Hub. `resolve` is rate limited, so its redirect is asked for once and used until it expires."""

    remote = True

    def __init__(self, name: str, url: str, access: Access, size: int | None) -> None:
        self.name, self.identity = name, url
        self._url, self._access, self._size = url, access, size
        self._key = (url, access.token)

    @property
    def size(self) -> int:
        if self._size is None:
            self._size = self.cached("size", HubFile._ask_size)
        return self._size

    def _ask_size(self) -> int:
        self.read_into(0, memoryview(bytearray(1)))
        if self._size is None:
            raise HubError(f"{self.name}: {http.host_of(self._url)} does not state the file's size")
        return self._size

    def cached[T](self, topic: str, compute: Callable[[Self], T], from_json: Callable[[Any], T] = unchanged) -> T:
        return disk_cache.cached(f"{self.name} {topic}", lambda: compute(self), from_json)

    def close(self) -> None:
        pass

    def read_all(self, limit: int) -> bytes:
        limits.check(self.name, "the file", self._size or 0, limit)
        # The answer to a range states the file's size, which a short body can be compared with.
        headers = {} if self._size is not None else {"Range": "bytes=0-", "Accept-Encoding": "identity"}
        data = self._fetch(headers, lambda response: self._whole_body(response, limit), unchanged)
        limits.check(self.name, "the file", len(data), limit)
        refuse_pointer(self.name, data)
        return data

    def _whole_body(self, response: Any, limit: int) -> bytes:
        limits.check(self.name, "the file", int(response.headers.get("Content-Length", 0)), limit)
        pieces, total = [], 0
        for piece in response.iter_bytes():
            pieces.append(piece)
            total += len(piece)
            limits.check(self.name, "the file", total, limit)
        stated = response.headers.get("Content-Range", "").rpartition("/")[2]
        size = int(stated) if stated.isdecimal() else self._size
        if size not in (None, total):
            raise http.Transient(str(response.url), f"{total:,} bytes in place of {size:,}")
        return b"".join(pieces)

    def read_into(self, start: int, buffer: memoryview) -> None:
        stop = start + len(buffer)
        if self._size is not None:
            self.require(stop)
        if not buffer:
            return

        def from_content(content: bytes) -> None:
            self._set_size(len(content), stop)
            buffer[:] = content[start:stop]

        headers = {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
        self._fetch(headers, lambda response: self._copy_range(response, start, buffer), from_content)
        if start == 0:
            refuse_pointer(self.name, buffer)

    def _copy_range(self, response: Any, start: int, buffer: memoryview) -> None:
        stop = start + len(buffer)
        position, size = self._stated_range(response, start)
        if size is not None:
            self._set_size(size, stop)
        for piece in response.iter_raw():
            low, high = max(start, position), min(stop, position + len(piece))
            if low < high:
                buffer[low - start : high - start] = memoryview(piece)[low - position : high - position]
            position += len(piece)
            if position > stop:  # not sooner: a body that is read to its end leaves the connection fit for reuse
                break
        if position < stop:
            raise http.Transient(str(response.url), f"a body that ended {stop - position:,} bytes early")

    def _stated_range(self, response: Any, start: int) -> tuple[int, int | None]:
        """Where in the file the body begins, and the file's size if the response states it."""
        if response.status_code == 206:
            given = re.fullmatch(r"bytes (\d+)-\d+/(?:(\d+)|\*)", response.headers.get("Content-Range", ""))
            if not given or int(given[1]) > start:
                raise http.Transient(str(response.url), f"other bytes than those from {start}")
            return int(given[1]), int(given[2]) if given[2] else None
        length = response.headers.get("Content-Length")  # the server ignored the range, and sends the whole file
        if length and self._size not in (None, int(length)):
            raise http.Transient(str(response.url), f"{int(length):,} bytes in place of {self._size:,}")
        return 0, int(length) if length else None

    def _set_size(self, size: int, needed: int) -> None:
        if self._size not in (None, size):
            raise DataError(f"{self.name}: the file has {size:,} bytes, and its row says {self._size:,}")
        self._size = size
        self.require(needed)

    def _fetch[T](
        self, headers: dict[str, str], from_response: Callable[[Any], T], from_content: Callable[[bytes], T]
    ) -> T:
        """One read, by whichever route works."""

        def by(route: _Route) -> T:
            if route.content is not None:
                return from_content(route.content)
            return self._follow(route.url, headers, from_response)

        def attempt() -> T:
            route = None
            for _ in range(2):  # the route that is known, then a new one
                route = self._route(in_place_of=route)
                try:
                    return by(route)
                except _TargetRefused:
                    pass
            assert route is not None
            try:
                result = self._follow(self._url, headers, from_response)  # a redirect for this very range
            except _TargetRefused as refusal:
                raise refusal.failure from None
            if not self._serves_ranges(route):
                self._remember(_Route(self._url))
            return result

        return http.with_retries(self.name, attempt)

    def _serves_ranges(self, route: _Route) -> bool:
        """Tells a refusal that has passed from a Hub that signs every redirect for one range."""
        try:
            self._follow(route.url, {"Range": "bytes=0-0"}, lambda _: None)
        except _TargetRefused:
            return False
        return True

    def _route(self, in_place_of: _Route | None) -> _Route:
        """The file's route. While one thread asks for it, the others wait."""
        with _resolving().setdefault(self._key, threading.Lock()):
            route = _routes.get(self._key)
            if route is None or route is in_place_of:
                route = self._resolve()
                self._remember(route)
            return route

    def _remember(self, route: _Route) -> None:
        _routes.put(self._key, route, 400 + len(route.url) + len(route.content or b""))

    def _resolve(self) -> _Route:
        """Ask without a Range: the Hub would sign it into the redirect, which would then serve no other."""

        def served_directly(response: Any) -> _Route:
            size = self._size if self._size is not None else int(response.headers.get("Content-Length", -1))
            small = 0 <= size <= SMALL_BYTES
            return _Route(str(response.url), self._whole_body(response, limits.TEXT_BYTES) if small else None)

        return self._follow(self._url, {}, served_directly, at_target=_Route)

    def _follow[T](
        self, url: str, headers: dict[str, str], take: Callable[[Any], T], at_target: Callable[[str], T] | None = None
    ) -> T:
        """`take` of the response at the end of the redirects, or `at_target` of the first URL that is no `resolve`."""
        for _ in range(MOST_REDIRECTS):
            is_resolve = _RESOLVE_PATH.search(urlsplit(url).path)  # a renamed repo redirects to another one
            if at_target and not is_resolve:
                return at_target(url)
            try:
                with http.get(self.name, url, self._access.token, headers) as response:
                    if response.status_code < 300:
                        return take(response)
                    url = urljoin(url, response.headers.get("Location", ""))
            except Refused as refusal:
                if refusal.status == 416:
                    raise DataError(f"{self.name}: the file is empty or truncated") from None
                if not is_resolve:
                    raise _TargetRefused(url, refusal.status) from None
                if refusal.code == "EntryNotFound":
                    raise DataError(f"{self.name}: the file is missing") from None
                raise
        raise HubError(f"{self.name}: more than {MOST_REDIRECTS} redirects, the last to {http.host_of(url)}")
