"""The instructions that only replace some symbols on the stack with their result."""

import dis
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ringmr.operators.compiled.builder import Builder, Cut, Outside, Total
from ringmr.operators.compiled.tree import Constant, Display, NotCompiled, Value

_CONVERSIONS = None, "str", "repr", "ascii"
_IN_WORDS = {
    "STORE_GLOBAL": "assigns to a global",
    "STORE_ATTR": "assigns to an attribute",
    "STORE_SUBSCR": "assigns to an item",
    "IMPORT_NAME": "imports a module that is not loaded yet",
    "BEFORE_WITH": "has a `with`",
    "LOAD_SPECIAL": "has a `with`",
    "UNARY_INVERT": "uses `~`",
    "SET_UPDATE": "unpacks a sequence with `*`",
    "DICT_MERGE": "unpacks a dict with `**`",
}
# It also stands for the built-ins that Python 3.14 compares with to choose a shortcut, which is never taken.
ASSERTION_ERROR = Outside(AssertionError, "AssertionError")


def popped(stack: list[Any], count: int) -> list[Any]:
    return [stack.pop() for _ in range(count)][::-1]


def result_of(instruction: dis.Instruction, stack: list[Any], builder: Builder) -> Any:
    argument, number, pop, apply = instruction.argval, instruction.arg or 0, stack.pop, builder.apply
    match name := instruction.opname:
        case "LOAD_CONST" | "LOAD_SMALL_INT":
            return Constant(argument)
        case "LOAD_ASSERTION_ERROR" | "LOAD_COMMON_CONSTANT":
            return ASSERTION_ERROR
        case "RETURN_GENERATOR":
            return Constant(None)
        case "COPY":
            return stack[-number] if isinstance(stack[-number], Outside) else builder.data(stack[-number])
        case "BINARY_OP" if instruction.argrepr in ("+", "+=") and _is_total(stack[-2]):
            total, addend = popped(stack, 2)
            return replace(total, addend=builder.data(addend))
        case "BINARY_OP" if instruction.argrepr.endswith("="):
            left, right = popped(stack, 2)
            return apply(instruction.argrepr[:-1], apply("immutable", left), right)
        case "BINARY_OP" | "BINARY_SUBSCR":
            return apply(instruction.argrepr or "[]", *popped(stack, 2))
        case "COMPARE_OP":
            return apply(argument, *popped(stack, 2))
        case "CONTAINS_OP" | "IS_OP":
            left, right = popped(stack, 2)
            found = _identical(left, right, builder) if name == "IS_OP" else apply("contains", right, left)
            return apply("not", found) if number else found
        case "TO_BOOL" | "UNARY_NOT" | "UNARY_NEGATIVE":
            return apply(name.split("_")[1].lower(), pop())
        case "BUILD_SLICE":
            return _slice(popped(stack, number), builder)
        case "BINARY_SLICE":
            cut = _slice(popped(stack, 2), builder)
            return apply("[]", pop(), cut)
        case "FORMAT_VALUE":
            specification, value = [pop()] if number & 4 else [], pop()
            conversion = _CONVERSIONS[number & 3]
            return apply("format", apply(conversion, value) if conversion else value, *specification)
        case "CONVERT_VALUE":
            return apply(str(_CONVERSIONS[number]), pop())
        case "FORMAT_SIMPLE" | "FORMAT_WITH_SPEC":
            return apply("format", *popped(stack, 1 if name == "FORMAT_SIMPLE" else 2))
        case "BUILD_STRING":
            return apply(".join()", Constant(""), builder.display(tuple, popped(stack, number)))
        case "BUILD_TUPLE" | "BUILD_LIST":
            return builder.display(tuple if name == "BUILD_TUPLE" else list, popped(stack, number))
        case "BUILD_SET":
            return apply("set", builder.display(list, popped(stack, number))) if number else Display(set, ())
        case "LIST_EXTEND" if number == 1:
            return builder.extended(*popped(stack, 2))
        case "LIST_APPEND" if number == 1:
            start, added = popped(stack, 2)
            return builder.extended(start, builder.display(list, [added]))
        case "LIST_TO_TUPLE" | "CALL_INTRINSIC_1" if "LIST_TO_TUPLE" in name + instruction.argrepr:
            whole = pop()
            return Display(tuple, whole.items) if isinstance(whole, Display) else apply("tuple", whole)
        case "DICT_UPDATE" if number == 1:
            start, added = popped(stack, 2)
            return _updated(start, added, builder)
        case "IMPORT_NAME":
            level, names = (each.value for each in popped(stack, 2))
            # Importing a module that is there already changes nothing.
            if not level and argument in sys.modules:
                module = argument if names else argument.partition(".")[0]
                return Outside(sys.modules[module], module)
        case "BUILD_MAP":
            both = popped(stack, 2 * number)
            return _dict(both[::2], both[1::2], builder)
        case "BUILD_CONST_KEY_MAP":
            return _dict(list(map(Constant, pop().value)), popped(stack, number), builder)
    raise NotCompiled(f"it {_IN_WORDS.get(name, f'needs the instruction {name}')}")


def _is_total(symbol: Any) -> bool:
    return isinstance(symbol, Total) and symbol.addend is None


def _slice(symbols: Sequence[Any], builder: Builder) -> Any:
    ends = list(map(builder.data, symbols))
    is_constant = all(isinstance(each, Constant) for each in ends)
    return builder.apply("slice", *ends) if is_constant or len(ends) > 2 else Cut(*ends)


def _identical(left: Any, right: Any, builder: Builder) -> Value:
    if right is ASSERTION_ERROR:
        return Constant(False)
    if not (isinstance(right := builder.data(right), Constant) and type(right.value) in (bool, type(None))):
        raise NotCompiled("it uses `is` with other than None, True or False")
    return builder.apply("is", left, right)


def _updated(start: Any, more: Any, builder: Builder) -> Value:
    if isinstance(start, Display) and isinstance(more, Display) and more.kind is dict:
        return Display(dict, start.items + more.items, start.names + more.names)
    return builder.apply("|", start, builder.apply("mapping", more))


def _dict(keys: Sequence[Any], values: Sequence[Any], builder: Builder) -> Value:
    if all(isinstance(key, Constant) and type(key.value) is str for key in keys):
        return replace(builder.display(dict, values), names=tuple(key.value for key in keys))
    pairs = [builder.display(tuple, pair) for pair in zip(keys, values, strict=True)]
    return builder.apply("dict", builder.display(list, pairs))
