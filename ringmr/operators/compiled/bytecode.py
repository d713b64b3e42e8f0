"""Following every path through a function's bytecode, with symbols in place of values."""

import dis
import inspect
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from ringmr.operators.compiled.builder import Appending, Builder, Lazy, Method, Outside, Then, Total
from ringmr.operators.compiled.expressions import ASSERTION_ERROR, popped, result_of
from ringmr.operators.compiled.tree import Branch, Constant, Display, NotCompiled, Raise, Variable

Call = Callable[[Any, Sequence[Any], Mapping[str, Any], Then], None]

IS_KNOWN_PYTHON = sys.implementation.name == "cpython" and (3, 11) <= sys.version_info[:2] <= (3, 14)
_INSTRUCTIONS_MAX = 4000  # Along all paths together. This also ends a `while` loop and a recursion.
IGNORED = {
    "RESUME",
    "NOP",
    "PRECALL",
    "EXTENDED_ARG",
    "COPY_FREE_VARS",
    "MAKE_CELL",
    "NOT_TAKEN",
    "PUSH_NULL",
}
_COMPREHENSIONS = "<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>"
_ADDING = "LIST_APPEND", "SET_ADD", "MAP_ADD"
_DEFINES = "it defines a function that has a closure, defaults or annotations"
_GROWING = "append", "extend"
_UNBOUND, _COLLECTED = object(), object()


class _Listing(NamedTuple):
    instructions: list[dis.Instruction]
    indexes: dict[int, int]  # By offset.
    handlers: dict[int, int]  # For each instruction in a `try`, the index of its handler.


@dataclass(frozen=True, slots=True)
class _Iterator:
    source: Any


@dataclass(frozen=True, slots=True)
class _Comprehension:
    code: CodeType


@dataclass(slots=True)
class _Frame:
    function: Any  # For a comprehension, the one around it.
    code: CodeType
    listing: _Listing
    names: dict[str, Any]
    on_return: Then
    on_yield: Then
    stack: list[Any] = field(default_factory=list)
    loops: tuple[int, ...] = ()
    keywords: tuple[str, ...] = ()  # Of the next call.
    unshared: frozenset[str] = frozenset()  # Variables that hold a list which nothing else has seen.
    tried: frozenset[int] = frozenset()  # The handlers that have been followed on the way here.

    def fork(self, *pushed: Any) -> "_Frame":
        return replace(self, names=dict(self.names), stack=[*self.stack, *pushed])


@lru_cache(64)
def _listing_of(code: CodeType) -> _Listing:
    instructions = list(dis.get_instructions(code))
    indexes = {each.offset: at for at, each in enumerate(instructions)}
    handlers = {
        at: indexes[entry.target]
        for entry in dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
        if instructions[indexes[entry.target]].opname == "PUSH_EXC_INFO"
        for offset, at in indexes.items()
        if entry.start <= offset < entry.end
    }
    return _Listing(instructions, indexes, handlers)


def _stored_by(instructions: Sequence[dis.Instruction]) -> list[str]:
    found: list[str] = []
    for each in instructions:
        if each.opname.startswith(("STORE_FAST", "STORE_DEREF")):
            names = each.argval if isinstance(each.argval, tuple) else (each.argval,)
            found += names[: each.opname.count("STORE_")]
    return found


def _loaded_by(instruction: dis.Instruction) -> Sequence[str]:
    moves = re.findall("(LOAD|STORE)_FAST", instruction.opname)
    names = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
    return [name for move, name in zip(moves, names, strict=False) if move == "LOAD"]


def _grown_at(instructions: Sequence[dis.Instruction], at: int) -> str | None:
    """The variable whose `append` or `extend` is about to be called."""
    loaded, following = _loaded_by(instructions[at]), instructions[at + 1 : at + 2]
    is_grown = any(
        each.opname in ("LOAD_METHOD", "LOAD_ATTR") and each.argval in _GROWING for each in following
    )
    return loaded[-1] if loaded and is_grown else None


def _carried_by(instructions: Sequence[dis.Instruction]) -> set[str]:
    """The variables that they read first, and assign later."""
    carried, loaded, stored = set[str](), set[str](), set[str]()
    for each in instructions:
        stored.update(own := _stored_by([each]))
        carried |= loaded.intersection(own)
        if each.opname != "LOAD_FAST_AND_CLEAR":  # That only sets a variable aside, for a comprehension.
            loaded |= set(_loaded_by(each)) - stored
    return carried


def _follows_new_list(instructions: Sequence[dis.Instruction], at: int) -> bool:
    is_new = instructions[at - 1].opname in ("BUILD_LIST", "LIST_EXTEND")
    return is_new and not instructions[at].is_jump_target


def _ignore(_: Any) -> None:
    pass


class Follower:
    def __init__(self, builder: Builder, call: Call, attribute: Callable[[Any, str], Any]) -> None:
        if not IS_KNOWN_PYTHON:
            raise NotCompiled("this version of Python is not known to the compiler")
        self._builder = builder
        self._call = call
        self._attribute = attribute
        self._instructions = 0

    def start(self, function: Any, code: CodeType, names: dict[str, Any], then: Then) -> None:
        if any(isinstance(each, Lazy) for each in names.values()):
            raise NotCompiled("it passes an iterator to a function")
        frame = _Frame(function, code, _listing_of(code), names, then, _ignore)
        if code.co_flags & inspect.CO_GENERATOR:
            then(Lazy(lambda each: self._run(replace(frame.fork(), on_return=_ignore, on_yield=each), 0)))
        else:
            self._run(frame, 0)

    def _run(self, frame: _Frame, start: int) -> None:
        at: int | None = start
        while at is not None:
            self._instructions += 1
            if self._instructions > _INSTRUCTIONS_MAX:
                raise NotCompiled("it is too long, or has a `while` loop")
            if (handler := frame.listing.handlers.get(at)) and handler not in frame.tried:
                frame.tried |= {handler}
                self._check_handler(frame, handler)
            at = self._step(frame, at)

    def _check_handler(self, frame: _Frame, handler: int) -> None:
        """Only the real function runs a handler. It is followed to see that it too changes nothing."""
        failed = frame.fork(Variable())
        failed.names |= {name: Variable() for name in _stored_by(frame.listing.instructions)}
        self._builder.block.append(never := Branch(Constant(False), [], []))
        with self._builder.inside(never.then):
            self._run(failed, handler)

    def _step(self, frame: _Frame, at: int) -> int | None:
        """Gives the next instruction's index, or None once all paths from here have been followed."""
        (listing, indexes, _), stack, builder = frame.listing, frame.stack, self._builder
        instruction = listing[at]
        match name := re.sub("_FORWARD|_BACKWARD|_NO_INTERRUPT", "", instruction.opname):
            case "JUMP":
                return indexes[instruction.argval]
            case "POP_JUMP_IF_TRUE" | "POP_JUMP_IF_FALSE" | "POP_JUMP_IF_NONE" | "POP_JUMP_IF_NOT_NONE":
                tested = builder.apply("is", stack.pop(), Constant(None)) if "NONE" in name else stack.pop()
                jumps_if, target = name.endswith(("IF_TRUE", "IF_NONE")), indexes[instruction.argval]
                builder.branch(
                    tested, lambda found: self._run(frame.fork(), target if found == jumps_if else at + 1)
                )
            case "JUMP_IF_TRUE_OR_POP" | "JUMP_IF_FALSE_OR_POP":
                tested, jumps_if, target = stack.pop(), "TRUE" in name, indexes[instruction.argval]
                paths = {jumps_if: (frame.fork(tested), target), not jumps_if: (frame, at + 1)}
                builder.branch(tested, lambda found: self._run(*paths[found]))
            case "RETURN_VALUE" | "RETURN_CONST":
                if frame.loops:
                    raise NotCompiled("it leaves a loop early")
                frame.on_return(stack.pop() if name == "RETURN_VALUE" else Constant(instruction.argval))
            case "RAISE_VARARGS" | "RERAISE":
                builder.block.append(Raise())
            case "FOR_ITER":
                return self._loop(frame, at)
            case "SEND":  # Of `yield from`.
                _, iterator = stack.pop(), stack.pop()
                builder.iterate(iterator.source, frame.on_yield)
                stack.append(_UNBOUND)  # What a generator returned is not known.
                target = indexes[instruction.argval]
                return target + (listing[target].opname == "END_SEND")
            case "CALL" | "CALL_KW" | "CALL_FUNCTION_EX":
                self._called(frame, instruction, lambda result: self._run(frame.fork(result), at + 1))
            case _:
                if name not in IGNORED and not self._moved(frame, at):
                    stack.append(self._computed(frame, instruction))
                return at + 1
        return None

    def _called(self, frame: _Frame, instruction: dis.Instruction, then: Then) -> None:
        """The NULL that Python keeps beside a callable is never pushed here."""
        stack, count = frame.stack, instruction.arg or 0
        if instruction.opname == "CALL_FUNCTION_EX":
            callee, spread = popped(stack, 2)
            code = getattr(callee.value, "__code__", None) if isinstance(callee, Outside) else None
            if count or not isinstance(code, CodeType):
                raise NotCompiled("it spreads arguments with `*` over other than a function of its own")
            return self._call(callee, self._builder.unpack(spread, code.co_argcount), {}, then)
        if not count and isinstance(stack[-1], _Iterator):
            made, source = popped(stack, 2)
            names = {name: frame.names.get(name, _UNBOUND) for name in made.code.co_freevars}
            return self.start(frame.function, made.code, names | {".0": source}, then)
        if not count and stack[-2:][0] is ASSERTION_ERROR and not isinstance(stack[-1], Method | Outside):
            count = 1  # The message of an `assert` is not counted.
        keywords, frame.keywords = (
            stack.pop().value if instruction.opname == "CALL_KW" else frame.keywords,
            (),
        )
        named = dict(zip(keywords, popped(stack, len(keywords)), strict=True))
        callee, *arguments = popped(stack, count - len(keywords) + 1)
        if isinstance(callee, Appending) and len(arguments) == 1 and not named:
            self._append(frame, callee, arguments[0])
            return then(Constant(None))
        self._call(callee, arguments, named, then)

    def _append(self, frame: _Frame, method: Appending, given: Any) -> None:
        if method.variable not in frame.unshared:
            raise NotCompiled(f"it changes `{method.variable}` after it has used it")
        builder, held = self._builder, frame.names[method.variable]
        more = builder.display(list, [given]) if method.name == "append" else given
        if held is _COLLECTED:
            builder.iterate(more, frame.on_yield)
        else:
            frame.names[method.variable] = builder.extended(held, more)

    def _loop(self, frame: _Frame, at: int) -> int | None:
        if at in frame.loops:
            if at != frame.loops[-1]:
                raise NotCompiled("it leaves a loop early")
            return None
        (listing, indexes, _), builder = frame.listing, self._builder
        end, iterator = indexes[listing[at].argval], frame.stack.pop()
        # All rounds run at once, so none may see what another has assigned. Handlers lie after the loop.
        handlers = [each for place, each in frame.listing.handlers.items() if at <= place < end]
        reached = listing[at:end] + listing[min(handlers, default=len(listing)) :]
        totals = [name for name, each in frame.names.items() if isinstance(each, Total)]
        carried = {name: frame.names[name] for name in _carried_by(listing[at:end]) & frame.names.keys()}
        for name in _stored_by(reached):
            frame.names.pop(name, None)
        unshared = frame.unshared.intersection(frame.names)
        grown = unshared.intersection(_grown_at(reached, place) for place in range(len(reached)))
        frame.unshared = unshared.difference(*map(_loaded_by, reached))
        body = replace(frame.fork(iterator), loops=(*frame.loops, at), unshared=frozenset())

        def run(on_yield: Then) -> None:
            builder.iterate(
                iterator.source, lambda item: self._run(replace(body.fork(item), on_yield=on_yield), at + 1)
            )

        below = frame.stack[-1] if frame.stack else None
        yields = any(each.opname == "YIELD_VALUE" for each in listing[at:end])
        if isinstance(below, Display) and not (below.items or below.kind is tuple or yields):
            body.stack[-2] = _COLLECTED  # It is the empty result of a comprehension.
            items = builder.consumed(Lazy(run))
            frame.stack[-1] = items if below.kind is list else builder.apply(below.kind.__name__, items)
        elif len(carried) == 1 and not (yields or grown):
            # The loop is then a comprehension of what it adds. It cannot read the total.
            ((name, start),) = carried.items()
            body.names[name] = Total(name)
            if isinstance(start, Total):
                run(frame.on_yield)
                frame.names[name] = start
            else:
                frame.names[name] = builder.apply(
                    "added up", builder.consumed(Lazy(run)), builder.apply("immutable", start)
                )
        elif len(grown) == 1 and not yields:
            # The loop is then a comprehension of what it appends. It cannot read the list.
            (name,) = body.unshared = grown
            frame.unshared |= grown
            held, body.names[name] = frame.names[name], _COLLECTED
            if held is _COLLECTED:
                run(frame.on_yield)
            else:
                frame.names[name] = builder.extended(held, Lazy(run))
        else:
            run(frame.on_yield)
        if lost := [name for name in totals if name not in frame.names]:
            builder.data(Total(lost[0]))
        # What removes the iterator is passed over.
        return end + {(3, 11): 0, (3, 12): 1}.get(sys.version_info[:2], 2)

    def _moved(self, frame: _Frame, at: int) -> bool:
        """Runs the instruction if it is one that does not simply push a result."""
        instruction = (listing := frame.listing.instructions)[at]
        name, argument, stack, builder = instruction.opname, instruction.argval, frame.stack, self._builder
        if name == "LOAD_FAST_AND_CLEAR":
            frame.unshared -= {argument}
            stack.append(frame.names.pop(argument, _UNBOUND))
        elif moves := re.findall("(LOAD|STORE)_(FAST|DEREF|CLOSURE)", name):
            variables = argument if isinstance(argument, tuple) else (argument,)
            for place, ((move, _), variable) in enumerate(zip(moves, variables, strict=True), 1):
                if move == "STORE":
                    self._store(frame, variable, is_new=place == 1 and _follows_new_list(listing, at))
                elif (
                    place == len(moves) and variable == _grown_at(listing, at) and variable in frame.unshared
                ):
                    stack.append(Appending(variable, listing[at + 1].argval))
                else:
                    self._load(frame, variable)
        elif name == "DELETE_FAST":
            self._load(frame, argument)
            if isinstance(stack[-1], Total):
                builder.data(stack[-1])
            del stack[-1], frame.names[argument]
        elif name in ("POP_TOP", "POP_EXCEPT"):
            if isinstance(dropped := stack.pop(), Lazy | Method | Total):  # Making one could have failed.
                builder.data(dropped)
        elif name == "SWAP":
            stack[-1], stack[-argument] = stack[-argument], stack[-1]
        elif name == "KW_NAMES":
            frame.keywords = frame.code.co_consts[instruction.arg or 0]
        elif name == "UNPACK_SEQUENCE":
            stack += reversed(builder.unpack(stack.pop(), argument))
        elif name == "UNPACK_EX":
            stack += reversed(builder.unpack_around(stack.pop(), argument & 0xFF, argument >> 8))
        elif name in _ADDING and stack[-argument - 1 - (name == "MAP_ADD")] is _COLLECTED:
            frame.on_yield(builder.display(tuple, popped(stack, 2)) if name == "MAP_ADD" else stack.pop())
        else:
            return False
        return True

    def _load(self, frame: _Frame, name: str) -> None:
        if frame.names.get(name, _UNBOUND) is _UNBOUND:
            raise NotCompiled(f"`{name}` keeps its value from one round of a loop to the next, or has none")
        if frame.names[name] is _COLLECTED:
            raise NotCompiled(f"it reads `{name}` in the loop that appends to it")
        frame.unshared -= {name}
        frame.stack.append(frame.names[name])

    def _store(self, frame: _Frame, name: str, is_new: bool) -> None:
        code, value = frame.code, frame.stack.pop()
        if isinstance(held := frame.names.get(name), Total):
            if not (isinstance(value, Total) and value.variable == name and value.addend):
                self._builder.data(held)
            return frame.on_yield(value.addend)
        frame.unshared = frame.unshared | {name} if is_new else frame.unshared - {name}
        if name in code.co_freevars or (frame.loops and name in code.co_cellvars):
            raise NotCompiled(f"it assigns to `{name}`, which another function can see")
        is_kept = value is _UNBOUND or isinstance(value, Outside)
        frame.names[name] = value if is_kept else self._builder.data(value)

    def _function(self, frame: _Frame, code: CodeType) -> Outside:
        if code.co_freevars:
            raise NotCompiled(_DEFINES)
        return Outside(FunctionType(code, frame.function.__globals__), code.co_name)

    def _computed(self, frame: _Frame, instruction: dis.Instruction) -> Any:
        argument, stack = instruction.argval, frame.stack
        match instruction.opname:
            case "LOAD_GLOBAL":
                for scope in frame.function.__globals__, frame.function.__builtins__:
                    if argument in scope:
                        return Outside(scope[argument], argument)
                raise NotCompiled(f"`{argument}` is not defined")
            case "LOAD_ATTR" | "LOAD_METHOD":
                owner = stack.pop()
                return owner if isinstance(owner, Appending) else self._attribute(owner, argument)
            case "IMPORT_FROM":
                return self._attribute(stack[-1], argument)
            case "GET_ITER" | "GET_YIELD_FROM_ITER":
                source = stack.pop()
                return source if isinstance(source, _Iterator) else _Iterator(source)
            case "YIELD_VALUE":
                frame.on_yield(self._builder.data(stack.pop()))
                return Constant(None)
            case "PUSH_EXC_INFO":
                return Variable()
            case "CHECK_EXC_MATCH":
                stack.pop()
                return Variable()
            case "MAKE_FUNCTION":
                if (code := stack.pop().value).co_name not in _COMPREHENSIONS:
                    if instruction.arg:
                        raise NotCompiled(_DEFINES)
                    return self._function(frame, code)
                popped(stack, (instruction.arg or 0).bit_count())  # Its closure is found by name.
                return _Comprehension(code)
            case "SET_FUNCTION_ATTRIBUTE":
                if not isinstance(made := popped(stack, 2)[1], _Comprehension):
                    raise NotCompiled(_DEFINES)
                return made
        return result_of(instruction, stack, self._builder)
