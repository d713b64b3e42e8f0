"""Jobs on files in place, in all weathers, and with a node that does not see them."""

from collections import Counter

import pytest
from msgspec import msgpack
from msgspec.structs import replace

from ringmr.model.file_inputs import FileRange, FileSet
from ringmr.model.files import FileInfo
from ringmr.model.sources import JobInput
from simulator.programs import Program, numbers_in
from simulator.simulation import WEATHERS, Simulation
from simulator.users import User, download
from simulator.workers import Operator


class FileUser(User):
    async def run(self, until):
        await self._put("append")
        while True:
            await self._run_job()
            if self._world.clock.now >= until:
                return

    async def _run_job(self):
        world, random, job, records = self._world, self._random, self._new_id(), self._records
        mapper = Operator(keys=7, seconds=random.choice([0.03, 0.4]), random=random.random() < 0.4)
        program = Program("group", mapper, 3, speculate=random.random() < 0.3)
        members = await world.insist(_members)
        blind = random.choice(members) if len(members) > 3 else ""
        # A toy file has its records in its notes, and as its version the node that does not see it.
        ranges = [
            FileRange(FileInfo(f"{at}", 1 << 20, blind), 0, 1 << 20, notes=msgpack.encode(records[at::3]))
            for at in range(3)
        ]
        spec = replace(program.spec(job, []), inputs=[JobInput("files", files=FileSet(ranges=ranges))])
        await world.insist(lambda node: node.jobs.submit(spec, "toy", 0))
        outcome = await self._wait(job, lambda result: None)
        self._results[job] = outcome.result
        self.tally[f"jobs {outcome.status.state}"] += 1
        self.tally["jobs with a blind node"] += bool(blind)

        async def read():
            assert sorted(numbers_in(await download(outcome.result, world.insist))) == sorted(
                numbers_in(records)
            )

        if outcome.status.state == "done":
            await self._unless_evicted(job, read())
        else:
            self._excuse(outcome.status)


async def _members(node):
    return node.ring.view.staying


class FileSimulation(Simulation):
    def __init__(self, seed):
        super().__init__(seed)
        self._users = [FileUser(self.world, name, self._faults.excuses) for name in ("ann", "bob")]


@pytest.mark.slow
@pytest.mark.parametrize("first", [0, 1])
def test_each_record_of_a_file_counts_once_in_every_weather(first):
    seeds = range(first * len(WEATHERS), (first + 1) * len(WEATHERS))
    tally = sum((FileSimulation(seed).run().tally for seed in seeds), Counter())
    assert tally["jobs done"] and tally["jobs with a blind node"]
