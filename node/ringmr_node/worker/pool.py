"""The pool: warm workers, replaced one by one, inside the node's memory budget."""

import asyncio
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from time import monotonic, process_time

import msgspec
import psutil

from ringmr.allocator import return_freed_memory
from ringmr.compute.shipping.environments import install, installed
from ringmr.compute.shipping.requirements import PackagesNeeded
from ringmr.errors import BadInput, RingError
from ringmr.protocol.health import Usage
from ringmr.protocol.reports import Failure
from ringmr_node.worker.orders import Crashed, Errand, Forget, R, Report, TaskOrder, reply_decoder
from ringmr_node.worker.process import WorkerProcess

NODE_BYTES = 90_000_000  # Of the budget, what the node process itself may need.
WORKER_BYTES_MIN = 100_000_000
_SPILL_SHARE = 0.45  # Of its share, what a worker fills before it spills. Spilling needs room too.
_SPILL_BYTES_MAX = 1 << 30  # Larger tables gain nothing.
_ERRANDS_MAX = 2  # At a time. More wait.
_SPARE_SECONDS = 10.0  # An idle worker beyond the count ends after this.
_WATCH_SECONDS = 0.05
_TRIM_SECONDS = 10.0  # So often the node gives back the holes in its heap, which malloc would keep for good.


def workers_within(memory: int) -> int:
    return max(1, (memory - NODE_BYTES) // WORKER_BYTES_MIN)


class Pool:
    def __init__(self, folder: Path, workers: int, memory: int) -> None:
        if memory < NODE_BYTES + workers * WORKER_BYTES_MIN:
            least = (NODE_BYTES + workers * WORKER_BYTES_MIN) // 10**6
            raise BadInput(
                f"a node with {workers} workers needs --memory {least}MB or more; or use fewer workers"
            )
        self.count = workers
        self._folder = folder
        self.memory = memory
        self._spill_bytes = min(_SPILL_BYTES_MAX, int((memory - NODE_BYTES) / workers * _SPILL_SHARE))
        self._numbers = count()
        self._idle: list[WorkerProcess] = []
        self._busy: list[WorkerProcess] = []
        self._in_use = asyncio.Event()
        self._errands = asyncio.Semaphore(_ERRANDS_MAX)
        self._node = psutil.Process()
        self._retired_cpu_seconds = 0.0
        self._cache = folder.with_name("environments")
        self._installs: dict[tuple[str, ...], asyncio.Task[Path]] = {}  # Those under way.
        self._packages: dict[str, asyncio.Task[Path]] = {}  # By job.

    def start(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir()
        self._idle = [self._spawn() for _ in range(self.count)]

    def close(self) -> None:
        for worker in self._idle + self._busy:
            worker.close()
        for task in self._installs.values():
            task.cancel()

    def _spawn(self, packages: Path | None = None) -> WorkerProcess:
        return WorkerProcess(self._folder / str(next(self._numbers)), self._spill_bytes, packages)

    def _install(self, requires: list[str]) -> asyncio.Task[Path]:
        """Shared by all who need the same packages meanwhile. A failure is tried again for the next job."""
        key = tuple(requires)

        def ended(task: asyncio.Task[Path]) -> None:
            del self._installs[key]
            if not task.cancelled():
                task.exception()  # The job that wanted it may be gone.

        if key not in self._installs:
            self._installs[key] = asyncio.create_task(install(requires, self._cache))
            self._installs[key].add_done_callback(ended)
        return self._installs[key]

    def _retire(self, worker: WorkerProcess) -> None:
        self._idle.remove(worker)
        self._retired_cpu_seconds += worker.cpu_seconds()
        worker.close()

    @contextmanager
    def _worker(self, packages: Path | None) -> Iterator[WorkerProcess]:
        for worker in [worker for worker in self._idle if not worker.alive]:
            self._retire(worker)
        if fitting := [worker for worker in self._idle if worker.packages == packages]:
            self._idle.remove(worker := fitting[-1])
        else:
            worker = self._spawn(packages)
        self._busy.append(worker)
        self._in_use.set()
        finished = False
        try:
            yield worker
            finished = True
        except (RingError, PackagesNeeded):
            finished = True
            raise
        finally:
            self._busy.remove(worker)
            worker.idle_since = monotonic()
            self._idle.append(worker)
            if not finished:
                self._retire(worker)

    async def run(self, order: TaskOrder, on_split: Callable[[list[int]], None]) -> Report:
        if self.is_preparing(order.job):
            raise Crashed(Failure("the task waits for the job's packages to be installed"), strikes=0)
        try:
            packages = self._packages[order.job].result() if order.job in self._packages else None
        except BadInput as error:
            return Report(failure=Failure(str(error)))
        try:
            with self._worker(packages) as worker:
                sent = msgspec.structs.replace(order, code=None) if order.job in worker.jobs else order
                worker.jobs.add(order.job)
                return msgspec.msgpack.decode(await worker.ask(sent, on_split, order.timeout), type=Report)
        except PackagesNeeded as needed:
            self._packages[order.job] = installing = self._install(needed.requires)
            if installed(needed.requires, self._cache):
                await asyncio.wait([installing])
        return await self.run(order, on_split)

    async def errand(self, errand: Errand[R]) -> R:
        try:
            return await self._errand(errand, None)
        except PackagesNeeded as needed:
            return await self._errand(errand, await asyncio.shield(self._install(needed.requires)))

    async def _errand(self, errand: Errand[R], packages: Path | None) -> R:
        async with self._errands:
            try:
                async with asyncio.timeout(errand.seconds):
                    with self._worker(packages) as worker:
                        reply = await worker.ask(errand)
                result: R = reply_decoder(type(errand)).decode(reply)
                return result
            except TimeoutError:
                raise BadInput(f"{errand.doing} ran past the time limit of {errand.seconds:g} s") from None
            except Crashed as crash:
                raise BadInput(f"{crash.failure.message}\n{crash.failure.log}".strip()) from None

    def is_preparing(self, job: str) -> bool:
        return job in self._packages and not self._packages[job].done()

    def forget(self, job: str) -> None:
        self._packages.pop(job, None)
        for worker in self._idle + self._busy:
            if job in worker.jobs:
                worker.jobs.remove(job)
                worker.tell(Forget(job))

    def memory_used(self) -> int:
        return self._node.memory_info().rss + sum(worker.resident() for worker in self._idle + self._busy)

    def usage(self) -> Usage:
        working = sum(worker.cpu_seconds() for worker in self._idle + self._busy)
        cpu_seconds = process_time() + working + self._retired_cpu_seconds
        return Usage(memory=self.memory_used(), memory_limit=self.memory, cpu_seconds=cpu_seconds)

    async def supervise(self) -> None:
        trimmed = monotonic()
        while True:
            self._in_use.clear()
            if not self._busy:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._in_use.wait(), _SPARE_SECONDS)
            await asyncio.sleep(_WATCH_SECONDS)
            if self.memory_used() > self.memory:
                self._make_room()
            self._keep_count()
            if not self._busy and monotonic() - trimmed > _TRIM_SECONDS:
                return_freed_memory()
                trimmed = monotonic()

    def _keep_count(self) -> None:
        """Of plain workers. One with packages comes on top for as long as it is used, if there is room."""
        rested = [worker for worker in self._idle if monotonic() - worker.idle_since > _SPARE_SECONDS]
        if len(self._idle) + len(self._busy) < self.count:
            self._idle.insert(0, self._spawn())
        elif special := [worker for worker in rested if worker.packages]:
            self._retire(special[0])
        elif rested and sum(worker.packages is None for worker in self._idle) > self.count:
            self._retire(rested[0])

    def _make_room(self) -> None:
        idle = max(self._idle, key=WorkerProcess.resident, default=None)
        if idle and (len(self._idle + self._busy) > self.count or idle.resident() > self._spill_bytes):
            self._retire(idle)
        elif self._busy:
            largest = max(self._busy, key=WorkerProcess.resident)
            largest.condemn(
                f"the job's code used {largest.resident() // 10**6} MB in one worker, which with the node "
                f"and its other workers exceeds the memory budget of {self.memory // 10**6} MB; "
                "hold less, or raise --memory"
            )
