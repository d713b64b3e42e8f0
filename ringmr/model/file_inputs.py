"""Files as a job's input, read where they lie: which ranges of which files, and how to read them."""

from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from ringmr.model.files import Access, FileInfo

# Until there is something to report, nobody counts the lines before a range. Its lines are numbered from
# this plus the offset of a byte near them, and the node puts the true number in a failure.
UNCOUNTED = 1 << 52
FILE_COST_BYTES = 8 << 10  # Opening a file takes as long as reading so much.
_POSITIONS_PER_BYTE = 1 << 20  # So that each record has a position of its own, however well they compress.
_COST_MAX = 1 << 38  # Of one range, for its positions: a split's must fit 64 bits.

Offset = Annotated[int, Meta(ge=0, lt=UNCOUNTED)]


class FileRange(Struct, frozen=True, array_like=True, gc=False, omit_defaults=True):
    """The records that start in these bytes of a file: lines, or the rows of row groups."""

    file: FileInfo
    start: Offset
    stop: Offset
    may_cut: bool = False  # Whether planning may divide it at any byte.
    records: int | None = None  # Once they are counted.
    notes: bytes = b""  # What an inspection found that its format needs to read it.

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def cost(self) -> int:
        return self.stop - self.start + FILE_COST_BYTES

    @property
    def positions(self) -> int:
        """How many of a split's positions are this range's."""
        return min(self.cost, _COST_MAX) * _POSITIONS_PER_BYTE

    def cut(self, cuts: list[int]) -> list["FileRange"]:
        ends = zip([self.start, *cuts], [*cuts, self.stop], strict=True)
        return [FileRange(self.file, start, stop, self.may_cut) for start, stop in ends]


class LineCount(NamedTuple):
    """So many lines of a file start before `offset`. The next one starts at `first`."""

    first: int = 0
    offset: int = 0
    lines: int = 0


class Reading(Struct, frozen=True, omit_defaults=True):
    """What all the files of one input share."""

    root: str = ""
    access: bytes = b""  # A sealed Access. Empty if there is nothing to keep secret.
    options: dict[str, Any] = {}  # ReadOptions, in their one spelling.
    partitions: dict[str, str] = {}  # The types of the columns that `key=value` folders give.
    notes: bytes = b""  # What an inspection concluded for all the files.
    columns: list[str] | None = None  # Of a table, the task needs only these. It may get others too.
    table: bytes = b""  # As in the Listing.


class FileSet(Struct, frozen=True, omit_defaults=True):
    """A job's input. Its ranges are in order, and hold each record once."""

    reading: Reading = Reading()
    ranges: list[FileRange] = []
    formats: list[str] = []
    schema: dict[str, Any] = {}  # Its columns, if an inspection has found them.
    unlisted: list[str] = []  # Paths whose listing is still to come.
    pending: list[str] = []  # The steps to take before a job on it can be planned.

    @property
    def size(self) -> int:
        return sum(each.stop - each.start for each in self.ranges)


class FileScan(Struct, frozen=True):
    """What a worker is told to read."""

    reading: Reading
    ranges: list[FileRange]
    access: Access
