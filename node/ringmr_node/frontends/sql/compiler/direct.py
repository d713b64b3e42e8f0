"""Whether each task should compute one side of a join for itself, from tables that every node can read.

That saves the stages of a broadcast or a shuffle, and repeats the side's work in every task. Where both
sides' files are in the order of the join's key, a task reads only the row groups between its own least and
greatest keys, and little is repeated.
"""

from typing import NamedTuple

from ringmr.data.filesystems.access import kind_of
from ringmr.data.formats.transfer import INLINE_BYTES_MAX
from ringmr_node.frontends.sql.compiler import nodes
from ringmr_node.frontends.sql.compiler.estimates import Estimates
from ringmr_node.frontends.sql.compiler.join_placement import Side, cost_of_meeting
from ringmr_node.frontends.sql.compiler.nodes import Node
from ringmr_node.frontends.sql.compiler.stages import Fragment, Stages
from ringmr_node.frontends.sql.compiler.terms import Term, equated

_FILES_MAX = 64  # Of one table. Each task is sent the list, and opens them all.
_WORK_COST = 0.06  # Of scanning a byte, against that of shuffling one.
_GROUP_WORK = 3  # Of grouping a byte, against that of scanning one.
_REPEATABLE = {"count", "count_star", "sum", "avg", "min", "max"}  # No order or tie decides their value.

Bounds = dict[str, str]  # For a column: the scanned column of the task's own rows that it must equal.


class Computed(NamedTuple):
    fragment: Fragment
    rows: float  # In each task.


class _Load(NamedTuple):
    work: float  # In bytes scanned.
    share: float  # Of the node's rows, which a task computes.


def is_computable(node: Node) -> bool:
    """Whether any task can compute all its rows from files, and will get the same rows as any other."""
    return not (node.free or node.volatile) and all(map(_is_repeatable, node.walk()))


def _is_repeatable(node: Node) -> bool:
    match node:
        case nodes.Scan(table=table):
            if not (files := table.files):
                are_inline = all(block.inline is not None for block in table.blocks) and not table.parts
                return are_inline and sum(block.size for block in table.blocks) <= INLINE_BYTES_MAX
            if not 0 < len(ranges := files.source.ranges) <= _FILES_MAX:
                return False
            is_local = all(
                kind_of(each.file.location_in(files.source.reading.root)) == "local" for each in ranges
            )
            return is_local and {*files.survey.facts, *files.folder_columns}.issuperset(node.stored.values())
        case nodes.Group():
            return all(term.function in _REPEATABLE for term in node.terms)
        case nodes.Sort():
            return not node.cuts or _is_one_row(node.child)
        case nodes.Join():
            return "ASOF" not in node.kind
    return isinstance(node, nodes.Filter | nodes.Project | nodes.Apply | nodes.Constant)


def _is_one_row(node: Node) -> bool:
    if isinstance(node, nodes.Project) and not any(term.expands for term in node.terms):
        return _is_one_row(node.child)
    return isinstance(node, nodes.Group) and not node.kept


def equal_columns(conditions: list[Term], left: list[str], right: list[str]) -> list[tuple[str, str]]:
    """The pairs of columns that are equal, and so not NULL, in every row that meets the conditions."""
    pairs = equated((each for each in conditions if each.bare.kind == "="), left, right)
    return [(first.id, second.id) for first, second in pairs if first.id and second.id]


def _below(node: Node, bounds: Bounds) -> list[Bounds]:
    """For each child, the bounds outside which none of its rows matters."""
    match node:
        case nodes.Filter():
            return [bounds]
        case nodes.Project():
            return [
                bounds | {term.id: bounds[id] for id, term in node.values.items() if term.id and id in bounds}
            ]
        case nodes.Group():
            return [{id: bounds[id] for id in node.kept if id in bounds}]
        case nodes.Join() if node.kind != "FULL" and not node.is_lateral:
            left, right = (child.columns for child in node.children)
            own = {id: bounds[id] for id in (left + right if node.kind == "INNER" else left) if id in bounds}
            pairs = equal_columns(node.conditions, left, right)
            return [
                own | {first: own[second] for first, second in pairs if second in own},
                own | {second: own[first] for first, second in pairs if first in own},
            ]
    return [{} for _ in node.children]


class DirectReads:
    def __init__(self, stages: Stages, estimates: Estimates) -> None:
        self._stages = stages
        self._estimates = estimates

    def work(self, node: Node) -> float:
        return self._load(node, {}, 1).work

    def beside(self, own: Side, other: Node, equal: list[tuple[str, str]], kind: str) -> Computed | None:
        """All the rows of `other` that a task of `own` can match, if that is the cheapest way to get them."""
        if not (self._stages.limits.reads_whole and is_computable(other)):
            return None
        stages, limits, tasks = self._stages, self._stages.limits, self._stages.tasks(own.relation)
        ordered = stages.ordered_columns(own.relation)
        bounds = {theirs: ours for ours, theirs in equal if ours in ordered}
        load = self._load(other, bounds, tasks)
        rows, size = self._estimates.rows(other), self._estimates.size(other)
        if (
            size * load.share > limits.gather_bytes
            or min(size * load.share, own.size / tasks) > limits.slot_bytes
        ):
            return None
        # A worker that has no task of this stage is as much lost as one that repeats work.
        repeated = load.work * max(tasks, stages.capacity.workers) - self.work(other)
        joins = sum(isinstance(each, nodes.Join | nodes.Apply | nodes.Group) for each in other.walk())
        saved = cost_of_meeting(limits, own, rows, size, kind) + joins * limits.stage_bytes
        if repeated * _WORK_COST > saved:
            return None
        return Computed(self._computed(other, bounds), rows * load.share)

    def _load(self, node: Node, bounds: Bounds, tasks: int) -> _Load:
        if isinstance(node, nodes.Scan):
            files = node.table.files
            overlaps = [
                files.overlap(name) or 1 for id, name in node.stored.items() if files and id in bounds
            ]
            share = min(1, 1 / tasks + min(overlaps, default=1))
            return _Load(self._estimates.size(node) * share, share)
        loads = [self._load(*each, tasks) for each in zip(node.children, _below(node, bounds), strict=True)]
        work = sum(each.work for each in loads)
        if isinstance(node, nodes.Join | nodes.Apply | nodes.Group):
            taken = sum(
                self._estimates.size(c) * each.share for c, each in zip(node.children, loads, strict=True)
            )
            work += taken * (_GROUP_WORK if isinstance(node, nodes.Group) else 1)
        return _Load(work, min((each.share for each in loads), default=1.0))

    def _computed(self, node: Node, bounds: Bounds) -> Fragment:
        if isinstance(node, nodes.Scan):
            return self._stages.whole(node, [], bounds)
        if isinstance(node, nodes.Filter) and isinstance(node.child, nodes.Scan):
            parts = [self._stages.whole(node.child, node.conditions, bounds)]
        else:
            parts = [self._computed(*each) for each in zip(node.children, _below(node, bounds), strict=True)]
        return Fragment("").then(node.sql(*(each.sql for each in parts)), "", *parts)
