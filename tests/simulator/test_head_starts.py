"""A small job begins before it is stored. Whatever happens meanwhile, the ring has one job and one answer."""

import asyncio

import pytest
from msgspec import msgpack
from msgspec.structs import replace

from ringmr.data.encoding.blocks import checksum
from ringmr.errors import Conflict
from ringmr.model.graph import Environment
from ringmr.model.manifest import Block
from simulator.programs import Program
from simulator.scripted import on_a_ring
from simulator.users import download
from simulator.workers import Operator

RECORDS = [(0, [number]) for number in range(1, 6)]
QUICK = Program("group", Operator(keys=3, seconds=0.0005, inline=True), 1)


def spec_of(program, job, pure=True):
    data = msgpack.encode(RECORDS)
    spec = program.spec(job, [Block("0" * 8, 0, checksum(data), len(data), len(RECORDS), data)])
    return replace(spec, graph=replace(spec.graph, environment=Environment(pure=pure)))


def pick(random):
    """Some end in time, and others outlast it, need other nodes or write files."""
    mapper = Operator(3, random.choice([0.0005, 0.002, 0.01]), True, random.random() < 0.8)
    return Program(random.choice(["map", "group", "regroup"]), mapper, random.choice([1, 1, 3]))


async def stored_answer(world, job):
    return await download(await world.insist(lambda node: node.jobs.result(job, 3)), world.insist)


def test_a_quick_job_takes_one_write_and_outlives_its_node():
    async def script(world):
        first, job = world.hosts[0].process, "a" * 16
        finished = await first.ask(lambda node: node.jobs.submit(spec_of(QUICK, job), "toy", 0))
        assert finished.status.state == "done"
        (register,) = first.node.store.replica.storage.registers("job", [job], 1)
        assert register.version == 1
        first.kill()
        QUICK.check(RECORDS, await stored_answer(world, job))
        assert (await world.insist(lambda node: node.jobs.outcome(job))).status == finished.status

    on_a_ring(0, "abc", script)


def test_code_that_may_have_effects_runs_only_once_it_is_stored():
    async def script(world):
        job = "a" * 16
        assert await world.ask(lambda node: node.jobs.submit(spec_of(QUICK, job, False), "toy", 0)) is None
        assert not world.executions
        QUICK.check(RECORDS, await stored_answer(world, job))

    on_a_ring(0, "abc", script)


def test_a_key_that_was_used_for_another_job_is_refused():
    async def script(world):
        job, other = "a" * 16, Program("map", QUICK.mapper, 1)
        await world.ask(lambda node: node.jobs.submit(spec_of(QUICK, job), "toy", 0))
        with pytest.raises(Conflict):
            await world.ask(lambda node: node.jobs.submit(spec_of(other, job), "toy", 1))
        QUICK.check(RECORDS, await stored_answer(world, job))

    on_a_ring(0, "abc", script)


@pytest.mark.parametrize("seed", range(3))
def test_work_that_began_on_a_head_start_is_not_repeated(seed):
    async def script(world):
        for number in range(12):
            program, job = pick(world.random), f"{number:016x}"
            await world.ask(lambda node, spec=spec_of(program, job): node.jobs.submit(spec, "toy", 0))  # noqa: B008
            program.check(RECORDS, await stored_answer(world, job))
            await asyncio.sleep(0.1)
        assert all(len(executions) == 1 for executions in world.executions.values())

    on_a_ring(seed, "abcd", script)


@pytest.mark.parametrize("seed", range(6))
def test_resends_and_a_death_leave_one_answer(seed):
    async def script(world):
        random = world.random

        async def send(spec):
            await asyncio.sleep(random.uniform(0, 0.03))
            return await world.insist(lambda node: node.jobs.submit(spec, "toy", 0))

        for number in range(6):
            program, job = pick(random), f"{number:016x}"
            if number == 5:
                world.loop.call_later(random.uniform(0, 0.05), random.choice(world.hosts).process.kill)
            replies = await asyncio.gather(*(send(spec_of(program, job)) for _ in range(3)))
            program.check(RECORDS, answer := await stored_answer(world, job))
            for finished in filter(None, replies):
                assert await download(finished.result, world.insist) == answer
            await asyncio.sleep(1)
        await asyncio.sleep(15)
        for process in world.serving:
            engine = process.node.engine
            assert not (engine.tracked or engine.runner.attempts or engine.pieces.files.jobs())
            assert not process.node.ring.database.read("SELECT * FROM facts")

    on_a_ring(seed, "abcd", script)
