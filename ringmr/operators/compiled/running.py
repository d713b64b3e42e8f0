"""A worker's use of compiled steps: checking them against the real ones, and knowing when to give up."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import thread_time
from typing import Any, NamedTuple

import numpy as np

from ringmr import context
from ringmr.data.columns.building import column_of
from ringmr.data.columns.column import Indexes
from ringmr.data.encoding.collectors import Collector
from ringmr.data.encoding.frames import Columns
from ringmr.data.formats.batches import Batch
from ringmr.operators.calls.caller import Caller, Untracked, calling
from ringmr.operators.compiled.evaluation import Effects, Emitted, Scope, evaluate, merged
from ringmr.operators.compiled.output import Output, largest, output_of
from ringmr.operators.compiled.steps import Compiled
from ringmr.operators.compiled.tree import KEY, RECORD, Unsuited
from ringmr.operators.compiled.vectors import Vector, listed, taken, types_in
from ringmr.operators.exchange.batches import PairBatch
from ringmr.operators.flow.elements import as_records
from ringmr.operators.flow.narrow import Stream

MISMATCHES = "ringmr.compile_mismatches"  # A counter of the job's. Each is a bug in the compiler.
_TRIAL_RECORDS = 32
_CHECKED_RECORDS = 4  # So many of the first, and as many of the first that emit something.
_FAILURES_FREE = 3
_RECORD_SECONDS_MAX = 300e-6  # Slower steps gain nothing, and a task cannot split within a chunk.
_TIMED_EVERY = 128  # One chunk in so many is also timed in the interpreter, and so is the next if that wins.
_TIMED_SHARE = 4  # One record in so many.
_LOSSES_MAX = 2


class Rows(NamedTuple):
    keys: Vector
    records: Vector
    size: int

    def objects(self, rows: Indexes) -> Iterator[list[Any]]:
        return (listed(taken(each, rows), len(rows)) for each in (self.keys, self.records))


class Runner:
    def __init__(self, compiled: Compiled, any_elements: bool, adds: bool) -> None:
        self.compiled = compiled
        self.any_elements = any_elements
        self._adds = adds
        self._chunks = 0
        self._losses = 0  # In a row.
        self.is_on_trial = True
        self.begin_task()

    def begin_task(self) -> None:
        self._credit = _FAILURES_FREE  # A chunk that fails is worked on twice, which others must pay for.
        self._is_checked = False

    def cuts(self, start: int, stop: int, step: int) -> Iterator[tuple[int, int]]:
        """The bounds of chunks. The first are small, since they may show that the steps are slow."""
        while start < stop:
            yield (
                start,
                (start := min(stop, start + (min(step, _TRIAL_RECORDS) if self.is_on_trial else step))),
            )

    @property
    def is_slower(self) -> bool:
        """Than the interpreter."""
        return self._losses >= _LOSSES_MAX

    @property
    def has_given_up(self) -> bool:
        return self._credit <= 0 or self.is_slower

    def run(self, read: Callable[[], Rows]) -> Output | None:
        """None if the rows must go through the interpreter."""
        self._chunks += 1
        was_on_trial, self.is_on_trial = self.is_on_trial, False
        try:
            with _undisturbed() as counts:
                given, began = read(), thread_time()
                if not (size := given.size):
                    return []
                emitted = self._evaluated(given)
                output, seconds = self._output(emitted), thread_time() - began
            if seconds > max(size, _TRIAL_RECORDS) * _RECORD_SECONDS_MAX:
                self._losses += (
                    1 if was_on_trial else _LOSSES_MAX
                )  # The first call may have to load something.
                self.is_on_trial = True
            elif was_on_trial:
                self._chunks, self._losses = 0, 0
            elif self._losses or self._chunks % _TIMED_EVERY == 1:
                has_lost = seconds > size * self._seconds_interpreted(read(), output)
                self._losses = self._losses + 1 if has_lost else 0
            agrees = self._is_checked or self._agrees(given, emitted)
        except Exception:
            self._credit -= 1
            return None
        if not agrees:
            context.count(MISMATCHES)
            self._credit = 0
            return None
        context.add_counts(counts)
        self._is_checked = self._is_checked or len(emitted.rows) > 0
        self._credit = min(self._credit + 1, 4 * _FAILURES_FREE)
        return output

    def _evaluated(self, given: Rows) -> Emitted:
        """The few rows that turn out to be unsuited go through the real functions."""
        size, variables, effects = given.size, {KEY: given.keys, RECORD: given.records}, Effects()
        emitted = evaluate(self.compiled.block, Scope(size, variables, effects))
        is_suited = np.ones(size, bool)
        for rows in effects.unsuited:
            is_suited[rows] = False
        for name, counted in effects.counted:
            rows, amounts = _only(is_suited, counted)
            if len(rows) and types_in(amounts) != {int}:  # A sum of floats depends on their order.
                raise Unsuited
            if len(rows):
                context.count(name, sum(listed(amounts, len(rows))))
        if not len(others := np.flatnonzero(~is_suited)):
            return emitted
        if len(others) > size // 4 + 1:
            raise Unsuited
        parts = _only(is_suited, emitted), self._by_row(given, others)
        return merged([part for part in parts if len(part.rows)])

    def _output(self, emitted: Emitted) -> Output:
        if not (size := len(emitted.rows)):
            return []
        if self.compiled.is_counted:
            return Columns([None], [size])
        items, size = (
            largest(emitted.values, size, top) if (top := self.compiled.top) else (emitted.values, size)
        )
        return output_of(items, size, self.any_elements, self._adds)

    def _interpreted(self, keys: list[Any], records: Iterator[Any]) -> Iterator[Any]:
        read, *steps = self.compiled.actions
        stream = Stream([read(Batch(0, keys, [], ""), records)], lambda _: ((), 0))
        for step in steps:
            stream = step(stream)
        return stream.checked()

    def _by_row(self, given: Rows, rows: Indexes) -> Emitted:
        """What the real functions emit. They take a record only once they are done with the one before."""
        keys, records = given.objects(rows)
        left, places, items = iter(records), [], []
        for item in self._interpreted(keys, left):
            places.append(len(rows) - left.__length_hint__() - 1)  # type: ignore[attr-defined]
            items.append(item)
        return Emitted(rows.take(np.array(places, np.intp)), items)

    def _agrees(self, given: Rows, emitted: Emitted) -> bool:
        rows = np.union1d(np.arange(min(given.size, _CHECKED_RECORDS)), emitted.rows[:_CHECKED_RECORDS])
        starts, ends = (np.searchsorted(emitted.rows, rows, side) for side in ("left", "right"))
        places = np.concatenate(list(map(np.arange, starts, ends)))
        found = listed(taken(emitted.values, places), len(places))
        try:
            with _undisturbed():
                expected = self._by_row(given, rows).values
        except Unsuited:
            raise
        except Exception:
            return False
        if self.compiled.mixes_keys:
            found, expected = (sorted(each, key=lambda pair: repr(pair[0])) for each in (found, expected))
        return _are_same(found, expected)

    def _seconds_interpreted(self, given: Rows, output: Output) -> float:
        """For each record, to come as far as the compiled steps have."""
        rows = np.arange(0, given.size, _TIMED_SHARE)
        with _undisturbed():
            began = thread_time()
            keys, records = given.objects(rows)
            items = self._interpreted(keys, iter(records))
            if isinstance(output, list) or self.compiled.is_counted or self.compiled.top:
                list(items)
            else:
                (pairs := Collector(pickles=True)).take(
                    as_records(items) if self.any_elements else items, sys.maxsize
                )
                if isinstance(output, PairBatch) and len(columns := pairs.drain()):
                    column_of(columns.keys)
                    column_of(columns.values, columns.shared)
            return (thread_time() - began) / len(rows)


@contextmanager
def _undisturbed() -> Iterator[context.Counts]:
    """No call is retried or set aside, and what is counted is kept apart."""
    was_collecting = gc.isenabled()
    gc.disable()  # It would walk a chunk's many new objects again and again, and they form no cycles.
    try:
        with calling(Caller(Untracked())), context.job_context(dict(context.params)) as counts:
            yield counts
    finally:
        if was_collecting:
            gc.enable()


def _only(is_kept: Any, emitted: Emitted) -> Emitted:
    places = np.flatnonzero(is_kept.take(emitted.rows))
    return Emitted(emitted.rows.take(places), taken(emitted.values, places))


def _are_same(one: Any, other: Any) -> bool:
    if type(one) is not type(other):
        return False
    if type(one) in (list, tuple):
        return len(one) == len(other) and all(map(_are_same, one, other))
    if type(one) is dict:
        return _are_same(list(one.items()), list(other.items()))
    return repr(one) == repr(other) if type(one) is float else one == other or repr(one) == repr(other)
