"""Binding SUMMARIZE and DESCRIBE, which give a row for each column of a query."""

from ringmr_node.frontends.sql.compiler.catalog import type_id
from ringmr_node.frontends.sql.compiler.clauses import is_aggregate
from ringmr_node.frontends.sql.compiler.context import Context
from ringmr_node.frontends.sql.compiler.nodes import Constant, Group, Node, Project
from ringmr_node.frontends.sql.compiler.scopes import Field, Relation
from ringmr_node.frontends.sql.compiler.terms import (
    NULL,
    Term,
    call,
    cast,
    column,
    formed,
    number,
    string,
    unnested,
)

_INTEGERS = [
    sign + size for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint", "hugeint")
]
_NUMBERS = {*_INTEGERS, "float", "double", "decimal"}
_TIMES = {"date", "time", "time with time zone", "timestamp", "timestamp with time zone"}
_TIMES |= {"timestamp_s", "timestamp_ms", "timestamp_ns", "timestamptz_ns"}


def described(context: Context, query: Relation) -> Relation:
    more = {"null": string("YES"), **dict.fromkeys(("key", "default", "extra"), cast(NULL, "VARCHAR"))}
    return _listed(context, Constant(()), [row | more for row, _, _ in _columns(context, query)])


def summarized(context: Context, query: Relation) -> Relation:
    ids: dict[str, str] = {}
    aggregates: dict[str, Term] = {}

    def taken_out(part: Term) -> Term | None:
        if not is_aggregate(part):
            return None
        if part.sql not in ids:
            ids[part.sql] = context.new_id()
            aggregates[ids[part.sql]] = part
        return column(ids[part.sql])

    rows = [
        row | {name: term.rewritten(taken_out) for name, term in _statistics(value, kind).items()}
        for row, value, kind in _columns(context, query)
    ]
    return _listed(context, Group((query.node,), [], aggregates), rows)


def _columns(context: Context, query: Relation) -> list[tuple[dict[str, Term], Term, str]]:
    return [
        ({"column_name": string(each.name), "column_type": string(kind)}, column(each.id), type_id(kind))
        for each, kind in zip(query.fields, context.types(query.node, query.ids), strict=True)
    ]


def _statistics(value: Term, kind: str) -> dict[str, Term]:
    def text(function: str, *arguments: Term, of: set[str] | None = None) -> Term:
        return cast(call(function, value, *arguments), "VARCHAR") if of is None or kind in of else NULL

    rows, ordered = call("count_star"), _NUMBERS | _TIMES
    missing = formed("CASE WHEN ", rows, " > 0 THEN (1 - ", call("count", value), " / ", rows, ") * 100 END")
    return {
        "min": text("min"),
        "max": text("max"),
        "approx_unique": call("approx_count_distinct", value),
        "avg": text("avg", of=ordered),
        "std": text("stddev", of=_NUMBERS),
        **{f"q{at}": text("approx_quantile", number(at / 100), of=ordered) for at in (25, 50, 75)},
        "count": rows,
        "null_percentage": cast(missing, "DECIMAL(9, 2)"),
    }


def _listed(context: Context, one_row: Node, rows: list[dict[str, Term]]) -> Relation:
    fields = [Field(name, context.new_id(name)) for name in rows[0]]
    lists = {each.id: call("list_value", *(row[each.name] for row in rows)) for each in fields}
    return Relation(
        Project((one_row,), [], {id: unnested(call("unnest", each)) for id, each in lists.items()}), fields
    )
