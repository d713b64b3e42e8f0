"""What nodes tell clients about jobs."""

from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from ringmr.errors import JobFailed, JobRefused
from ringmr.model.manifest import Manifest

JobState = Literal["running", "done", "failed", "cancelled"]
# delivered: an action returned it, and no Job for it. evicted: a full disk needed the room.
Dropped = Literal["delivered", "evicted"]
BAD_RECORD_LENGTH_MAX = 2000  # A longer record that is set aside is kept by its start.


class Failure(Struct, frozen=True):
    message: str
    traceback: str = ""
    file: str | None = None
    line: int | None = None
    record: Any = None  # Plain JSON data, shortened if it was large.
    log: str = ""  # What the failing task had printed.
    replay: bytes = b""  # The failing task, cut down to run again elsewhere.
    raised: bool = False  # Of a bad record: whether the job's code raised on it. Else it could not be read.
    is_null: bool = False  # Whether `record` is None because that is the record, and not for want of one.

    @property
    def has_record(self) -> bool:
        return self.is_null or self.record is not None


def too_many_bad(limit: int, problem: str) -> str:
    return f"there are more than {limit:,} bad records; in this one, {problem}" if limit else problem


def too_many_errors(limit: int) -> str:
    return f"more than {limit:,} records raised an error, which is the limit that `max_errors` sets"


def reuse_note(reused: int, tasks: int, changed: list[str]) -> str:
    why = "; ".join(changed)
    if not reused:
        return why and f"not reused: {why}"
    if reused == tasks:
        return "reused: its 1 task" if tasks == 1 else f"reused: all {tasks:,} tasks"
    return f"reused: {reused:,} of {tasks:,} tasks" + (why and f"; not the rest: {why}")


class StageStatus(Struct, frozen=True):
    name: str
    tasks: int
    done: int
    running: int
    reruns: int
    progress: float  # From 0 to 1.
    seconds: float  # Summed over the tasks in the result, as are the figures below.
    longest_seconds: float
    input_bytes: int
    local_bytes: int  # The input that was already on the node which read it.
    output_bytes: int
    nodes: dict[str, int]  # Finished tasks by node.
    median_seconds: float = 0.0
    largest_input_bytes: int = 0  # Of one task.
    heaviest_keys: list[tuple[str, int]] = []  # A key's repr, and about how many values the stage gave it.
    reused: int = 0  # Of the tasks that are done, those whose output an earlier job made,
    saved_seconds: float = 0.0  # and the time that they took then.
    changed: list[str] = []  # In a job that reuses or resumes: why its other tasks run.

    @property
    def reuse_note(self) -> str:
        return reuse_note(self.reused, self.tasks, self.changed)


class JobSummary(Struct, frozen=True):
    id: str
    name: str
    state: JobState
    submitted: float
    ended: float | None = None
    out: str | None = None
    result_bytes: int = 0  # Of one copy of the unnamed result that the job keeps.
    result_dropped: Dropped | None = None  # Why it keeps that no longer.


class JobStatus(JobSummary, frozen=True, kw_only=True):
    stored: bool = False  # Whether the ring has agreed on the outcome.
    error: str | None = None
    traceback: str = ""
    file: str | None = None
    line: int | None = None
    record: Any = None
    is_null: bool = False  # As a Failure's.
    replayable: bool = False  # Whether `ringmr replay` can run what failed.
    progress: float | None = None  # While it runs: the estimated share of its work that is done, from 0 to 1.
    stages: list[StageStatus] = []
    counters: dict[str, int | float] = {}
    bad_records: list[Failure] = []  # Those that were set aside, once the job has ended.
    columns: list[str] | None = None  # Of a query's result, once it is planned.
    refused: bool = False  # Whether it failed because its request proved wrong when it was planned.
    waits_for: str | None = None  # In words: other jobs, or a node that meets a step's demand.
    awaited: list[str] = []  # The ids of those jobs.
    updates: list[bytes] = []  # Once it is done: what each task added to accumulators, pickled.
    resumes: str | None = None  # The job whose finished tasks it took over.
    resumable: bool = False
    advice: str = ""  # How to resume it, if it has done work that is worth that.

    def failure(self) -> JobFailed:
        kind = JobRefused if self.refused else JobFailed
        return kind(
            self.error or "", self.traceback, self.file, self.line, self.record, self.is_null, self.advice
        )


# done: its output is part of the result. unused: another attempt's was chosen, or its input was redone.
# lost: its output was. died: its node did. stopped: it was no longer needed, or its input was gone.
Fate = Literal["running", "done", "unused", "lost", "died", "failed", "stopped"]


class Finished(Struct, frozen=True):
    """A job that is done, and whose outcome is stored. Its result's blocks hold their own bytes."""

    status: JobStatus
    result: Manifest


class Submitted(Struct, frozen=True):
    id: str
    finished: Finished | UnsetType = UNSET  # Only if the request prefers that.


class Bar(Struct, frozen=True, omit_defaults=True, gc=False):
    """An attempt at a task. In a job with very many, several alike that followed one another."""

    node: str
    lane: int  # Attempts that ran on a node at the same time have different ones.
    stage: int
    start: float  # In seconds since the submission, as is `end`.
    end: float
    fate: Fate
    unit: int  # Of the stage's input, or the slot. A task that splits passes it on to its parts.
    attempts: int = 1
    rerun: bool = False
    handed_on: int = 0  # The number of new tasks that it split off.
    split_at: float | None = None  # When it first did.
    input_bytes: int = 0
    error: str = ""


class Timeline(Struct, frozen=True):
    seconds: float = 0.0  # From the submission to the end, or until now.
    bars: list[Bar] = []
