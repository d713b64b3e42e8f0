"""Binding PIVOT, as two groupings, and UNPIVOT, as lists that are unnested side by side."""

from itertools import product
from math import prod
from typing import NamedTuple

from ringmr.data.formats.rows import COLUMNS_MAX
from ringmr.errors import TooLarge
from ringmr_node.frontends.sql.compiler.catalog import value_of
from ringmr_node.frontends.sql.compiler.clauses import is_aggregate
from ringmr_node.frontends.sql.compiler.context import Context
from ringmr_node.frontends.sql.compiler.dialect import Syntax, folded, printed, reference, refusal
from ringmr_node.frontends.sql.compiler.expressions import Expressions
from ringmr_node.frontends.sql.compiler.grammar import parts_of
from ringmr_node.frontends.sql.compiler.nodes import Group, Project, filtered
from ringmr_node.frontends.sql.compiler.parameters import literal
from ringmr_node.frontends.sql.compiler.scopes import Field, Relation, Scope, visible
from ringmr_node.frontends.sql.compiler.stars import Stars
from ringmr_node.frontends.sql.compiler.subqueries import lifted
from ringmr_node.frontends.sql.compiler.terms import (
    NOT_DISTINCT,
    NULL,
    Term,
    call,
    cast,
    column,
    formed,
    operation,
    string,
    unnested,
)


class _Entry(NamedTuple):
    name: str
    values: list[str | None]  # DuckDB compares them as text.


class _Measure(NamedTuple):
    suffix: str  # Of its columns' names.
    expression: Term
    id: str  # Of its aggregate, for one group and one value.
    if_empty: Term | None  # What that gives over no rows, unless it is NULL.


def pivoted(context: Context, source: Relation, syntax: Syntax, outer: Scope | None) -> Relation:
    """A filtered aggregate for each value would need memory by the square of their number."""
    expressions, pivots = Expressions(context, Scope(source.fields, outer)), syntax["pivots"]
    given = [each for pivot in pivots for each in pivot["pivot_expressions"]]
    keys = {context.new_id(): cast(expressions.bind(each), "VARCHAR") for each in given}
    groups = [found for name in syntax["groups"] if (found := visible(source.fields, name))]
    groups = groups or _others(source, _named_in([*given, *syntax["aggregates"]]))
    measures, aggregates = [], {}
    for each in syntax["aggregates"]:
        term, id = expressions.bind(each), context.new_id()
        aggregates[id] = next(filter(is_aggregate, term.walk()))
        is_named = each["alias"] or len(syntax["aggregates"]) > 1
        suffix = f"_{each['alias'] or printed(each)}" if is_named else ""
        measures.append(_Measure(suffix, term, id, _over_no_rows(context, aggregates[id])))
    if any(each.has("subquery") for each in (*keys.values(), *aggregates.values())):
        raise refusal("a subquery in PIVOT", "move it into the table that is pivoted")
    entries = list(map(_entries, pivots))
    if prod(map(len, entries)) * len(measures) > COLUMNS_MAX:
        raise TooLarge(f"the PIVOT would have over {COLUMNS_MAX:,} columns; filter first, or use GROUP BY")
    cells, results, fields = {}, {}, list(groups)
    for chosen in product(*entries):
        values = (formed(f"({literal(value)})", kind="word") for each in chosen for value in each.values)
        tests = (operation(NOT_DISTINCT, column(id), value) for id, value in zip(keys, values, strict=True))
        test, name = operation("AND", *tests), "_".join(each.name for each in chosen)
        for measure in measures:
            cell, id = context.new_id(), context.new_id()
            cells[cell] = call("any_value", formed("CASE WHEN ", test, " THEN ", column(measure.id), " END"))
            results[id] = _result(measure, column(cell))
            fields.append(Field(name + measure.suffix or "''", id))
    ids = list(dict.fromkeys(each.id for each in groups))
    narrow = Group((Project((source.node,), source.node.columns, keys),), [*ids, *keys], aggregates)
    return Relation(Project((Group((narrow,), ids, cells),), ids, results), fields)


def _over_no_rows(context: Context, aggregate: Term) -> Term | None:
    kind, text = value_of(
        f"(SELECT (typeof({aggregate.sql}), CAST({aggregate.sql} AS VARCHAR)) "
        f"FROM ({context.no_rows_with(aggregate.refs)}))"
    )
    return None if text is None else cast(string(text), kind)


def _result(measure: _Measure, cell: Term) -> Term:
    value = formed("coalesce(", cell, ", ", measure.if_empty, ")") if measure.if_empty else cell
    return measure.expression.rewritten(lambda part: value if is_aggregate(part) else None)


def _named_in(expressions: list[Syntax]) -> list[str]:
    parts = (part for each in expressions for kind, part in parts_of(each) if kind == "COLUMN_REF")
    return [part["column_names"][-1] for part in parts]


def _others(source: Relation, names: list[str]) -> list[Field]:
    used = set(map(folded, names))
    return [each for each in source.fields if not each.hidden and folded(each.name) not in used]


def _parts(expression: Syntax) -> list[Syntax]:
    is_row = expression.get("function_name") == "row"
    return [each["expression"] for each in expression["arguments"]] if is_row else [expression]


def _entries(pivot: Syntax) -> list[_Entry]:
    def text(value: Syntax) -> str:
        if value["class"] == "COLUMN_REF":  # A bare word stands for itself.
            return literal(value["column_names"][-1])
        is_string = value["class"] == "CONSTANT" and value["literal"]["kind"] == "STRING"
        return literal(value["literal"]["text"]) if is_string else f"CAST({printed(value)} AS VARCHAR)"

    rows = []
    for entry in pivot["entries"]:
        given = [entry["star_expr"]] if entry["star_expr"] else []
        given = _parts(*given) if given and len(pivot["pivot_expressions"]) > 1 else given
        texts = [*(literal(each.get("value")) for each in entry["values"]), *map(text, given)]
        rows.append(f"[{', '.join(texts)}]")
    return [
        _Entry(entry["alias"] or "_".join("NULL" if each is None else each for each in values), values)
        for entry, values in zip(pivot["entries"], value_of(f"[{', '.join(rows)}]"), strict=True)
    ]


def unpivoted(context: Context, source: Relation, syntax: Syntax, outer: Scope | None) -> Relation:
    (pivot,), scope, node = syntax["pivots"], Scope(source.fields, outer), source.node
    names, rows, used = [], [], []
    for entry in pivot["entries"]:
        if entry["values"]:
            found = [("", [reference(each["value"]) for each in entry["values"]])]
        else:
            expanded = Stars(context, scope).expanded(entry["star_expr"])
            found = [(each["alias"], list(map(_as_column, _parts(each)))) for each in expanded]
        for alias, values in found:
            own = [scope.name_of(reference(name)) for value in values for name in _named_in([value])]
            used += own
            names.append(string(entry["alias"] or alias or "_".join(own)))
            rows.append(list(map(Expressions(context, scope).bind, values)))
    kept, lists = _others(source, used), {}
    for terms in (names, *zip(*rows, strict=True)):
        node, listed = lifted(node, call("unpivot_list", *terms))
        lists[context.new_id()] = unnested(call("unnest", listed))
    present = [formed("(NOT ", operation("IS", column(id), NULL), ")", kind="NOT") for id in list(lists)[1:]]
    node = Project((node,), list(dict.fromkeys(each.id for each in kept)), lists)
    fields = map(Field, [*pivot["unpivot_names"], *syntax["unpivot_names"]], lists)
    return Relation(filtered(node, [] if syntax["include_nulls"] else present), [*kept, *fields])


def _as_column(value: Syntax) -> Syntax:
    """A constant names one."""
    return reference(value["literal"]["text"]) if value["class"] == "CONSTANT" else value
