"""The steps that move elements between partitions, or put several RDDs together, whatever their keys."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Self

from ringmr.operators.flow.pipeline import Pipeline
from ringmr.operators.reducing.reduction import Function
from ringmr.spark.core.lineage import unchanged
from ringmr.spark.core.narrow import Narrow
from ringmr.spark.plan.exact import exchanged, one_after_another
from ringmr.spark.plan.freezing import FrozenValues
from ringmr.spark.plan.nodes import Form, Node, Partitioner
from ringmr.spark.tasks import routing
from ringmr.spark.tasks.hashing import portable_hash


def routed(name: str, partitions: int, *routes: tuple[Node, Function], free: Form | None = None) -> Node:
    """A node after an exchange. Each function routes the partitions of its parent."""
    parents, functions = zip(*routes, strict=True)

    def exact(*sides: Pipeline) -> Pipeline:
        return exchanged(name, partitions, *zip(sides, functions, strict=True))

    return Node(name, parents, exact, free, partitions, starts_stage=True, is_fixed=free is None)


def _if_only_spread(parent: Node, partitions: int) -> Form | None:
    """The planner spreads work by itself where tasks can split. But one partition means one task."""
    return None if parent.is_fixed or parent.accumulates or partitions == 1 else unchanged


class Moving(Narrow):
    def __add__(self, other: "Moving") -> Self:
        return self.union(other) if isinstance(other, Moving) else NotImplemented

    def union(self, other: "Moving") -> Self:
        """These partitions and then the other's. If both have one partitioner, each two are joined."""
        return self._union([self, other])

    def _union(self, rdds: Sequence["Moving"]) -> Self:
        rdds = [each for each in rdds if each.getNumPartitions()] or rdds[:1]
        nodes, partitioner = [each._node() for each in rdds], rdds[0].partitioner
        counts = [node.partitions for node in nodes]
        if partitioner and all(each.partitioner == partitioner for each in rdds):
            staying = partial(routing.whole, range(counts[0]))
            node = routed("union", counts[0], *((each, staying) for each in nodes), free=Pipeline.union)
        else:
            partitioner = None
            node = Node(
                "union",
                tuple(nodes),
                lambda *sides: one_after_another(sides, counts),
                Pipeline.union,
                sum(counts),
            )
        node.is_fixed = any(each.is_fixed for each in nodes)
        node.accumulates = any(each.accumulates for each in nodes)
        batches = {each._batch for each in rdds}
        return self._at(node, partitioner, batches.pop() if len(batches) == 1 else 0)

    def _default_partitions(self, given: int | None) -> int:
        if given is not None:
            if given < 1:
                raise ValueError(f"the number of partitions must be positive, not {given}")
            return int(given)
        is_set = self.ctx._conf.contains("spark.default.parallelism")
        return int(self.ctx.defaultParallelism) if is_set else self.getNumPartitions()

    def partitionBy(self, numPartitions: int | None, partitionFunc: Function = portable_hash) -> Self:
        """Each pair in the partition `partitionFunc(key) % numPartitions`."""
        partitioner = Partitioner(count := self._default_partitions(numPartitions), partitionFunc)
        if partitioner == self.partitioner:
            return self
        # A script that places the keys itself may count on the order of the partitions.
        free = _if_only_spread(self._fresh_node(), count) if partitionFunc is portable_hash else None
        (function,) = FrozenValues([partitionFunc]).members
        route = self._before_shuffle()._node(), partial(routing.by_key, function, count)
        return self._at(routed("partitionBy", count, route, free=free), partitioner)

    def repartition(self, numPartitions: int) -> Self:
        """The elements dealt out to so many partitions, ten at a time."""
        count = self._default_partitions(numPartitions)
        route = self._before_shuffle()._node(), partial(routing.dealt, count)
        node = routed("repartition", count, route, free=_if_only_spread(self._fresh_node(), count))
        return self._at(node, batch=routing.DEALT_TOGETHER)

    def coalesce(self, numPartitions: int, shuffle: bool = False) -> Self:
        """Neighbouring partitions joined, down to so many. With `shuffle` it is `repartition`."""
        if shuffle:
            return self.repartition(numPartitions)
        count, parent = self._default_partitions(numPartitions), self._node()
        if count >= parent.partitions:
            return self._at(self._passed_on("coalesce")._node(), batch=self._batch)
        groups = pairwise(at * parent.partitions // count for at in range(count + 1))
        targets = [target for target, (start, stop) in enumerate(groups) for _ in range(start, stop)]
        return self._at(
            routed("coalesce", count, (parent, partial(routing.whole, targets))), batch=self._batch
        )

    def zip(self, other: "Moving") -> Self:
        """Pairs of the elements at the same places. Both need the same number in each partition."""
        if (count := self.getNumPartitions()) != other.getNumPartitions():
            raise ValueError(
                f"`zip` needs the same number of partitions, not {count} and {other.getNumPartitions()}"
            )
        routes = (
            (node, partial(routing.as_side, side)) for side, node in enumerate([self._node(), other._node()])
        )
        return self._at(routed("zip", count, *routes))._by_partition("", routing.zipped)

    def cartesian(self, other: "Moving") -> Self:
        """Every pair of one of these elements and one of the other's."""
        counts = self.getNumPartitions(), other.getNumPartitions()
        routes = (
            (node, partial(routing.copied, side, *counts))
            for side, node in enumerate([other._node(), self._node()])
        )
        together = self._at(routed("cartesian", counts[0] * counts[1], *routes))
        return together._by_partition("", partial(routing.crossed, self._batch, other._batch))
