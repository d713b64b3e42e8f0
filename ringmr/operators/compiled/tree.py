"""What functions are compiled to: statements that each act on all rows that reach them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any


class NotCompiled(Exception):
    """Its message says why, to follow the words "it is not compiled:"."""


class Unsuited(Exception):
    """These records break a condition, so they go through the interpreter."""


class UnsuitedRows(Unsuited):
    """Only some rows do, and the others can go on without them."""

    def __init__(self, is_unsuited: Any) -> None:
        self.is_unsuited = is_unsuited


@dataclass(frozen=True, eq=False, slots=True)
class Constant:
    value: Any


@dataclass(frozen=True, eq=False, slots=True)
class Variable:
    """It is assigned once, and known by its identity."""


@dataclass(frozen=True, eq=False, slots=True)
class Display:
    """A tuple, list or dict that the code spells out. It is built only if something needs it whole."""

    kind: type
    items: tuple[Any, ...]
    names: tuple[str, ...] = ()  # A dict's keys.


Value = Constant | Variable | Display
KEY, RECORD = Variable(), Variable()  # What a mapper is given. A Dataset's element is just RECORD.


@dataclass(slots=True)
class Assign:
    target: Variable
    operation: str
    arguments: tuple[Value, ...]
    keywords: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Branch:
    condition: Value
    then: "Block"
    otherwise: "Block"


@dataclass(frozen=True, slots=True)
class Loop:
    target: Variable
    sequence: Value
    body: "Block"


@dataclass(frozen=True, slots=True)
class Collect:
    """For each row, a list of what the body emits."""

    target: Variable
    body: "Block"


@dataclass(frozen=True, slots=True)
class Emit:
    value: Value


@dataclass(frozen=True, slots=True)
class Count:
    name: str
    value: Value


@dataclass(frozen=True, slots=True)
class Raise:
    """The rows that come here are left to the real functions."""


Statement = Assign | Branch | Loop | Collect | Emit | Count | Raise
Block = list[Statement]


def statements_in(block: Block) -> Iterator[Statement]:
    """At every depth."""
    for statement in block:
        yield statement
        if isinstance(statement, Branch):
            yield from statements_in(statement.then + statement.otherwise)
        elif isinstance(statement, Loop | Collect):
            yield from statements_in(statement.body)
