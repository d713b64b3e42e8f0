"""A client who submits whole chains of jobs at once, so that most are stored long before they are planned."""

import asyncio
from dataclasses import dataclass, replace

from msgspec import msgpack, structs

from ringmr.model.plan import JobOptions, JobSpec
from simulator.programs import GROUPING_SHAPES, Program, numbers_in
from simulator.sinks import Bucket, Result
from simulator.users import User

_ENDLESS_SECONDS = 1e6  # For each record. Only a deadline or a cancellation ends such a job.


@dataclass
class Link:
    """One job of a chain. It reads the job before it, and a join reads the user's dataset too."""

    id: str
    inputs: list[str]
    program: Program
    sink: Result
    is_deferred: bool  # Whether it is compiled only after subjobs have read its inputs.
    timeout: float | None
    cancel_after: float | None
    sent: float = 0.0


class ChainUser(User):
    def __init__(self, world, name, excuses, sinks, kill):
        """`kill` is the fault that may strike a node which has just accepted a job."""
        super().__init__(world, name, excuses)
        self._kill = kill
        self._sinks = [kind(world, f"{name}-{kind.__name__.lower()}") for kind in sinks]
        self._bucket = next(sink for sink in self._sinks if isinstance(sink, Bucket))

    async def run(self, until):
        await self._put()
        while True:
            for sink in self._sinks:
                await sink.chain_ended()
            if self._results and self._world.clock.now > until:
                return
            await self._run_chain()

    def _pick(self, source, sink, is_ordered, numbers):
        random = self._random
        shapes = [shape for shape in sink.shapes if is_ordered or shape in GROUPING_SHAPES]
        program = Program.pick(random, numbers, random.choice([shapes, shapes, ["join"]]))
        program = replace(program, survey_seconds=random.choice([0.01, 0.01, 0.5]))
        is_deferred, timeout, cancel_after = random.random() < 0.35, None, None
        if (luck := random.random()) < 0.15:
            timeout = random.uniform(0.1, 5)
        elif luck < 0.22:
            cancel_after = 2 * random.random()
        if luck < 0.22 and random.random() < 0.6:
            endless = structs.replace(program.mapper, seconds=_ENDLESS_SECONDS)
            program = replace(program, mapper=endless, survey_seconds=_ENDLESS_SECONDS)
        sink.begin(program)
        inputs = [source, self._name] if program.shape == "join" else [source]
        return Link(self._new_id(), inputs, program, sink, is_deferred, timeout, cancel_after)

    async def _submit(self, link):
        async def submit(node):
            async with node.jobs.unless_resent(link.id, 0):
                target = await link.sink.target(node, link.id, link.inputs)
                options = JobOptions(target, link.timeout, speculate=link.program.speculate)
                graph = None if link.is_deferred else link.program.graph()
                inputs = await node.inputs.resolve_all(link.inputs)
                spec = JobSpec(link.id, inputs, graph, options, "toy", msgpack.encode(link.program))
                await node.jobs.submit(spec, "toy", 0)
            return node

        link.sent = self._world.clock.now
        node = await self._world.insist(submit)
        self._world.say(f"{self._name}: {link}")
        self._results[link.id] = None
        for process in self._world.serving:
            if process.node is node and self._kill and self._random.random() < 0.3:
                self._world.spawn(self._kill(process))
                self.tally["accepting nodes killed"] += 1

    async def _cancel(self, link):
        await asyncio.sleep(link.cancel_after)
        await self._world.insist(lambda node: node.jobs.cancel(link.id))

    async def _run_chain(self):
        random, dataset, chain = self._random, self._records, []
        source, records, is_ordered = self._name, dataset, True
        if reads_bucket := random.random() < 0.4:
            source, records, is_ordered = self._bucket.reference, list(self._bucket.contents.items()), False
            self.tally["buckets read"] += 1
        for sink in random.sample(self._sinks, random.randint(1, len(self._sinks))):
            chain.append(link := self._pick(source, sink, is_ordered, numbers_in(records)))
            await self._submit(link)
            source, is_ordered = f"job:{link.id}", sink.keeps_order
        cancels = [self._world.spawn(self._cancel(link)) for link in chain if link.cancel_after is not None]
        await self._put("overwrite")  # The jobs must read what the dataset held when they were submitted.
        upstream, is_ordered = None, not reads_bucket
        for link in chain:
            outcome = await self._wait(link.id, lambda result: None)
            inputs = [records or [], dataset][: len(link.inputs)]
            self._check_status(link, outcome.status, upstream, inputs)
            read = [record for each in inputs for record in each]
            ending = link.sink.ended(outcome, link.program, read, is_ordered)
            # The check of a later job needs this one's records.
            records = await (self._unless_evicted(link.id, ending) if link is chain[-1] else ending)
            upstream, is_ordered = outcome.status, link.sink.keeps_order
        await asyncio.gather(*cancels)

    def _check_status(self, link, status, upstream, inputs):
        world = self._world
        world.say(f"{self._name}: job {link.id} is {status.state}: {status.error}")
        self.tally[f"chained jobs {status.state}"] += 1
        has_input = upstream is None or upstream.state == "done"
        if status.state == "done":
            assert has_input, f"job {link.id} is done without its input"
            if link.is_deferred:
                assert status.columns == [str(len(numbers_in(each))) for each in inputs]
                self.tally["jobs planned by subjobs"] += 1
            self.tally[f"{type(link.sink).__name__.lower()}s written"] += 1
        elif status.state == "cancelled" and link.timeout:
            assert "time limit" in status.error
            # A node that learns of a job late goes by its own wall clock.
            skew = max(world.skews) - min(world.skews)
            assert world.clock.now - link.sent >= link.timeout - skew, "it ended too early"
            self.tally["deadlines passed"] += 1
        elif status.state == "cancelled":
            assert link.cancel_after is not None, f"nobody cancelled job {link.id}"
        elif not has_input:
            assert upstream.id in status.error and status.record == upstream.record
            assert (upstream.error or "") in status.error or upstream.state == "cancelled"
            self.tally["jobs failed by their input"] += 1
        elif not (link.program.poison and status.record == link.program.poison):
            may_differ = link.program.mapper.random or self._bucket.reference in link.inputs
            if not (may_differ and any(each in status.error for each in link.sink.excuses)):
                self._excuse(status)

    async def check(self):
        await self._check_dataset()
        for sink in self._sinks:
            await sink.check()

    async def clear(self):
        await super().clear()
        for sink in self._sinks:
            await sink.clear()
