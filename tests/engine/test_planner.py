"""Random graphs and inputs. Each record must reach the sink by the Plan as it does by the graph."""

from collections import Counter

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from ringmr.errors import BadInput
from ringmr.model.graph import Exchange, Graph, Sink, Source, Splitting, Transform
from ringmr.model.manifest import Block, Manifest
from ringmr.model.plan import JobOptions, JobSpec, Plan
from ringmr.model.sinks import BucketTarget
from ringmr.model.sources import JobInput
from ringmr_node.engine.decisions.validation import check_plan
from ringmr_node.planner.planner import plan_of
from ringmr_node.planner.sizing import Capacity

capacities = st.builds(
    lambda nodes, each: Capacity(nodes, nodes * each), st.integers(1, 9), st.integers(1, 4)
)
block_sizes = st.lists(st.tuples(st.integers(1, 8 << 20), st.integers(1, 9)), min_size=1, max_size=6)


def input_of(sizes, segment="0" * 8):
    blocks = [Block(segment, at % 3, at, size, records) for at, (size, records) in enumerate(sizes)]
    return JobInput("the input", Manifest("pairs", blocks))


def records_in(blocks):
    return [(block.segment, block.checksum, at) for block in blocks for at in range(block.records)]


def scanned(stage):
    return [record for split in stage.scan for record in records_in(split.blocks)[split.start : split.stop]]


def planned(graph, inputs, capacity=None, **options):
    plan = plan_of(JobSpec("1" * 16, inputs, graph, JobOptions(**options)), graph, capacity or Capacity(3, 6))
    check_plan(replace(plan, members=["n"], zones=[""]), 8)
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(plan), type=Plan) == plan
    return plan


@st.composite
def jobs(draw):
    """A graph, its inputs, and each record with the operators on each of its ways to the sink."""
    inputs = [input_of(draw(block_sizes), f"{at:08}") for at in range(2)]
    graph, ways = Graph(runtime=""), {}
    for at, each in enumerate(inputs):
        ways[graph.add(Source((at,)))] = [(record, ()) for record in records_in(each.manifest.blocks)]
    for number in range(draw(st.integers(1, 5))):
        parents = tuple(draw(st.lists(st.sampled_from(sorted(ways)), min_size=1, max_size=2)))
        reaching, operator = [way for parent in parents for way in ways[parent]], b"step %d" % number
        if kind := draw(st.sampled_from([None, "hash", "range", "gather", "forward"])):
            parents = (graph.add(Exchange(parents, kind)),)
        ways[graph.add(Transform(parents, operator))] = [(r, (*steps, operator)) for r, steps in reaching]
    graph.add(Sink((last := max(ways),)))
    return graph, inputs, ways[last]


@settings(max_examples=80)
@given(jobs(), capacities)
def test_every_record_takes_each_of_the_graphs_ways_once(job, capacity):
    graph, inputs, expected = job
    outputs, found = [], []
    for stage in planned(graph, inputs, capacity).stages:
        ways = [(record, ()) for record in scanned(stage)]
        for operator in stage.operators:
            shuffles = [at for side in operator.sides if side.kind == "shuffle" for at in side.stages]
            ways += [way for at in shuffles for way in outputs[stage.shuffles[at]]]
            if operator.payload:
                ways = [(record, (*steps, operator.payload)) for record, steps in ways]
        outputs.append(ways)
        if not stage.slots:
            found += ways
    assert Counter(found) == Counter(expected)


def reading(splitting=None):
    return Graph(
        runtime="", nodes=[Source((0,), splitting or Splitting()), Transform((0,), b"map"), Sink((1,))]
    )


@settings(max_examples=60)
@given(block_sizes, capacities, st.sampled_from(["records", "blocks", "files"]))
def test_splits_cover_the_input_in_order(sizes, capacity, between):
    (stage,) = planned(reading(Splitting(between)), [source := input_of(sizes)], capacity).stages
    assert scanned(stage) == records_in(source.manifest.blocks)
    if between == "blocks":
        assert [block for split in stage.scan for block in split.blocks] == source.manifest.blocks


@pytest.mark.parametrize(("small", "broadcasts"), [(1000, [0]), (1 << 30, [])])
def test_only_a_small_side_of_a_join_is_broadcast(small, broadcasts):
    sides = [Source((0,)), Source((1,)), Exchange((0,), "hash"), Exchange((1,), "hash")]
    graph = Graph(runtime="", nodes=[*sides, Transform((2, 3), b"join", optional=(0, 1)), Sink((4,))])
    plan = planned(graph, [input_of([(1 << 30, 9)]), input_of([(small, 9)], "1" * 8)])
    assert plan.stages[-1].broadcasts == broadcasts


def test_a_bucket_is_written_in_a_last_stage_that_runs_for_every_slot():
    plan = planned(reading(), [input_of([(9, 9)])], target=BucketTarget("b", "merge", "2" * 16))
    assert [(stage.sink, stage.runs_empty) for stage in plan.stages] == [("result", False), ("bucket", True)]
    assert plan.segments == ["0" * 8, "2" * 16]


def test_a_graph_that_doubles_at_every_step_is_refused():
    unions = [Transform((at, at)) for at in range(40)]
    with pytest.raises(BadInput, match="stages"):
        planned(Graph(runtime="", nodes=[Source((0,)), *unions, Sink((40,))]), [input_of([(9, 9)])])
