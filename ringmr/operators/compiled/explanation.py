"""What `explain` says of the steps that follow each scan and each shuffle."""

from collections.abc import Sequence
from typing import Any

from ringmr.operators.compiled.combiners import kernels_of
from ringmr.operators.compiled.projection import fields_read
from ringmr.operators.compiled.steps import compile_stage
from ringmr.operators.compiled.tree import NotCompiled
from ringmr.operators.flow.elements import elements_of
from ringmr.operators.flow.narrow import EachCall
from ringmr.operators.flow.steps import Flow
from ringmr.operators.reducing.reduction import Reduction, TwoAtATime

_BROADCAST = (
    "If a `join` sends one side to every task, the steps around it are compiled together or not at all. "
    "That needs an inner, left or right join, and plain data with no key twice on that side."
)


def explanation(flow: Flow) -> list[str]:
    """A line for each run of fused steps."""
    steps, lines = flow.shape.steps, []
    for first in (at for at, step in enumerate(steps) if step.kind in ("scan", "reduce", "sort", "join")):
        fused = [first]
        while len(readers := [at for at, step in enumerate(steps) if fused[-1] in step.parents]) == 1:
            if steps[readers[0]].kind not in ("narrow", "limit"):
                break
            fused += readers
        actions = [flow.actions[at] for at in fused]
        names = [steps[at].name or _name_of(flow.actions[at]) for at in fused]
        if not (listed := ", ".join(filter(None, names[1:]))):
            continue
        if steps[first].kind == "reduce" and not _has_kernel(actions[0]):
            lines.append(f"Not compiled: {listed}. `{names[0]}` gives its results one at a time.")
        else:
            is_scan = steps[first].kind == "scan"
            line = _explained(actions if is_scan else [elements_of, *actions[1:]], names, listed, is_scan)
            needs_numbers = steps[first].kind == "reduce" and line.startswith("Compiled")
            lines.append(f"{line} That holds if it gives numbers." if needs_numbers else line)
    may_broadcast = any(
        each.kind == "join" and each.optional and each.broadcast is not False for each in steps
    )
    if may_broadcast and any(line.startswith("Compiled") for line in lines):
        lines.append(_BROADCAST)
    return lines


def _has_kernel(reduction: Reduction) -> bool:
    reducer = reduction.reducer
    return bool(kernels_of(reducer.function) if isinstance(reducer, TwoAtATime) else reduction.kernel)


def _name_of(action: Any) -> str:
    return action.name if isinstance(action, EachCall) else ""


def _decoded(fields: Sequence[str]) -> str:
    return f"Fields decoded: {', '.join(map(repr, fields)) or 'none'}."


def _explained(actions: list[Any], names: list[str], listed: str, is_scan: bool) -> str:
    try:
        fields, whole = compile_stage(actions).reads
    except NotCompiled:
        read = fields_read(actions) if is_scan else None
        return f"Not compiled: {listed}. {_reason(actions, names)}" + (f" {_decoded(read)}" if read else "")
    if not is_scan:
        return f"Compiled after a large `{names[0]}`: {listed}."
    if whole == "all":
        return f"Compiled for large text, ranges and pairs: {listed}. They use each record whole."
    if whole == "some":
        return f"Compiled for large inputs other than tables: {listed}. They use some records whole."
    return f"Compiled for large files: {listed}. {_decoded(fields)}"


def _reason(actions: list[Any], names: list[str]) -> str:
    """Of the step after the longest beginning that can be compiled."""
    reason = ""
    for count in range(len(actions), 0, -1):
        try:
            compile_stage(actions[:count])
            break
        except NotCompiled as error:
            reason = f"In `{names[count - 1] or 'a later step'}`, {error}."
    return reason
