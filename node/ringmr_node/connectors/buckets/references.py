"""From a bucket's name to its parts at this moment."""

from collections import defaultdict

from msgspec.structs import replace

from ringmr.data.encoding.blocks import checksum
from ringmr.model.buckets import Selection
from ringmr.model.sources import BucketPart
from ringmr_node.store.buckets.catalog import no_such_bucket
from ringmr_node.store.registers.storage import KEYS_SPACE
from ringmr_node.store.store import Store

_KEY_BYTES = 40  # What a key costs a task besides its value.


def version_of(segment: str | None) -> int:
    """It changes when the bucket is dropped or replaced. 0 stands for one that is not known."""
    return checksum(segment.encode()) if segment else 0


async def parts_of(name: str, selection: Selection, store: Store) -> list[BucketPart]:
    """The chosen keys, grouped by the nodes that hold them now."""
    if (segment := await store.buckets.catalog.segment(name)) is None:
        raise no_such_bucket(name)
    layout, (measured,) = await store.registers.measure([KEYS_SPACE + segment])
    listed: dict[int, list[str]] = defaultdict(list)
    for key in dict.fromkeys(selection.keys or ()):
        listed[store.registers.partition_of(key)].append(key)
    groups: dict[tuple[str, ...], dict[int, int]] = defaultdict(dict)
    for partition, (keys, size) in sorted(measured.items()):
        if keys and (chosen := keys if selection.keys is None else len(listed[partition])):
            groups[layout.replica_sets[partition].replicas][partition] = chosen * (size // keys + _KEY_BYTES)
    return [
        BucketPart(
            name,
            segment,
            layout.epoch,
            replicas,
            sizes,
            replace(selection, keys=None),
            None if selection.keys is None else {partition: listed[partition] for partition in sizes},
        )
        for replicas, sizes in groups.items()
    ]
