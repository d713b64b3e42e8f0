"""What a node tells a worker about a bucket that a task reads."""

from msgspec import Struct

from ringmr.model.sources import BucketPart
from ringmr_node.worker.protocol import Extent


class ShardRange(Struct, frozen=True):
    """Where a partition's rows are in the node's database."""

    number: int
    space: int
    first: int
    end: int


class BucketScan(Struct, frozen=True):
    part: BucketPart
    partitions: int  # Of the ring.
    database: str
    shelves: dict[int, ShardRange]  # By partition.
    copies: dict[int, list[Extent]]  # For partitions that are held elsewhere: lists of items, oldest first.
