"""What an operator of several machines meets: whole zones lost, and every node restarted in turn."""

import os
import signal
from contextlib import suppress

import pytest

from faults.rig import Rig
from faults.work import Work, until
from support.interfaces import Http


@pytest.mark.slow
def test_two_zones_of_three_are_lost_and_no_data_is(name):
    with Rig(6, zones="aaabbc") as rig:
        zones = dict(zip(rig.nodes, "aaabbc", strict=True))
        work, values = Work(rig, 240, files=24, line_bytes=8000), {f"key{n}": n for n in range(300)}
        work.check(work.submit(out=name).result())
        rig.ring.bucket(name).put_many(values.items())
        for block in {block for node in rig.nodes for block in node.blocks}:
            assert sorted(zones[node] for node in rig.nodes if block in node.blocks) == ["a", "b", "c"]

        lost = [node for node in rig.nodes if zones[node] != "b"]
        for node in lost:  # All at once, or the ring would have time to go on without the first.
            os.kill(node.process.pid, signal.SIGSTOP)
        for node in lost:
            node.wipe()
        ring = rig.connect(rig.live[0])
        until(lambda: sum(node.state == "dead" for node in ring.status().nodes) == len(lost))
        assert not ring.status().majority
        for node in lost:
            ring.forget(str(node.port))
        assert dict(ring.bucket(name).items()) == values
        work.check(ring.records(name))
        rig.ring = ring
        work.check(work.submit().result())


def is_healthy(node):
    with suppress(OSError):
        return Http(node.url, None)("GET", "/health").status == 200


@pytest.mark.slow
def test_every_node_is_restarted_in_turn_during_a_job(rig, name):
    work, values = Work(rig, 200, map_seconds=0.1, files=20), {f"key{n}": "x" * 4000 for n in range(500)}
    work.put()
    rig.ring.bucket(name).put_many(values.items())
    rig.settle()

    def files():
        return {
            (node, block): path.stat().st_mtime_ns for node in rig.live for block, path in node.blocks.items()
        }

    def received(node):
        """By repair and hand-off, since the node last started."""
        nodes = Http(node.url, rig.token)("GET", "/ring").json()["nodes"]
        return next(
            each["load"]["repaired_bytes"] for each in nodes if each["url"] == node.url and each["load"]
        )

    before, copied = files(), -sum(map(received, rig.live))
    # A block of the result that is written while its replica is down must be copied there afterwards.
    with work.holding("map", work.records - 1):
        job = work.submit()
        work.await_visits(20)
        for node in rig.live:
            copied += received(node)
            node.terminate()
            node.start()
            until(lambda node=node: is_healthy(node))
        rig.settle()
        copied += sum(map(received, rig.live))
        assert files() == before
    work.check(job.result())
    rig.settle()
    stored = {block for _, block in before}
    assert {at: time for at, time in files().items() if at[1] in stored} == before
    assert dict(rig.ring.bucket(name).items()) == values
    assert copied < 100_000  # The bucket alone holds 6 MB with its copies.
