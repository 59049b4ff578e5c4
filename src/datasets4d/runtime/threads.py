"""Threads: how many the process may use, calls side by side, and read-ahead."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from datasets4d.runtime.process import PerProcess
from datasets4d.runtime.ranks import cores_of_rank

REQUESTS = 32  # Hub requests in flight, at most, in one process
COPYING_THREADS = 4

_pools: PerProcess[dict[tuple[str, int], ThreadPoolExecutor]] = PerProcess(dict)


def cores() -> int:
    """The threads that CPU-bound work may use: this process's share among a machine's ranks and DataLoader workers."""
    if chosen := os.environ.get("DATASETS4D_THREADS"):
        return max(1, int(chosen))
    worker = worker_info()
    return max(1, cores_of_rank() // (worker.num_workers if worker else 1))


def worker_info() -> Any:
    """PyTorch's description of the DataLoader worker that this process is, or None. Never imports torch."""
    ask = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    return ask() if ask else None


def _pool(purpose: str, size: int) -> ThreadPoolExecutor:
    pools = _pools()
    if (purpose, size) not in pools:
        pools.setdefault((purpose, size), ThreadPoolExecutor(size, f"datasets4d-{purpose}"))
    return pools[purpose, size]


def parallel_map[T, R](
    function: Callable[[T], R], items: Sequence[T], *, remote: bool = False, most: int | None = None
) -> list[R]:
    """`function` of every item, side by side: on the cores, or on many threads when it waits for the network.

    At most `most` calls run at once. The caller works too, and helpers that never started are dropped, so calls nest
    without deadlock or more threads.
    """
    return _map(function, items, "network" if remote else "cpu", REQUESTS if remote else cores(), most)


def copying_map[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The same for copies between large buffers, on the few threads that fill the memory's bandwidth."""
    return _map(function, items, "copying", min(COPYING_THREADS, cores()), None)


def _map[T, R](function: Callable[[T], R], items: Sequence[T], purpose: str, width: int, most: int | None) -> list[R]:
    if width == 1 or most == 1 or len(items) < 2:
        return [function(item) for item in items]
    results: dict[int, R] = {}
    todo = deque((position, function, item) for position, item in enumerate(items))

    def work() -> None:  # a dropped helper stays in the pool's queue, so it must hold nothing once the call is over
        try:
            while True:
                try:
                    position, call, item = todo.popleft()
                except IndexError:
                    return
                results[position] = call(item)
        finally:
            todo.clear()

    pool = _pool(purpose, width - 1)
    helpers = [pool.submit(work) for _ in range(min(width, len(items), most or width) - 1)]
    try:
        work()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)  # they write into the caller's memory, so none may outlive the call
    for helper in started:
        helper.result()
    return [results.pop(position) for position in range(len(items))]


def prefetch_map[T, R](function: Callable[[T], R], items: Iterable[T], depth: int) -> Iterator[R]:
    """`function` of every item, in order, with up to `depth` later ones under way while the caller uses one."""
    if depth == 0:
        yield from map(function, items)
        return
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            if len(pending) == depth:
                result = pending.popleft().result()
                pending.append(_pool("ahead", REQUESTS).submit(function, item))
                yield result
            else:
                pending.append(_pool("ahead", REQUESTS).submit(function, item))
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
