"""Showing a worker its partitions of a bucket, and fetching those that are held elsewhere."""

import msgspec

from ringmr.encoding.blocks import checksum
from ringmr.errors import Conflict, Unavailable
from ringmr.plan import POSITION_BITS, BucketPart
from ringmr_node.ring.ring import Ring
from ringmr_node.store.buckets.buckets import item_in
from ringmr_node.store.records.handoff import CopyRecords, Want
from ringmr_node.store.records.shelves import KEYS_SPACE
from ringmr_node.store.store import Store
from ringmr_node.worker.buckets.orders import BucketOrder, BucketScan, ShelfPlace
from ringmr_node.worker.orders import Extent, TaskOrder

_NO_CHANGES = (1 << 63) - 1  # A seq after which there are none.


async def bucket_order(
    order: TaskOrder, part: BucketPart, ring: Ring, store: Store, file: str, files: list[str]
) -> BucketOrder:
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
                (page,) = await ring.network.call(holder, CopyRecords(part.epoch, [want]))
            except Conflict:
                await ring.agreement.compare(holder)
                raise
            data = msgspec.msgpack.encode(list(map(item_in, page.records, page.records.values())))
            files.append(name := f"{file}.{len(files)}")
            await store.disk.write(name, [(0, data)])
            extents.append(Extent(store.disk.locate(name), 0, len(data), checksum(data), len(page.records)))
            if page.digest is not None:
                return extents
            want = want.after_page(page)

    for partition in list(part.sizes)[order.start >> POSITION_BITS : (order.stop - 1 >> POSITION_BITS) + 1]:
        if not store.handoff.holds(part.epoch, [partition]):
            scan.copies[partition] = await fetch(partition)
        elif shelf := store.replica.shelves.find(space, partition):
            scan.shelves[partition] = ShelfPlace(shelf.number, shelf.space_number, shelf.first, shelf.end)
    await ring.database.sync()  # The worker sees only what is committed.
    return BucketOrder(**msgspec.structs.asdict(order), scan=scan)


def bytes_read(order: BucketOrder) -> tuple[int, int]:
    """About how much the task read, and how much of that was fetched."""
    scan = order.scan
    size = scan.part.size * (order.stop - order.start) // (len(scan.part.sizes) << POSITION_BITS)
    return size, min(size, sum(page.size for pages in scan.copies.values() for page in pages))
