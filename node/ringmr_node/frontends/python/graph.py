"""Compiling the steps of a Python job to the stages of a Plan.

A stage begins at a scan or after a shuffle, and takes in every narrow step up to the next shuffle.
"""

from collections.abc import Sequence
from itertools import accumulate
from math import inf
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from ringmr.errors import BadInput
from ringmr.model.plan import BucketOutput, InputSplit, Source, Stage
from ringmr.model.submission import Shape, Step
from ringmr_node.planner.sizing import UNIT_BYTES_MIN, Capacity

BROADCAST_BYTES_MAX = 16 << 20  # Of stored input. Every worker holds the side, as Python objects.
STAGES_MAX = 2000
_BY_HASH = "reduce", "cogroup", "join"
_BY_ORDER = "take", "top", "sample"  # Steps that choose among elements by their order.
_ASSUMED_WORKERS = 8  # In place of the ring's own, for a choice that must be the same on any ring.
_NAME_LENGTH_MAX = 120

# hash: to the key's slot. hold: to one slot, with a sample of the keys, until the ranges are known.
Output = Literal["hash", "hold", "range", "result", "bucket"]


class Fused(NamedTuple):
    step: int
    side: int = 0  # For a join: the side that is broadcast,
    stages: int = 0  # and how many of the stage's broadcasts it is.


class Operator(msgspec.Struct, frozen=True):
    """What the Python runtime does in one stage."""

    action: Literal["scan", "reduce", "cogroup", "join", "cut", "sort"]
    step: int
    sides: tuple[int, ...] = ()  # How many of the stage's shuffles each of the step's parents is.
    fused: tuple[Fused, ...] = ()
    output: Output = "result"
    reduced_by: int | None = None  # The step whose combiner a hashed output goes through.
    share: tuple[int, int] = (0, 1)  # Which of how many stages this is that feed one sort or reduce.
    # Whether keys are ranked by their whole hash. The splits of a plan from version 1 go by its lower half.
    in_hash_order: bool = False
    # For each fused sample: its step, and the branch of its `Place`.
    branches: tuple[tuple[int, tuple[int, ...]], ...] = ()
    offsets: tuple[int, ...] = ()  # For a scan that is sampled: the records before each unit's blocks.


class _Strand(NamedTuple):
    """A stage whose output is not decided yet. A union is several."""

    operator: Operator
    shuffles: tuple[int, ...] = ()
    broadcasts: tuple[int, ...] = ()
    branch: tuple[int, ...] = ()

    def then(self, step: int, side: int = 0, broadcasts: tuple[int, ...] = ()) -> "_Strand":
        fused = (*self.operator.fused, Fused(step, side, len(broadcasts)))
        return self._replace(
            operator=replace(self.operator, fused=fused), broadcasts=self.broadcasts + broadcasts
        )

    def sampled(self, step: int) -> "_Strand":
        branches = (*self.operator.branches, (step, self.branch))
        return self._replace(operator=replace(self.operator, branches=branches)).then(step)


def _leading_to(steps: list[Step], names: Sequence[str]) -> set[int]:
    """The steps that come before a step with one of these names."""
    found: set[int] = set()
    for index, step in reversed(list(enumerate(steps))):
        if index in found or (step.kind != "scan" and step.name in names):
            found.update(step.parents)
    return found


def _offsets(units: list[InputSplit]) -> tuple[int, ...]:
    """Units that divide the same blocks count their records from the same start."""
    ends = accumulate(0 if unit.bucket else unit.stop - unit.start for unit in units)
    return tuple(end - unit.stop for end, unit in zip(ends, units, strict=True))


def sorted_shape(shape: Shape) -> Shape:
    if shape.steps and shape.steps[-1].kind == "sort":
        return shape
    return Shape([*shape.steps, Step("sort", "sort", (len(shape.steps) - 1,))])


def check_shape(shape: Shape, inputs: int) -> None:
    """A shape may come from any client."""
    for index, step in enumerate(shape.steps or [Step("union")]):
        count = len(step.parents)
        needed = {"scan": 0, "join": 2, "union": count or 1, "cogroup": count or 1}.get(step.kind, 1)
        known = all(0 <= parent < index for parent in step.parents) and 0 <= (step.input or 0) < inputs
        if count != needed or not known or not set(step.optional) <= {0, 1}:
            raise BadInput(f"step {index} of the job does not fit the steps before it, or the inputs")


def compile_stages(
    shape: Shape, inputs: Sequence[Sequence[Source]], capacity: Capacity, into: BucketOutput | None = None
) -> list[Stage]:
    """`inputs` has the blocks of each of the job's inputs."""
    compiler = _Compiler(shape.steps, inputs, capacity)
    last = len(shape.steps) - 1
    if into and shape.steps[last].kind == "sort":  # A bucket lists its keys in order anyway.
        last = shape.steps[last].parents[0]
    for index in range(last + 1):
        compiler.add(index)
    ends = compiler.finish(last, "bucket" if into else "result")
    return [*compiler.stages, replace(into.stage(0), shuffles=list(ends))] if into else compiler.stages


class _Compiler:
    def __init__(self, steps: list[Step], inputs: Sequence[Sequence[Source]], capacity: Capacity) -> None:
        self.stages: list[Stage] = []
        self._steps = steps
        self._inputs = inputs
        self._capacity = capacity
        size = sum(block.size for blocks in inputs for block in blocks)
        self._slots = capacity.slots(size)
        self._ranges = self._slots if size > UNIT_BYTES_MIN else 1
        self._sampled = _leading_to(steps, ["sample"])
        self._ordered = _leading_to(steps, [*_BY_ORDER, "sort", "sort_by", "sort_by_key", "group_by_key"])
        self._known: dict[_Strand, int] = {}
        self._strands: list[list[_Strand]] = []
        self._sizes: list[float] = []  # By step: the bytes of input that lead to it.
        self._grown: list[bool] = []  # Whether a step on the way may have multiplied them.

    def _scanned(self, step: Step) -> list[Source]:
        chosen = self._inputs if step.input is None else [self._inputs[step.input]]
        return [block for blocks in chosen for block in blocks]

    def add(self, index: int) -> None:
        step = self._steps[index]
        scanned = self._scanned(step) if step.kind == "scan" else []
        self._sizes.append(sum((self._sizes[at] for at in step.parents), sum(b.size for b in scanned) + 0.0))
        self._grown.append(step.grows or any(self._grown[at] for at in step.parents))
        self._strands.append(self._strands_of(index, step))
        if len(self.stages) + len(self._strands[-1]) > STAGES_MAX:
            raise BadInput(f"the job needs over {STAGES_MAX} stages; `cache` a Dataset along the way")

    def _strands_of(self, index: int, step: Step) -> list[_Strand]:
        if step.kind == "scan":
            return [_Strand(Operator("scan", index))]
        if step.kind == "union":
            return [
                strand._replace(branch=(*strand.branch, at))
                for at, parent in enumerate(step.parents)
                for strand in self._strands[parent]
            ]
        if step.kind == "narrow" and step.name == "sample":
            return [strand.sampled(index) for strand in self._strands[step.parents[0]]]
        if step.kind == "narrow":
            return [strand.then(index) for strand in self._strands[step.parents[0]]]
        if step.kind == "sort":
            held = self.finish(step.parents[0], "hold")
            if self._ranges > 1:
                held = (self._stage(_Strand(Operator("cut", index, output="range"), held)),)
            return [_Strand(Operator("sort", index, (len(held),)), held)]
        if (side := self._small_side(index, step)) is not None:
            small = self.finish(step.parents[side], "hash")
            return [strand.then(index, side, small) for strand in self._strands[step.parents[1 - side]]]
        sides = [self.finish(at, "hash", index if step.kind == "reduce" else None) for at in step.parents]
        operator = Operator(step.kind, index, tuple(map(len, sides)), in_hash_order=True)
        return [_Strand(operator, sum(sides, ()))]

    def _small_side(self, index: int, step: Step) -> int | None:
        # A broadcast gives the matches other places, and others again if it does not fit in memory.
        if step.broadcast is False or not step.optional or index in self._sampled:
            return None
        if step.broadcast:
            return max(step.optional)
        # It gives them another order too, so where that shows, the ring's size must not decide.
        workers = _ASSUMED_WORKERS if index in self._ordered else self._capacity.workers
        bounds = [inf if self._grown[at] else self._sizes[at] for at in step.parents]
        side = min(reversed(step.optional), key=bounds.__getitem__)
        # Every worker loads it, which must cost less than shuffling the other side would.
        worthwhile = max(UNIT_BYTES_MIN, self._sizes[step.parents[1 - side]] / workers)
        return side if bounds[side] <= min(BROADCAST_BYTES_MAX, worthwhile) else None

    def finish(self, step: int, output: Output, reduced_by: int | None = None) -> tuple[int, ...]:
        """The stages that give a step's output in that form."""
        strands, stages = self._strands[step], []
        for at, strand in enumerate(strands):
            # Hashed pieces can be read any number of times, so a Dataset that is joined again is made once.
            share = (0, 1) if output == "hash" and reduced_by is None else (at, len(strands))
            operator = replace(strand.operator, output=output, reduced_by=reduced_by, share=share)
            stages.append(self._stage(strand._replace(operator=operator, branch=())))
        return tuple(stages)

    def _stage(self, strand: _Strand) -> int:
        if strand not in self._known:
            operator, step = strand.operator, self._steps[strand.operator.step]
            names = [step.name, *(self._steps[fused.step].name for fused in operator.fused)]
            slots = {"hash": self._slots, "bucket": self._slots, "result": 0}.get(
                operator.output, self._ranges
            )
            units = self._capacity.units(self._scanned(step)) if step.kind == "scan" else []
            if operator.branches:
                operator = replace(operator, offsets=_offsets(units))
            # Slots follow one another in the order of hashes, which a task that takes several would upset.
            is_order_unused = operator.output in ("result", "bucket") and not set(names) & set(_BY_ORDER)
            merges_slots = operator.action in _BY_HASH and is_order_unused
            self._known[strand] = len(self.stages)
            self.stages.append(
                Stage(
                    "cut" if operator.action == "cut" else " > ".join(filter(None, names))[:_NAME_LENGTH_MAX],
                    "python.runtime",
                    msgspec.msgpack.encode(operator),
                    scan=units,
                    shuffles=list(strand.shuffles),
                    broadcasts=list(strand.broadcasts),
                    slots=slots,
                    tasks_min=self._capacity.workers if merges_slots else 0,
                )
            )
        return self._known[strand]
