"""Requests to the Hub through its own client: retries, the rate limit, and errors that say what to do."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from huggingface_hub import constants, get_session
from huggingface_hub.errors import OfflineModeIsEnabled
from huggingface_hub.utils import build_hf_headers, httpx, parse_ratelimit_headers

from datasets4d.io.trust import Token
from datasets4d.runtime.errors import HubError, Refused, Unreachable
from datasets4d.runtime.process import PerProcess, no_fork

T = TypeVar("T")

log = logging.getLogger("datasets4d")

WAITS = (0.25, 1.0, 2.0, 4.0, 8.0)  # seconds between the tries of one request
RATE_LIMIT_WAITS = 12  # an hour of the Hub's five-minute windows


class Retry(Exception):
    """The answer was broken in a way that may not happen again."""


class _Allowance:
    """The requests of one kind left in the Hub's window, so that threads wait together and none runs into a 429."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.left, self.until, self.flying, self.announced = 0, 0.0, 0, 0.0

    def take(self, name: str) -> None:
        while True:
            with self.lock:
                wait = self.until - time.monotonic()
                if wait <= 0 or self.left > 0:
                    self.left -= 1
                    self.flying += 1
                    return
                announce, self.announced = self.until > self.announced + 2, self.until
            if announce:
                log.warning(
                    "%s: the Hub's rate limit is used up; waiting %.0f s. A token (`hf auth login`) raises the limit, "
                    "and streaming=False downloads each file only once.", name, wait,
                )  # fmt: skip
            time.sleep(min(wait, 1))

    def settle(self, response: Any, tries: int) -> None:
        limit = response and parse_ratelimit_headers(response.headers)
        with self.lock:
            self.flying -= 1
            if response and response.status_code == 429:
                after = response.headers.get("Retry-After", "")
                wait = limit.reset_in_seconds if limit else int(after) if after.isdigit() else 2**tries
                self.left, self.until = 0, time.monotonic() + wait + WAITS[0]
            elif limit:
                left = limit.remaining - self.flying  # answers overtake each other, so within a window it only falls
                self.left = min(left, self.left) if time.monotonic() < self.until else left
                self.until = time.monotonic() + limit.reset_in_seconds


_allowances: PerProcess[dict[tuple[str, bool], _Allowance]] = PerProcess(dict)


def on_hub(url: str) -> bool:
    """Whether the URL has the Hub's own scheme, host and port: the only place where a token may go."""
    there, hub = httpx.URL(url), httpx.URL(constants.ENDPOINT)
    return (there.scheme, there.host, there.port) == (hub.scheme, hub.host, hub.port)


def get(name: str, url: str, token: Token, consume: Callable[[Any], T], headers: Mapping[str, str] = {}) -> T:
    """`consume` of the 2xx or 3xx response to one GET. It may raise `Retry`. `name` starts every error."""
    own = on_hub(url)
    sent = {**build_hf_headers(token=token if own else False, library_name="datasets4d"), **headers}
    kind = (constants.ENDPOINT, url.startswith(f"{constants.ENDPOINT}/api/datasets/"))
    allowance = _allowances().setdefault(kind, _Allowance()) if own else _Allowance()
    failures = limited = 0
    while True:
        allowance.take(name)
        response, error = None, HubError
        try:
            with no_fork(), get_session().stream(
                "GET", url, headers=sent, follow_redirects=False, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT
            ) as response:  # fmt: skip
                if response.status_code < 400:
                    return consume(response)
                if response.status_code not in (408, 429) and response.status_code < 500:
                    raise _refusal(name, response)
                problem = f"status {response.status_code}"
        except OfflineModeIsEnabled:
            raise Unreachable(
                f"{name}: not in the cache, and HF_HUB_OFFLINE is set. Load it once online with streaming=False"
            ) from None
        except (Retry, httpx.TransportError, httpx.DecodingError) as broken:
            problem = f"{type(broken).__name__}: {broken}"
            error = HubError if isinstance(broken, Retry) else Unreachable
        finally:
            allowance.settle(response, limited)
        if response and response.status_code == 429:
            limited += 1
            if limited > RATE_LIMIT_WAITS:
                raise HubError(
                    f"{name}: still rate limited (429) after {limited} tries. Use a token, or streaming=False"
                )
        elif failures == len(WAITS):
            raise error(f"{name}: the Hub failed {failures + 1} times in a row, last with {problem}")
        else:
            log.info("%s: %s; trying again", name, problem)
            time.sleep(WAITS[failures])
            failures += 1


def _refusal(name: str, response: Any) -> Refused:
    """The URL stays out of the message: a redirect's target is signed."""
    status, code = response.status_code, response.headers.get("X-Error-Code", "")
    log_in = "pass token= or run `hf auth login`"
    cause = {
        "GatedRepo": f"the repo is gated: accept its terms on the Hub, then {log_in}",
        "RepoNotFound": f"there is no such folder or dataset repo. If the repo is private, {log_in}",
        "RevisionNotFound": "the repo has no such revision",
        "EntryNotFound": "the file is missing",
    }.get(code, f"no such repo, or no access to it: {log_in}" if status in (401, 403) else "the request was refused")
    said = response.headers.get("X-Error-Message")
    return Refused(f"{name}: {cause} (status {status}{f': {said}' if said else ''})", status, code)
