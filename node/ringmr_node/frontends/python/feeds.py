"""Where a stage's items come from: a scan, or a slot that is reduced, joined or sorted.

Every feed walks its input through the cursor, which is how a failure finds its record and a task splits.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple, cast

import msgspec

from ringmr.data.formats.block_reader import Batch
from ringmr.model.plan import RANKS
from ringmr.operators.exchange.batches import PairBatch
from ringmr.operators.exchange.combiner_check import check_combiner, groups_to_check
from ringmr.operators.exchange.combining import vectorized
from ringmr.operators.exchange.grouping import InMemory, OnDisk, group, within
from ringmr.operators.exchange.joining import BroadcastIndex, joined, lookup_of, tagged, untagged
from ringmr.operators.exchange.merging import merged, objects_of
from ringmr.operators.exchange.sorting import sort_batches, sorted_values
from ringmr.operators.exchange.table import PairTable
from ringmr.operators.flow.narrow import Place, Transform
from ringmr.operators.flow.steps import Flow
from ringmr.operators.reducing.reduction import Reduction
from ringmr_node.frontends.python.graph import decode_operator
from ringmr_node.frontends.python.ready import Matches, Ordered, Ready, Results
from ringmr_node.worker.cursor import TableRows
from ringmr_node.worker.protocol import Extent
from ringmr_node.worker.received import received_pairs
from ringmr_node.worker.task import Task

Runs = Iterator[Iterable[Any]]
ColumnsOrRuns = Iterator[PairBatch | Iterable[Any]]
ReadyOrRuns = Iterator[Ready | Iterable[Any]]


def tables_of(sides: Iterable[list[Extent]]) -> Iterator[PairTable]:
    return (PairTable.decode(piece.read()) for piece in chain.from_iterable(sides))


class Broadcast(NamedTuple):
    side: int
    pieces: list[Extent]
    lookup: BroadcastIndex | None  # None if it does not fit in memory.


def broadcast_sides(task: Task) -> dict[int, Broadcast]:
    """Of the joins that are fused in the task, by their steps."""
    kept, lookups = task.job.cache.pop("lookups", {}), dict[tuple[int, ...], BroadcastIndex | None]()
    found = {}
    for operator in task.spec.operators[1:]:
        kind, index = decode_operator(operator.payload)
        if kind == "join":
            side = [each.kind for each in operator.sides].index("broadcast")
            pieces = task.spec.pieces(operator.sides[side])
            name = tuple(piece.checksum for piece in pieces)
            lookups[name] = kept[name] if name in kept else lookup_of(tables_of([pieces]), task.scratch)
            found[index] = Broadcast(side, pieces, lookups[name])
    task.job.cache["lookups"] = lookups  # The next task on this worker most likely needs the same.
    return found


class Feed:
    def __init__(self, task: Task, flow: Flow) -> None:
        self._task = task
        first, *fused = task.spec.operators
        self._operator = decode_operator(first.payload)
        self._sides = [task.spec.pieces(side) for side in first.sides]
        self._flow = flow
        self._branches = {id(flow.actions[decode_operator(each.payload).step]): each.branch for each in fused}
        # The keys being walked, if they are what names a record. Else the records before the task's first.
        self._keys: Sequence[Any] = ()
        self._offset = task.spec.offset

    def place(self, step: Transform) -> Place:
        branch, at = self._branches.get(id(step), ()), self._offset + self._task.cursor.number
        is_named = self._keys and self._task.cursor.position is not None
        return branch, self._keys[at] if is_named else at

    def runs(self) -> Runs:
        """Iterables of items. Use each up before asking for the next."""
        return cast(Runs, self._runs(whole=False))

    def columns_or_runs(self) -> ColumnsOrRuns:
        """The same, but with columns for pairs that are ready all at once."""
        return cast(ColumnsOrRuns, self._runs(whole=True))

    def ready_or_runs(self) -> ReadyOrRuns:
        """The same, where the reader chooses between columns and items for each range."""
        return cast(ReadyOrRuns, self._runs(whole=False, in_ranges=True))

    def _runs(self, whole: bool, in_ranges: bool = False) -> Iterator[Any]:
        match self._operator.kind:
            case "scan":
                runs: Iterator[Any] = self._scanned()
            case "reduce":
                runs = self._reduced(self._flow.actions[self._operator.step], whole, in_ranges)
            case "sort":
                runs = self._sorted(whole, in_ranges)
            case "held":
                runs = (map(itemgetter(1), pairs) for pairs in self._in_order(received_pairs(self._task)))
            case _:
                runs = self._cogrouped(in_ranges)
        for run in runs:
            yield run
            self._task.cursor.rest()

    def _scanned(self) -> Runs:
        read, task = self._flow.actions[self._operator.step], self._task
        for batch in task.batches():
            if task.spec.reader and batch.number is None:  # In a bucket, positions do not count records.
                self._keys, self._offset = cast(list[str], batch.keys), -batch.position
            values = task.cursor.walk(batch)
            if isinstance(batch.values, TableRows):  # Only if the task has asked for that.
                yield batch.values.table.slice(0, len(task.cursor.advance(len(batch.values))))
            else:
                yield read(batch, values)

    def _grouped(self, tables: Iterable[PairTable]) -> Iterator[InMemory | OnDisk]:
        start, stop = self._task.spec.start, self._task.spec.stop
        if (start, stop) != (0, RANKS):
            tables = (within(table, start, stop) for table in tables)
        return group(tables, self._task.scratch, start, stop)

    def _walk(self, found: InMemory | OnDisk) -> Iterator[Any]:
        self._keys = keys = found.key_list()
        return self._task.cursor.walk_keys(
            keys, found.ranks if isinstance(found, InMemory) and found.is_all else None
        )

    def _begin_walk(self, found: InMemory) -> None:
        self._task.cursor.walk_keys([None] * found.grouped.keys.count, found.ranks if found.is_all else None)

    def _reduced(self, reduction: Reduction, whole: bool, in_ranges: bool) -> Iterator[Any]:
        for found in self._grouped(tables_of(self._sides)):
            groups: Iterable[Sequence[Any]]
            if isinstance(found, OnDisk):
                groups = [found.values]
            elif states := vectorized(reduction.kernel, found.grouped):
                finish = reduction.built_in.finish if reduction.built_in else None
                if whole and not finish:
                    yield PairBatch(found.grouped.keys.as_column(), states)
                elif in_ranges:
                    self._begin_walk(found)
                    yield Results(PairBatch(found.grouped.keys.as_column(), states), finish)
                else:
                    results = map(finish, states.tolist()) if finish else states.tolist()
                    yield zip(self._walk(found), results, strict=False)
                continue
            elif containers := merged(reduction.merges, found.grouped):
                yield zip(self._walk(found), objects_of(containers), strict=False)
                continue
            else:
                table = found.grouped.table()
                check_combiner(reduction, groups_to_check(table))  # Here, values of several tasks meet.
                groups = table.groups()
            if order := reduction.sort_values:
                groups = (sorted_values(values, order, self._task.scratch) for values in groups)
            yield reduction.reduce(self._walk(found), groups)

    def _cogrouped(self, in_ranges: bool) -> ReadyOrRuns:
        sides = [tables_of([pieces]) for pieces in self._sides]
        step = self._flow.shape.steps[self._operator.step]
        for found in self._grouped(tagged(sides)):
            if in_ranges and step.kind == "join" and isinstance(found, InMemory):
                self._begin_walk(found)
                yield Matches(found.grouped, step.optional)
                continue
            values = untagged(found, len(sides), self._task.scratch)
            groups = zip(self._walk(found), values, strict=False)
            yield joined(groups, step.optional) if step.kind == "join" else groups

    def _sorted(self, whole: bool, in_ranges: bool) -> Iterator[Any]:
        task, cursor = self._task, self._task.cursor
        if self._branches and task.spec.unit:  # Each task that cut the ranges has noted their sizes.
            sizes = map(msgspec.msgpack.decode, filter(None, task.spec.notes))
            self._offset = sum(sum(each[: task.spec.unit]) for each in sizes)
        ordered = sort_batches(PairBatch, received_pairs(task), task.scratch)
        if whole and (cursor.start, cursor.stop) == (0, RANKS):
            yield from ordered
        elif in_ranges:
            cursor.stop, position = min(cursor.stop, self._received), 0
            for pairs in ordered:
                if position >= cursor.stop:
                    return
                yield Ordered(pairs, position)
                position += len(pairs)
        else:
            yield from self._in_order(ordered)

    @property
    def _received(self) -> int:
        return sum(piece.records for piece in chain(*self._task.spec.shuffles))

    def _in_order(self, ordered: Iterable[PairBatch]) -> Runs:
        """A position is a place among the slot's pairs, so a slow step after them can split the task."""
        cursor, position = self._task.cursor, 0
        cursor.stop = min(cursor.stop, self._received)
        for columns in chain.from_iterable(pairs.lists() for pairs in ordered):
            if position >= cursor.stop:
                return
            if (skipped := max(0, cursor.start - position)) < len(columns):
                keys = columns.keys[skipped:]
                values = cursor.walk(Batch(position + skipped, keys, columns.values[skipped:]))
                yield zip(keys, values, strict=False)
            position += len(columns)
