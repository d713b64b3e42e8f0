"""A client of datasets and jobs, who checks every answer."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager, suppress
from itertools import count

from msgspec import msgpack

from ringmr.data.encoding.blocks import checksum
from ringmr.errors import DataLost, DiskFull, NotFound, Unavailable
from ringmr.model.manifest import Block, Commit, Manifest
from simulator.programs import Program, numbers_in
from simulator.workers import Operator, decode


async def download(manifest, ask):
    async def load(node):
        blocks = (await node.store.indirect.expanded(manifest)).blocks
        return [record for block in blocks for record in decode(await node.store.blocks.load(block))]

    return await ask(load)


class User:
    """Has one dataset name to itself, so it knows what that must hold."""

    def __init__(self, world, name, excuses):
        self.tally = Counter()
        self.unrepeatable = []  # The jobs in which only a fault makes a task run twice.
        self._world, self._random, self._name, self._excuses = world, world.random, name, excuses
        self._records = None
        self._results = {}  # By job. None unless the job's record keeps one.
        self._commits = []  # Those that were acknowledged.
        self._numbers = count(1)

    async def run(self, until):
        while self._world.clock.now < until:
            steps = [self._run_job] * 6 + [self._race] * 2 + [self._put, self._remove, self._resend]
            await self._random.choice(steps if self._records else [self._put])()
            await self._check_dataset()
            await asyncio.sleep(0.5 * self._random.random())

    def _new_id(self):
        return self._random.randbytes(8).hex()

    @asynccontextmanager
    async def _leased(self, lease, segments):
        async def share(node):
            node.store.leases.share(lease, segments)

        async def release(node):
            node.store.leases.release(lease)

        async def renew():
            await asyncio.sleep(0.5)
            while True:
                await self._world.insist(share)
                await asyncio.sleep(3)

        renewing = self._world.spawn(renew())
        yield
        renewing.cancel()
        await self._world.insist(release)

    async def _put(self, mode=None):
        random, segment = self._random, self._new_id()
        modes = ["overwrite", "append"] if self._records else ["create", "overwrite", "append"]
        mode = mode or random.choice(modes)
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
        async with self._leased(segment, [segment]):
            while not await self._upload(contents, commit):
                await asyncio.sleep(1)
        self._world.say(f"{self._name}: {mode} of segment {segment}")
        kept = self._records if mode == "append" and self._records else []
        self._records = kept + [record for part in parts for record in part]
        self._commits.append(commit)
        self.tally["uploads"] += 1

    async def _resend(self):
        commit = self._random.choice(self._commits)
        with suppress(DiskFull):
            await self._world.insist(lambda node: node.store.datasets.commit(commit))
        self._world.say(f"{self._name}: segment {commit.upload} sent again")

    async def _race(self):
        """Jobs rewrite the dataset while it is appended to. Each write is there, or has been refused."""
        world, random, records = self._world, self._random, self._records
        base = (await world.insist(lambda node: node.store.datasets.head(self._name))).generation
        blocks, programs = (await self._manifest()).blocks, {}
        # The jobs' inputs must outlast a rival that replaces them before they are submitted.
        async with self._leased(self._new_id(), Manifest("pairs", blocks).segments):
            for _ in range(random.choice([1, 2])):
                program = Program("map", Operator(keys=random.randint(2, 99), seconds=0.03), 1)
                plan = program.spec(self._new_id(), blocks, self._name, True, base)
                programs[plan.id] = program
                await world.insist(lambda node, p=plan: node.jobs.submit(p, "toy", 0))
        await asyncio.sleep(random.random() ** 2)
        if has_rival := random.random() < 0.7:
            await self._put("append")
        appended, done = self._records[len(records) :], []
        for job, program in programs.items():
            outcome = await self._wait(job, lambda result: None)
            self._results[job] = None
            world.say(f"{self._name}: job {job}, in a race, is {outcome.status.state}")
            if outcome.status.state == "done":
                done.append(await download(outcome.result, world.insist))
                program.check(records, done[-1])
            elif "was written by" in outcome.status.error:
                assert has_rival or len(programs) > 1, f"job {job} had no rival: {outcome.status.error}"
                self.tally["jobs that lost a race"] += 1
            else:
                self._excuse(outcome.status)
        assert len(done) < 2, "two jobs have each rewritten the same contents, so one's work is lost"
        self._records = (done[0] if done else records) + appended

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

    async def _manifest(self):
        return await self._world.insist(lambda node: node.store.datasets.manifest(self._name, compact=True))

    async def _check_dataset(self):
        try:
            found = await download(await self._manifest(), self._world.insist)
        except NotFound:
            found = None
        assert found == self._records, f"dataset {self._name} holds {found}, not {self._records}"

    async def _run_job(self):
        world, random, job, records = self._world, self._random, self._new_id(), self._records
        program = Program.pick(random, numbers_in(records))
        blocks = (await self._manifest()).blocks
        out = self._name if random.random() < 0.3 else None
        spec = program.spec(job, blocks, out, overwrite=True)
        await world.insist(lambda node: node.jobs.submit(spec, "toy", 0))
        world.say(f"{self._name}: job {job} into {out} is {program}")
        if not out and random.random() < 0.2:
            await self._remove()
        if cancelled := random.random() < 0.1:
            await asyncio.sleep(2 * random.random())
            await world.insist(lambda node: node.jobs.cancel(job))
        outcome = await self._wait(job, lambda result: program.check(records, result))
        status, self._results[job] = outcome.status, None if out else outcome.result
        world.say(f"{self._name}: job {job} is {status.state}: {status.error}")
        self.tally[f"jobs {status.state}"] += 1
        self.tally["indirect blocks read"] += sum(bool(block.listed) for block in blocks)
        if not (program.speculate or program.poison or cancelled):
            self.unrepeatable.append(job)

        async def read():
            manifest = await world.insist(lambda node: node.jobs.result(job))
            program.check(records, result := await download(manifest, world.insist))
            self._records = result if out else self._records

        if status.state == "done":
            await self._unless_evicted(job, read())
            assert status.counters == {"numbers": len(numbers_in(records))}
        elif status.state == "cancelled":
            assert cancelled, f"nobody cancelled job {job}"
        elif not (program.poison and status.record == program.poison):
            self._excuse(status)

    def _excuse(self, status):
        assert any(each in status.error for each in self._excuses), f"job {status.id} failed: {status.error}"
        self.tally["jobs failed by faults"] += 1

    async def _unless_evicted(self, job, reading):
        """Only a full disk may take a result, and then the job says so."""
        try:
            await reading
        except (NotFound, DataLost):
            status = (await self._world.insist(lambda node: node.jobs.outcome(job))).status
            if not (status.result_dropped == "evicted" and "disk is full" in self._excuses):
                raise
            self.tally["results evicted"] += 1

    async def _wait(self, job, check):
        while True:
            outcome = await self._world.insist(lambda node: node.jobs.outcome(job, 3))
            if outcome.status.stored:
                return outcome
            if outcome.result:  # Served from the facts, for want of a majority.
                with suppress(Unavailable):
                    check(await download(outcome.result, self._world.ask))
                    self.tally["results read unstored"] += 1
            if outcome.status.state != "running":
                await asyncio.sleep(1)

    async def check(self):
        await self._check_dataset()
        for job, result in self._results.items():
            if result:
                await self._unless_evicted(job, self._check_result(job, result))

    async def _check_result(self, job, result):
        for process in self._world.serving:
            served = await process.ask(lambda node: node.jobs.result(job, compact=True))
            assert served == result, f"nodes serve different results of job {job}"
        await download(result, self._world.ask)

    async def blocks(self):
        """The names of all that its dataset needs."""
        blocks = (await self._manifest()).blocks if self._records else []
        return await self._world.insist(lambda node: node.store.indirect.names_of(blocks))

    async def clear(self):
        if self._records:
            await self._remove()
        for job in self._results:
            await self._world.ask(lambda node, job=job: node.engine.job_store.delete(job))
