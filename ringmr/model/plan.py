"""A job as it is stored: first its JobSpec, and then its Plan, which is all that a node needs to run it."""

from typing import Literal, NamedTuple

from msgspec import Struct

from ringmr.model.attachments import segments_attached
from ringmr.model.demand import NO_DEMAND, Demand
from ringmr.model.file_inputs import Reading
from ringmr.model.graph import Environment, Graph
from ringmr.model.reuse import Resubmission, Reuse
from ringmr.model.sinks import ResultTarget, Target
from ringmr.model.sources import InputSplit, JobInput

# A key's rank, its place within its slot, is below this. A task that reads a slot covers a range of ranks.
RANKS = 1 << 32


class JobOptions(Struct, frozen=True, omit_defaults=True):
    target: Target = ResultTarget()
    timeout: float | None = None  # So many seconds after its submission, the job is cancelled.
    task_timeout: float | None = None
    speculate: bool = False
    max_bad_records: int = 0  # So many input records that cannot be read are set aside. One more fails it.
    max_errors: int = 0  # Likewise for records on which the job's code raises.
    parent: str | None = None  # The job whose planning needs this one's result.
    reuse: bool = False
    resumes: str | None = None  # The job whose finished tasks it takes over.
    resubmission: Resubmission | None = None  # With none, it cannot be resumed.


def pieces_segment(job: str) -> str:
    """The name by which a register keeps a job's pieces."""
    return f"{job}.pieces"


class JobSpec(Struct, frozen=True, tag=True):
    """A job that has not been planned."""

    id: str
    inputs: list[JobInput]
    graph: Graph | None  # None if it depends on what the inputs hold.
    options: JobOptions = JobOptions()
    frontend: str = ""  # Which then compiles the request.
    request: bytes = b""
    planners: list[str] = []  # These nodes try to plan it first, and then any other.

    @property
    def code(self) -> bytes:
        return self.graph.code if self.graph else self.request

    @property
    def awaited(self) -> list[str]:
        return list(dict.fromkeys(given.job for given in self.inputs if given.job is not None))

    @property
    def is_ready(self) -> bool:
        return all(given.is_ready for given in self.inputs)

    @property
    def segments(self) -> list[str]:
        """What must be kept until the job ends."""
        read = {each for part in (*self.inputs, self.options.target) for each in part.segments}
        return sorted(read.union(segments_attached(self.graph.environment.attachments if self.graph else ())))


class Side(NamedTuple):
    """Where an operator gets the records of one of its parents."""

    kind: Literal["stream", "shuffle", "broadcast"]  # A stream is the scan, or the operator before.
    stages: tuple[int, ...] = ()  # Places in the stage's `shuffles` or `broadcasts`.


class Operator(NamedTuple):
    payload: bytes  # The front end's.
    sides: tuple[Side, ...] = ()
    branch: tuple[int, ...] = ()  # For a positional one: which parent it came by, at each union on the way.


class Output(NamedTuple):
    """How a stage's tasks divide what they write among its slots."""

    # sample: as forward, and each task notes some of its keys. range: by boundaries from those samples.
    # result: as blocks. target: as the sink connector's own last stage reads it.
    kind: Literal["hash", "fixed", "forward", "sample", "range", "result", "target"] = "result"
    payload: bytes = b""  # The exchange's operator.
    share: tuple[int, int] = (0, 1)  # Which of how many stages this is that feed the exchange.
    target: Target = ResultTarget()  # In the job's last stages. Its type chooses their writer.
    format: str = "pairs"  # Of the result's blocks.

    @property
    def keeps_order(self) -> bool:
        """Whether each task writes to one slot, its band, which neighbouring tasks share."""
        return self.kind in ("forward", "sample")

    def band(self, unit: int, width: int, slots: int) -> int:
        stage, stages = self.share
        return (stage * width + unit) * slots // (stages * width)


class Limit(NamedTuple):
    """Only the first records are needed of what the stages that share an output give."""

    records: int
    window: int  # At most so many unfinished tasks are open at a time.


class Stage(Struct, frozen=True):
    """Tasks that run the same operators: one for each split of `scan`, or for each slot of `shuffles`."""

    name: str
    operators: tuple[Operator, ...] = ()
    output: Output = Output()
    scan: list[InputSplit] = []
    shuffles: list[int] = []  # Earlier stages, all with the same slot count.
    broadcasts: list[int] = []  # Earlier stages whose whole output every task reads.
    slots: int = 0  # How many ways the output is cut. With 0 it is part of the job's result.
    tasks_min: int = 0  # If given, a task takes several slots that hold little, down to so many tasks.
    runs_empty: bool = False  # Whether a slot that received nothing still gets a task.
    may_split: bool = True  # Whether a slow task may hand on the rest of its range.
    source: str = "exchange"  # The source connector of a stage with no scan.
    sink: str = ResultTarget.connector  # The sink connector that runs its tasks.
    limit: Limit | None = None
    demand: Demand = NO_DEMAND  # Of each task.
    is_positional: bool = False  # Whether its operators see a record's place in the whole input,
    is_numbered: bool = False  # or the number of a scan's task.
    stride: int = 0  # With `tasks_min`: the number of tasks, if kept output has fixed that.
    bands: list[int] = []  # Of a scan's tasks, if kept output has fixed them.

    def band(self, unit: int) -> int:
        """Of a scan's task."""
        return self.bands[unit] if self.bands else self.output.band(unit, len(self.scan), self.slots)

    @property
    def upstream(self) -> list[int]:
        return self.shuffles + self.broadcasts


class Plan(Struct, frozen=True, tag=True):
    id: str
    stages: list[Stage]
    runtime: str
    code: bytes = b""
    environment: Environment = Environment()
    options: JobOptions = JobOptions()
    labels: dict[str, str] = {}  # What to call each input segment, should its blocks be lost.
    members: list[str] = []  # The live nodes when it was planned, clockwise.
    zones: list[str] = []  # Of the members, in their order.
    format: str = "pairs"  # Of the result's blocks.
    columns: list[str] | None = None
    readings: dict[int, Reading] = {}  # Of the inputs that are read in place, by their places in the job.
    reuse: Reuse | None = None

    def width(self, stage: int) -> int:
        """The number of splits or slots that the stage reads."""
        shuffles = self.stages[stage].shuffles
        return self.stages[shuffles[0]].slots if shuffles else len(self.stages[stage].scan)

    @property
    def awaited(self) -> list[str]:
        return []

    @property
    def segments(self) -> list[str]:
        """What must be kept until the job ends."""
        parts = [split for stage in self.stages for split in stage.scan]
        read = {each for part in (*parts, self.options.target) for each in part.segments}
        read.update(self.reuse.segments if self.reuse else ())
        return sorted(read.union(segments_attached(self.environment.attachments)))
