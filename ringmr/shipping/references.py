"""What a function's bytecode says, apart from its place in a file, and which outside names it reads."""

import dis
import re
from functools import lru_cache
from itertools import takewhile
from types import CodeType
from typing import Any, NamedTuple

from ringmr.closures import nested_code

_OF_GLOBALS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_OF_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD"}
_READ_ANY_GLOBAL = {("globals",), ("eval",), ("exec",)}
_FIND_ANY_MODULE = {"import_module", "__import__", "modules", "resolve_name"}
_LEAD_TO_ANY_GLOBAL = {"__globals__", "f_globals", "__subclasses__"}
# pandas, numexpr and DuckDB look up the words of such a text among their caller's globals.
_READ_WORDS = {"query", "eval", "evaluate", "sql", "execute"}
_WORD = re.compile(r"[^\W\d]\w*")


class References(NamedTuple):
    paths: list[tuple[str, ...]]  # Each global that is read, with the attributes that are taken from it.
    words: list[str]  # Which may name globals.
    reads_any: bool
    finds_any_module: bool


def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]


def meaning(code: CodeType) -> tuple[Any, ...]:
    """All of the code but its file and lines."""
    bytecode, constants = code.co_code, code.co_consts
    if "__firstlineno__" in code.co_names:  # The body of a class stores its line, from Python 3.13 on.
        steps = _instructions(code)
        at = next(at for at, step in enumerate(steps) if step.argval == "__firstlineno__")
        del steps[at - 1]
        bytecode = bytes(step.opcode for step in steps)
        constants = tuple(step.argval for step in steps)
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    return code.co_name, counts, names, bytecode, code.co_exceptiontable, constants


@lru_cache(1024)
def references(code: CodeType) -> References:
    paths: dict[tuple[str, ...], None] = {}
    words: dict[str, None] = {}
    reads_any = False
    for each in nested_code(code):
        steps = _instructions(each)
        for at, step in enumerate(steps):
            if step.opname in _OF_GLOBALS:
                following = (steps[later] for later in range(at + 1, len(steps)))
                attributes = takewhile(lambda later: later.opname in _OF_ATTRIBUTES, following)
                paths[step.argval, *(attribute.argval for attribute in attributes)] = None
        reads_any = reads_any or not _LEAD_TO_ANY_GLOBAL.isdisjoint(each.co_names)
        if not _READ_WORDS.isdisjoint(each.co_names):
            texts = " ".join(constant for constant in each.co_consts if isinstance(constant, str))
            words |= dict.fromkeys(_WORD.findall(texts))
    reads_any = reads_any or any(path[:2] in _READ_ANY_GLOBAL for path in paths)
    finds_any_module = any(not _FIND_ANY_MODULE.isdisjoint(each.co_names) for each in nested_code(code))
    return References(list(paths), list(words), reads_any, finds_any_module)
