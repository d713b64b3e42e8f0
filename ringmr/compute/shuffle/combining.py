"""Applying a job's combiner or built-in aggregator to a table in which each key is once."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ringmr.compute.reducing.aggregators import Aggregator
from ringmr.compute.shuffle.table import Table, Values, column_of
from ringmr.encoding.values import snapshot

_WORTH_COMBINING = 8  # In a large table, fewer values than this are cheaper to send than to combine.
_LARGE_TABLE = 10_000


def vectorized(kernel: str | None, table: Table) -> Values | None:
    """Each key's result by a numpy kernel, where that is sure to be what Python would compute."""
    values = table.values
    if kernel is None or values.dtype == object:
        return None
    if values.dtype.kind == "i":
        exact = kernel != "add" or max(int(values.max()), -int(values.min())) * len(values) < 1 << 63
    else:  # Python's min and max go by order when they meet NaN or both zeros.
        exact = kernel == "add" or bool((np.abs(values) > 0).all())
    if not exact:
        return None
    with np.errstate(all="ignore"):
        results: Values = getattr(np, kernel).reduceat(values, table.bounds[:-1])
    return results + 0 if kernel == "add" else results  # Python's sum of -0.0 is 0.0.


def folded(aggregator: Aggregator, table: Table) -> Table:
    """Each key with its partial state."""
    if aggregator.fold is len:
        return Table(table.keys, np.diff(table.bounds))
    states = vectorized(aggregator.kernel if aggregator.keeps_kind else None, table)
    return Table(
        table.keys, column_of(list(map(aggregator.fold, table.groups()))) if states is None else states
    )


def folded_by_key(fold: Callable[[Any, Sequence[Any]], Any], table: Table) -> Table:
    """The same, where the key chooses the aggregator."""
    return Table(table.keys, column_of(list(map(fold, table.keys.tolist(), table.groups()))))


def combined(combiner: Callable[[Any, Sequence[Any]], Any], table: Table) -> Table:
    """A combiner may be skipped, so it is applied only where that pays."""
    if table.counts is None:
        return table
    chosen = table.counts >= (_WORTH_COMBINING if len(table) > _LARGE_TABLE else 2)
    rows = np.flatnonzero(chosen)
    if not rows.size:
        return table
    part = table.take(rows)
    groups = zip(part.keys.tolist(), part.groups(), strict=True)
    results = column_of([snapshot(combiner(key, values)) for key, values in groups])
    counts = np.where(chosen, 1, table.counts)
    is_result = np.repeat(chosen, counts)
    values = np.empty(len(is_result), results.dtype if results.dtype == table.values.dtype else object)
    values[is_result] = results
    values[~is_result] = table.values[~np.repeat(chosen, table.counts)]
    return Table(table.keys, values, counts)
