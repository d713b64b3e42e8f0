"""Times that remember the nanoseconds which Python's own types drop, so that a table can have them back.

A time cannot change, and whatever is computed from one remembers nothing.
"""

from datetime import datetime, time, timedelta
from typing import Any

import pyarrow as pa

from ringmr.data.formats.values import form_in, values_of


class _Fine:
    ticks: int | None = None

    def __reduce_ex__(self, protocol: Any) -> Any:
        return *super().__reduce_ex__(5)[:2], {"ticks": self.ticks}

    def __repr__(self) -> str:
        return repr(type(self).__bases__[1](*self.__reduce_ex__(5)[1]))


class FineDatetime(_Fine, datetime):
    pass


class FineTime(_Fine, time):
    pass


class FineTimedelta(_Fine, timedelta):
    pass


_FINE: dict[type, Any] = {datetime: FineDatetime, time: FineTime, timedelta: FineTimedelta}


def has_nanoseconds(kind: pa.DataType) -> bool:
    return bool(_in_ticks(kind) != kind)


def _in_ticks(kind: pa.DataType) -> pa.DataType:
    def each(field: pa.Field) -> pa.Field:
        return field.with_type(_in_ticks(field.type))

    if pa.types.is_struct(kind):
        return pa.struct(map(each, kind))
    if pa.types.is_map(kind):
        return pa.map_(kind.key_field, each(kind.item_field), kind.keys_sorted)
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(each(kind.value_field), getattr(kind, "list_size", -1))
    if pa.types.is_large_list(kind):
        return pa.large_list(each(kind.value_field))
    return pa.int64() if getattr(kind, "unit", "") == "ns" else kind


def fine_values(column: pa.ChunkedArray, field: pa.Field) -> list[Any]:
    values = values_of(column, form_in(field))
    if not has_nanoseconds(column.type):
        return values
    ticks = [each for chunk in column.chunks for each in values_of(chunk.view(_in_ticks(column.type)))]
    return list(map(_remembering, values, ticks))


def _remembering(value: Any, ticks: Any) -> Any:
    if type(value) is dict:
        return dict(zip(value, map(_remembering, value.values(), ticks.values()), strict=True))
    if type(value) is list:
        return list(map(_remembering, value, ticks))
    if type(value) not in _FINE or type(ticks) is not int or not ticks % 1000:
        return value
    fine = _FINE[type(value)](*value.__reduce_ex__(5)[1])
    fine.ticks = ticks
    return fine


def as_ticks(value: Any) -> Any:
    """With a count of nanoseconds for each time that remembers one, as Arrow takes them."""
    if type(value) is dict:
        return {key: as_ticks(each) for key, each in value.items()}
    if type(value) is list:
        return list(map(as_ticks, value))
    return value.ticks if isinstance(value, _Fine) and value.ticks is not None else value
