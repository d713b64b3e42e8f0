"""The one model of a Python job: a graph of steps. A plain job, `steps` and a Dataset each become one."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from typing import Any

from msgspec.structs import replace

from ringmr.model.submission import ResultUse, Shape, Step
from ringmr.operators.calls.reducing import Sort, guarded
from ringmr.operators.flow.narrow import Transform
from ringmr.operators.reducing.reduction import Reduction


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Vertex:
    """A step while the graph is being built. A vertex that is used twice is one step."""

    step: Step
    action: Any = None
    parents: tuple["Vertex", ...] = ()
    source: Any = None  # What a scan reads, unless that is all of the job's inputs.

    def then(
        self, name: str, transform: Transform, grows: bool = False, reads_ahead: bool = False
    ) -> "Vertex":
        return Vertex(Step("narrow", name, grows=grows, reads_ahead=reads_ahead), transform, (self,))

    def graph(self) -> list["Vertex"]:
        """All that leads here, parents first."""
        done: dict[Vertex, None] = {}
        pending = [self]  # No recursion: a loop in the user's script can make the graph deep.
        while pending:
            if missing := [parent for parent in pending[-1].parents if parent not in done]:
                pending += reversed(missing)
            else:
                done[pending.pop()] = None
        return list(done)

    def sources(self) -> list[Any]:
        """The job's inputs, in the order in which its Flow numbers them."""
        return [each.source for each in self.graph() if each.source is not None]


@dataclass(frozen=True, slots=True)
class Flow:
    """The steps in an order in which they can run, and beside each the action that it takes.

    A scan's action is a `Reader`, a narrow step's a `Transform` and a reduce's a `Reduction`.
    """

    shape: Shape
    actions: list[Any]
    any_elements: bool  # Whether the result may hold other things than pairs.

    @classmethod
    def ending_in(cls, last: Vertex, any_elements: bool, result: ResultUse = "either") -> "Flow":
        places = {each: at for at, each in enumerate(last.graph())}
        inputs = count()
        steps = [
            replace(
                each.step,
                parents=tuple(places[parent] for parent in each.parents),
                input=None if each.source is None else next(inputs),
            )
            for each in places
        ]
        return cls(
            Shape(steps, result if any_elements else "elements"),
            [each.action for each in places],
            any_elements,
        )


def guarded_flow(flow: Flow, sort: Sort, steps: Iterable[int] | None = None) -> Flow:
    """With its reductions as the current task must run them: all, or those among its own `steps`."""
    actions = list(flow.actions)
    for at in range(len(actions)) if steps is None else set(steps):
        if at < len(actions) and isinstance(actions[at], Reduction):
            actions[at] = guarded(actions[at], sort)
    return Flow(flow.shape, actions, flow.any_elements)
