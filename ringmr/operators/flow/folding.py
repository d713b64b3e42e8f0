"""`aggregate_by_key` as a reduction. A combiner gets values and its own results mixed, so each is tagged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ringmr.data.encoding.values import copier
from ringmr.operators.calls.results import completed, is_async
from ringmr.operators.flow.elements import Items
from ringmr.operators.flow.narrow import pairs
from ringmr.operators.reducing.reduction import Function

Tagged = tuple[bool, Any]  # Whether it is a state, and not a value.
_COPIERS_MAX = 8
_copiers: dict[int, tuple[Any, Callable[[], Any]]] = {}  # Each zero is held, so its id stays its own.


def as_values(_: None, items: Items) -> Items:
    return ((key, (False, value)) for key, value in pairs(items))


def awaiting(function: Function) -> Function:
    return partial(_awaited, function) if is_async(function) else function


def _awaited(function: Function, *arguments: Any) -> Any:
    return completed(function(*arguments), False)


@dataclass(frozen=True, slots=True)
class Fold:
    zero: Any
    add: Function
    merge: Function

    @property
    def new_state(self) -> Callable[[], Any]:
        """A job's pickle names the fields, so this cannot be one."""
        if (known := _copiers.get(id(self.zero))) is None:
            if len(_copiers) >= _COPIERS_MAX:
                _copiers.clear()
            known = _copiers[id(self.zero)] = self.zero, copier(self.zero)
        return known[1]

    def combine(self, key: Any, values: Sequence[Tagged]) -> Tagged:
        return True, self.reduce(key, values)

    def reduce(self, key: Any, values: Sequence[Tagged]) -> Any:
        state, has_begun = None, False
        for is_state, value in values:
            if is_state:
                state = self.merge(state, value) if has_begun else value
            else:
                state = self.add(state if has_begun else self.new_state(), value)
            has_begun = True
        return state
