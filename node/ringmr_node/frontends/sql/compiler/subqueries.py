"""Taking subqueries out of expressions: as semi and anti joins where that is the same, else as columns."""

from typing import TYPE_CHECKING

from sqlglot import exp

from ringmr_node.frontends.sql.compiler.nodes import Apply, Filter, Group, Join, Node, Project, Sort, filtered
from ringmr_node.frontends.sql.compiler.printing import Tree
from ringmr_node.frontends.sql.compiler.scopes import Relation
from ringmr_node.frontends.sql.compiler.terms import Term, bare, column, function_name, operation, rewritten

if TYPE_CHECKING:
    from ringmr_node.frontends.sql.compiler.binder import Binder


def has_subquery(tree: Tree) -> bool:
    return tree.find(exp.Subquery) is not None


def needs(binder: "Binder", tree: Tree) -> frozenset[str]:
    """The columns that an expression reads, in its subqueries too."""
    return Term(tree).refs.union(
        *(
            binder.subqueries[each.name].node.free - {lent.alias for lent in each.expressions}
            for each in tree.find_all(exp.Subquery)
        )
    )


def lifted(binder: "Binder", node: Node, tree: Tree) -> tuple[Node, Term]:
    """The node with a column for each subquery of the expression, and the expression over those."""

    def inner(part: Tree) -> Term:
        nonlocal node
        node, term = lifted(binder, node, part.copy())
        return term

    def change(part: Tree) -> Tree | None:
        nonlocal node
        if not isinstance(part, exp.Subquery):
            return None
        id, test, operand = part.name, part.args["test"], part.args.get("operand")
        if id not in node.columns:
            if lent := {each.alias: inner(each.this) for each in part.expressions}:
                node = Project((node,), node.columns, lent)
            term = None if operand is None else inner(operand)
            subquery = binder.subqueries[id]
            results = [] if test == "EXISTS" else subquery.ids
            node = Apply((node, _no_more_than_needed(subquery, test)), id, results, test, term)
        return column(id)

    term = Term(rewritten(tree, change) if has_subquery(tree) else tree)
    return node, term


def _no_more_than_needed(subquery: Relation, test: str) -> Node:
    if subquery.node.free:
        return subquery.node
    if test.endswith("ANY"):
        return Group((subquery.node,), list(dict.fromkeys(subquery.ids)), {})
    return Sort((subquery.node,), [], 1 if test else 2)  # A second row is an error, which DuckDB raises.


def restricted(binder: "Binder", node: Node, conditions: list[Term]) -> Node:
    """Conditions that use a query around this one come last, so that the rest can run ahead of it."""
    own = set(node.columns)
    plain: list[Term] = []
    nested: list[Term] = []
    correlated: list[Term] = []
    for each in conditions:
        is_own = needs(binder, each.tree) <= own
        (correlated if not is_own else nested if has_subquery(each.tree) else plain).append(each)
    node = filtered(node, plain)
    for each in nested:
        node = (not node.free and _as_join(binder, node, each.tree)) or _tested(binder, node, each)
    node = filtered(node, [each for each in correlated if not has_subquery(each.tree)])
    for each in correlated:
        node = _tested(binder, node, each) if has_subquery(each.tree) else node
    return node


def _tested(binder: "Binder", node: Node, condition: Term) -> Node:
    node, term = lifted(binder, node, condition.tree)
    return Filter((node,), [term])


def _as_join(binder: "Binder", node: Node, tree: Tree) -> Node | None:
    """NOT IN is no anti join, because of NULLs."""
    negated = isinstance(tree := bare(tree), exp.Not)
    tree = bare(tree.this) if negated else tree
    if not isinstance(tree, exp.Subquery) or tree.expressions:
        return None
    subquery, test = binder.subqueries[tree.name], tree.args["test"]
    operand: Tree = tree.args.get("operand")
    inner = subquery.node
    if test == "= ANY" and not (negated or inner.free or has_subquery(operand)) and len(subquery.ids) == 1:
        condition = Term(operation(exp.EQ, operand.copy(), column(subquery.ids[0])))
        is_row = function_name(operand) == "row"  # Its parts may be compared one by one.
        return None if condition.volatile or is_row else Join((node, inner), "SEMI", [condition])
    while isinstance(inner, Project) and not any(term.expands for term in inner.terms):
        inner = inner.child
    if test == "EXISTS" and isinstance(inner, Filter) and inner.free and not inner.child.free:
        return Join((node, inner.child), "ANTI" if negated else "SEMI", inner.conditions)
    return None
