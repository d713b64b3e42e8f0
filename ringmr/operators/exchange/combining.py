"""Applying a job's combiner or built-in aggregator to each key's values."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from typing import Any, cast

import numpy as np

from ringmr.data.columns.building import column_of
from ringmr.data.columns.column import Array, Column, Indexes
from ringmr.data.columns.nested import Tuples, joined
from ringmr.data.encoding.collectors import Collector
from ringmr.operators.exchange.table import Grouped, PairTable
from ringmr.operators.reducing.aggregators import Aggregator, subtotal_and_count
from ringmr.operators.reducing.float_sums import Floats, layers_of, rounded
from ringmr.operators.reducing.reduction import Kernel
from ringmr.operators.reducing.sums import subtotal

_WORTH_COMBINING = 8  # In a large table, fewer values than this are cheaper to send than to combine.
_LARGE_TABLE = 10_000


def vectorized(kernel: Kernel | None, grouped: Grouped) -> Column | None:
    """Each key's result by a numpy kernel, where that is sure to be what the aggregator computes.

    "add" is the built-in sum, which goes field by field. "plus" is Python's operator, which does not.
    Several kernels are for tuples of so many fields.
    """
    return _applied(kernel, grouped.values, grouped) if kernel else None


def _applied(kernel: Kernel, column: Column, grouped: Grouped) -> Column | None:
    if isinstance(column, Tuples):
        kernels = (kernel,) * len(column.parts) if kernel == "add" else kernel
        if isinstance(kernels, str) or len(kernels) != len(column.parts):
            return None
        each = partial(_applied, grouped=grouped)
        fields = list(takewhile(bool, map(each, kernels, column.parts)))
        return Tuples(cast(list[Column], fields)) if len(fields) == len(kernels) else None
    if not (isinstance(kernel, str) and isinstance(column, Array)) or column.kind == "O":
        return None
    values, owners, count = column.array, grouped.owners, grouped.keys.count
    if kernel == "add" and column.kind == "f":
        layers = _float_layers(values, owners, count)
        return Array(rounded(layers)) if layers else None
    adds = kernel in ("add", "plus")
    if column.is_repeated and abs(int(values[0])) * len(values) < 1 << 63:
        return Array(grouped.counts * values[0]) if adds else Array.repeated(values[0], count)
    if column.kind == "i":
        exact = not adds or max(int(values.max()), -int(values.min())) * len(values) < 1 << 63
    else:  # Python's min and max go by order when they meet NaN or both zeros.
        exact = adds or not (np.signbit(values[values == 0]).any() or np.isnan(values).any())
    if not exact:
        return None
    results = np.full(count, -0.0 if kernel == "plus" else 0, values.dtype)  # Only a sum begins with 0.
    if not adds:
        results[owners] = values
    with np.errstate(all="ignore"):
        getattr(np, "add" if adds else kernel).at(results, owners, values)
    return Array(results)


def _float_layers(values: Floats, owners: Indexes, count: int) -> list[Floats] | None:
    return layers_of(values, lambda each: np.bincount(owners, each, count), lambda sums: sums.take(owners))


def _subtotals(grouped: Grouped, with_count: bool) -> PairTable | None:
    """A key whose sum no one float holds gets several values, which add up to it exactly."""
    column, owners, count = grouped.values, grouped.owners, grouped.keys.count
    fields: list[list[Any]] = []  # The layers of each.
    for field in column.parts if isinstance(column, Tuples) else [column]:
        if isinstance(field, Array) and field.kind == "f":
            fields.append(_float_layers(field.array, owners, count) or [])
        else:
            whole = _applied("add", field, grouped)
            fields.append([whole.array] if isinstance(whole, Array) else [])
    if not all(fields):
        return None
    if with_count:
        fields.append([grouped.counts])
    sums, counts = _stacked(fields)
    values = Tuples(sums[: len(column.parts)]) if isinstance(column, Tuples) else sums[0]
    return PairTable(grouped.keys, Tuples([values, sums[-1]]) if with_count else values, counts)


def _stacked(fields: list[list[Any]]) -> tuple[list[Column], Indexes | None]:
    """Key by key, the first layers and any others that are not all zero. And how many each key has."""
    if (depth := max(map(len, fields))) == 1:
        return [Array(layers[0]) for layers in fields], None
    padded = [np.column_stack(each + [np.zeros_like(each[0])] * (depth - len(each))) for each in fields]
    is_kept = np.logical_or.reduce([each != 0 for each in padded])
    is_kept[:, 0] = True
    places = np.flatnonzero(is_kept)
    return [Array(each.take(places)) for each in padded], np.bincount(places // depth)


def folded(aggregator: Aggregator, grouped: Grouped) -> PairTable:
    """Each key with its partial states."""
    states: Column | None = None
    if aggregator.fold is len:
        states = Array(grouped.counts)
    elif aggregator.fold in (subtotal, subtotal_and_count):
        if table := _subtotals(grouped, with_count=aggregator.fold is subtotal_and_count):
            return table
    elif aggregator.keeps_kind:
        states = vectorized(aggregator.kernel, grouped)
    return PairTable(grouped.keys, states or column_of(list(aggregator.states(grouped.table().groups()))))


def folded_by_key(fold: Callable[[Any, Sequence[Any]], Any], table: PairTable) -> PairTable:
    """The same, where the key chooses the aggregator."""
    return PairTable(table.keys, column_of(list(map(fold, table.keys.tolist(), table.groups()))))


def combined(combiner: Callable[[Any, Sequence[Any]], Any], table: PairTable) -> PairTable:
    """A combiner may be skipped, so it is applied only where that pays."""
    if table.counts is None:
        return table
    is_cheap_to_send = len(table) > _LARGE_TABLE and table.values.kind != "O"
    chosen = table.counts >= (_WORTH_COMBINING if is_cheap_to_send else 2)
    rows = np.flatnonzero(chosen)
    if not rows.size:
        return table
    part, results = table.take(rows), Collector(pickles=True)
    groups = zip(part.keys.tolist(), part.groups(), strict=True)
    results.take(((key, combiner(key, values)) for key, values in groups), len(rows))
    drained, others = results.drain(), table.values[table.places_of(np.flatnonzero(~chosen))]
    counts = np.where(chosen, 1, table.counts)
    is_result = np.repeat(chosen, counts)
    places = np.where(is_result, np.cumsum(is_result), len(rows) + np.cumsum(~is_result)) - 1
    return PairTable(table.keys, joined([column_of(drained.values, drained.shared), others])[places], counts)
