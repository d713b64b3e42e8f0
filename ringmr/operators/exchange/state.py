"""Whether the user's code has anywhere to keep an object from one call to the next. True if unsure."""

import dis
import operator
import re
import sys
from collections.abc import Iterator
from enum import EnumType
from functools import partial
from itertools import pairwise
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from ringmr.closures import cell_contents, nested_code
from ringmr.data.encoding.values import is_constant
from ringmr.origins import is_users_namespace

_UNCHANGING = (operator.itemgetter, operator.attrgetter, re.Pattern, range, slice)
_MAY_GIVE_A_DEFINITION = {"LOAD_GLOBAL", "LOAD_DEREF", "CALL"}  # The last as in `type(self).buffer = `.
_REACH_ANYWHERE = {"globals", "vars", "setattr", "eval", "exec", "__class__", "__dict__"}
_UNSEEN: Any = []  # Stands for a place that the code makes for itself.


def has_state(code: Any) -> bool:
    """For a function or a class. Installed packages are not looked into."""
    pending, seen = [code], set()
    while pending:
        if id(value := pending.pop()) in seen or is_constant(value):
            continue
        seen.add(id(value))
        if (parts := _parts(value)) is None:
            return True
        pending += parts
    return False


def _parts(value: Any) -> list[Any] | None:
    """None if the value itself can change."""
    match value:
        case tuple() | frozenset():
            return list(value)
        case FunctionType():
            return list(_of_function(value))
        case EnumType():
            return []
        case type():
            return list(_of_class(value))
        case ModuleType():
            return None if is_users_namespace(vars(value)) else []
        case MethodType():
            return [value.__func__, value.__self__]
        case BuiltinFunctionType():
            return [value.__self__]
        case partial():
            return [value.func, *value.args, *value.keywords.values()]
    kind = type(value)
    is_numpy_function = kind.__module__ == "numpy" and callable(value) and not hasattr(value, "pyfunc")
    is_unbound_method = hasattr(value, "__objclass__")
    if is_numpy_function or is_unbound_method or kind in _UNCHANGING or kind.__module__ == "dataclasses":
        return []
    return None


def _of_function(function: FunctionType) -> Iterator[Any]:
    closure = [value for cell in function.__closure__ or () for value in cell_contents(cell)]
    names = function.__globals__
    if not is_users_namespace(names):  # It may be a decorator's wrapper.
        yield from filter(callable, closure)
        return
    yield from (*closure, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    yield from vars(function).values()
    for code in nested_code(function.__code__):
        if not _REACH_ANYWHERE.isdisjoint(code.co_names) and code.co_filename != "<string>":
            yield _UNSEEN
        for step, following in pairwise(dis.get_instructions(code)):
            sets_variable = step.opname == "STORE_GLOBAL" or (
                step.opname == "STORE_DEREF" and step.argval in function.__code__.co_freevars
            )
            is_definition = step.opname in _MAY_GIVE_A_DEFINITION or step.argval == "cls"
            if sets_variable or (is_definition and following.opname == "STORE_ATTR"):
                yield _UNSEEN
            elif step.opname == "IMPORT_NAME":
                yield sys.modules.get(step.argval, _UNSEEN)
            elif step.opname == "LOAD_GLOBAL":
                yield names.get(step.argval)


def _of_class(kind: type) -> Iterator[Any]:
    for base in kind.__mro__:
        module = sys.modules.get(base.__module__)
        if module and not is_users_namespace(vars(module)):
            continue
        for name, member in vars(base).items():
            member = getattr(member, "fget", None) or getattr(member, "__func__", member)
            is_pythons = name.endswith("_") or name in ("_field_defaults", "_abc_impl")
            if isinstance(member, FunctionType) or not (is_pythons or hasattr(member, "__set__")):
                yield member
