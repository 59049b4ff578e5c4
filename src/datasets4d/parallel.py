"""Threads: how many the process may use."""

import os


def cores() -> int:
    """The threads that CPU-bound work may use in this process."""
    return len(os.sched_getaffinity(0))
