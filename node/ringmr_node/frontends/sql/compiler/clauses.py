"""The parts of binding a SELECT that need none of its state."""

from sqlglot import exp

from ringmr_node.frontends.sql.compiler.catalog import functions
from ringmr_node.frontends.sql.compiler.dialect import Syntax, folded, printed, refusal
from ringmr_node.frontends.sql.compiler.nodes import Filter, Node, Window
from ringmr_node.frontends.sql.compiler.printing import Tree, text_of
from ringmr_node.frontends.sql.compiler.scopes import SHADOWED
from ringmr_node.frontends.sql.compiler.terms import (
    Term,
    call,
    column,
    formed,
    function_name,
    operation,
    rewritten,
)
from ringmr_node.frontends.sql.session import for_planning


def is_aggregate(tree: Tree) -> bool:
    """Whether it is an aggregate's call, and no window's function."""
    name = function_name(tree)
    if name not in functions().aggregates and name != "grouping":
        return False
    return not (isinstance(tree.parent, exp.Window) and tree.arg_key == "this")


def has_aggregate(tree: Tree) -> bool:
    return any(map(is_aggregate, tree.find_all(exp.Anonymous)))


def aliases_first(tree: Tree, sets: list[list[Tree]]) -> Tree:
    """In HAVING, outside aggregates, an item's name hides a column that is not itself a key."""
    keys = {Term(key).id for keys in sets for key in keys}

    def change(part: Tree) -> Tree | None:
        if isinstance(part, exp.Column) and SHADOWED in part.meta and part.name not in keys:
            return part.meta[SHADOWED].copy()
        return part.copy() if is_aggregate(part) else None

    return rewritten(tree, change)


def position_in(operation: Syntax, key: Syntax) -> int | None:
    """A set operation's ORDER BY can repeat an item of any of its sides, or that item's name."""
    if operation.get("setop_type") == "UNION_BY_NAME":
        return None
    for side in operation.get("children", ()):
        if (found := position_in(side, key)) is not None:
            return found
    wanted = folded(printed(key)) if key["class"] == "COLUMN_REF" else printed(key)
    for at, item in enumerate(operation.get("select_list", ())):
        if item["class"] == "STAR":
            break
        text = printed(item)
        names = [text, *item["column_names"][-1:]] if item["class"] == "COLUMN_REF" else []
        if wanted in (text, *map(folded, [item["alias"], *names])):
            return at
    return None


def firsts(id: str, node: Node, unique: list[str], keys: list[tuple[Term, str]]) -> Node:
    """DISTINCT ON. `id` is a new one."""
    order = [formed(term.tree.copy(), f" {direction}") for term, direction in keys]
    number = exp.Window(this=call("row_number"), partition_by=list(map(column, unique)), order=order)
    node = Window((node,), node.columns, {id: Term(number)}, list(map(Term.of, unique)))
    return Filter((node,), [Term(operation(exp.EQ, column(id), exp.Literal.number(1)))])


def row_count(value: Tree, clause: str) -> int | None:
    if value.find(exp.Subquery, exp.Column):
        raise refusal(f"a subquery or a column in {clause}")
    count: int | None = for_planning().sql(f"SELECT CAST({text_of(value)} AS BIGINT)").fetchall()[0][0]
    return count
