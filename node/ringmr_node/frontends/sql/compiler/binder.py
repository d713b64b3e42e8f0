"""From DuckDB's parse of a query to nodes: tables, CTEs and set operations."""

from collections import Counter
from dataclasses import dataclass

from ringmr_node.frontends.sql.compiler.catalog import columns_of
from ringmr_node.frontends.sql.compiler.context import Context
from ringmr_node.frontends.sql.compiler.dialect import Syntax, folded, refusal
from ringmr_node.frontends.sql.compiler.grammar import meaning, parts_of
from ringmr_node.frontends.sql.compiler.nodes import Combine, Definition, Group, Node, Project, Scan, Shared
from ringmr_node.frontends.sql.compiler.scopes import Field, Relation, Scope, visible
from ringmr_node.frontends.sql.compiler.selects import Selection
from ringmr_node.frontends.sql.compiler.sources import renamed
from ringmr_node.frontends.sql.compiler.terms import NULL
from ringmr_node.frontends.sql.model import Table

_SET_OPERATORS = {"UNION": "UNION", "UNION_BY_NAME": "UNION", "EXCEPT": "EXCEPT", "INTERSECT": "INTERSECT"}


@dataclass
class _Cte:
    syntax: Syntax
    outer: Scope | None
    earlier: dict[str, "_Cte"]
    shared: tuple[Definition, list[Field]] | None = None


def _tables_in(query: Syntax) -> list[str]:
    return [folded(part["table_name"]) for kind, part in parts_of(query) if kind == "BASE_TABLE"]


class Binder(Context):
    def __init__(self, tables: dict[str, Table], query: Syntax) -> None:
        super().__init__()
        self._tables = {folded(name): (name, table) for name, table in tables.items()}
        self._ctes: dict[str, _Cte] = {}
        self._uses = Counter(_tables_in(query))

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

    def table(self, name: str) -> Relation:
        if cte := self._ctes.get(folded(name)):
            return self._cte(name, cte)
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
