"""Applying a job's combiner or built-in aggregator to each key's values."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ringmr.compute.columns.building import column_of
from ringmr.compute.columns.column import Array, Column, Indexes
from ringmr.compute.columns.nested import Tuples, joined
from ringmr.compute.reducing.aggregators import Aggregator, total_and_count
from ringmr.compute.shuffle.collectors import Rows
from ringmr.compute.shuffle.table import Grouped, Table

_WORTH_COMBINING = 8  # In a large table, fewer values than this are cheaper to send than to combine.
_LARGE_TABLE = 10_000


def vectorized(kernel: str | None, grouped: Grouped) -> Column | None:
    """Each key's result by a numpy kernel, where that is sure to be what Python would compute.

    "add" is the built-in sum, which goes field by field. "plus" is Python's operator, which does not.
    """
    return _applied(kernel, grouped.source.values, grouped.owners(), grouped.keys.count) if kernel else None


def _applied(kernel: str, column: Column, owners: Indexes, count: int) -> Column | None:
    if isinstance(column, Tuples) and kernel == "add":
        fields = [result for field in column.parts if (result := _applied(kernel, field, owners, count))]
        return Tuples(fields) if len(fields) == len(column.parts) else None
    if not isinstance(column, Array) or column.kind == "O":
        return None
    values = column.array
    adds = kernel in ("add", "plus")
    if column.kind == "i":
        exact = not adds or max(int(values.max()), -int(values.min())) * len(values) < 1 << 63
    else:  # Python's min and max go by order when they meet NaN or both zeros.
        exact = adds or not (np.isnan(values).any() or np.signbit(values[values == 0]).any())
    if not exact:
        return None
    results = np.full(count, -0.0 if kernel == "plus" else 0, values.dtype)  # Only a sum begins with 0.
    if not adds:
        results[owners] = values
    with np.errstate(all="ignore"):
        getattr(np, "add" if adds else kernel).at(results, owners, values)
    return Array(results)


def folded(aggregator: Aggregator, grouped: Grouped) -> Table:
    """Each key with its partial state."""
    states: Column | None = None
    if aggregator.fold is len:
        states = Array(grouped.counts())
    elif aggregator.keeps_kind:
        states = vectorized(aggregator.kernel, grouped)
    elif aggregator.fold is total_and_count and (totals := vectorized("add", grouped)):
        states = Tuples([totals, Array(grouped.counts())])
    return Table(grouped.keys, states or column_of(list(map(aggregator.fold, grouped.table().groups()))))


def folded_by_key(fold: Callable[[Any, Sequence[Any]], Any], table: Table) -> Table:
    """The same, where the key chooses the aggregator."""
    return Table(table.keys, column_of(list(map(fold, table.keys.tolist(), table.groups()))))


def combined(combiner: Callable[[Any, Sequence[Any]], Any], table: Table) -> Table:
    """A combiner may be skipped, so it is applied only where that pays."""
    if table.counts is None:
        return table
    is_cheap_to_send = len(table) > _LARGE_TABLE and table.values.kind != "O"
    chosen = table.counts >= (_WORTH_COMBINING if is_cheap_to_send else 2)
    rows = np.flatnonzero(chosen)
    if not rows.size:
        return table
    part, results = table.take(rows), Rows(pickles=True)
    groups = zip(part.keys.tolist(), part.groups(), strict=True)
    results.take(((key, combiner(key, values)) for key, values in groups), len(rows))
    drained, others = results.drain(), table.values[table.places_of(np.flatnonzero(~chosen))]
    counts = np.where(chosen, 1, table.counts)
    is_result = np.repeat(chosen, counts)
    places = np.where(is_result, np.cumsum(is_result), len(rows) + np.cumsum(~is_result)) - 1
    return Table(table.keys, joined([column_of(drained.values, drained.shared), others])[places], counts)
