"""An expression's tree as DuckDB's SQL.

sqlglot's generator translates between dialects, so it would rewrite some of what it is given.
"""

from collections.abc import Iterable
from typing import Any

from sqlglot import exp

Tree = Any  # Of sqlglot's nodes. Its text is closed, in parentheses if need be, so it can stand anywhere.

INFIXES: dict[type, str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.NullSafeEQ: "IS NOT DISTINCT FROM",
    exp.NullSafeNEQ: "IS DISTINCT FROM",
    exp.Is: "IS",
    exp.Like: "LIKE",
    exp.ILike: "ILIKE",
    exp.And: "AND",
    exp.Or: "OR",
    exp.Collate: "COLLATE",
}


def text_of(tree: Tree) -> str:
    if infix := INFIXES.get(type(tree)):
        return f"({text_of(tree.this)} {infix} {text_of(tree.expression)})"
    match tree:
        case exp.Column() | exp.Var():
            return str(tree.name)
        case exp.Literal() if tree.is_string:
            return "'" + str(tree.name).replace("'", "''") + "'"
        case exp.Literal():
            return f"({tree.name})" if tree.name.startswith("-") else str(tree.name)
        case exp.Null():
            return "NULL"
        case exp.Operator():
            return "".join(map(text_of, tree.expressions))
        case exp.Kwarg():
            return f"{text_of(tree.this)} := {text_of(tree.expression)}"
        case exp.Paren():
            return f"({text_of(tree.this)})"
        case exp.Not():
            return f"(NOT {text_of(tree.this)})"
        case exp.In():
            return f"({text_of(tree.this)} IN ({_listed(tree.expressions)}))"
        case exp.Between():
            low, high = text_of(tree.args["low"]), text_of(tree.args["high"])
            return f"({text_of(tree.this)} BETWEEN {low} AND {high})"
        case exp.Values():
            return f"(VALUES {', '.join(f'({_listed(row.expressions)})' for row in tree.expressions)})"
        case exp.Window():
            parts = [_clause("PARTITION BY", tree, "partition_by"), _clause("ORDER BY", tree, "order")]
            return f"{text_of(tree.this)} OVER ({''.join([*parts, _clause('', tree, 'frame')]).strip()})"
        case exp.Subquery():  # It never reaches DuckDB, but tells two expressions apart.
            return f"<{tree.name}>"
    assert isinstance(tree, exp.Anonymous), tree
    arguments = "DISTINCT " * bool(tree.args.get("distinct")) + _listed(tree.expressions)
    order = _clause("ORDER BY", tree, "order")
    if order and tree.name == "mode" and not arguments:
        return f"{tree.args['text']}() WITHIN GROUP ({order}){filter_of(tree)}"
    return f"{tree.args['text']}({arguments}{order}{tree.args.get('nulls') or ''}){filter_of(tree)}"


def filter_of(call: Tree) -> str:
    return f" FILTER (WHERE {text_of(where)})" if (where := call.args.get("where")) else ""


def _listed(trees: Iterable[Tree]) -> str:
    return ", ".join(map(text_of, trees))


def _clause(words: str, tree: Tree, name: str) -> str:
    return f" {words} {_listed(trees)}" if (trees := tree.args.get(name)) else ""
