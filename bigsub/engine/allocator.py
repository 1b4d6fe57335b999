"""Dask starts its workers with glibc set to map every array over 128 kB afresh.

The page faults then take as long as a task's products.
"""

import ctypes
import os
import platform
from functools import cache

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
#: Where glibc, left alone, lets its own threshold rise to.
LARGEST_REUSED_BYTES = 32 << 20


@cache
def reuse_freed_memory() -> None:
    if "MALLOC_TRIM_THRESHOLD_" in os.environ and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, LARGEST_REUSED_BYTES)
        mallopt(M_TRIM_THRESHOLD, 2 * LARGEST_REUSED_BYTES)
