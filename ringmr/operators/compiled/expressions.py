"""The instructions that only replace some symbols on the stack with their result."""

import dis
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ringmr.operators.compiled.builder import Builder, Outside
from ringmr.operators.compiled.tree import Constant, Display, NotCompiled, Value

_CONVERSIONS = None, "str", "repr", "ascii"
_IN_WORDS = {
    "STORE_GLOBAL": "assigns to a global",
    "STORE_ATTR": "assigns to an attribute",
    "STORE_SUBSCR": "assigns to an item",
    "IMPORT_NAME": "imports a module",
    "BEFORE_WITH": "has a `with`",
    "LOAD_SPECIAL": "has a `with`",
    "UNARY_INVERT": "uses `~`",
    "LIST_EXTEND": "unpacks a sequence with `*`",
    "SET_UPDATE": "unpacks a sequence with `*`",
    "DICT_UPDATE": "unpacks a dict with `**`",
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
            return apply("slice", *popped(stack, number))
        case "BINARY_SLICE":
            cut = apply("slice", *popped(stack, 2))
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
        case "LIST_EXTEND" if number == 1 and isinstance(stack[-1], Constant):
            start, added = popped(stack, 2)
            if isinstance(start, Display) and type(added.value) is tuple:
                return Display(list, (*start.items, *map(Constant, added.value)))
        case "BUILD_MAP":
            both = popped(stack, 2 * number)
            return _dict(both[::2], both[1::2], builder)
        case "BUILD_CONST_KEY_MAP":
            return _dict(list(map(Constant, pop().value)), popped(stack, number), builder)
    raise NotCompiled(f"it {_IN_WORDS.get(name, f'needs the instruction {name}')}")


def _identical(left: Any, right: Any, builder: Builder) -> Value:
    if right is ASSERTION_ERROR:
        return Constant(False)
    if not (isinstance(right := builder.data(right), Constant) and type(right.value) in (bool, type(None))):
        raise NotCompiled("it uses `is` with other than None, True or False")
    return builder.apply("is", left, right)


def _dict(keys: Sequence[Any], values: Sequence[Any], builder: Builder) -> Value:
    if all(isinstance(key, Constant) and type(key.value) is str for key in keys):
        return replace(builder.display(dict, values), names=tuple(key.value for key in keys))
    pairs = [builder.display(tuple, pair) for pair in zip(keys, values, strict=True)]
    return builder.apply("dict", builder.display(list, pairs))
