"""A stage of whose output only the first records are needed. Pure.

Its output is that of a prefix of its tasks, and is exactly what a sequential run gives. Each attempt has a
quota, which is the limit less what earlier tasks were known to have given, and stops there. The first
unfinished task therefore has an exact quota. Tasks after it run on speculation, within a window. If one of
them fails, or goes past the last record needed, that decides nothing: it runs again once it is the first.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

from ringmr.model.reports import Failure
from ringmr_node.engine.decisions.facts import Abandoned, Receipt, TaskId
from ringmr_node.engine.decisions.stage import StageOutput, StageProgress, failure_of

_WIDENING = 4  # Each finished task adds so many to the window.


class Demand(NamedTuple):
    """What is still needed at some point in the order of the tasks."""

    records: int
    window: int  # So many more unfinished tasks may be open.
    is_exact: bool = True  # Whether all earlier tasks have finished. If not, fewer records may do.


class Known(NamedTuple):
    """What the facts say of one task."""

    task: TaskId
    receipts: list[Receipt]  # Those that read the chosen input, and are not lost.
    strikes: Sequence[Abandoned]


def window_for(finished: int, is_slow: bool, widest: int) -> int:
    return widest if is_slow else min(widest, 1 + _WIDENING * finished)


def _fits(receipt: Receipt, needed: int) -> bool:
    """Whether a quota of `needed` would have given the same."""
    if receipt.quota == needed or receipt.records < min(needed, receipt.quota):
        return True
    has_told = receipt.counters or receipt.bad_records or receipt.updates
    has_read_on_unseen = receipt.quota > needed and not has_told
    return receipt.records == needed and has_read_on_unseen


class LimitedStage(StageProgress):
    def __init__(self, basis: int, slots: int, stride: int, units: Sequence[int]) -> None:
        super().__init__(basis, slots, stride, units)
        self.failure: Failure | None = None
        self.left = Demand(0, 0)  # For the next stage under the same limit.
        self._given: Demand | None = None
        self._needed: list[int] = []  # Before each unit, up to the first that is unfinished.
        self._quotas: dict[TaskId, int] = {}
        self._past_window: TaskId | None = None  # The first task there, unless none of them is needed.

    @property
    def units_done(self) -> float:
        return max(0, len(self._needed) - 1)

    def wants(self, task: TaskId) -> bool:
        """The window draws back when an early task splits, and that should cancel nothing."""
        return task in self.open or (self._past_window is not None and task >= self._past_window)

    def quota(self, task: TaskId) -> int:
        return self._quotas[task]

    def advance(self, given: Demand, changed: set[int], tasks_of: Callable[[int], Iterable[Known]]) -> None:
        if given == self._given and not changed:
            return
        self._rewind(given, changed)
        self.left = given._replace(records=self._needed[-1])
        self._walk(tasks_of)
        self.open = dict.fromkeys(self._quotas)
        self.output = StageOutput(list(self.chosen.values()), self.slots) if self.left.is_exact else None

    def _rewind(self, given: Demand, changed: set[int]) -> None:
        """To the first unit that is unfinished or has news, so that a fact costs no walk of the prefix."""
        if self._given is None or given._replace(window=0) != self._given._replace(window=0):
            self._needed = [given.records]
        elif changed:
            del self._needed[bisect_left(self.units, min(changed)) + 1 :]
        for unit in self.units[len(self._needed) - 1 : len(self._needed)]:
            while self.chosen and next(reversed(self.chosen)).unit >= unit:
                self.chosen.popitem()
        self._given, self._quotas, self._past_window, self.failure = given, {}, None, None

    def _walk(self, tasks_of: Callable[[int], Iterable[Known]]) -> None:
        for at in range(len(self._needed) - 1, len(self.units)):
            for known in tasks_of(self.units[at]):
                if not self.left.records:
                    return
                if not self.left.window:
                    self._past_window = known.task
                    return
                self.left = self._at_first(known) if self.left.is_exact else self._ahead(known)
            if self.left.is_exact:
                self._needed.append(self.left.records)

    def _at_first(self, known: Known) -> Demand:
        """Every task before this one has finished."""
        needed = self.left.records
        if fitting := [each for each in known.receipts if _fits(each, needed)]:
            chosen = self.chosen[known.task] = min(fitting, key=attrgetter("age"))
            return self.left._replace(records=max(0, needed - chosen.records))
        self.failure = failure_of([each for each in known.strikes if each.quota <= needed])
        self._quotas[known.task] = needed
        is_the_last = failure_of(known.strikes) or any(each.records >= needed for each in known.receipts)
        return Demand(0 if is_the_last else needed, self.left.window - 1, False)

    def _ahead(self, known: Known) -> Demand:
        needed = self.left.records
        if known.receipts:
            return self.left._replace(records=max(0, needed - max(each.records for each in known.receipts)))
        if failure_of(known.strikes):  # A sequential run ends in this task at the latest, one way or another.
            return self.left._replace(records=0)
        self._quotas[known.task] = needed
        return self.left._replace(window=self.left.window - 1)
