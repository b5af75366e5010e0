"""How a server's or a worker's process sets up its garbage collector and its allocator."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


@contextmanager
def importing() -> Iterator[None]:
    """Collecting takes a fifth of torch's and scikit-learn's import, and would walk them ever after."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def keep_freed_memory(size: int) -> None:
    """glibc would hand buffers back to the kernel, and the next request or shard would fault them in."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_ARENA_MAX, 1)  # or each thread would keep its own
        mallopt(M_MMAP_THRESHOLD, size // 4)
        mallopt(M_TRIM_THRESHOLD, size)
