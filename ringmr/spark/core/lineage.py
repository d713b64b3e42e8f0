"""What an RDD is made of: a node whose functions are frozen, and the steps since, whose functions are not."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, NoReturn, Self

from ringmr.operators.flow.pipeline import Pipeline
from ringmr.operators.reducing.reduction import Function
from ringmr.spark.errors import PySparkRuntimeError
from ringmr.spark.plan.driver import Driver
from ringmr.spark.plan.exact import each_partition, then
from ringmr.spark.plan.freezing import FrozenValues
from ringmr.spark.plan.nodes import Form, Node, Partitioner
from ringmr.spark.tasks.steps import Feeding

StepForm = Callable[[Pipeline, Any], Pipeline]  # Also given the step's value, frozen.


class NarrowStep(NamedTuple):
    name: str
    value: Any  # Most often a function.
    exact: StepForm
    free: StepForm | None


def _bound(form: StepForm, value: Any, data: Pipeline) -> Pipeline:
    return form(data, value)


def unchanged(data: Pipeline) -> Pipeline:
    return data


def after(parent: Node, name: str, exact: Form, free: Form | None) -> Node:
    """A node in the stage of its parent."""
    is_fixed = parent.is_fixed or free is None
    return Node(
        name, (parent,), exact, free, parent.division, is_fixed=is_fixed, accumulates=parent.accumulates
    )


class Lineage:
    def __init__(
        self,
        ctx: Any,
        base: Node,
        partitioner: Partitioner | None = None,
        steps: tuple[NarrowStep, ...] = (),
        batch: int = 0,
    ) -> None:
        self.ctx = ctx
        self.partitioner = partitioner
        self._base = base
        self._steps = steps
        self._batch = batch  # How many elements PySpark would pickle together. With 0 that doubles.
        self._pinned: Node | None = None
        self._latest: tuple[bytes, Node] | None = None

    def __reduce__(self) -> NoReturn:
        raise PySparkRuntimeError(
            "a task cannot use an RDD; join the two, or broadcast what `collect` gives",
            "RDD_TRANSFORM_ONLY_VALID_ON_DRIVER",
        )

    @property
    def context(self) -> Any:
        """The SparkContext that made it."""
        return self.ctx

    @property
    def _driver(self) -> Driver:
        return self.ctx._live_driver()  # type: ignore[no-any-return]

    def getNumPartitions(self) -> int:
        """As many as Spark would make. Files are listed to find that out."""
        return self._base.partitions

    def _node(self) -> Node:
        """Frozen once and for all, as PySpark does for `collect`, `cache` and `union`."""
        if self._pinned is None:
            self._pinned = self._fresh_node()
        return self._pinned

    def _fresh_node(self) -> Node:
        """With its functions as they are now, as PySpark has them for a shuffle or for any other action."""
        if self._pinned and self._pinned.cache:
            return self._pinned
        if not self._steps:
            return self._base
        frozen = FrozenValues([step.value for step in self._steps])
        if not (self._latest and self._latest[0] == frozen.pickle):  # Else its uses can share one shuffle.
            node = self._base
            for (name, _, exact, free), value in zip(self._steps, frozen.members, strict=True):
                free = None if frozen.ask_for_partition else free
                node = after(node, name, partial(_bound, exact, value), free and partial(_bound, free, value))
            node.accumulates |= frozen.accumulate
            node.may_vary = frozen.may_vary
            self._latest = frozen.pickle, node
        return self._latest[1]

    def _at(self, node: Node, partitioner: Partitioner | None = None, batch: int = 0) -> Self:
        return type(self)(self.ctx, node, partitioner, batch=batch)

    def _then(self, step: NarrowStep, keeps_partitioner: bool = False) -> Self:
        is_stored = self._pinned is not None and self._pinned.cache is not None
        base, steps = (self._node(), ()) if is_stored else (self._base, self._steps)
        return type(self)(self.ctx, base, self.partitioner if keeps_partitioner else None, (*steps, step))

    def _each(self, name: str, form: StepForm, function: Any, keeps_partitioner: bool = False) -> Self:
        return self._then(NarrowStep(name, function, form, form), keeps_partitioner)

    def _passed_on(self, name: str) -> Self:
        """Another RDD of the same elements, which can be cached by itself."""
        return self._at(after(self._node(), name, unchanged, unchanged))

    def _by_partition(self, name: str, function: Function, keeps_partitioner: bool = False) -> Self:
        """`function(partition, elements)`."""
        return self._then(NarrowStep(name, function, partial(_whole, name), None), keeps_partitioner)

    def _by_task(self, name: str, function: Function) -> Self:
        """The same, where it does not matter how the elements are divided."""
        return self._each(name, partial(_whole, name), function)

    def _before_shuffle(self, is_shuffled: bool = True) -> Self:
        node = self._fresh_node()
        if node.accumulates and is_shuffled:
            node = after(node, "", unchanged, unchanged)
            node.exact = node.free = partial(then, step=Feeding(node.id))
            node.accumulates = False
        return self._at(node, self.partitioner)

    def _or_freely(self, name: str, parents: Sequence["Lineage"], free: Form | None) -> Self:
        """This RDD is the exact form of a shuffle of the `parents`, and here is the free one."""
        node, instead = self._fresh_node(), tuple(parent._fresh_node() for parent in parents)
        either = replace(after(node, name, unchanged, free), free_parents=instead, is_fixed=free is None)
        return self._at(either, self.partitioner)


def _whole(name: str, data: Pipeline, function: Function) -> Pipeline:
    return each_partition(data, name, function)
