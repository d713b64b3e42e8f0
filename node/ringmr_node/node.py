"""A node, put together from its layers. The real process and the simulator differ only in the Machine."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from random import Random

from ringmr.errors import Conflict, NotFound
from ringmr.model.health import RingStatus, Usage
from ringmr.trust.sealing import Secrets
from ringmr_node.cluster.database import Database
from ringmr_node.cluster.founding import Seeds
from ringmr_node.cluster.members import Member
from ringmr_node.cluster.network import Request, Transport
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import Supervisor, all_of
from ringmr_node.cluster.view import PARTITIONS
from ringmr_node.connectors.files.inputs import FileInputs
from ringmr_node.connectors.inputs import Inputs
from ringmr_node.connectors.registry import connectors_for
from ringmr_node.defaults import KEEP_SECONDS
from ringmr_node.engine.attachments import WorkersWithAttachments
from ringmr_node.engine.attendance import Attendance
from ringmr_node.engine.engine import Engine
from ringmr_node.engine.history import History
from ringmr_node.engine.planning import Planning
from ringmr_node.engine.rates import Rates
from ringmr_node.engine.service import JobService
from ringmr_node.monitoring.losses import LossService
from ringmr_node.monitoring.status import StatusService
from ringmr_node.register_checks import register_checks
from ringmr_node.stopping import deliver_work, hand_over
from ringmr_node.store.disk import Disk
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import Workers

_NOWHERE = "this is the only node that is up, so its data has nowhere to go"


@dataclass(frozen=True, slots=True)
class Machine:
    """Everything through which a node touches the world, besides the event loop's clock."""

    url: str
    transport: Transport
    database: Database
    disk: Disk
    workers: Workers
    random: Random
    wall: Callable[[], float]
    secrets: Secrets
    zone: str = ""
    usage: Callable[[], Usage] = Usage
    spot: bool = False


class Leave(Request[None], frozen=True):
    pass


class Node:
    def __init__(
        self,
        machine: Machine,
        supervisor: Supervisor,
        partitions: int = PARTITIONS,
        keep_seconds: float = KEEP_SECONDS,
    ) -> None:
        self.secrets = machine.secrets
        self.ring = Ring(
            machine.url,
            machine.workers.count,
            machine.transport,
            machine.database,
            supervisor,
            machine.random,
            machine.wall,
            partitions,
            machine.zone,
            machine.workers.gpus,
            machine.spot,
        )
        machine.workers.permits, machine.workers.secrets = Rates(self.ring).permits, self.secrets
        self.store = Store(self.ring, machine.disk)
        self.workers = WorkersWithAttachments(machine.workers, self.ring, self.store)
        self.store.collector.stores.append(self.workers.files)
        self.store.reclaimer.uncache = lambda: self.workers.files.evict(self.engine.in_use())
        self.store.replica.storage.checks = register_checks(self.ring)
        self.connectors = connectors = connectors_for(self.ring, self.store, self.workers, self.secrets)
        self.engine = Engine(self.ring, self.store, self.workers, connectors)
        self.jobs = JobService(self.ring, self.store, self.engine, connectors, machine.usage().memory_limit)
        self.attendance = Attendance(self.ring, self.engine)
        self.files = files = FileInputs(self.ring, self.store, self.workers, self.secrets)
        self.inputs = Inputs(self.jobs, self.store, files)
        self.engine.planning = files.planning = self.planning = Planning(
            self.ring, self.store, self.engine, self.jobs, self.workers, self.inputs.output_of, files.prepared
        )
        # Run from the start on. Front ends may add their own.
        self.loops = [History(self.ring, self.store.replica.storage, self.engine, keep_seconds).run]
        self.on_bucket_dropped: list[Callable[[str], Awaitable[None]]] = []
        # Of registers named BUCKET?NAME that front ends keep for buckets. A backup holds them too.
        self.definition_spaces: list[str] = []
        self.serving = False
        self.left = asyncio.Event()
        self.losses = LossService(self.ring, self.store)
        self.status_service = StatusService(
            self.ring, self.store, self.engine, self.losses, machine.usage, lambda: self.serving
        )
        self.ring.network.serve(Leave, self._on_leave)

    async def drop_bucket(self, name: str, request: str) -> None:
        """With what front ends keep about it. A resend of the same `request` drops nothing newer."""
        await self.store.buckets.catalog.drop(name, request)
        for listener in self.on_bucket_dropped:
            await listener(name)

    async def start(self, seeds: Seeds) -> None:
        ring = self.ring
        ring.supervisor.spawn(ring.database.run())
        await self.workers.files.clear()
        await ring.enter(seeds, has_blocks=bool(self.store.blocks.segments_here()))
        await ring.start()
        self.store.start()
        self.engine.start()
        for loop in self.loops:
            ring.supervisor.spawn(loop())
        self.serving = True

    async def stop(self) -> None:
        """Hand over what would be left short. The node stays a member."""
        if not self.serving:
            return
        self.serving = False
        if self.left.is_set():
            return await self.ring.gossip.announce("left")
        await self.ring.gossip.announce(stopping=True)
        if self.ring.identity.spot:
            self.workers.cut_short()
            await deliver_work(self.engine)
        else:
            await hand_over(self.ring, self.store, self.engine)
            await self.ring.fencing.tick()
        await self.ring.gossip.announce("stopped", stopping=True)

    async def status(self, brief: bool = False) -> RingStatus:
        return self.status_service.outline() if brief else await self.status_service.status()

    def find_member(self, name: str, prefer_up: bool = True) -> Member:
        """By id, address or port. Of several nodes that have had one address, the latest."""
        members = [m for m in self.ring.view.members.values() if not m.has_departed]
        found = [
            m for m in members if name in (m.id, m.url, m.url.partition("//")[2], m.url.rpartition(":")[2])
        ]
        if not found:
            raise NotFound(f"there is no node {name!r:.80}; `ringmr status` lists them")
        if len({member.url for member in found}) > 1:
            raise Conflict(f"{name!r} could be any of the nodes {', '.join(member.id for member in found)}")
        return max(found, key=lambda member: (member.up == prefer_up, member.since))

    async def have_leave(self, names: list[str]) -> list[str]:
        """Their ids. All are checked before any is told, and told at once, so none takes another's data."""
        members = {member.id: member for member in map(self.find_member, names)}
        for member in members.values():
            if not member.up:
                raise Conflict(f"node {member.id} is down; start it, or give it up with `ringmr forget`")
            if member.stopping:
                raise Conflict(f"node {member.id} is stopping")
        if members.keys() >= set(self.ring.view.staying):
            raise Conflict(
                _NOWHERE if len(members) == 1 else "no node would stay, so the data has nowhere to go"
            )
        if not self.ring.agreement.has_majority:
            raise Conflict(
                "there is no majority to take the data over; start the members that are down, "
                "or give them up with `ringmr forget`"
            )
        await all_of(self.ring.network.call(node, Leave()) for node in members)
        return list(members)

    async def _on_leave(self, request: Leave) -> None:
        if self.ring.gossip.me.stopping:
            raise Conflict(f"node {self.ring.me} is stopping")
        if not self.ring.gossip.me.leaving:
            if self.ring.view.staying == (self.ring.me,):
                raise Conflict(_NOWHERE)
            await self.ring.gossip.announce(leaving=True)
            self.ring.supervisor.spawn(self._leave())

    async def _leave(self) -> None:
        while True:
            await asyncio.sleep(0.1)
            if self.ring.gossip.me.stopping:
                return None
            if not self.ring.view.staying:  # The others left or died meanwhile.
                return await self.ring.gossip.announce(leaving=False)
            if (
                self.store.repair.settled
                and self.ring.me not in self.ring.layout.members
                and not self.engine.runner.attempts
                and await self.engine.piece_repair.restore()
                and await self.ring.agreement.pass_on()
            ):
                return self.left.set()
