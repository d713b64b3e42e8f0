"""The ring layer put together, as the layers above it use it; and founding or joining a ring."""

import asyncio
import logging
from collections.abc import Callable
from random import Random

from msgspec import Struct
from msgspec.structs import replace

from ringmr.errors import BadInput, Conflict, Unavailable
from ringmr_node.cluster.agreement import Agreement
from ringmr_node.cluster.database import Database
from ringmr_node.cluster.fencing import Fencing
from ringmr_node.cluster.founding import Founding, Seeds
from ringmr_node.cluster.gossip import Forgotten, Gossip
from ringmr_node.cluster.layout import Layout
from ringmr_node.cluster.members import Member, NodeId
from ringmr_node.cluster.network import Gone, Network, Request, Transport
from ringmr_node.cluster.tasks import Supervisor, now
from ringmr_node.cluster.view import PARTITIONS, View

log = logging.getLogger(__name__)

JOIN_SECONDS = 20.0  # How long a new node waits for the one that it joins through, unless it has --expect.


class Identity(Struct, frozen=True):
    """Tied to the data directory. An empty node on an old address is a new node."""

    node: NodeId
    boot: int = 0
    ring: str = ""
    partitions: int = PARTITIONS
    spot: bool = False


class Welcome(Struct, frozen=True):
    ring: str
    members: list[Member]
    layout: Layout
    seeds: tuple[str, ...]  # The addresses that members call on.


class Join(Request[Welcome | None], frozen=True):
    """Changes nothing. The newcomer announces itself once it is ready to serve.

    The reply is None if the node has asked itself, under another of its names.
    """

    seconds = 2.5
    newcomer: Member
    is_new: bool


class CallBack(Request[None], frozen=True):
    """Shows that a new node can be reached where it says."""

    lane = "probe"
    seconds = 1.5


class Ring:
    def __init__(
        self,
        url: str,
        workers: int,
        transport: Transport,
        database: Database,
        supervisor: Supervisor,
        random: Random,
        wall: Callable[[], float],
        partitions: int = PARTITIONS,
        zone: str = "",
        gpus: int = 0,
        spot: bool = False,
    ) -> None:
        self.database = database
        self.supervisor = supervisor
        self.random = random
        self.wall = wall
        self.waits_because = ""  # Why it could not join at its latest try.
        known = database.load("identity", Identity) or Identity("", partitions=partitions, spot=spot)
        if known.spot != spot:
            whose, advice = ("a spot", "give") if known.spot else ("an ordinary", "leave out")
            raise BadInput(
                f"the data directory is {whose} node's; {advice} --spot, or use an empty directory"
            )
        if spot or not known.node:  # A spot node is new at each start, so its directory may be a copy.
            known = replace(known, node=self.new_id(4))
        self.identity = replace(known, boot=known.boot + 1)
        self.me = known.node
        self.network = Network(self.me, transport, supervisor)
        me = Member(self.me, url, workers, self.identity.boot, zone=zone, gpus=gpus, spot=spot)
        self.gossip = Gossip(me, known.partitions, self.network, database, supervisor, random, wall)
        self.fencing = Fencing(self.gossip, self.network, database, supervisor, random)
        self.agreement = Agreement(self.gossip, self.fencing, self.network, database, supervisor, random)
        self._founding = Founding(self.network, database, random, lambda: self.identity.ring)
        # The --join of a node with --expect: of this one, or of the one that it joined through.
        self._seeds = Seeds(database.load("seeds", tuple[str, ...]) or ())
        self.network.serve(Join, self._on_join)
        self.network.serve(CallBack, lambda request: None)

    @property
    def view(self) -> View:
        return self.gossip.view

    @property
    def layout(self) -> Layout:
        return self.agreement.layout

    def new_id(self, size: int = 8) -> str:
        return self.random.randbytes(size).hex()

    async def _on_join(self, request: Join) -> Welcome | None:
        if request.newcomer.id == self.me:
            return None
        if not self.identity.ring:
            raise Unavailable("that node has not joined a ring yet")
        try:
            if request.is_new:
                await self.network.call_member(request.newcomer, CallBack())
        except Unavailable as error:
            raise Unavailable(
                f"{self.gossip.me.url} cannot reach this node at {request.newcomer.url} ({error}); "
                "open that port, or name a better address with --advertise"
            ) from None
        return Welcome(self.identity.ring, list(self.view.members.values()), self.layout, self._seeds.urls)

    async def enter(self, seeds: Seeds, has_blocks: bool) -> None:
        """Join through a seed, return to the ring that this node was in, or found one. Tells nobody yet."""
        if self.me in self.layout.barred:
            raise Forgotten
        is_new = not self.identity.ring
        if seeds.urls and (found := await self._ask_to_join(seeds, not (has_blocks or self.identity.spot))):
            self._join(*found)
        elif is_new and self.identity.spot:
            raise BadInput("a spot node cannot found a ring; give --join the address of another node")
        elif is_new and has_blocks:  # A new ring would delete them as garbage.
            raise Conflict(
                "the data directory has blocks, but its node.sqlite is empty or missing; restore that, "
                "or give --join another member of its ring, or use an empty directory"
            )
        elif is_new:
            self.identity = replace(self.identity, ring=self.new_id())
            self.agreement.adopt(Layout.founding(self.me, self.identity.partitions))
            log.info("founded the new ring %s", self.identity.ring)
        self.database.save("identity", self.identity)
        self._seeds = seeds if seeds.expect else Seeds(self._seeds.urls, resolve=seeds.resolve)
        self.database.save("seeds", self._seeds.urls)
        if not self.identity.spot:
            await self.fencing.admit(is_new)
        self.network.give_up_on("")  # The links to seeds.

    async def _ask_to_join(self, seeds: Seeds, may_found: bool) -> tuple[str, Welcome] | None:
        """None if this node is to found a ring, or if no seed is in reach and it knows other peers."""
        request, deadline = Join(self.gossip.me, not self.identity.ring), now() + JOIN_SECONDS
        while True:
            seed = None
            try:
                seed = await self._founding.seed(seeds, may_found)
                if seed is None or seed == self.gossip.me.url:
                    return None
                welcome = await self.network.call_member(Member("", seed, 0, 0), request)
                return (seed, welcome) if welcome else None
            except Unavailable as error:
                if not request.is_new:
                    return None
                reason = str(error)
                if isinstance(error, Gone) and seed and seed.startswith("https:"):
                    reason += "; a ring's first node needs this --join too, or it listens on loopback only"
                elif reason == f"{seed} did not answer":
                    reason += "; check the address, and that no firewall drops that port"
                if now() > deadline and seeds.expect is None:
                    raise Unavailable(f"cannot join: {reason}") from None
                if reason != self.waits_because:
                    self.waits_because = reason
                    log.info("waiting to join: %s", reason)
                await asyncio.sleep(0.03 if seed else 0.1 + (seeds.expect or 0) / 50)

    def _join(self, seed: str, welcome: Welcome) -> None:
        if self.identity.ring not in ("", welcome.ring):
            raise BadInput(
                f"the data directory belongs to another ring ({self.identity.ring}) than {seed} does "
                f"({welcome.ring}); use an empty directory, or leave out --join"
            )
        self.identity = replace(self.identity, ring=welcome.ring, partitions=len(welcome.layout.replica_sets))
        self.database.save("identity", self.identity)
        self.gossip.view.partitions = self.identity.partitions
        self.gossip.hear(member for member in welcome.members if member.id != self.me)
        self.agreement.adopt(welcome.layout)
        self._seeds = Seeds(self._seeds.urls or welcome.seeds)

    async def start(self) -> None:
        self.supervisor.spawn(self.gossip.run())
        self.supervisor.spawn(self.agreement.run())
        if not self.identity.spot:
            self.supervisor.spawn(self.fencing.run())
        if self._seeds.urls:
            self.supervisor.spawn(self._founding.call_on(self._seeds, lambda: self.view))
        await self.gossip.announce()
