"""Connections to indexes stay open between calls, since opening and closing cost more than a lookup."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from time import monotonic, sleep

_IDLE_SECONDS = 10.0  # Then it is closed, which frees its cache, and the disk if the index was removed.
_IDLE_MAX = 3
_CACHE_KIB = 12 << 10

_idle: dict[tuple[str, int], tuple[sqlite3.Connection, float]] = {}  # By path and inode, oldest first.
_lock = threading.Lock()


def _close_old() -> None:
    with _lock:
        for file, (connection, since) in list(_idle.items()):
            if len(_idle) > _IDLE_MAX or monotonic() - since > _IDLE_SECONDS:
                del _idle[file]
                connection.close()


@cache
def _start_closing() -> None:
    def watch() -> None:
        while True:
            sleep(_IDLE_SECONDS / 2)
            _close_old()

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def connected(path: str) -> Iterator[sqlite3.Connection]:
    file = path, os.stat(path).st_ino
    with _lock:
        kept = _idle.pop(file, None)
    connection = kept[0] if kept else sqlite3.connect(path, timeout=30, check_same_thread=False)
    try:
        if not kept:
            connection.executescript(f"PRAGMA synchronous = NORMAL; PRAGMA cache_size = -{_CACHE_KIB}")
        yield connection
    except BaseException:
        connection.close()
        raise
    with _lock:
        _idle[file] = connection, monotonic()
    _start_closing()
    _close_old()
