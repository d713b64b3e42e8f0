"""One seed: a ring, its users and its faults; then healing, and the checks of what is left."""

import asyncio
import gc
import logging
from collections import Counter
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import combinations
from unittest.mock import patch

from ringmr_node.engine import piece_files
from ringmr_node.store import applied
from ringmr_node.store.manifests import indirect
from simulator import workers
from simulator.chains import ChainUser
from simulator.faults import Faults
from simulator.registers import BucketKeys, Registers
from simulator.sinks import SINKS, Bucket
from simulator.users import User
from simulator.world import World

_FAULT_SECONDS = (2, 2, 3, 3, 4, 8)  # Many short runs find more than a few long ones.
_LARGE_RINGS = (12, 17, 18, 20, 24, 30)  # Past 16 nodes, facts and Plans are relayed.
_HEAL_SECONDS = 200.0  # For each thing that must end.
_RECEIPT_SECONDS = 0.5  # A task that ended so shortly before its node did may run again.


@dataclass(frozen=True)
class Weather:
    faults: str  # Methods of Faults.
    every: tuple[float, float] = (0.0, 1.5)  # Seconds.
    nodes: tuple[int, ...] = (3, 3, 3, 4, 4, 5)
    keeps_work: bool = False  # Whether every finished task must stay finished.
    most: int = 99  # Of the faults, so many kinds are picked for a seed.
    zones: tuple[str, ...] = ("a", "a", "ab", "abc", "abcdefgh")  # One is picked, and a letter for each host.
    sinks: tuple[type, ...] = SINKS  # Where chains of jobs write.
    spots: bool = False  # Whether spot nodes are there from the start.


_PASSING = (
    "bounce bounce blackout freeze partition partition cut_link bad_network slow_disk full_disk "
    "crash_worker join"
)
WEATHERS = {
    "calm": Weather("join", (0, 3), (1, 2, 3, 4), keeps_work=True),
    "restarts": Weather("restart_ring", (0.2, 2.5), (1, 3, 4), keeps_work=True),
    "losses": Weather("lose_two lose_two join leave"),
    "churn": Weather("replace_oldest", (1.5, 2), (4, 5), keeps_work=True),
    "partitions": Weather("partition partition cut_link bad_network freeze"),
    "crashes": Weather("bounce bounce blackout slow_disk"),
    "reruns": Weather("lose_pieces " * 5 + "rot bounce", (0, 0.7), (2, 3, 3, 4)),
    "squall": Weather(f"{_PASSING} leave rot lose_one", (0, 1), most=3),
    "storm": Weather(f"{_PASSING} leave rot lose_one", (0, 0.8)),
    "zone losses": Weather("lose_zones lose_zones join leave", nodes=(4, 5, 6), zones=("ab", "abc", "aabcd")),
    "zone churn": Weather("lose_zone", (0.3, 1.5), (4, 5, 6), keeps_work=True, zones=("ab", "abc")),
    "scale-in": Weather("scale_in", (0.2, 1.5), (4, 5, 6, 8)),
    "late writers": Weather(
        "freeze_writer lose_receipt lose_receipt bounce", (0.2, 1), (3, 4, 5), sinks=(Bucket,)
    ),
    "spots": Weather("lose_spots", (0.2, 2), (1, 1, 2, 3, 4), keeps_work=True, spots=True),
    "spot storm": Weather(
        f"{_PASSING} leave rot lose_one freeze_spot" + " lose_spots" * 4, (0, 0.8), (1, 3, 3, 4), spots=True
    ),
}


class Simulation:
    def __init__(self, seed, trace=None, large=False):
        self.seed = seed
        self._large = large
        self.weather_name = list(WEATHERS)[seed % len(WEATHERS)]
        self.world = World(seed, trace=trace)
        self.tally = Counter()
        self._weather = WEATHERS[self.weather_name]
        self._faults = Faults(self.world)
        names = self.world.random.choice([["ann"]] * 6 + [["ann", "bob"]])
        self._users = [User(self.world, name, self._faults.excuses) for name in names]
        kill = self._faults.kill if "bounce" in self._weather.faults else None
        self._users.append(ChainUser(self.world, "cat", self._faults.excuses, self._weather.sinks, kill))
        self._registers = self.world.random.choice([Registers, BucketKeys])(self.world)

    def run(self):
        try:
            with (
                logging_to(self.world),
                patch.object(applied, "LISTED_MAX", 2),  # So that a few writes push an id into the archive.
                patch.object(piece_files, "_BATCH_BYTES", 32),  # So that a part can take several messages.
                with_indirect_blocks() if self.seed % 7 < 2 else nullcontext(),
            ):
                self.world.clock.run(self.world.loop, self._run())
        except Exception as error:
            replay = f"scripts/simulate trace {self.seed}{' --large' if self._large else ''}"
            error.add_note(f"At {self.world.clock.now:.3f} s. Replay: {replay}")
            raise
        return self

    async def _run(self):
        world = self.world
        world.wires.latency = world.random.choice([0.0005, 0.003, 0.01])
        world.zones = world.random.choice(self._weather.zones)
        world.start(world.add_host())
        for _ in range(world.random.choice(_LARGE_RINGS if self._large else self._weather.nodes) - 1):
            world.start(world.add_host(), "n1")
        await self._until("the ring has formed", world.is_settled)
        if self._weather.spots:
            await self._faults.add_spots()
        until = world.clock.now + world.random.choice(_FAULT_SECONDS)
        clients = [world.spawn(client.run(until)) for client in (*self._users, self._registers)]
        await self._make_trouble(until)
        world.say("the faults are over")
        await self._until("the ring has settled", self._has_healed)
        await self._until("every request and job has ended", lambda: self._have_ended(clients))
        await self._until("the ring has settled", self._has_healed)
        await self._until("no node has a job left", self._are_idle)
        await self._registers.check()
        await self._registers.clear()
        for user in self._users:
            await user.check()
            self._check_zones(await user.blocks())
            await user.clear()
            self.tally += user.tally
        self._check_spots()
        if self._weather.keeps_work:
            self._check_reruns()
        await self._clear_subjobs()
        await self._until("the disks are empty", self._is_empty)

    async def _make_trouble(self, until):
        world, kinds, started = self.world, self._weather.faults.split(), []
        kinds = world.random.sample(kinds, min(len(kinds), self._weather.most))
        while (pause := world.random.uniform(*self._weather.every)) < until - world.clock.now:
            await asyncio.sleep(pause)
            started.append(world.spawn(getattr(self._faults, world.random.choice(kinds))()))
        self.tally["faults"] = len(started)
        await asyncio.gather(*started)

    async def _until(self, what, holds):
        deadline, pause = self.world.clock.now + _HEAL_SECONDS, 0.1
        while not await holds():
            assert self.world.clock.now < deadline, f"waited in vain until {what}\n{self._describe()}"
            await asyncio.sleep(pause := min(2.0, 1.3 * pause))

    async def _has_healed(self):
        for host in self.world.hosts:
            self._faults.revive(host)
        await self._faults.forget_the_lost()
        return await self.world.is_settled()

    async def _have_ended(self, clients):
        return all(client.done() for client in clients) and not any(
            each.at_work for each in self.world.serving + self.world.serving_spots
        )

    async def _are_idle(self):
        processes = self.world.serving + self.world.serving_spots
        return not any(process.node.engine.unfinished() for process in processes)

    async def _clear_subjobs(self):
        """A fault may leave one to the history, which would take days to delete it."""
        await asyncio.sleep(1)
        await self._until("a subjob that was stored late has ended", self._are_idle)
        for job in await self.world.insist(lambda node: node.engine.job_store.summaries()):
            assert job.name == "survey" and self.weather_name != "calm", f"{job} is left"
            await self.world.ask(lambda node, job=job: node.engine.job_store.delete(job.id))

    async def _is_empty(self):
        spots = self.world.serving_spots
        nodes = [process.node for process in self.world.serving + spots]
        hosts = self.world.hosts + [process.host for process in spots]
        return not any(host.drive.files for host in hosts) and not any(
            node.engine.jobs
            or node.store.buckets.segments_here()
            or node.ring.database.read("SELECT 1 FROM facts")
            for node in nodes
        )

    def _check_zones(self, names):
        hosts = self.world.hosts
        places = {
            name: [host for host in hosts if name in host.drive.files]
            for name in {f"blocks/{name}" for name in names} - self._faults.rotted
        }
        for at, group in enumerate(self.world.layouts[max(self.world.layouts)].replica_sets):
            places[f"partition {at}"] = [host for host in hosts if host.id in group.replicas]
        needed = min(3, len({host.zone for host in hosts}))
        for what, replicas in places.items():
            zones = {host.zone for host in replicas}
            assert len(zones) >= needed, f"{what} is only in the zones {zones}\n{self._describe()}"

    def _check_spots(self):
        spots = {process.host.id for process in self.world.spots}
        for layout in self.world.layouts.values():
            assert spots.isdisjoint({*layout.members, *layout.participants()}), f"a spot node is in {layout}"
        for process in self.world.spots:
            assert not process.host.drive.names("blocks"), f"the spot node {process.host.url} has blocks"
        for process in self.world.serving:
            listed = {
                each.id: each.state for each in process.node.status_service.outline().nodes if each.spot
            }
            assert {*listed.values()}.isdisjoint({"dead", "stopped"}), f"departed spot nodes are in {listed}"

    def _check_reruns(self):
        jobs = {job for user in self._users for job in user.unrepeatable}
        for (job, _, unit), executions in self.world.executions.items():
            for first, second in combinations(executions if job in jobs else (), 2):
                if first.start < second.stop and second.start < first.stop:
                    interrupted = min(first.process.died, second.process.died) < float("inf") and any(
                        each.process.died < each.ended + _RECEIPT_SECONDS for each in (first, second)
                    )
                    assert interrupted, f"job {job} ran part of unit {unit} twice: {first}, {second}"

    def _describe(self):
        lines = [f"layout: {self.world.layouts[max(self.world.layouts)]}"]
        for host in self.world.hosts:
            lines.append(f"{host.url}={host.id} in {host.zone} has {list(host.drive.files)[:4]}")
            if host.process and (node := host.process.node):
                view = {member.id: member.state for member in node.ring.view.members.values()}
                lines.append(f"  epoch {node.ring.layout.epoch}, {node.store.repair.settled=}, {view}")
                for job in node.engine.jobs.values():
                    progress = job.progress
                    lines.append(f"  job {job.id}: {list(progress.open_tasks())}, {progress.running.by_id}")
        return "\n".join(lines)


@contextmanager
def with_indirect_blocks():
    """A few blocks then count as very many."""
    with patch.object(indirect, "DIRECT_MAX", 4), patch.object(workers, "_RESULT_BLOCK_RECORDS", 1):
        yield


@contextmanager
def logging_to(world):
    """Nodes log into the trace. The garbage collector rests, to save time."""
    logger, handler = logging.getLogger("ringmr_node"), logging.Handler()
    handler.emit = lambda record: world.say(record.getMessage())
    before = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO if world.trace else logging.CRITICAL)
    logger.propagate = False
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()
        logger.removeHandler(handler)
        logger.setLevel(before[0])
        logger.propagate = before[1]
