"""Taking subqueries out of expressions: as semi and anti joins where that is the same, else as columns."""

from dataclasses import dataclass

from ringmr_node.frontends.sql.compiler.nodes import Apply, Filter, Group, Join, Node, Project, Sort, filtered
from ringmr_node.frontends.sql.compiler.scopes import Relation
from ringmr_node.frontends.sql.compiler.terms import Term, column, operation


@dataclass(eq=False, kw_only=True)
class Subquery(Term):
    """Its parts are the value that it is compared with, if any, and the items that it names, labelled by id.

    Its text never reaches DuckDB, but tells two expressions apart.
    """

    relation: Relation
    test: str  # As an Apply's.

    @property
    def lent(self) -> dict[str, Term]:
        return {each.name: each.parts[0] for each in self.parts if each.kind == "label"}


def needs(term: Term) -> frozenset[str]:
    """The columns that an expression reads, in its subqueries too."""
    subqueries = [each for each in term.walk() if isinstance(each, Subquery)]
    return term.refs.union(*(each.relation.node.free.difference(each.lent) for each in subqueries))


def lifted(node: Node, term: Term) -> tuple[Node, Term]:
    """The node with a column for each subquery of the expression, and the expression over those."""

    def change(part: Term) -> Term | None:
        nonlocal node
        if not isinstance(part, Subquery):
            return None
        if part.name not in node.columns:
            if lent := {id: each.rewritten(change) for id, each in part.lent.items()}:
                node = Project((node,), node.columns, lent)
            operand = part.parts[0].rewritten(change) if part.test.endswith("ANY") else None
            results = [] if part.test == "EXISTS" else part.relation.ids
            inner = _no_more_than_needed(part.relation, part.test)
            node = Apply((node, inner), part.name, results, part.test, operand)
        return column(part.name)

    term = term.rewritten(change)
    return node, term


def _no_more_than_needed(subquery: Relation, test: str) -> Node:
    if subquery.node.free:
        return subquery.node
    if test.endswith("ANY"):
        return Group((subquery.node,), list(dict.fromkeys(subquery.ids)), {})
    return Sort((subquery.node,), [], 1 if test else 2)  # A second row is an error, which DuckDB raises.


def restricted(node: Node, conditions: list[Term]) -> Node:
    """Conditions that use a query around this one come last, so that the rest can run ahead of it."""
    own = set(node.columns)
    inside = [each for each in conditions if needs(each) <= own]
    correlated = [each for each in conditions if each not in inside]
    node = filtered(node, [each for each in inside if not each.has("subquery")])
    for each in inside:
        if each.has("subquery"):
            node = (not node.free and _as_join(node, each)) or _tested(node, each)
    node = filtered(node, [each for each in correlated if not each.has("subquery")])
    for each in correlated:
        if each.has("subquery"):
            node = _tested(node, each)
    return node


def _tested(node: Node, condition: Term) -> Node:
    node, term = lifted(node, condition)
    return Filter((node,), [term])


def _as_join(node: Node, condition: Term) -> Node | None:
    """NOT IN is no anti join, because of NULLs."""
    negated = condition.bare.kind == "NOT"
    subquery = condition.bare.parts[0].bare if negated else condition.bare
    if not isinstance(subquery, Subquery) or subquery.lent:
        return None
    inner, ids, test = subquery.relation.node, subquery.relation.ids, subquery.test
    if test == "= ANY" and not (negated or inner.free) and len(ids) == 1:
        (operand,) = subquery.parts
        # The parts of a row may be compared one by one.
        if operand.has("subquery") or operand.volatile or operand.function == "row":
            return None
        return Join((node, inner), "SEMI", [operation("=", operand, column(ids[0]))])
    while isinstance(inner, Project) and not any(term.expands for term in inner.terms):
        inner = inner.child
    if test == "EXISTS" and isinstance(inner, Filter) and inner.free and not inner.child.free:
        return Join((node, inner.child), "ANTI" if negated else "SEMI", inner.conditions)
    return None
