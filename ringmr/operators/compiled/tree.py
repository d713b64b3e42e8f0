"""What functions are compiled to: statements that each act on all rows that reach them."""

from dataclasses import dataclass
from typing import Any


class NotCompiled(Exception):
    """Its message says why, to follow the words "it is not compiled:"."""


class Unsuited(Exception):
    """These records break a condition, so they go through the interpreter."""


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
PATH, RECORD = Variable(), Variable()


@dataclass(frozen=True, slots=True)
class Assign:
    target: Variable
    operation: str
    arguments: tuple[Value, ...]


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
class Emit:
    value: Value


Block = list[Assign | Branch | Loop | Emit]
