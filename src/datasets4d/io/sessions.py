"""HTTP clients that keep their connections, and that a forked child never touches."""

import encodings.idna  # noqa: F401  (the first connection would import it, outside `no_fork`)
import os
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from huggingface_hub.utils import _http as hub_http

from datasets4d.runtime.process import PerProcess, no_fork

# A client closes its idle connections past the 20th, and a request may need one to the Hub and one to the CDN.
REQUESTS_PER_CLIENT = 10

# By the factory that made them. A client is listed once for each further request that it may take.
_free: PerProcess[defaultdict[Any, list[Any]]] = PerProcess(lambda: defaultdict(list))
_making = PerProcess(threading.Lock)


@contextmanager
def client() -> Iterator[Any]:
    """A client for one request. It is made as the Hub's own is, so `set_client_factory` applies to it."""
    factory = hub_http._GLOBAL_CLIENT_FACTORY
    free = _free()[factory]
    with _making():
        if not free:
            with no_fork():
                free += [factory()] * REQUESTS_PER_CLIENT
        borrowed = free.pop()
    try:
        yield borrowed
    finally:
        free.append(borrowed)


# `huggingface_hub` closes its shared client in the child of a fork, which hangs if another thread held that client's
# lock. So the client is out of its sight for the moment of the fork.
_hidden: list[Any] = []


def _hide_shared_client() -> None:
    _hidden.append(hub_http._GLOBAL_CLIENT)
    hub_http._GLOBAL_CLIENT = None


def _restore_shared_client() -> None:
    if _hidden:
        hub_http._GLOBAL_CLIENT = _hidden.pop()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hide_shared_client, after_in_parent=_restore_shared_client)
