"""Whether a query is so light that one task for each table finishes it sooner than the ring would.

Dividing a query costs a further stage, and each join a shuffle, a broadcast or work that every task repeats.
"""

from math import inf
from typing import NamedTuple

from ringmr_node.frontends.sql.compiler import nodes
from ringmr_node.frontends.sql.compiler.direct import is_computable
from ringmr_node.frontends.sql.compiler.estimates import Estimates
from ringmr_node.frontends.sql.compiler.nodes import Node
from ringmr_node.frontends.sql.compiler.stages import Limits
from ringmr_node.frontends.sql.compiler.terms import Term

# Work is counted in bytes of Parquet columns, of which DuckDB scans about 2 GB a second.
_STORED_WORK = 12  # For each byte of any other table, which may have to be fetched and parsed whole.
_FILE_WORK = 2 << 20  # Of opening one.
_RESULT_WORK = 8
_WORK = {nodes.Group: 3, nodes.Window: 6, nodes.Sort: 3, nodes.Join: 1, nodes.Apply: 1}  # By byte taken in.
_SKIPPING_BYTES_MAX = 512 << 20  # Of columns. It bounds what a wrong guess at skipped row groups can cost.
_LOWER, _UPPER = ("=", ">", ">="), ("=", "<", "<=")


class _Load(NamedTuple):
    work: float
    share: float = 1  # Of the node's estimated rows, at most so many are left by skipping row groups.


def suits_one_task(root: Node, definitions: list[nodes.Definition], limits: Limits) -> bool:
    estimates, trees = Estimates(), [*(each.node for each in definitions), root]
    loads = [_load(tree, estimates) for tree in trees]
    work = sum(each.work for each in loads) + _RESULT_WORK * estimates.size(root) * loads[-1].share
    joins = sum(isinstance(each, nodes.Join | nodes.Apply) for tree in trees for each in tree.walk())
    return work <= min(limits.split_bytes_max, _STORED_WORK * limits.split_bytes * (1 + joins))


def _load(node: Node, estimates: Estimates) -> _Load:
    if isinstance(node, nodes.Scan):
        return _Load(_scan_work(node, estimates, 1))
    if isinstance(node, nodes.Filter) and isinstance(scan := node.child, nodes.Scan):
        read = _share_read(scan, node.conditions) if estimates.size(scan) <= _SKIPPING_BYTES_MAX else 1
        left = read * estimates.rows(scan) / estimates.rows(node)
        return _Load(_scan_work(scan, estimates, read), min(1, left))
    if any(term.expands for term in node.terms):  # Nothing says into how many rows.
        return _Load(inf)
    loads = [_load(child, estimates) for child in node.children]
    taken = sum(estimates.size(child) * each.share for child, each in zip(node.children, loads, strict=True))
    work = sum(each.work for each in loads) + taken * _WORK.get(type(node), 0)
    if isinstance(node, nodes.Filter | nodes.Project | nodes.Sort):
        return _Load(work, loads[0].share)
    if isinstance(node, nodes.Group):
        return _Load(work, min(1, estimates.rows(node.child) * loads[0].share / estimates.rows(node)))
    return _Load(work)


def _scan_work(scan: nodes.Scan, estimates: Estimates, share: float) -> float:
    table = scan.table
    if not table.files:
        return _STORED_WORK * table.as_input().size
    if not is_computable(scan):
        return _STORED_WORK * sum(each.cost for each in table.files.source.ranges)
    return estimates.size(scan) * share + _FILE_WORK * len(table.files.source.ranges)


def _share_read(scan: nodes.Scan, conditions: list[Term]) -> float:
    """Of the row groups, if each column of integers is spread evenly between its least and greatest value."""
    files, shares = scan.table.files, [1.0]
    for id, name in scan.stored.items():
        if not files or (overlap := files.overlap(name)) is None:
            continue
        facts = files.survey.facts[name]
        assert facts.low is not None and facts.high is not None
        ends = [each for condition in conditions for each in _comparisons(id, condition.bare)]
        low = max([facts.low, *(value for kind, value in ends if kind in _LOWER)])
        high = min([facts.high, *(value for kind, value in ends if kind in _UPPER)])
        shares.append(overlap + max(0, high - low + 1) / (facts.high - facts.low + 1))
    return min(shares)


def _comparisons(id: str, condition: Term) -> list[tuple[str, int]]:
    """Those of the column with a whole number that the condition makes."""
    match condition.kind, condition.parts:
        case "BETWEEN", [column, low, high] if column.id == id:
            found = [(">=", low), ("<=", high)]
        case kind, [column, value] if column.id == id:
            found = [(kind, value)]
        case _:
            found = []
    return [(kind, int(value.sql)) for kind, value in found if value.sql.isdecimal() and len(value.sql) <= 20]
