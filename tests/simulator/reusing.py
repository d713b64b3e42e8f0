"""Jobs that reuse and resume, in all weathers, while kept output is lost and evicted at any moment."""

import asyncio
from contextlib import suppress
from dataclasses import replace as changed

from msgspec import msgpack
from msgspec.structs import replace

from ringmr.errors import RingError
from ringmr.model.reuse import Resubmission
from ringmr_node.engine.reuse import cache
from ringmr_node.engine.reuse.identity import Fingerprints, by_bytes
from simulator.programs import Program, numbers_in
from simulator.simulation import Simulation
from simulator.users import User, download
from simulator.workers import Operator

_JOBS_MIN = 5
_HARMS = 30  # Without an end to them, a job might never have all its pieces at once.


async def _fingerprints(subject):
    await asyncio.sleep(0.01)
    return Fingerprints([by_bytes("", stage) for stage in subject.stages])


def _with_last_step(graph, **edits):
    *nodes, last, sink = graph.nodes
    operator = replace(msgpack.decode(last.operator, type=Operator), **edits)
    return replace(graph, nodes=[*nodes, replace(last, operator=msgpack.encode(operator)), sink])


class ReusingUser(User):
    def __init__(self, world, name, excuses, evicts):
        super().__init__(world, name, excuses)
        self._evicts = evicts

    async def run(self, until):
        random = self._random
        await self._put("append")
        await self._put("append")
        program = Program.pick(random, [None])
        self._program = changed(
            program, mapper=replace(program.mapper, seconds=0.03, random=random.random() < 0.6)
        )
        self._pace = 0.03  # Of the last step. A new one is an edit of that step alone.
        harming = self._world.spawn(self._harm()) if self._evicts else None
        while self._world.clock.now < until or len(self._results) < _JOBS_MIN:
            steps = [
                self._rerun,
                self._rerun,
                self._append,
                self._append,
                self._edit,
                self._undo_an_edit,
                self._edit_last,
                self._break,
            ]
            await random.choice([*steps, self._break, self._overwrite])()
        if harming:
            harming.cancel()

    async def _harm(self):
        for _ in range(_HARMS):
            await asyncio.sleep(self._random.choice([0.1, 0.5, 2]) * self._random.random())
            with suppress(RingError):
                await self._random.choice([self._evict, self._lose, self._lose])()

    async def _evict(self):
        async def evict(node):
            keys = sorted(await node.store.registers.heads(cache.SPACE))
            await node.engine.cache.delete(self._random.sample(keys, self._random.randint(0, len(keys))))

        self._world.say("FAULT evict")
        await self._world.ask(evict)

    async def _lose(self):
        """Every copy of one attempt's pieces."""
        drives = [host.drive for host in self._world.hosts]
        if names := sorted({name for drive in drives for name in drive.files if name.startswith("pieces")}):
            self._world.say(f"FAULT lose {(name := self._random.choice(names))}")
            for drive in drives:
                drive.files.pop(name, None)

    async def _append(self):
        await self._put("append")
        await self._run()

    async def _overwrite(self):
        await self._put("overwrite")
        await self._put("append")
        await self._run()

    async def _edit(self):
        self._program = changed(
            self._program, mapper=replace(self._program.mapper, keys=self._random.randint(2, 9))
        )
        await self._run()

    async def _undo_an_edit(self):
        """The whole map is then reused, while the reducers that were kept last read other input."""
        before = self._program
        await self._run()
        await self._edit()
        self._program = before
        await self._run()

    async def _edit_last(self):
        self._pace += 0.001
        await self._run()

    async def _rerun(self):
        first, second = await self._run(), await self._run()
        if first.state == second.state == "done" and self._world.is_gentle and not self._evicts:
            assert all(stage.reused == stage.tasks for stage in second.stages), f"{second} ran tasks again"

    async def _break(self):
        """Its last step fails, or it is cancelled. Then it is resumed, perhaps after an append."""
        reuse, is_cancelled = self._random.random() < 0.4, self._random.random() < 0.5
        poison = None if is_cancelled else self._random.choice(numbers_in(self._records))
        broken = await self._run(reuse, poison=poison, is_cancelled=is_cancelled)
        if broken.state == "done":
            return
        assert broken.resumable
        if is_appended := self._random.random() < 0.2:
            await self._put("append")
        resumed = await self._run(reuse, resumes=broken.id)
        if self._world.is_gentle and not (self._evicts or is_appended) and resumed.state == "done":
            for before, after in zip(broken.stages[:-1], resumed.stages, strict=False):
                assert after.reused >= before.done, f"{resumed} ran tasks again after {broken}"

    async def _run(self, reuse=True, resumes=None, poison=None, is_cancelled=False):
        world, job, program, records = self._world, self._new_id(), self._program, self._records
        spec = program.spec(job, (await self._manifest()).blocks)
        options = replace(spec.options, reuse=reuse, resumes=resumes, resubmission=Resubmission("toy", b""))
        spec = replace(
            spec, options=options, graph=_with_last_step(spec.graph, seconds=self._pace, raises_on=poison)
        )

        async def submit(node):
            node.jobs.fingerprinters["toy"] = _fingerprints
            await node.jobs.submit(spec, "toy", 0)

        await world.insist(submit)
        world.say(f"{self._name}: job {job} is {program}, {reuse=}, {resumes=}, {poison=}")
        if is_cancelled:
            await asyncio.sleep(self._random.random())
            await world.insist(lambda node: node.jobs.cancel(job))
        outcome = await self._wait(job, lambda result: program.check(records, result))
        status, self._results[job] = outcome.status, outcome.result
        self.tally[f"jobs {status.state}"] += 1
        self.tally["tasks reused"] += sum(stage.reused for stage in status.stages)
        self.tally["stages whose kept output was gone"] += sum(
            "is gone" in str(each.changed) for each in status.stages
        )

        async def read():
            program.check(records, await download(outcome.result, world.insist))

        if status.state == "done":
            assert poison is None, "a job with a bad record succeeded"
            await self._unless_evicted(job, read())
            assert status.counters == {"numbers": len(numbers_in(records))}, (
                "the counters are not a full run's"
            )
        elif not (is_cancelled and status.state == "cancelled") and not (poison and status.record == poison):
            self._excuse(status)
        return status

    async def clear(self):
        await super().clear()
        await self._world.ask(lambda node: node.engine.cache.clear())


class ReuseSimulation(Simulation):
    def __init__(self, seed, trace=None):
        super().__init__(seed, trace)
        self.world.is_gentle = self.weather_name in ("calm", "restarts")
        evicts = self.world.random.random() < (0.5 if self.world.is_gentle else 0.8)
        self._users = [ReusingUser(self.world, "ann", self._faults.excuses, evicts)]
