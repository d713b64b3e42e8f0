"""The pool: worker processes inside the node's memory budget.

A worker that has run one job's code never runs another's, since no list of settings could undo all that code
may do to its process. The exception is code that is known to be pure. Work that runs no user's code shares
workers that stay warm.
"""

import asyncio
import shutil
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import count
from math import inf
from pathlib import Path
from time import monotonic, process_time

import msgspec
import psutil

from ringmr.allocator import return_freed_memory
from ringmr.errors import BadInput, RingError
from ringmr.model.attachments import FOLDER, FOLDER_VARIABLE
from ringmr.model.calls import Permits
from ringmr.model.graph import Environment
from ringmr.model.health import Usage
from ringmr.model.reports import Failure
from ringmr.trust.sealing import Secrets
from ringmr_node.worker.devices import Gpus, Variables
from ringmr_node.worker.installs import Installs
from ringmr_node.worker.process import WorkerProcess
from ringmr_node.worker.protocol import (
    CUT_SHORT_FILE,
    SHARES_MAX,
    Crashed,
    Devices,
    Forget,
    NeedPermits,
    R,
    Report,
    TaskSpec,
    Trace,
    WorkerCall,
    reply_decoder,
)
from ringmr_node.worker.templates import Root, Template, Templates

NODE_BYTES = 90_000_000  # Of the budget, what the node process itself may need.
WORKER_BYTES_MIN = 100_000_000
_SPILL_SHARE = 0.45  # Of its share, what a worker fills before it spills. Spilling needs room too.
_SPILL_BYTES_MAX = 1 << 30  # Larger tables gain nothing.
_IMPORT_AHEAD_BYTES_MIN = 1_000_000_000  # A smaller node has no room for templates with libraries.
_CALLS_MAX = 2  # At a time. More wait.
_IDLE_FOR_EACH = 8  # So many idle workers are kept for each that may run, for jobs that take turns.
_SPARE_SECONDS = 10.0  # An idle worker ends after this, unless a running job or the shared count needs it.
_REUSED_GROWTH_BYTES_MAX = 24 << 20  # Beside a job that needed more, a fork costs nothing.
_TRACES_FOR_EACH = (
    3  # Of a job's ended tasks, so many traces are kept for each worker. Older ones have receipts.
)
_WATCH_SECONDS = 0.05
_TRIM_SECONDS = 10.0  # So often the node gives back the holes in its heap, which malloc would keep for good.
_SHARED = ""  # The owner of workers that run no user's code.


def workers_within(memory: int) -> int:
    return max(1, (memory - NODE_BYTES) // WORKER_BYTES_MIN)


class Pool:
    permits: Callable[[str, NeedPermits], Awaitable[Permits]]
    secrets: Secrets

    def __init__(self, folder: Path, workers: int, memory: int, warm_up: str, gpus: int = 0) -> None:
        """`warm_up` is a module that every worker has imported, and whose `rehearse` a spare one runs."""
        if memory < NODE_BYTES + workers * WORKER_BYTES_MIN:
            least = (NODE_BYTES + workers * WORKER_BYTES_MIN) // 10**6
            raise BadInput(
                f"a node with {workers} workers needs --memory {least}MB or more; or use fewer workers"
            )
        self.count = workers
        self.gpus = gpus
        self._devices = Gpus(gpus)
        self._folder = folder
        self.memory = memory
        self._spill_bytes = min(_SPILL_BYTES_MAX, int((memory - NODE_BYTES) / workers * _SPILL_SHARE))
        self._numbers = count()
        common = {FOLDER_VARIABLE: str(folder.with_name(FOLDER)), **self._devices.hidden}
        self._templates = Templates(
            self._new_stem, self._spill_bytes, warm_up, memory >= _IMPORT_AHEAD_BYTES_MIN, common
        )
        self._spares_max = 2 if memory >= _IMPORT_AHEAD_BYTES_MIN else 1
        self._installs = Installs(folder.with_name("environments"))
        self._idle: list[WorkerProcess] = []  # The longest idle first.
        self._busy: list[WorkerProcess] = []
        self._traces: dict[str, deque[Trace]] = {}  # By job.
        self._in_use = asyncio.Event()
        self._calls = asyncio.Semaphore(_CALLS_MAX)
        self._node = psutil.Process()
        self._retired_cpu_seconds = 0.0

    def start(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir()
        self._templates.root(self._root())

    def close(self) -> None:
        for worker in self._idle + self._busy:
            worker.close()
        self._templates.close()
        self._installs.close()

    def _new_stem(self) -> Path:
        return self._folder / str(next(self._numbers))

    def _root(self, job: str = "", packages: Path | None = None, variables: Variables = ()) -> Root:
        """A job that is running goes on with the versions that it has loaded."""
        loaded = (worker.template.root.installed for worker in self._idle + self._busy if job in worker.jobs)
        installed = next(loaded, None)
        return Root(installed or self._templates.installed(), packages, variables)

    def _retire(self, worker: WorkerProcess) -> None:
        self._idle.remove(worker)
        self._retired_cpu_seconds += worker.cpu_seconds()
        worker.retire()

    def _take_idle(
        self, owner: str | None, root: Root, template: Template | None = None
    ) -> WorkerProcess | None:
        while fitting := [
            worker
            for worker in self._idle
            if (worker.owner, worker.template.root) == (owner, root) and template in (None, worker.template)
        ]:
            worker = fitting[0] if owner is None else fitting[-1]  # The warmest.
            if worker.alive:
                self._idle.remove(worker)
                return worker
            self._retire(worker)
        return None

    async def _fresh(self, root: Root, environment: Environment) -> WorkerProcess:
        template = await self._templates.template_for(root, environment.imports)
        while (used := [worker for worker in self._idle if worker.owner is not None]) and (
            len(used) >= _IDLE_FOR_EACH * self.count
            or self.memory_used() + self._spill_bytes * 3 // 2 > self.memory
        ):
            self._retire(used[0])
        return self._take_idle(None, root, template) or WorkerProcess(self._new_stem(), template)

    def _fork_ahead(self, template: Template) -> None:
        """In a loop of small jobs, one spare is ready while the next is still warming up."""
        while template.serves and self._spares(template) < self._spares_max:
            self._idle.append(WorkerProcess(self._new_stem(), template))

    def _spares(self, template: Template) -> int:
        return sum(worker.owner is None and worker.template is template for worker in self._idle)

    @asynccontextmanager
    async def _worker(self, owner: str, root: Root, environment: Environment) -> AsyncIterator[WorkerProcess]:
        variables = self.secrets.open(environment.variables, dict[str, str]) if environment.variables else {}
        worker = self._take_idle(owner, root) or await self._fresh(root, environment)
        worker.owner, worker.variables = owner, variables or worker.variables
        worker.is_unchanged &= environment.pure
        self._busy.append(worker)
        self._in_use.set()
        finished = False
        try:
            yield worker
            finished = True
        except RingError:
            finished = True
            raise
        finally:
            self._busy.remove(worker)
            worker.idle_since = monotonic()
            self._idle.append(worker)
            if not finished:
                self._retire(worker)

    async def run(self, spec: TaskSpec, on_split: Callable[[list[int]], None]) -> Report:
        environment = spec.environment
        try:
            packages = await self._installs.folder(spec.job, environment)
        except BadInput as error:
            return Report(failure=Failure(str(error)))
        root = self._root(spec.job, packages, self._devices.variables(spec.demand, spec.devices))
        async with self._worker(_SHARED if environment.shared else spec.job, root, environment) as worker:
            worker.devices, worker.share = spec.devices, spec.demand.share
            self._make_room_on(spec.devices)
            sent = msgspec.structs.replace(spec, code=None) if spec.job in worker.jobs else spec
            worker.jobs.add(spec.job)
            worker.task = spec
            try:
                done = await worker.ask(sent, on_split, spec.timeout, partial(self.permits, spec.job))
            except (asyncio.CancelledError, Crashed):
                self._keep(spec.job, worker.trace())
                raise
            finally:
                worker.task = None
        if not environment.shared:
            self._templates.note_common(done.imported)
        report = msgspec.msgpack.decode(done.result, type=Report)
        log = "" if report.failure else report.log  # A failure brings its own.
        self._keep(spec.job, Trace((spec.stage, spec.unit, spec.start), log, report.profile))
        return report

    def _keep(self, job: str, trace: Trace) -> None:
        if trace.log or trace.profile:
            self._traces.setdefault(job, deque(maxlen=_TRACES_FOR_EACH * self.count)).append(trace)

    def traces(self, job: str) -> list[Trace]:
        running = [worker.trace() for worker in self._busy if worker.task and worker.task.job == job]
        return [*self._traces.get(job, ()), *running]

    def _make_room_on(self, devices: Devices) -> None:
        """An idle worker still holds its model in the device's memory."""
        for device in devices:
            while idle := [worker for worker in self._idle if device in worker.devices]:
                if sum(each.share for each in idle + self._busy if device in each.devices) <= SHARES_MAX:
                    break
                self._retire(idle[0])

    async def call(self, call: WorkerCall[R], job: str = "", environment: Environment | None = None) -> R:
        environment = environment or Environment()
        packages = await self._installs.folder(job, environment)
        async with self._calls:
            root = self._root(job, packages)
            try:
                async with (
                    asyncio.timeout(call.seconds),
                    self._worker(job or call.isolation() or _SHARED, root, environment) as worker,
                ):
                    done = await worker.ask(call)
                result: R = reply_decoder(type(call)).decode(done.result)
                return result
            except TimeoutError:
                raise BadInput(f"{call.doing} ran past the time limit of {call.seconds:g} s") from None
            except Crashed as crash:
                raise BadInput(f"{crash.failure.message}\n{crash.failure.log}".strip()) from None

    async def resolve(self, environment: Environment) -> Environment:
        return await self._installs.resolve(environment)

    def prepare(self, job: str, environment: Environment) -> bool:
        return self._installs.prepare(job, environment)

    def forget(self, job: str) -> None:
        self._installs.forget(job)
        self._traces.pop(job, None)
        for worker in [worker for worker in self._idle if worker.owner == job]:
            is_needed = self._spares(worker.template) < max(self.count, self._spares_max)
            if is_needed and worker.is_unchanged and worker.growth() < _REUSED_GROWTH_BYTES_MAX:
                worker.owner, worker.devices = None, ()
            else:
                self._retire(worker)
                self._fork_ahead(worker.template)
        for worker in self._idle + self._busy:
            if job in worker.jobs:
                worker.jobs.remove(job)
                worker.tell(Forget(job))

    def cut_short(self) -> None:
        with suppress(OSError):  # The tasks then run to their ends.
            (self._folder / CUT_SHORT_FILE).touch()

    def memory_used(self, exactly_below: float = 0) -> int:
        """Forked processes share pages. Counting each page once takes time, and more in a large one."""
        family = [each.stats for each in self._idle + self._busy]
        family += [each.stats for each in self._templates.all.values()]
        used = self._node.memory_info().rss
        for stats in filter(None, family):
            with suppress(psutil.Error):
                memory = stats.memory_info()  # Pages of files are shared, and the kernel can drop them.
                own = memory.rss - memory.shared
                used += min(own, stats.memory_full_info().pss) if own < exactly_below else own
        return used

    def usage(self) -> Usage:
        working = sum(worker.cpu_seconds() for worker in self._idle + self._busy)
        cpu_seconds = process_time() + working + self._retired_cpu_seconds
        return Usage(
            memory=self.memory_used(WORKER_BYTES_MIN), memory_limit=self.memory, cpu_seconds=cpu_seconds
        )

    async def supervise(self) -> None:
        trimmed = monotonic()
        self._fork_ahead(await self._templates.template_for(self._root(), ()))
        while True:
            self._in_use.clear()
            if not self._busy:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._in_use.wait(), _SPARE_SECONDS)
            await asyncio.sleep(_WATCH_SECONDS)
            for worker in self._busy:
                if worker.stats and not worker.resident() and worker.alive:
                    worker.condemn()
            if self.memory_used() > self.memory:
                self._free_memory()
            self._retire_rested()
            self._templates.trim()
            if not self._busy and monotonic() - trimmed > _TRIM_SECONDS:
                return_freed_memory()
                trimmed = monotonic()

    def _retire_rested(self) -> None:
        shared = [worker for worker in self._idle if worker.owner == _SHARED][-self.count :]
        for worker in [worker for worker in self._idle if monotonic() - worker.idle_since > _SPARE_SECONDS]:
            is_bare_spare = worker.owner is None and worker.template.is_bare
            if not (is_bare_spare or worker in shared or worker.owner in worker.jobs):
                self._retire(worker)

    def _free_memory(self) -> None:
        if self._idle:
            self._retire(max(self._idle, key=WorkerProcess.resident))
        elif not self._templates.trim(everything=True) and self._busy and self.memory_used(inf) > self.memory:
            largest = max(self._busy, key=WorkerProcess.resident)
            largest.condemn(
                f"the job's code used {largest.resident() // 10**6} MB in one worker, which with the node "
                f"and its other workers exceeds the memory budget of {self.memory // 10**6} MB; "
                "hold less, or raise --memory"
            )
