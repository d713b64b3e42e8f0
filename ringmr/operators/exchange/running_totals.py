"""Folding each value into its key's total as it comes. Such a value is never encoded, and seldom copied.

That pays while a task has few keys. With many, looking each up misses the processor's cache, and columns are
quicker. The totals are handed on as values like any other.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from sys import getrefcount
from typing import Any, NoReturn

from ringmr.data.encoding.collectors import Pairs, as_pair
from ringmr.data.encoding.keys import PLAIN, canonical
from ringmr.data.encoding.values import (
    ATOMS,
    FORMS,
    HELD_ONCE,
    UNSHARED,
    is_constant,
    owns_its_parts,
    snapshot,
)
from ringmr.errors import JobFailed
from ringmr.operators.exchange.spill import Scratch, resident
from ringmr.operators.exchange.state import has_state
from ringmr.operators.exchange.stepping import Stepper
from ringmr.operators.failures import describe
from ringmr.operators.flow.folding import Fold
from ringmr.operators.reducing.reduction import Reduction, TwoAtATime

_PAIRS_BEFORE = 1024  # So many of a task's pairs go unfolded, and the combiner is tested on them.
_KEYS_MAX = 4096  # Past this the totals are handed on.
_PAIRS_PER_KEY_MIN = 16  # If they had so many by then, folding goes on, as it should for sorted input.
_STEP = 251  # Pairs for each sampled key. A prime, so that keys which come in turn are all met.
_STEPS_FOR_A_LOOK = 16  # At the memory.
_BYTES_MAX = 64 << 20  # Past this too, so that no total grows too large to store.
_TOTALS_CHECKED = 64
_SAMPLES_MIN = 4  # A key that was sampled less often may be rare.
_MISSING: Any = object()


class RunningTotals:
    def __init__(self, fold: TwoAtATime | Fold, has_kernel: bool, stepper: Stepper, scratch: Scratch) -> None:
        self._fold = fold
        self._has_kernel = has_kernel
        self._stepper = stepper
        self._scratch = scratch
        self._totals: dict[Any, Any] = {}
        self._sampled: Counter[Any] = Counter()
        self._before = _PAIRS_BEFORE
        self._unchecked = _TOTALS_CHECKED
        self._classes = 0  # How many of those that values have had were looked at.
        self._has_given_up = False
        self._first_unfolded: list[tuple[Any, Any]] = []
        self._steps = 0  # Since the totals were last drained.
        self._resident_before = 0

    @classmethod
    def of(cls, reduction: Reduction, stepper: Stepper, scratch: Scratch) -> "RunningTotals | None":
        """None unless the reduction takes values one at a time, and can keep no part of a total.

        A buffer that it returned for one key could change with the next. Checking each total for that would
        take quadratic time.
        """
        fold = getattr(reduction.combiner, "__self__", reduction.combiner)
        if not isinstance(fold, TwoAtATime | Fold):
            return None
        if has_state(fold.add if isinstance(fold, Fold) else fold.function):
            return None
        fold = TwoAtATime(reduction.extend) if reduction.merges else fold
        return cls(fold, reduction.kernel is not None, stepper, scratch)

    def unfolded(self, pairs: Pairs) -> Pairs:
        """The pairs that were not folded and, whenever it is time to hand them on, the totals."""
        return pairs if self._has_given_up else chain.from_iterable(self._runs(pairs))

    def _runs(self, pairs: Pairs) -> Iterator[Pairs]:
        ended: list[bool] = []  # Never ask again after the end: `map` goes on after the job's StopIteration.
        yield self._until_given_up(pairs, ended)
        if not ended:
            yield pairs

    def _until_given_up(self, pairs: Pairs, ended: list[bool]) -> Pairs:
        while self._before:
            if (pair := next(pairs, _MISSING)) is _MISSING:
                return ended.append(True)
            yield pair
            self._before -= 1
            if not self._before:
                self._has_given_up = self._has_kernel and self._stepper.rows.are_flat
        while not self._has_given_up:
            if not self._steps:
                self._resident_before = resident()
            if self._step(pairs):
                return ended.append(True)
            self._steps += 1
            if self._has_given_up or self._is_time_to_drain():
                yield from self.drain()
        yield from self._first_unfolded

    def _is_time_to_drain(self) -> bool:
        if len(self._totals) > _KEYS_MAX:
            self._has_given_up = self._steps * _STEP < _PAIRS_PER_KEY_MIN * _KEYS_MAX
            return True
        if self._steps % _STEPS_FOR_A_LOOK and not self._stepper.rows.is_full:
            return False
        held = self._stepper.look() - self._resident_before
        return held > _BYTES_MAX or self._scratch.is_tight(held)

    def _step(self, pairs: Pairs) -> bool:
        """Whether the pairs have ended."""
        totals, fold, rows, count = self._totals, self._fold, self._stepper.rows, 0
        function, zero = (fold.add, fold.zero) if isinstance(fold, Fold) else (fold.function, _MISSING)
        is_ours, new_state = True, getattr(fold, "new_state", object)
        for pair in islice(pairs, _STEP):
            count += 1
            try:
                key, value = pair if type(pair) is tuple else as_pair(pair)
            except ValueError:
                as_pair(pair)
            if type(key) not in PLAIN:
                key = canonical(key)
            del pair  # Our own references must not count.
            if zero is not _MISSING:
                value = value[1]
            if type(value) not in ATOMS:
                # Where the job has held on to one value, it most likely holds the next too.
                is_ours = is_ours and getrefcount(value) == UNSHARED and owns_its_parts(value)
                if not is_ours:
                    value = snapshot(value)
                if len(FORMS) != self._classes and self._meets_state():
                    self._first_unfolded = [(key, value if zero is _MISSING else (False, value))]
                    return False
            total = totals.get(key, _MISSING)
            if total is _MISSING and zero is _MISSING:
                totals[key] = value
            else:
                try:
                    totals[key] = total = function(new_state() if total is _MISSING else total, value)
                except Exception as error:
                    _fail(error)
                del value
                if type(total) not in ATOMS and (getrefcount(total) != HELD_ONCE or self._unchecked):
                    del total
                    if not self._owns_total(key):
                        return False
            if rows.is_full:
                return False
        if count == _STEP:
            self._sampled[key] += 1
        return count < _STEP

    def _meets_state(self) -> bool:
        """Whether a value's class has methods that could keep a buffer, as the function itself might have."""
        self._has_given_up = any(map(has_state, list(FORMS)[self._classes :]))
        self._classes = len(FORMS)
        return self._has_given_up

    def _owns_total(self, key: Any) -> bool:
        """For a buffer that an installed package keeps, which `has_state` does not look into."""
        self._unchecked = max(0, self._unchecked - 1)
        total = self._totals[key]
        if is_constant(total) or (getrefcount(total) == HELD_ONCE and owns_its_parts(total)):
            return True
        self._totals[key], self._has_given_up = snapshot(total), True
        return False

    def drain(self) -> Pairs:
        """Each total is let go as it is taken."""
        totals, is_tagged = self._totals, isinstance(self._fold, Fold)
        if totals:
            self._steps = 0
            self._sampled = Counter(dict(self._sampled.most_common(_STEP)))
        for key in list(totals):
            yield key, (True, totals.pop(key)) if is_tagged else totals.pop(key)

    def heavy(self) -> list[tuple[Any, int]]:
        """About how many values were folded for the most frequent keys."""
        return [(key, count * _STEP) for key, count in self._sampled.items() if count >= _SAMPLES_MIN]


def _fail(error: Exception) -> NoReturn:
    """No one record is to blame for what fails in a combiner."""
    if isinstance(error, OSError | JobFailed):
        raise error
    raise JobFailed(*describe(error)) from None
