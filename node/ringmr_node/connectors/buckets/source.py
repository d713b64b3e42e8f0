"""Showing a worker its partitions of a bucket, and fetching those that are held elsewhere."""

import msgspec

from ringmr.errors import Unavailable
from ringmr.model.plan import Plan
from ringmr.model.sources import POSITION_BITS, BucketPart, BucketSplit, InputSplit
from ringmr_node.cluster.ring import Ring
from ringmr_node.connectors.buckets.spec import BucketScan
from ringmr_node.engine.connectors import SourceConnector, Staging
from ringmr_node.store.buckets.buckets import item_in
from ringmr_node.store.reader import ShardRange
from ringmr_node.store.registers.handoff import CopyRegisters, Want
from ringmr_node.store.registers.storage import KEYS_SPACE
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import Extent, Report, TaskSpec

_NO_CHANGES = (1 << 63) - 1  # A seq after which there are none.


class BucketSource(SourceConnector):
    def __init__(self, ring: Ring, store: Store) -> None:
        self._ring = ring
        self._store = store

    async def open(self, plan: Plan, split: InputSplit | None, spec: TaskSpec, staging: Staging) -> TaskSpec:
        assert isinstance(split, BucketSplit)
        part, store = split.part, self._store
        scan = BucketScan(part, self._ring.view.partitions, store.disk.locate("node.sqlite"), {}, {})
        for partition in list(part.sizes)[spec.start >> POSITION_BITS : (spec.stop - 1 >> POSITION_BITS) + 1]:
            if not store.handoff.holds(part.epoch, [partition]):
                scan.copies[partition] = await self._fetch(part, partition, staging)
            elif shard := store.replica.storage.find(KEYS_SPACE + part.segment, partition):
                scan.shards[partition] = ShardRange(shard.number, shard.space_number, shard.first, shard.end)
        store.replica.storage.flush(KEYS_SPACE + part.segment)
        await self._ring.database.sync()  # The worker sees only what is committed.
        return msgspec.structs.replace(spec, reader="ringmr_node.connectors.buckets.scan", scan=scan)

    async def examine(self, split: InputSplit | None, report: Report) -> None:
        if report.failure and report.failure.message.startswith("sqlite3."):
            await self._ring.database.verify()  # If the node's is at fault, the task runs elsewhere.

    async def _fetch(self, part: BucketPart, partition: int, staging: Staging) -> list[Extent]:
        ring, space = self._ring, KEYS_SPACE + part.segment
        replicas = [node for node in ring.layout.replica_sets[partition].replicas if ring.view.is_up(node)]
        if not replicas:
            raise Unavailable(f"no node that holds a part of the bucket {part.name!r} is in reach")
        replica, extents = ring.random.choice(replicas), list[Extent]()
        want = (
            Want(partition, space, _NO_CHANGES, keys=part.keys[partition])
            if part.keys
            else Want(partition, space)
        )
        while True:
            (page,) = await ring.agreement.call(replica, CopyRegisters(part.epoch, [want]))
            data = msgspec.msgpack.encode(list(map(item_in, page.registers, page.registers.values())))
            extents.append(await staging.add(data, len(page.registers)))
            if page.digest is not None:
                return extents
            want = want.after_page(page)
