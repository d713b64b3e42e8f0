"""Where a job's output goes."""

from typing import ClassVar, Literal

from msgspec import Struct

from ringmr.model.buckets import PREFIX, OutMode
from ringmr.model.folders import FolderMode
from ringmr.model.schema import Schema


class _Target(Struct, frozen=True, tag=True):
    connector: ClassVar[str]  # The sink connector that reserves and commits it.
    # Whether the connector writes the output in a last stage of its own. Otherwise tasks write blocks.
    has_stage: ClassVar[bool] = False
    # Whether it lies outside the ring, where no garbage collection clears up after a failure.
    is_outside: ClassVar[bool] = False

    @property
    def out(self) -> str | None:
        """Its name, as users give it."""
        return None

    @property
    def segments(self) -> list[str]:
        """What must be kept while the job runs, besides the job's own blocks."""
        return []


class ResultTarget(_Target, frozen=True):
    """The output stays with the job, and has no name."""

    connector = "result"


class DatasetTarget(_Target, frozen=True):
    connector = "dataset"
    name: str
    overwrite: bool = False
    base: int | None = None  # If given, the only generation of the dataset that the job may replace.
    generation: int = 0  # The one that was reserved for the job.
    append: bool = False  # Then it has no generation: the output joins whatever the dataset holds by then.
    kinds: tuple[str, ...] = ()  # For an append to files: the kinds of record that they hold.
    schema: Schema = {}  # For an append to a table: the types that its columns keep.

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def out(self) -> str:
        return self.name


class BucketTarget(_Target, frozen=True):
    connector = "bucket"
    has_stage = True
    name: str
    mode: OutMode | Literal["create"]
    segment: str  # Where a replacement is built.
    fold: str = ""  # To reduce: the module whose `folder` joins a stored value and a new one.
    base: str | None = None  # If the job reads the bucket: the segment that it read, and alone may replace.

    @property
    def out(self) -> str:
        return PREFIX + self.name

    @property
    def segments(self) -> list[str]:
        return [self.segment]


class FolderTarget(_Target, frozen=True):
    connector = "folder"
    has_stage = True
    is_outside = True
    path: str
    format: str
    partition_by: list[str] = []
    mode: FolderMode = "error"
    compression: str = ""  # Parquet's codec, or else the extension that compression adds.
    access: bytes = b""  # Sealed.
    is_hadoop: bool = False  # Whether each task has one file, named by its number alone.
    proof: str = ""  # As in Write.
    # The rest is filled in when it is reserved.
    staging: str = ""  # The name of the subfolder for what is not committed.
    is_new: bool = False  # Whether the job made the folder.
    schema: Schema = {}  # Of the files that are there and stay.
    seen_by: list[str] = []  # The nodes that proved that they see it.
    keeps_tasks: bool = False  # Whether each task's rows get files of their own, however few they are.

    def __hash__(self) -> int:
        return hash(self.path)

    @property
    def out(self) -> str:
        return self.path


class BackupTarget(_Target, frozen=True):
    connector = "backup"
    is_outside = True
    path: str
    access: bytes  # Sealed.
    catalog: str  # Its draft, below the folder.
    number: int  # Of this backup, among the folder's.
    claim: str  # The job's, on the folder.
    losses: int = 0  # The layout's, when the job was submitted.
    seen_by: list[str] = []  # The nodes that proved that they see the folder.

    def __hash__(self) -> int:
        return hash(self.path)

    @property
    def out(self) -> str:
        return self.path


class RestoreTarget(_Target, frozen=True):
    """The datasets and buckets of a backup. Its first fields are as in a BackupTarget."""

    connector = "restore"
    is_outside = True  # The names keep what it stored, so its result is dropped in the same way.
    path: str
    access: bytes
    catalog: str
    backup: str  # The job that made it.
    names: list[str]  # Those that were asked for, if not all.
    overwrite: bool
    losses: int = 0
    datasets: list[DatasetTarget] = []
    buckets: list[BucketTarget] = []
    seen_by: list[str] = []

    def __hash__(self) -> int:
        return hash(self.path)

    @property
    def out(self) -> str:
        return f"the names in {self.path}"

    @property
    def segments(self) -> list[str]:
        return [bucket.segment for bucket in self.buckets]


Target = ResultTarget | DatasetTarget | BucketTarget | FolderTarget | BackupTarget | RestoreTarget


def connector_for(out: str | None) -> str:
    """The sink connector of an output by that name."""
    if out is None:
        return ResultTarget.connector
    if "/" in out:  # No name has one.
        return FolderTarget.connector
    return BucketTarget.connector if out.startswith(PREFIX) else DatasetTarget.connector
