"""Which form each node of a lineage gets for one job, and the Dataset steps that this comes to."""

import math

from ringmr.operators.flow.pipeline import Pipeline
from ringmr.spark.plan.exact import scan
from ringmr.spark.plan.nodes import Cache, Node, lineage

_SMALL_TASKS_MAX = 2000  # More would take longer than small data is worth.


def _unstored_parents(node: Node) -> tuple[Node, ...]:
    return () if node.cache and node.cache.stored else node.parents


def may_vary(last: Node) -> bool:
    """Then a cache is stored exact at once, since it must not be computed again to find its partitions."""
    unstored = (node for node in lineage(last, _unstored_parents) if not (node.cache and node.cache.stored))
    return any(node.may_vary for node in unstored)


def is_small(last: Node, bytes_max: int) -> bool:
    """Then speed is not at stake, so the job may as well give Spark's order."""
    size, tasks = 0.0, 0
    for node in lineage(last, _unstored_parents):
        if stored := node.cache and node.cache.stored:
            size += stored.result.status.result_bytes if stored.cuts else math.inf
        elif node.source:
            size += node.source.size
        if stored or node.starts_stage:
            tasks += node.partitions
    return size < bytes_max and tasks <= _SMALL_TASKS_MAX


class Lowering:
    def __init__(self, last: Node, is_exact: bool) -> None:
        self._last = last
        self._exact = {last} if is_exact else set()
        self.caches: dict[Node, Cache] = {}  # Those that the job reads. It needs nothing before them.
        self.nodes = list(lineage(last, self._choose))

    def _choose(self, node: Node) -> tuple[Node, ...]:
        """All that read the node have been seen. If any needs it exact, that serves the others too."""
        if node.free is None:
            self._exact.add(node)
        is_exact = node in self._exact
        if node.cache and (is_exact or not node.cache.is_only_exact):
            self.caches[node] = node.cache
            return ()
        if is_exact:
            self._exact.update(node.parents)
        return node.parents_for(is_exact)

    def is_exact(self, node: Node) -> bool:
        return node in self._exact

    @property
    def unstored(self) -> Node | None:
        """A node that must be stored before the job can run."""
        return next(
            (node for node, cache in self.caches.items() if not cache.serves(node in self._exact)), None
        )

    def pipeline(self) -> Pipeline:
        made: dict[Node, Pipeline] = {}
        for node in reversed(self.nodes):
            is_exact = node in self._exact
            if node in self.caches:
                stored = self.caches[node].stored
                assert stored
                made[node] = scan(f"job:{stored.result.status.id}", "cache", stored.cuts if is_exact else ())
            else:
                form = node.exact if is_exact else node.free
                assert form
                made[node] = form(*map(made.__getitem__, node.parents_for(is_exact)))
        return made[self._last]
