"""Times one side of a contest in a process of its own, with its memory, requests and bytes."""

import json
import multiprocessing
import os
import re
import resource
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

LATENCY = 0.05


class Server:
    """The loopback Hub, in another process."""

    def __init__(self) -> None:
        command = [sys.executable, "-m", "tests.loopback", f"--latency={LATENCY}"]
        self.process: Any = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )
        self.url = self.process.stdout.readline().strip()

    def publish(self, folder: Path) -> str:
        """A new repo, of which nothing is known."""
        repo = f"bench/r{time.time_ns()}"
        print(repo, folder, file=self.process.stdin)
        self.process.stdout.readline()
        return repo

    def reset(self) -> dict[str, int]:
        with urllib.request.urlopen(f"{self.url}/reset") as answer:
            return json.load(answer)


@dataclass
class Contest:
    """Each side is called to set a round up, outside the timing, and returns what is timed."""

    work: str
    ours: Callable[[], Callable[[], object]]
    peer_name: str = ""
    peer: Callable[[], Callable[[], object]] | None = None
    target: str = ""
    cores: int = 2
    rounds: int = 3
    peer_rounds: int | None = None  # for a peer that is too slow to repeat as often


def _kilobytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def _rounds(side: Callable[[], Callable[[], object]], contest: Contest, server: Server, results: Any) -> None:
    from datasets4d.runtime import process

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: contest.cores])
    seconds, before = [], _kilobytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")
    for _ in range(
        1 + (contest.rounds if side is contest.ours or contest.peer_rounds is None else contest.peer_rounds)
    ):
        process.reset()
        timed = side()
        server.reset()
        start = time.perf_counter()
        peak = timed()
        seconds.append(peak if isinstance(peak, Seconds) else time.perf_counter() - start)
        peak = peak if isinstance(peak, Peak) else None
    child = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    grown = peak or max(_kilobytes("VmHWM"), child) - before
    results.send({"seconds": statistics.median(seconds[1:] or seconds), "peak_mb": grown / 1000, **server.reset()})


class Seconds(float):
    """The time that another process measured itself."""


class Peak(int):
    """The kilobytes that a command held at most."""


def command(*arguments: object) -> Callable[[], Peak]:
    """Running Python with these arguments. A small parent starts it, since a child inherits its parent's peak."""
    parent = (
        "import os, sys; _, s, u = os.wait4(os.spawnv(1, sys.argv[1], sys.argv[1:]), 0); print(); print(s, u.ru_maxrss)"
    )

    def run() -> Peak:
        done = subprocess.run(
            [sys.executable, "-ISc", parent, sys.executable, *map(str, arguments)], capture_output=True, text=True
        )
        status, peak = map(int, done.stdout.split()[-2:])
        if status:
            raise RuntimeError(done.stdout + done.stderr)
        return Peak(peak)

    return run


def measure(side: Callable[[], Callable[[], object]], contest: Contest, server: Server) -> dict[str, float]:
    """The median of the rounds after one to warm up. Memory is the most that any one process grew by."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_rounds, args=(side, contest, server, sender))
    process.start()
    sender.close()
    result = receiver.recv()
    process.join()
    return result
