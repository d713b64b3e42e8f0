"""What a job costs as rings and jobs grow. These count messages, bytes and calls; times are simulated."""

import asyncio
from collections import Counter

import pytest
from msgspec import msgpack

from ringmr.data.encoding.blocks import checksum
from ringmr.model.manifest import Block, Commit, Manifest
from ringmr_node.engine import attempt, pieces, runner
from ringmr_node.engine.decisions.owners import Owners
from ringmr_node.engine.reports import turns
from simulator import network, scale
from simulator.programs import Program
from simulator.scale import LargeRing
from simulator.scripted import on_a_ring
from simulator.workers import Operator


def cost_of(phase, nodes, tasks, **options):
    costs = []
    LargeRing(nodes, tasks, costs.append, **options).run([phase])
    return costs[0]


@pytest.mark.slow
def test_a_full_shuffle_costs_a_node_no_more_than_in_proportion_to_the_ring(monkeypatch):
    plans, send = Counter(), network.Link.send

    def counting(link, payload, call):
        plans[link._transport] += link._unsent is None and payload[2:10] == b"Announce"
        send(link, payload, call)

    monkeypatch.setattr(network.Link, "send", counting)
    small, large = cost_of("job", 20, 40, traced=19), cost_of("job", 60, 120, traced=19)
    assert (large.job["slots"], large.job["reruns"]) == (60, 0)
    assert large.messages / 60 < 3 * small.messages / 20
    assert large.bytes / 60 < 3.3 * small.bytes / 20
    assert large.job["bytes of state on a node"] < 3.3 * small.job["bytes of state on a node"]
    assert 1 < large.job["lines executed by a node"] / small.job["lines executed by a node"] < 3.3
    assert max(plans.values()) == 2


@pytest.mark.slow
def test_input_stays_local_because_idle_nodes_wait(monkeypatch):
    assert cost_of("job", 30, 8, task_seconds=3).job["local share"] >= 0.9
    monkeypatch.setattr(runner, "locality_seconds", lambda *_: 0)
    assert cost_of("job", 30, 8, task_seconds=3).job["local share"] < 0.7


def test_a_task_is_looked_at_a_few_times_however_many_there_are(monkeypatch):
    looks, of_task, statuses = Counter(), Owners.of_task, []

    def counting(owners, view, stage, unit):
        looks[view.me, stage, unit] += 1
        return of_task(owners, view, stage, unit)

    def noting(job, view, turns_of_status=scale.turns_of_status):
        statuses.append(turns_of_status(job, view))
        return statuses[-1]

    monkeypatch.setattr(Owners, "of_task", counting)
    monkeypatch.setattr(scale, "turns_of_status", noting)
    monkeypatch.setattr(turns.in_turns, "__defaults__", (50,))
    per_task = []
    for tasks in 100, 500:
        looks.clear()
        statuses.clear()
        assert cost_of("queue", 3, tasks).job["tasks"] == tasks + 3
        per_task.append(looks.total() / tasks)
    assert per_task[1] < 1.2 * per_task[0]
    assert len(statuses[0]) > 500 / 50


def test_a_stage_with_many_tasks_splits_less(monkeypatch):
    assert cost_of("job", 8, 16, task_seconds=20).job["tasks"] > 100
    monkeypatch.setattr(attempt, "_MANY_TASKS", 10)
    assert cost_of("job", 8, 16, task_seconds=20).job["tasks"] < 60


async def store(node, placements):
    blocks = []
    for number, placement in enumerate(placements):
        data = msgpack.encode([(0, [number])])
        blocks.append(Block("feedbeef", placement, checksum(data), len(data), 1))
        await node.store.blocks.store(blocks[-1].name, data, leased=True)
    await node.store.datasets.commit(Commit("lines", "feedbeef", Manifest("pairs", blocks)))
    return blocks


def destroy(world, nodes):
    for host in [host for host in world.hosts if host.id in nodes]:
        host.process.kill()
        world.retire(host)


def test_a_job_whose_input_is_lost_for_good_fails_within_seconds():
    async def script(world):
        blocks = await world.ask(lambda node: store(node, [0] * 40))
        destroy(world, world.serving[0].node.ring.view.block_replicas(0))
        while await world.insist(lambda node: asyncio.sleep(0, len(node.ring.layout.members))) > 7:
            await asyncio.sleep(0.1)
        job = "abcdabcd"
        await world.ask(
            lambda node: node.jobs.submit(Program("map", Operator(2), 1).spec(job, blocks), "", 0)
        )
        status = (await world.ask(lambda node: node.jobs.outcome(job, 10))).status
        assert status.state == "failed" and "cannot read the input" in status.error

    on_a_ring(0, "a" * 10, script)


@pytest.mark.parametrize("is_planted", [False, True])
def test_a_death_moves_only_the_parts_that_it_left_short(is_planted, monkeypatch):
    """All that held one part at first die in turn, and it still has two copies."""
    if is_planted:
        monkeypatch.setattr(pieces, "_is_in_place", lambda *_: True)

    async def script(world):
        blocks = await world.ask(lambda node: store(node, range(8)))
        spec = Program("group", Operator(keys=8, seconds=0.01), 8).spec("abcdabcd", blocks)
        for process in world.serving:
            process.node.engine.runner._dispatch = _maps_only(process.node.engine)
        await world.ask(lambda node: node.jobs.submit(spec, "", 0))
        await asyncio.sleep(2)
        node = world.serving[0].node
        job = node.engine.jobs[spec.id]
        receipt = job.progress.stages[0].output.receipts[0]
        for holder in dict.fromkeys([*job.owners.of_slot(node.ring.view, 0)[:2], receipt.node]):
            asked = world.wires.requests[b"WhichParts"]
            destroy(world, [holder])
            await asyncio.sleep(5)
            assert world.wires.requests[b"WhichParts"] - asked <= 12
        copies = [
            each
            for each in world.serving
            if (receipt.attempt, 0) in each.node.engine.pieces.files.keys_in(spec.id, 0)
        ]
        assert len(copies) == (0 if is_planted else 2)

    on_a_ring(0, "a" * 8, script)


@pytest.mark.slow
@pytest.mark.parametrize("is_planted", [False, True])
def test_the_many_parts_of_a_long_job_are_restored_before_the_next_death(is_planted, monkeypatch):
    if is_planted:
        monkeypatch.setattr(pieces, "_RESTORED_PARTS", 1)
    tasks = 1000

    async def script(world):
        blocks = [Block("0" * 8, 0, checksum(data), len(data), 1, data) for data in _records(tasks)]
        spec = Program("group", Operator(keys=1), 1).spec("abcdabcd", blocks)
        for process in world.serving:
            process.node.engine.runner._dispatch = _maps_only(process.node.engine)
        await world.ask(lambda node: node.jobs.submit(spec, "", 0))
        await asyncio.sleep(0.5)
        while not all(each.node.engine.jobs[spec.id].progress.stages[1] for each in world.serving):
            await asyncio.sleep(0.5)
        node = world.serving[0].node
        destroy(world, node.engine.jobs[spec.id].owners.replicas_of_slot(node.ring.view, 0)[:1])
        await asyncio.sleep(2.5)
        held = [len(each.node.engine.pieces.files.keys_in(spec.id, 0)) for each in world.serving]
        assert held.count(tasks) == (1 if is_planted else 2)

    on_a_ring(0, "a" * 5, script)


def _records(count):
    return (msgpack.encode([(0, [number])]) for number in range(count))


def _maps_only(engine):
    dispatch = engine.runner._dispatch
    return lambda: any(job.progress.stages[1] for job in engine.jobs.values()) or dispatch()
