"""Listings of names stay exact, and do not read the names that were deleted."""

import asyncio

from msgspec.structs import replace

from ringmr.model.buckets import Item
from ringmr.model.manifest import Commit, Manifest
from ringmr_node.store.registers.storage import Entry
from simulator.programs import Program
from simulator.scripted import on_a_ring
from simulator.workers import Operator


async def make_and_delete(node, name):
    store, job = node.store, node.ring.new_id()
    blocks = (await store.datasets.manifest("input")).blocks
    await node.jobs.submit(Program("map", Operator(keys=2), 1).spec(job, blocks), name, 0)
    await node.jobs.result(job, 60)
    await store.datasets.commit(Commit(name, job, Manifest("pairs", blocks)))
    await store.buckets.write(name, Item("key", b"", b"1"))
    if name != "kept":
        await node.engine.job_store.delete(job)
        await store.datasets.remove(name)
        await store.buckets.catalog.drop(name, job)


async def listed(node):
    return (
        [job.name for job in await node.engine.job_store.summaries()],
        [dataset.name for dataset in await node.store.datasets.all()],
        list(await node.store.buckets.catalog.segments()),
    )


def test_deleted_names_add_no_work_to_a_listing():
    async def script(world):
        process, steps = world.hosts[0].process, []
        connection = process.node.ring.database._connection

        def steps_to_list():
            steps.clear()
            connection.set_progress_handler(lambda: steps.append(1), 1)
            for space in ("job", "dataset", "bucket"):
                process.node.store.replica.heads(space)
            connection.set_progress_handler(None, 1)
            return len(steps)

        await process.ask(lambda node: make_and_delete(node, "kept"))
        steps_to_list()  # Prepares the statement.
        before = steps_to_list()
        for number in range(20):
            await process.ask(lambda node, number=number: make_and_delete(node, f"gone{number}"))
        assert 0 < steps_to_list() <= before
        assert await process.ask(listed) == (["kept"], ["input", "kept"], ["kept"])

        await process.ask(lambda node: node.store.buckets.write("gone3", Item("key", b"", b"1")))
        await process.ask(
            lambda node: node.store.datasets.commit(Commit("gone3", "f" * 8, Manifest("pairs")))
        )
        assert await process.ask(listed) == (["kept"], ["gone3", "input", "kept"], ["gone3", "kept"])

    on_a_ring(0, "aaa", script)


def test_a_listing_settles_a_delete_that_reached_only_one_replica():
    async def script(world):
        first, *others = (host.process for host in world.hosts)
        await first.ask(lambda node: node.store.registers.update("names", "a", lambda _: Entry(b"head")))
        storage = first.node.store.replica.storage
        (register,), stamp = storage.registers("names", ["a"], 1), storage.stamps("names", ["a"])["a"]
        epoch, counter, _ = register.ballot
        storage.put("names", [("a", stamp, replace(register, ballot=(epoch, counter + 1, 1), entry=None))])
        await asyncio.sleep(0.1)

        for process in (*others, first):
            assert await process.ask(lambda node: node.store.registers.salvage("names")) == {}
        for process in (first, *others):
            assert await process.ask(lambda node: node.store.registers.heads("names")) == {}

    on_a_ring(0, "aaa", script)
