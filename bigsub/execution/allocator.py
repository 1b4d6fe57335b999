"""Keeping glibc from handing memory back that the next block needs again."""

import ctypes
import platform
from functools import cache

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3
#: Where glibc, left alone, lets its own threshold rise to. A thread's heaps are twice that.
LARGEST_REUSED_BYTES = 32 << 20


@cache
def reuse_freed_memory() -> None:
    """For a command or a worker. A program that only imports bigsub keeps its own settings.

    Under Dask, every array over 128 kB is mapped afresh, and any thread unmaps a heap as soon as it
    is empty. The page faults that follow can double a task's time.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, LARGEST_REUSED_BYTES)
        mallopt(M_TRIM_THRESHOLD, 2 * LARGEST_REUSED_BYTES)
        mallopt(M_TOP_PAD, 2 * LARGEST_REUSED_BYTES)
