"""What large rings cost: at rest, for a shuffle, for very many tasks, for a death and for a join."""

import asyncio
import sys
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from unittest.mock import patch

from msgspec import Struct, msgpack, structs

from ringmr.data.encoding.blocks import checksum, placement_hash
from ringmr.model.manifest import Block, Commit, Manifest
from ringmr_node.cluster.fencing import Fencing
from ringmr_node.cluster.gossip import Gossip
from ringmr_node.cluster.layout import Layout, ReplicaSet
from ringmr_node.cluster.members import Member
from ringmr_node.cluster.ring import Identity
from ringmr_node.cluster.view import PARTITIONS, circle_of
from ringmr_node.engine.decisions.facts import Run
from ringmr_node.engine.job import Job
from ringmr_node.engine.reports.status import report_of
from simulator.programs import Program
from simulator.simulation import logging_to
from simulator.storage import DriveDatabase
from simulator.workers import Operator, decode
from simulator.world import World

_JOB_SECONDS = 3600


@dataclass
class Cost:
    phase: str
    seconds: float
    messages: int  # Requests and replies.
    bytes: int
    requests: Counter
    cpu_seconds: float  # Of all the nodes, and of the simulator.
    job: dict[str, float] = field(default_factory=dict)


def _size_of(root):
    """The bytes of all that it refers to, each object once."""
    seen, left, size = set(), [root], 0
    while left:
        if id(each := left.pop()) in seen or callable(each):
            continue
        seen.add(id(each))
        size += sys.getsizeof(each)
        if isinstance(each, Struct):
            left += structs.astuple(each)
        elif isinstance(each, dict):
            left += [*each, *each.values()]
        elif isinstance(each, list | tuple | set | frozenset):
            left += each
        elif type(each).__module__.startswith("ringmr_node.engine"):
            left += vars(each).values()
    return size


def turns_of_status(job, view):
    """The CPU seconds of each stretch for which building a status keeps the node from other work."""
    building, turns = report_of(job.progress, view, job.summary, "running"), []
    while True:
        began = time.process_time()
        try:
            building.send(None)
        except StopIteration:
            return turns
        finally:
            turns.append(time.process_time() - began)


def _sharing_facts():
    """Facts never change, so the nodes share one copy. Each still decodes its own, and is charged for it."""
    kept, absorb = {}, Job._absorb

    def sharing(job, run):
        facts = [kept.setdefault((job.id, run.origin, at), f) for at, f in enumerate(run.facts, run.first)]
        return absorb(job, Run(run.origin, run.first, facts))

    return patch.object(Job, "_absorb", sharing)


class LineCounter:
    """The lines of ringmr that some nodes execute. Other nodes' memory slows them, but adds none."""

    def __init__(self, loops):
        self.lines = 0
        for loop in loops:
            loop.call_soon = partial(loop.call_soon, self._run)
            loop.call_at = lambda when, *call, call_at=loop.call_at, **_: call_at(when, self._run, *call)

    def _run(self, callback, *arguments):
        sys.settrace(self._on_call)
        try:
            callback(*arguments)
        finally:
            sys.settrace(None)

    def _on_call(self, frame, event, _):
        return self._on_line if frame.f_globals["__name__"].startswith("ringmr") else None

    def _on_line(self, frame, event, _):
        self.lines += event == "line"
        return self._on_line


class LargeRing:
    def __init__(self, nodes, tasks, report, seed=0, task_seconds=1.0, traced=0):
        self._traced = traced
        self._task_seconds = task_seconds
        self._report, self._costs = report, []
        self._world = World(seed, PARTITIONS)
        self._nodes, self._tasks = nodes, tasks

    def run(self, phases):
        async def run():
            await self._boot()
            for phase in phases:
                await getattr(self, phase)()
                self._report(self._costs.pop())

        # Nothing restarts here, and an image of the database at each commit would cost more than the node.
        with (
            logging_to(self._world),
            patch.object(DriveDatabase, "flush", lambda *_: asyncio.sleep(0.001)),
            _sharing_facts(),
        ):
            self._world.clock.run(self._world.loop, run())

    @contextmanager
    def _measuring(self, phase):
        wires, clock = self._world.wires, self._world.clock
        began, wires.messages, wires.bytes, wires.requests = clock.now, 0, 0, Counter()
        cpu = time.process_time()
        yield
        cpu = time.process_time() - cpu
        self._costs.append(
            Cost(phase, clock.now - began, wires.messages, wires.bytes, wires.requests.copy(), cpu)
        )

    async def _boot(self):
        """From disks that hold a settled ring, and with no greetings, which would number nodes x nodes."""
        world = self._world
        hosts = {world.random.randbytes(4).hex(): world.add_host(workers=1) for _ in range(self._nodes)}
        ids = tuple(sorted(hosts))
        circle = circle_of(dict.fromkeys(ids, ""))
        groups = [ReplicaSet(tuple(sorted(nodes))) for nodes in circle.replica_sets(PARTITIONS)]
        members = [Member(node, host.url, 1, boot=1, zone=host.zone) for node, host in hosts.items()]
        for node, host in hosts.items():
            host.drive.latency = 0  # Which spares the simulator two timers for each part.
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
            await asyncio.sleep(6)

    async def job(self):
        """A full shuffle: each map task has a record for each of the planner's slots."""
        world, count = self._world, self._nodes
        view, drives = world.hosts[0].process.node.ring.view, {host.id: host.drive for host in world.hosts}
        records, blocks = [(0, [number]) for number in range(self._tasks * count)], []
        for at in range(0, len(records), count):
            data = msgpack.encode(records[at : at + count])
            blocks.append(
                block := Block("feedbeef", placement_hash("input", at), checksum(data), len(data), count)
            )
            for node in view.block_replicas(block.placement):
                drives[node].files[f"blocks/{block.name}"] = data
        await world.ask(
            lambda node: node.store.datasets.commit(Commit("input", "feedbeef", Manifest("pairs", blocks)))
        )
        await self._run_job("job", Operator(keys=count, seconds=self._task_seconds / count), records, blocks)

    async def queue(self):
        """Short map tasks, of which each node has very many."""
        records = [(0, [number]) for number in range(self._tasks)]
        contents = (msgpack.encode([record]) for record in records)
        blocks = [Block("0" * 8, 0, checksum(data), len(data), 1, data) for data in contents]
        await self._run_job("queue", Operator(keys=self._nodes), records, blocks)

    async def _run_job(self, phase, mapper, records, blocks):
        world, program = self._world, Program("group", mapper, slots=0)
        spec, first = program.spec(f"{checksum(phase.encode()):016x}", blocks), world.hosts[0].process

        async def run(node):
            await node.jobs.submit(spec, "toy", 0)
            return node.engine.jobs[spec.id], await node.jobs.outcome(spec.id, _JOB_SECONDS)

        counter = LineCounter(host.process.loop for host in world.hosts[::-1][: self._traced])
        with self._measuring(phase):
            job, outcome = await first.ask(run, _JOB_SECONDS)
        maps, reduces = outcome.status.stages
        self._costs[-1].job = {
            "slots": job.plan.stages[0].slots,
            "tasks": maps.tasks + reduces.tasks,
            "reruns": maps.reruns + reduces.reruns,
            "local share": maps.local_bytes / maps.input_bytes,
            "bytes of state on a node": _size_of([job.plan, job.log, job.progress, job.owners, job.backlog]),
            "longest turn of a status, ms": 1000 * max(turns_of_status(job, first.node.ring.view)),
        }
        if self._traced:
            self._costs[-1].job["lines executed by a node"] = counter.lines // self._traced
        contents = [
            await first.ask(lambda node, b=block: node.store.blocks.load(b))
            for block in outcome.result.blocks
        ]
        result = [record for data in contents for record in decode(data)]
        assert sorted(result) == [
            (key, list(range(key, len(records), mapper.keys))) for key in range(mapper.keys)
        ]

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
