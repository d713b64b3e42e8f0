"""What a node and its workers say to each other.

Tasks and calls are pickled, so that each brings its own `run`. Replies are msgpack: a node loads no pickle.
"""

import os
import struct
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, ClassVar, Generic, Protocol, TypeVar, get_args

import msgspec
from msgspec import Struct

from ringmr.data.encoding.blocks import checksum
from ringmr.errors import JobFailed
from ringmr.model.calls import Permits
from ringmr.model.demand import NO_DEMAND, Demand
from ringmr.model.files import Access
from ringmr.model.graph import Environment
from ringmr.model.limits import CALL_SECONDS_MAX
from ringmr.model.plan import Operator, Output, Side
from ringmr.model.reports import Failure
from ringmr.trust.sealing import Secrets

R = TypeVar("R")
Devices = tuple[int, ...]  # Places among a node's GPUs.

SHARES_MAX = 1 + 1e-9  # Of one device. Ten shares of 0.1 must fit, however their sum is rounded.
FRAME_HEAD = struct.Struct("!QI")  # A request's serial number, which its replies repeat, and the size.


class Damaged(Exception):
    """A file that should hold an input is missing or fails its checksum."""


class Unseen(JobFailed):
    """A file that is read in place is out of this node's reach, or is not the one that was listed."""


class Extent(Struct, frozen=True, array_like=True, gc=False):
    """Where a block or a piece is on this node."""

    path: str
    offset: int
    size: int
    checksum: int
    records: int
    inline: bytes | None = None
    is_mixed: bool = False  # As in Block.

    def read_ahead(self) -> None:
        """Blocks are written past the page cache, so the first reading of one waits for the disk."""
        if self.inline is None and self.size:
            with suppress(OSError), open(self.path, "rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), self.offset, self.size, os.POSIX_FADV_WILLNEED)

    def read(self) -> bytes:
        if self.inline is not None:
            return self.inline
        assert self.path, "it is outside the task's range, and no rerun would bring it"
        try:
            with open(self.path, "rb", buffering=0) as file:
                file.seek(self.offset)
                data = file.read(self.size)
        except OSError:
            raise Damaged(self) from None
        if checksum(data) != self.checksum:
            raise Damaged(self)
        return data


class Piece(Struct, frozen=True, array_like=True, gc=False):
    """Part of a task's output. In the result's stage it is a block, and has no slot."""

    slot: int
    offset: int
    size: int
    checksum: int
    records: int


class Report(Struct, frozen=True):
    pieces: list[Piece] = []
    inline: bytes | None = None  # The whole output, if it is small. There is no file then.
    note: bytes = b""  # For every task of the stages that read this one.
    counters: dict[str, int | float] = {}
    log: str = ""
    failure: Failure | None = None
    damaged: Extent | None = None
    unseen: Failure | None = None
    disk_error: str | None = None
    bad_records: list[Failure] = []
    heavy: dict[str, int] = {}  # The keys that it emitted most values for, by their repr.
    drawn: dict[int, str] = {}  # Digests of random states that it drew from, which no other task may.
    carries_classes: bool = False  # Whether its output may hold classes of the job's own.
    updates: bytes = b""  # What the job's code has for the client, such as its part of an accumulator.
    profile: str = ""  # Its sampled stacks, folded.


class Trace(Struct, frozen=True, array_like=True):
    """What a task has printed so far, and its sampled stacks."""

    place: tuple[int, int, int]  # Its stage, unit and start.
    log: str
    profile: str


class WorkerCall(Struct, Generic[R], frozen=True):
    """Work that the event loop must not do itself, because it decodes records or runs a user's code."""

    seconds: ClassVar[float | None] = CALL_SECONDS_MAX  # Then its worker is killed.
    doing: ClassVar[str] = "the work for this request"

    def run(self) -> R:
        """Called in a worker. Import heavy modules here, so that the node does not load them."""
        raise NotImplementedError

    def isolation(self) -> str | None:
        """If it runs a user's Python: a name for that code. Only calls with one name share a process."""
        return None


class TaskSpec(Struct, frozen=True, kw_only=True):
    job: str
    code: bytes | None = None  # None once this worker has it.
    runtime: str
    operators: tuple[Operator, ...] = ()
    output: Output = Output()
    target_access: Access | None = None  # For an output that lies outside the ring.
    stage: int = 0
    unit: int = 0  # Which of the stage's `width` splits or slots this is.
    width: int = 1
    start: int = 0
    stop: int
    is_whole_stage: bool = False  # Whether its stage has no other task, unless this one splits.
    quota: int | None = None  # In a stage with a limit: the task ends once it has given so many records.
    blocks: list[Extent] = []
    offset: int = 0  # The source's records before those blocks.
    input: int = 0  # Which of the job's inputs they are of.
    reader: str = ""  # In place of blocks: a source's module whose `batches(task)` reads `scan`.
    scan: Any = None
    shuffles: Sequence[Sequence[Extent]] = []  # For each stage read: this slot's pieces, in input order.
    broadcasts: list[list[Extent]] = []
    notes: list[bytes] = []
    slots: int = 0
    band: int | None = None  # Its slot in an output that keeps the order, if the Plan fixes that.
    path: str = ""  # Of the file for its output.
    inline_bytes_max: int = 16 << 10
    log_bytes_max: int = 2048
    slice_seconds: float | None = None  # With more work than this left, the task hands the rest on.
    split_max: int = 1
    timeout: float | None = None
    careful: bool = False  # Write down each record before touching it, since an earlier attempt crashed.
    max_bad_records: int = 0
    environment: Environment = Environment()
    demand: Demand = NO_DEMAND
    devices: Devices = ()

    def pieces(self, side: Side) -> list[Extent]:
        """Those that an operator gets from one of its parents, in input order."""
        stages = self.broadcasts if side.kind == "broadcast" else self.shuffles
        return [piece for at in side.stages for piece in stages[at]]


CUT_SHORT_FILE = "cut-short"  # Beside the workers' own files. A busy worker reads no message, but sees this.


class Fork(Struct, tag=True, array_like=True):
    """To a template, with a socket: start a worker on it or, with `imports`, another template."""

    stem: str  # Of its files' names.
    imports: list[str] | None


class End(Struct, tag=True, array_like=True):
    """To a template: end and reap that child."""

    stem: str


class Forget(Struct, frozen=True):
    job: str


class SetVariables(Struct, frozen=True):
    """To a worker, before any of a job's code."""

    values: dict[str, str]


class Done(Struct, tag=True, array_like=True):
    result: msgspec.Raw
    imported: list[str] = []  # Modules that later workers had better find imported.
    has_exit_work: bool = False  # Whether the job has left files open, or handlers to run at exit.


class Refused(Struct, tag=True, array_like=True):
    status: int
    message: str


class Shortened(Struct, tag=True, array_like=True):
    """The running task now stops at the first cut. The ranges after it are for new tasks."""

    cuts: list[int]


class Beat(Struct, tag=True, array_like=True):
    """The task is within its time limit."""


class Sampled(Struct, tag=True, array_like=True):
    """The running task's profile so far."""

    profile: str


class Stuck(Struct, tag=True, array_like=True):
    """A record is past the time limit. The worker ends itself after saying so."""

    failure: Failure


class NeedPermits(Struct, tag=True, array_like=True):
    """So many calls of a step with a rate wait to start. The node answers with Permits."""

    step: int
    rate: float
    wanted: int


Reply = Done | Refused | Shortened | Beat | Sampled | Stuck | NeedPermits


class Crashed(Exception):
    """The worker died, or had to be killed. `strikes` weighs how surely the task is to blame."""

    def __init__(self, failure: Failure, strikes: float) -> None:
        super().__init__(failure.message)
        self.failure = failure
        self.strikes = strikes


STRIKES_MAX = 4  # A task with so many fails its job.


class Workers(Protocol):
    """The pool, as the rest of the node sees it."""

    count: int
    gpus: int
    # The node provides these.
    permits: Callable[[str, NeedPermits], Awaitable[Permits]]  # For a job.
    secrets: Secrets

    async def run(self, spec: TaskSpec, on_split: Callable[[list[int]], None]) -> Report:
        """Cancelling this kills the worker."""

    async def call(self, call: WorkerCall[R], job: str = "", environment: Environment | None = None) -> R:
        """Cancelling this does too. With a `job`, it runs in one of that job's own processes."""

    async def resolve(self, environment: Environment) -> Environment:
        """With the versions that its packages come to on this node."""

    def prepare(self, job: str, environment: Environment) -> bool:
        """Install the job's packages in the background. True once its tasks need not wait for that."""

    def traces(self, job: str) -> list[Trace]:
        """Of the job's last few tasks here, and then of those that run."""

    def forget(self, job: str) -> None: ...

    def cut_short(self) -> None:
        """From now on, each task that can split ends after its current record, and hands the rest on."""


@cache
def reply_decoder(kind: type) -> msgspec.msgpack.Decoder[Any]:
    """A decoder for R, given a subclass of a struct that is generic in R."""
    return msgspec.msgpack.Decoder(get_args(kind.__orig_bases__[0])[0])  # type: ignore[attr-defined]
