"""Cases side by side.

Each worker extracts one case at a time, and talks to the command over a pipe. On the CPU a worker is a forked process,
since reading a world holds the GIL and h5py's lock. With a GPU it is a thread: processes that share one only contend.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from datasets4d.extract.cases import Fetch
from datasets4d.extract.memory import keep_freed_heaps

Extract = Callable[[str, Path, Callable[[int, int], None]], object]  # takes a case, its world and a progress call
Report = Callable[[str, float], None]  # takes a case and the share of it that is done
Outcome = tuple[str, Exception | None]  # a case, and its fault if it failed
Outcomes = Generator[Outcome]

CASE_FAULTS = (ValueError, OSError, MemoryError, RuntimeError)  # torch raises the last for a GPU's faults
WORKER_BYTES = 1 << 30  # what a worker is expected to need; one on a 720p world takes about half of it
_MOST_WORKERS = 32
_REPORTS = 20  # for each case: so few that they never fill a pipe while the command waits for a download


def count_workers(cases: int, cores: int) -> int:
    """One for every two cores, since a case keeps a reader and a pool busy, within half of the machine's memory."""
    by_cores = max(cores // 2, min(cores, 2))
    return max(1, min(cases, by_cores, _MOST_WORKERS, _memory_bytes() // 2 // WORKER_BYTES))


def can_fork() -> bool:
    """macOS's libraries do not survive a fork, and Python allows a daemonic process no children."""
    return sys.platform == "linux" and not multiprocessing.current_process().daemon


def _memory_bytes() -> int:
    """The machine's memory, or a container's limit."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            memory = min(memory, int(Path(limit).read_text()))
    return memory


def run_in_turn(worlds: Iterable[tuple[str, Fetch]], extract: Extract, report: Report) -> Outcomes:
    """Extract the cases on the calling thread."""
    for case, fetch in worlds:
        try:
            extract(case, fetch(), lambda done, total: report(case, done / total))  # noqa: B023  (called at once)
        except CASE_FAULTS as fault:
            yield case, fault
        else:
            yield case, None


def run_side_by_side(
    worlds: Iterable[tuple[str, Fetch]], extract: Extract, report: Report, *, count: int, fork: bool
) -> Outcomes:
    """Extract the cases on `count` workers. Closing the iterator stops them, and waits until they have cleaned up."""
    workers: list[_Worker] = []
    try:
        for case, fetch in worlds:
            while sum(worker.case is not None for worker in workers) == count:
                yield from _listen(workers, report)
            try:
                world = fetch()  # here, where Ctrl-C can interrupt a download
            except CASE_FAULTS as fault:
                yield case, fault
                continue
            idle = [worker for worker in workers if worker.case is None and worker.runner.is_alive()]
            if not idle:
                idle.append(_Worker(extract, fork=fork))
                workers += idle
            idle[0].give(case, world)
        while any(worker.case is not None for worker in workers):
            yield from _listen(workers, report)
    finally:
        for worker in workers:
            with suppress(OSError):
                worker.pipe.send(None)
        for worker in workers:
            worker.runner.join()
            worker.pipe.close()


def _listen(workers: list[_Worker], report: Report) -> Iterator[Outcome]:
    """Wait for a message from any busy worker."""
    ready = wait([worker.pipe for worker in workers if worker.case is not None])
    for worker in workers:
        if worker.case is None or worker.pipe not in ready:
            continue
        message = worker.receive()
        if isinstance(message, float):
            report(worker.case, message)
        else:
            case, worker.case = worker.case, None
            yield case, message


class _Worker:
    """The command's end of a worker."""

    def __init__(self, extract: Extract, *, fork: bool) -> None:
        self.case: str | None = None
        self.pipe, theirs = multiprocessing.Pipe()
        start: Any = multiprocessing.get_context("fork").Process if fork else threading.Thread
        self.runner = start(target=_serve_in_process if fork else _serve, args=(theirs, extract), daemon=True)
        self.runner.start()
        if fork:
            theirs.close()  # so that the worker's death ends the pipe

    def give(self, case: str, world: Path) -> None:
        self.case = case
        with suppress(OSError):  # `receive` reports a worker that has died
            self.pipe.send((case, world))

    def receive(self) -> float | Exception | None:
        """The share of its case that is done, or the outcome."""
        try:
            return self.pipe.recv()
        except EOFError, OSError:
            self.runner.join()
            return RuntimeError("its worker ended without a result. If memory ran out, give a lower --jobs")


class _Stopped(BaseException):
    """The command has told a worker to stop."""


def _serve(pipe: Connection, extract: Extract) -> None:
    reported = 0

    def progress(done: int, total: int) -> None:
        nonlocal reported
        if pipe.poll():
            raise _Stopped
        if (reached := _REPORTS * done // total) != reported:
            reported = reached
            pipe.send(done / total)

    with pipe, suppress(_Stopped, EOFError):
        while task := pipe.recv():
            try:
                extract(task[0], task[1], progress)
            except CASE_FAULTS as fault:
                pipe.send(fault)
            else:
                pipe.send(None)


def _serve_in_process(pipe: Connection, extract: Extract) -> None:
    # A terminal or a scheduler signals the whole group. The command alone reacts, and then stops its workers.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    keep_freed_heaps()
    _serve(pipe, extract)


def _exit_with_parent() -> None:
    """A worker that outlived a killed command would keep the next run out of its case."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
