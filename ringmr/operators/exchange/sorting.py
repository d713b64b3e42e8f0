"""A stable merge sort for batches of either kind, through sorted runs on disk if memory is short."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, Self, TypeVar

from ringmr.data.columns.column import Array
from ringmr.operators.exchange.batches import KeyedBatch, PairBatch
from ringmr.operators.exchange.grouping import ValuesOnDisk
from ringmr.operators.exchange.spill import Scratch, Stored
from ringmr.operators.reducing import ranking

B = TypeVar("B", bound=KeyedBatch)

_RUNS_MAX = 32  # Merged at once. With more, the rows are written again.
_FRAME_SHARE = 512  # A merge holds one frame of each run, and a frame has this part of the budget.
_FRAME_BYTES = 16 << 10, 1 << 20  # But at least and at most so much.


class _Head(NamedTuple, Generic[B]):
    """What is left of a run's current frame."""

    last_rank: Any
    rows: B | None  # A row that fills a frame by itself may be large, so it waits on disk.
    stored: Stored


class SortedRuns(Generic[B]):
    def __init__(self, kind: type[B], scratch: Scratch) -> None:
        self.runs: list[list[Stored]] = []
        self._kind = kind
        self._scratch = scratch
        self._frame_bytes = sorted([*_FRAME_BYTES, scratch.budget // _FRAME_SHARE])[1]

    def add(self, batch: B) -> None:
        """It must be in key order."""
        self.runs.append(self._written([batch]))

    def merged(self) -> Iterator[B]:
        """Can be called any number of times."""
        while len(self.runs) > _RUNS_MAX:
            groups = [self.runs[at : at + _RUNS_MAX] for at in range(0, len(self.runs), _RUNS_MAX)]
            self.runs = [self._written(self._merged(group)) for group in groups]
        return self._merged(self.runs)

    def _written(self, batches: Iterable[B]) -> list[Stored]:
        return [stored for batch in batches for stored in self._scratch.write(batch, self._frame_bytes)]

    def _read(self, stored: Stored) -> B:
        return self._kind.decode(next(self._scratch.read([stored])))

    def _head(self, stored: Stored) -> _Head[B]:
        rows = self._read(stored)
        return _Head(rows.rank(len(rows) - 1), rows if len(rows) > 1 else None, stored)

    def _merged(self, runs: list[list[Stored]]) -> Iterator[B]:
        """Each turn uses up the frame that ends first, with what the other frames have before its end."""
        following = [map(self._head, run) for run in runs]
        heads = {number: next(rest) for number, rest in enumerate(following)}
        while heads:
            ending = min(heads, key=lambda number: heads[number].last_rank)
            bound, ready = heads[ending].last_rank, list[B]()
            for number, (last_rank, rows, stored) in heads.items():
                if number == ending:
                    ready.append(rows or self._read(stored))
                elif rows:
                    search = bisect_right if number < ending else bisect_left  # Equal keys go run by run.
                    if count := search(range(len(rows) - 1), bound, key=rows.rank):
                        ready.append(rows.part(0, count))
                        heads[number] = _Head(last_rank, rows.part(count, len(rows)), stored)
            yield ready.pop() if len(ready) == 1 else _sorted_together(ready)
            if head := next(following[ending], None):
                heads[ending] = head
            else:
                del heads[ending]


def _sorted_together(batches: list[B]) -> B:
    """Empties the list, so that its memory is free for the sort."""
    whole = batches[0].joined(batches)
    batches.clear()
    return whole.in_key_order()


def sort_batches(kind: type[B], batches: Iterable[B], scratch: Scratch) -> Iterator[B]:
    spilled, held, needed = SortedRuns(kind, scratch), list[B](), 0
    for batch in batches:
        held.append(batch)
        needed += batch.working_bytes
        del batch
        if scratch.is_tight(needed):
            spilled.add(_sorted_together(held))
            scratch.note_spilled()
            needed = 0
    if held and not spilled.runs:
        yield _sorted_together(held)
    elif held:
        spilled.add(_sorted_together(held))
    yield from spilled.merged()


def sorted_values(values: Sequence[Any], key: Callable[[Any], Any], scratch: Scratch) -> Sequence[Any]:
    """One key's values in the order of the job's `sort_values`."""
    if not isinstance(values, ValuesOnDisk):
        return ranking.sorted_by(key, values)

    class ByValue(PairBatch):
        def rank(self, row: int) -> Any:
            return ranking.rank(key(self.values[row : row + 1].tolist()[0]))

        def in_key_order(self) -> Self:
            return type(self)(self.keys, Array.of_objects(ranking.sorted_by(key, self.values.tolist())))

    result = ValuesOnDisk(scratch)
    batches = (ByValue(*map(Array.of_objects, frame)) for frame in values.frames())
    for batch in sort_batches(ByValue, batches, scratch):
        result.extend(batch.values.tolist())
    return result
