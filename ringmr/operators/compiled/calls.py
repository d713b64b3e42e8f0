"""What a call adds to a tree: an operation, or the body of one of the user's functions."""

import inspect
import operator
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timezone
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, ModuleType
from typing import Any

from ringmr import context
from ringmr.operators.compiled.builder import Builder, Lazy, Method, Outside, Then
from ringmr.operators.compiled.bytecode import Follower
from ringmr.operators.compiled.operations import CALLABLE, OPERATIONS, SEARCHING
from ringmr.operators.compiled.plain import is_error_class
from ringmr.operators.compiled.tree import Assign, Constant, Display, NotCompiled, statements_in

Keywords = Mapping[str, Any]

_UNSUPPORTED_FLAGS = (
    inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
)
# They treat an iterator as they would a list of its items.
_CONSUMING = {
    "all",
    "any",
    "Counter",
    "dict",
    "frozenset",
    "list",
    "max",
    "min",
    "set",
    "sorted",
    "sum",
    "tuple",
}
_ITERATORS = {
    "combinations",
    "enumerate",
    "pairwise",
    "range",
    "reversed",
    "zip",
}  # Their operations give the items.
_CLASSES = str, date, datetime, timezone  # Whose attributes code may use, as it does a module's.
_BOUND_TO = str, dict, re.Pattern  # As in `flat_map(WORD.findall)`.
_ERROR = object()  # An exception, which can only be raised.


class Translator(Builder):
    def __init__(self) -> None:
        super().__init__()
        self._follower = Follower(self, self._call_symbol, self._attribute)

    def call(self, function: Any, arguments: Sequence[Any], then: Then) -> None:
        name = getattr(function, "__name__", type(function).__name__)
        self._call_symbol(Outside(function, name), arguments, {}, then)

    def _call_symbol(self, callee: Any, arguments: Sequence[Any], keywords: Keywords, then: Then) -> None:
        if isinstance(callee, Method):
            return then(self._method(callee, arguments, keywords))
        if not isinstance(callee, Outside):
            raise NotCompiled("it calls a function that it has made or looked up")
        function, kind = callee.value, type(callee.value)
        is_known = kind in (type, BuiltinFunctionType, FunctionType, MethodDescriptorType)
        if is_known and function in CALLABLE and arguments:
            then(self._operation(CALLABLE[function], arguments, keywords))
        elif function is dict and not arguments:
            then(Display(dict, self.display(dict, list(keywords.values())).items, tuple(keywords)))
        elif function is context.count:
            names = _bound(function, arguments, keywords)
            self.count(names["name"], names["n"])
            then(Constant(None))
        elif kind is FunctionType:
            kept = [each if isinstance(each, Outside) else self.data(each) for each in arguments]
            self._follower.start(function, function.__code__, _bound(function, kept, keywords), then)
        elif kind is partial:
            given = [Outside(each, "partial") for each in function.args]
            named = {name: Outside(each, name) for name, each in function.keywords.items()}
            self._call_symbol(
                Outside(function.func, callee.name), [*given, *arguments], {**named, **keywords}, then
            )
        elif is_error_class(function):
            then(_ERROR)
        elif isinstance(function, BuiltinFunctionType) and type(function.__self__) in _BOUND_TO:
            target = self.data(Outside(function.__self__, callee.name))
            then(self._method(Method(target, function.__name__), arguments, keywords))
        elif keywords or not arguments:
            raise NotCompiled(f"it calls `{callee.name}`")
        elif kind is MethodDescriptorType and function.__objclass__ is str:
            checked = self.apply("str.__str__", arguments[0])
            then(self._method(Method(checked, function.__name__), arguments[1:], {}))
        elif kind is operator.itemgetter and len(arguments) == 1:
            keys = (Outside(key, "itemgetter") for key in function.__reduce__()[1])
            found = [self.apply("[]", arguments[0], key) for key in keys]
            then(found[0] if len(found) == 1 else self.display(tuple, found))
        elif function is map and len(arguments) == 2:
            mapped, source = arguments
            then(Lazy(lambda each: self.iterate(source, lambda x: self._call_symbol(mapped, [x], {}, each))))
        elif function is filter and len(arguments) == 2:
            then(Lazy(partial(self._filtered, *arguments)))
        else:
            raise NotCompiled(f"it calls `{callee.name}`")

    def _filtered(self, test: Any, source: Any, each: Then) -> None:
        def tested(item: Any) -> None:
            def decide(found: Any) -> None:
                self.branch(found, lambda is_kept: each(item) if is_kept else None)

            is_none = isinstance(test, Constant) and test.value is None
            decide(item) if is_none else self._call_symbol(test, [item], {}, decide)

        self.iterate(source, tested)

    def _operation(self, name: str, arguments: Sequence[Any], keywords: Keywords) -> Any:
        if name in _ITERATORS:
            return self.lazy(self.apply(name, *arguments, keywords=keywords))
        if name in _CONSUMING and len(arguments) == 1:
            before = len(self.block)
            arguments = [self.consumed(arguments[0])]
            added = (each for each in statements_in(self.block[before:]) if isinstance(each, Assign))
            if name in ("any", "all") and any(each.operation in SEARCHING for each in added):
                raise NotCompiled(f"`{name}` may stop before it has tried every regular expression")
        return self.apply(name, *arguments, keywords=keywords)

    def _method(self, method: Method, arguments: Sequence[Any], keywords: Keywords) -> Any:
        target, name = method.target, method.name
        if isinstance(target, Constant) and type(target.value) is re.Pattern:
            return self.apply(f"Pattern.{name}", target, *arguments, keywords=keywords)
        is_dict = isinstance(target, Display) and target.kind is dict
        if name == "get" and is_dict and len(arguments) in (1, 2) and not keywords:
            key, default, *_ = *map(self.data, arguments), Constant(None)
            if isinstance(target, Display) and isinstance(key, Constant) and type(key.value) is str:
                return self.apply("[]", target, key) if key.value in target.names else default
        if name == "join":
            arguments = list(map(self.consumed, arguments))
        return self.apply(f".{name}()", target, *arguments, keywords=keywords)

    def _attribute(self, owner: Any, name: str) -> Any:
        if not isinstance(owner, Outside):
            pass
        elif any(owner.value is each for each in _CLASSES):
            return Outside(getattr(owner.value, name), f"{owner.name}.{name}")
        elif type(owner.value) is ModuleType:
            is_ours = owner.value.__name__ == "ringmr" and name in ("params", "count")
            if name not in (names := vars(context if is_ours else owner.value)):
                raise NotCompiled(f"it uses `{owner.name}.{name}`")
            return Outside(names[name], f"{owner.name}.{name}")
        target = self.data(owner)
        return self.apply(f".{name}", target) if f".{name}" in OPERATIONS else Method(target, name)


def _bound(function: Any, arguments: Sequence[Any], keywords: Keywords) -> dict[str, Any]:
    """The names that its body begins with."""
    code = function.__code__
    if code.co_flags & _UNSUPPORTED_FLAGS:
        raise NotCompiled(f"`{function.__name__}` is async, or takes any number of arguments")
    positional = code.co_varnames[: code.co_argcount]
    every = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
    names = {
        name: Outside(value, name) for name, value in (defaults | (function.__kwdefaults__ or {})).items()
    }
    names |= dict(zip(positional, arguments, strict=False)) | dict(keywords)
    by_name = every[max(len(arguments), code.co_posonlyargcount) :]
    if len(arguments) > len(positional) or not keywords.keys() <= set(by_name) or names.keys() != set(every):
        raise NotCompiled(f"`{function.__name__}` is given other arguments than it takes")
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It is empty.
            names[name] = Outside(cell.cell_contents, name)
    return names
