"""What a module does when it is imported, besides giving values to names.

A statement such as `getcontext().prec = 5` changes what functions compute, and none of them refers to it.
"""

import ast
import warnings
from typing import NamedTuple

_DEFINITIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef
# ringmr reads these from a job file.
_JOB_PARTS = {"mapper", "combiner", "reducer", "finalize", "sort_values", "steps", "pipeline"}
# Calls of these, and of their attributes, only make values.
_MAKING = {
    *("bytes", "dict", "float", "frozenset", "int", "len", "list", "max", "min", "open", "range", "set"),
    *("sorted", "str", "sum", "tuple", "zip", "collections", "functools", "itertools", "json", "math"),
    *("operator", "re", "ringmr", "Counter", "date", "datetime", "Decimal", "defaultdict", "namedtuple"),
    *("partial", "Path", "timedelta"),
}


class Effects(NamedTuple):
    statements: list[str]  # With no comments or line numbers.
    names: list[str]  # The globals that they read.


def _parsed(source: str | bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def without_comments(source: str | bytes) -> str | bytes:
    """Equal for sources that differ only in comments and layout."""
    try:
        return ast.dump(_parsed(source))
    except (SyntaxError, ValueError):
        return source


def effects_of(source: str | bytes) -> Effects:
    module = _parsed(source)
    read = _names_read(module) | _JOB_PARTS
    kept = [each for each in module.body if _has_effect(each, read)]
    return Effects(list(map(ast.dump, kept)), sorted(set().union(*map(_names_read, kept))))


def _names_read(tree: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(tree) if type(each) is ast.Name and type(each.ctx) is ast.Load}


def _only_makes(call: ast.Call) -> bool:
    callee = call.func
    while isinstance(callee, ast.Attribute | ast.Subscript | ast.Call):
        callee = callee.func if isinstance(callee, ast.Call) else callee.value
    return callee.id in _MAKING if isinstance(callee, ast.Name) else isinstance(callee, ast.Constant)


def _has_effect(statement: ast.stmt, read: set[str]) -> bool:
    """An import or a call whose result nobody reads is there for its effect. Another call may have one."""
    match statement:
        case ast.Import(names) | ast.ImportFrom(_, names):
            return not read.issuperset((each.asname or each.name).partition(".")[0] for each in names)
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
            calls = [each for each in ast.walk(value) if type(each) is ast.Call]
            if name in read:
                return name not in _JOB_PARTS and not all(map(_only_makes, calls))
            return bool(calls)
        case ast.Assign([ast.Tuple(targets)], ast.Tuple() as value) if all(
            type(t) is ast.Name for t in targets
        ):
            return any(type(each) is ast.Call for each in ast.walk(value))
        case ast.Expr(ast.Constant()):
            return False
        case ast.If(test, _, []) if ast.unparse(test) == "__name__ == '__main__'":
            return False
    if isinstance(statement, _DEFINITIONS):
        return bool(statement.decorator_list) and statement.name not in read
    return True
