"""In a worker: what each stage of a Python job depends on, besides its input."""

import os
import sys
import zlib
from typing import Any

from ringmr.model.plan import Stage
from ringmr.model.reuse import Fingerprint
from ringmr.model.submission import Code
from ringmr.operators.flow.batch_step import ends_in_join, is_batch_step, passing_steps
from ringmr.operators.flow.steps import Flow
from ringmr.operators.reducing.reduction import Reduction
from ringmr.shipping.bundle import Bundle, Member
from ringmr.shipping.fingerprint import content_of, fingerprint
from ringmr_node.frontends.python.graph import decode_operator

_WITHOUT_COLUMNS = {"text", "jsonl", "range"}


class Steps:
    """Describes steps without their numbers, so that a stage is the same in any job that has it."""

    def __init__(self, flow: Flow, formats: set[str]) -> None:
        self._flow, shape = flow, flow.shape
        has_batches = any(is_batch_step(shape, at) for at in range(len(shape.steps)))
        # How a later step or an action takes tables changes what an earlier stage keeps of their types.
        self._has_tables = has_batches or not _WITHOUT_COLUMNS.issuperset(formats)
        self._passing = passing_steps(shape) if self._has_tables else set()

    def of(self, stage: Stage) -> list[Any]:
        flow, output = self._flow, stage.output
        described: list[Any] = [self._operator(each.payload) for each in stage.operators]
        if output.payload and (following := decode_operator(output.payload)).kind == "reduce":
            described.append(_before_shuffle(flow.actions[following.step]))
        if output.kind == "result":
            described.append(flow.any_elements)
            if self._has_tables:
                described.append((flow.shape.result == "table", ends_in_join(flow.shape)))
        return described

    def _operator(self, payload: bytes) -> Any:
        kind, index = decode_operator(payload)
        if index >= len(self._flow.actions) or kind == "cut":  # A request may add a sort.
            return kind
        step = self._flow.shape.steps[index]
        action = self._flow.actions[index] if kind == step.kind else None
        name = "" if step.kind == "scan" else step.name  # A scan's is that of its input.
        return kind, name, step.optional, step.count, step.fixes_tasks, index in self._passing, action


def _before_shuffle(reduction: Reduction) -> Any:
    """A reducer that is a function runs only after it."""
    return reduction.combiner if callable(reduction.reducer) else ("built in", reduction.reducer)


def parameters_of(code: Code) -> dict[str, Any]:
    parts = {f"the parameter {name}": value for name, value in code.params.items()}
    if (names := list(code.params)) != sorted(names):  # Code that loops over them sees their order.
        parts["the order of the parameters"] = names
    return parts


def files_of(code: Code, folder: str, prints: list[Fingerprint]) -> dict[str, Any]:
    """The job's files that any stage may read. Modules count through the functions that reach them.

    A Python file that nothing has imported is a script or is imported by a computed name, and may import any.
    """
    bundle = Bundle.decode(code.bundle)
    loaded = {getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())}
    parts = {part for each in prints for part in each.parts}

    def is_reached(path: str) -> bool:
        top = path.partition("/")[0].removesuffix(".py")
        return path.endswith(".py") and (
            os.path.join(folder, path) in loaded or f"the files of {top}" in parts
        )

    reached = set(filter(is_reached, bundle.members))
    has_script = any(
        path.endswith(".py") or each.is_archive
        for path, each in bundle.members.items()
        if path not in reached
    )
    return {
        f"the file {path}": _content(path, member, is_data=bundle.has_side_data and path not in reached)
        for path, member in bundle.members.items()
        if has_script or path not in reached
    }


def _content(path: str, member: Member, is_data: bool) -> Any:
    if member.attachment:
        return member.attachment, member.offset, member.size, member.executable, member.is_archive
    data = zlib.decompress(member.packed)
    return data if is_data else content_of(path, data), member.executable, member.is_archive


def stage_prints(
    flow: Flow, setups: list[Any], stages: list[Stage], formats: set[str], folder: str
) -> list[Fingerprint]:
    steps = Steps(flow, formats)
    return [fingerprint(setups, *steps.of(stage), folder=folder) for stage in stages]
