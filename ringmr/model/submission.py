"""The request that submits a job."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import asdict

from ringmr.model.attachments import Attachment, Digest
from ringmr.model.calls import Concurrency, Errors, Rate, Retries
from ringmr.model.demand import AMOUNT_MAX, NO_DEMAND, Demand
from ringmr.model.file_inputs import FileSet
from ringmr.model.files import Access
from ringmr.model.folders import Write
from ringmr.model.manifest import Manifest, Segment

BAD_RECORDS_MAX = 10_000  # They are kept in the job's record, so a higher limit is refused.
PARTITIONS_MAX = 10_000  # Each task before a repartition writes a piece for each, so more are refused.
# How a result is read. "elements" need no column types, and a "table" needs no elements.
# "parts" are lines, which each task writes as they stand to one file of a folder, named by the task's number.
ResultUse = Literal["elements", "either", "table", "parts"]


class Step(Struct, frozen=True, omit_defaults=True):
    """One operation of a job, without its functions. A narrow one needs no shuffle."""

    kind: Literal["scan", "narrow", "union", "reduce", "cogroup", "join", "sort", "limit", "repartition"]
    name: str = ""
    parents: tuple[int, ...] = ()  # Earlier steps.
    input: int | None = None  # Which of the job's inputs a scan reads. With None, all of them.
    grows: bool = False  # Whether it may yield more records than it receives.
    optional: tuple[int, ...] = ()  # A join's sides whose unmatched records drop out: those can be broadcast.
    broadcast: bool | None = None  # The user's word on that.
    reads_ahead: bool = False  # Then it may take a task's whole input before it is seen to be slow.
    count: Annotated[int, Meta(ge=0)] = 0  # Of the elements that a limit keeps, or of a repartition's tasks.
    demand: Demand = NO_DEMAND
    cuts: tuple[int, ...] = ()  # Of a scan whose tasks the job chooses, as in a Source. So is the next.
    fetched_bytes: Annotated[int, Meta(ge=0)] = 0

    @property
    def fixes_tasks(self) -> bool:
        """Whether the job chooses the tasks of the stage that it begins."""
        return self.kind == "repartition" or bool(self.cuts)


class Shape(Struct, frozen=True, omit_defaults=True):
    """What planning needs to know about a job's code. The last step gives the result."""

    steps: list[Step]
    result: ResultUse = "elements"


class Code(Struct, frozen=True, omit_defaults=True):
    """A job's functions, as a job file's text or as a pickle."""

    source: str | None = None
    filename: str = "job.py"
    pickle: bytes | None = None
    python: str = ""  # The bytecode version of the pickle.
    pure: bool = False  # Whether the pickle's functions leave their process as it was.
    params: dict[str, Any] = {}
    bundle: bytes = b""  # The modules, files and requirements that go with it.
    pickled_in: Digest | None = None  # The attachment that holds a large pickle. `pickle` is empty then.
    concurrency: int | None = None  # For a job file's mapper, as is the rate.
    rate: float | None = None
    retries: int = 0
    max_errors: int = 0
    compile: bool = True


class InputObject(Manifest, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Files that the nodes read in place: `paths`, with a `format`, read `options` and `storage_options`.

    Without `paths`, it is the manifest of blocks that were uploaded for this job alone.
    """

    format: str = ""
    paths: list[str] = field(default_factory=list)  # URLs, or whole paths that every node sees.
    options: dict[str, Any] = field(default_factory=dict)
    storage_options: dict[str, Any] = field(default_factory=dict)
    access: Access | None = None  # In place of storage options: what they came to on the client.
    listed: FileSet | None = None  # Local files as the client sees them, which the nodes must see too.
    upload_reason: str = ""  # When a job is only explained: why the listed files would be uploaded.
    whole_paths: list[str] = field(default_factory=list)  # By which `resume` lists those files again.

    @staticmethod
    def of(manifest: Manifest) -> "InputObject":
        return InputObject(**asdict(manifest))

    @property
    def manifest(self) -> Manifest:
        return Manifest(*(getattr(self, name) for name in Manifest.__struct_fields__))

    @property
    def label(self) -> str:
        return f"{self.paths[0]:.200}" + (f" and {len(self.paths) - 1:,} more" if self.paths[1:] else "")

    @property
    def refusal(self) -> str:
        """How an error begins that says that these files can be read only if they are uploaded."""
        return f"the nodes cannot read {self.label} in place: "


# `NAME`, `dataset:NAME`, `job:ID`, `bucket:NAME`, `range:N`, or a URL such as `file:///data/`.
Input = str | InputObject


class Submission(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    input: Input | list[Input]
    source: str | None = None
    builtin: str | None = None
    pickle: bytes | None = None
    python: str = ""
    pure: bool = False
    bundle: bytes = b""
    pickled_in: Digest | None = None
    attachments: tuple[Attachment, ...] = ()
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
    cpus: Annotated[float, Meta(ge=0, le=AMOUNT_MAX)] | None = None  # For the steps that do not say.
    gpus: Annotated[float, Meta(ge=0, le=AMOUNT_MAX)] | None = None
    max_bad_records: Annotated[int, Meta(ge=0, le=BAD_RECORDS_MAX)] = 0
    concurrency: Concurrency | None = None
    rate: Rate | None = None
    retries: Retries = 0
    max_errors: Errors = 0
    compile: bool = True  # Whether simple functions may run as column operations.
    env: dict[str, str] = {}  # Secrets. A node stores them only sealed.
    reuse: bool = False  # Whether it takes earlier tasks' output from the cache, and leaves its own there.
    resumes: Segment | None = None  # A job that failed or was cancelled, whose finished tasks it takes over.
