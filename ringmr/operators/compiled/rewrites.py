"""What a finished tree shows of how its values are used, and the cheaper statements that this allows."""

import json
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from ringmr.operators.compiled.operations import CALLABLE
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
    Statement,
    Value,
    statements_in,
)


class Reads(NamedTuple):
    fields: list[str]
    whole: Literal["none", "some", "all"]  # Which records are needed whole.


def reads_of(block: Block, record: Value) -> Reads:
    used = dict.fromkeys(name for each in statements_in(block) for name in _read_by(each, record))
    fields = [name for name in used if name is not None]
    if None not in used:
        return Reads(fields, "none")
    return Reads(fields, "all" if any(None in _read_by(each, record) for each in block) else "some")


def _read_by(statement: Statement, record: Value) -> Iterator[str | None]:
    """The name of each field, and None for any other use of the value."""
    values: Sequence[Value] = ()
    match statement:
        case Assign(_, "[]" | ".get()" | "contains", (whole, Constant(str() as name), *rest), keywords) if (
            whole is record and not keywords
        ):
            yield name
            values = rest
        case Assign():
            values = statement.arguments
        case Loop(_, value) | Emit(value) | Count(_, value):
            values = [value]
    if any(_holds(each, record) for each in values):
        yield None


def _holds(value: Value, part: Value) -> bool:
    return any(_holds(each, part) for each in value.items) if isinstance(value, Display) else value is part


def _calls_of(block: Block, name: str) -> list[Assign]:
    """With one argument."""
    calls = (each for each in statements_in(block) if isinstance(each, Assign) and each.operation == name)
    return [each for each in calls if len(each.arguments) == 1 and not each.keywords]


def decode_only_fields(block: Block) -> None:
    for call in _calls_of(block, CALLABLE[json.loads]):
        fields, whole = reads_of(block, call.target)
        if whole == "none":
            call.operation, call.arguments = "fields of JSON", (*call.arguments, Constant(tuple(fields)))


def emit_without_collecting(block: Block) -> None:
    """Where a list is made only for its items to be emitted."""
    match block:
        case [
            *_,
            Collect(items, body),
            Assign(checked, "sequence", (given,)),
            Loop(item, source, [Emit(value)]),
        ]:
            if given is items and source is checked and value is item:
                block[-3:] = body
        case [*_, Collect(items, body), Loop(item, source, [Emit(value)])] if (
            source is items and value is item
        ):
            block[-2:] = body
    for statement in block:
        if isinstance(statement, Branch):
            emit_without_collecting(statement.then)
            emit_without_collecting(statement.otherwise)
        elif isinstance(statement, Loop):
            emit_without_collecting(statement.body)


def ignore_order_of_sets(block: Block) -> bool:
    """For pairs that are shuffled by hash, in which only the order of each key's values shows.

    A set's order is then unseen if each of its items is only the key of pairs. Says whether there is one.
    """
    collects = (each for each in statements_in(block) if isinstance(each, Collect))
    collected = {id(each) for collect in collects for each in statements_in(collect.body)}

    def is_blind(use: Statement) -> bool:
        if not isinstance(use, Loop):
            return isinstance(use, Assign) and use.operation in ("len", "bool")
        emits = (
            each for each in statements_in(use.body) if isinstance(each, Emit) and id(each) not in collected
        )
        return id(use) not in collected and all(_has_key(each.value, use.target) for each in emits)

    is_found = False
    for call in _calls_of(block, CALLABLE[set]):
        if all(is_blind(each) for each in statements_in(block) if list(_read_by(each, call.target))):
            call.operation, is_found = "set in any order", True
    return is_found


def _has_key(pair: Value, key: Value) -> bool:
    return isinstance(pair, Display) and pair.kind is tuple and len(pair.items) == 2 and pair.items[0] is key
