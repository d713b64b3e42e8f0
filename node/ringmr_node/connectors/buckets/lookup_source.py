"""Reading the keys that a task's pieces name, and showing them to its worker as one more shuffle."""

import msgspec

from ringmr.model.plan import Plan
from ringmr.model.sources import InputSplit
from ringmr_node.connectors.buckets.lookups import Lookup
from ringmr_node.connectors.buckets.pieces import read_piece
from ringmr_node.engine.connectors import SourceConnector, Staging
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import Damaged, Extent, TaskSpec


class LookupSource(SourceConnector):
    def __init__(self, store: Store) -> None:
        self._store = store

    async def open(self, plan: Plan, split: InputSplit | None, spec: TaskSpec, staging: Staging) -> TaskSpec:
        (pieces,), pages = spec.shuffles, list[Extent]()
        for piece in pieces:
            try:
                lookup, at = msgspec.msgpack.decode(await read_piece(piece, self._store.disk), type=Lookup), 0
            except Damaged:
                break  # The worker meets the same damage, and reports it.
            while at < len(lookup.keys):
                items = await self._store.buckets.get_some(lookup.bucket, lookup.keys[at:])
                pages.append(await staging.add(msgspec.msgpack.encode(items), len(items)))
                at += len(items)
        return msgspec.structs.replace(spec, shuffles=[pieces, pages])
