"""Views as any node offers them: a query asks every node for its share, and merges the answers."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from itertools import groupby
from typing import NamedTuple

from ringmr.errors import Conflict, NotFound, RingError, Unavailable
from ringmr.model.buckets import KEY_BYTES_MAX, Item
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import Alarm, all_of, quietly
from ringmr_node.frontends.couchdb.calls import Finish, Include
from ringmr_node.frontends.couchdb.designs import Designs
from ringmr_node.frontends.couchdb.indexes import AskView, DropReply, Indexes, collation, index_name
from ringmr_node.frontends.couchdb.merging import merged
from ringmr_node.frontends.couchdb.model import SKIPS_SHOWN, Answer, Definition, Reading, Row, Skips
from ringmr_node.store.buckets.catalog import no_such_bucket
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import Workers

_SWEEP_SECONDS = 60.0  # A temporary view's index lasts up to so long.
_TRIES = 150
_PAUSE_SECONDS = 0.1


class SweepViews(Request[None], frozen=True):
    pass


class Result(NamedTuple):
    total: int
    offset: int
    skips: Skips
    rows: AsyncGenerator[list[bytes], None]


class Views:
    def __init__(self, ring: Ring, store: Store, workers: Workers) -> None:
        self.designs = Designs(store.registers)
        self._ring = ring
        self._buckets = store.buckets
        self._workers = workers
        self._indexes = Indexes(ring, store, workers)
        self._alarm = Alarm()
        ring.network.serve(SweepViews, lambda request: self._alarm.ring())

    async def run(self) -> None:
        """Removes the indexes that no design document asks for."""
        while True:
            await self._alarm.wait(_SWEEP_SECONDS)
            await self._indexes.drop_idle_replies()
            if names := set(self._indexes.names()):
                with suppress(RingError):
                    for name in names - await self._wanted():
                        await self._indexes.remove(name)

    async def _wanted(self) -> set[str]:
        segments = await self._buckets.catalog.segments()
        return {
            index_name(segments[bucket], signature)
            for bucket, designs in (await self.designs.signatures()).items()
            for signatures in designs.values()
            for signature in signatures
            if bucket in segments
        }

    def sweep(self) -> None:
        self._ring.network.tell(self._ring.view.peers, SweepViews())
        self._alarm.ring()

    async def drop(self, bucket: str) -> None:
        """Delete the design documents of a bucket that is gone."""
        for name in (await self.designs.signatures()).get(bucket, ()):
            with suppress(NotFound):
                await self.designs.delete(bucket, name)
        self.sweep()

    @asynccontextmanager
    async def query(
        self, bucket: str, definition: Definition, reading: Reading, skip: int = 0, update: str = "true"
    ) -> AsyncIterator[Result]:
        """The reading's limit includes the rows to skip."""
        reply, answers = await self._ask(bucket, definition, reading, update)
        shares = answers.values()
        total = sum(each.total for each in shares)
        first = [one for each in shares for one in each.skips.first]
        skips = Skips(sum(each.skips.count for each in shares), sorted(first)[:SKIPS_SHOWN])
        try:
            batches = merged(self._ring.network, reply, answers)
            async with aclosing(self._texts(bucket, definition, reading, skip, batches)) as rows:
                yield Result(total, min(total, sum(each.offset for each in shares) + skip), skips, rows)
        finally:
            self._release(reply, [node for node, answer in answers.items() if answer.pages])

    def _release(self, reply: str, nodes: list[NodeId]) -> None:
        for node in nodes:
            self._ring.supervisor.spawn(quietly(self._ring.network.call(node, DropReply(reply))))

    async def _ask(
        self, bucket: str, definition: Definition, reading: Reading, update: str
    ) -> tuple[str, dict[NodeId, Answer]]:
        """While every replica and learner is in one epoch, no write is acknowledged in a later one."""
        ring, catalog = self._ring, self._buckets.catalog
        for _ in range(_TRIES):
            if (segment := await catalog.segment(bucket)) is None:
                raise no_such_bucket(bucket)
            layout, reply = ring.layout, ring.new_id()
            nodes = sorted(layout.participants())
            request = AskView(layout.epoch, segment, definition, collation(), reading, update, reply)
            try:
                if down := [node for node in nodes if not ring.view.is_up(node)]:
                    raise Unavailable(f"node {down[0]} is down")
                answers = await all_of(ring.agreement.call(node, request) for node in nodes)
                if await catalog.segment(bucket) == segment:
                    return reply, dict(zip(nodes, answers, strict=True))
                raise Conflict("the bucket was replaced")
            except RingError as error:
                self._release(reply, nodes)
                # A node that is stopping may still report the end of its worker.
                if not isinstance(error, Conflict | Unavailable) and all(map(ring.view.is_up, nodes)):
                    raise
                cause = error
            if not ring.agreement.has_majority:
                break
            await asyncio.sleep(_PAUSE_SECONDS)
        raise Unavailable(f"a part of the view is out of reach: {cause}")

    async def _texts(
        self,
        bucket: str,
        definition: Definition,
        reading: Reading,
        skip: int,
        batches: AsyncGenerator[list[Row], None],
    ) -> AsyncGenerator[list[bytes], None]:
        seen = 0
        async with aclosing(batches):
            async for batch in batches:
                window = slice(max(0, skip - seen), None if reading.limit is None else reading.limit - seen)
                if reading.group_level is not None:
                    runs = [list(run) for _, run in groupby(batch, lambda row: row.order)]
                    seen += len(runs)
                    if groups := [(run[0].text, [row.more for row in run]) for run in runs[window]]:
                        yield await self._workers.call(Finish(definition, groups))
                else:
                    seen, rows = seen + len(batch), batch[window]
                    while rows and reading.include_docs:
                        items = await self._documents(bucket, rows)
                        texts, rows = [row.text for row in rows[: len(items)]], rows[len(items) :]
                        yield await self._workers.call(Include(texts, items, reading.with_revs))
                    if rows:
                        yield [row.text for row in rows]
                if reading.limit is not None and seen >= reading.limit:
                    return

    async def _documents(self, bucket: str, rows: list[Row]) -> list[Item]:
        """Those of the first rows."""
        ids = [row.more.decode() if len(row.more) <= KEY_BYTES_MAX else None for row in rows]
        items = await self._buckets.get_some(bucket, [id or "" for id in ids])
        return [Item("", b"", None) if id is None else item for id, item in zip(ids, items, strict=False)]
