"""The parts of binding a SELECT that need none of its state."""

from ringmr_node.frontends.sql.compiler.catalog import functions
from ringmr_node.frontends.sql.compiler.dialect import Syntax, folded, printed, refusal
from ringmr_node.frontends.sql.compiler.nodes import Filter, Node, Window
from ringmr_node.frontends.sql.compiler.terms import Term, call, column, formed, number, operation, window
from ringmr_node.frontends.sql.session import for_planning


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
        if item["class"] == "STAR":
            break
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


def row_count(value: Term, words: str) -> int | None:
    if value.refs or value.has("subquery"):
        raise refusal(f"a subquery or a column in {words}")
    count: int | None = for_planning().sql(f"SELECT CAST({value.sql} AS BIGINT)").fetchall()[0][0]
    return count
