"""Reading the keys that a task's pieces name, and showing them to its worker as one more shuffle."""

import msgspec

from ringmr.encoding.blocks import checksum
from ringmr_node.jobs.buckets.reading import read_piece
from ringmr_node.store.store import Store
from ringmr_node.worker.buckets.lookups import Lookup
from ringmr_node.worker.orders import Damaged, Extent, TaskOrder


async def lookup_order(order: TaskOrder, store: Store, file: str, files: list[str]) -> TaskOrder:
    """The items go to a file named after `file`, which is added to `files` for the caller to remove."""
    (pieces,), disk, pages, end = order.shuffles, store.disk, list[Extent](), 0
    files.append(name := f"{file}.{len(files)}")
    for piece in pieces:
        try:
            lookup, at = msgspec.msgpack.decode(await read_piece(piece, disk), type=Lookup), 0
        except Damaged:
            break  # The worker meets the same damage, and reports it.
        while at < len(lookup.keys):
            items = await store.buckets.get_some(lookup.bucket, lookup.keys[at:])
            page = msgspec.msgpack.encode(items)
            await disk.write(name, [(end, page)])
            pages.append(Extent(disk.locate(name), end, len(page), checksum(page), len(items)))
            at, end = at + len(items), end + len(page)
    return msgspec.structs.replace(order, shuffles=[pieces, pages])
