"""Work goes on while two nodes that the others reach cannot reach each other. Times are simulated."""

import asyncio
from collections import Counter
from itertools import product

import pytest

from simulator.scripted import on_a_ring, run_job, upload, write_and_read_keys

_NOTICE_SECONDS = 4  # From the cut until the work that it held up has ended.


def states(world):
    return {member.state for each in world.serving for member in each.node.ring.view.members.values()}


@pytest.mark.parametrize(
    ("nodes", "cut", "work"),
    [
        *product([3, 5], ["both ways", "one way", "wall"], [write_and_read_keys, upload, run_job]),
        (24, "both ways", upload),
    ],
)
@pytest.mark.slow
def test_one_cut_link_holds_work_up_once_and_briefly(nodes, cut, work):
    async def script(world):
        one = world.hosts[0].process
        # The peer is a keeper of the first block, so that even on a large ring the link is needed.
        needed = [node for node in one.node.ring.view.block_replicas(0) if node != one.host.id]
        other = next(host for host in world.hosts if host.id == needed[0]).process
        way = Counter([(one.host.url, other.host.url)])
        back = Counter([(other.host.url, one.host.url)] * (cut == "both ways"))
        cuts, walls = (Counter(), way) if cut == "wall" else (way + back, Counter())
        world.wires.cuts, world.wires.walls = cuts.copy(), walls.copy()
        for process in (one, other):
            await process.ask(work, _NOTICE_SECONDS)
        await asyncio.sleep(_NOTICE_SECONDS)
        for process in (one, other):
            await process.ask(work, 0.9)
        assert states(world) == {"alive"}
        assert list(one.node.ring.network.detours) == [other.host.id]

        world.wires.mend(cuts, walls)
        await asyncio.sleep(2 * 0.3 * nodes + 4)
        assert not any(process.node.ring.network.detours for process in world.serving)

    on_a_ring(nodes, "a" * nodes, script)


def test_a_firewall_that_refuses_one_link_causes_one_false_death_and_no_more():
    async def script(world):
        world.wires.rejects.update([("n1", "n2"), ("n2", "n1")])
        await asyncio.sleep(10)
        epoch = max(world.layouts)
        for host, work in product(world.hosts[:2], [write_and_read_keys, upload, run_job]):
            await host.process.ask(work, 0.9)
        await asyncio.sleep(10)
        assert (states(world), max(world.layouts)) == ({"alive"}, epoch)

    on_a_ring(0, "aaaa", script)


def test_another_way_is_found_when_the_node_in_between_dies():
    async def script(world):
        one, other = world.hosts[:2]
        world.wires.cuts.update([(one.url, other.url), (other.url, one.url)])
        await asyncio.sleep(_NOTICE_SECONDS)
        between = one.process.node.ring.network.detours[other.id]
        next(host for host in world.hosts if host.id == between).process.kill()
        for work in (write_and_read_keys, upload, run_job):
            await one.process.ask(work, _NOTICE_SECONDS)
        assert one.process.node.ring.view.is_up(other.id)

    on_a_ring(0, "aaaa", script)
