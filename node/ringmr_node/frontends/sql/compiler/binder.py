"""From DuckDB's parse of a query to nodes: tables, CTEs and set operations."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime

from ringmr_node.frontends.sql.compiler.catalog import columns_of
from ringmr_node.frontends.sql.compiler.context import RECURSION, Context
from ringmr_node.frontends.sql.compiler.dialect import Syntax, folded, refusal
from ringmr_node.frontends.sql.compiler.found import Results
from ringmr_node.frontends.sql.compiler.grammar import meaning, parts_of
from ringmr_node.frontends.sql.compiler.nodes import (
    Combine,
    Definition,
    Group,
    Node,
    Project,
    Recursion,
    Scan,
    Shared,
    StepBefore,
)
from ringmr_node.frontends.sql.compiler.scopes import Field, Relation, Scope, visible
from ringmr_node.frontends.sql.compiler.selects import Selection
from ringmr_node.frontends.sql.compiler.sources import renamed
from ringmr_node.frontends.sql.compiler.terms import NULL, cast, column
from ringmr_node.frontends.sql.model import Table

_SET_OPERATORS = {"UNION": "UNION", "UNION_BY_NAME": "UNION", "EXCEPT": "EXCEPT", "INTERSECT": "INTERSECT"}


@dataclass
class _Cte:
    syntax: Syntax
    outer: Scope | None
    earlier: dict[str, "_Cte | Relation"]
    shared: tuple[Definition, list[Field]] | None = None


class Binder(Context):
    def __init__(self, tables: dict[str, Table], query: Syntax, results: Results, now: datetime) -> None:
        parts = list(parts_of(query))
        super().__init__(results, now, any(kind == "STAR" for kind, _ in parts))
        self._tables = {folded(name): (name, table) for name, table in tables.items()}
        self._ctes: dict[str, _Cte | Relation] = {}  # A relation is a recursion's step before.
        self._uses = Counter(folded(part["table_name"]) for kind, part in parts if kind == "BASE_TABLE")

    def query(self, syntax: Syntax, outer: Scope | None) -> Relation:
        around = self._ctes
        for each in syntax["cte_map"]["map"]:
            self._ctes = self._ctes | {folded(each["key"]): _Cte(each["value"], outer, self._ctes)}
        selection = Selection(self, syntax, outer)
        if syntax["type"] == "SELECT_NODE":
            relation = selection.bind()
        elif syntax["type"] == "RECURSIVE_CTE_NODE":
            relation = selection.finish(self._recursion(syntax, outer))
        else:
            relation = selection.finish(
                self._combine(syntax, [self.query(each, outer) for each in syntax["children"]])
            )
        self._ctes = around
        return relation

    def table(self, name: str, may_be_cte: bool = True) -> Relation:
        cte = self._ctes.get(folded(name)) if may_be_cte else None
        if isinstance(cte, _Cte):
            return self._cte(name, cte)
        if cte:
            assert isinstance(cte.node, StepBefore)
            self._uses[folded(name)] -= 1
            fields = [each._replace(id=self.new_id(each.name)) for each in cte.fields]
            origins = {new.id: old for new, old in zip(fields, cte.ids, strict=True)}
            return Relation(replace(cte.node, origins=origins), fields)
        name, table = self._tables[folded(name)]
        stored = {self.new_id(each): each for each in table.schema}
        fields = [Field(each.name, id) for each, id in zip(columns_of(table), stored, strict=True)]
        return Relation(Scan((), name, table, stored), fields)

    def _cte(self, name: str, cte: _Cte) -> Relation:
        if not cte.shared:
            around, self._ctes = self._ctes, cte.earlier
            node, fields = renamed(self.query(cte.syntax["query_node"], cte.outer), "", cte.syntax["aliases"])
            self._ctes = around
            if node.free and node.volatile:
                raise refusal("a correlated CTE with a random function")
            # Reading a table again is cheaper than keeping its rows.
            is_cheap = not node.may_differ and all(len(each.children) < 2 for each in node.walk())
            if node.free or is_cheap or (self._uses[folded(name)] == 1 and not node.volatile):
                return Relation(node, fields)
            cte.shared = self.define(node), fields
        definition, fields = cte.shared
        ids = {id: self.new_id() for id in definition.node.columns}
        shared = Shared((), definition, {new: old for old, new in ids.items()})
        return Relation(shared, [each._replace(id=ids[each.id]) for each in fields])

    def _recursion(self, syntax: Syntax, outer: Scope | None) -> Relation:
        """DuckDB parses every UNION under WITH RECURSIVE as one."""
        first, table = self.query(syntax["left"], outer), RECURSION + self.new_id()
        fields = [
            each._replace(id=self.new_id(each.name)) for each in renamed(first, "", syntax["aliases"]).fields
        ]
        types = dict(zip((each.id for each in fields), self.types(first.node, first.ids), strict=True))
        before = Relation(StepBefore((), table, {}, types, first.node), fields)
        self._ctes = self._ctes | {folded(syntax["cte_name"]): before}
        further = self.query(syntax["right"], outer)
        if table not in further.node.free:  # Its columns still have the types of the first side.
            values = {
                self.new_id(): cast(column(id), kind)
                for id, kind in zip(further.ids, types.values(), strict=True)
            }
            further = Relation(Project((further.node,), [], values), [Field("", id) for id in values])
            return self._combine({"setop_type": "UNION", "setop_all": syntax["union_all"]}, [first, further])
        origins = {id: list(pair) for id, *pair in zip(types, first.ids, further.ids, strict=True)}
        operator, name = "UNION ALL" if syntax["union_all"] else "UNION", syntax["cte_name"]
        name = self.new_name(f"the recursive CTE {name!r:.60}")
        return Relation(Recursion((first.node, further.node), operator, origins, name, table, types), fields)

    def _combine(self, syntax: Syntax, sides: list[Relation]) -> Relation:
        operator = meaning(_SET_OPERATORS, syntax["setop_type"])
        fields = list(sides[0].fields)
        if syntax["setop_type"] == "UNION_BY_NAME":
            for side in sides[1:]:
                fields += [each for each in side.fields if not visible(fields, each.name)]
            sides = [self._by_name(side, [each.name for each in fields]) for side in sides]
        origins = {self.new_id(): list(ids) for ids in zip(*(side.ids for side in sides), strict=True)}
        is_union, keeps_all = operator == "UNION", syntax["setop_all"]
        if is_union or keeps_all:
            operator += " ALL"
        node: Node = Combine(tuple(side.node for side in sides), operator, origins)
        if is_union and not keeps_all:
            node = Group((node,), node.columns, {})
        return Relation(node, [Field(each.name, id) for each, id in zip(fields, origins, strict=True)])

    def _by_name(self, side: Relation, names: list[str]) -> Relation:
        fields = [visible(side.fields, name) or Field(name, self.new_id()) for name in names]
        missing = {each.id: NULL for each in fields if each.id not in side.ids}
        return Relation(Project((side.node,), side.node.columns, missing), fields)
