"""A replica that proposes has all replicas sync at once."""

import asyncio

from ringmr_node.cluster.tasks import now
from ringmr_node.store.registers.storage import Entry
from simulator.scripted import on_a_ring

SYNC_SECONDS = 0.05


def write(host, head):
    return host.process.ask(lambda node: node.store.registers.update("names", "a", lambda _: Entry(head)))


def stored(host):
    return host.process.node.store.replica.storage.registers("names", ["a"], 1)[0]


def test_a_write_waits_for_every_disk_but_not_in_turn():
    async def script(world):
        async def fastest_write():
            times = []
            for number in range(5):
                await asyncio.sleep(0.3)
                began = now()
                await write(world.hosts[0], b"%d" % number)
                times.append(now() - began)
            return min(times)

        for slow in (*([host] for host in world.hosts), world.hosts):
            for host in world.hosts:
                host.drive.delay = (lambda: SYNC_SECONDS) if host in slow else float
            assert SYNC_SECONDS <= await fastest_write() < 1.9 * SYNC_SECONDS

    on_a_ring(0, "aaa", script)


def test_a_replica_that_has_another_ballot_gets_the_write_too():
    async def script(world):
        first, behind, _ = world.hosts
        await write(first, b"old")
        old = stored(behind)
        await write(first, b"missed")
        storage = behind.process.node.store.replica.storage
        storage.put("names", [("a", storage.stamps("names", ["a"])["a"], old)])
        await write(first, b"new")
        assert [stored(host).entry for host in world.hosts] == [Entry(b"new")] * 3

    on_a_ring(0, "aaa", script)
