"""Placing GROUP BY: partial aggregates before the shuffle wherever all the aggregates allow that."""

from dataclasses import replace
from functools import cache

from ringmr_node.frontends.sql.compiler.aggregates import Aggregate, Steps
from ringmr_node.frontends.sql.compiler.join_placement import Side, check_gathering
from ringmr_node.frontends.sql.compiler.nodes import Group, grouped, listed
from ringmr_node.frontends.sql.compiler.stages import Distributed, Stages


def place_group(stages: Stages, node: Group, child: Side, size: float) -> Distributed:
    """`size` is that of the result."""
    relation, keys = child.relation, node.kept
    if relation.is_grouped_by(keys):
        return relation.each(node.sql, node.columns, "group")
    aggregates = [Aggregate(id, term) for id, term in node.values.items()]
    type_of = cache(lambda expression: stages.types(child.relation.parts[0], [expression])[0])
    steps = [each.steps(type_of) or (None if keys else each.state_steps(type_of)) for each in aggregates]
    if all(steps):
        return _in_steps(stages, relation, node, list(filter(None, steps)), size)
    whole = [each for each, found in zip(aggregates, steps, strict=True) if not found]
    values = dict.fromkeys(each.distinct_value for each in whole)
    if not keys and len(values) > 1:
        return _separately(stages, node, child, aggregates)
    if all(each.ignores_repeats(type_of) for each in aggregates):
        relation = relation.each(lambda sql: f"SELECT DISTINCT * FROM ({sql})", relation.columns, "group")
    if len(values) == 1 and (value := whole[0].distinct_value) and child.size > stages.limits.one_task_bytes:
        # By the value too, so that a few large groups still use every task.
        relation = stages.shuffle(relation, [*keys, value], child.size)
        return _in_steps(
            stages, relation, node, [s for each in aggregates if (s := each.steps(type_of, value))], size
        )
    if not keys:
        construct = f"{whole[0].name or 'this aggregate'}() with no GROUP BY"
        check_gathering(child.size, stages.limits, construct, "group, filter or sample first")
    return _together(stages, relation, keys, child.size).each(node.sql, node.columns, "group")


def _together(stages: Stages, relation: Distributed, keys: list[str], size: float) -> Distributed:
    if keys and size > stages.limits.one_task_bytes:
        return stages.shuffle(relation, keys, size)
    return stages.gather(relation)


def _in_steps(
    stages: Stages, relation: Distributed, node: Group, steps: list[Steps], size: float
) -> Distributed:
    keys = node.kept
    partial = [item for each in steps for item in each.partial]
    merged = [item for each in steps for item in each.merged]
    finals = listed([*keys, *(each.final for each in steps)])
    columns = [*keys, *(item.rpartition(" AS ")[2] for item in partial)]
    relation = replace(relation, keys=()).each(lambda sql: grouped(sql, keys, partial), columns, "group")
    return _together(stages, relation, keys, size).each(
        lambda sql: f"SELECT {finals} FROM ({grouped(sql, keys, merged)})", node.columns, "group"
    )


def _separately(stages: Stages, node: Group, child: Side, aggregates: list[Aggregate]) -> Distributed:
    """Distinct counts of different values each need their own shuffle. Each gives one row."""
    held = stages.hold(child.relation)
    results = []
    for value in dict.fromkeys(each.distinct_value for each in aggregates):
        group = replace(
            node, values={each.id: each.term for each in aggregates if each.distinct_value == value}
        )
        columns = [id for id in held.columns if id in group.refs]
        items = listed(columns)
        narrow = held.each(lambda sql, items=items: f"SELECT {items} FROM ({sql})", columns)  # type: ignore[misc]
        size = child.size * max(1, len(columns)) / max(1, len(held.columns))
        results.append(place_group(stages, group, Side(narrow, child.rows, size), 1))
    others = list(map(stages.broadcast, results[1:]))
    joined = "".join(f", ({each.sql})" for each in others)
    return results[0].each(
        lambda sql: f"SELECT {listed(node.columns)} FROM ({sql}){joined}", node.columns, "", *others
    )
