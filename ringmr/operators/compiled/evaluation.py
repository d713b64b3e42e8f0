"""Running a tree on a batch of records."""

from dataclasses import dataclass, replace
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
    Constant,
    Display,
    Emit,
    Loop,
    Unsuited,
    Value,
    Variable,
)
from ringmr.operators.compiled.vectors import Parts, Records, Strings, Vector, concatenated, listed, taken

# The interpreter holds one round of a loop at a time, so a batch that needs more than this is left to it.
_ROUNDS_MAX = 1 << 18
_REPEATED_BYTES_MAX = 16 << 20


class Emitted(NamedTuple):
    rows: Indexes  # The row that each value comes from. They never decrease.
    values: Vector


@dataclass(slots=True)
class Cost:
    """How many objects were handled one at a time. The interpreter does that a little faster."""

    objects: int = 0


class Scope:
    """The variables of some rows. Those of an outer scope are fetched when they are first used."""

    def __init__(self, size: int, variables: dict[Variable, Vector], cost: Cost) -> None:
        self.cost = cost
        self.size = size
        self.variables = variables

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


class _Inner(Scope):
    def __init__(self, outer: Scope, rows: Indexes) -> None:
        super().__init__(len(rows), {}, outer.cost)
        self._scope = outer
        self._rows = rows

    def _outer(self, variable: Variable) -> Vector:
        vector = self._scope[variable]
        if self.size > self._scope.size and _bytes_in(vector, self._rows) > _REPEATED_BYTES_MAX:
            raise Unsuited
        self.cost.objects += self.size if isinstance(vector, list) else 0
        return taken(vector, self._rows)


def objects_in(vector: Vector, size: int) -> int:
    """About the cost of using it as objects."""
    match vector:
        case Constant() | Records():
            return 0
        case Parts():
            return 2 * size + int(vector.counts.sum())
        case Display():
            return sum(objects_in(each, size) for each in vector.items)
    return size


def _bytes_in(vector: Vector, rows: Indexes) -> int:
    match vector:
        case list():
            return int(np.fromiter(map(getsizeof, vector), np.intp, len(vector)).take(rows).sum())
        case Strings():
            return int(vector.sizes.take(rows).sum())
        case Parts():
            return _bytes_in(vector.whole, rows)
        case Records():
            return sum(_bytes_in(vector.field(name), rows) for name in vector.fields)
    return 0


def evaluate(block: Block, scope: Scope) -> Emitted:
    """In the order in which the interpreter would give them."""
    if not (parts := _run(block, scope)):
        return Emitted(np.empty(0, np.intp), [])
    if len(parts) == 1:
        return parts[0]
    rows = np.concatenate([part.rows for part in parts])
    values = concatenated([part.values for part in parts], [len(part.rows) for part in parts])
    order = np.argsort(rows, kind="stable")
    return Emitted(rows.take(order), taken(values, order))


def _run(block: Block, scope: Scope) -> list[Emitted]:
    parts: list[Emitted] = []
    for statement in block:
        match statement:
            case Assign(target, operation, arguments):
                vectors = [scope[each] for each in arguments]
                scope.variables[target] = result = applied(operation, vectors, scope.size)
                if isinstance(result, list):
                    scope.cost.objects += sum(objects_in(each, scope.size) for each in vectors)
            case Emit(value):
                parts.append(Emitted(np.arange(scope.size), scope[value]))
            case Branch():
                parts += _branched(statement, scope)
            case Loop():
                parts += _looped(statement, scope)
    return parts


def _branched(branch: Branch, scope: Scope) -> list[Emitted]:
    condition = scope[branch.condition]
    if isinstance(condition, Constant):
        return _run(branch.then if condition.value else branch.otherwise, scope)
    is_true = np.frombuffer(bytes(condition), bool) if isinstance(condition, list) else condition
    parts: list[Emitted] = []
    for block, is_chosen in (branch.then, is_true), (branch.otherwise, ~is_true):
        if not block or not len(rows := np.flatnonzero(is_chosen)):
            continue
        if len(rows) == scope.size:
            return _run(block, scope)
        parts += (Emitted(rows.take(part.rows), part.values) for part in _run(block, _Inner(scope, rows)))
    return parts


def _looped(loop: Loop, scope: Scope) -> list[Emitted]:
    if isinstance(sequences := scope[loop.sequence], Parts):
        counts = sequences.counts
    else:
        sequences = listed(sequences, scope.size)
        counts = np.fromiter(map(len, sequences), np.intp, scope.size)
    if (rounds := counts.sum()) > _ROUNDS_MAX:
        raise Unsuited
    if not rounds:
        return []
    inner = _Inner(scope, rows := np.repeat(np.arange(scope.size), counts))
    is_split = isinstance(sequences, Parts)
    scope.cost.objects += 0 if is_split else inner.size
    inner.variables[loop.target] = sequences.flat() if is_split else list(chain.from_iterable(sequences))
    found = evaluate(loop.body, inner)
    return [Emitted(rows.take(found.rows), found.values)] if len(found.rows) else []
