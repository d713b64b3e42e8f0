"""A query as a tree of operations. Each can print itself as SQL over its children's SQL, for one machine."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from ringmr_node.frontends.sql.compiler.terms import Term
from ringmr_node.frontends.sql.model import Table

NO_COLUMN = "__none"  # Stands in where only the number of rows matters.


def listed(items: Iterable[str]) -> str:
    return ", ".join(items) or f"true AS {NO_COLUMN}"


def named(terms: dict[str, Term]) -> list[str]:
    return [id if term.id == id else f"{term.sql} AS {id}" for id, term in terms.items()]


def all_of(conditions: Iterable[Term]) -> str:
    return " AND ".join(each.sql for each in conditions) or "true"


@dataclass(frozen=True, eq=False)
class Node:
    children: tuple["Node", ...]

    @property
    def child(self) -> "Node":
        return self.children[0]

    @property
    def columns(self) -> list[str]:
        return self.child.columns

    @property
    def terms(self) -> Iterable[Term]:
        return ()

    @cached_property
    def refs(self) -> frozenset[str]:
        return frozenset().union(*(term.refs for term in self.terms))

    @cached_property
    def free(self) -> frozenset[str]:
        """The columns that it takes from a query around it."""
        used = self.refs.union(*(child.free for child in self.children))
        return used.difference(*(child.columns for child in self.children))

    @property
    def volatile(self) -> bool:
        return any(term.volatile for each in self.walk() for term in each.terms)

    @property
    def may_differ(self) -> bool:
        """Whether computing it twice may give other rows: by chance, or by how ties are broken."""
        return self.volatile or any(
            isinstance(each, Group | Window) or (isinstance(each, Sort) and each.cuts) for each in self.walk()
        )

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def over(self, *children: "Node") -> Self:
        return replace(self, children=children)

    def sql(self, *children: str) -> str:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Scan(Node):
    name: str
    table: Table
    stored: dict[str, str]  # Each column's name in the table.

    @property
    def columns(self) -> list[str]:
        return list(self.stored)


@dataclass(frozen=True, eq=False)
class Constant(Node):
    """VALUES or a table function. With neither, one row."""

    source: Term | None = None
    ids: list[str] = field(default_factory=list)
    numbered: bool = False

    @property
    def columns(self) -> list[str]:
        return self.ids

    @property
    def terms(self) -> Iterable[Term]:
        return [self.source] if self.source else []

    def sql(self, *children: str) -> str:
        ids = listed(self.ids)
        if not self.source:
            return f"SELECT {ids}"
        ordinality = " WITH ORDINALITY" if self.numbered else ""
        return f"SELECT {ids} FROM {self.source.sql}{ordinality} AS __rows({ids})"


@dataclass(eq=False)
class Definition:
    """Rows that are computed once, and read in several places."""

    node: Node


@dataclass(frozen=True, eq=False)
class Shared(Node):
    definition: Definition
    origins: dict[str, str]  # Each column's id in the definition.

    @property
    def columns(self) -> list[str]:
        return list(self.origins)


@dataclass(frozen=True, eq=False)
class Filter(Node):
    conditions: list[Term]

    @property
    def terms(self) -> Iterable[Term]:
        return self.conditions

    def sql(self, *children: str) -> str:
        return f"SELECT {listed(self.columns)} FROM ({children[0]}) WHERE {all_of(self.conditions)}"


def filtered(node: Node, conditions: list[Term]) -> Node:
    return Filter((node,), conditions) if conditions else node


@dataclass(frozen=True, eq=False)
class Computing(Node):
    """Adds columns to those of its child that it keeps."""

    kept: list[str]
    values: dict[str, Term]

    @property
    def columns(self) -> list[str]:
        return [*self.kept, *self.values]

    @property
    def terms(self) -> Iterable[Term]:
        return self.values.values()

    def sql(self, *children: str) -> str:
        return f"SELECT {listed([*self.kept, *named(self.values)])} FROM ({children[0]})"


class Project(Computing):
    """Each row by itself."""


@dataclass(frozen=True, eq=False)
class Window(Computing):
    keys: list[Term]  # All its functions partition by these.


class Group(Computing):
    """It keeps its keys, and its values are aggregates."""

    def sql(self, *children: str) -> str:
        return grouped(children[0], self.kept, named(self.values))


def grouped(child: str, keys: list[str], values: list[str]) -> str:
    items = ", ".join([*keys, *values]) or f"count(*) > 0 AS {NO_COLUMN}"
    return f"SELECT {items} FROM ({child})" + (f" GROUP BY {', '.join(keys)}" if keys else "")


@dataclass(frozen=True, eq=False)
class Join(Node):
    """The right side may use columns of the left. DuckDB builds its table of the right side."""

    kind: str  # INNER, LEFT, FULL, SEMI, ANTI, ASOF or ASOF LEFT.
    conditions: list[Term]
    kept: list[str] | None = None  # None for all.

    @cached_property
    def columns(self) -> list[str]:
        if self.kept is not None:
            return self.kept
        return self.child.columns + ([] if self.kind in ("SEMI", "ANTI") else self.children[1].columns)

    @property
    def terms(self) -> Iterable[Term]:
        return self.conditions

    @property
    def is_lateral(self) -> bool:
        return not self.children[1].free.isdisjoint(self.child.columns)

    def sql(self, *children: str) -> str:
        left, right = children
        joined = f"({left}) AS __left {self.kind} JOIN ({right}) AS __right ON {all_of(self.conditions)}"
        return f"SELECT {listed(self.columns)} FROM {joined}"


@dataclass(frozen=True, eq=False)
class Apply(Node):
    """Adds a column that a subquery, its second child, gives for each row."""

    id: str
    results: list[str]  # The subquery's columns.
    test: str = ""  # EXISTS, or like "= ANY". Without one, the subquery's one value.
    operand: Term | None = None

    @property
    def columns(self) -> list[str]:
        return [*self.child.columns, self.id]

    @property
    def terms(self) -> Iterable[Term]:
        return [self.operand] if self.operand else []

    def sql(self, *children: str) -> str:
        test = f"{self.operand.sql if self.operand else ''} {self.test}"
        value = f"({test}(SELECT {listed(self.results)} FROM ({children[1]}))) AS {self.id}"
        return f"SELECT {listed([*self.child.columns, value])} FROM ({children[0]})"


@dataclass(frozen=True, eq=False)
class Combine(Node):
    operator: str  # UNION ALL, or INTERSECT or EXCEPT with or without ALL.
    origins: dict[str, list[str]]  # Each column's id in each child.

    @property
    def columns(self) -> list[str]:
        return list(self.origins)

    def sql(self, *children: str) -> str:
        return f" {self.operator} ".join(
            f"(SELECT {listed(f'{each[at]} AS {id}' for id, each in self.origins.items())} FROM ({child}))"
            for at, child in enumerate(children)
        )


@dataclass(frozen=True, eq=False)
class Sort(Node):
    keys: list[tuple[Term, str]]  # With a direction, like DESC NULLS LAST.
    limit: int | None = None
    offset: int = 0

    @property
    def terms(self) -> Iterable[Term]:
        return [term for term, _ in self.keys]

    @property
    def cuts(self) -> bool:
        return self.limit is not None or self.offset > 0

    def sql(self, *children: str) -> str:
        sql = f"SELECT {listed(self.columns)} FROM ({children[0]})"
        if self.keys:
            sql += " ORDER BY " + ", ".join(f"{term.sql} {direction}" for term, direction in self.keys)
        if self.limit is not None:
            sql += f" LIMIT {self.limit}"
        return f"{sql} OFFSET {self.offset}" if self.offset else sql
