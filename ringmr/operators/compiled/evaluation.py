"""Running a tree on a batch of records."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from sys import getsizeof
from typing import NamedTuple

import numpy as np

from ringmr.data.columns.column import Indexes
from ringmr.operators.compiled.operations import applied
from ringmr.operators.compiled.tree import (
    Assign,
    Block,
    Branch,
    Collect,
    Constant,
    Count,
    Display,
    Emit,
    Loop,
    Raise,
    Unsuited,
    UnsuitedRows,
    Value,
    Variable,
)
from ringmr.operators.compiled.vectors import (
    Lists,
    Records,
    Stored,
    Strings,
    Vector,
    concatenated,
    listed,
    taken,
)

# The interpreter holds one round of a loop at a time, so a batch that needs more than this is left to it.
_ROUNDS_MAX = 1 << 18
_REPEATED_BYTES_MAX = 16 << 20
_REPEATS_FEW = 16  # Records are as small as their chunk, and weighing them costs more than most steps do.


class Emitted(NamedTuple):
    rows: Indexes  # The row that each value comes from. They never decrease.
    values: Vector


@dataclass(slots=True)
class Effects:
    """What a tree does besides emitting, by the batch's rows."""

    unsuited: list[Indexes] = field(default_factory=list)  # Whatever else these rows did is void.
    counted: list[tuple[str, Emitted]] = field(default_factory=list)


class Scope:
    """The variables of some rows. Those of an outer scope are fetched when they are first used."""

    def __init__(self, size: int, variables: dict[Variable, Vector], effects: Effects) -> None:
        self.size = size
        self.variables = variables
        self.effects = effects

    def __getitem__(self, value: Value) -> Vector:
        if isinstance(value, Display):
            return replace(value, items=tuple(self[each] for each in value.items))
        if isinstance(value, Constant):
            return value
        if value not in self.variables:
            self.variables[value] = self._outer(value)
        return self.variables[value]

    def _outer(self, variable: Variable) -> Vector:
        raise AssertionError("a variable is used before it is assigned")

    @cached_property
    def every_row(self) -> Indexes:
        return np.arange(self.size)

    @cached_property
    def origins(self) -> Indexes:
        """For each row, the batch's row that it comes from."""
        return self.every_row


class _Inner(Scope):
    def __init__(self, outer: Scope, rows: Indexes) -> None:
        super().__init__(len(rows), {}, outer.effects)
        self._scope = outer
        self._rows = rows

    def _outer(self, variable: Variable) -> Vector:
        vector = self._scope[variable]
        is_bounded = isinstance(vector, Records) and np.bincount(self._rows).max() <= _REPEATS_FEW
        if (
            self.size > self._scope.size
            and not is_bounded
            and _bytes_in(vector, self._rows) > _REPEATED_BYTES_MAX
        ):
            raise Unsuited
        return taken(vector, self._rows)

    @cached_property
    def origins(self) -> Indexes:
        return self._scope.origins.take(self._rows)

    def in_outer_rows(self, emitted: Emitted) -> Emitted:
        rows = self._rows if emitted.rows is self.every_row else self._rows.take(emitted.rows)
        return Emitted(rows, emitted.values)


def _bytes_in(vector: Vector, rows: Indexes) -> int:
    match vector:
        case list():
            return int(np.fromiter(map(getsizeof, vector), np.intp, len(vector)).take(rows).sum())
        case Strings():
            return int(vector.sizes.take(rows).sum())
        case Lists():
            return 8 * int(vector.counts.take(rows).sum())
        case Records():
            return sum(_bytes_in(vector.field(name), rows) for name in vector.fields)
        case Display():
            return sum(_bytes_in(each, rows) for each in vector.items)
        case Stored():
            return vector.column.sample_bytes() * len(rows)
    return 0


def merged(parts: list[Emitted]) -> Emitted:
    """In the order in which the interpreter would give them."""
    if len(parts) < 2:
        return parts[0] if parts else Emitted(np.empty(0, np.intp), [])
    rows = np.concatenate([part.rows for part in parts])
    values = concatenated([part.values for part in parts], [len(part.rows) for part in parts])
    order = np.argsort(rows, kind="stable")
    return Emitted(rows.take(order), taken(values, order))


def evaluate(block: Block, scope: Scope) -> Emitted:
    return merged(_run(block, scope))


def _run(block: Block, scope: Scope) -> list[Emitted]:
    parts: list[Emitted] = []
    for at, statement in enumerate(block):
        match statement:
            case Assign(target, operation, arguments, keywords):
                try:
                    vectors = [scope[each] for each in arguments]
                    scope.variables[target] = applied(operation, vectors, scope.size, keywords)
                except UnsuitedRows as some:
                    scope.effects.unsuited.append(scope.origins[some.is_unsuited])
                    return parts + _run_some(block[at:], scope, ~some.is_unsuited)
            case Emit(value):
                parts.append(Emitted(scope.every_row, scope[value]))
            case Branch():
                parts += _branched(statement, scope)
            case Loop():
                parts += _looped(statement, scope)
            case Collect(target, body):
                rows, items = evaluate(body, scope)
                scope.variables[target] = Lists.of(items, np.bincount(rows, minlength=scope.size))
            case Count(name, value):
                scope.effects.counted.append((name, Emitted(scope.origins, scope[value])))
            case Raise():
                scope.effects.unsuited.append(scope.origins)
                break
    return parts


def _run_some(block: Block, scope: Scope, is_chosen: Vector) -> list[Emitted]:
    if not block or not len(rows := np.flatnonzero(is_chosen)):
        return []
    if len(rows) == scope.size:
        return _run(block, scope)
    inner = _Inner(scope, rows)
    return list(map(inner.in_outer_rows, _run(block, inner)))


def _branched(branch: Branch, scope: Scope) -> list[Emitted]:
    condition = scope[branch.condition]
    if isinstance(condition, Constant):
        return _run(branch.then if condition.value else branch.otherwise, scope)
    is_true = np.frombuffer(bytes(condition), bool) if isinstance(condition, list) else condition
    return _run_some(branch.then, scope, is_true) + _run_some(branch.otherwise, scope, ~is_true)


def _looped(loop: Loop, scope: Scope) -> list[Emitted]:
    if isinstance(sequences := scope[loop.sequence], Lists):
        counts = sequences.counts
    else:
        sequences = listed(sequences, scope.size)
        counts = np.fromiter(map(len, sequences), np.intp, scope.size)
    if counts.max() > _ROUNDS_MAX or (rounds := counts.sum()) > _ROUNDS_MAX:
        raise Unsuited
    if not rounds:
        return []
    inner = _Inner(scope, np.repeat(scope.every_row, counts))
    is_flat = isinstance(sequences, Lists)
    inner.variables[loop.target] = sequences.flat() if is_flat else list(chain.from_iterable(sequences))
    found = evaluate(loop.body, inner)
    return [inner.in_outer_rows(found)] if len(found.rows) else []
