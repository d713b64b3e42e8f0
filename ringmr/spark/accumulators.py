"""Variables that tasks add to and the script reads."""

from copy import deepcopy
from typing import Any, Generic, Self, TypeVar
from weakref import WeakValueDictionary

from ringmr.operators.calls.caller import current
from ringmr.spark.errors import PySparkRuntimeError

T = TypeVar("T")

by_id: WeakValueDictionary[int, "Accumulator[Any]"] = WeakValueDictionary()  # The script's own.


class AccumulatorParam(Generic[T]):
    """Subclass it to say how values of your own kind add up."""

    def zero(self, value: T) -> T:
        """What a task starts from, given the accumulator's value."""
        raise NotImplementedError

    def addInPlace(self, value1: T, value2: T) -> T:
        """The sum of both. It may be `value1`, changed."""
        raise NotImplementedError


class AddingAccumulatorParam(AccumulatorParam[T]):
    """For whatever has `+=`."""

    def __init__(self, zero_value: T) -> None:
        self.zero_value = zero_value

    def zero(self, value: T) -> T:
        return self.zero_value

    def addInPlace(self, value1: Any, value2: Any) -> Any:
        value1 += value2
        return value1


INT_ACCUMULATOR_PARAM = AddingAccumulatorParam(0)
FLOAT_ACCUMULATOR_PARAM = AddingAccumulatorParam(0.0)
COMPLEX_ACCUMULATOR_PARAM = AddingAccumulatorParam(0j)


class Accumulator(Generic[T]):
    """From `sc.accumulator`. What a task adds counts once, however often the task had to run."""

    def __init__(self, aid: int, value: T, accum_param: AccumulatorParam[T]) -> None:
        self.aid = aid
        self.accum_param = accum_param
        self._value = value
        self._is_copy = False
        by_id[aid] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _copy, (self.aid, self.accum_param.zero(self._value), self.accum_param)

    def __str__(self) -> str:
        return str(self._value)

    def __repr__(self) -> str:
        return f"Accumulator<id={self.aid}, value={self._value}>"

    @property
    def value(self) -> T:
        """The total so far. Tasks can neither read nor set it."""
        self._check_original()
        return self._value

    @value.setter
    def value(self, value: T) -> None:
        self._check_original()
        self._value = value

    def _check_original(self) -> None:
        if self._is_copy:
            raise PySparkRuntimeError("a task can only add to an accumulator", "VALUE_NOT_ACCESSIBLE")

    def add(self, term: Any) -> None:
        """Add a value, in the script or in a task. `+=` does the same."""
        if not self._is_copy:
            self._value = self.accum_param.addInPlace(self._value, term)
        elif task := current().task:  # There is none while a function is only tried out.
            updates, aid = task.updates, self.aid
            total = updates[aid] if aid in updates else deepcopy(self._value)
            updates[aid] = self.accum_param.addInPlace(total, term)

    def __iadd__(self, term: Any) -> Self:
        self.add(term)
        return self


def _copy(aid: int, zero: T, param: AccumulatorParam[T]) -> Accumulator[T]:
    """A result may bring one back to the script, for example with the methods of a class."""
    if (original := by_id.get(aid)) is not None:
        return original
    copy: Accumulator[T] = object.__new__(Accumulator)
    copy.aid, copy.accum_param, copy._value, copy._is_copy = aid, param, zero, True
    return copy
