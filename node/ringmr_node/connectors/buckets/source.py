"""Showing a worker its partitions of a bucket, and fetching those that are held elsewhere."""

import msgspec

from ringmr.data.encoding.blocks import checksum
from ringmr.errors import Conflict, Unavailable
from ringmr.model.plan import POSITION_BITS, BucketPart
from ringmr_node.cluster.ring import Ring
from ringmr_node.connectors.buckets.spec import BucketScan, BucketTaskSpec, ShardRange
from ringmr_node.store.buckets.buckets import item_in
from ringmr_node.store.registers.handoff import CopyRegisters, Want
from ringmr_node.store.registers.storage import KEYS_SPACE
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import Extent, TaskSpec

_NO_CHANGES = (1 << 63) - 1  # A seq after which there are none.


async def bucket_order(
    spec: TaskSpec, part: BucketPart, ring: Ring, store: Store, file: str, files: list[str]
) -> BucketTaskSpec:
    """Fetched pages go to files named after `file`, which are added to `files` for the caller to remove."""
    scan = BucketScan(part, ring.view.partitions, store.disk.locate("node.sqlite"), {}, {})
    space = KEYS_SPACE + part.segment

    async def fetch(partition: int) -> list[Extent]:
        holders = [node for node in ring.layout.shares[partition].holders if ring.view.is_up(node)]
        if not holders:
            raise Unavailable(f"no node that holds a part of the bucket {part.name!r} is in reach")
        holder, extents = ring.random.choice(holders), list[Extent]()
        want = (
            Want(partition, space, _NO_CHANGES, keys=part.keys[partition])
            if part.keys
            else Want(partition, space)
        )
        while True:
            try:
                (page,) = await ring.network.call(holder, CopyRegisters(part.epoch, [want]))
            except Conflict:
                await ring.agreement.compare(holder)
                raise
            data = msgspec.msgpack.encode(list(map(item_in, page.registers, page.registers.values())))
            files.append(name := f"{file}.{len(files)}")
            await store.disk.write(name, [(0, data)])
            extents.append(Extent(store.disk.locate(name), 0, len(data), checksum(data), len(page.registers)))
            if page.digest is not None:
                return extents
            want = want.after_page(page)

    for partition in list(part.sizes)[spec.start >> POSITION_BITS : (spec.stop - 1 >> POSITION_BITS) + 1]:
        if not store.handoff.holds(part.epoch, [partition]):
            scan.copies[partition] = await fetch(partition)
        elif shard := store.replica.storage.find(space, partition):
            scan.shelves[partition] = ShardRange(shard.number, shard.space_number, shard.first, shard.end)
    await ring.database.sync()  # The worker sees only what is committed.
    return BucketTaskSpec(**msgspec.structs.asdict(spec), scan=scan)


def bytes_read(spec: BucketTaskSpec) -> tuple[int, int]:
    """About how much the task read, and how much of that was fetched."""
    scan = spec.scan
    size = scan.part.size * (spec.stop - spec.start) // (len(scan.part.sizes) << POSITION_BITS)
    return size, min(size, sum(page.size for pages in scan.copies.values() for page in pages))
