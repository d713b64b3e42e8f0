"""A query as a tree of operations. Each can print itself as SQL over its children's SQL, for one machine."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from ringmr_node.frontends.sql.compiler.terms import Term, string
from ringmr_node.frontends.sql.model import Table

NO_COLUMN = "__none"  # Stands in where only the number of rows matters.
RECURSION_STEPS_MAX = 1_000_000  # In one task. A recursion that goes on fails the query.
# So does one that gives a task more than these bytes, and so many times those of its first step.
RECURSION_BYTES_MAX, RECURSION_GROWTH_MAX = 2_000_000_000, 100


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
class StepBefore(Node):
    """What a recursive CTE reads under its own name. It is free in the recursion's `table`."""

    table: str
    origins: dict[str, str]  # Each column's id in the recursion.
    types: dict[str, str]  # By those ids.
    first: Node  # The recursion's first step, for estimates.

    @property
    def columns(self) -> list[str]:
        return list(self.origins)

    @cached_property
    def refs(self) -> frozenset[str]:
        return frozenset([self.table])

    def sql(self, *children: str) -> str:
        items = listed(f"{origin} AS {id}" for id, origin in self.origins.items())
        return f"SELECT {items} FROM {self.table} WHERE __step IS NULL"


@dataclass(frozen=True, eq=False)
class Recursion(Combine):
    """Its children are the first step, and what makes each further step of the one before."""

    name: str  # For the user, and for its subjobs.
    table: str
    types: dict[str, str]

    @cached_property
    def free(self) -> frozenset[str]:
        return self.child.free | self.children[1].free - {self.table}

    @cached_property
    def is_linear(self) -> bool:
        """Whether each row of a step comes of one row of the step before, whichever others that has."""
        return self._is_linear(self.children[1])

    def _is_linear(self, node: Node) -> bool:
        reading = [child for child in node.children if self.table in child.free]
        match node:
            case StepBefore():
                return node.table == self.table
            case Recursion():
                return False
            case Combine():
                return node.operator == "UNION ALL" and all(map(self._is_linear, node.children))
            case Join(kind="INNER"):
                follows_rows = len(reading) == 1
            case Join():
                follows_rows = node.kind != "FULL" and reading == [node.child]
            case Group():
                follows_rows = self.operator == "UNION" and not node.values and bool(node.kept)
            case _:
                follows_rows = isinstance(node, Filter | Project | Apply) and reading == [node.child]
        return follows_rows and self._is_linear(reading[0])

    @property
    def too_large(self) -> str:
        return (
            f"{self.name} may never end: it has given over {RECURSION_BYTES_MAX / 1e9:g} GB for each task "
            f"and {RECURSION_GROWTH_MAX} times its first step, which is the limit"
        )

    def sql(self, *children: str) -> str:
        """One further row in each step counts the steps and bytes. A column would defeat UNION."""
        table, ids, nulls = self.table, listed(self.columns), ", ".join(["NULL"] * len(self.types))
        first, further = (
            f"SELECT {listed(f'CAST({each[at]} AS {self.types[id]})' for id, each in self.origins.items())}, "
            f"CAST(NULL AS BIGINT), CAST(NULL AS BIGINT) FROM ({child})"
            for at, child in enumerate(children)
        )
        if not self.is_linear:  # It could make rows of none.
            further += f" WHERE EXISTS (FROM {table} WHERE coalesce(__step, 0) = 0)"
        size = f"sum({' + '.join(map(_bytes_of, self.types, self.types.values()))})"
        left = f"coalesce(max(__left), {RECURSION_BYTES_MAX} + {RECURSION_GROWTH_MAX} * {size}) - {size}"
        too_long = f"{self.name} may never end: it is past {RECURSION_STEPS_MAX:,} steps, which is the limit"
        counting = (
            f"SELECT {nulls}, "
            f"CASE WHEN max(__step) > {RECURSION_STEPS_MAX} THEN error({string(too_long).sql}) "
            f"WHEN {left} < 0 THEN error({string(self.too_large).sql}) ELSE max(__step) + 1 END, "
            f"CAST({left} AS BIGINT) FROM {table} HAVING count(*) > 1 OR max(__step) = 0"
        )
        steps = (
            f"({first} UNION ALL SELECT {nulls}, 0, NULL) {self.operator} ({further} UNION ALL {counting})"
        )
        rows = f"WITH RECURSIVE {table}({ids}, __step, __left) AS ({steps}) FROM {table} WHERE __step IS NULL"
        return f"SELECT {ids} FROM ({rows})"


def _bytes_of(id: str, kind: str) -> str:
    """Roughly. A path that grows at every step is what matters."""
    if kind.endswith("[]"):
        return f"8 + 8 * coalesce(len({id}), 0)"
    return f"8 + coalesce(strlen({id}), 0)" if kind == "VARCHAR" else "8"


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
