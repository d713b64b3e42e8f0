"""The figures of `describe`, as built-in aggregators, so that they do not depend on how tasks are cut."""

import math
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import islice, repeat
from numbers import Real
from typing import Any

from ringmr.operators.flow.elements import Items

TABLES = {"place": "min", "rows": "sum", "count": "sum", "numbers": "stats", "min": "min", "max": "max"}
_ROWS_AT_A_TIME = 4096
_ORDERED = bool, str, bytes, datetime, date, time, timedelta


def cells_of(element: Any) -> Mapping[Any, Any]:
    """An element as a row."""
    if isinstance(element, Mapping):
        return element
    if isinstance(element, tuple) and hasattr(element, "_fields"):
        return dict(zip(element._fields, element, strict=True))
    if type(element) is tuple and len(element) == 2:
        return {"key": element[0], "value": element[1]}
    return {"value": element}


def measures(elements: Items) -> Items:
    """Pairs for the aggregators in TABLES. A key is a table, a column and a kind of value."""
    while True:
        columns: dict[tuple[int, Any], list[Any]] = {}
        rows = 0
        for element in islice(elements, _ROWS_AT_A_TIME):
            rows += 1
            for place, (name, value) in enumerate(cells_of(element).items()):
                columns.setdefault((place, name), []).append(value)
        if not rows:
            return
        yield ("rows", None, ""), rows
        for (place, name), values in columns.items():
            yield ("place", name, ""), place
            yield from _of_column(name, values)


def _of_column(name: Any, values: list[Any]) -> Items:
    for kind in set(map(type, values)) - {type(None)}:
        alike: list[Any] = [value for value in values if type(value) is kind]
        if kind is not bool and issubclass(kind, Real | Decimal):
            alike = [value for value in alike if value == value]  # As in pandas, NaN is a missing value.
            yield from zip(repeat(("numbers", name, "")), alike)
        elif ordered := next((each.__name__ for each in _ORDERED if issubclass(kind, each)), None):
            yield ("min", name, ordered), min(alike)
            yield ("max", name, ordered), max(alike)
        yield ("count", name, ""), len(alike)


def figures_of(measured: Iterable[tuple[tuple[str, Any, str], Any]]) -> dict[Any, dict[str, Any]]:
    """From the reduced `measures`. A column of several kinds of value has only its counts."""
    found = dict(measured)
    places = {name: place for (table, name, _), place in found.items() if table == "place"}
    described = {}
    for name in sorted(places, key=lambda name: (places[name], str(name))):
        count, numbers = found.get(("count", name, ""), 0), found.get(("numbers", name, ""))
        figures = {"count": count, "nulls": found["rows", None, ""] - count}
        figures |= dict.fromkeys(["mean", "std", "min", "max"])
        kinds = [each.__name__ for each in _ORDERED if ("min", name, each.__name__) in found]
        if numbers and numbers["count"] == count:
            # That of a sample, as in Spark and pandas.
            std = numbers["stdev"] * math.sqrt(count / (count - 1)) if count > 1 else None
            figures |= {"mean": numbers["mean"], "std": std, "min": numbers["min"], "max": numbers["max"]}
        elif len(kinds) == 1 and not numbers:
            figures |= {end: found[end, name, kinds[0]] for end in ("min", "max")}
        described[name] = figures
    return described
