"""Moves each filter as near to its table as it can go, and orders inner joins."""

from dataclasses import replace
from itertools import combinations

from ringmr_node.frontends.sql.compiler.estimates import Estimates
from ringmr_node.frontends.sql.compiler.nodes import (
    Apply,
    Filter,
    Group,
    Join,
    Node,
    Project,
    Sort,
    Window,
    filtered,
)
from ringmr_node.frontends.sql.compiler.terms import Term, equated, operation

_IMPLIED_TERMS_MAX = 64  # Of an OR that is searched for what all its parts demand.


def _divided(conditions: list[Term], columns: list[str]) -> tuple[list[Term], list[Term]]:
    """Those that these columns alone decide, and the others."""
    own = set(columns)
    inside = [each for each in conditions if each.refs <= own and not each.volatile]
    return inside, [each for each in conditions if each not in inside]


def _is_inner(node: Node) -> bool:
    return isinstance(node, Join) and node.kind == "INNER" and not node.is_lateral


class Pushdown:
    def __init__(self, estimates: Estimates) -> None:
        self._estimates = estimates

    def push(self, node: Node, conditions: list[Term]) -> Node:
        """The rows of `node` that meet the conditions."""
        while isinstance(node, Filter) and not any(each.volatile for each in conditions):
            conditions, node = node.conditions + conditions, node.child
        conditions, staying = _divided(conditions, node.columns)
        if _is_inner(node) or self._is_movable(node):
            return filtered(self._inner_joins(node, conditions), staying)
        if isinstance(node, Join):
            return filtered(self._other_join(node, conditions), staying)
        below, above = _divided(conditions, _passing(node))
        if not _passing(node):
            below, above = [], conditions
        if isinstance(node, Project):
            below = [each.substituted(node.values) for each in below]
        children = (self.push(child, [] if at else below) for at, child in enumerate(node.children))
        return filtered(filtered(node.over(*children), above), staying)

    def _other_join(self, node: Join, conditions: list[Term]) -> Node:
        left, right = node.children
        on_left, above = ([], conditions) if node.kind == "FULL" else _divided(conditions, left.columns)
        on_right, on = list[Term](), node.conditions
        if node.kind in ("LEFT", "SEMI", "ANTI"):
            on_right, on = _divided(on, right.columns)
        sides = self.push(left, on_left), self.push(right, on_right)
        return filtered(replace(node, children=sides, conditions=on), above)

    def _is_movable(self, node: Node) -> bool:
        """An IN over joined tables. It is a filter like others, and belongs with its own table."""
        if not (isinstance(node, Join) and node.kind == "SEMI" and len(node.conditions) == 1):
            return False
        child = node.child.child if isinstance(node.child, Filter) else node.child
        return not node.is_lateral and _is_inner(child) and not node.conditions[0].volatile

    def _inner_joins(self, node: Node, conditions: list[Term]) -> Node:
        leaves: list[Node] = []
        conditions = list(conditions)

        def collect(part: Node) -> None:
            if isinstance(part, Filter) and not any(each.volatile for each in part.conditions):
                conditions.extend(part.conditions)
                collect(part.child)
            elif isinstance(part, Join) and _is_inner(part):
                conditions.extend(part.conditions)
                for child in part.children:
                    collect(child)
            else:
                leaves.append(part)

        semi = node if self._is_movable(node) else None
        collect(semi.child if semi else node)
        for at, leaf in enumerate(leaves):
            if semi and semi.refs <= {*leaf.columns, *semi.children[1].columns}:
                leaves[at], semi = semi.over(leaf, semi.children[1]), None
        conditions = [part for each in conditions for part in _factored(each)]
        for at, leaf in enumerate(leaves):
            own, conditions = _divided(conditions, leaf.columns)
            implied = [found for each in conditions if (found := _implied(each, leaf.columns))]
            leaves[at] = self.push(leaf, own + implied)
        joined = self._ordered(leaves, conditions)
        return semi.over(joined, self.push(semi.children[1], [])) if semi else joined

    def _ordered(self, leaves: list[Node], conditions: list[Term]) -> Node:
        """Again and again, joins the two that give the fewest rows."""
        rows = self._estimates.rows

        def cost(pair: tuple[Node, Node]) -> tuple[bool, float]:
            pairs = equated(conditions, pair[0].columns, pair[1].columns)
            return not pairs, self._estimates.joined(rows(pair[0]), rows(pair[1]), pairs)

        while len(leaves) > 1:
            first, second = min(combinations(leaves, 2), key=cost)
            on, conditions = _divided(conditions, first.columns + second.columns)
            leaves = [
                Join((first, second), "INNER", on),
                *(each for each in leaves if each not in (first, second)),
            ]
        return filtered(leaves[0], conditions)


def _passing(node: Node) -> list[str]:
    """The columns on which a filter above the node can just as well be below it."""
    match node:
        case Project():
            # A literal adapts its type to where it stands, which a column does not.
            values = {id: term for id, term in node.values.items() if term.kind != "literal"}
            return node.kept + [id for id, term in values.items() if not (term.volatile or term.expands)]
        case Group():
            return node.kept
        case Window():
            return [key.id for key in node.keys if key.id]
        case Apply():
            return node.child.columns
        case Sort() if not node.cuts:
            return node.columns
    return []


def _alternatives(condition: Term) -> list[list[Term]]:
    parts = condition.split("OR")
    if condition.volatile or not 1 < len(parts) <= _IMPLIED_TERMS_MAX:
        return []
    return [part.split("AND") for part in parts]


def _factored(condition: Term) -> list[Term]:
    """With what every part of an OR demands, which may be a join's key."""
    if not (alternatives := _alternatives(condition)):
        return [condition]
    common = set.intersection(*({each.sql for each in part} for part in alternatives))
    return [*(each for each in alternatives[0] if each.sql in common), condition]


def _implied(condition: Term, columns: list[str]) -> Term | None:
    """What an OR over several tables demands of one."""
    parts = [_divided(part, columns)[0] for part in _alternatives(condition)]
    return operation("OR", *(operation("AND", *part) for part in parts)) if parts and all(parts) else None
