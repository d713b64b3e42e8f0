"""From the steps of a Python job to a logical graph."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ringmr.errors import BadInput
from ringmr.model.demand import Demand, demand_of
from ringmr.model.graph import Exchange, Graph, Sink, Source, Splitting, Transform
from ringmr.model.submission import PARTITIONS_MAX, Shape, Step

RUNTIME = "ringmr_node.frontends.python.runtime"
# Steps in whose results the order of their input shows.
_BY_ORDER = (
    "limit",
    "top",
    "sample",
    "sort",
    "sort_by",
    "sort_by_key",
    "group_by_key",
    "distinct",
    "aggregate_by_key",
)
# Steps that run a function of the user's, which may be slow.
_CALLING = (
    "map",
    "flat_map",
    "filter",
    "map_partitions",
    "map_batches",
    "map_values",
    "flat_map_values",
    "key_by",
    "pipe",
)


class StepOperator(NamedTuple):
    kind: str
    step: int

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)


decode_operator = msgspec.msgpack.Decoder(StepOperator).decode


def with_order(shape: Shape, is_sorted: bool | None) -> Shape:
    """With a sort at its end, or with none. With None, as it is."""
    ends_in_sort = shape.steps[-1].kind == "sort"
    if is_sorted and not ends_in_sort:
        return Shape([*shape.steps, Step("sort", "sort", (len(shape.steps) - 1,))])
    if is_sorted is False and ends_in_sort:
        return Shape(shape.steps[: shape.steps[-1].parents[0] + 1])
    return shape


def with_demand(shape: Shape, demand: Demand) -> Shape:
    """A job's own demand is that of each step which has none."""
    return (
        Shape([replace(step, demand=step.demand.or_else(demand)) for step in shape.steps])
        if demand
        else shape
    )


def check_shape(shape: Shape, inputs: int) -> None:
    """A shape may come from any client."""
    for index, step in enumerate(shape.steps or [Step("union")]):
        demand_of(step.demand.cpus, step.demand.gpus)
        count = len(step.parents)
        needed = {"scan": 0, "join": 2, "union": count or 1, "cogroup": count or 1}.get(step.kind, 1)
        known = all(0 <= parent < index for parent in step.parents) and 0 <= (step.input or 0) < inputs
        if step.kind == "repartition" and not 1 <= step.count <= PARTITIONS_MAX:
            raise BadInput(f"a repartition makes from 1 to {PARTITIONS_MAX:,} tasks, not {step.count:,}")
        if step.cuts and (step.input is None or step.cuts[0] or list(step.cuts) != sorted(step.cuts)):
            raise BadInput(f"the cuts of step {index} must rise from 0, and divide one input")
        if count != needed or not known or not set(step.optional) <= {0, 1}:
            raise BadInput(f"step {index} of the job does not fit the steps before it, or the inputs")


def ends_repartitioned(shape: Shape) -> bool:
    """Whether the user chose the number of the tasks that give the result."""
    step = shape.steps[-1]
    while step.kind == "narrow":
        step = shape.steps[step.parents[0]]
    return step.fixes_tasks


def _leading_to(steps: list[Step], names: Sequence[str]) -> set[int]:
    """The steps that come before a step of one of these kinds or names."""
    found: set[int] = set()
    for index, step in reversed(list(enumerate(steps))):
        if index in found or step.kind in names or (step.kind != "scan" and step.name in names):
            found.update(step.parents)
    return found


def _stage_starts(steps: list[Step]) -> set[int]:
    """The steps that begin a stage, so that no GPU stands idle while another step's function runs.

    A limit after them would then no longer stop them early, and a sample would choose other elements.
    """
    starts, kept = set[int](), _leading_to(steps, ["sample", "limit"])
    fused: list[set[bool]] = []  # For each step: whether the functions of its stage, so far, have a GPU.
    for index, step in enumerate(steps):
        is_fused = step.kind in ("narrow", "union")
        before = set[bool]().union(*(fused[at] for at in step.parents)) if is_fused else set()
        own = {bool(step.demand.gpus)} if step.kind == "narrow" and step.name in _CALLING else set()
        if own and before - own and index not in kept:
            starts.add(index)
            before = set()
        fused.append(before | own)
    return starts


def _held(graph: Graph, end: int, index: int) -> int:
    """What has come so far is stored, and a new stage reads it in order."""
    held = graph.add(Exchange((end,), "forward"))
    return graph.add(Transform((held,), StepOperator("held", index).encode()))


def graph_of(
    shape: Shape, inputs: int, code: bytes = b"", has_target: bool = False, holds_last: bool = False
) -> Graph:
    """With `holds_last`, the result is stored before it is written, so that it can be reused."""
    graph, ends = Graph(runtime=RUNTIME, code=code), list[int]()  # The node that each step ends in.
    sampled, ordered = _leading_to(shape.steps, ["sample"]), _leading_to(shape.steps, _BY_ORDER)
    # A task hands on only what it has not read, so with such a step the work must be divided from the start.
    graph.is_spread = any(step.reads_ahead for step in shape.steps)
    splitting = Splitting(bytes_min=1) if graph.is_spread else Splitting()
    starts = _stage_starts(shape.steps) if any(step.demand.gpus for step in shape.steps) else set()
    for index, step in enumerate(shape.steps):
        operator, parents = StepOperator(step.kind, index).encode(), tuple(ends[at] for at in step.parents)
        match step.kind:
            case "narrow" if index in starts:
                holding = Transform(parents, StepOperator("hold", step.parents[0]).encode())
                parents = (_held(graph, graph.add(holding), step.parents[0]),)
            case "scan":
                read = tuple(range(inputs)) if step.input is None else (step.input,)
                source = Source(read, splitting, cuts=step.cuts, fetched_bytes=step.fetched_bytes)
                parents = (graph.add(source),)
            case "union":
                operator = b""
            case "sort":
                parents = (graph.add(Exchange(parents, "range", StepOperator("cut", index).encode())),)
            case "repartition":
                operator = StepOperator("held", index).encode()
                parents = (graph.add(Exchange(parents, "fixed", partitions=step.count)),)
            case "reduce":
                parents = (graph.add(Exchange(parents, "hash", operator)),)
            case "join" | "cogroup":
                parents = tuple(graph.add(Exchange((parent,), "hash")) for parent in parents)
        transform = Transform(
            parents,
            operator,
            step.name,
            grows=step.grows,
            runs_empty=step.kind == "repartition",
            ordered=index in ordered or step.name in ("limit", "top"),
            positional=step.kind == "narrow" and step.name == "sample",
            optional=step.optional if step.kind == "join" else (),
            # A broadcast gives the matches other places, and others again if it does not fit in memory.
            broadcast=False if index in sampled else step.broadcast,
            limit=step.count if step.kind == "limit" else None,
            demand=step.demand,
        )
        end = graph.add(transform)
        # Only the engine knows which tasks make up a limit, so what follows one is another stage.
        if step.kind == "limit" and (has_target or index < len(shape.steps) - 1):
            end = _held(graph, end, index)
        ends.append(end)
    if holds_last and shape.steps[-1].kind in ("narrow", "reduce", "scan"):
        last = len(shape.steps) - 1
        ends.append(
            _held(graph, graph.add(Transform((ends[-1],), StepOperator("hold", last).encode())), last)
        )
    graph.add(Sink((ends[-1],)))
    return graph
