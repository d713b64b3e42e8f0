"""The parts of binding a SELECT that need none of its state."""

from ringmr.errors import BadInput
from ringmr_node.frontends.sql.compiler.catalog import functions, value_of
from ringmr_node.frontends.sql.compiler.context import Context
from ringmr_node.frontends.sql.compiler.dialect import Syntax, folded, printed, refusal
from ringmr_node.frontends.sql.compiler.grammar import parts_of
from ringmr_node.frontends.sql.compiler.nodes import Constant, Filter, Node, Window
from ringmr_node.frontends.sql.compiler.subqueries import lifted, needs
from ringmr_node.frontends.sql.compiler.terms import (
    NULL,
    Term,
    call,
    cast,
    column,
    formed,
    number,
    operation,
    string,
    window,
)


def is_aggregate(term: Term) -> bool:
    """Whether it is an aggregate's call, and no window's function."""
    return term.function in functions().aggregates or term.function == "grouping"


def has_aggregate(term: Term) -> bool:
    return any(map(is_aggregate, term.walk()))


def aliases_first(term: Term, sets: list[list[Term]]) -> Term:
    """In HAVING, outside aggregates, an item's name hides a column that is not itself a key."""
    keys = {key.id for keys in sets for key in keys}

    def change(part: Term) -> Term | None:
        if part.shadowed and part.name not in keys:
            return part.shadowed
        return part if is_aggregate(part) else None

    return term.rewritten(change)


def position_in(operation: Syntax, key: Syntax) -> int | None:
    """A set operation's ORDER BY can repeat an item of any of its sides, or that item's name."""
    if operation.get("setop_type") == "UNION_BY_NAME":
        return None
    for side in operation.get("children", ()):
        if (found := position_in(side, key)) is not None:
            return found
    wanted = folded(printed(key)) if key["class"] == "COLUMN_REF" else printed(key)
    for at, item in enumerate(operation.get("select_list", ())):
        if any(kind == "STAR" or part.get("function_name") == "unnest" for kind, part in parts_of(item)):
            break  # It may give several columns.
        text = printed(item)
        names = [text, *item["column_names"][-1:]] if item["class"] == "COLUMN_REF" else []
        if wanted in (text, *map(folded, [item["alias"], *names])):
            return at
    return None


def firsts(id: str, node: Node, unique: list[str], keys: list[tuple[Term, str]]) -> Node:
    """DISTINCT ON. `id` is a new one."""
    order = [formed(term, f" {direction}") for term, direction in keys]
    rank = window(call("row_number"), list(map(column, unique)), order)
    node = Window((node,), node.columns, {id: rank}, list(map(column, unique)))
    return Filter((node,), [operation("=", column(id), number(1))])


def row_count(context: Context, value: Term, words: str, share_of: Node | None) -> int | None:
    """With `share_of`, the value is a percentage of those rows."""
    if needs(value):
        raise refusal(f"a column in {words}")
    if value.has("subquery"):
        node, term = lifted(Constant(()), cast(value, "DOUBLE" if share_of else "BIGINT"))
        found = context.computed(f"the value of {words}", node, call("any_value", term))
        value = NULL if found is None else string(found)
    count: int | None = value_of(cast(value, "DOUBLE" if share_of else "BIGINT").sql)
    if count is None:
        return None
    if count < 0 or (share_of and not count <= 100):
        raise BadInput(f"{words} cannot be {count}{'%' if share_of else ''}")
    if share_of:
        return int(
            count / 100 * int(context.computed("the count for LIMIT", share_of, call("count_star")) or 0)
        )
    return count
