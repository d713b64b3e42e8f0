"""From sqlglot's tree of a query to nodes: CTEs, set operations, and the names in expressions."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count

from sqlglot import exp

from ringmr_node.worker.sql.compiler.dialect import refusal, text_of, tree_of
from ringmr_node.worker.sql.compiler.nodes import Combine, Definition, Group, Node, Project, Shared
from ringmr_node.worker.sql.compiler.scopes import Field, Relation, Scope, visible
from ringmr_node.worker.sql.compiler.selects import Selection
from ringmr_node.worker.sql.compiler.sources import check_clauses, renamed
from ringmr_node.worker.sql.compiler.terms import Term, Tree, call, column, function_name, rewritten
from ringmr_node.worker.sql.orders import Table

# Every task must see the same moment.
_CLOCKS = {
    **dict.fromkeys(
        ("now", "currenttimestamp", "get_current_timestamp", "transaction_timestamp"), "TIMESTAMPTZ"
    ),
    **dict.fromkeys(("today", "currentdate", "current_date"), "DATE"),
    **dict.fromkeys(("localtimestamp", "current_localtimestamp"), "TIMESTAMP"),
    **dict.fromkeys(("currenttime", "get_current_time"), "TIMETZ"),
    **dict.fromkeys(("localtime", "current_localtime"), "TIME"),
}


@dataclass
class _Cte:
    tree: Tree
    outer: Scope | None
    earlier: dict[str, "_Cte"]
    shared: tuple[Definition, list[Field]] | None = None


def is_volatile(node: Node) -> bool:
    return any(term.volatile for each in node.walk() for term in each.terms)


class Binder:
    def __init__(self, tables: dict[str, Table], tree: Tree) -> None:
        self.tables = {name.lower(): (name, table) for name, table in tables.items()}
        self.subqueries: dict[str, Relation] = {}  # By the name of the Var that stands for each.
        self.definitions: list[Definition] = []  # Each may read those before it.
        self._ctes: dict[str, _Cte] = {}
        self._uses = Counter(table.name.lower() for table in tree.find_all(exp.Table))
        self._numbers = count(1)
        self._now = datetime.now(UTC)

    def new_id(self, name: str = "") -> str:
        """The name only makes EXPLAIN readable."""
        return f"{re.sub(r'^[0-9]+|[^a-z0-9_]', '', name.lower())[:30] or 'value'}__{next(self._numbers)}"

    def query(self, tree: Tree, outer: Scope | None) -> Relation:
        around = self._ctes
        if clause := tree.args.get("with_"):
            for each in clause.expressions:
                name = each.alias.lower()
                if clause.args.get("recursive") and any(
                    t.name.lower() == name for t in each.find_all(exp.Table)
                ):
                    raise refusal("WITH RECURSIVE", "repeat a query from Python instead")
                self._ctes = self._ctes | {name: _Cte(each, outer, self._ctes)}
        if isinstance(tree, exp.Select):
            relation = Selection(self, tree, outer).bind()
        else:
            check_clauses(tree, "this expression distinct by_name with_ order limit offset")
            inner = (
                self._combine(tree, outer)
                if isinstance(tree, exp.SetOperation)
                else self.query(tree.this, outer)
            )
            relation = Selection(self, tree, outer).finish(inner)
        self._ctes = around
        return relation

    def cte(self, name: str) -> Relation | None:
        if not (cte := self._ctes.get(name.lower())):
            return None
        if not cte.shared:
            around, self._ctes = self._ctes, cte.earlier
            node, fields = renamed(self.query(cte.tree.this, cte.outer), cte.tree.args["alias"])
            self._ctes = around
            # Reading a table again is cheaper than keeping its rows.
            is_plain = not is_volatile(node) and all(
                len(each.children) < 2 and not isinstance(each, Group) for each in node.walk()
            )
            if node.free and is_volatile(node):
                raise refusal("a correlated CTE with a random function")
            if node.free or (is_plain if is_volatile(node) or self._uses[name.lower()] > 1 else True):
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
        if not is_volatile(node):
            return node
        if node.free:
            raise refusal("a correlated subquery that reads random rows twice")
        return Shared((), self._define(node), {id: id for id in node.columns})

    def _combine(self, tree: Tree, outer: Scope | None) -> Relation:
        sides = [self.query(side, outer) for side in (tree.this, tree.expression)]
        names = [each.name for each in sides[0].fields]
        if tree.args.get("by_name"):
            names += [each.name for each in sides[1].fields if not visible(sides[0].fields, each.name)]
            sides = [self._by_name(side, names) for side in sides]
        origins = {self.new_id(): list(ids) for ids in zip(*(side.ids for side in sides), strict=True)}
        is_union, distinct = isinstance(tree, exp.Union), tree.args.get("distinct")
        operator = tree.key.upper() + " ALL" * (is_union or not distinct)
        node: Node = Combine(tuple(side.node for side in sides), operator, origins)
        if is_union and distinct:
            node = Group((node,), node.columns, {})
        return Relation(node, list(map(Field, names, origins)))

    def _by_name(self, side: Relation, names: list[str]) -> Relation:
        fields = [visible(side.fields, name) or Field(name, self.new_id()) for name in names]
        missing = {each.id: Term(exp.Null()) for each in fields if each.id not in side.ids}
        return Relation(Project((side.node,), side.node.columns, missing), fields)

    def expression(self, tree: Tree, scope: Scope) -> Tree:
        """A copy with ids for names, and a Var for each subquery."""

        def change(part: Tree) -> Tree | None:
            name = function_name(part)
            if isinstance(part, exp.Select | exp.SetOperation | exp.Subquery):
                self.subqueries[id := self.new_id()] = self.query(part, scope)
                return exp.Var(this=id)
            if name == "columns" or (isinstance(part, exp.Star | exp.Column) and part.is_star):
                raise refusal(f"{text_of(part)} in an expression", "list the columns")
            if isinstance(part, exp.Column):
                return scope.resolve([each.name for each in part.parts])
            if isinstance(part, exp.PositionalColumn):
                return column(scope.fields[int(part.name) - 1].id)
            if isinstance(part, exp.Collate) and not (isinstance(tree, exp.Collate) and part.parent is None):
                raise refusal("COLLATE, other than in a query's ORDER BY,")
            if isinstance(part, exp.Collate):
                return exp.Collate(
                    this=self.expression(part.this, scope), expression=exp.Var(this=text_of(part.expression))
                )
            if isinstance(part, exp.Dot) and isinstance(part.expression, exp.Anonymous):
                return self.expression(_method_as_call(part), scope)
            if kind := _CLOCKS.get(name or part.key):
                moment = self._now.timetz() if kind in ("TIME", "TIMETZ") else self._now
                return tree_of(f"CAST('{moment}' AS {kind})")
            return None

        return rewritten(tree, change)


def _method_as_call(dot: Tree) -> Tree:
    """x.f(y) is f(x, y), unless x is the schema that DuckDB's functions are in."""
    receiver, method = dot.this.copy(), dot.expression.copy()
    if text_of(receiver).lower() in ("main", "system.main", "pg_catalog"):
        return method
    if all(isinstance(each, exp.Dot | exp.Identifier) for each in receiver.walk()):
        if (function := dot.find_ancestor(exp.Lambda)) and receiver.name in [
            each.name for each in function.expressions
        ]:
            return call(method.name, receiver, *method.expressions)
        receiver = tree_of(text_of(receiver))
    return call(method.name, receiver, *method.expressions)
