"""Compiling the steps of a Python job to the stages of a Plan.

A stage begins at a scan or after a shuffle, and takes in every narrow step up to the next shuffle.
"""

from collections.abc import Sequence
from math import inf
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from ringmr.errors import BadInput
from ringmr.plan import BucketOutput, Source, Stage
from ringmr.protocol.submission import Shape, Step
from ringmr.sizing import UNIT_BYTES_MIN, Capacity

BROADCAST_BYTES_MAX = 16 << 20  # Of stored input. Every worker holds the side, as Python objects.
STAGES_MAX = 2000
_BY_HASH = "reduce", "cogroup", "join"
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


class _Strand(NamedTuple):
    """A stage whose output is not decided yet. A union is several."""

    operator: Operator
    shuffles: tuple[int, ...] = ()
    broadcasts: tuple[int, ...] = ()

    def then(self, step: int, side: int = 0, broadcasts: tuple[int, ...] = ()) -> "_Strand":
        fused = (*self.operator.fused, Fused(step, side, len(broadcasts)))
        return _Strand(replace(self.operator, fused=fused), self.shuffles, self.broadcasts + broadcasts)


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
            return [strand for parent in step.parents for strand in self._strands[parent]]
        if step.kind == "narrow":
            return [strand.then(index) for strand in self._strands[step.parents[0]]]
        if step.kind == "sort":
            held = self.finish(step.parents[0], "hold")
            if self._ranges > 1:
                held = (self._stage(_Strand(Operator("cut", index, output="range"), held)),)
            return [_Strand(Operator("sort", index, (len(held),)), held)]
        if (side := self._small_side(step)) is not None:
            small = self.finish(step.parents[side], "hash")
            return [strand.then(index, side, small) for strand in self._strands[step.parents[1 - side]]]
        sides = [self.finish(at, "hash", index if step.kind == "reduce" else None) for at in step.parents]
        return [_Strand(Operator(step.kind, index, tuple(map(len, sides))), sum(sides, ()))]

    def _small_side(self, step: Step) -> int | None:
        if step.broadcast is False or not step.optional:
            return None
        if step.broadcast:
            return max(step.optional)
        bounds = [inf if self._grown[at] else self._sizes[at] for at in step.parents]
        side = min(reversed(step.optional), key=bounds.__getitem__)
        # Every worker loads it, which must cost less than shuffling the other side would.
        worthwhile = max(UNIT_BYTES_MIN, self._sizes[step.parents[1 - side]] / self._capacity.workers)
        return side if bounds[side] <= min(BROADCAST_BYTES_MAX, worthwhile) else None

    def finish(self, step: int, output: Output, reduced_by: int | None = None) -> tuple[int, ...]:
        """The stages that give a step's output in that form."""
        strands, stages = self._strands[step], []
        for at, strand in enumerate(strands):
            # Hashed pieces can be read any number of times, so a Dataset that is joined again is made once.
            share = (0, 1) if output == "hash" and reduced_by is None else (at, len(strands))
            operator = replace(strand.operator, output=output, reduced_by=reduced_by, share=share)
            stages.append(self._stage(strand._replace(operator=operator)))
        return tuple(stages)

    def _stage(self, strand: _Strand) -> int:
        if strand not in self._known:
            operator, step = strand.operator, self._steps[strand.operator.step]
            names = [step.name, *(self._steps[fused.step].name for fused in operator.fused)]
            slots = {"hash": self._slots, "bucket": self._slots, "result": 0}.get(
                operator.output, self._ranges
            )
            self._known[strand] = len(self.stages)
            self.stages.append(
                Stage(
                    "cut" if operator.action == "cut" else " > ".join(filter(None, names))[:_NAME_LENGTH_MAX],
                    "python.runtime",
                    msgspec.msgpack.encode(operator),
                    scan=self._capacity.units(self._scanned(step)) if step.kind == "scan" else [],
                    shuffles=list(strand.shuffles),
                    broadcasts=list(strand.broadcasts),
                    slots=slots,
                    tasks_min=self._capacity.workers if operator.action in _BY_HASH else 0,
                )
            )
        return self._known[strand]
