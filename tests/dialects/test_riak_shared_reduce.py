"""Reduces that several tasks share give what one task would."""

import json
from collections import Counter
from random import Random

import pytest

from ringmr_node.frontends.riak import frontend
from ringmr_node.frontends.riak.calls import Phase

RANDOM = Random(3)
VALUES = [RANDOM.choice([RANDOM.randrange(900), f"w{RANDOM.randrange(900)}"]) for _ in range(6000)]


@pytest.fixture(scope="module", autouse=True)
def _values(ring):
    documents = {f"k{at}": {"values": VALUES[at::300], "padding": "x" * 2000} for at in range(300)}
    ring.bucket("riak-shared").put_many(documents)


def erlang(name, **more):
    return {"reduce": {"language": "erlang", "module": "riak_kv_mapreduce", "function": name, **more}}


@pytest.fixture
def mapred(http, ring):
    def run(each, *phases):
        mapping = {"map": {"source": f"v => Riak.mapValuesJson(v)[0].values.map({each})"}}
        reply = http("POST", "/mapred", {"inputs": "riak-shared", "query": [mapping, *phases]})
        assert reply.status == 200, reply.body
        stages = ring.job(max(ring.jobs(), key=lambda job: job.submitted).id).status().stages
        assert max(stage.tasks for stage in stages if stage.name == "reduce") > 1
        return reply.json()

    return run


def test_a_sort_keeps_its_order_through_a_later_phase(mapred):
    expected = sorted(VALUES, key=lambda value: (isinstance(value, str), value))
    later = {"reduce": {"name": "Riak.reduceSlice", "arg": [10, 5000]}}
    assert mapred("x => x", erlang("reduce_sort", keep=True), later) == [expected, expected[10:5000]]


def test_a_union_has_each_value_once(mapred):
    found = mapred("x => ({x})", erlang("reduce_set_union"))
    assert sorted(map(json.dumps, found)) == sorted(json.dumps({"x": value}) for value in set(VALUES))


def test_sums_by_name_take_pairs_and_objects(mapred):
    found = mapred("x => typeof x == 'string' ? {[x]: 1} : [x, 1]", erlang("reduce_plist_sum"))
    assert (len(found), dict(found)) == (len(set(VALUES)), Counter(VALUES))


@pytest.mark.parametrize("before", [Phase("map", True, "", b""), Phase("reduce", False, "reduce_sum", b"")])
def test_a_reduce_is_one_task_where_the_order_before_it_shows(before):
    phases = [before, Phase("reduce", True, "reduce_set_union", b"")]
    assert frontend._distributed(phases) == phases
