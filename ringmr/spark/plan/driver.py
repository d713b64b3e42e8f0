"""An action: store what is to be cached, run the job, and add up what its tasks have counted."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ringmr.data.encoding.frames import decode_column
from ringmr.data.encoding.keys import KEEPS_CLASSES
from ringmr.errors import BadInput, Conflict, DataLost, JobFailed, NotFound
from ringmr.operators.flow.narrow import EachItem
from ringmr.operators.flow.pipeline import Pipeline
from ringmr.spark import accumulators
from ringmr.spark.errors import as_java_errors
from ringmr.spark.plan.exact import cuts_of, each_partition, then
from ringmr.spark.plan.jobs import Jobs, Result
from ringmr.spark.plan.lowering import Lowering, is_small, may_vary
from ringmr.spark.plan.nodes import Cache, Node, Stored
from ringmr.spark.tasks.reading import UNSEEN
from ringmr.spark.tasks.steps import FEEDS, SIZE, noting_size, unchanged_by_storing

# What a Dataset refuses and Spark takes. The exact form takes it too.
_ONLY_EXACT = re.compile(
    r"cannot be a key|expected a \(key, value\) pair|the combiner changes the answer|PartitionsNeeded"
    r"|not valid UTF-8|not valid JSON|, not text;|looks like .* text;"
)
Ending = Callable[[Pipeline, bool], Pipeline]  # Also given whether that is exact.


def _as_result(data: Pipeline, is_exact: bool) -> Pipeline:
    return (then(data, EachItem(unchanged_by_storing, None)) if is_exact else data)._read_as("elements")


def _as_cache(data: Pipeline, is_exact: bool) -> Pipeline:
    return _as_result(each_partition(data, "", noting_size) if is_exact else data, is_exact)


def _updates_of(result: Result) -> list[dict[Any, Any]]:
    return [decode_column(memoryview(each))[0] for each in result.status.updates]


class Driver:
    def __init__(self, jobs: Jobs, exact_bytes: int, options: Callable[[str], dict[str, Any]]) -> None:
        """`options` gives those of a job with that name."""
        self._jobs = jobs
        self._exact_bytes = exact_bytes
        self._options = options
        self._counted: set[int] = set()  # The shuffles whose map tasks have added to accumulators.

    def is_small(self, last: Node) -> bool:
        return is_small(last, self._exact_bytes)

    def collect(self, last: Node, limit: int | None = None, is_counted: bool = True) -> list[Any]:
        """Unless it `is_counted`, the job only prepares another, and leaves accumulators alone."""

        def ending(data: Pipeline, is_exact: bool) -> Pipeline:
            return _as_result(data, is_exact) if limit is None else _as_result(data, is_exact).limit(limit)

        with as_java_errors():
            return self.run(last, ending, is_counted=is_counted).as_list()[:limit]

    def run(self, last: Node, ending: Ending = _as_result, is_counted: bool = True, **options: Any) -> Result:
        # With no recursion, since a loop may have cached each of its rounds and computed none.
        pending, exact = [last], set[Node]()
        with as_java_errors():
            while True:
                node, is_action = pending[-1], len(pending) == 1
                uncached = node if is_action else replace(node, cache=None)
                lowering = Lowering(uncached, node in exact or self.is_small(uncached))
                if unstored := lowering.unstored:
                    pending.append(unstored)
                    if lowering.is_exact(unstored) or may_vary(unstored):
                        exact.add(unstored)
                    continue
                try:
                    if is_action:
                        return self._run(lowering, ending, is_counted, options)
                    assert node.cache
                    self._store(lowering, node.cache)
                    pending.pop()
                except (BadInput, JobFailed) as error:
                    message = getattr(error, "message", str(error))
                    if _ONLY_EXACT.search(message) and not lowering.is_exact(uncached):
                        exact.add(node)
                    elif not (message.startswith(UNSEEN) and _upload_files(lowering)):
                        raise
                except (NotFound, Conflict, DataLost) as error:
                    if not _forget_caches(lowering, str(error)):
                        raise

    def _run(self, lowering: Lowering, ending: Ending, is_counted: bool, given: Mapping[str, Any]) -> Result:
        last = lowering.nodes[0]
        options = self._options(last.name) | dict(given)
        if not lowering.is_exact(last):
            options["params"] = options["params"] | {KEEPS_CLASSES: True}
        for node in lowering.nodes:
            if node.source and node not in lowering.caches:
                options["env"] = options["env"] | node.source.variables
        result = self._jobs.run(ending(lowering.pipeline(), lowering.is_exact(last)), options)
        if is_counted:
            self._add_up(_updates_of(result))
        return result

    def _store(self, lowering: Lowering, cache: Cache) -> None:
        last = lowering.nodes[0]
        is_exact = lowering.is_exact(last)
        with cache.storing:
            if cache.serves(is_exact):  # Another thread has stored it.
                return
            # Spark would not compute it again only to learn where its partitions begin.
            result = self._run(lowering, _as_cache, cache.stored is None, {})
            sizes = dict(each[SIZE] for each in _updates_of(result) if SIZE in each)
            cuts = cuts_of([sizes[at] for at in range(last.partitions)]) if is_exact else ()
            cache.stored = Stored(result, cuts)

    def _add_up(self, tasks: list[dict[Any, Any]]) -> None:
        for updates in tasks:
            if updates.get(FEEDS) not in self._counted:
                for aid, update in updates.items():
                    if (accumulator := accumulators.by_id.get(aid)) is not None:
                        accumulator.add(update)
        self._counted.update(updates[FEEDS] for updates in tasks if FEEDS in updates)


def _upload_files(lowering: Lowering) -> bool:
    """Whether there were any that the nodes were to read."""
    sources = [node.source for node in lowering.nodes if node.source and node not in lowering.caches]
    return bool([each for each in sources if each.upload()])


def _forget_caches(lowering: Lowering, problem: str) -> bool:
    """One that the ring has evicted is computed again, as in Spark."""
    lost = [
        each for each in lowering.caches.values() if each.stored and each.stored.result.status.id in problem
    ]
    for cache in lost:
        cache.stored = None
    return bool(lost)
