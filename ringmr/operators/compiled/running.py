"""One task's use of compiled steps: checking them against the real ones, and knowing when to give up."""

import gc
from collections.abc import Iterator
from itertools import repeat
from time import thread_time
from typing import Any

import numpy as np

from ringmr.context import count
from ringmr.data.encoding.frames import Columns
from ringmr.data.formats.batches import Batch
from ringmr.operators.compiled.evaluation import Cost, Emitted, Scope, evaluate, objects_in
from ringmr.operators.compiled.output import Output, output_of
from ringmr.operators.compiled.sources import Chunk
from ringmr.operators.compiled.steps import Compiled
from ringmr.operators.compiled.tree import PATH, RECORD, Constant
from ringmr.operators.compiled.vectors import Records, Vector, listed, taken
from ringmr.operators.flow.narrow import Stream

MISMATCHES = "ringmr.compile_mismatches"  # A counter of the job's. Each is a bug in the compiler.
_CHECKED_RECORDS = 4  # So many of the first, and as many of the first that emit something.
_TIMED_RECORDS_MIN = 32  # The time of fewer is mostly overhead.
_FAILURES_FREE = 3
_RECORD_SECONDS_MAX = 300e-6  # Slower steps gain nothing, and a task cannot split within a chunk.
# What compiling saves, in the units of a Cost: for each record that is not decoded whole, and for each pair
# that is not collected by itself.
_SAVED_BY_RECORD = 6
_SAVED_BY_PAIR = 2


class Runner:
    def __init__(self, compiled: Compiled, any_elements: bool, adds: bool) -> None:
        self.compiled = compiled
        self._any_elements = any_elements
        self._adds = adds
        self._credit = _FAILURES_FREE  # A chunk that fails is worked on twice, which others must pay for.
        self._is_checked = False
        self.has_run = False
        self.is_slower = False  # Than the interpreter would be.

    @property
    def has_given_up(self) -> bool:
        return self._credit <= 0 or self.is_slower

    def run(self, chunk: Chunk, path: str) -> Output | None:
        """None if the chunk must go through the interpreter."""
        self.has_run = True
        size, cost, was_collecting = chunk.stop - chunk.start, Cost(), gc.isenabled()
        began = thread_time()
        gc.disable()  # It would walk a chunk's many new objects again and again, and they form no cycles.
        try:
            records = chunk.read()
            emitted = evaluate(
                self.compiled.block, Scope(size, {PATH: Constant(path), RECORD: records}, cost)
            )
            output = self._output(emitted)
        except Exception:
            self._credit -= 1
            return None
        finally:
            if was_collecting:
                gc.enable()
        saved = size * (_SAVED_BY_RECORD if isinstance(records, Records) else 1)
        if isinstance(output, list):
            cost.objects += objects_in(emitted.values, len(output))
        else:
            saved += _SAVED_BY_PAIR * len(emitted.rows)
        is_heavy = thread_time() - began > max(size, _TIMED_RECORDS_MIN) * _RECORD_SECONDS_MAX
        self.is_slower = cost.objects > saved or is_heavy
        if not self._is_checked and not self._agrees(records, size, path, emitted):
            count(MISMATCHES)
            self._credit = 0
            return None
        self._is_checked = self._is_checked or len(emitted.rows) > 0
        self._credit = min(self._credit + 1, 4 * _FAILURES_FREE)
        return output

    def _output(self, emitted: Emitted) -> Output:
        if not (size := len(emitted.rows)):
            return []
        if self.compiled.is_counted:
            return Columns([None], [size])
        return output_of(emitted.values, size, self._any_elements, self._adds)

    def _agrees(self, records: Vector, size: int, path: str, emitted: Emitted) -> bool:
        rows = sorted({*range(min(size, _CHECKED_RECORDS)), *emitted.rows[:_CHECKED_RECORDS].tolist()})
        chosen = taken(records, np.array(rows))
        values = chosen.dicts(len(rows)) if isinstance(chosen, Records) else listed(chosen, len(rows))
        starts, ends = (np.searchsorted(emitted.rows, rows, side) for side in ("left", "right"))
        places = np.concatenate(list(map(np.arange, starts, ends)))
        found = listed(taken(emitted.values, places), len(places))
        try:
            expected = list(self._interpreted(values, path))
        except Exception:
            return False
        return _are_same(found, expected)

    def _interpreted(self, values: list[Any], path: str) -> Iterator[Any]:
        read, *steps = self.compiled.actions
        stream = Stream([read(Batch(0, repeat(path), values, path), iter(values))], lambda _: ((), 0))
        for step in steps:
            stream = step(stream)
        return stream.items


def _are_same(one: Any, other: Any) -> bool:
    if type(one) is not type(other):
        return False
    if type(one) in (list, tuple):
        return len(one) == len(other) and all(map(_are_same, one, other))
    if type(one) is dict:
        return _are_same(list(one.items()), list(other.items()))
    return repr(one) == repr(other) if type(one) is float else one == other or repr(one) == repr(other)
