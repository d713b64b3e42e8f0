"""A scan and the steps that are fused with it, as one tree."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ringmr.operators.compiled.bytecode import Then, Translator
from ringmr.operators.compiled.tree import (
    PATH,
    RECORD,
    Assign,
    Block,
    Branch,
    Constant,
    Display,
    Emit,
    Loop,
    NotCompiled,
    Value,
)
from ringmr.operators.flow import narrow
from ringmr.operators.flow.elements import elements_of
from ringmr.operators.flow.narrow import EachCall, EachItem, WholeTask
from ringmr.operators.flow.steps import Flow


@dataclass(frozen=True, slots=True)
class Compiled:
    block: Block
    actions: Sequence[Any]  # What it stands for: the scan's, and then each step's.
    fields: list[str] | None  # All that it reads of a record, unless it needs the record whole.
    is_counted: bool  # Whether the stage ends by counting what the block emits.


def compile_stage(actions: Sequence[Any]) -> Compiled:
    """Raises NotCompiled unless all can be, since any other code might change what they read."""
    last = actions[-2] if len(actions) > 2 else None
    is_counted = isinstance(last, WholeTask) and last.function is narrow.counted
    actions = actions[:-2] if is_counted else actions
    translator = Translator()

    def onward(at: int, item: Any) -> None:
        if at == len(actions):
            translator.block.append(Emit(translator.data(item)))
        else:
            _step(translator, actions[at], translator.data(item), partial(onward, at + 1))

    try:
        _scan(translator, actions[0], partial(onward, 1))
    except (NotCompiled, MemoryError):
        raise
    except Exception as error:  # Code that is too deep, or bytecode of a shape that was not foreseen.
        raise NotCompiled(f"the compiler cannot follow it ({type(error).__name__})") from error
    used = dict.fromkeys(_fields_read(translator.block))
    return Compiled(translator.block, actions, None if None in used else list(map(str, used)), is_counted)


def _mapper_of(read: Any) -> Any:
    return read.args[0] if isinstance(read, partial) else None


def _scan(translator: Translator, read: Any, then: Then) -> None:
    def returned(result: Any) -> None:
        if not (isinstance(result, Constant) and result.value is None):
            translator.iterate(translator.pairs(result), then)

    if read is elements_of:
        then(RECORD)
    elif (mapper := _mapper_of(read)) is None:
        then(Display(tuple, (PATH, RECORD)))
    else:
        translator.call(mapper, [PATH, RECORD], returned)


def _step(translator: Translator, action: Any, item: Value, then: Then) -> None:
    if type(action) not in (EachCall, EachItem):
        raise NotCompiled("this kind of step always runs in the interpreter")
    given: Any = action.function if isinstance(action, EachCall) else action.argument
    call: Callable[[Sequence[Any], Then], None] = partial(translator.call, given)

    def pair(key: Any, value: Any) -> None:
        then(translator.display(tuple, [key, value]))

    def halves() -> Sequence[Value]:
        return translator.unpack(translator.pairs(item), 2)

    if action.wrap is map:
        call([item], then)
    elif action.wrap is filter:
        call([item], lambda found: translator.branch(found, lambda is_kept: then(item) if is_kept else None))
    elif action.wrap is narrow.flat_map:
        call([item], lambda found: translator.iterate(found, then))
    elif action.wrap is narrow.key_by:
        call([item], lambda key: pair(key, item))
    elif action.wrap is narrow.map_values:
        key, value = halves()
        call([value], partial(pair, key))
    elif action.wrap is narrow.flat_map_values:
        key, value = halves()
        call([value], lambda found: translator.iterate(found, partial(pair, key)))
    elif action.wrap is narrow.field:
        then(halves()[given])
    elif action.wrap is narrow.with_key:
        pair(Constant(given), item)
    elif action.wrap is narrow.with_value:
        pair(item, Constant(given))
    else:
        raise NotCompiled("this kind of step always runs in the interpreter")


def _fields_read(block: Block) -> Iterator[str | None]:
    """With None for each use of the whole record."""
    for statement in block:
        values: Sequence[Value] = ()
        match statement:
            case Assign(_, "[]" | ".get()" | "contains", (whole, Constant(str() as name), *rest)) if (
                whole is RECORD
            ):
                yield name
                values = rest
            case Assign():
                values = statement.arguments
            case Branch():
                yield from _fields_read(statement.then + statement.otherwise)
            case Loop():
                yield from _fields_read(statement.body)
                values = [statement.sequence]
            case Emit():
                values = [statement.value]
        if any(map(_holds_record, values)):
            yield None


def _holds_record(value: Value) -> bool:
    return any(map(_holds_record, value.items)) if isinstance(value, Display) else value is RECORD


def adds(function: Any) -> bool:
    """Whether a function of two values is `a + b` and nothing more."""
    try:
        translator = Translator()
        translator.call(function, [PATH, RECORD], lambda result: translator.block.append(Emit(result)))
    except Exception:
        return False
    match translator.block:
        case [Assign(total, "+", arguments), Emit(result)]:
            return result is total and arguments == (PATH, RECORD)
    return False


def explanation(flow: Flow) -> list[str]:
    """A line for each scan that functions follow."""
    steps, lines = flow.shape.steps, []
    for first in (at for at, step in enumerate(steps) if step.kind == "scan"):
        fused = [first]
        while len(readers := [at for at, step in enumerate(steps) if fused[-1] in step.parents]) == 1:
            if steps[readers[0]].kind not in ("narrow", "limit"):
                break
            fused += readers
        if names := [steps[at].name for at in fused[1:] if steps[at].name]:
            lines.append(_explained(flow, fused, ", ".join(names)))
    return lines


def _explained(flow: Flow, fused: list[int], names: str) -> str:
    actions = [flow.actions[at] for at in fused]
    try:
        fields = compile_stage(actions).fields
    except NotCompiled:
        for count in range(1, len(actions) + 1):
            try:
                compile_stage(actions[:count])
            except NotCompiled as error:
                return f"Not compiled: {names}. In `{flow.shape.steps[fused[count - 1]].name}`, {error}."
        raise
    if fields is None:
        return f"Compiled for large text files: {names}. They use each record whole."
    return f"Compiled for large files: {names}. Fields decoded: {', '.join(map(repr, fields)) or 'none'}."
