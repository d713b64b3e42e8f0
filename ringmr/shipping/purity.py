"""Telling code that cannot change its process, so that its workers can go on to another job.

A fork costs more than a small job does. Code is pure here if it uses only the builtins and modules listed
below, makes no class and sets no attribute. This guards against accidents, and is no sandbox.
"""

import builtins
import dis
import warnings
from functools import lru_cache
from types import CellType, CodeType, GenericAlias, ModuleType, NoneType, UnionType

_MODULES = {
    *("collections", "functools", "heapq", "itertools", "json", "math", "operator", "re", "ringmr"),
    *("collections.abc", "typing"),
}
_BUILTINS = {
    *("abs", "all", "any", "bool", "bytes", "chr", "dict", "divmod", "enumerate", "filter", "float"),
    *("format", "frozenset", "int", "isinstance", "iter", "len", "list", "map", "max", "min", "next", "ord"),
    *("pow", "print", "range", "repr", "reversed", "round", "set", "slice", "sorted", "str", "sum", "tuple"),
    "zip",
}
_OTHER_BUILTINS = {name for name in vars(builtins) if name.islower()} - _BUILTINS
_CHANGES = {"STORE_ATTR", "DELETE_ATTR", "LOAD_BUILD_CLASS"}
_LOOKUPS = {"LOAD_GLOBAL", "LOAD_NAME"}
_INSIDES = "_", "gi_", "tb_"  # Through such attributes, code reaches anything.
_OF_PICKLE = CellType, CodeType, getattr, type, vars  # Builtins that pickle itself uses.
_RUNS_PROGRAMS = "ringmr.operators.flow.piping"


@lru_cache(256)  # A loop of small jobs sends the same functions each time.
def _is_pure_code(code: CodeType) -> bool:
    for step in dis.get_instructions(code):
        if step.opname in _CHANGES or (step.opname in _LOOKUPS and step.argval in _OTHER_BUILTINS):
            return False
        if step.opname == "IMPORT_NAME" and step.argval not in _MODULES:
            return False
    if any(name.startswith(_INSIDES) and name not in ("_", "__doc__") for name in code.co_names):
        return False
    return all(_is_pure_code(each) for each in code.co_consts if isinstance(each, CodeType))


def is_pure_source(source: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            return _is_pure_code(compile(source, "", "exec", dont_inherit=True))
    except (SyntaxError, ValueError):
        return False


def is_pure(value: object) -> bool:
    """For what a pickle holds, other than the user's own functions. Its parts are judged by themselves."""
    if isinstance(value, CodeType):
        return _is_pure_code(value)
    if isinstance(value, ModuleType):
        return value.__name__ in _MODULES
    if (
        value is GenericAlias or value is NoneType or isinstance(value, GenericAlias | UnionType)
    ):  # In annotations.
        return True
    named = value if hasattr(value, "__qualname__") else type(value)
    owner = getattr(named, "__objclass__", named)  # The type, for a method such as `str.split`.
    module = getattr(owner, "__module__", None) or ""
    if module == "builtins":
        return owner in _OF_PICKLE or getattr(owner, "__name__", "") in _BUILTINS
    return module != _RUNS_PROGRAMS and module.partition(".")[0].lstrip("_") in (*_MODULES, "cloudpickle")
