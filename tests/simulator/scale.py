"""What large rings cost in messages: at rest, for a job, for a death and for a join."""

import asyncio
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from unittest.mock import patch

from msgspec import msgpack

from ringmr.data.encoding.blocks import checksum
from ringmr.model.manifest import COPIES, Block, Commit, Manifest
from ringmr_node.cluster.fencing import Fencing
from ringmr_node.cluster.gossip import Gossip
from ringmr_node.cluster.layout import Layout, ReplicaSet
from ringmr_node.cluster.members import Member
from ringmr_node.cluster.ring import Identity
from ringmr_node.cluster.view import PARTITIONS, circle_of
from simulator.programs import Program
from simulator.simulation import logging_to
from simulator.storage import DriveDatabase
from simulator.workers import Operator, decode
from simulator.world import World

_SLOTS = 8


@dataclass
class Cost:
    phase: str
    seconds: float
    messages: int  # Requests and replies.
    bytes: int
    requests: Counter


class LargeRing:
    def __init__(self, nodes, tasks, report, seed=0):
        self._report = report
        self._world = World(seed, PARTITIONS)
        self._nodes, self._tasks = nodes, tasks

    def run(self, phases):
        async def run():
            await self._boot()
            for phase in phases:
                await getattr(self, phase)()

        with logging_to(self._world):
            self._world.clock.run(self._world.loop, run())

    @contextmanager
    def _measuring(self, phase):
        wires, clock = self._world.wires, self._world.clock
        began, wires.messages, wires.bytes, wires.requests = clock.now, 0, 0, Counter()
        yield
        self._report(Cost(phase, clock.now - began, wires.messages, wires.bytes, wires.requests.copy()))

    async def _boot(self):
        """From disks that hold a settled ring, and with no greetings, which would number nodes x nodes."""
        world = self._world
        hosts = {world.random.randbytes(4).hex(): world.add_host(workers=1) for _ in range(self._nodes)}
        ids = tuple(sorted(hosts))
        circle = circle_of(dict.fromkeys(ids, ""))
        groups = [ReplicaSet(tuple(sorted(circle.clockwise(at)[:COPIES]))) for at in range(PARTITIONS)]
        members = [Member(node, host.url, 1, boot=1) for node, host in hosts.items()]
        for node, host in hosts.items():
            database = DriveDatabase(host.drive)
            database.save("identity", Identity(node, ring="ring"))
            database.save("members", members)
            database.save("layout", Layout(1, ids, groups))
            database.commit()
            world.start(host)
        with (
            patch.object(Gossip, "announce", lambda gossip: asyncio.sleep(0)),
            patch.object(Fencing, "_await_takeover", lambda fencing, peers: asyncio.sleep(0, [])),
        ):
            await asyncio.sleep(0.2)

    async def rest(self):
        with self._measuring("rest"):
            await asyncio.sleep(2)

    async def job(self):
        """Each map task takes about a second."""
        world, records, blocks = self._world, [(0, [number]) for number in range(1, self._tasks + 1)], []
        for record in records:
            data = msgpack.encode([record])
            blocks.append(
                block := Block("feedbeef", world.random.getrandbits(16), checksum(data), len(data), 1)
            )
            for node in world.hosts[0].process.node.ring.view.block_replicas(block.placement):
                next(host for host in world.hosts if host.id == node).drive.files[f"blocks/{block.name}"] = (
                    data
                )
        await world.ask(
            lambda node: node.store.datasets.commit(Commit("input", "feedbeef", Manifest("pairs", blocks)))
        )
        program = Program("group", Operator(keys=_SLOTS, seconds=1.0), _SLOTS)
        plan = program.spec("abcdabcd", blocks)
        with self._measuring("job"):
            await world.ask(lambda node: node.jobs.submit(plan, "toy", 0))
            result = await world.ask(lambda node: node.jobs.result(plan.id, 600), 600)
        contents = [
            await world.ask(lambda node, b=block: node.store.blocks.load(b)) for block in result.blocks
        ]
        program.check(records, [record for data in contents for record in decode(data)])

    async def _until_agreed(self):
        hosts = self._world.hosts
        while True:
            await asyncio.sleep(0.2)
            layout = self._world.layouts.get(max(self._world.layouts, default=0))
            if (
                layout
                and set(layout.members) == {host.id for host in hosts}
                and not any(group.learners for group in layout.replica_sets)
                and all(host.process.node.ring.layout.epoch == layout.epoch for host in hosts)
            ):
                return

    async def death(self):
        world = self._world
        victim = next(host for host in world.hosts if host.id in host.process.node.ring.layout.participants())
        with self._measuring("death"):
            world.retire(victim)
            victim.process.kill()
            await self._until_agreed()

    async def join(self):
        with self._measuring("join"):
            self._world.start(self._world.add_host(workers=1), self._world.hosts[0].url)
            await self._until_agreed()
