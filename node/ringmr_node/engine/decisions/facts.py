"""Facts: all that is known of a job's progress. The set only grows, so nodes merge it without agreeing."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct, msgpack
from msgspec.structs import replace

from ringmr.model.manifest import Block, Segment
from ringmr.model.plan import Plan
from ringmr.model.reports import Failure
from ringmr_node.cluster.members import NodeId
from ringmr_node.worker.protocol import Piece

AttemptId = int


class TaskId(NamedTuple):
    stage: int
    unit: int  # Of the stage's scan, or the slot.
    start: int
    stop: int

    @property
    def place(self) -> tuple[int, int, int]:
        """The same for all attempts that repeat one another, since a split moves only the stop."""
        return self.stage, self.unit, self.start


class MadeBy(NamedTuple):
    """The job and the task under whose names reused output is stored."""

    job: Segment
    task: TaskId


class _Fact(Struct, frozen=True, array_like=True, tag=True, kw_only=True, gc=False):
    at: float = 0.0  # The wall time of the node that stated it. It is shown, and decides nothing.


class Started(_Fact, frozen=True):
    """The task's owner gave it to a node, itself or one that asked."""

    attempt: AttemptId
    task: TaskId
    node: NodeId
    boot: int


class Split(_Fact, frozen=True):
    """The task became several. The attempt goes on with the first of them."""

    started: Started
    cuts: list[int]
    time: int

    @property
    def tasks(self) -> list[TaskId]:
        task = self.started.task
        ends = zip([task.start, *self.cuts], [*self.cuts, task.stop], strict=True)
        return [TaskId(task.stage, task.unit, start, stop) for start, stop in ends]

    @property
    def age(self) -> tuple[int, AttemptId]:
        return self.time, self.started.attempt


class Slow(_Fact, frozen=True):
    """A task of a stage with a limit has run for a while, so later ones should not wait for it."""

    task: TaskId


class Receipt(_Fact, frozen=True, kw_only=True):
    attempt: AttemptId
    task: TaskId
    node: NodeId
    time: int  # Logical. It limits waste, and safety does not rest on it.
    basis: int  # The digest of the upstream output that it read.
    digest: int  # Of its own output.
    pieces: list[Piece]  # Of a result, or of inline output. Others are listed only where they are held.
    inline: bytes | None
    note: bytes
    counters: dict[str, int | float]
    log: str
    seconds: float
    input_bytes: int
    local_bytes: int
    heavy: dict[str, int] = {}  # How many values its most frequent keys had, by their repr.
    bad_records: list[Failure] = []
    drawn: dict[int, str] = {}  # The random states that it drew from, and what to say if another task did.
    quota: int = 0  # In a stage with a limit: the records at which it was to stop.
    records: int = 0
    output_bytes: int = 0
    empty_slots: bytes = b""  # A bit for each slot, up to the last that it wrote nothing to.
    profile: str = ""  # Its sampled stacks, folded.
    updates: bytes = b""  # For the client.
    carries_classes: bool = False  # As in the Report.
    made_by: MadeBy | None = None  # Unless that is this job.
    blocks: tuple[Block, ...] = ()  # Of a large result, in place of `pieces`. Most are indirect.

    def maker(self, job: str) -> MadeBy:
        """Given the job whose receipt it is."""
        return self.made_by or MadeBy(job, self.task)

    def as_kept(self, job: str) -> "Receipt":
        return replace(self, made_by=self.maker(job), time=0, at=0.0, profile="")

    def wrote_to(self, slot: int) -> bool:
        return slot >= 8 * len(self.empty_slots) or not self.empty_slots[slot >> 3] >> (slot & 7) & 1

    @property
    def age(self) -> tuple[int, AttemptId]:
        return self.time, self.attempt


def empty_slots_of(pieces: Iterable[Piece], slots: int) -> bytes:
    """For a receipt. After a full shuffle it is empty, so that receipts do not grow with the ring."""
    empty = ((1 << slots) - 1) & ~sum(1 << slot for slot in {piece.slot for piece in pieces})
    return empty.to_bytes((empty.bit_length() + 7) // 8, "little")


class Abandoned(_Fact, frozen=True):
    """The attempt ended with no output. Enough strikes against one task fail the job."""

    attempt: AttemptId
    task: TaskId
    strikes: float = 0
    failure: Failure | None = None
    full: NodeId | None = None  # It found its disk full, and leaves the job to nodes that have space.
    quota: int = 0  # As a receipt's.
    blind: NodeId | None = None  # It does not see a file, and leaves the job's files to nodes that do.


class Lost(_Fact, frozen=True):
    """Names an attempt, never a digest, or the rerun's equal receipt would be lost too."""

    attempt: AttemptId
    task: TaskId


class Cancelled(_Fact, frozen=True, kw_only=True):
    reason: str = ""  # Unless a user asked for it.


Fact = Started | Split | Slow | Receipt | Abandoned | Lost | Cancelled
Origin = str  # One boot of one node.
Counts = dict[Origin, int]


def adopted_by(plan: Plan) -> list[Split | Receipt]:
    """The facts that a job begins with. They are in its Plan, and so in no node's log."""
    return msgpack.decode(plan.reuse.facts, type=list[Split | Receipt]) if plan.reuse else []


class Run(Struct, frozen=True, array_like=True):
    """Facts that one origin stated one after another."""

    origin: Origin
    first: int
    facts: list[Fact]


class FactLog:
    """Each origin's facts in order, with no gaps, so that a count says exactly what a node knows."""

    def __init__(self) -> None:
        self._facts: dict[Origin, list[Fact]] = {}

    def count(self, origin: Origin) -> int:
        return len(self._facts.get(origin, ()))

    def counts(self) -> Counts:
        return {origin: len(facts) for origin, facts in self._facts.items()}

    def add(self, run: Run) -> Run | None:
        """The part of the run that is new, or None if it would leave a gap."""
        known = self.count(run.origin)
        if run.first > known:
            return None
        new = run.facts[known - run.first :]
        self._facts.setdefault(run.origin, []).extend(new)
        return Run(run.origin, known, new)

    def since(self, counts: Counts) -> list[Run]:
        known = ((origin, counts.get(origin, 0), facts) for origin, facts in self._facts.items())
        return [Run(origin, first, facts[first:]) for origin, first, facts in known if first < len(facts)]
