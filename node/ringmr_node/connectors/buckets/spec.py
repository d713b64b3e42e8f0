"""What a node tells a worker about a bucket that a task reads."""

from msgspec import Struct

from ringmr.model.sources import BucketPart
from ringmr_node.store.reader import ShardRange
from ringmr_node.worker.protocol import Extent


class BucketScan(Struct, frozen=True):
    part: BucketPart
    partitions: int  # Of the ring.
    database: str
    shards: dict[int, ShardRange]  # By partition.
    copies: dict[int, list[Extent]]  # For partitions that are on other nodes: lists of items, oldest first.
