"""What a small job costs the nodes that run none of it."""

import asyncio
from unittest.mock import patch

import pytest
from msgspec import msgpack

from ringmr.data.encoding.blocks import checksum
from ringmr.model.manifest import Block
from ringmr_node.engine.job import Job
from simulator.programs import Program
from simulator.scripted import on_a_ring
from simulator.users import download
from simulator.workers import Operator

RECORDS = [(0, [number]) for number in range(1, 4)]


@pytest.mark.parametrize(("seconds", "are_facts_told"), [(0.0001, False), (0.02, True)])
def test_facts_are_told_only_if_the_job_lasts(seconds, are_facts_told):
    program, data = (
        Program("group", Operator(keys=2, seconds=seconds, inline=True), 1),
        msgpack.encode(RECORDS),
    )
    spec = program.spec("a" * 16, [Block("0" * 8, 0, checksum(data), len(data), len(RECORDS), data)])

    async def submit(node):
        await node.jobs.submit(spec, "toy", 0)
        return await node.jobs.finished_soon(spec.id)

    async def script(world):
        with patch.object(Job, "learn", autospec=True, side_effect=Job.learn) as learn:
            finished = await world.ask(submit)
            await asyncio.sleep(1)
        assert learn.called == are_facts_told
        result = await world.ask(lambda node: node.jobs.result(spec.id))
        program.check(RECORDS, await download(result, world.insist))
        assert are_facts_told or finished.result == result

    on_a_ring(0, "abc", script)
