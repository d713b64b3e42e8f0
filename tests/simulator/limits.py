"""Jobs with a limit, in all weathers. Each must end as a sequential run would, and read as much."""

from dataclasses import dataclass

from msgspec import msgpack
from msgspec.structs import replace

from ringmr.model.graph import Exchange, Graph, Sink, Source, Splitting, Transform
from ringmr.model.manifest import Manifest
from ringmr.model.plan import JobOptions, JobSpec
from ringmr.model.sources import JobInput
from simulator.programs import numbers_in
from simulator.simulation import Simulation
from simulator.users import User, download
from simulator.workers import Operator


@dataclass(frozen=True)
class Limited:
    """A filter of a union, and then a limit."""

    mapper: Operator
    limit: int
    parts: int
    is_last: bool  # Otherwise another stage reads what the limit keeps.

    @classmethod
    def pick(cls, random, numbers):
        mapper = Operator(
            keys=0,
            seconds=random.choice([0.03, 0.1, 0.4]),
            random=random.random() < 0.3,
            inline=random.random() < 0.2,
            keeps=random.choice([1, 2, 3, 7]),
            counts=random.random() < 0.5,
        )
        if not mapper.random and random.random() < 0.4:
            mapper = replace(mapper, **{random.choice(["raises_on", "crashes_on"]): random.choice(numbers)})
        limit = random.randint(0, len(numbers) // mapper.keeps + 1)
        return cls(mapper, limit, random.choice([1, 1, 2, 3]), random.random() < 0.5)

    def spec(self, job, blocks, speculate):
        graph, limited = Graph(runtime="toy"), []
        cuts = [len(blocks) * at // self.parts for at in range(self.parts + 1)]
        inputs = [JobInput("", Manifest("toy", blocks[cuts[at] : cuts[at + 1]])) for at in range(self.parts)]
        for at in range(self.parts):
            source = graph.add(Source((at,), Splitting(bytes_max=1)))
            limited.append(graph.add(Transform((source,), msgpack.encode(self.mapper), limit=self.limit)))
        if not self.is_last:
            held = graph.add(Exchange(tuple(limited), "gather"))
            limited = [graph.add(Transform((held,), msgpack.encode(Operator(keys=0, counts=False))))]
        graph.add(Sink(tuple(limited)))
        return JobSpec(job, inputs, graph, JobOptions(speculate=speculate))

    def reached(self, numbers):
        """The numbers that a sequential run reads."""
        kept = [at for at, number in enumerate(numbers, 1) if number % self.mapper.keeps == 0]
        return numbers[: [0, *kept][self.limit]] if self.limit <= len(kept) else numbers

    def check(self, numbers, result, counters):
        found, reached = numbers_in(result), self.reached(numbers)
        if self.mapper.random:
            assert found == sorted(set(found)) and len(found) <= self.limit, f"the answer is {found}"
            is_short = len(found) < self.limit
            reached = [number for number in numbers if is_short or number <= max(found, default=0)]
        else:
            answer = [number for number in reached if number % self.mapper.keeps == 0]
            assert found == answer, f"the answer is {found}, not {answer}"
        if self.mapper.counts and self.is_last:
            assert counters.get("numbers", 0) == len(reached), f"{counters} are not those of {reached}"


class LimitUser(User):
    async def run(self, until):
        for _ in range(2):
            await self._put("append")
        while True:
            await self._run_job()
            if self._world.clock.now >= until:
                return

    async def _run_job(self):
        world, job, numbers = self._world, self._new_id(), numbers_in(self._records)
        program = Limited.pick(self._random, numbers)
        spec = program.spec(job, (await self._manifest()).blocks, self._random.random() < 0.3)
        await world.insist(lambda node: node.jobs.submit(spec, "toy", 0))
        world.say(f"{self._name}: job {job} is {program}")
        outcome = await self._wait(job, lambda result: None)
        status, self._results[job] = outcome.status, outcome.result
        poison = program.mapper.raises_on or program.mapper.crashes_on
        is_doomed = poison in program.reached(numbers)
        self.tally[f"jobs {status.state}"] += 1

        async def read():
            program.check(numbers, await download(outcome.result, world.insist), status.counters)

        if status.state == "done":
            assert not is_doomed, "a job with a bad record succeeded"
            self.tally["bad records not reached"] += bool(poison)
            await self._unless_evicted(job, read())
        elif not (is_doomed and status.record == poison):
            self._excuse(status)


class LimitSimulation(Simulation):
    def __init__(self, seed, trace=None):
        super().__init__(seed, trace)
        self._users = [LimitUser(self.world, name, self._faults.excuses) for name in ("ann", "bob")]
