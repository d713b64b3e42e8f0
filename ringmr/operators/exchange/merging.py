"""Reducing lists, sets, dicts and Counters where the job's function only puts two together, as `a | b` does.

Two at a time, each step copies all that has come so far. The result is also that container of all the items.
"""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from ringmr.data.columns import nested
from ringmr.data.columns.column import Array, Column, bounds_of
from ringmr.operators.exchange.table import Grouped, runs_of

# Past either, a key's items are made into their container before they are sent, which drops the repeats.
_ITEMS_FOR_EACH_KEY_MAX = 16
_ITEMS_OF_ONE_KEY_MAX = 100_000


def merged(containers: Collection[type], grouped: Grouped) -> nested.Lists | None:
    """Each key's result, if the values are such containers and their items are in columns."""
    values = grouped.values
    if not (isinstance(values, nested.Lists | nested.Containers) and values.container in containers):
        return None
    if isinstance(values, nested.Containers) and values.container is not list:
        return None
    table = grouped.table()
    lists = _as_lists(table.values)
    sizes = np.diff(bounds_of(lists.sizes).take(table.bounds))
    return nested.Lists(lists.flat(), sizes, None, lists.container)


def _as_lists(values: Column) -> nested.Lists:
    if isinstance(values, nested.Lists):
        return values
    assert isinstance(values, nested.Containers)
    width, count = len(values.parts), len(values)
    by_row = np.arange(width * count).reshape(width, count).T.ravel()
    return nested.Lists(nested.joined(values.parts)[by_row], np.full(count, width))


def objects_of(results: nested.Lists) -> Iterator[Any]:
    """A few at a time."""
    return map(results.container, runs_of(results.flat(), bounds_of(results.sizes)))


def to_send(results: nested.Lists) -> Column:
    sizes = results.sizes
    are_few = sizes.mean() <= _ITEMS_FOR_EACH_KEY_MAX and sizes.max() <= _ITEMS_OF_ONE_KEY_MAX
    return results if are_few or results.container is list else Array.of_objects(list(objects_of(results)))
