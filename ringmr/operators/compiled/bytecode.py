"""From functions to a tree, by running their bytecode on symbols in place of values.

Each side of a branch is followed to its end, so nothing is merged. Whatever comes next is therefore a
callback, which is given a value and adds its statements to the current block.
"""

import dis
import inspect
import operator
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from functools import partial
from types import CodeType, FunctionType, MethodDescriptorType, ModuleType
from typing import Any

from ringmr.context import params
from ringmr.operators.compiled.operations import CALLABLE, OPERATIONS, applied
from ringmr.operators.compiled.tree import (
    Assign,
    Block,
    Branch,
    Constant,
    Display,
    Loop,
    NotCompiled,
    Value,
    Variable,
)

Then = Callable[[Any], None]

_VERSIONS = (3, 11), (3, 12), (3, 13), (3, 14)
_INSTRUCTIONS_MAX = 2000  # Along all paths together. This also ends a `while` loop and a recursion.
_BRANCHES_MAX = 24  # With more, each is left with too few rows to gain.
_ATOMS = {type(None), bool, int, float, str, bytes, date, datetime, timedelta, re.Pattern, re.RegexFlag}
_TYPES = bool, int, float, str, bytes, list, tuple, dict
_UNSUPPORTED_FLAGS = (
    inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
)
_IGNORED = {
    "RESUME",
    "NOP",
    "PRECALL",
    "EXTENDED_ARG",
    "COPY_FREE_VARS",
    "MAKE_CELL",
    "NOT_TAKEN",
    "PUSH_NULL",
}
_FOLDED = {"slice", "[]", ".get()", "==", "!=", "is", "contains", "not", "bool"}  # These take no time.
_GIVE_BOOLS = {"<", "<=", ">", ">=", "==", "!=", "is", "contains", "not", "bool"}
_CONVERSIONS = None, "str", "repr", "ascii"
_IN_WORDS = {
    "STORE_GLOBAL": "assigns to a global",
    "STORE_ATTR": "assigns to an attribute",
    "STORE_SUBSCR": "assigns to an item",
    "IMPORT_NAME": "imports a module",
    "KW_NAMES": "passes an argument by name",
    "CALL_KW": "passes an argument by name",
}
_UNBOUND, _COLLECTED = object(), object()


@dataclass(frozen=True, slots=True)
class _Outside:
    """What the code found outside itself, before it is known to be a function, a module or plain data."""

    value: Any
    name: str


@dataclass(frozen=True, slots=True)
class _Method:
    target: Value
    name: str


@dataclass(frozen=True, slots=True)
class _Lazy:
    """A generator or a comprehension. It is not data, so it stays on the stack until its one use."""

    run: Callable[[Then], None]


@dataclass(frozen=True, slots=True)
class _Iterator:
    source: Any


@dataclass(frozen=True, slots=True)
class _Comprehension:
    code: CodeType


@dataclass(slots=True)
class _Frame:
    function: FunctionType  # For a comprehension, the one around it.
    code: CodeType
    names: dict[str, Any]
    on_return: Then
    on_yield: Then
    stack: list[Any] = field(default_factory=list)
    loops: tuple[int, ...] = ()

    def fork(self, *pushed: Any) -> "_Frame":
        return replace(self, names=dict(self.names), stack=[*self.stack, *pushed])

    def pop(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]


def _is_plain(value: Any) -> bool:
    """Whether no code of the user's can run when it is used."""
    kind = type(value)
    if kind is datetime:
        return value.tzinfo is None
    if kind is slice:
        return _is_plain((value.start, value.stop, value.step))
    if kind is dict:
        return _is_plain(list(value)) and _is_plain(list(value.values()))
    if kind in (tuple, list, set, frozenset):
        return set(map(type, value)) <= {str, int, float} or all(map(_is_plain, value))
    return kind in _ATOMS or any(value is each for each in _TYPES)


def _ignore(_: Any) -> None:
    pass


class Translator:
    def __init__(self) -> None:
        if sys.implementation.name != "cpython" or sys.version_info[:2] not in _VERSIONS:
            raise NotCompiled("this version of Python is not known to the compiler")
        self.block: Block = []
        self._instructions = self._branches = 0
        self._listings: dict[int, tuple[list[dis.Instruction], dict[int, int]]] = {}
        self._bools: set[Value] = set()
        self._plain: dict[int, Constant] = {}

    def data(self, symbol: Any) -> Value:
        if isinstance(symbol, Constant | Variable | Display):
            return symbol
        if not isinstance(symbol, _Outside):
            raise NotCompiled(
                "it keeps a comprehension, a generator or a method, and does not just loop or call"
            )
        if id(symbol.value) not in self._plain:
            value = dict(params) if symbol.value is params else symbol.value
            if not _is_plain(value):
                raise NotCompiled(f"it uses `{symbol.name}`, which is not plain data")
            self._plain[id(symbol.value)] = Constant(value)
        return self._plain[id(symbol.value)]

    def apply(self, name: str, *symbols: Any) -> Value:
        if name not in OPERATIONS:
            raise NotCompiled(f"it uses `{name}`")
        arguments = tuple(map(self.data, symbols))
        if name == "[]" and isinstance(whole := arguments[0], Display) and isinstance(arguments[1], Constant):
            items = dict(zip(whole.names, whole.items, strict=True)) if whole.kind is dict else whole.items
            with suppress(LookupError, TypeError):
                if not isinstance(found := items[arguments[1].value], tuple):
                    return self.data(found)
        if name in _FOLDED and all(isinstance(each, Constant) for each in arguments):
            with suppress(Exception):  # It is an error only if some record comes this way.
                return self.data(applied(name, arguments, 1))
        if name == "bool" and arguments[0] in self._bools and len(arguments) == 1:
            return arguments[0]
        self.block.append(Assign(target := Variable(), name, arguments))
        if name in _GIVE_BOOLS:
            self._bools.add(target)
        return target

    def display(self, kind: type, symbols: Sequence[Any]) -> Display:
        return Display(kind, tuple(map(self.data, symbols)))

    def pairs(self, symbol: Any) -> Any:
        """The same, where a str or a dict would be refused although it can be iterated."""
        is_sound = isinstance(symbol, _Lazy) or (isinstance(symbol, Display) and symbol.kind is not dict)
        return symbol if is_sound else self.apply("sequence", symbol)

    def unpack(self, symbol: Any, count: int) -> Sequence[Value]:
        if isinstance(symbol, Display) and symbol.kind is not dict and len(symbol.items) == count:
            return symbol.items
        checked = self.apply("unpack", symbol, Constant(count))
        return [self.apply("[]", checked, Constant(at)) for at in range(count)]

    @contextmanager
    def _inside(self, block: Block) -> Iterator[None]:
        outer, self.block = self.block, block
        yield
        self.block = outer

    def branch(self, condition: Any, then: Callable[[bool], None]) -> None:
        if isinstance(condition := self.data(condition), Constant):
            return then(bool(condition.value))
        self._branches += 1
        if self._branches > _BRANCHES_MAX:
            raise NotCompiled("it has too many branches")
        truth = self.apply("bool", condition)
        self.block.append(branch := Branch(truth, [], []))
        for is_true, block in (True, branch.then), (False, branch.otherwise):
            with self._inside(block):
                then(is_true)

    def iterate(self, symbol: Any, each: Then) -> None:
        if isinstance(symbol, _Iterator):
            self.iterate(symbol.source, each)
        elif isinstance(symbol, _Lazy):
            symbol.run(each)
        elif isinstance(symbol, Display) and symbol.kind is not dict:
            for item in symbol.items:
                each(item)
        else:
            self.block.append(loop := Loop(Variable(), self.data(symbol), []))
            with self._inside(loop.body):
                each(loop.target)

    def call(self, function: Any, arguments: Sequence[Any], then: Then, name: str = "") -> None:
        if id(function) in CALLABLE and arguments:
            then(self.apply(CALLABLE[id(function)], *arguments))
        elif type(function) is FunctionType:
            self._enter(function, arguments, then)
        elif type(function) is MethodDescriptorType and function.__objclass__ is str and arguments:
            checked = self.apply("str.__str__", arguments[0])
            then(self.apply(f".{function.__name__}()", checked, *arguments[1:]))
        elif type(function) is operator.itemgetter and len(arguments) == 1:
            keys = (_Outside(key, "itemgetter") for key in function.__reduce__()[1])
            found = [self.apply("[]", arguments[0], key) for key in keys]
            then(found[0] if len(found) == 1 else self.display(tuple, found))
        elif type(function) is partial and not function.keywords:
            given = [_Outside(each, "partial") for each in function.args]
            self.call(function.func, [*given, *arguments], then)
        else:
            raise NotCompiled(f"it calls `{name or getattr(function, '__name__', type(function).__name__)}`")

    def _enter(self, function: FunctionType, arguments: Sequence[Any], then: Then) -> None:
        code, defaults = function.__code__, function.__defaults__ or ()
        missing = code.co_argcount - len(arguments)
        if code.co_flags & _UNSUPPORTED_FLAGS or code.co_kwonlyargcount or not 0 <= missing <= len(defaults):
            raise NotCompiled(f"`{function.__name__}` is async, or takes other than positional arguments")
        given = [each if isinstance(each, _Outside) else self.data(each) for each in arguments]
        names: dict[str, Any] = dict(zip(code.co_varnames, given, strict=False))
        for name, value in zip(
            code.co_varnames[len(given) :], defaults[len(defaults) - missing :], strict=False
        ):
            names[name] = _Outside(value, name)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # It is empty.
                names[name] = _Outside(cell.cell_contents, name)
        self._start(function, code, names, then)

    def _start(self, function: FunctionType, code: CodeType, names: dict[str, Any], then: Then) -> None:
        if code.co_flags & inspect.CO_GENERATOR:
            then(_Lazy(lambda each: self._run(_Frame(function, code, dict(names), _ignore, each), 0)))
        else:
            self._run(_Frame(function, code, names, then, _ignore), 0)

    def _listing(self, code: CodeType) -> tuple[list[dis.Instruction], dict[int, int]]:
        """The instructions, and the index of each by its offset."""
        if id(code) not in self._listings:
            listing = list(dis.get_instructions(code))
            if any(each.opname == "PUSH_EXC_INFO" for each in listing):
                raise NotCompiled("it has a `try` or a `with`")
            self._listings[id(code)] = listing, {each.offset: at for at, each in enumerate(listing)}
        return self._listings[id(code)]

    def _run(self, frame: _Frame, start: int) -> None:
        at: int | None = start
        while at is not None:
            self._instructions += 1
            if self._instructions > _INSTRUCTIONS_MAX:
                raise NotCompiled("it is too long, or has a `while` loop")
            at = self._step(frame, at)

    def _step(self, frame: _Frame, at: int) -> int | None:
        """Gives the next instruction's index, or None once all paths from here have been followed."""
        (listing, indexes), stack = self._listing(frame.code), frame.stack
        instruction = listing[at]
        name = re.sub("_FORWARD|_BACKWARD|_NO_INTERRUPT", "", instruction.opname)
        match name:
            case "JUMP":
                return indexes[instruction.argval]
            case "POP_JUMP_IF_TRUE" | "POP_JUMP_IF_FALSE" | "POP_JUMP_IF_NONE" | "POP_JUMP_IF_NOT_NONE":
                tested = self.apply("is", stack.pop(), Constant(None)) if "NONE" in name else stack.pop()
                jumps_if, target = name.endswith(("IF_TRUE", "IF_NONE")), indexes[instruction.argval]
                self.branch(
                    tested, lambda found: self._run(frame.fork(), target if found == jumps_if else at + 1)
                )
            case "JUMP_IF_TRUE_OR_POP" | "JUMP_IF_FALSE_OR_POP":
                tested, jumps_if, target = stack.pop(), "TRUE" in name, indexes[instruction.argval]
                paths = {jumps_if: (frame.fork(tested), target), not jumps_if: (frame, at + 1)}
                self.branch(tested, lambda found: self._run(*paths[found]))
            case "RETURN_VALUE" | "RETURN_CONST":
                if frame.loops:
                    raise NotCompiled("it leaves a loop early")
                frame.on_return(stack.pop() if name == "RETURN_VALUE" else Constant(instruction.argval))
            case "FOR_ITER":
                return self._loop(frame, at)
            case "SEND":  # Of `yield from`.
                _, source = stack.pop(), stack.pop()
                self.iterate(source, frame.on_yield)
                stack.append(_UNBOUND)  # What a generator returned is not known.
                target = indexes[instruction.argval]
                return target + (listing[target].opname == "END_SEND")
            case "CALL":
                self._called(frame, instruction.argval, lambda result: self._run(frame.fork(result), at + 1))
            case _:
                if name not in _IGNORED and not self._moved(frame, instruction):
                    stack.append(self._computed(frame, instruction))
                return at + 1
        return None

    def _called(self, frame: _Frame, count: int, then: Then) -> None:
        """The NULL that Python keeps beside a callable is never pushed here."""
        if not count and isinstance(frame.stack[-1], _Iterator):
            made, source = frame.pop(2)
            names = {name: frame.names.get(name, _UNBOUND) for name in made.code.co_freevars}
            return self._start(frame.function, made.code, names | {".0": source}, then)
        callee, *arguments = frame.pop(count + 1)
        if isinstance(callee, _Outside):
            return self.call(callee.value, arguments, then, callee.name)
        if not isinstance(callee, _Method):
            raise NotCompiled("it calls a function that it has made or looked up")
        is_pattern = isinstance(callee.target, Constant) and type(callee.target.value) is re.Pattern
        name = f"Pattern.{callee.name}" if is_pattern else f".{callee.name}()"
        then(self.apply(name, callee.target, *arguments))

    def _loop(self, frame: _Frame, at: int) -> int | None:
        if at in frame.loops:
            if at != frame.loops[-1]:
                raise NotCompiled("it leaves a loop early")
            return None
        listing, indexes = self._listing(frame.code)
        end, source = indexes[listing[at].argval], frame.stack.pop()
        # All rounds run at once, so none may see what another has assigned.
        for each in listing[at:end]:
            if each.opname.startswith("STORE_FAST"):
                stored = each.argval if isinstance(each.argval, tuple) else (each.argval,)
                for name in stored[: each.opname.count("STORE_FAST")]:
                    frame.names.pop(name, None)
        body = replace(frame.fork(source), loops=(*frame.loops, at))

        def run(on_yield: Then) -> None:
            self.iterate(source, lambda item: self._run(replace(body.fork(item), on_yield=on_yield), at + 1))

        if frame.stack and isinstance(frame.stack[-1], Display):  # The empty list of a comprehension.
            if frame.stack[-1].kind is not list:
                raise NotCompiled("it has a dict comprehension")
            frame.stack[-1], body.stack[-2] = _Lazy(run), _COLLECTED
        else:
            run(frame.on_yield)
        # What removes the iterator is passed over.
        return end + {(3, 11): 0, (3, 12): 1}.get(sys.version_info[:2], 2)

    def _moved(self, frame: _Frame, instruction: dis.Instruction) -> bool:
        """Runs the instruction if it is one that does not simply push a result."""
        name, argument, stack = instruction.opname, instruction.argval, frame.stack
        if name == "LOAD_FAST_AND_CLEAR":
            stack.append(frame.names.pop(argument, _UNBOUND))
        elif moves := re.findall("(LOAD|STORE)_(FAST|DEREF|CLOSURE)", name):
            variables = argument if isinstance(argument, tuple) else (argument,)
            for (move, _), variable in zip(moves, variables, strict=True):
                (self._load if move == "LOAD" else self._store)(frame, variable)
        elif name == "POP_TOP":
            if isinstance(dropped := stack.pop(), _Lazy | _Method):  # Making either could have failed.
                self.data(dropped)
        elif name == "SWAP":
            stack[-1], stack[-argument] = stack[-argument], stack[-1]
        elif name == "UNPACK_SEQUENCE":
            stack += reversed(self.unpack(stack.pop(), argument))
        elif name == "LIST_APPEND" and stack[-argument - 1] is _COLLECTED:
            frame.on_yield(self.data(stack.pop()))
        else:
            return False
        return True

    def _load(self, frame: _Frame, name: str) -> None:
        if frame.names.get(name, _UNBOUND) is _UNBOUND:
            raise NotCompiled(f"`{name}` keeps its value from one round of a loop to the next, or has none")
        frame.stack.append(frame.names[name])

    def _store(self, frame: _Frame, name: str) -> None:
        code, value = frame.code, frame.stack.pop()
        if name in code.co_freevars or (frame.loops and name in code.co_cellvars):
            raise NotCompiled(f"it assigns to `{name}`, which another function can see")
        frame.names[name] = value if value is _UNBOUND or isinstance(value, _Outside) else self.data(value)

    def _computed(self, frame: _Frame, instruction: dis.Instruction) -> Any:
        argument, number, pop = instruction.argval, instruction.arg or 0, frame.stack.pop
        match instruction.opname:
            case "LOAD_CONST" | "LOAD_SMALL_INT":
                return Constant(argument)
            case "RETURN_GENERATOR":
                return Constant(None)
            case "LOAD_GLOBAL":
                function: Any = frame.function
                for scope in function.__globals__, function.__builtins__:
                    if argument in scope:
                        return _Outside(scope[argument], argument)
                raise NotCompiled(f"`{argument}` is not defined")
            case "LOAD_ATTR" | "LOAD_METHOD":
                return self._attribute(pop(), argument)
            case "COPY":
                copied = frame.stack[-number]
                return copied if isinstance(copied, _Outside) else self.data(copied)
            case "GET_ITER" | "GET_YIELD_FROM_ITER":
                return _Iterator(pop())
            case "YIELD_VALUE":
                frame.on_yield(self.data(pop()))
                return Constant(None)
            case "BINARY_OP" if instruction.argrepr.endswith("="):
                left, right = frame.pop(2)
                return self.apply(instruction.argrepr[:-1], self.apply("immutable", left), right)
            case "BINARY_OP" | "BINARY_SUBSCR":
                return self.apply(instruction.argrepr or "[]", *frame.pop(2))
            case "COMPARE_OP":
                return self.apply(argument, *frame.pop(2))
            case "CONTAINS_OP" | "IS_OP" as name:
                right, left = self.data(pop()), pop()
                if name == "IS_OP" and not (
                    isinstance(right, Constant) and type(right.value) in (bool, type(None))
                ):
                    raise NotCompiled("it uses `is` with other than None, True or False")
                found = (
                    self.apply("is", left, right) if name == "IS_OP" else self.apply("contains", right, left)
                )
                return self.apply("not", found) if number else found
            case "TO_BOOL" | "UNARY_NOT" | "UNARY_NEGATIVE" as name:
                return self.apply(name.split("_")[1].lower(), pop())
            case "BUILD_SLICE":
                return self.apply("slice", *frame.pop(number))
            case "BINARY_SLICE":
                cut = self.apply("slice", *frame.pop(2))
                return self.apply("[]", pop(), cut)
            case "FORMAT_VALUE":
                specification, value = [pop()] if number & 4 else [], pop()
                conversion = _CONVERSIONS[number & 3]
                return self.apply(
                    "format", self.apply(conversion, value) if conversion else value, *specification
                )
            case "CONVERT_VALUE":
                return self.apply(str(_CONVERSIONS[number]), pop())
            case "FORMAT_SIMPLE" | "FORMAT_WITH_SPEC" as name:
                return self.apply("format", *frame.pop(1 if name == "FORMAT_SIMPLE" else 2))
            case "BUILD_STRING":
                return self.apply(".join()", Constant(""), self.display(tuple, frame.pop(number)))
            case "BUILD_TUPLE" | "BUILD_LIST" as name:
                return self.display(tuple if name == "BUILD_TUPLE" else list, frame.pop(number))
            case "LIST_EXTEND" if number == 1 and isinstance(frame.stack[-1], Constant):
                start, added = frame.pop(2)
                if isinstance(start, Display) and type(added.value) is tuple:
                    return Display(list, (*start.items, *map(Constant, added.value)))
            case "BUILD_MAP":
                items = frame.pop(2 * number)
                return self._dict(items[::2], items[1::2])
            case "BUILD_CONST_KEY_MAP":
                return self._dict(list(map(Constant, pop().value)), frame.pop(number))
            case "MAKE_FUNCTION":
                if (code := pop().value).co_name not in ("<genexpr>", "<listcomp>"):
                    raise NotCompiled("it defines a function, or has a set or dict comprehension")
                frame.pop(number.bit_count())  # Its closure is found by name.
                return _Comprehension(code)
            case "SET_FUNCTION_ATTRIBUTE":
                return frame.pop(2)[1]
        what = _IN_WORDS.get(instruction.opname, f"needs the instruction {instruction.opname}")
        raise NotCompiled(f"it {what}")

    def _dict(self, keys: Sequence[Any], values: Sequence[Any]) -> Display:
        if not all(isinstance(key, Constant) and type(key.value) is str for key in keys):
            raise NotCompiled("it builds a dict whose keys are not written out as strings")
        return replace(self.display(dict, values), names=tuple(key.value for key in keys))

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, _Outside) and (type(owner.value) is ModuleType or owner.value is str):
            if owner.value.__name__ == "ringmr" and name == "params":
                return _Outside(params, name)
            if name not in vars(owner.value):
                raise NotCompiled(f"it uses `{owner.name}.{name}`")
            return _Outside(vars(owner.value)[name], f"{owner.name}.{name}")
        target = self.data(owner)
        return self.apply(f".{name}", target) if f".{name}" in OPERATIONS else _Method(target, name)
