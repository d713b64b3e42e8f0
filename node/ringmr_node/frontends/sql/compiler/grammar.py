"""The syntax that the compiler knows. Whatever else a query has is refused, since passing over it
would change the answer. A field is listed here only if the binder reads it, or it means nothing."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from ringmr_node.frontends.sql.compiler.dialect import Syntax, refusal

_Value = TypeVar("_Value")

_EVERYWHERE = "class type alias query_location query_location_length"
_CALL = "function_name qualified_name schema catalog arguments distinct"
# By a part's class or type. A part with neither goes by the field that holds it.
_FIELDS = {
    "SELECT_NODE": "cte_map select_list from_table sample where_clause group_expressions group_sets "
    "aggregate_handling having qualify modifiers",
    "SET_OPERATION_NODE": "cte_map setop_type setop_all children modifiers",
    "RECURSIVE_CTE_NODE": "cte_map cte_name aliases union_all left right modifiers",
    "cte_map": "map",
    "map": "key value",
    "value": "aliases query_node materialized",
    "subquery": "node",
    "ORDER_MODIFIER": "orders",
    **dict.fromkeys(("ORDER_DEFAULT", "ASCENDING", "DESCENDING"), "expression null_order"),
    "DISTINCT_MODIFIER": "distinct_on_targets",
    "LIMIT_MODIFIER": "limit offset limit_type",
    "EMPTY": "",
    "BASE_TABLE": "table_name schema_name catalog_name qualified_name column_name_alias sample",
    "PIVOT": "source aggregates unpivot_names pivots groups include_nulls column_name_alias sample",
    "pivots": "pivot_expressions unpivot_names entries pivot_enum",  # The only ENUM has no values.
    "entries": "values star_expr",
    "SHOW_REF": "query show_type qualified_name",
    "TABLE_FUNCTION": "function with_ordinality column_name_alias sample",
    "EXPRESSION_LIST": "values sample",
    # The last two have a value in every join, and count only in a NEAREST one.
    "JOIN": "left right join_type ref_type condition using_columns is_implicit sample "
    "nearest_count nearest_order_type",
    "sample": "sample_size is_percentage method seed sample_rate",  # The seed counts if it is repeatable.
    "SUBQUERY": "subquery subquery_type child comparison_type column_name_alias sample",
    "CONSTANT": "literal",
    "literal": "kind text",
    "COLUMN_REF": "column_names",
    "POSITIONAL_REFERENCE": "index",
    "STAR": "relation_name exclude_list qualified_exclude_list replace_list rename_list columns expr",
    "qualified_exclude_list": "table column",
    "replace_list": "key value",
    "rename_list": "key value",
    "key": "table column",
    "FUNCTION": f"{_CALL} order_bys filter is_operator",
    "WINDOW": f"{_CALL} arg_orders filter_expr ignore_nulls has_ignore_nulls partitions orders "
    "start start_expr end end_expr exclude_clause",
    "arguments": "name expression",
    "qualified_name": "path",
    "OPERATOR": "children",
    "CONJUNCTION": "children",
    "COMPARISON": "left right",
    "BETWEEN": "input lower upper",
    "CASE": "case_checks else_expr",
    "case_checks": "when_expr then_expr",
    "CAST": "child type_expr try_cast",
    "COLLATE": "child collation",
    "LAMBDA": "lhs expr syntax_type",
}
_VALUES = ("type_expr", "sample_size")  # They are taken whole, as is any other value.
_HOLDERS = dict, list
_KNOWN = {kind: {*f"{_EVERYWHERE} {fields}".split()} for kind, fields in _FIELDS.items()}
# What the user wrote, where DuckDB has another word for it.
_CONSTRUCTS = {
    "at_clause": "AT",
    "key_targets": "USING KEY",
    "ranking_expression": "NEAREST JOIN",
    "repeatable": "a sample with a seed",
}


def parts_of(syntax: Syntax) -> Iterator[tuple[str, Syntax]]:
    """It and all that it holds, each with its kind."""
    waiting: list[tuple[str, Any]] = [("", syntax)]
    while waiting:
        field, part = waiting.pop()
        if isinstance(part, list):
            waiting += [(field, each) for each in part]
        elif isinstance(part, dict) and field not in _VALUES and "is_null" not in part:
            yield part.get("class") or part.get("type") or field, part
            waiting += [each for each in part.items() if isinstance(each[1], _HOLDERS)]


def check_syntax(query: Syntax) -> None:
    for kind, part in parts_of(query):
        for field in sorted(part.keys() - meaning(_KNOWN, kind), reverse=True):
            if part[field]:
                raise refusal(_CONSTRUCTS.get(field, field.upper()))


def meaning(known: Mapping[str, _Value], word: str, of: str = "") -> _Value:
    """What one of DuckDB's words stands for, if it is known."""
    if word not in known:
        raise refusal(_CONSTRUCTS.get(word, f"{word} {of}".strip()))
    return known[word]
