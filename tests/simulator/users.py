"""A client of datasets and jobs, who checks every answer."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager, suppress
from itertools import count

from msgspec import msgpack

from ringmr.encoding.blocks import checksum
from ringmr.errors import DiskFull, NotFound, Unavailable
from ringmr.protocol.manifest import Block, Commit, Manifest
from simulator.programs import Program, numbers_in
from simulator.workers import decode


class User:
    """Has one dataset name to itself, so it knows what that must hold."""

    def __init__(self, world, name, excuses):
        self.tally = Counter()
        self.unrepeatable = []  # The jobs in which only a fault makes a task run twice.
        self._world, self._random, self._name, self._excuses = world, world.random, name, excuses
        self._records = None
        self._results = {}  # By job. None unless the job's record keeps one.
        self._numbers = count(1)

    async def run(self, until):
        while self._world.clock.now < until:
            steps = [self._run_job] * 6 + [self._put, self._remove] if self._records else [self._put]
            await self._random.choice(steps)()
            await self._check_dataset()
            await asyncio.sleep(0.5 * self._random.random())

    def _new_id(self):
        return self._random.randbytes(8).hex()

    @asynccontextmanager
    async def _leased(self, segment):
        async def share(node):
            node.store.leases.share(segment, [segment])

        async def release(node):
            node.store.leases.release(segment)

        async def renew():
            await asyncio.sleep(0.5)
            while True:
                await self._world.insist(share)
                await asyncio.sleep(3)

        renewing = self._world.spawn(renew())
        yield
        renewing.cancel()
        await self._world.insist(release)

    async def _put(self):
        random, segment = self._random, self._new_id()
        mode = random.choice(["overwrite", "append"] if self._records else ["create", "overwrite", "append"])
        parts = [
            [(0, [next(self._numbers)]) for _ in range(random.randint(1, 9))]
            for _ in range(random.randint(1, 4))
        ]
        contents = {}
        for part in parts:
            data = msgpack.encode(part)
            inline = data if random.random() < 0.1 else None
            contents[Block(segment, random.getrandbits(16), checksum(data), len(data), len(part), inline)] = (
                data
            )
        commit = Commit(self._name, segment, Manifest("pairs", list(contents)), mode)
        async with self._leased(segment):
            while not await self._upload(contents, commit):
                await asyncio.sleep(1)
        self._world.say(f"{self._name}: {mode} of segment {segment}")
        kept = self._records if mode == "append" and self._records else []
        self._records = kept + [record for part in parts for record in part]
        self.tally["uploads"] += 1

    async def _upload(self, contents, commit):
        """False if it was refused, and must be sent again."""

        async def send(node):
            try:
                return await node.store.datasets.commit(commit)
            except Unavailable as error:
                if "upload it again" not in str(error):
                    raise

        with suppress(DiskFull):
            for block, data in contents.items():
                if block.inline is None:
                    await self._world.insist(
                        lambda n, b=block, d=data: n.store.blocks.store(b.name, d, leased=True)
                    )
            return await self._world.insist(send)
        return False

    async def _remove(self):
        request = self._new_id()
        await self._world.insist(lambda node: node.store.datasets.remove(self._name, request))
        self._world.say(f"{self._name}: removed")
        self._records = None

    async def _download(self, manifest, ask):
        async def load(node):
            return [
                record for block in manifest.blocks for record in decode(await node.store.blocks.load(block))
            ]

        return await ask(load)

    async def _manifest(self):
        return await self._world.insist(lambda node: node.store.datasets.manifest(self._name))

    async def _check_dataset(self):
        try:
            found = await self._download(await self._manifest(), self._world.insist)
        except NotFound:
            found = None
        assert found == self._records, f"dataset {self._name} holds {found}, not {self._records}"

    async def _run_job(self):
        world, random, job, records = self._world, self._random, self._new_id(), self._records
        program = Program.pick(random, numbers_in(records))
        plan = program.plan(job, (await self._manifest()).blocks)
        out = self._name if random.random() < 0.3 else None
        await world.insist(lambda node: node.desk.submit(plan, "toy", 0, out, overwrite=True))
        world.say(f"{self._name}: job {job} into {out} is {program}")
        if not out and random.random() < 0.2:
            await self._remove()
        if cancelled := random.random() < 0.1:
            await asyncio.sleep(2 * random.random())
            await world.insist(lambda node: node.desk.cancel(job))
        outcome = await self._wait(job, lambda result: program.check(records, result))
        status, self._results[job] = outcome.status, None if out else outcome.result
        world.say(f"{self._name}: job {job} is {status.state}: {status.error}")
        self.tally[f"jobs {status.state}"] += 1
        if not (program.speculate or program.poison or cancelled):
            self.unrepeatable.append(job)
        if status.state == "done":
            result = await self._download(
                await world.insist(lambda node: node.desk.result(job)), world.insist
            )
            program.check(records, result)
            assert status.counters == {"numbers": len(numbers_in(records))}
            self._records = result if out else self._records
        elif status.state == "cancelled":
            assert cancelled, f"nobody cancelled job {job}"
        elif not (program.poison and status.record == program.poison):
            assert any(excuse in status.error for excuse in self._excuses), (
                f"job {job} failed: {status.error}"
            )
            self.tally["jobs failed by faults"] += 1

    async def _wait(self, job, check):
        while True:
            outcome = await self._world.insist(lambda node: node.desk.outcome(job, 3))
            if outcome.status.stored:
                return outcome
            if outcome.result:  # Served from the facts, for want of a majority.
                with suppress(Unavailable):
                    check(await self._download(outcome.result, self._world.ask))
                    self.tally["results read unstored"] += 1
            if outcome.status.state != "running":
                await asyncio.sleep(1)

    async def check(self):
        await self._check_dataset()
        for job, result in self._results.items():
            for process in self._world.serving if result else ():
                served = await process.ask(lambda node, job=job: node.desk.result(job))
                assert served == result, f"nodes serve different results of job {job}"
            if result:
                await self._download(result, self._world.ask)

    async def blocks(self):
        blocks = (await self._manifest()).blocks if self._records else []
        return [block for block in blocks if block.inline is None]

    async def clear(self):
        if self._records:
            await self._remove()
        for job in self._results:
            await self._world.ask(lambda node, job=job: node.engine.ledger.delete(job))
