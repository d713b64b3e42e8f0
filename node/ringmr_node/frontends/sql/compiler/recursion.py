"""A recursive CTE whose steps read too much for one task: each step is a subjob, and then a table."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

import msgspec

from ringmr.errors import BadInput
from ringmr_node.frontends.sql.compiler import nodes
from ringmr_node.frontends.sql.compiler.found import Results
from ringmr_node.frontends.sql.compiler.nodes import Node, Recursion
from ringmr_node.frontends.sql.compiler.terms import NOT_DISTINCT, cast, column, operation
from ringmr_node.frontends.sql.model import Found, Table


def in_subjobs(node: Recursion, results: Results, workers: int) -> Node:
    """A scan of all the steps' rows. It raises `NeedsRows` until a step has given none."""
    done: list[Found] = []
    step = _first_step(node)
    for number in count():
        done.append(results.rows(f"step {number} of {node.name}", step, node.types))
        sizes = [sum(block.size for block in each.table.blocks) for each in done]
        if sum(sizes) > workers * nodes.RECURSION_BYTES_MAX + nodes.RECURSION_GROWTH_MAX * sizes[0]:
            raise BadInput(node.too_large)
        if number and not any(block.records for block in done[-1].table.blocks):
            break
        step = _next_step(node, done)
    return _scan(node, done, {id: id for id in node.columns})


def first_two_steps(node: Recursion) -> Node:
    """For EXPLAIN, which runs nothing."""

    def first(origins: dict[str, str]) -> Node:
        return nodes.Project((_first_step(node),), [], {id: column(each) for id, each in origins.items()})

    sides = node.child, _reading(node.children[1], node.table, first, "")
    return nodes.Combine(sides, "UNION ALL", node.origins)


def _side(node: Recursion, at: int, rows: Node) -> Node:
    values = {id: cast(column(each[at]), node.types[id]) for id, each in node.origins.items()}
    side = nodes.Project((rows,), [], values)
    return nodes.Group((side,), node.columns, {}) if node.operator == "UNION" else side


def _first_step(node: Recursion) -> Node:
    return _side(node, 0, node.child)


def _next_step(node: Recursion, done: list[Found]) -> Node:
    def last(origins: dict[str, str]) -> Node:
        return _scan(node, done[-1:], origins)

    step = _side(
        node, 1, _reading(node.children[1], node.table, last, f", in step {len(done)} of {node.name}")
    )
    if node.operator != "UNION":
        return step
    seen = {f"{id}s": id for id in node.columns}
    same = [operation(NOT_DISTINCT, column(id), column(other)) for other, id in seen.items()]
    return nodes.Join((step, _scan(node, done, seen)), "ANTI", same)


def _reading(part: Node, table: str, rows: Callable[[dict[str, str]], Node], suffix: str) -> Node:
    """With these rows as the step before. A recursion within it is then another one at each step."""
    if table not in part.free:
        return part
    if isinstance(part, nodes.StepBefore):
        return rows(part.origins)
    part = replace(part, name=part.name + suffix) if isinstance(part, Recursion) else part
    return part.over(*(_reading(child, table, rows, suffix) for child in part.children))


def _scan(node: Recursion, steps: list[Found], origins: dict[str, str]) -> Node:
    """`origins` has the recursion's column for each id."""
    table: Table = msgspec.structs.replace(
        steps[0].table,
        blocks=[block for each in steps for block in each.table.blocks],
        kept=[at for each in steps for at in each.table.kept or ()],
    )
    names = dict(zip(node.columns, table.schema, strict=True))
    scan = nodes.Scan((), node.name, table, {f"{id}r": names[each] for id, each in origins.items()})
    values = {id: cast(column(f"{id}r"), node.types[each]) for id, each in origins.items()}
    return nodes.Project((scan,), [], values)
