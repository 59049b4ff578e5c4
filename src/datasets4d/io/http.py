"""Requests to the Hub and its CDN, and errors that say what to do.

API calls are retried by `huggingface_hub`. Reads of a file are retried here, since its loop gives up once a body has
begun, logs signed URLs, and cannot ask for a new redirect.
"""

import logging
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from huggingface_hub import constants, get_session
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.utils import build_hf_headers, http_backoff, httpx, parse_ratelimit_headers

from datasets4d.io import sessions
from datasets4d.io.access import Token
from datasets4d.io.rate_limit import RateLimit, limit_of
from datasets4d.runtime.errors import HubError, Refused, Unreachable
from datasets4d.runtime.log import log
from datasets4d.runtime.process import no_fork

WAITS = (0.25, 1.0, 2.0, 4.0, 8.0)  # seconds between the tries of one request
LONGEST_RETRY_AFTER = 900  # seconds
RATE_LIMIT_WAITS = 12  # an hour of the Hub's five-minute windows


class Transient(Exception):
    """A request failed in a way that may not happen again."""

    def __init__(self, url: str, problem: str, retry_after: int = 0) -> None:
        super().__init__(problem)
        self.host, self.retry_after = host_of(url), retry_after


def host_of(url: str) -> str:
    """All of a URL that a message may hold: the rest can be signed."""
    return httpx.URL(url).netloc.decode()


def on_hub(url: str) -> bool:
    """Whether the URL has the Hub's own scheme, host and port: the only place where a token may go."""
    there, hub = httpx.URL(url), httpx.URL(constants.ENDPOINT)
    return (there.scheme, there.host, there.port) == (hub.scheme, hub.host, hub.port)


def with_retries[T](name: str, attempt: Callable[[], T]) -> T:
    """The result of `attempt`, which is called again after a `Transient` failure. `name` starts the error."""
    waits = iter(WAITS)
    tries = 0
    while True:
        tries += 1
        try:
            return attempt()
        except Transient as failure:
            wait = next(waits, None)
            if wait is None or failure.retry_after > LONGEST_RETRY_AFTER:
                message = f"{name}: the Hub failed {tries} times in a row at {failure.host}, last with {failure}"
                raise Unreachable(message) from None
            log.info("%s: %s at %s; trying again", name, failure, failure.host)
            time.sleep(max(wait, failure.retry_after))


@contextmanager
def get(name: str, url: str, token: Token, headers: Mapping[str, str]) -> Iterator[Any]:
    """The 2xx or 3xx response to one GET of a file, with its body unread. It waits out a spent rate limit."""
    own = on_hub(url)
    headers = {**build_hf_headers(token=token if own else False, library_name="datasets4d"), **headers}
    limit = limit_of(constants.ENDPOINT, token) if own else RateLimit()
    try:
        for _ in range(RATE_LIMIT_WAITS):
            with ExitStack() as stack:
                response = _send(stack, name, url, headers, limit)
                if response.status_code < 400:
                    yield response
                    return
                if not _is_spent(response):
                    raise failure_of(name, response)
    except OfflineModeIsEnabled:
        raise offline(name) from None
    except (httpx.TransportError, httpx.DecodingError) as error:
        raise Transient(url, describe(error)) from None
    raise HubError(f"{name}: {host_of(url)} is still rate limited (429). Use a token, or streaming=False")


def _send(stack: ExitStack, name: str, url: str, headers: Mapping[str, str], limit: RateLimit) -> Any:
    """The response, which `stack` closes."""
    timeout, stated = constants.HF_HUB_DOWNLOAD_TIMEOUT, None
    limit.acquire(name)
    try:
        client = stack.enter_context(sessions.client())
        response = stack.enter_context(
            client.stream("GET", url, headers=headers, follow_redirects=False, timeout=timeout)
        )
        stated = parse_ratelimit_headers(response.headers)
    finally:
        if stated:
            limit.release(stated.remaining, max(stated.reset_in_seconds, WAITS[1]))
        else:
            limit.release()
    if response.status_code >= 300:
        response.read()  # a body that is read to its end leaves the connection fit for reuse
    return response


def _is_spent(response: Any) -> bool:
    """Whether a request was refused because the rate limit's window has no room left."""
    stated = parse_ratelimit_headers(response.headers)
    return response.status_code == 429 and stated is not None and stated.remaining == 0


def api_pages(name: str, path: str, token: Token, page_type: type, *, patient: bool = True) -> Iterator[Any]:
    """Each page of the answer to `/api/datasets/<path>`. Unless `patient`, it gives up soon on a failing Hub.

    `huggingface_hub`'s own paging follows a Link header as it is, and a mirror leaves its origin's host there.
    """
    url = httpx.URL(f"{constants.ENDPOINT}/api/datasets/{path}")
    seen = set()
    while url not in seen:
        seen.add(url)
        response = _api_get(name, str(url), token, patient)
        try:
            page = response.json()
        except ValueError:
            page = None
        if not isinstance(page, page_type):
            raise Unreachable(f"{name}: the answer of {host_of(str(url))} is not a Hub's")
        yield page
        if "next" not in response.links:
            return
        url = url.copy_with(query=httpx.URL(response.links["next"]["url"]).query)
    raise HubError(f"{name}: the pages of {host_of(str(url))} lead in a circle")


def _api_get(name: str, url: str, token: Token, patient: bool) -> Any:
    with no_fork():
        get_session()  # making it imports modules and takes a lock
    headers = build_hf_headers(token=token, library_name="datasets4d")

    def ask(*also_retried: int) -> Any:
        try:
            return http_backoff(
                "GET",
                url,
                headers=headers,
                timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT,
                max_retries=len(WAITS) if patient else 2,
                base_wait_time=2 * WAITS[0],
                retry_on_status_codes=(408, *range(500, 600), *also_retried),
            )
        except OfflineModeIsEnabled:
            raise offline(name) from None
        except HfHubHTTPError as error:
            return error.response
        except httpx.HTTPError as error:
            raise Unreachable(f"{name}: the Hub cannot be reached at {host_of(url)} ({describe(error)})") from None

    response = ask(429) if patient else ask()
    if response.status_code == 429 and not patient and not _is_spent(response):
        response = ask(429)
    if response.status_code < 400:
        return response
    failure = failure_of(name, response)
    if isinstance(failure, Transient):
        raise Unreachable(f"{name}: the Hub keeps failing at {failure.host}, last with {failure}")
    raise failure


def failure_of(name: str, response: Any) -> Transient | Refused:
    """What a status of 400 or more means."""
    url, status = str(response.url), response.status_code
    if status in (408, 429) or status >= 500:
        retry_after = response.headers.get("Retry-After", "")
        return Transient(url, f"status {status}", int(retry_after) if retry_after.isdecimal() else 0)
    code = response.headers.get("X-Error-Code", "")
    log_in = "pass token= or run `hf auth login`"
    if code == "GatedRepo":
        cause = f"the repo is gated: accept its terms on the Hub, then {log_in}"
    elif code == "RevisionNotFound":
        cause = "the repo has no such revision"
    elif code == "EntryNotFound":
        cause = "the file is missing"
    elif code == "RepoNotFound" or status == 401:
        cause = f"there is no such folder or dataset repo. If the repo is private, {log_in}"
    else:
        cause = "the request was refused"
    detail = response.headers.get("X-Error-Message")
    detail = f": {_without_secrets(detail)}" if detail else ""
    return Refused(f"{name}: {cause} (status {status} from {host_of(url)}{detail})", status, code)


def offline(name: str) -> Unreachable:
    """The error for what offline mode cannot fetch."""
    return Unreachable(f"{name}: not in the cache, and HF_HUB_OFFLINE is set. Load it once online with streaming=False")


def describe(error: BaseException) -> str:
    """A library's error for a message."""
    return f"{type(error).__name__}: {_without_secrets(str(error))}"


def _without_secrets(text: str) -> str:
    return re.sub(r"\?\S+=\S+|Bearer \S+", "...", text)


def _hide_signatures(record: logging.LogRecord) -> bool:
    """The clients log whole URLs, and a signed one lets anyone read a gated file."""
    message = record.getMessage()
    if "signature=" in message.lower():
        record.msg, record.args = _without_secrets(message), ()
    return True


for _logger in ("huggingface_hub.file_download", "huggingface_hub.utils._http", "httpx", "httpx2"):
    logging.getLogger(_logger).addFilter(_hide_signatures)
