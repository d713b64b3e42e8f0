"""Which running jobs are offered workers. Each costs time at every decision, so with many the rest queue.

Every node puts the jobs in the same order, and so the oldest is never held up by one that passes it over.
"""

from bisect import bisect_left, insort
from collections.abc import Callable

from ringmr_node.engine.job import Job

_OLDEST = 8  # And two for each of the ring's workers, which so many jobs of one task each keep busy.
_NEWEST = 4  # So that a query typed just now does not wait for the whole queue.


def _place(job: Job) -> tuple[float, str]:
    return job.summary.submitted, job.id


class Queue:
    def __init__(self, workers: Callable[[], int]) -> None:
        self.served: dict[str, Job] = {}  # Changed in place.
        self._workers = workers
        self._jobs: list[Job] = []

    def add(self, job: Job) -> None:
        insort(self._jobs, job, key=_place)
        self.refresh()

    def remove(self, job: Job) -> None:
        del self._jobs[bisect_left(self._jobs, _place(job), key=_place)]
        self.refresh()

    def refresh(self) -> None:
        """A job that only awaits the storing of its outcome takes no place."""
        self.served.clear()
        places = _OLDEST + 2 * self._workers()
        for job in self._jobs:
            self.served[job.id] = job
            if not job.progress.decided:
                places -= 1
            if not places:
                break
        self.served.update((job.id, job) for job in self._jobs[-_NEWEST:])
