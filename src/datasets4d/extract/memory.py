"""Keeping the memory of one frame's arrays for the next. Otherwise a tenth of the time goes to page faults."""

import ctypes
import platform

import numpy as np

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # glibc's numbers for its settings


def keep_freed_blocks() -> None:
    """Raise glibc's thresholds for returning memory, which follow the largest block freed so far, up to 32 MiB.

    It changes no setting, so it suits a library call. The block is never touched.
    """
    np.empty(31 << 20, np.uint8)


def keep_freed_heaps() -> None:
    """Also keep the threads' heaps. This holds for the rest of the process, so it suits only a worker of our own."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 32 << 20)
        mallopt(_TRIM_THRESHOLD, 1 << 30)
        mallopt(_TOP_PAD, 64 << 20)
