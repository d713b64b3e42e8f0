"""The ring layer put together, as the layers above it use it; and founding or joining a ring."""

import asyncio
from collections.abc import Callable
from random import Random

from msgspec import Struct
from msgspec.structs import replace

from ringmr.errors import BadInput, Conflict, Unavailable
from ringmr_node.ring.agreement import Agreement
from ringmr_node.ring.database import Database
from ringmr_node.ring.gossip import Gossip
from ringmr_node.ring.layout import Layout
from ringmr_node.ring.members import Member, NodeId
from ringmr_node.ring.network import Network, Request, Transport
from ringmr_node.ring.tasks import Owner, now
from ringmr_node.ring.view import PARTITIONS, View

JOIN_SECONDS = 20.0  # How long a new node waits for the one that it joins through to start.


class Identity(Struct, frozen=True):
    """Tied to the data directory. An empty node on an old address is a new node."""

    node: NodeId
    boot: int = 0
    ring: str = ""
    partitions: int = PARTITIONS


class Welcome(Struct, frozen=True):
    ring: str
    members: list[Member]
    layout: Layout


class Join(Request[Welcome], frozen=True):
    """Changes nothing. The newcomer announces itself once it is ready to serve."""


class Ring:
    def __init__(
        self,
        url: str,
        workers: int,
        transport: Transport,
        database: Database,
        owner: Owner,
        random: Random,
        wall: Callable[[], float],
        partitions: int = PARTITIONS,
        zone: str = "",
    ) -> None:
        self.database = database
        self.owner = owner
        self.random = random
        self.wall = wall
        known = database.load("identity", Identity) or Identity(self.new_id(4), partitions=partitions)
        self.identity = replace(known, boot=known.boot + 1)
        self.me = known.node
        self.network = Network(self.me, transport, owner)
        me = Member(self.me, url, workers, self.identity.boot, zone=zone)
        self.gossip = Gossip(me, known.partitions, self.network, database, owner, random, wall)
        self.agreement = Agreement(self.gossip, self.network, database, owner, random)
        self.network.serve(Join, self._on_join)

    @property
    def view(self) -> View:
        return self.gossip.view

    @property
    def layout(self) -> Layout:
        return self.agreement.layout

    def new_id(self, size: int = 8) -> str:
        return self.random.randbytes(size).hex()

    def _on_join(self, request: Join) -> Welcome:
        if not self.identity.ring:
            raise Unavailable("that node has not joined a ring yet")
        return Welcome(self.identity.ring, list(self.view.members.values()), self.layout)

    async def enter(self, seed: str | None) -> None:
        """Join through `seed`, return to the ring that this node was in, or found one. Tells nobody yet."""
        if self.me in self.layout.barred:
            raise Conflict("this node was forgotten by the ring; start it with an empty directory")
        if seed is not None and seed != self.gossip.me.url:
            await self._join(seed)
        elif not self.identity.ring:
            self.identity = replace(self.identity, ring=self.new_id())
            self.agreement.adopt(Layout.founding(self.me, self.identity.partitions))
        self.database.save("identity", self.identity)
        await self.database.sync()

    async def _join(self, seed: str) -> None:
        deadline = now() + JOIN_SECONDS
        while True:
            try:
                welcome = await self.network.call_member(Member("", seed, 0, 0), Join(), 2.0)
                break
            except Unavailable as error:
                if self.identity.ring:
                    return  # It knows other peers.
                if now() > deadline:
                    raise Unavailable(f"cannot join: {error}") from None
                await asyncio.sleep(0.03)
        if self.identity.ring not in ("", welcome.ring):
            raise BadInput(
                f"the data directory belongs to another ring ({self.identity.ring}) than {seed} does "
                f"({welcome.ring}); use an empty directory, or leave out --join"
            )
        self.identity = replace(self.identity, ring=welcome.ring, partitions=len(welcome.layout.shares))
        self.database.save("identity", self.identity)
        self.gossip.view.partitions = self.identity.partitions
        self.gossip.hear(welcome.members)
        self.agreement.adopt(welcome.layout)

    async def start(self) -> None:
        self.owner.spawn(self.gossip.run())
        self.owner.spawn(self.agreement.run())
        await self.gossip.announce()
