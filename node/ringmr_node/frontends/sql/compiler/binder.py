"""From DuckDB's parse of a query to nodes: CTEs and set operations."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count

from sqlglot import exp

from ringmr_node.frontends.sql.compiler.dialect import Syntax, folded, refusal
from ringmr_node.frontends.sql.compiler.expressions import Expressions
from ringmr_node.frontends.sql.compiler.grammar import meaning, parts_of
from ringmr_node.frontends.sql.compiler.nodes import (
    Combine,
    Definition,
    Group,
    Node,
    Project,
    Shared,
    Sort,
    Window,
)
from ringmr_node.frontends.sql.compiler.printing import Tree
from ringmr_node.frontends.sql.compiler.scopes import Field, Relation, Scope, visible
from ringmr_node.frontends.sql.compiler.selects import Selection
from ringmr_node.frontends.sql.compiler.sources import renamed
from ringmr_node.frontends.sql.compiler.terms import Term
from ringmr_node.frontends.sql.model import Table

_SET_OPERATORS = {"UNION": "UNION", "UNION_BY_NAME": "UNION", "EXCEPT": "EXCEPT", "INTERSECT": "INTERSECT"}


@dataclass
class _Cte:
    syntax: Syntax
    outer: Scope | None
    earlier: dict[str, "_Cte"]
    shared: tuple[Definition, list[Field]] | None = None


def is_volatile(node: Node) -> bool:
    return any(term.volatile for each in node.walk() for term in each.terms)


def _may_differ(node: Node) -> bool:
    """Whether computing it twice may give other rows: by chance, or by how ties are broken."""
    return is_volatile(node) or any(
        isinstance(each, Group | Window) or (isinstance(each, Sort) and each.cuts) for each in node.walk()
    )


def _tables_in(query: Syntax) -> list[str]:
    return [folded(part["table_name"]) for kind, part in parts_of(query) if kind == "BASE_TABLE"]


class Binder:
    def __init__(self, tables: dict[str, Table], query: Syntax) -> None:
        self.tables = {folded(name): (name, table) for name, table in tables.items()}
        self.subqueries: dict[str, Relation] = {}  # By the name of what stands for each in its expression.
        self.definitions: list[Definition] = []  # Each may read those before it.
        self.now = datetime.now(UTC)
        self._ctes: dict[str, _Cte] = {}
        self._uses = Counter(_tables_in(query))
        self._numbers = count(1)

    def new_id(self, name: str = "") -> str:
        """The name only makes EXPLAIN readable."""
        readable = re.sub(r"[^a-z0-9_]", "", name.lower()).lstrip("0123456789")
        return f"{readable[:30] or 'value'}__{next(self._numbers)}"

    def expression(self, syntax: Syntax, scope: Scope) -> Tree:
        return Expressions(self, scope).bind(syntax)

    def query(self, syntax: Syntax, outer: Scope | None) -> Relation:
        around = self._ctes
        for each in syntax["cte_map"]["map"]:
            self._ctes = self._ctes | {folded(each["key"]): _Cte(each["value"], outer, self._ctes)}
        if syntax["type"] == "RECURSIVE_CTE_NODE":  # So is every UNION under WITH RECURSIVE.
            if folded(syntax["cte_name"]) in _tables_in(syntax):
                raise refusal("WITH RECURSIVE", "repeat a query from Python instead")
            sides = [syntax["left"], syntax["right"]]
            syntax = syntax | {"setop_type": "UNION", "setop_all": syntax["union_all"], "children": sides}
        selection = Selection(self, syntax, outer)
        is_select = syntax["type"] == "SELECT_NODE"
        relation = selection.bind() if is_select else selection.finish(self._combine(syntax, outer))
        self._ctes = around
        return relation

    def cte(self, name: str) -> Relation | None:
        if not (cte := self._ctes.get(folded(name))):
            return None
        if not cte.shared:
            around, self._ctes = self._ctes, cte.earlier
            node, fields = renamed(self.query(cte.syntax["query_node"], cte.outer), "", cte.syntax["aliases"])
            self._ctes = around
            if node.free and is_volatile(node):
                raise refusal("a correlated CTE with a random function")
            # Reading a table again is cheaper than keeping its rows.
            is_plain = not _may_differ(node) and all(len(each.children) < 2 for each in node.walk())
            if node.free or is_plain or (self._uses[folded(name)] == 1 and not is_volatile(node)):
                return Relation(node, fields)
            cte.shared = self._define(node), fields
        definition, fields = cte.shared
        ids = {id: self.new_id() for id in definition.node.columns}
        shared = Shared((), definition, {new: old for old, new in ids.items()})
        return Relation(shared, [each._replace(id=ids[each.id]) for each in fields])

    def _define(self, node: Node) -> Definition:
        self.definitions.append(Definition(node))
        return self.definitions[-1]

    def repeatable(self, node: Node) -> Node:
        """The same rows, however often it is used."""
        if node.free and is_volatile(node):
            raise refusal("a correlated subquery that reads random rows twice")
        if node.free or not _may_differ(node):
            return node
        return Shared((), self._define(node), {id: id for id in node.columns})

    def _combine(self, syntax: Syntax, outer: Scope | None) -> Relation:
        operator = meaning(_SET_OPERATORS, syntax["setop_type"])
        sides = [self.query(side, outer) for side in syntax["children"]]
        fields = list(sides[0].fields)
        if syntax["setop_type"] == "UNION_BY_NAME":
            for side in sides[1:]:
                fields += [each for each in side.fields if not visible(fields, each.name)]
            sides = [self._by_name(side, [each.name for each in fields]) for side in sides]
        if any(len(side.fields) != len(fields) for side in sides):
            raise refusal("unnest of a struct", "list its fields")
        origins = {self.new_id(): list(ids) for ids in zip(*(side.ids for side in sides), strict=True)}
        is_union, keeps_all = operator == "UNION", syntax["setop_all"]
        operator += " ALL" * (is_union or keeps_all)
        node: Node = Combine(tuple(side.node for side in sides), operator, origins)
        if is_union and not keeps_all:
            node = Group((node,), node.columns, {})
        return Relation(node, [Field(each.name, id) for each, id in zip(fields, origins, strict=True)])

    def _by_name(self, side: Relation, names: list[str]) -> Relation:
        fields = [visible(side.fields, name) or Field(name, self.new_id()) for name in names]
        missing = {each.id: Term(exp.Null()) for each in fields if each.id not in side.ids}
        return Relation(Project((side.node,), side.node.columns, missing), fields)
