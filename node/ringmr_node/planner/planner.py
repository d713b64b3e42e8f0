"""From a logical graph and its inputs to stages.

A stage begins at a source or after an exchange, and takes in every transform up to the next exchange. While
its output is undecided it is a pipeline, and a union is several.
"""

from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from ringmr.errors import BadInput
from ringmr.model.demand import greatest
from ringmr.model.graph import TASK_BYTES_MIN, Exchange, Graph, Sink, Source, Splitting, Transform
from ringmr.model.manifest import Block, Manifest
from ringmr.model.plan import JobSpec, Limit, Operator, Output, Plan, Side, Stage
from ringmr.model.sinks import ResultTarget, Target
from ringmr.model.sources import InputSplit, JobInput
from ringmr_node.planner.covers import Cover, cover_of
from ringmr_node.planner.sizing import Capacity, splits_at

BROADCAST_BYTES_MAX = 16 << 20  # Of stored input. Every worker holds the side, as Python objects.
STAGES_MAX = 2000
_ASSUMED_WORKERS = 8
_WINDOW_PER_WORKER = 4  # Under a limit. With fewer, some nodes would have no task of their own.
_NAME_LENGTH_MAX = 120
_UNKNOWN = Manifest("", [Block("0" * 8, 0, 0, 64 << 20, 1 << 20)])  # A result that is not there yet is large.


def plan_of(spec: JobSpec, graph: Graph, capacity: Capacity) -> Plan:
    """With no members yet. If the job still waits for an input, it is only a guess."""
    inputs = [
        JobInput(given.label, _UNKNOWN) if given.job or (given.files and given.files.unlisted) else given
        for given in spec.inputs
    ]
    sink = graph.nodes[-1]
    assert isinstance(sink, Sink)
    return Plan(
        spec.id,
        _Planner(graph, inputs, capacity).plan(sink, spec.options.target),
        graph.runtime,
        graph.code,
        graph.environment,
        spec.options,
        labels={segment: given.label for given in spec.inputs for segment in given.segments},
        format=sink.format,
        columns=graph.columns,
        readings={at: given.files.reading for at, given in enumerate(inputs) if given.files},
    )


class Draft:
    """The stages of a job whose inputs are ready, while kept output may still decide how they are divided."""

    def __init__(self, spec: JobSpec, graph: Graph, capacity: Capacity, slots: int = 0) -> None:
        sink = graph.nodes[-1]
        assert isinstance(sink, Sink)
        self._given = spec, graph, capacity
        self._planner = _Planner(graph, spec.inputs, capacity, slots)
        self.stages = self._planner.plan(sink, spec.options.target)
        self.slots = self._planner.slots  # Of the exchanges that do not say.
        self.slots_for_size = Capacity(1, 1).slots(self._planner.size, graph.slot_bytes)

    def with_slots(self, slots: int) -> "Draft":
        return Draft(*self._given, slots)

    def splits(self, index: int, kept: list[Cover]) -> list[InputSplit]:
        """Of a scan, with as many of the `kept` among them as it has."""
        spec, _, capacity = self._given
        source, planned = self._planner.sources[index], self.stages[index].scan
        if source.single or source.cuts or set(kept).issuperset(map(cover_of, planned)):
            return planned
        return capacity.splits(_inputs_of(source, spec.inputs), source.splitting, kept)


def _inputs_of(source: Source, inputs: list[JobInput]) -> dict[int, JobInput]:
    chosen = {index: inputs[index] for index in source.inputs}
    if source.blocks is None and source.ranges is None:
        return chosen
    ((index, given),) = chosen.items()
    if given.files:
        return {index: replace(given, files=replace(given.files, ranges=source.ranges or []))}
    blocks = [given.manifest.blocks[at] for at in source.blocks or ()]
    return {index: replace(given, manifest=Manifest(given.manifest.format, blocks))}


class _Pipeline(NamedTuple):
    head: int  # The source, or the first node after an exchange.
    steps: tuple[tuple[int, Operator], ...] = ()  # Each with its node.
    shuffles: tuple[int, ...] = ()
    broadcasts: tuple[int, ...] = ()
    branch: tuple[int, ...] = ()


class _Read(NamedTuple):
    """How a transform reads one of its parents."""

    side: str
    stages: tuple[int, ...] = ()


def _with(known: tuple[int, ...], more: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(known + more))


class _Planner:
    def __init__(self, graph: Graph, inputs: list[JobInput], capacity: Capacity, slots: int = 0) -> None:
        self._nodes = graph.nodes
        self._inputs = inputs
        self._capacity = capacity
        fetched = sum(node.fetched_bytes for node in graph.nodes if isinstance(node, Source))
        self.size = size = graph.exchange_bytes or fetched + sum(given.size for given in inputs)
        self.slots = slots or capacity.slots(size, graph.slot_bytes)
        self._ranges = self.slots if graph.is_spread or graph.exchange_bytes or size > TASK_BYTES_MIN else 1
        self.sources: dict[int, Source] = {}  # By stage.
        self._stages: list[Stage] = []
        self._known: dict[tuple[_Pipeline, Output, int], int] = {}
        self._pipelines: dict[int, list[_Pipeline]] = {}  # By node.
        self._sizes: list[float] = []  # By node: the bytes of input that lead to it.
        self._grown: list[bool] = []  # Whether a transform on the way may have multiplied them.

    def plan(self, sink: Sink, target: Target) -> list[Stage]:
        for index in range(len(self._nodes) - 1):
            self._add(index)
            if len(self._stages) + len(self._pipelines.get(index, ())) > STAGES_MAX:
                raise BadInput(f"the job needs over {STAGES_MAX} stages; `cache` a Dataset along the way")
        if not target.has_stage:
            self._close(sink.parents, Output("result", target=target, format=sink.format), 0)
            return self._stages
        ends = self._close(sink.parents, Output("target", target=target), self.slots)
        last = Stage(
            "store", (), Output(target=target), shuffles=list(ends), runs_empty=True, sink=target.connector
        )
        return [*self._stages, last]

    def _add(self, index: int) -> None:
        node = self._nodes[index]
        if isinstance(node, Source):
            read = _inputs_of(node, self._inputs).values()
            self._sizes.append(node.fetched_bytes + sum(given.size for given in read))
            self._grown.append(False)
            self._pipelines[index] = [_Pipeline(index)]
            return
        self._sizes.append(sum(self._sizes[at] for at in node.parents))
        self._grown.append(any(self._grown[at] for at in node.parents))
        if isinstance(node, Transform):
            self._grown[-1] |= node.grows
            self._pipelines[index] = self._transformed(index, node)

    def _transformed(self, index: int, node: Transform) -> list[_Pipeline]:
        small = self._small_side(node)
        streams, reads = list[int](), list[_Read]()
        for side, parent in enumerate(node.parents):
            exchange = self._nodes[parent]
            if not isinstance(exchange, Exchange):
                streams.append(parent)
                reads.append(_Read("stream"))
            elif small in (None, side):
                is_whole = exchange.kind == "broadcast" or side == small
                reads.append(_Read("broadcast" if is_whole else "shuffle", self._exchanged(parent, exchange)))
            else:  # The large side of a broadcast join stays where it is.
                streams += exchange.parents
                reads.append(_Read("stream"))
        pipelines = [each for parent in streams for each in self._pipelines[parent]]
        if len(streams) > 1:
            pipelines = [
                each._replace(branch=(*each.branch, at))
                for at, parent in enumerate(streams)
                for each in self._pipelines[parent]
            ]
        if not node.operator:
            return pipelines
        return [self._then(each, index, node, reads) for each in pipelines or [_Pipeline(index)]]

    def _then(self, pipeline: _Pipeline, index: int, node: Transform, reads: list[_Read]) -> _Pipeline:
        shuffles, broadcasts, sides = pipeline.shuffles, pipeline.broadcasts, list[Side]()
        for side, stages in reads:
            if side == "shuffle":
                shuffles = _with(shuffles, stages)
                sides.append(Side("shuffle", tuple(map(shuffles.index, stages))))
            elif side == "broadcast":
                broadcasts = _with(broadcasts, stages)
                sides.append(Side("broadcast", tuple(map(broadcasts.index, stages))))
            else:
                sides.append(Side("stream"))
        operator = Operator(node.operator, tuple(sides), pipeline.branch if node.positional else ())
        steps = (*pipeline.steps, (index, operator))
        return pipeline._replace(steps=steps, shuffles=shuffles, broadcasts=broadcasts)

    def _small_side(self, join: Transform) -> int | None:
        if join.broadcast is False or not join.optional:
            return None
        if join.broadcast:
            return max(join.optional)
        # A broadcast gives the matches another order, so where that shows, the ring's size must not decide.
        workers = _ASSUMED_WORKERS if join.ordered else self._capacity.workers
        bounds = [inf if self._grown[at] else self._sizes[at] for at in join.parents]
        side = min(reversed(join.optional), key=bounds.__getitem__)
        # Every worker loads it, which must cost less than shuffling the other side would.
        worthwhile = max(TASK_BYTES_MIN, self._sizes[join.parents[1 - side]] / workers)
        return side if bounds[side] <= min(BROADCAST_BYTES_MAX, worthwhile) else None

    def _exchanged(self, index: int, node: Exchange) -> tuple[int, ...]:
        """The stages that write the exchange."""
        match node.kind:
            case "broadcast" if isinstance(stored := self._nodes[node.parents[0]], Exchange):
                return self._exchanged(node.parents[0], stored)
            case "gather" | "broadcast":
                return self._close(node.parents, Output("forward", node.operator), 1)
            case "range":
                sampled = self._close(node.parents, Output("sample", node.operator), self._ranges)
                if self._ranges == 1:
                    return sampled
                cut = Operator(node.operator, (Side("shuffle", tuple(range(len(sampled)))),))
                cutting = _Pipeline(index, ((index, cut),), sampled)
                return (self._stage(cutting, Output("range", node.operator), self._ranges),)
        return self._close(node.parents, Output(node.kind, node.operator), node.partitions or self.slots)

    def _close(self, parents: tuple[int, ...], output: Output, slots: int) -> tuple[int, ...]:
        pipelines = [each._replace(branch=()) for parent in parents for each in self._pipelines[parent]]
        # Hashed pieces can be read any number of times, so what is joined again is made once.
        if output.kind == "hash" and not output.payload:
            return tuple(self._stage(each, output, slots) for each in pipelines)
        shares = (output._replace(share=(at, len(pipelines))) for at in range(len(pipelines)))
        return tuple(self._stage(each, share, slots) for each, share in zip(pipelines, shares, strict=True))

    def _stage(self, pipeline: _Pipeline, output: Output, slots: int) -> int:
        if (key := (pipeline, output, slots)) not in self._known:
            steps = [step for at, _ in pipeline.steps if isinstance(step := self._nodes[at], Transform)]
            name = " > ".join(step.name for step in steps if step.name)
            stage = Stage(
                "cut" if output.kind == "range" else name[:_NAME_LENGTH_MAX],
                tuple(operator for _, operator in pipeline.steps),
                output,
                shuffles=list(pipeline.shuffles),
                broadcasts=list(pipeline.broadcasts),
                slots=slots,
                sink=(output.target if output.kind == "result" else ResultTarget).connector,
                limit=self._limit_of(pipeline),
                demand=greatest(step.demand for step in steps),
                is_positional=any(step.positional for step in steps),
            )
            if isinstance(head := self._nodes[pipeline.head], Source):
                self.sources[len(self._stages)] = head
            self._known[key] = len(self._stages)
            self._stages.append(self._with_tasks(stage, pipeline.head))
        return self._known[key]

    def _limit_of(self, pipeline: _Pipeline) -> Limit | None:
        last = self._nodes[pipeline.steps[-1][0]] if pipeline.steps else None
        if not isinstance(last, Transform) or last.limit is None:
            return None
        return Limit(last.limit, _WINDOW_PER_WORKER * max(1, self._capacity.workers))

    def _with_tasks(self, stage: Stage, index: int) -> Stage:
        match head := self._nodes[index]:
            case Source(inputs=(only,), cuts=cuts) if cuts:
                return replace(
                    stage, scan=splits_at(self._inputs[only], cuts), may_split=False, is_numbered=True
                )
            case Source(splitting=splitting):
                capacity = self._capacity
                if head.single:
                    capacity, splitting = Capacity(1, 1), Splitting("blocks", 1 << 62, 1 << 62)
                scan = capacity.splits(_inputs_of(head, self._inputs), splitting)
                assert len(scan) == 1 or not head.single
                may_split, is_numbered = splitting.between == "records", splitting.between == "files"
                return replace(stage, scan=scan, may_split=may_split, is_numbered=is_numbered)
            case Transform():
                kinds = {each.kind for at in head.parents if isinstance(each := self._nodes[at], Exchange)}
                # Slots follow one another in the order of hashes, which a task that takes several upsets.
                is_order_unused = stage.output.kind in ("result", "target") and not head.ordered
                merges = kinds == {"hash"} and is_order_unused and not head.runs_empty
                return replace(
                    stage,
                    tasks_min=self._capacity.workers if merges else 0,
                    runs_empty=head.runs_empty,
                    may_split="fixed" not in kinds,
                    source=head.fetches or stage.source,
                )
        return stage
