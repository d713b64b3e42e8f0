"""Cut links: no wrong answer on either side, and one state after healing."""

import time
from contextlib import ExitStack
from itertools import permutations
from random import Random

import pytest

from faults.rig import Rig
from faults.work import Work, until
from support.interfaces import Http


@pytest.fixture(scope="module")
def _proxied():
    with Rig(5, proxied=True) as rig:
        yield rig


@pytest.fixture
def rig(_proxied):
    _proxied.settle()
    return _proxied


def ask(rig, node, method, path, body=None):
    """That very node, with no failing over."""
    return Http(node.url, rig.token)(method, path, body)


def assert_one_state(rig, work, job):
    rig.settle()
    until(lambda: all(ask(rig, node, "GET", f"/jobs/{job.id}").json()["stored"] for node in rig.nodes))
    results = [ask(rig, node, "GET", f"/jobs/{job.id}/result").lines() for node in rig.nodes]
    work.check(results[0])
    assert results == results[:1] * len(rig.nodes)
    assert len({ask(rig, node, "GET", "/datasets").body for node in rig.nodes}) == 1


@pytest.mark.slow
def test_the_majority_goes_on_and_the_minority_refuses(rig, name):
    few, many = rig.nodes[:2], rig.nodes[2:]
    path = f"/datasets/{name}?format=text&overwrite=true"
    assert ask(rig, few[0], "PUT", path, "before\n").status < 300
    work = Work(rig, 100, map_seconds=0.01, random_keys=True)
    work.put()
    with ExitStack() as cut:
        with work.holding("reduce", 0):
            job = work.submit()
            work.await_visits(30)
            cut.enter_context(rig.links.cut(few, many))
        assert ask(rig, many[0], "PUT", path, "after\n").status < 300
        work.check(rig.connect(many[0]).job(job.id).result())
        for node in few:
            assert ask(rig, node, "GET", f"/datasets/{name}").status == 503
            assert ask(rig, node, "GET", "/datasets/never-made").status == 503
            assert ask(rig, node, "PUT", path, "lost\n").status == 503
            if (reply := ask(rig, node, "GET", f"/jobs/{job.id}/result")).status == 200:
                work.check(reply.lines())
    assert_one_state(rig, work, job)
    assert {ask(rig, node, "GET", f"/datasets/{name}").body for node in rig.nodes} == {b"after\n"}


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["mute", "deaf", "one link"])
def test_a_job_ends_while_links_are_cut_in_part(rig, fault):
    one, rest = rig.nodes[:1], rig.nodes[1:]
    sides = {"mute": (one, rest, True), "deaf": (rest, one, True), "one link": (one, rest[:1], False)}
    work = Work(rig, 150, map_seconds=0.02, random_keys=True)
    job = work.submit(rig.connect(rest[-1]), out=f"{work.name}-out")
    work.await_visits(30)
    with rig.links.cut(*sides[fault]):
        job.wait(60)
        work.check(job.result())
    assert_one_state(rig, work, job)


@pytest.mark.slow
def test_uploads_and_keys_go_round_one_cut_link(rig, name):
    ends = rig.nodes[:2]
    with rig.links.cut(ends[:1], ends[1:]):
        for writer, reader in permutations(ends):
            for number in range(20):  # Enough for some to be held by both ends.
                value, key = b"%d%d" % (writer.port, number), f"/buckets/{name}/keys/{number}"
                assert ask(rig, writer, "PUT", key, value).status < 300
                assert ask(rig, reader, "GET", key).body == value
                path, text = f"/datasets/{name}-{writer.port}-{number}", (value + b"\n") * 20_000
                assert ask(rig, writer, "PUT", f"{path}?format=text", text).status < 300
                assert ask(rig, reader, "GET", path).body == text


@pytest.mark.slow
def test_flapping_links(rig):
    random = Random(1)
    work = Work(rig, 400, map_seconds=0.05, reduce_seconds=0.2, random_keys=True)
    job = work.submit(out=f"{work.name}-out")
    for _ in range(5):
        nodes, few = random.sample(rig.nodes, 5), random.randint(1, 2)
        with rig.links.cut(nodes[:few], nodes[few:], one_way=random.random() < 0.5):
            time.sleep(random.uniform(0.3, 3.5))
        time.sleep(random.uniform(0, 0.4))
    work.check(job.result())
    assert_one_state(rig, work, job)
