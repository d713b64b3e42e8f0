"""Keeping each block on its three replicas, and sound.

A node that has a block offers it to a replica that lacks it, and the replica fetches the scarcest first.
So a block moves once, however many nodes offer it.

Two nodes first compare digests of the blocks that they should both have, and name only those where they
differ. After a change of members a node does that with all of its neighbours, and otherwise with a few.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from heapq import heappop, heappush

from ringmr.errors import RingError
from ringmr.model.manifest import COPIES, BlockName
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import Alarm, now, outcomes
from ringmr_node.cluster.view import View
from ringmr_node.store.blocks.blocks import Blocks, by_node, placement_in
from ringmr_node.store.blocks.inventory import Share, shares_of

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.25  # Between rounds while something is missing, or up to 8 times that if nothing moves.
_ROUND_SECONDS = 30.0  # Between rounds otherwise. Both grow with the number of blocks.
_IDLE_PEERS = 4  # So many are compared in such a round, however large the ring is.
_FETCHES = 4  # At a time.
_DROPS = 32  # Surplus blocks verified at a time. A change of members waits for no more than that.
_OFFER_MAX = 1000
SCRUB_BYTES_PER_SECOND = 2 << 20  # Raising it finds rot sooner, and costs an idle node more.


class Offer(Request[None], frozen=True):
    sender: NodeId
    blocks: list[tuple[int, BlockName]]  # Each with its number of copies.


class CompareBlocks(Request[dict[int, int] | None], frozen=True):
    """The reply is the digests of the node's share for the sender by group, or None if the two are equal."""

    sender: NodeId
    digest: int


class Repair:
    def __init__(self, ring: Ring, blocks: Blocks) -> None:
        self.backlog = 0
        self.received_bytes = 0
        self.on_received: Callable[[], None] = lambda: None
        self._ring = ring
        self._blocks = blocks
        self._wanted: dict[str, tuple[int, tuple[NodeId, ...]]] = {}  # With its copies, and who offered it.
        self._queue: list[tuple[int, str]] = []  # A heap of those. A block that got scarcer is in it twice.
        self._fetching: set[str] = set()
        self._fetchers = 0
        self._shares: dict[NodeId, Share] = {}
        self._shares_until = 0.0  # So long they answer peers, unless a block goes or the members change.
        self._clean_for: tuple[object, ...] | None = None
        self._round_alarm = Alarm()
        self._placement = _placement(ring.view)
        ring.gossip.listeners.append(self._on_view)
        ring.network.serve(Offer, self._on_offer)
        ring.network.serve(CompareBlocks, self._on_compare)
        blocks.on_misplaced = self._start_round
        blocks.on_missing = self._on_missing

    @property
    def settled(self) -> bool:
        return not self._wanted and self._clean_for is self._placement

    def _on_view(self) -> None:
        if self._placement != _placement(self._ring.view):
            self._start_round()

    def _start_round(self) -> None:
        self._placement, self._shares_until = _placement(self._ring.view), 0
        self._round_alarm.ring()

    def _on_missing(self, name: str) -> None:
        if self._ring.me in self._ring.view.block_replicas(placement_in(name)) and name not in self._wanted:
            self._shares_until = 0
            self._want(name, COPIES - 1, ())

    def _on_offer(self, offer: Offer) -> None:
        if self._ring.gossip.me.stopping:
            return
        for copies, name in offer.blocks:
            self._want(name, copies, (offer.sender,))

    def _want(self, name: str, copies: int, sources: tuple[NodeId, ...]) -> None:
        if name not in self._wanted or copies < self._wanted[name][0]:
            heappush(self._queue, (copies, name))
        self._wanted[name] = copies, sources
        if self._fetchers < _FETCHES:
            self._fetchers += 1
            self._ring.supervisor.spawn(self._fetch_wanted())

    def _take_inventory(self) -> list[str]:
        names = self._blocks.names_here()
        self._shares, self._shares_until = shares_of(self._ring.view, names), now() + 1 + len(names) / 1000
        return names

    def _on_compare(self, request: CompareBlocks) -> dict[int, int] | None:
        if now() >= self._shares_until:
            self._take_inventory()
        share = self._shares.get(request.sender) or Share([])
        return None if share.digest == request.digest else share.digests

    async def run(self) -> None:
        self._ring.supervisor.spawn(self._scrub())
        patience, before = 1, None
        while True:
            placement, names = self._placement, self._take_inventory()
            peers = list(self._shares)
            if self._clean_for is placement:
                peers = self._ring.random.sample(peers, min(len(peers), _IDLE_PEERS))
            backlog = await self._round(self._ring.view, names, {node: self._shares[node] for node in peers})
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

    async def _round(self, view: View, names: list[str], shares: dict[NodeId, Share]) -> int:
        """Offer what those peers lack and drop what is surplus here. Returns how much is left to do."""
        placement = self._placement
        replies = await outcomes(self._lacked_by(node, share) for node, share in shares.items())
        lacked = {
            node: share.names if isinstance(reply, RingError) else reply
            for (node, share), reply in zip(shares.items(), replies, strict=True)
        }
        lacking = Counter(name for its in lacked.values() for name in its)
        for node, its in lacked.items():
            if its and view.is_staying(node):
                offer = sorted((_copies(view, name) - lacking[name], name) for name in its)
                self._ring.network.tell([node], Offer(view.me, offer[:_OFFER_MAX]))
        # Only replicas count. Then, however views differ, the best three that have a block all keep it.
        surplus = [name for name in names if name not in lacking and _copies(view, name) > COPIES]
        surplus, dropped = surplus if view.me in view.staying else [], 0
        for at in range(0, len(surplus), _DROPS):
            if self._placement is placement:
                dropped += await self._drop(view, surplus[at : at + _DROPS])
        return len(lacking) + len(surplus) - dropped

    async def _lacked_by(self, node: NodeId, share: Share) -> list[str]:
        theirs = await self._ring.network.call(node, CompareBlocks(self._ring.me, share.digest))
        if theirs is None:
            return []
        found = await self._blocks.locate({node: (doubted := share.doubted(theirs))})
        return [name for name in doubted if not found[name]]

    async def _drop(self, view: View, surplus: list[str]) -> int:
        """Those of which the three replicas verify their copies. Returns how many that were."""
        found = await self._blocks.locate(by_node(surplus, view.block_replicas), verified=True, lasting=True)
        dropped = 0
        for name in surplus:
            # A replica that has begun to stop since it answered may be counting on this copy.
            if len(found[name]) == COPIES and all(map(self._ring.view.is_staying, found[name])):
                assert len({*found[name]} - {view.me}) == COPIES, "three other copies must remain"
                await self._blocks.remove_here(name)
                self._shares_until, dropped = 0, dropped + 1
        return dropped

    async def _fetch_wanted(self) -> None:
        while self._queue:
            _, name = heappop(self._queue)
            if name in self._wanted and name not in self._fetching:
                self._fetching.add(name)
                await self._fetch(name)
                self._fetching.remove(name)
        self._fetchers -= 1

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


def _copies(view: View, name: str) -> int:
    """How many a block that is here has, if all of its replicas have it."""
    return len({view.me, *view.block_replicas(placement_in(name))})


def _placement(view: View) -> tuple[object, ...]:
    return [(node, view.members[node].boot) for node in view.staying], view.excused
