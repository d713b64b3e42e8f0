"""Tuning malloc for processes that move blocks."""

import ctypes

# For the environment of a new process. Its heap then has a 512th of the page faults.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}

_LIBC = ctypes.CDLL(None)
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def keep_freed_memory(size: int) -> None:
    """What malloc gives back to the system costs a page fault for every 4 kB when it is needed again."""
    if mallopt := getattr(_LIBC, "mallopt", None):  # The musl C library has neither function.
        mallopt(_TRIM_THRESHOLD, size)
        mallopt(_MMAP_THRESHOLD, min(size // 2, 32 << 20))
        mallopt(_ARENA_MAX, 1)  # Or each thread would keep that much.


def return_freed_memory() -> None:
    """One small allocation at the top of glibc's heap keeps all that was freed below it resident."""
    if trim := getattr(_LIBC, "malloc_trim", None):
        trim(0)
