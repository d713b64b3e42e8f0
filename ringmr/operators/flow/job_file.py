"""Which of a job file's names make its job, and refusing those that were meant to but would be ignored."""

import ast
from collections.abc import Collection, Mapping
from difflib import SequenceMatcher
from typing import Any

from ringmr.errors import BadInput

_NEAR_MISSES = {
    "mapper": ("map", "maper", "map_fn", "mapfn", "map_func", "mapping"),
    "combiner": ("combine", "combinor", "combine_fn"),
    "reducer": ("reduce", "reducor", "reduce_fn", "reducefn", "reduce_func", "reducers"),
    "finalize": ("finalise", "finalizer", "finaliser"),
    "sort_values": ("sort_value", "sortvalues"),
    "setup": ("set_up",),
}
_OTHER_SYSTEMS_HOOKS = (
    "cleanup",
    "teardown",
    "partitioner",
    "mapper_init",
    "mapper_final",
    "reducer_init",
    "reducer_final",
)
_SIMILARITY_MIN = 0.8


def definitions(names: Mapping[str, Any], wanted: Collection[str], source: str) -> dict[str, Any]:
    """Those of the `wanted` names that the file means as parts of its job."""
    unused = _unused(source) & names.keys()
    for found, value in names.items():
        is_own_function = callable(value) and getattr(value, "__module__", None) == names["__name__"]
        if found in unused and is_own_function and found in _OTHER_SYSTEMS_HOOKS:
            raise BadInput(f"the job defines `{found}`, which nothing would call; a job has no such function")
        for name in (name for name in wanted if name not in names):
            is_near = name in _NEAR_MISSES and found.lower() in (name, *_NEAR_MISSES[name])
            # An import such as functools.reduce is no attempt at a reducer.
            is_plain_miss = is_near and (is_own_function or isinstance(value, str))
            is_candidate = found in unused and found not in wanted and _could_be(name, value)
            if is_plain_miss or (is_candidate and (is_near or _is_similar(found, name))):
                raise BadInput(f"the job defines `{found}`; it must be called `{name}`")
    return _meant({name: names[name] for name in wanted if name in names}, unused)


def settings(names: Mapping[str, Any], wanted: Collection[str], source: str) -> list[Any]:
    """The values of those names, or None where the file has a use of its own for one, such as a tax rate."""
    unused = _unused(source) if any(name in names for name in wanted) else ()
    return [names.get(name) if name in unused else None for name in wanted]


def _unused(source: str) -> set[str]:
    """The names that the file assigns or defines, and never reads."""
    defined, read = set[str](), set[str]()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Name):
            (read if isinstance(node.ctx, ast.Load) else defined).add(node.id)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            defined.add(node.name)
    return defined - read


def _is_similar(found: str, name: str) -> bool:
    return SequenceMatcher(None, found.lower(), name).ratio() >= _SIMILARITY_MIN


def _could_be(name: str, value: Any) -> bool:
    if name == "sort":
        return value is True
    if name == "steps":
        return isinstance(value, list | tuple) and any(isinstance(each, Mapping) for each in value)
    return callable(value) or (name in ("reducer", "combiner") and isinstance(value, str | Mapping))


def _meant(given: dict[str, Any], unused: set[str]) -> dict[str, Any]:
    steps = given.get("steps")
    if _could_be("steps", steps):
        # A function that is called `mapper` may be there only for a step to use.
        used = [id(each) for step in given["steps"] if isinstance(step, Mapping) for each in step.values()]
        return {
            name: each for name, each in given.items() if id(each) not in used or name in {"sort", *unused}
        }
    if "mapper" in given or "reducer" in given:
        # Then `steps` and `pipeline` are just names, if the file has a use for them or they hold plain data.
        return {
            name: each
            for name, each in given.items()
            if name not in ("steps", "pipeline") or (name in unused and _holds_functions(each))
        }
    if steps is None and "pipeline" not in given:
        raise BadInput("the job defines no `mapper(key, value)`, `steps` or `pipeline(data)`")
    return given


def _holds_functions(value: Any) -> bool:
    if isinstance(value, Mapping):
        value = list(value.values())
    return any(map(_holds_functions, value)) if isinstance(value, list | tuple) else callable(value)
