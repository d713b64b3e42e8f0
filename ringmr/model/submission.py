"""The request that submits a job."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from ringmr.model.folders import Write
from ringmr.model.manifest import Manifest

BAD_RECORDS_MAX = 10_000  # They are kept in the job's record, so a higher limit is refused.


class Step(Struct, frozen=True, omit_defaults=True):
    """One operation of a job, without its functions. A narrow one needs no shuffle."""

    kind: Literal["scan", "narrow", "union", "reduce", "cogroup", "join", "sort", "limit"]
    name: str = ""
    parents: tuple[int, ...] = ()  # Earlier steps.
    input: int | None = None  # Which of the job's inputs a scan reads. With None, all of them.
    grows: bool = False  # Whether it may yield more records than it receives.
    optional: tuple[int, ...] = ()  # A join's sides whose unmatched records drop out: those can be broadcast.
    broadcast: bool | None = None  # The user's word on that.
    count: Annotated[int, Meta(ge=0)] = 0  # Of the elements that a limit keeps.


class Shape(Struct, frozen=True):
    """What planning needs to know about a job's code. The last step gives the result."""

    steps: list[Step]


class Code(Struct, frozen=True, omit_defaults=True):
    """A job's functions, as a job file's text or as a pickle."""

    source: str | None = None
    filename: str = "job.py"
    pickle: bytes | None = None
    python: str = ""  # The bytecode version of the pickle.
    pure: bool = False  # Whether the pickle's functions leave their process as it was.
    params: dict[str, Any] = {}
    bundle: bytes = b""  # The modules, files and requirements that go with it.


# `NAME`, `dataset:NAME`, `job:ID`, `bucket:NAME`, `range:N`, or blocks that were uploaded for this job alone.
Input = str | Manifest


class Submission(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    input: Input | list[Input]
    source: str | None = None
    builtin: str | None = None
    pickle: bytes | None = None
    python: str = ""
    pure: bool = False
    bundle: bytes = b""
    shape: Shape | None = None  # Saves the node from loading the code to find out.
    name: Annotated[str, Meta(max_length=200)] = ""
    params: dict[str, Any] = {}
    sort: bool = False
    out: str | None = None
    out_mode: Literal["replace", "merge", "reduce"] | None = None  # For an `out` of bucket:NAME.
    overwrite: bool = False
    append: bool = False
    write: Write | None = None  # In place of `out`.
    task_timeout: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    speculate: bool = False
    max_bad_records: Annotated[int, Meta(ge=0, le=BAD_RECORDS_MAX)] = 0
