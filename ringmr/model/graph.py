"""The logical graph: what a job computes, with no word on how many tasks do it or where.

Every front end gives one, and the planner makes a Plan of it. Nodes name earlier nodes by their index. An
`operator` is the front end's own description of some work, which only its runtime looks into.
"""

from typing import Literal

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from ringmr.model.attachments import Attachment
from ringmr.model.demand import NO_DEMAND, Demand
from ringmr.model.file_inputs import FileRange

TASK_BYTES_MIN = 256 << 10  # Below this, another task costs more than it gains. Slow tasks split later.
TASK_BYTES_MAX = 20 << 20  # Raising it helps combiners, and makes a death cost more.
SLOT_BYTES = 8 << 20  # Input per slot: small enough for a reducer's table to stay near the cache.


class Splitting(Struct, frozen=True):
    """Where a source may be cut into tasks, and how much a task should read."""

    between: Literal["records", "blocks", "files"] = "records"
    bytes_min: int = TASK_BYTES_MIN
    bytes_max: int = TASK_BYTES_MAX
    # Between files, one that is not compressed is still divided: towards so many tasks, within these bounds.
    tasks: int = 1
    file_bytes: tuple[int, int] = (1, 1 << 62)


class Source(Struct, frozen=True, tag=True):
    inputs: tuple[int, ...]  # Of the job's inputs. With none, one task runs and reads nothing.
    splitting: Splitting = Splitting()
    blocks: list[int] | None = None  # Only these blocks of its one input can hold what the job needs.
    single: bool = False  # Whether later transforms rely on one task reading it all.
    ranges: list[FileRange] | None = None  # As `blocks`, for files that are read in place.
    # The record at which each task starts, and then their number. Such tasks may be empty, and never split.
    cuts: tuple[int, ...] = ()
    fetched_bytes: int = 0  # What its records stand for, if they only name what the job's code then reads.


class Transform(Struct, frozen=True, tag=True):
    """Records in, records out. With several parents that are not exchanges, it takes all their records."""

    parents: tuple[int, ...]
    operator: bytes = b""  # With none it does nothing, which makes a union.
    name: str = ""
    grows: bool = False  # Whether it may give more than it takes.
    ordered: bool = False  # Whether a later step chooses among its records by their order.
    positional: bool = False  # Whether it tells records apart by their places in the input.
    runs_empty: bool = False  # Whether it runs for a slot that received nothing.
    optional: tuple[int, ...] = ()  # A join's sides whose unmatched records drop out: those can be broadcast.
    broadcast: bool | None = None  # Whether one of them is. With None, the planner decides by their sizes.
    fetches: str = ""  # A source connector, which brings each task what the task's pieces name.
    # Only so many of its first records are needed. It must feed a gather, a forward or a result, as may
    # others with the same limit, which they then share in order. Each task stops at its `quota`.
    limit: int | None = None
    demand: Demand = NO_DEMAND  # A stage has the greatest of its transforms'.


# hash: by a hash of the key. range: in key order. gather: all to one task. broadcast: all to every task.
# fixed: by the front end's function, into so many partitions. forward: as they lie, but stored for reuse.
ExchangeKind = Literal["hash", "range", "gather", "broadcast", "fixed", "forward"]


class Exchange(Struct, frozen=True, tag=True):
    parents: tuple[int, ...]
    kind: ExchangeKind
    operator: bytes = b""  # For a hash, a combiner that runs before it. For a range, what gives the keys.
    partitions: int = 0  # For a fixed one.


class Sink(Struct, frozen=True, tag=True):
    """The job's output. The job says where that goes."""

    parents: tuple[int, ...]
    format: str = "pairs"  # Of the result's blocks.


Node = Source | Transform | Exchange | Sink


class Environment(Struct, frozen=True, omit_defaults=True):
    """What the processes that run a job's tasks must be like."""

    requires: tuple[str, ...] = ()
    pins: tuple[str, ...] | None = None  # The versions that `requires` came to, once it is resolved.
    # Installed modules that the code names, which can be imported ahead. With None, nothing may be.
    imports: tuple[str, ...] | None = ()
    pure: bool = False  # Whether the code leaves its process as it was, so that a later job can have it.
    shared: bool = False  # Whether no user's code runs, so that other jobs can use the same processes.
    attachments: tuple[Attachment, ...] = ()  # Each is a file on the node before a task starts there.
    variables: bytes = b""  # The job's `env`, sealed.
    variable_names: tuple[str, ...] = ()
    seed: int | None = (
        None  # For what the code draws as it is loaded. With None, it follows from the job's id.
    )
    aliases: tuple[tuple[str, str], ...] = ()  # An earlier job's id for a class, with this job's.

    def seed_for(self, job: str) -> int:
        return xxh3_64_intdigest(job.encode()) if self.seed is None else self.seed

    @property
    def is_resolved(self) -> bool:
        return not self.requires or self.pins is not None


class Graph(Struct, kw_only=True):
    runtime: str  # The module whose `run(task)` understands the operators.
    code: bytes = b""  # Shared by all operators, and sent to each worker once.
    nodes: list[Node] = []  # The last is the sink.
    environment: Environment = Environment()
    columns: list[str] | None = None  # Of a result that is a table.
    slot_bytes: int = SLOT_BYTES
    exchange_bytes: int | None = None  # An estimate of the largest exchange. With None, the input's size.
    is_spread: bool = False  # Whether even a tiny input is to be shared among all workers.

    def add(self, node: Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1
