"""Hosts, and the node processes that start and die on them."""

import asyncio
from collections import defaultdict
from dataclasses import replace
from functools import partial
from math import inf
from random import Random

from ringmr.errors import Conflict, RingError, Unavailable
from ringmr.trust.sealing import Secrets
from ringmr_node.cluster.founding import Seeds
from ringmr_node.cluster.tasks import Supervisor
from ringmr_node.node import Machine, Node
from simulator.loop import Clock, Loop
from simulator.network import Transport, Wires
from simulator.programs import compile_stored
from simulator.storage import Drive, DriveDatabase
from simulator.workers import ToyWorkers

_WALL_START = 1.8e9

SECRETS = Secrets("simulated")  # One for all runs, since deriving its key takes time.


class Host:
    def __init__(self, url, random, workers, zone, spot=False):
        self.url = url
        self.zone = zone
        self.spot = spot
        self.workers = workers
        self.drive = Drive(random)
        self.skew = random.choice([0, 1, 30]) * random.uniform(-1, 1)
        self.process = None
        self.id = None  # Of its node, once that has joined.


class Process:
    """What `ringmr node` does around a Node."""

    def __init__(self, world, host, seed):
        self.host = host
        self.loop = Loop(world.clock, host.url)
        self.links = []  # Dialled by others.
        self.node = None
        self.died = inf
        self.refusal = None  # Why it would not run. Only a host that is not the world's may have one.
        self.at_work = 0  # On so many requests, whether or not their clients still wait.
        self.world = self._world = world
        self._requests = {}
        self.loop.create_task(self._run(seed)).add_done_callback(self._on_failure)

    @property
    def serving(self):
        return self.node is not None and self.node.serving and not self.loop.dead

    async def _run(self, seed):
        world, host, supervisor = self._world, self.host, Supervisor()
        supervisor.failure.add_done_callback(self._on_failure)
        transport = Transport(world.wires, host.url, self.loop)
        random = Random(world.random.getrandbits(64))
        self.workers = workers = world.workers_kind(host.workers, self, host.drive, random, world.executions)
        database = DriveDatabase(host.drive)
        database.on_failure = supervisor.fail
        machine = Machine(
            host.url, transport, database, host.drive, workers, random, self._wall, SECRETS, host.zone
        )
        machine = replace(machine, spot=host.spot)
        self.node = node = Node(machine, supervisor, world.partitions)
        node.planning.compilers["toy"] = partial(compile_stored, node)
        transport.on_broken = node.ring.gossip.check
        node.ring.agreement.listeners.append(lambda: world.note_layout(node.ring.layout))
        world.wires.listening[host.url] = self
        await node.start(seed if isinstance(seed, Seeds) else Seeds((seed,) if seed else ()))
        host.id = node.ring.me
        await node.left.wait()
        world.retire(host)
        await self._stop()

    def _wall(self):
        return _WALL_START + self._world.clock.now + self.host.skew

    def _on_failure(self, future):
        error = future.exception()
        if isinstance(error, Unavailable) and "cannot join" in str(error):
            self.kill()
        elif (
            isinstance(error, Conflict)
            and self.host not in self._world.hosts
            and not (self.host.spot or self.node.left.is_set())
        ):
            self.refusal = str(error)
            self.kill()
        elif error:
            self._world.clock.fail(error)

    async def _stop(self):
        await self.node.stop()
        self.node.ring.database.commit()
        self.kill()

    def terminate(self):
        self._world.stops += 1
        self.loop.create_task(self._stop()).add_done_callback(self._on_failure)

    def kill(self):
        if self.loop.dead:
            return
        self.loop.dead, self.died, self.host.process = True, self._world.clock.now, None
        if self._world.wires.listening.get(self.host.url) is self:
            del self._world.wires.listening[self.host.url]
        for link in self.links:
            link.reset()
        for reply in self._requests:
            if not reply.done():
                reply.set_exception(Unavailable("the node died"))

    async def ask(self, request, seconds=12.0):
        """Run `request(node)` there, as a route would. A client that gives up does not stop it."""
        if not self.serving:
            raise Unavailable("the node is not serving")
        reply = asyncio.get_running_loop().create_future()
        self._requests[reply] = None

        async def serve():
            self.at_work += 1
            try:
                result = await request(self.node)
            except RingError as error:
                return reply.done() or reply.set_exception(error)
            finally:
                self.at_work -= 1
            return reply.done() or reply.set_result(result)

        self.loop.create_task(serve()).add_done_callback(self._on_failure)
        try:
            async with asyncio.timeout(seconds):
                return await reply
        except TimeoutError:
            raise Unavailable("the node did not answer") from None
        finally:
            del self._requests[reply]


class World:
    def __init__(self, seed, partitions=8, trace=None):
        self.random = Random(seed)
        self.partitions = partitions
        self.clock = Clock()
        self.loop = Loop(self.clock, "world")
        self.wires = Wires(self.random, self.loop, is_traced=bool(trace))
        self.hosts = []  # Those that still have their disk.
        self.spots = []  # The processes of spot nodes, dead ones too. Their hosts are not among those.
        self.zones = "a"  # A new host gets one of these letters.
        self.executions = defaultdict(list)  # By job, operator and unit.
        self.workers_kind = ToyWorkers
        self.layouts = {}
        self.stops = 0
        self.trace = trace
        self.skews = []  # Of every host that there has been.
        self._addresses = 0

    def say(self, text):
        if self.trace:
            self.trace(f"{self.clock.now:8.3f} {asyncio.get_running_loop().name:6} {text}")

    def spawn(self, work):
        task = self.loop.create_task(work)
        task.add_done_callback(lambda _: task.cancelled() or self.clock.fail(task.exception()))
        return task

    def note_layout(self, layout):
        known = self.layouts.setdefault(layout.epoch, layout)
        if known != layout:
            self.clock.fail(AssertionError(f"two layouts for one epoch:\n{known}\n{layout}"))

    def add_host(self, url=None, workers=None, zone=None):
        self._addresses += 1
        workers, zone = workers or self.random.choice([1, 2]), zone or self.random.choice(self.zones)
        self.hosts.append(host := Host(url or f"n{self._addresses}", self.random, workers, zone))
        self.skews.append(host.skew)
        return host

    def add_spot(self, seed, workers=None):
        self._addresses += 1
        workers, zone = workers or self.random.choice([1, 2]), self.random.choice(self.zones)
        self.start(host := Host(f"s{self._addresses}", self.random, workers, zone, spot=True), seed)
        self.skews.append(host.skew)
        self.spots.append(host.process)
        return host.process

    @property
    def serving_spots(self):
        return [process for process in self.spots if process.serving]

    def start(self, host, seed=None):
        host.process = Process(self, host, seed)

    def retire(self, host):
        if host in self.hosts:
            self.hosts.remove(host)

    @property
    def serving(self):
        return [host.process for host in self.hosts if host.process and host.process.serving]

    async def ask(self, request, seconds=12.0):
        """Of any node, once."""
        if not (serving := self.serving + self.serving_spots):
            raise Unavailable("no node is serving")
        return await self.random.choice(serving).ask(request, seconds)

    async def insist(self, request, seconds=4.0):
        """Fail over from node to node, as a client does, until one gives a definite answer."""
        pause = 0.1
        while True:
            try:
                return await self.ask(request, seconds)
            except Unavailable as error:
                self.say(f"a client tries again: {error}")
                await asyncio.sleep(pause := min(1.0, 2 * pause))

    async def is_settled(self):
        """By the ring's own word, with every host in it."""
        try:
            status = await self.ask(lambda node: node.status())
        except Unavailable:
            return False
        up = {node.id for node in status.nodes if node.state == "alive" and not node.spot}
        return status.settled and up == {host.id for host in self.hosts}
