"""Indirect blocks stand for exactly their blocks, keep them, and are checked before a result counts."""

import asyncio
from contextlib import suppress
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import msgpack

from ringmr.data.encoding.blocks import checksum
from ringmr.errors import BadInput, DataLost
from ringmr.model import sources
from ringmr.model.manifest import Block, Commit, Listed, Manifest
from ringmr_node.connectors.inputs import check_manifest
from ringmr_node.engine.engine import Engine
from ringmr_node.store.manifests import indirect, tree
from simulator.programs import Program
from simulator.scripted import on_a_ring
from simulator.simulation import with_indirect_blocks
from simulator.users import download
from simulator.workers import Operator

JOB = "abcdabcd"


@pytest.fixture(autouse=True)
def small_scale(monkeypatch):
    monkeypatch.setattr(tree, "TAIL_BYTES_MAX", 100)
    monkeypatch.setattr(tree, "FANOUT", 2)
    with with_indirect_blocks():
        yield


blocks = st.builds(
    Block,
    st.sampled_from(["a" * 8] * 5 + ["b" * 8]),
    st.integers(0, 2),
    st.integers(0, 99),
    st.integers(1, 9),
    st.integers(0, 3),
    st.sampled_from([None] * 9 + [b"inline"]),
)


@given(st.lists(blocks, max_size=40), st.integers(1, 40))
def test_indirect_blocks_stand_for_the_same_blocks_in_order(listed, most):
    found = []
    for block in indirect.compacted("page", listed, most):
        own = listed[block.listed.start : block.listed.stop] if block.listed else [block]
        assert (block.size, block.records) == (sum(b.size for b in own), sum(b.records for b in own))
        if block.listed:
            assert own[0].records and {(each.segment, each.inline) for each in own} == {(block.segment, None)}
        found += own
    assert found == listed


@given(st.lists(st.integers(1, 9), min_size=1, max_size=30), st.integers(1, 40))
def test_placements_are_mixed_only_if_they_are_too_many(runs, most):
    listed = [Block("a" * 8, placement, 0, 1, 1) for placement, run in enumerate(runs) for _ in range(run)]
    compact = indirect.compacted("page", listed, most)
    assert len(compact) <= most
    if len(runs) <= most:
        assert [block.records for block in compact] == runs
    assert {*accumulate(block.records for block in compact)} <= {*accumulate(runs)}


def test_a_client_cannot_send_an_indirect_block():
    with pytest.raises(BadInput, match="not a block's name"):
        check_manifest(Manifest("text", [Block("a" * 8, 0, 0, 1, 1, listed=Listed("page", 0, 1))]))


async def upload(node, count):
    records = [(0, [number]) for number in range(1, count + 1)]
    contents = [msgpack.encode([record]) for record in records]
    stored = [Block("feedbeef", at // 4, checksum(data), len(data), 1) for at, data in enumerate(contents)]
    for block, data in zip(stored, contents, strict=True):
        await node.store.blocks.store(block.name, data, leased=True)
    await node.store.datasets.commit(Commit("large", "feedbeef", Manifest("pairs", stored)))
    await asyncio.sleep(1)  # It is sealed.
    return records


async def submit(node, program):
    given = await node.inputs.resolve("large")
    await node.jobs.submit(program.spec(JOB, given.manifest.blocks), "toy", 0)
    return node.engine.jobs[JOB]


async def result(world):
    outcome = await world.ask(lambda node: node.jobs.outcome(JOB, 600), 700)
    assert outcome.status.state == "done", outcome.status.error
    return await download(outcome.result, world.ask)


def test_ten_times_the_blocks_make_no_larger_plan_receipts_or_result(monkeypatch):
    monkeypatch.setattr(indirect, "DIRECT_MAX", 8)
    sizes, program = [], Program("map", Operator(keys=7), 1)

    async def script(world):
        records = await world.ask(lambda node: upload(node, count), 100)
        job = await world.ask(lambda node: submit(node, program))
        program.check(records, await result(world))
        stored = await world.ask(lambda node: node.engine.job_store.read(JOB))
        sizes.append([len(msgpack.encode(each)) for each in (job.plan, job.log.since({}), stored.body)])

    for count in 16, 160:  # noqa: B007
        on_a_ring(0, "aaaa", script)
    assert all(large < 1.2 * small for small, large in zip(*sizes, strict=True))


@pytest.mark.parametrize("is_planted", [False, True])
def test_a_job_keeps_the_pages_of_a_dataset_that_is_removed(is_planted, monkeypatch):
    if is_planted:
        monkeypatch.setattr(sources, "segments_of", lambda blocks: sorted({each.segment for each in blocks}))

    async def script(world):
        await world.ask(lambda node: upload(node, 12))
        job = await world.ask(lambda node: submit(node, Program("map", Operator(keys=7, seconds=100), 1)))
        (page,) = {block.listed.page for split in job.plan.stages[0].scan for block in split.blocks}
        await world.ask(lambda node: node.store.datasets.remove("large"))
        await asyncio.sleep(40)
        assert all(f"blocks/{page}" in host.drive.files for host in world.hosts) != is_planted

    on_a_ring(0, "aaa", script)


@pytest.mark.parametrize(("lost", "is_planted"), [("page", False), ("block", False), ("block", True)])
def test_a_task_runs_again_if_part_of_its_result_is_lost_before_the_commit(lost, is_planted, monkeypatch):
    if is_planted:
        monkeypatch.setattr(indirect.IndirectBlocks, "_on_which", lambda _, asked: [True] * len(asked.blocks))
    program, names, propose = Program("map", Operator(keys=7), 1), [], Engine._propose

    async def script(world):
        async def lose_and_propose(engine, job):
            if not names:
                block = job.progress.stages[0].output.receipts[0].blocks[0]
                page, *_, last = await engine._store.indirect.names_of([block])
                names.append(page if lost == "page" else last)
                for host in world.hosts:
                    del host.drive.files[f"blocks/{names[0]}"]
            await propose(engine, job)

        monkeypatch.setattr(Engine, "_propose", lose_and_propose)
        records, found = await world.ask(lambda node: upload(node, 12)), None
        await world.ask(lambda node: submit(node, program))
        with suppress(DataLost):
            found = await result(world)
        assert found == (None if is_planted else program.answer(records))
        assert all(f"blocks/{names[0]}" in host.drive.files for host in world.hosts) != is_planted

    on_a_ring(0, "aaa", script)
