"""The few Dataset steps of which every exact form is made."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from ringmr.errors import BadInput
from ringmr.model.ranges import RANGE_PREFIX
from ringmr.model.submission import PARTITIONS_MAX, Step
from ringmr.operators.flow.elements import elements_of
from ringmr.operators.flow.narrow import Transform
from ringmr.operators.flow.pipeline import Pipeline
from ringmr.operators.flow.steps import Vertex
from ringmr.operators.reducing.reduction import Function
from ringmr.spark.tasks.steps import EachPartition, Shifted


def scan(source: Any, name: str, cuts: Sequence[int] = (), fetched_bytes: int = 0) -> Pipeline:
    """With `cuts`, they are where its partitions begin, and then the number of its elements."""
    step = Step("scan", name, cuts=tuple(cuts), fetched_bytes=fetched_bytes)
    return Pipeline(Vertex(step, elements_of, source=source))


def nothing() -> Pipeline:
    """No partition, and no task."""
    return scan(f"{RANGE_PREFIX}0", "empty")


def cuts_of(sizes: Sequence[int]) -> tuple[int, ...]:
    return tuple(accumulate(sizes, initial=0))


def then(data: Pipeline, step: Transform) -> Pipeline:
    return Pipeline(data.vertex.then("", step))


def each_partition(data: Pipeline, name: str, function: Function) -> Pipeline:
    return Pipeline(data.vertex.then(name, EachPartition(function), grows=True))


def one_after_another(sides: Sequence[Pipeline], partitions: Sequence[int]) -> Pipeline:
    starts = accumulate(partitions, initial=0)
    first, *rest = (
        then(side, Shifted(start)) if start else side for side, start in zip(sides, starts, strict=False)
    )
    return first.union(*rest)


def exchanged(name: str, partitions: int, *routes: tuple[Pipeline, Function]) -> Pipeline:
    """Each function gives `(target, element)` for a partition of its side. The sides arrive in order."""
    if partitions > PARTITIONS_MAX:
        raise BadInput(
            f"`{name}` would make {partitions:,} partitions, and a shuffle makes up to {PARTITIONS_MAX:,}"
        )
    if not partitions:
        return nothing()
    first, *rest = (each_partition(side, "", route) for side, route in routes)
    sent = first.union(*rest) if rest else first
    return Pipeline(Vertex(Step("repartition", name, count=partitions), None, (sent.vertex,)))


def is_one_stage(data: Pipeline) -> bool:
    vertex = data.vertex
    while vertex.step.kind == "narrow":
        (vertex,) = vertex.parents
    return vertex.step.fixes_tasks
