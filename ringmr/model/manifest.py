"""How stored data is described: blocks, and the manifest that lists a dataset's blocks."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import asdict

from ringmr.errors import BadInput, Conflict
from ringmr.urls import shown

NAME_LENGTH_MAX = 200
COPIES = 3  # Of every block and every register.
# Of a new ring: enough for each of 1,000 nodes to hold some. More would make each bucket slower.
PARTITIONS = 384
# The places that a new block may have on the ring. So many spread evenly over thousands of nodes.
PLACEMENTS = range(1 << 16, (1 << 16) + (1 << 14))
# A register, a lease or a page holds segments, single blocks by their names, and pages by this and a name.
PAGE_MARK = "@"

# Segments and blocks name folders and files on disk, so their form is checked wherever one is decoded.
Segment = Annotated[str, Meta(pattern=r"\A[0-9a-f]{8,32}\Z")]
BlockName = Annotated[str, Meta(pattern=r"\A[0-9a-f]{8,32}/[0-9a-f]{1,8}-[0-9a-f]{16}\Z")]
Natural = Annotated[int, Meta(ge=0)]
WriteMode = Literal["create", "overwrite", "append"]
# For some of a block's columns, the least and greatest value that is not null, as Arrow casts them to text.
Bounds = dict[str, tuple[str, str]]
WITHOUT_SCHEMA = ("text", "jsonl", "json", "file", "pairs")  # The formats whose columns are not stored.


class Listed(NamedTuple):
    """A range of the blocks that a page lists."""

    page: BlockName
    start: Natural
    stop: Natural


class Block(Struct, frozen=True, array_like=True, gc=False):
    """Bytes that never change. A segment is the blocks of one upload or one job."""

    segment: Segment
    placement: (
        Natural  # Its place on the ring. Neighbours share one, so that a task can read several locally.
    )
    checksum: Natural
    size: Natural
    records: Natural  # 0 for a block that continues the previous block's last record.
    inline: bytes | None = None  # A small block is kept in whatever refers to it.
    is_mixed: bool = False  # As a job's input: a query's rows in it are read as a file's are, with no key.
    listed: Listed | None = None  # It is indirect, and stands for these. Only nodes see such a block.

    @property
    def name(self) -> str:
        return f"{self.segment}/{self.placement:x}-{self.checksum:016x}"


class StoredFile(Struct, frozen=True, array_like=True, gc=False):
    path: str
    size: Natural
    checksum: Natural
    encoding: str = "utf-8"  # Of the file that was put. Blocks hold UTF-8.
    records: Natural = 0
    # Where a dataset's file came from, so that an append knows it again; see appending.py.
    origin: str = ""
    stamp: str = ""
    generation: Annotated[int, Meta(ge=0, lt=1 << 32)] = 0  # Rises with each file from that origin.
    # What the dataset's own format and schema are worked out from, once other files have gone.
    format: str = ""
    schema: str = ""  # A key of the manifest's `schemas`, if it has known columns.
    is_output: bool = False  # It is a job's output or a batch of pairs, so its records do not bear its path.


class Manifest(Struct, frozen=True):
    format: str
    blocks: list[Block] = []
    files: list[StoredFile] = []  # In the order of their blocks.
    schema: dict[str, Any] = {}  # The columns of its CSV and Parquet files; see schema.py.
    bounds: dict[str, Bounds] = {}  # By block name, for the blocks of Parquet files.
    schemas: dict[str, dict[str, Any]] = {}  # Those of its files, each once.
    is_partial: bool = False  # Whether it has outputs, whose columns `schema` does not cover.

    @property
    def formats(self) -> set[str]:
        return set(self.format.split("+"))

    @property
    def has_schema(self) -> bool:
        """Whether `schema` covers every record."""
        return bool(self.schema) and not self.is_partial and self.formats.isdisjoint(WITHOUT_SCHEMA)

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files) if self.files else sum(b.size for b in self.blocks)

    @property
    def records(self) -> int:
        return sum(block.records for block in self.blocks)

    @property
    def segments(self) -> list[str]:
        return segments_of(self.blocks)


class Commit(Struct, frozen=True):
    """The request that gives uploaded blocks a name."""

    name: str
    upload: Segment  # Makes a resend safe.
    manifest: Manifest
    mode: WriteMode = "create"
    replaces: list[StoredFile] = []  # The files that an append takes out in the same write.


class DatasetInfo(Struct, frozen=True):
    name: str
    format: str
    size: int
    records: int
    files: int
    modified: float


class PutResult(DatasetInfo, frozen=True):
    """A dataset after files were put, and their paths in it."""

    added: list[str]
    skipped: list[str]  # It had these already.
    replaced: list[str] = []  # These had changed, and their old records are gone.

    @staticmethod
    def of(info: DatasetInfo, added: list[str], skipped: list[str], replaced: list[str]) -> "PutResult":
        return PutResult(**asdict(info), added=added, skipped=skipped, replaced=replaced)


def segments_of(blocks: list[Block]) -> list[str]:
    """What keeps them. An indirect block also needs its page, which may be in another segment."""
    segments = {block.segment for block in blocks if block.inline is None}
    pages = {block.listed.page for block in blocks if block.listed}
    return sorted(segments | {PAGE_MARK + page for page in pages if page.partition("/")[0] not in segments})


def stored_names(blocks: Iterable[Block]) -> list[str]:
    return [block.name for block in blocks if block.inline is None]


def write_mode(append: bool, overwrite: bool, replace: bool = False) -> WriteMode:
    """To replace files is to append them."""
    if (append or replace) and overwrite:
        raise BadInput(f"choose {'append' if append else 'replace'} or overwrite, not both")
    return "append" if append or replace else "overwrite" if overwrite else "create"


def is_name(name: str) -> bool:
    return (
        0 < len(name) <= NAME_LENGTH_MAX
        and name.isprintable()
        and name == name.strip()
        and name not in (".", "..")
        and not set(name) & set("/:")
    )


def check_name(name: str) -> str:
    if not is_name(name):
        raise BadInput(
            f"{shown(name)!r:.80} cannot be a name: use 1 to {NAME_LENGTH_MAX} printable characters, "
            "with no '/' or ':' and no space at either end"
        )
    return name


def name_taken(name: str) -> Conflict:
    return Conflict(f"the dataset {name!r} exists; overwrite it, or choose another name")


def file_changed(path: str) -> Conflict:
    return Conflict(
        f"the dataset has a file {path!r} with other content; append it with `replace`, or rename the file"
    )
