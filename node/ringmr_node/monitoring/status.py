"""Measuring this node, and asking the others for their figures."""

import asyncio
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cache
from importlib import metadata

from msgspec.structs import asdict, replace

from ringmr.errors import RingError
from ringmr.model.health import Load, NodeStatus, RingStatus, Usage
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import now, outcomes
from ringmr_node.engine.engine import Engine
from ringmr_node.monitoring.losses import LossService
from ringmr_node.monitoring.problems import problems_of
from ringmr_node.store.store import Store

_BLOCKS_AT_ONCE = 1000  # Sized without a pause. A count is reused for a second for each such batch.
_COUNT_SECONDS = 0.1  # If counting takes longer, the last count is reported meanwhile.

_version = cache(lambda: metadata.version("ringmr"))


class GetLoad(Request[tuple[Load, int]], frozen=True):
    """The reply has the node's epoch too."""

    seconds = 1.0
    up: tuple[NodeId, ...]  # A node that sees other members than these is not settled.


class StatusService:
    def __init__(
        self,
        ring: Ring,
        store: Store,
        engine: Engine,
        losses: LossService,
        usage: Callable[[], Usage],
        serving: Callable[[], bool],
    ) -> None:
        self._ring = ring
        self._store = store
        self._engine = engine
        self._losses = losses
        self._usage = usage
        self._serving = serving
        self._started = now()
        self._blocks = self._block_bytes = 0
        self._counting: asyncio.Task[None] | None = None
        self._count_after = 0.0
        self._shuffled_to_gone = 0
        ring.gossip.listeners.append(self._drop_gone)
        ring.network.serve(GetLoad, self._on_get_load)

    @property
    def shuffled(self) -> int:
        return self._shuffled_to_gone + self._engine.pieces.sent.total()

    def _drop_gone(self) -> None:
        sent = self._engine.pieces.sent
        self._shuffled_to_gone += sum(map(sent.pop, sent.keys() - self._ring.view.members.keys()))

    async def _count_blocks(self) -> None:
        blocks, count, size = self._store.blocks, 0, 0
        for name in blocks.names_here():
            count += 1
            size += blocks.size_here(name) or 0
            if count % _BLOCKS_AT_ONCE == 0:
                await asyncio.sleep(0)
        self._blocks, self._block_bytes = count, size
        self._counting, self._count_after = None, now() + count // _BLOCKS_AT_ONCE

    async def _on_get_load(self, request: GetLoad) -> tuple[Load, int]:
        return await self.load(request.up), self._ring.layout.epoch

    async def load(self, up: tuple[NodeId, ...]) -> Load:
        if now() >= self._count_after:
            self._counting = self._counting or self._ring.supervisor.spawn(self._count_blocks())
            await asyncio.wait([self._counting], timeout=_COUNT_SECONDS)
        view, repair = self._ring.view, self._store.repair
        return Load(
            **asdict(self._usage()),
            settled=self._serving() and up == view.up and repair.settled and self._ring.agreement.settled,
            uptime=now() - self._started,
            tasks=len(self._engine.runner.attempts),
            jobs=len(self._engine.unfinished()),
            deleted_jobs=self._engine.counters.deleted,
            blocks=self._blocks,
            block_bytes=self._block_bytes,
            repair_backlog=repair.backlog,
            repaired_bytes=repair.received_bytes + self._store.handoff.received_bytes,
            shuffled={node: size for node, size in self._engine.pieces.sent.items() if view.is_up(node)},
            detours=dict(self._ring.network.detours),
            disk_free=self._store.disk.free(),
            version=_version(),
            cache_bytes=sum(head.size for head in self._engine.cache.own_heads().values()),
            python="{}.{}".format(*sys.version_info),
        )

    def outline(self) -> RingStatus:
        """It asks no other node, and so never says that the ring is settled."""
        ring, view = self._ring, self._ring.view
        nodes = [
            NodeStatus(each.id, each.url, each.label, each.workers, each.zone, gpus=each.gpus, spot=each.spot)
            for each in sorted(view.members.values(), key=lambda each: (each.spot, each.url, not each.up))
            if not each.has_departed
        ]
        return RingStatus(
            id=ring.identity.ring,
            nodes=nodes,
            settled=False,
            majority=ring.agreement.has_majority,
            epoch=ring.layout.epoch,
            partitions=view.partitions,
            node=ring.me,
            time=ring.wall(),
        )

    async def status(self) -> RingStatus:
        has_lost_keys = await self._losses.has_lost_keys()
        asked = self._ring.view.up
        replies = await outcomes(self._ring.network.call(node, GetLoad(asked)) for node in asked)
        status, view, layout = self.outline(), self._ring.view, self._ring.layout
        loads, agreed = {}, asked == view.up == view.working
        for node, reply in zip(asked, replies, strict=True):
            if isinstance(reply, RingError):
                agreed = False
            else:
                loads[node], epoch = reply
                if not loads[node].settled or epoch != layout.epoch:
                    agreed = False
        arcs = defaultdict(list)
        for partition in range(view.partitions if view.staying else 0):
            arcs[view.replica_sets[partition][0]].append(partition)
        held = Counter(node for group in layout.replica_sets for node in group.replicas)
        nodes = [
            replace(node, partitions=arcs[node.id], held=held[node.id], load=loads.get(node.id))
            for node in status.nodes
        ]
        cache_bytes = sum(load.cache_bytes for load in loads.values())
        status = replace(status, nodes=nodes, settled=agreed and status.majority, cache_bytes=cache_bytes)
        return replace(status, problems=problems_of(status, layout, has_lost_keys))
