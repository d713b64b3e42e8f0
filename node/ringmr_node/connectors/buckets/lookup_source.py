"""Reading the keys that a task's pieces name, and showing them to its worker as one more shuffle."""

import msgspec

from ringmr.data.encoding.blocks import checksum
from ringmr_node.connectors.buckets.lookups import Lookup
from ringmr_node.connectors.buckets.pieces import read_piece
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import Damaged, Extent, TaskSpec


async def lookup_order(spec: TaskSpec, store: Store, file: str, files: list[str]) -> TaskSpec:
    """The items go to a file named after `file`, which is added to `files` for the caller to remove."""
    (pieces,), disk, pages, end = spec.shuffles, store.disk, list[Extent](), 0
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
    return msgspec.structs.replace(spec, shuffles=[pieces, pages])
