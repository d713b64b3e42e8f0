"""A bucket as a job's input, and as its output. Every dialect plans them with these."""

from collections import defaultdict

from msgspec.structs import replace

from ringmr.data.encoding.blocks import checksum
from ringmr.errors import BadInput
from ringmr.model.buckets import PREFIX, OutMode, Selection, check_bucket
from ringmr.model.plan import BucketOutput, BucketPart
from ringmr_node.store.buckets.catalog import bucket_taken, no_such_bucket
from ringmr_node.store.registers.storage import KEYS_SPACE
from ringmr_node.store.store import Store

_KEY_BYTES = 40  # What a key costs a task besides its value.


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
            groups[layout.shares[partition].holders][partition] = chosen * (size // keys + _KEY_BYTES)
    return [
        BucketPart(
            name,
            segment,
            layout.epoch,
            holders,
            sizes,
            replace(selection, keys=None),
            None if selection.keys is None else {partition: listed[partition] for partition in sizes},
        )
        for holders, sizes in groups.items()
    ]


async def output_for(
    job: str, out: str | None, mode: OutMode | None, overwrite: bool, store: Store, fold: str = "buckets.fold"
) -> BucketOutput | None:
    """None unless `out` is `bucket:NAME`. The default `fold` is for Python jobs."""
    if not (out and out.startswith(PREFIX)):
        if mode:
            raise BadInput("`out_mode` is for an output of the form bucket:NAME")
        return None
    if overwrite and mode not in (None, "replace"):
        raise BadInput(f"choose to overwrite or to {mode}, not both")
    name = check_bucket(out.removeprefix(PREFIX))
    if not (mode or overwrite) and await store.buckets.catalog.segment(name):
        raise bucket_taken(name)
    segment = f"{checksum(f'{PREFIX}{job}'.encode()):016x}"  # The same for a resend.
    return BucketOutput(name, mode or ("replace" if overwrite else "create"), segment, fold)
