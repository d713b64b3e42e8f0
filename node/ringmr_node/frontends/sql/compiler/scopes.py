"""What a name in a query stands for. DuckDB has accepted the query, so every name stands for something."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from ringmr_node.frontends.sql.compiler.dialect import Syntax, folded, printed, refusal
from ringmr_node.frontends.sql.compiler.nodes import Node
from ringmr_node.frontends.sql.compiler.terms import Term, call, column, formed, labelled
from ringmr_node.frontends.sql.session import quoted


class Field(NamedTuple):
    name: str
    id: str
    table: str = ""  # Folded. A column that USING has made of two has none.
    hidden: bool = False  # USING has merged it with another, so only its table's name reaches it.
    synonym: str = ""  # In `FROM range(3) r`, the column is also called r.


class Relation(NamedTuple):
    node: Node
    fields: list[Field]

    @property
    def ids(self) -> list[str]:
        return [each.id for each in self.fields]


def visible(fields: list[Field], name: str, hidden: bool = False) -> Field | None:
    """With `hidden`, also one that needs its table's name."""
    name = folded(name)
    named = (
        each
        for each in fields
        if name == each.synonym or (len(each.name) == len(name) and folded(each.name) == name)
    )
    return next((each for each in named if hidden or not each.hidden), None)


def member(term: Term, path: list[str]) -> Term:
    for name in path:
        term = formed("(", term, f").{quoted(name)}")
    return term


@dataclass
class Scope:
    fields: list[Field]
    outer: "Scope | None"
    aliases: dict[str, Term] = field(default_factory=dict)  # By folded name.
    lent: dict[str, Term] = field(default_factory=dict)  # The items that a subquery names, by id.

    def of_table(self, table: str) -> list[Field]:
        table = folded(table)
        return [each for each in self.fields if each.table == table]

    def has_table(self, table: str) -> bool:
        return bool(self.of_table(table) or (self.outer and self.outer.has_table(table)))

    def at(self, position: int) -> Field:
        """For #1, which counts both of the columns that USING merges."""
        fields = [each for each in self.fields if each.table]
        if position > len(fields):
            raise refusal(f"the reference to #{position}", "name the column")
        return fields[position - 1]

    def name_of(self, item: Syntax) -> str:
        """What DuckDB calls an expression's value."""
        match item:
            case {"alias": alias} if alias:
                return str(alias)
            case {"resolved": _}:
                return str(item["column_names"][0])
            case {"class": "POSITIONAL_REFERENCE"}:
                return self.at(item["index"]).name
            case {"class": "COLUMN_REF", "column_names": [*_, str(name)] as names}:
                found = visible(self.of_table(names[0]) if names[1:] else self.fields, name)
                return found.name if found else name
        return printed(item)

    def resolve(self, parts: list[str], new_id: Callable[[], str]) -> Term | None:
        scope: Scope | None = self
        while scope:
            if found := scope._find(parts):
                term, path = found
                if scope is not self and (not term.id or term.shadowed):
                    # Its own query computes it, since only that knows what becomes of it in a group.
                    scope.lent[id := new_id()] = term
                    term = column(id)
                return member(term, path)
            scope = scope.outer
        return None

    def _find(self, parts: list[str]) -> tuple[Term, list[str]] | None:
        first, *path = parts
        table = self.of_table(first)
        if path and (qualified := visible(table, path[0], hidden=True)):
            return column(qualified.id), path[1:]
        found, alias = visible(self.fields, first), self.aliases.get(folded(first))
        if found:
            return column(found.id, alias if alias and alias.id != found.id else None), path
        if table and not path:
            members = (labelled(each.name, column(each.id)) for each in table)
            return call("struct_pack", *members), path
        if folded(first) == "alias" and path and folded(path[0]) in self.aliases:
            return self.aliases[folded(path[0])], path[1:]
        return None if alias is None else (alias, path)
