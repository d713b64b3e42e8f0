"""What a name in a query stands for. DuckDB has accepted the query, so every name stands for something."""

from dataclasses import dataclass, field
from typing import NamedTuple

from sqlglot import exp

from ringmr_node.worker.sql.compiler.catalog import TABLE_FUNCTIONS
from ringmr_node.worker.sql.compiler.dialect import refusal, text_of
from ringmr_node.worker.sql.compiler.nodes import Node
from ringmr_node.worker.sql.compiler.terms import Tree, call, column

SHADOWED = "shadowed"  # In a column's meta: the item of the same name, which counts once grouping drops it.


class Field(NamedTuple):
    name: str
    id: str
    table: str = ""  # In lower case.
    hidden: bool = False  # USING has merged it with another, so only its table's name reaches it.


class Relation(NamedTuple):
    node: Node
    fields: list[Field]

    @property
    def ids(self) -> list[str]:
        return [each.id for each in self.fields]


def visible(fields: list[Field], name: str) -> Field | None:
    return next((each for each in fields if not each.hidden and each.name.lower() == name.lower()), None)


@dataclass
class Scope:
    fields: list[Field]
    outer: "Scope | None"
    aliases: dict[str, Tree] = field(default_factory=dict)  # By name in lower case.

    def of_table(self, table: str) -> list[Field]:
        return [each for each in self.fields if each.table == table.lower()]

    def resolve(self, parts: list[str]) -> Tree:
        scope: Scope | None = self
        while scope:
            if found := scope._find(parts):
                tree, path = found
                for name in path:
                    tree = exp.Dot(this=exp.Paren(this=tree), expression=exp.to_identifier(name, quoted=True))
                return tree
            scope = scope.outer
        raise refusal(f"the reference to {'.'.join(parts)}")

    def _find(self, parts: list[str]) -> tuple[Tree, list[str]] | None:
        first, *path = parts
        table = self.of_table(first)
        for each in table if path else ():
            if each.name.lower() == path[0].lower():
                return column(each.id), path[1:]
        found, alias = visible(self.fields, first), self.aliases.get(first.lower())
        if found:
            tree = column(found.id)
            if alias is not None:
                tree.meta[SHADOWED] = alias
            return tree, path
        if alias is not None:
            return alias.copy(), path
        if len(table) == 1 and table[0].name in TABLE_FUNCTIONS:  # As in `FROM range(3) r`.
            return column(table[0].id), path
        if table and not path:
            members = (
                exp.PropertyEQ(this=exp.to_identifier(f.name, True), expression=column(f.id)) for f in table
            )
            return call("struct_pack", *members), path
        return None

    def expand(self, item: Tree) -> list[tuple[str, Tree | Field]]:
        """What a star stands for: fields, and the expressions that replace some."""
        star, table = (item, "") if isinstance(item, exp.Star) else (item.this, item.table)
        fields = self.of_table(table) if table else [each for each in self.fields if not each.hidden]
        if not fields or star.args.get("ilike"):
            raise refusal(text_of(item), "list the columns")

        def names(reference: Tree, each: Field) -> bool:
            return reference.name.lower() == each.name.lower() and reference.text("table").lower() in (
                "",
                each.table,
            )

        replaced = {each.alias.lower(): each.this for each in star.args.get("replace") or ()}
        return [
            (
                next(
                    (new.alias for new in star.args.get("rename") or () if names(new.this, each)), each.name
                ),
                replaced.get(each.name.lower(), each),
            )
            for each in fields
            if not any(names(excluded, each) for excluded in star.args.get("except_") or ())
        ]
