"""Neighbouring steps as one loop, which saves an iterator and a call from C for each step and item."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import groupby
from types import CodeType, FunctionType
from typing import Any

from ringmr.data.encoding.collectors import as_pair
from ringmr.operators.calls.caller import current
from ringmr.operators.calls.paced import Paced
from ringmr.operators.flow import folding, narrow
from ringmr.operators.flow.functions import CheckedCall
from ringmr.operators.flow.narrow import EachCall, EachItem, Stream, Transform

_LOOP_STEPS_MAX = 12  # Python allows only 20 nested blocks.
_STEPS_MAX = 100  # Each loop has a frame, so very many steps in a stage would overflow the stack.
_HALVES = "key, value = {item} if type({item}) is tuple and len({item}) == 2 else as_pair({item})"
# For each kind of step: a statement that needs the item, if any, and then the item that it hands on.
_SOURCES: dict[Any, tuple[str, str]] = {
    map: ("", "{f}({item})"),
    filter: ("if {f}({item}):", "{item}"),
    narrow.flat_map: ("for each in {f}({item}):", "each"),
    narrow.key_by: ("", "({f}({item}), {item})"),
    narrow.map_values: (_HALVES, "(key, {f}(value))"),
    narrow.finalize: (_HALVES, "(key, {f}(key, value))"),
    narrow.field: (_HALVES, "(value if {f} else key)"),
    narrow.with_key: ("", "({f}, {item})"),
    narrow.with_value: ("", "({item}, {f})"),
    folding.as_values: (_HALVES, "(key, (False, value))"),
}


def in_loops(steps: Sequence[Any]) -> list[Any]:
    """As many steps, to the same effect. The first of a run does all its work."""
    if current().guards or len(steps) > _STEPS_MAX:
        return list(steps)
    found: list[Any] = []
    for can_fuse, group in groupby(steps, _can_fuse):
        run = list(group)
        for part in (run[at : at + _LOOP_STEPS_MAX] for at in range(0, len(run), _LOOP_STEPS_MAX)):
            # By itself, such a step is a loop in C.
            is_quick = len(part) == 1 and getattr(part[0], "wrap", None) in (map, filter, narrow.flat_map)
            found += [_one_loop(part), *[_unchanged] * (len(part) - 1)] if can_fuse and not is_quick else part
    return found


def _can_fuse(step: Any) -> bool:
    is_plain = type(step) is EachItem or (type(step) is EachCall and not isinstance(step.function, Paced))
    return is_plain and step.wrap in _SOURCES


def _unchanged(stream: Stream) -> Stream:
    return stream


def _one_loop(steps: Sequence[EachCall | EachItem]) -> Transform:
    def transform(stream: Stream) -> Stream:
        names: dict[str, Any] = {"as_pair": as_pair}
        for at, step in enumerate(steps):
            name = f"step{at}"
            names[name] = _first_call(step, names, name) if isinstance(step, EachCall) else step.argument
        stream.items = FunctionType(_code_of(tuple(step.wrap for step in steps)), names)(stream.items)
        return stream

    return transform


def _first_call(step: EachCall, names: dict[str, Any], name: str) -> Callable[..., Any]:
    """As in EachCall, only the first result is checked, unless it had to be awaited."""
    checked = CheckedCall(step.name, step.function, may_yield=step.may_yield)

    def call(*arguments: Any) -> Any:
        result = checked(*arguments)
        names[name] = checked if checked.has_awaited else step.function
        return result

    return call


@lru_cache(64)
def _code_of(kinds: tuple[Any, ...]) -> CodeType:
    """Only the text of this module goes into it. What passes between calls is in no variable."""
    lines, indent, item = ["def loop(items):", " try:", "  for item in items:"], "   ", "item"
    for at, kind in enumerate(kinds):
        statement, result = _SOURCES[kind]
        if (statement + result).count("{item}") > 1 and not item.isidentifier():
            lines.append(f"{indent}item = {item}")
            item = "item"
        if statement:
            lines.append(indent + statement.format(f=f"step{at}", item=item))
            indent += " " * statement.endswith(":")
        item = result.format(f=f"step{at}", item=item)
    lines += [f"{indent}yield {item}", " except StopIteration as error:"]
    lines.append("  raise RuntimeError('a function raised StopIteration') from error")
    module = compile("\n".join(lines), f"{__file__}:loop", "exec")
    return next(each for each in module.co_consts if isinstance(each, CodeType))
