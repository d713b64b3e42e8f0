"""Python: a lambda, or source whose last `def` is the function. A map yields its rows or calls `emit`."""

import ast
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from ringmr_node.frontends.scripts.script import (
    CALL_SECONDS,
    Calls,
    Function,
    Run,
    Script,
    Stopped,
    Threw,
    elements,
    joined,
    printable,
    seconds_for,
)
from ringmr_node.frontends.scripts.texts import array
from ringmr_node.frontends.scripts.time_limit import Expired, TimeLimit

_FIELDS_MAX = 100_000  # Handed on at a time.


def _message(error: BaseException) -> str:
    return printable(f"{type(error).__name__}: {error}")


def _defined_by(source: str, names: dict[str, Any]) -> Callable[..., Any]:
    module = ast.parse(source.strip(), "<function>")
    match module.body:
        case [*_, ast.FunctionDef(name=name)]:
            exec(compile(module, "<function>", "exec"), names)
            found: Callable[..., Any] = names[name]
        case [*statements, ast.Expr(value)]:
            exec(compile(ast.Module(statements, []), "<function>", "exec"), names)
            found = eval(compile(ast.Expression(value), "<function>", "eval"), names)
        case _:
            raise TypeError("the source must end in a `def` or a lambda")
    return found


class Interpreter(Script):
    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self._fields: list[bytes] = []
        self._limit = TimeLimit(CALL_SECONDS)
        self._key, self._text = self.codec.python_key, self.codec.python_value
        scope = self.codec.for_python(function.scope)
        self._scope = list(scope)
        self._names = names = {"emit": self._emit, "log": self.log, **scope}
        try:
            with self._limit:
                self._call = _defined_by(function.source, names)
            parameters = inspect.signature(self._call).parameters.values()
        except (Exception, SystemExit, Expired) as error:
            raise Threw(_message(error), 0) from None
        if inspect.iscoroutinefunction(self._call) or inspect.isasyncgenfunction(self._call):
            raise Threw("async functions are not supported", 0)
        # As in JavaScript, a function need not take every argument.
        takes_all = any(each.kind is each.VAR_POSITIONAL for each in parameters)
        self._arity = None if takes_all else len(parameters)

    def _emit(self, key: Any, value: Any = None) -> None:
        self._fields += b"%d" % self._limit.position, self._key(key), self._text(value)

    def scope_texts(self) -> dict[str, str]:
        return {name: repr(self._names.get(name)) for name in self._scope}

    def _apply(self, item: Any, emits: bool) -> None:
        if emits:
            for row in self._call(item) or ():
                if not isinstance(row, tuple | list) or len(row) != 2:  # Text of two letters would unpack.
                    raise TypeError(f"a map yields (key, value) pairs, not {row!r:.80}")
                self._emit(*row)
        else:
            result = self._call(*item[: self._arity])
            self._fields.append(self._text(list(result) if isinstance(result, Iterator) else result))

    def run(self, items: list[bytes], emits: bool) -> Run:
        return self._run(self.codec.for_python(array(items)), emits, seconds_for(items))

    def concatenated(self, calls: Calls) -> list[bytes]:
        return elements(joined(self._run(calls.for_python(), False, seconds_for(calls.texts))))

    def _run(self, values: list[Any], emits: bool, seconds: float) -> Run:
        self._limit = limit = TimeLimit(seconds)
        while limit.position < len(values):
            self._fields = fields = list[bytes]()
            errors = {}
            try:
                with limit:
                    while limit.position < len(values) and (before := len(fields)) < _FIELDS_MAX:
                        try:
                            self._apply(values[limit.position], emits)
                        except MemoryError:
                            raise Stopped("it ran out of memory", limit.position) from None
                        except (Exception, SystemExit) as error:
                            del fields[before:]
                            errors[limit.position] = _message(error)
                        limit.position += 1
            except Expired as error:
                raise Stopped(str(error), limit.position) from None
            yield fields, errors
