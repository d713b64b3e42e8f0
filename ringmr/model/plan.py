"""The Plan: everything that a node needs to run its part of a job. Every interface compiles to one."""

from typing import Literal

from msgspec import Struct

from ringmr.model.buckets import OutMode, Selection
from ringmr.model.manifest import Block, segments_of
from ringmr.model.submission import Shape

# A key's position is its partition's place in the unit, and then these leading bits of its hash.
# Unlike a count, it is the same on every holder at every time, so ranges never lose or double a key.
POSITION_BITS = 24

# A key's rank, its place within its slot, is below this. A task that reads a slot covers a range of ranks.
RANKS = 1 << 32


class BucketPart(Struct, frozen=True):
    """The chosen keys of a bucket in some partitions that have the same holders."""

    name: str
    segment: str
    epoch: int  # A holder in this layout or a later one has every write that the job must see.
    holders: tuple[str, ...]
    sizes: dict[int, int]  # The partitions in order, each with an estimate of its bytes.
    selection: Selection
    keys: dict[int, list[str]] | None = None  # The selection's list of keys, by partition.

    @property
    def size(self) -> int:
        return sum(self.sizes.values())


Source = Block | BucketPart


class BucketOutput(Struct, frozen=True):
    name: str
    mode: OutMode | Literal["create"]
    segment: str  # Where a replacement is built.
    fold: str = ""  # To reduce: the worker's module whose `folder` joins a stored value and a new one.

    def stage(self, after: int) -> "Stage":
        """The stage that writes the bucket, from the slots of one that ends in a `BucketSink`."""
        return Stage("store", "", b"", shuffles=[after], runs_empty=True, writes=self)


class InputSplit(Struct, frozen=True, array_like=True):
    """The input of one task: records `start` to `stop` of neighbouring blocks, or positions in a bucket."""

    blocks: list[Block]
    start: int
    stop: int
    bucket: BucketPart | None = None

    @property
    def placement(self) -> int:
        return next(iter(self.bucket.sizes)) if self.bucket else self.blocks[0].placement

    @property
    def is_inline(self) -> bool:
        return bool(self.blocks and self.blocks[0].inline)

    @property
    def size(self) -> int:
        if self.bucket:
            return self.bucket.size
        size, records = sum(block.size for block in self.blocks), sum(block.records for block in self.blocks)
        return size * (self.stop - self.start) // max(1, records)


class Stage(Struct, frozen=True):
    """Tasks that run one operator: a task for each unit of `scan`, or for each slot of `shuffles`."""

    name: str
    runtime: str  # The worker's runtime that understands `operator`. The engine looks into neither.
    operator: bytes
    scan: list[InputSplit] = []
    shuffles: list[int] = []  # Earlier stages, all with the same slot count.
    broadcasts: list[int] = []  # Earlier stages whose whole output every task reads.
    slots: int = 0  # How many ways the output is cut. With 0 it is part of the job's result.
    tasks_min: int = 0  # If given, a task takes several slots that hold little, down to so many tasks.
    runs_empty: bool = False  # Whether a slot that received nothing still gets a task.
    writes: BucketOutput | None = None  # The node then writes the slot's items there, and no runtime runs.
    looks_up: bool = False  # Whether its pieces name keys of buckets, which the node then reads for it.

    @property
    def upstream(self) -> list[int]:
        return self.shuffles + self.broadcasts


class Output(Struct, frozen=True):
    """A dataset name, and the generation of it that was reserved for the job."""

    name: str
    generation: int
    overwrite: bool


class Awaited(Struct, frozen=True):
    """One input of a job that waits: another job's result, or what the input had at submission."""

    job: str | None = None
    blocks: list[Block] = []
    parts: list[BucketPart] = []


class Waits(Struct, frozen=True):
    """What the stages will be compiled from, once the jobs among the inputs have ended."""

    shape: Shape
    inputs: list[Awaited]
    into: BucketOutput | None = None

    @property
    def jobs(self) -> list[str]:
        return list(dict.fromkeys(given.job for given in self.inputs if given.job is not None))


class Environment(Struct, frozen=True, omit_defaults=True):
    """What the processes that run a job's tasks must be like."""

    requires: tuple[str, ...] = ()
    pins: tuple[str, ...] | None = None  # The versions that `requires` came to, once it is resolved.
    imports: tuple[str, ...] = ()  # Installed modules that the code names, which can be imported ahead.
    shared: bool = False  # Whether no user's code runs, so that other jobs can use the same processes.

    @property
    def is_resolved(self) -> bool:
        return not self.requires or self.pins is not None


class Plan(Struct, frozen=True):
    id: str
    stages: list[Stage]
    code: bytes  # Shared by all stages, and sent to each worker once.
    sources: dict[str, str] = {}  # What to call each input segment, should its blocks be lost.
    members: list[str] = []  # The live nodes at submission, clockwise.
    zones: list[str] = []  # Of the members, in their order.
    format: str = "pairs"  # Of the result's blocks.
    output: Output | None = None
    task_timeout: float | None = None
    speculate: bool = False
    max_bad_records: int = 0  # So many input records that cannot be read are set aside. One more fails it.
    waits: Waits | None = None  # In place of stages.
    environment: Environment = Environment()

    def width(self, stage: int) -> int:
        """The number of units or slots that the stage reads."""
        shuffles = self.stages[stage].shuffles
        return self.stages[shuffles[0]].slots if shuffles else len(self.stages[stage].scan)

    @property
    def bucket_output(self) -> BucketOutput | None:
        return self.stages[-1].writes if self.stages else self.waits.into if self.waits else None

    @property
    def input_segments(self) -> list[str]:
        """What must be kept while the job runs. A bucket that it is building counts too."""
        units = [unit for stage in self.stages for unit in stage.scan]
        for given in self.waits.inputs if self.waits else ():
            units += [InputSplit(given.blocks, 0, 0), *(InputSplit([], 0, 0, part) for part in given.parts)]
        buckets = {each.segment for each in (*(unit.bucket for unit in units), self.bucket_output) if each}
        return segments_of([block for unit in units for block in unit.blocks]) + sorted(buckets)
