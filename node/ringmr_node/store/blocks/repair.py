"""Keeping each block on its three replicas, and sound.

A node that has a block offers it to a replica that lacks it, and the replica fetches the scarcest first.
So a block moves once, however many nodes offer it.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from ringmr.errors import RingError
from ringmr.model.manifest import COPIES
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import Alarm, outcomes
from ringmr_node.cluster.view import View
from ringmr_node.store.blocks.blocks import Blocks, Name, by_node, placement_in

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.25  # Between rounds while something is missing, or up to 8 times that if nothing moves.
_ROUND_SECONDS = 30.0  # Between rounds otherwise. Both grow with the number of blocks.
_FETCHES = 3  # At a time.
_OFFER_MAX = 1000
SCRUB_BYTES_PER_SECOND = 2 << 20  # Raising it finds rot sooner, and costs an idle node more.


class Offer(Request[None], frozen=True):
    sender: NodeId
    blocks: list[tuple[int, Name]]  # Each with its number of copies.


class Repair:
    def __init__(self, ring: Ring, blocks: Blocks) -> None:
        self.backlog = 0
        self.received_bytes = 0
        self.on_received: Callable[[], None] = lambda: None
        self._ring = ring
        self._blocks = blocks
        self._wanted: dict[str, tuple[int, tuple[NodeId, ...]]] = {}
        self._clean_for: tuple[object, ...] | None = None
        self._round_alarm, self._fetch_alarm = Alarm(), Alarm()
        self._placement = _placement(ring.view)
        ring.gossip.listeners.append(self._on_view)
        ring.network.serve(Offer, self._on_offer)
        blocks.on_misplaced = self._start_round
        blocks.on_missing = self._on_missing

    @property
    def settled(self) -> bool:
        return not self._wanted and self._clean_for is self._placement

    def _on_view(self) -> None:
        if self._placement != _placement(self._ring.view):
            self._start_round()

    def _start_round(self) -> None:
        self._placement = _placement(self._ring.view)
        self._round_alarm.ring()

    def _on_missing(self, name: str) -> None:
        if self._ring.me in self._ring.view.block_replicas(placement_in(name)):
            self._wanted.setdefault(name, (COPIES - 1, ()))
            self._fetch_alarm.ring()

    def _on_offer(self, offer: Offer) -> None:
        if self._ring.gossip.me.stopping:
            return
        for copies, name in offer.blocks:
            self._wanted[name] = copies, (offer.sender,)
        self._fetch_alarm.ring()

    async def run(self) -> None:
        self._ring.supervisor.spawn(self._fetch_wanted())
        self._ring.supervisor.spawn(self._scrub())
        patience, before = 1, None
        while True:
            placement, names = self._placement, self._blocks.names_here()
            backlog = await self._round(self._ring.view, names)
            if backlog and not self.backlog:
                log.info("repair begins: %d blocks here lack a copy", backlog)
            elif self.backlog and not backlog:
                log.info("repair is done")
            self.backlog = backlog
            patience = min(8, 2 * patience) if before == (placement, self.backlog) else 1
            before = placement, self.backlog
            self._clean_for = None if self.backlog else placement
            if backlog:
                await self._round_alarm.wait(patience * _RETRY_SECONDS + len(names) / 5000)
            else:
                await self._round_alarm.wait(_ROUND_SECONDS + len(names) / 100)

    async def _round(self, view: View, names: list[str]) -> int:
        """Offer what is missing elsewhere and drop what is surplus here. Returns how much is left to do."""
        asked = by_node(names, view.block_replicas)
        asked.pop(view.me, None)
        found, lacking = await self._blocks.locate(asked), set[str]()
        for node in asked:
            offer = sorted((1 + len(found[name]), name) for name in asked[node] if node not in found[name])
            lacking.update(name for _, name in offer)
            if offer and view.is_staying(node):
                self._ring.network.tell([node], Offer(view.me, offer[:_OFFER_MAX]))
        # Only replicas count. Then, however views differ, the best three that have a block all keep it.
        surplus = [name for name in names if len(found[name]) == COPIES] if view.me in view.staying else []
        found = await self._blocks.locate(by_node(surplus, view.block_replicas), verified=True, lasting=True)
        for name in surplus:
            # A replica that has begun to stop since it answered may be counting on this copy.
            if len(found[name]) == COPIES and all(map(self._ring.view.is_staying, found[name])):
                assert len({*found[name]} - {view.me}) == COPIES, "three other copies must remain"
                await self._blocks.remove_here(name)
            else:
                lacking.add(name)
        return len(lacking)

    async def _fetch_wanted(self) -> None:
        while True:
            await self._fetch_alarm.wait()
            while self._wanted:
                scarcest = sorted(self._wanted, key=self._wanted.__getitem__)[:_FETCHES]
                await outcomes(map(self._fetch, scarcest))

    async def _fetch(self, name: str) -> None:
        with suppress(RingError):  # Whoever still has it offers it again.
            if self._blocks.size_here(name) is None:
                data = await self._blocks.fetch(name, self._wanted[name][1])
                await self._blocks.store_here(name, data)
                self.received_bytes += len(data)
                self.on_received()
                if self._ring.me not in self._ring.view.block_replicas(placement_in(name)):
                    self._start_round()
        del self._wanted[name]

    async def _scrub(self) -> None:
        while True:
            await asyncio.sleep(_ROUND_SECONDS)
            names = self._blocks.names_here()
            self._ring.random.shuffle(names)  # A node that restarts often still gets to all of them.
            for name in names:
                if size := self._blocks.size_here(name):
                    await asyncio.sleep(size / SCRUB_BYTES_PER_SECOND)
                if self._blocks.size_here(name) is not None:
                    await self._blocks.read_here(name)


def _placement(view: View) -> tuple[object, ...]:
    return [(node, view.members[node].boot) for node in view.staying], view.excused
