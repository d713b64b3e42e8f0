"""The parts of binding a SELECT that need none of its state."""

from sqlglot import exp

from ringmr_node.worker.sql.compiler.catalog import functions
from ringmr_node.worker.sql.compiler.dialect import refusal, text_of
from ringmr_node.worker.sql.compiler.nodes import (
    Filter,
    Node,
    Window,
)
from ringmr_node.worker.sql.compiler.scopes import SHADOWED
from ringmr_node.worker.sql.compiler.terms import (
    Term,
    Tree,
    call,
    column,
    function_name,
    operation,
    rewritten,
)
from ringmr_node.worker.sql.session import for_planning


def is_aggregate(tree: Tree) -> bool:
    """Whether it is an aggregate's call, with its FILTER, and no window's function."""
    name = function_name(tree.this if isinstance(tree, exp.Filter) else tree)
    if name not in functions().aggregates and name != "grouping":
        return False
    whole = tree.parent if isinstance(tree.parent, exp.Filter) else tree
    return not (isinstance(whole.parent, exp.Window) and whole.arg_key == "this")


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


def direction_of(ordered: Tree) -> str:
    first = ordered.args.get("nulls_first")
    return f"{'DESC' if ordered.args.get('desc') else 'ASC'} NULLS {'FIRST' if first else 'LAST'}"


def firsts(id: str, node: Node, unique: list[str], keys: list[tuple[Term, str]]) -> Node:
    """DISTINCT ON. `id` is a new one."""
    order = [
        exp.Ordered(this=term.tree.copy(), desc="DESC" in way, nulls_first="FIRST" in way)
        for term, way in keys
    ]
    number = exp.Window(
        this=call("row_number"),
        partition_by=list(map(column, unique)),
        order=exp.Order(expressions=order) if order else None,
        over="OVER",
    )
    node = Window((node,), node.columns, {id: Term(number)}, list(map(Term.of, unique)))
    return Filter((node,), [Term(operation(exp.EQ, column(id), exp.Literal.number(1)))])


def row_count(tree: Tree, name: str) -> int | None:
    if not (clause := tree.args.get(name)):
        return None
    value = clause.expression
    if clause.args.get("limit_options") or value.find(exp.Select, exp.Column):
        raise refusal(f"a {name.upper()} that is a percentage or a subquery")
    if isinstance(value, exp.Literal) and value.is_int:
        return int(value.name)
    count: int | None = for_planning().sql(f"SELECT CAST({text_of(value)} AS BIGINT)").fetchall()[0][0]
    return count
