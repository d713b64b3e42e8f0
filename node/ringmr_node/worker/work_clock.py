"""How long a task would have taken so far with a core to itself."""

import os
import threading
from contextlib import suppress
from time import monotonic, process_time

WATCHER = "watcher"  # The thread that watches a task. It may hold the GIL while it waits for a core.


def _queued_seconds() -> float:
    """How long the task's thread and its watcher were ready to run, but had no core. Only Linux tells."""
    nanoseconds = 0
    # The main thread's `native_id` is still that of the process which this one was forked from.
    for thread in os.getpid(), *(each.native_id for each in threading.enumerate() if each.name == WATCHER):
        with suppress(OSError), open(f"/proc/self/task/{thread}/schedstat", "rb", buffering=0) as file:
            nanoseconds += int(file.read().split()[1])
    return nanoseconds / 1e9


class WorkClock:
    def __init__(self) -> None:
        self._began, self._cpu, self._queued = monotonic(), process_time(), _queued_seconds()

    def read(self) -> tuple[float, float]:
        """Those seconds, and how many times longer it has really taken."""
        passed = monotonic() - self._began
        unqueued = passed - (_queued_seconds() - self._queued)
        seconds = min(passed, max(unqueued, process_time() - self._cpu))
        return seconds, passed / seconds if seconds > 0 else 1.0
