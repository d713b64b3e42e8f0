"""Keys that a job names only while it runs. The node reads them for a transform that `fetches` them."""

from collections.abc import Iterator
from itertools import chain, islice

import msgspec

from ringmr.model.buckets import Item
from ringmr_node.worker.protocol import TaskSpec

LOOKUP = "lookup"  # The source connector.


class Lookup(msgspec.Struct, frozen=True, array_like=True):
    """Each piece that such a stage reads is one of these."""

    bucket: str
    keys: list[str]
    cargo: bytes  # The runtime's own.


def looked_up(spec: TaskSpec) -> Iterator[tuple[Lookup, Iterator[Item]]]:
    """Each with the items of its keys, which must be taken before the next."""
    pieces, pages = spec.shuffles
    items = chain.from_iterable(msgspec.msgpack.decode(page.read(), type=list[Item]) for page in pages)
    for piece in pieces:
        lookup = msgspec.msgpack.decode(piece.read(), type=Lookup)
        yield lookup, islice(items, len(lookup.keys))
