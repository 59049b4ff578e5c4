"""The Hub's limit on `resolve` calls, shared by the threads of a process."""

import threading
import time

from datasets4d.runtime.log import log
from datasets4d.runtime.process import PerProcess


class RateLimit:
    """Holds a request back only while the Hub's latest word leaves no room for it."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._remaining: int | None = None  # None until the Hub has stated a limit
        self._reset_at = 0.0
        self._in_flight = 0
        self._announced = False

    def acquire(self, name: str) -> None:
        """Wait until one more request may be sent. `release` must follow."""
        with self._changed:
            while not self._has_room():
                seconds = self._reset_at - time.monotonic()
                if self._remaining == 0 and seconds > 0 and not self._announced:
                    self._announced = True
                    log.warning(
                        "%s: the Hub's rate limit is used up; waiting %.0f s. A token (`hf auth login`) raises the "
                        "limit, and streaming=False downloads each file only once.", name, seconds,
                    )  # fmt: skip
                self._changed.wait(seconds if seconds > 0 else None)
            self._in_flight += 1

    def _has_room(self) -> bool:
        if self._remaining is None:
            return True
        if time.monotonic() >= self._reset_at:  # one request finds out what the new window allows
            return self._in_flight == 0
        return self._in_flight < self._remaining

    def release(self, remaining: int | None = None, reset_in_seconds: float = 0) -> None:
        """Record that a request has ended, with what its answer said of the limit."""
        with self._changed:
            self._in_flight -= 1
            now = time.monotonic()
            if now >= self._reset_at:
                self._remaining, self._announced = None, False
            # Answers overtake each other, so the lowest count is the latest, until its own window ends.
            if remaining is not None and (self._remaining is None or remaining <= self._remaining):
                self._remaining, self._reset_at = remaining, now + reset_in_seconds
            self._changed.notify_all()


_limits: PerProcess[dict[object, RateLimit]] = PerProcess(dict)


def limit_of(endpoint: str, token: object) -> RateLimit:
    """The limit that the Hub counts this user's requests against."""
    return _limits().setdefault((endpoint, token), RateLimit())
