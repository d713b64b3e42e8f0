"""Taking subqueries out of expressions: as semi and anti joins where that is the same, else as columns."""

from typing import TYPE_CHECKING

from sqlglot import exp

from ringmr_node.worker.sql.compiler.dialect import refusal
from ringmr_node.worker.sql.compiler.nodes import Apply, Filter, Group, Join, Node, Project, Sort, filtered
from ringmr_node.worker.sql.compiler.scopes import Relation
from ringmr_node.worker.sql.compiler.terms import (
    Term,
    Tree,
    bare,
    column,
    function_name,
    operation,
    rewritten,
)

if TYPE_CHECKING:
    from ringmr_node.worker.sql.compiler.binder import Binder

_COMPARISONS = {exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}


def _subqueries(binder: "Binder", tree: Tree) -> list[Relation]:
    return [binder.subqueries[var.name] for var in tree.find_all(exp.Var) if var.name in binder.subqueries]


def has_subquery(binder: "Binder", tree: Tree) -> bool:
    return bool(_subqueries(binder, tree))


def _subquery_test(binder: "Binder", tree: Tree) -> tuple[str, str, Tree | None] | None:
    """The subquery's name, the test and its operand. DuckDB prints IN and ALL in terms of ANY."""
    test, operand = "", None
    if isinstance(tree, exp.Exists):
        test, tree = "EXISTS", tree.this
    elif function_name(tree) == "exists":  # Of a set operation.
        test, tree = "EXISTS", bare(tree.expressions[0])
    elif type(tree) in _COMPARISONS and isinstance(tree.expression, exp.Any):
        test, operand, tree = f"{_COMPARISONS[type(tree)]} ANY", tree.this, bare(tree.expression.this)
    return (
        (tree.name, test, operand) if isinstance(tree, exp.Var) and tree.name in binder.subqueries else None
    )


def lifted(binder: "Binder", node: Node, tree: Tree) -> tuple[Node, Term]:
    """The node with a column for each subquery of the expression, and the expression over those."""

    def change(part: Tree) -> Tree | None:
        nonlocal node
        if not (found := _subquery_test(binder, part)):
            return None
        id, test, operand = found
        if part.find_ancestor(exp.Lambda):
            raise refusal("a subquery in a lambda")
        if id not in node.columns:
            term = None
            if operand is not None:
                node, term = lifted(binder, node, operand)
            subquery = binder.subqueries[id]
            results = [] if test == "EXISTS" else subquery.ids
            node = Apply((node, _no_more_than_needed(subquery, test)), id, results, test, term)
        return column(id)

    term = Term(rewritten(tree, change) if has_subquery(binder, tree) else tree)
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
        inner = _subqueries(binder, each.tree)
        is_own = each.refs.union(*(subquery.node.free for subquery in inner)) <= own
        (correlated if not is_own else nested if inner else plain).append(each)
    node = filtered(node, plain)
    for each in nested:
        node = (not node.free and _as_join(binder, node, each.tree)) or _tested(binder, node, each)
    node = filtered(node, [each for each in correlated if not has_subquery(binder, each.tree)])
    for each in correlated:
        node = _tested(binder, node, each) if has_subquery(binder, each.tree) else node
    return node


def _tested(binder: "Binder", node: Node, condition: Term) -> Node:
    node, term = lifted(binder, node, condition.tree)
    return Filter((node,), [term])


def _as_join(binder: "Binder", node: Node, tree: Tree) -> Node | None:
    """NOT IN is no anti join, because of NULLs."""
    negated = isinstance(tree := bare(tree), exp.Not)
    if not (found := _subquery_test(binder, bare(tree.this) if negated else tree)):
        return None
    id, test, operand = found
    subquery = binder.subqueries[id]
    inner = subquery.node
    if (
        test == "= ANY"
        and not (negated or inner.free or has_subquery(binder, operand))
        and len(subquery.ids) == 1
    ):
        condition = Term(operation(exp.EQ, Term(operand).tree.copy(), column(subquery.ids[0])))
        return None if condition.volatile else Join((node, inner), "SEMI", [condition])
    while isinstance(inner, Project) and not any(term.expands for term in inner.terms):
        inner = inner.child
    if test == "EXISTS" and isinstance(inner, Filter) and inner.free and not inner.child.free:
        return Join((node, inner.child), "ANTI" if negated else "SEMI", inner.conditions)
    return None
