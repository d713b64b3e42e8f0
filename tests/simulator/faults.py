"""What goes wrong. Each fault is a coroutine that does its harm, and undoes it if that can be done."""

import asyncio
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import permutations, product

from ringmr.errors import Conflict, Unavailable
from ringmr_node.node import Leave
from ringmr_node.store.blocks.blocks import is_sound

_HOSTS_MAX = 7
_SPOTS_MAX = 5
_CRASHES_MAX = 1  # More could outweigh another fault as the cause of a failure.
_LOST_RECEIPTS_MAX = 3
OUT_OF_REACH = "no node in reach"


def _is_writing(node):
    attempts = (attempt for attempt, _ in node.engine.runner.attempts.values())
    return any(each.job.plan.stages[each.started.task.stage].sink != "result" for each in attempts)


class Faults:
    def __init__(self, world):
        self.excuses = set()  # Words by which a job may fail, after the faults so far.
        self.rotted = set()  # Files. Only a read or a later round of repair notices them.
        self._world, self._random, self._wires = world, world.random, world.wires
        self._crashes = self._lost_receipts = 0
        self._losing = False

    async def _a_while(self):
        await asyncio.sleep(self._random.choice([0.3, 1.5, 4, 7]) * self._random.uniform(0.2, 1))

    def _victims(self, most=1):
        serving = self._world.serving
        return self._random.sample(serving, min(len(serving), self._random.randint(1, most)))

    def _say(self, what, processes):
        self._world.say(f"FAULT {what} {[f'{each.host.url}={each.host.id}' for each in processes]}")

    def revive(self, host):
        if host in self._world.hosts and not host.process:
            if host.id:
                self._world.say(f"FAULT start {host.url}")
                self._world.start(host)
            elif serving := self._world.serving:
                self._world.say(f"FAULT join {host.url}")
                self._world.start(host, self._random.choice(serving).host.url)

    async def _bounce(self, victims, ways, pause):
        way = self._random.choice(ways)
        self._say(way, victims)
        for process in victims:
            if way == "stop":
                process.terminate()
            else:
                process.kill()
            if way == "power cut":
                process.host.drive.cut_power()
        await pause
        for process in victims:
            await asyncio.sleep(0.3 * self._random.random())
            while not process.loop.dead:
                await asyncio.sleep(0.2)
            self.revive(process.host)

    async def bounce(self):
        self.excuses.add(OUT_OF_REACH)
        await self._bounce(self._victims(2), ["kill", "stop", "power cut"], self._a_while())

    async def kill(self, process):
        self.excuses.add(OUT_OF_REACH)
        await self._bounce([process], ["kill"], self._a_while())

    async def blackout(self):
        await self._bounce(self._world.serving, ["power cut"], asyncio.sleep(0.3))

    async def restart_ring(self):
        if len(self._world.serving) == len(self._world.hosts):
            await self._bounce(self._world.serving, ["kill", "stop"], asyncio.sleep(1))

    async def freeze(self):
        await self._freeze(self._victims(), self._a_while())

    async def freeze_writer(self):
        """A node that is writing to a sink, until others have redone its task. Then it goes on writing."""
        for _ in range(100):
            await asyncio.sleep(0.05)
            if writers := [process for process in self._world.serving if _is_writing(process.node)]:
                return await self._freeze(writers[:1], asyncio.sleep(self._random.uniform(3, 7)))

    async def lose_receipt(self):
        """A node has written to a sink, and is killed before it can say so."""
        for process in self._world.serving:
            for sink in process.node.connectors.sinks.values():
                sink.run = partial(self._run_then_strike, process, sink)

    async def _run_then_strike(self, process, sink, plan, spec, on_split):
        report = await type(sink).run(sink, plan, spec, on_split)
        if not spec.operators and self._lost_receipts < _LOST_RECEIPTS_MAX and self._random.random() < 0.5:
            self._lost_receipts += 1
            self._world.spawn(self.kill(process))
            await asyncio.sleep(1)
        return report

    async def _freeze(self, victims, pause):
        self.excuses.add(OUT_OF_REACH)
        self._say("freeze", victims)
        for process in victims:
            process.loop.freeze()
        await pause
        self._say("thaw", victims)
        for process in victims:
            process.loop.thaw()

    def _urls(self):
        spots = [process.host for process in self._world.serving_spots]
        return [host.url for host in self._world.hosts + spots]

    async def partition(self):
        self.excuses.add(OUT_OF_REACH)
        random, urls = self._random, self._urls()
        random.shuffle(urls)
        cut = random.randint(1, max(1, len(urls) - 1))
        pairs = Counter(product(urls[:cut], urls[cut + (random.random() < 0.3) :]))  # One may bridge it.
        both = pairs + Counter((b, a) for a, b in pairs)
        cuts, walls = random.choice([(both, Counter())] * 2 + [(pairs, Counter()), (Counter(), pairs)])
        flaps = random.choice([1, 1, 5])
        for _ in range(flaps):
            self._world.say(f"FAULT cut {list(cuts)}, wall {list(walls)}")
            self._wires.cuts += cuts
            self._wires.walls += walls
            await (self._a_while() if flaps == 1 else asyncio.sleep(1.5 * random.random()))
            self._world.say("FAULT mend")
            self._wires.mend(cuts, walls)
            await asyncio.sleep(0.5 * random.random())

    async def cut_link(self):
        """For long enough that much goes round it. A firewall may drop the packets, or refuse them."""
        self.excuses.add(OUT_OF_REACH)
        urls = self._urls()
        pairs = Counter(permutations(self._random.sample(urls, min(2, len(urls))), 2))
        cuts, rejects = self._random.choice([(pairs, Counter())] * 3 + [(Counter(), pairs)])
        self._world.say(f"FAULT cut {list(cuts)}, reject {list(rejects)}")
        self._wires.cuts += cuts
        self._wires.rejects += rejects
        await asyncio.sleep(self._random.uniform(2, 8))
        self._world.say("FAULT mend")
        self._wires.rejects -= rejects
        self._wires.mend(cuts, Counter())

    async def bad_network(self):
        self._world.say("FAULT bad network")
        self._wires.loss, self._wires.lateness = self._random.choice([(0.1, 0), (0, 0.1), (0.03, 0.03)])
        await self._a_while()
        self._wires.loss = self._wires.lateness = 0

    async def slow_disk(self):
        self._say("slow disk", victims := self._victims(3))
        for process in victims:
            process.host.drive.latency = 0.2
        await self._a_while()
        for process in victims:
            process.host.drive.latency = 0.002

    async def full_disk(self):
        self.excuses.add("disk is full")
        self._say("full disk", victims := self._victims())
        for process in victims:
            process.host.drive.full = True
        await self._a_while()
        for process in victims:
            process.host.drive.full = False

    async def crash_worker(self):
        for process in self._victims() if self._crashes < _CRASHES_MAX else ():
            self._crashes += 1
            process.workers.crashes += 1

    def _is_spare(self, host, name):
        """Whether two other disks have a sound copy of a block."""
        others = [other.drive.files.get(name) for other in self._world.hosts if other is not host]
        return sum(data is not None and is_sound(name, data) for data in others) >= 2

    async def rot(self):
        self._say("rot", victims := self._victims())
        for host in (process.host for process in victims):
            for name in list(host.drive.files):
                if self._random.random() < 0.5 and (name.startswith("pieces") or self._is_spare(host, name)):
                    self._random.choice([host.drive.damage, host.drive.files.pop])(name)
                    self.rotted.add(name)

    async def lose_pieces(self):
        """Every copy of some tasks' output, so that they run again after others have read it."""
        drives = [host.drive for host in self._world.hosts]
        names = sorted({name for drive in drives for name in drive.files if name.startswith("pieces")})
        lost = self._random.sample(names, len(names) // 2)
        self._world.say(f"FAULT lose {lost}")
        for drive, name in product(drives, lost):
            drive.files.pop(name, None)

    async def join(self):
        if len(self._world.hosts) < _HOSTS_MAX:
            self.revive(self._world.add_host())

    async def add_spots(self):
        world = self._world
        running = sum(not process.loop.dead for process in world.spots)
        for _ in range(min(self._random.randint(1, 4), _SPOTS_MAX - running)):
            if serving := world.serving + world.serving_spots:
                self._say("add spot", [world.add_spot(self._random.choice(serving).host.url)])

    async def lose_spots(self):
        """Some or all at once. A machine that is taken away answers nothing, not even with a refusal."""
        spots = self._world.serving_spots
        victims = self._random.sample(spots, self._random.choice([len(spots), len(spots) // 2]))
        way = self._random.choice(["kill", "vanish", "stop"])
        self._say(f"{way} spots", victims)
        for process in victims:
            if way == "vanish":
                self._wires.vanished.add(process.host.url)
            if way == "stop":
                process.terminate()
            else:
                process.kill()
        await self.add_spots()
        while not all(process.loop.dead for process in victims):
            await asyncio.sleep(0.1)

    async def freeze_spot(self):
        await self._freeze(self._world.serving_spots[:1], self._a_while())

    def _staying(self):
        return [process for process in self._world.serving if not process.node.ring.gossip.me.leaving]

    async def leave(self):
        for process in self._victims() if len(self._staying()) > 2 and not self._losing else ():
            self._say("leave", [process])
            with suppress(Unavailable, Conflict):
                await process.ask(lambda node: node.ring.network.call(node.ring.me, Leave()))

    def _wipe(self, victims):
        self._say("wipe", victims)
        for process in victims:
            process.kill()
            self._world.retire(process.host)
        for process in victims:
            self.revive(self._world.add_host(self._random.choice([process.host.url, None])))

    async def _lose_when_settled(self, choose):
        if self._losing:
            return
        self._losing = True
        if await self._world.is_settled():
            zones = sorted({host.zone for host in self._world.hosts})
            await asyncio.sleep(self._random.random())
            if victims := choose(zones):
                self._wipe(victims)
                await asyncio.sleep(self._random.random())
                await self.forget_the_lost()
        self._losing = False

    async def lose_two(self):
        """As promised: any two, at any moment after the ring has said that it is settled."""
        await self._lose_when_settled(lambda zones: len(self._staying()) >= 3 and self._victims(2))

    async def lose_zones(self, most=2):
        """Likewise any two zones of three or more, or one of two."""

        def choose(zones):
            lost = self._random.sample(zones, min(most, len(zones) - 1))
            return [process for process in self._world.serving if process.host.zone in lost]

        await self._lose_when_settled(choose)

    async def lose_zone(self):
        await self.lose_zones(most=1)

    async def scale_in(self):
        """All but two or three nodes are stopped, together or in turn, and each is destroyed as it exits."""
        if self._losing:
            return
        self._losing = True
        if await self._world.is_settled():
            serving = self._world.serving
            victims = self._random.sample(serving, max(0, len(serving) - self._random.choice([2, 3])))
            self._say("scale in", victims)
            gap, in_turn = self._random.choice([(0, False), (0.02, False), (0.5, False), (0.5, True)])
            removals = []
            for process in victims:
                process.terminate()
                removals.append(self._world.spawn(self._destroy_on_exit(process)))
                if in_turn:
                    await removals[-1]
                await asyncio.sleep(gap * self._random.random())
            await asyncio.gather(*removals)
            for _ in victims:
                self.revive(self._world.add_host())
        self._losing = False

    async def _destroy_on_exit(self, process):
        """Then a majority and two replicas of every partition must be left, with no help from an operator."""
        world = self._world
        while not process.loop.dead:
            await asyncio.sleep(0.001)
        world.retire(process.host)
        ids, layout = {host.id for host in world.hosts}, world.layouts[max(world.layouts)]
        assert 2 * len(ids.intersection(layout.members)) > len(layout.members), f"no majority in {layout}"
        for group in layout.replica_sets:
            assert len(ids.intersection(group.replicas)) >= 2, f"too few replicas are left of {group}"

    async def lose_one(self):
        """Amid other faults, if its data has two other copies."""
        world = self._world
        for process in self._victims():
            host, ids = process.host, {host.id for host in world.hosts}
            blocks = [name for name in host.drive.files if name.startswith("blocks")]
            groups = world.layouts[max(world.layouts)].replica_sets
            if all(self._is_spare(host, name) for name in blocks) and all(
                len(ids.intersection(group.replicas)) >= 3 for group in groups
            ):
                self._wipe([process])

    async def replace_oldest(self):
        self._wipe(self._world.serving[:1])

    async def forget_the_lost(self):
        """The operator's part, done only through a node that sees all which still exist."""
        world = self._world
        ids = {host.id for host in world.hosts}

        async def forget(node):
            layout, view = node.ring.layout, node.ring.view
            up = {each for each in view.up if not view.is_spot(each)}
            for lost in sorted({*layout.members, *layout.participants()} - ids) if up == ids else ():
                world.say(f"FAULT forget {lost}")
                await node.ring.agreement.forget(lost)

        with suppress(Unavailable, Conflict):
            await world.ask(forget)
