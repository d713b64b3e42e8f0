"""Values count as they were when yielded, so whatever the job could still change is copied.

It cannot change a value that only we refer to, if the same holds for the value's parts.
"""

import marshal
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from copy import deepcopy
from dataclasses import is_dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from functools import partial
from sys import getrefcount
from typing import Any
from uuid import UUID
from weakref import getweakrefcount

from ringmr.errors import BadInput

ATOMS: frozenset[type] = frozenset(
    {str, int, float, bool, bytes, type(None), complex, Decimal, date, datetime, time, timedelta}
)
_all_atoms = ATOMS.issuperset
_DEPTH_MAX = 6  # Past this, deepcopy takes over, which copes with cycles.
_HOOKS = {
    f"__{name}__" for name in ("deepcopy", "reduce", "reduce_ex", "getstate", "setstate", "getattr", "del")
}


def _count_of_a_local() -> int:
    local: list[None] = []
    return getrefcount(local)


# What `getrefcount(variable)` gives if only that local variable holds the value. It varies with the Python.
UNSHARED = _count_of_a_local()
HELD_ONCE = UNSHARED + 1  # If one container holds it too.


def _form_of(kind: type) -> str:
    """How the values of a class that is not built in can be copied without deepcopy, if they can."""
    numpy = sys.modules.get("numpy")
    if kind is getattr(numpy, "ndarray", None):
        return "array"
    if kind.__module__ == "numpy" and issubclass(kind, getattr(numpy, "number", ())):
        return "constant"
    if kind in (timezone, UUID) or issubclass(kind, Enum):
        return "constant"
    own = {name for base in kind.__mro__[:-1] for name in vars(base)}
    if is_dataclass(kind) and getattr(kind.__getstate__, "__module__", "") == "dataclasses":
        own -= {"__getstate__", "__setstate__"}  # They only get past `frozen`.
    if not own.isdisjoint(_HOOKS):
        return ""
    if issubclass(kind, tuple):
        return "named tuple" if hasattr(kind, "_fields") and not kind.__dictoffset__ else ""
    if kind.__new__ is not object.__new__:  # It may have state that Python does not see.
        return ""
    return "dataclass" if is_dataclass(kind) else "instance" if "__dict__" in own else ""


class _Forms(dict[type, str]):
    def __missing__(self, kind: type) -> str:
        self[kind] = form = _form_of(kind)
        return form


FORMS = _Forms()  # Of each class that a value or a part of one has had, in the order in which they came.
form_of: Callable[[type], str] = FORMS.__getitem__


def owns_its_parts(value: Any, depth: int = 0) -> bool:
    """Whether all in it that can change is reached only through it, and only one way. False if unsure."""
    kind = type(value)
    if kind is tuple or kind is list:
        parts = value
    elif kind is dict or kind is defaultdict:
        if not _has_constant_keys(value):
            return False
        parts = value.values()
    elif getweakrefcount(value):
        return False
    elif kind is set:
        parts = value
    elif kind is Counter:
        return _is_flat(value) and not value.__dict__
    elif (form := form_of(kind)) == "array":  # A view holds a reference to the array that it shows.
        return value.base is None and value.flags.writeable and not value.dtype.hasobject
    elif form == "named tuple":
        parts = value
    elif form in ("dataclass", "instance") and not hasattr(kind, "__slots__"):
        attributes = value.__dict__
        if getrefcount(attributes) != HELD_ONCE:
            return False
        parts = attributes.values()
    else:
        return False
    for part in parts:
        if type(part) in ATOMS:
            continue
        is_own = getrefcount(part) == HELD_ONCE and depth < _DEPTH_MAX and owns_its_parts(part, depth + 1)
        if not (is_own or is_constant(part)):
            return False
    return True


def _has_constant_keys(mapping: dict[Any, Any]) -> bool:
    return _all_atoms(map(type, mapping)) or all(map(is_constant, mapping))


def _is_flat(mapping: dict[Any, Any]) -> bool:
    for key, each in mapping.items():
        if type(each) not in ATOMS or not (type(key) in ATOMS or is_constant(key)):
            return False
    return True


def is_constant(value: Any) -> bool:
    kind: Any = type(value)
    if kind in ATOMS:
        return True
    if kind is tuple or kind is frozenset or (form := form_of(kind)) == "named tuple":
        return _all_atoms(map(type, value)) or all(map(is_constant, value))
    return form == "constant"


def deep_copy(value: Any) -> Any:
    """What `deepcopy` gives, and sooner if no two of its parts are one object."""
    return snapshot(value) if owns_its_parts(value) else deepcopy(value)


def copier(value: Any) -> Callable[[], Any]:
    """What gives deep copies of a value that does not change."""
    if is_constant(value):
        return lambda: value
    if _is_marshalled(value):
        return partial(marshal.loads, marshal.dumps(value))
    return partial(deep_copy, value)


def _is_marshalled(value: Any, depth: int = 0) -> bool:
    """Whether marshal gives it back as it is. A NaN would no longer be the same one."""
    if (kind := type(value)) in (dict, list, set, tuple) and depth < _DEPTH_MAX:
        return all(_is_marshalled(each, depth + 1) for each in (value.items() if kind is dict else value))
    return kind in (str, int, float, bool, bytes, type(None)) and value == value


def snapshot(value: Any, depth: int = 0, in_record: bool = False) -> Any:
    kind: Any = type(value)
    if kind is tuple:
        if _all_atoms(map(type, value)):
            return value
        if not in_record and (fields := _with_arrays_copied(value)):
            return fields
    elif kind is dict or kind is defaultdict:
        if _is_flat(value):
            return value.copy()
    elif kind is list or kind is set or kind is frozenset:
        if _all_atoms(map(type, value)):
            return value.copy()
    elif kind in ATOMS:
        return value
    elif kind is Counter:
        if _is_flat(value) and not vars(value):
            dict.update(copy := dict.__new__(kind), value)  # Its own `copy` is written in Python.
            return copy
    elif form_of(kind) == "array" and not (in_record or value.dtype.hasobject):
        return value.copy("K")
    try:
        return _copy_tree(value, depth, in_record)
    except _NoTree:
        if depth:
            raise
        return _deepcopy(value)


def _with_arrays_copied(fields: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """None unless they are atoms and arrays, as in `(vector, 1)`."""
    copies = []
    for field in fields:
        if type(field) in ATOMS:
            copies.append(field)
        elif form_of(type(field)) == "array" and not field.dtype.hasobject:
            copies.append(field.copy("K"))
        else:
            return None
    return tuple(copies)


class _NoTree(Exception):
    """The value is too deep, or has an object that its record may refer to twice."""


def _copy_tree(value: Any, depth: int, in_record: bool) -> Any:
    kind: Any = type(value)
    if depth == _DEPTH_MAX:
        raise _NoTree
    if kind is dict and _has_constant_keys(value):
        return {k: v if type(v) in ATOMS else snapshot(v, depth + 1, in_record) for k, v in value.items()}
    if kind is list or kind is tuple:
        return kind([v if type(v) in ATOMS else snapshot(v, depth + 1, in_record) for v in value])
    if kind is set or kind is frozenset:
        if all(map(is_constant, value)):
            return value.copy()
    elif (form := form_of(kind)) == "constant":
        return value
    elif form == "named tuple":
        return tuple.__new__(kind, snapshot(tuple(value), depth + 1, True))
    elif form == "dataclass" or (form == "instance" and not in_record):
        state: Any = object.__getstate__(value)
        attributes, slots = state if type(state) is tuple else (state or {}, {})
        if form == "dataclass" or (not slots and _all_atoms(map(type, attributes.values()))):
            copy = object.__new__(kind)
            if attributes:
                copy.__dict__.update(snapshot(attributes, depth + 1, True))
            for name, each in slots.items():
                object.__setattr__(copy, name, snapshot(each, depth + 1, True))
            return copy
    if in_record:
        raise _NoTree
    return _deepcopy(value)


def _deepcopy(value: Any) -> Any:
    try:
        return deepcopy(value)
    except TypeError as error:
        raise BadInput(f"the value {value!r:.100} cannot be stored: {error}") from None
