"""Taking pairs in steps that suit their size, which is only known once they have come."""

import os
import threading
import time
import weakref
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from operator import add
from sys import getsizeof

from ringmr.data.encoding.collectors import Collector, Pairs
from ringmr.data.encoding.frames import Columns
from ringmr.operators.exchange.spill import resident

_STEP_MAX = 4096  # Pairs handed on at a time: few enough to be still in the processor's cache.
_STEP_BYTES = 2 << 20  # Steps shrink while each takes more memory than this.
_GROWTH_BYTES_MAX = 8 << 20  # A step ends early when memory has grown by so much within it.
_SMALL_BUDGET_BYTES = 128 << 20  # Below this, steps are short too, since a look can come late.
_LOOK_SECONDS_MIN = 0.002  # The wait for the GIL comes on top.
# The pause between two looks is the budget divided by this. Looks are kept rare, since each of numpy's calls
# costs a system call while the watching thread waits for the GIL.
_BUDGET_BYTES_A_SECOND = 20 << 30


class _Watch:
    """Looks at the memory from a thread, since a look for each pair would cost more than most pairs do.

    One serves the process, since starting a thread takes longer than a small task's pairs do.
    """

    def __init__(self) -> None:
        self._steppers: list[weakref.ref[Stepper]] = []
        self._is_needed = threading.Event()
        self._seconds = _LOOK_SECONDS_MIN
        threading.Thread(target=self._watch, name="memory watch", daemon=True).start()

    def add(self, stepper: "Stepper", budget: int) -> None:
        self._seconds = max(_LOOK_SECONDS_MIN, budget / _BUDGET_BYTES_A_SECOND)
        self._steppers.append(weakref.ref(stepper))
        self._is_needed.set()

    def _watch(self) -> None:
        while self._is_needed.wait():
            time.sleep(self._seconds)
            self._is_needed.clear()
            self._look()
            if self._steppers:
                self._is_needed.set()

    def _look(self) -> None:
        for each in self._steppers[:]:
            if (stepper := each()) and not stepper.is_closed:
                stepper.check_growth()
            else:
                self._steppers.remove(each)


_watch = cache(_Watch)
os.register_at_fork(after_in_child=_watch.cache_clear)  # A fork copies no thread.


class Stepper:
    def __init__(self, rows: Collector, budget: int = _SMALL_BUDGET_BYTES) -> None:
        self.step = 1
        self._step_max = _STEP_MAX if budget >= _SMALL_BUDGET_BYTES else _STEP_MAX // 128
        self.rows = rows
        self._before = resident()
        self.is_closed = False
        _watch().add(self, budget)

    def check_growth(self) -> None:
        if resident() - self._before > _GROWTH_BYTES_MAX:
            self.rows.is_full = True

    def close(self) -> None:
        self.is_closed = True

    def steps(self, pairs: Pairs) -> Iterator[Columns]:
        """Pairs too few for a step stay in the rows."""
        rows = self.rows
        while True:
            wanted = self.step - len(rows.keys)
            # Never ask again after the end: `map` goes on after the job's own StopIteration.
            if rows.take(pairs, wanted) < wanted and not rows.ended_early:
                return
            # Growth misses what reuses freed memory, and the last pair's size misses what is nested.
            count, last = len(rows.keys), getsizeof(rows.keys[-1]) + getsizeof(rows.values[-1])
            grown = max(resident() - self._before, count * last)
            if rows.ended_early:
                yield from _in_parts(rows.drain())
            else:
                yield rows.drain()
            self.look()
            self.step = max(1, min(self._step_max, count * 4, count * _STEP_BYTES // grown))

    def look(self) -> int:
        """The memory in use. Growth counts from here."""
        self._before, self.rows.is_full = resident(), False
        return self._before


def _in_parts(columns: Columns) -> Iterator[Columns]:
    """Of a step that has turned out large. Handing pairs on takes a few copies of them."""
    keys, values = columns
    while keys:
        sizes = accumulate(map(add, map(getsizeof, keys), map(getsizeof, values)))
        count = next((at for at, size in enumerate(sizes, 1) if size > _STEP_BYTES), len(keys))
        yield Columns(keys[:count], values[:count], columns.shared)
        del keys[:count], values[:count]
