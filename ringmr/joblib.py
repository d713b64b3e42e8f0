"""Importing this registers the joblib backend "ringmr", which runs joblib's calls on a ring."""

import os
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import Any

from joblib import parallel_config, register_parallel_backend
from joblib.parallel import AutoBatchingMixin, ParallelBackendBase

from ringmr.client.executor.executor import Executor
from ringmr.client.sync.ring import Ring, connect, latest_open


@cache
def _connected(url: str | None, token: str | None) -> Ring:
    return connect(url, token)


def _default_ring() -> Ring:
    url = os.environ.get("RINGMR_URL")
    return (None if url else latest_open()) or _connected(url, os.environ.get("RINGMR_TOKEN"))


def _run_all(nested: tuple[Any, int | None], calls: list[Any]) -> list[Any]:
    with parallel_config(backend=nested[0], n_jobs=nested[1]):
        return [function(*arguments, **keywords) for function, arguments, keywords in calls]


class RingBackend(AutoBatchingMixin, ParallelBackendBase):  # type: ignore[misc]
    """`parallel_config` passes it `ring`, and any options of `Ring.executor`.

    The default ring is the one that RINGMR_URL names, else the latest that this process has open, else that
    of the nodes on this machine.
    """

    default_n_jobs = -1
    supports_retrieve_callback = True

    def __init__(self, ring: Ring | None = None, nesting_level: int | None = None, **options: Any) -> None:
        super().__init__(nesting_level=nesting_level)
        self._ring, self._options = ring, options
        self._executor: Executor | None = None

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise ValueError("n_jobs == 0 in Parallel has no meaning")
        if n_jobs is not None and n_jobs > 0:
            return n_jobs
        nodes = (self._ring or _default_ring()).status().nodes
        workers = sum(node.workers for node in nodes if node.state == "alive")
        return max(2, workers + 1 + (n_jobs or -1))  # With 1, joblib would make the calls in this process.

    def configure(self, n_jobs: int | None = -1, parallel: Any = None, **_: Any) -> int:
        self.parallel, self._n_jobs, self._executor = parallel, self.effective_n_jobs(n_jobs), None
        self.reset_batch_stats()
        return self._n_jobs

    def submit(self, func: Any, callback: Callable[[Future[Any]], None] | None = None) -> Future[Any]:
        if self._executor is None:
            self._executor = (self._ring or _default_ring()).executor(self._n_jobs, **self._options)
        # The batch is taken apart, so that the executor finds the large arguments that batches share.
        future = self._executor.submit(_run_all, self.get_nested_backend(), func.items)
        if callback:
            future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Future[Any]) -> Any:
        return out.result()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        executor, self._executor = self._executor, None
        if executor:
            executor.abort()


register_parallel_backend("ringmr", RingBackend)
