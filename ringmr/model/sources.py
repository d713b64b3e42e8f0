"""What a job reads: its inputs as they were at one moment, and the split of them that each task gets."""

from typing import ClassVar

from msgspec import Struct

from ringmr.model.buckets import Selection
from ringmr.model.file_inputs import FileRange, FileSet
from ringmr.model.manifest import Block, Manifest, segments_of

# A key's position is its partition's place in the split, and then these leading bits of its hash.
# Unlike a count, it is the same on every replica at every time, so ranges never lose or double a key.
POSITION_BITS = 24


class BucketPart(Struct, frozen=True):
    """The chosen keys of a bucket in some partitions that have the same replicas."""

    name: str
    segment: str
    epoch: int  # A replica in this layout or a later one has every write that the job must see.
    replicas: tuple[str, ...]
    sizes: dict[int, int]  # The partitions in order, each with an estimate of its bytes.
    selection: Selection
    keys: dict[int, list[str]] | None = None  # The selection's list of keys, by partition.

    @property
    def size(self) -> int:
        return sum(self.sizes.values())


class JobInput(Struct, frozen=True):
    """Blocks, parts of a bucket, files where they lie, or the output of a job that has not ended yet."""

    label: str  # What an error calls it.
    manifest: Manifest = Manifest("")
    parts: list[BucketPart] = []
    job: str | None = None
    files: FileSet | None = None

    @property
    def size(self) -> int:
        if self.files:
            return self.files.size
        return sum(block.size for block in self.manifest.blocks) + sum(part.size for part in self.parts)

    @property
    def is_ready(self) -> bool:
        """Whether a job on it can be planned."""
        return self.job is None and not (self.files and self.files.pending)

    @property
    def formats(self) -> set[str]:
        return set(self.files.formats) if self.files else self.manifest.formats

    @property
    def segments(self) -> list[str]:
        return self.manifest.segments + sorted({part.segment for part in self.parts})


class _Split(Struct, frozen=True, array_like=True, tag=True):
    """The input of one task: positions `start` to `stop` of something."""

    connector: ClassVar[str]  # The source connector that brings it to a worker.
    start: int
    stop: int

    @property
    def size(self) -> int:
        raise NotImplementedError

    @property
    def segments(self) -> list[str]:
        """What must be kept while it may be read."""
        raise NotImplementedError

    @property
    def placement(self) -> int | None:
        """Its place on the ring, or None if any node can read it."""
        raise NotImplementedError

    @property
    def replicas(self) -> tuple[str, ...]:
        """The nodes that have it, if those do not follow from its placement."""
        return ()

    def is_valid(self, partitions: int) -> bool:
        raise NotImplementedError


class BlockSplit(_Split, frozen=True):
    """Positions count the records of neighbouring blocks."""

    connector = "blocks"
    blocks: list[Block]
    offset: int = 0  # The source's records before these blocks.
    input: int = 0  # Which of the job's inputs the first block is of.

    @property
    def size(self) -> int:
        size, records = sum(block.size for block in self.blocks), sum(block.records for block in self.blocks)
        return size * (self.stop - self.start) // max(1, records)

    @property
    def segments(self) -> list[str]:
        return segments_of(self.blocks)

    @property
    def placement(self) -> int | None:
        return self.blocks[0].placement if self.blocks and self.blocks[0].inline is None else None

    def is_valid(self, partitions: int) -> bool:
        return 0 <= self.start < self.stop


class BucketSplit(_Split, frozen=True):
    connector = "bucket"
    part: BucketPart

    @property
    def size(self) -> int:
        return self.part.size

    @property
    def segments(self) -> list[str]:
        return [self.part.segment]

    @property
    def placement(self) -> int:
        return next(iter(self.part.sizes))

    @property
    def replicas(self) -> tuple[str, ...]:
        return self.part.replicas

    def is_valid(self, partitions: int) -> bool:
        are_known = all(0 <= each < partitions for each in self.part.sizes)
        return bool(self.part.replicas and self.part.sizes) and are_known and 0 <= self.start < self.stop


class FileSplit(_Split, frozen=True):
    """Positions are shared out among the ranges; see `in_place`. The Plan says how to read each input."""

    connector = "files"
    ranges: list[FileRange]
    input: int
    offset: int = 0  # The source's records before these ranges, if they were counted.

    @staticmethod
    def of(ranges: list[FileRange], input: int, offset: int = 0) -> "FileSplit":
        return FileSplit(0, max(1, sum(each.positions for each in ranges)), ranges, input, offset)

    @property
    def size(self) -> int:
        return sum(each.stop - each.start for each in self.ranges)

    @property
    def segments(self) -> list[str]:
        return []

    @property
    def placement(self) -> None:
        return None

    def is_valid(self, partitions: int) -> bool:
        return 0 <= self.start < self.stop < 1 << 63 and all(each.start <= each.stop for each in self.ranges)


InputSplit = BlockSplit | BucketSplit | FileSplit
