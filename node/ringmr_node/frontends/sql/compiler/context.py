"""What the parts of one query share while they are bound."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from datetime import datetime
from itertools import count

from ringmr_node.frontends.sql.compiler.catalog import columns_in, columns_of
from ringmr_node.frontends.sql.compiler.dialect import Syntax, refusal
from ringmr_node.frontends.sql.compiler.found import Results
from ringmr_node.frontends.sql.compiler.nodes import (
    Constant,
    Definition,
    Group,
    Node,
    Project,
    Scan,
    Shared,
    StepBefore,
    listed,
)
from ringmr_node.frontends.sql.compiler.scopes import Relation, Scope
from ringmr_node.frontends.sql.compiler.subqueries import lifted
from ringmr_node.frontends.sql.compiler.terms import Term, call, cast, column
from ringmr_node.frontends.sql.session import no_rows

RECURSION = "__recursion"  # So begins the name of each one's table.


class Context(ABC):
    """Expressions and FROM clauses ask it for the queries and tables in them, and do not bind those."""

    def __init__(self, results: Results, now: datetime, has_stars: bool) -> None:
        self.definitions: list[Definition] = []  # Each may read those before it.
        self.sources: list[Node] = []  # Every name stands for a column of one of these.
        self.now = now
        self.has_stars = has_stars
        self._results = results
        self._names = count(1)
        self._numbers = count(1)

    @abstractmethod
    def query(self, syntax: Syntax, outer: Scope | None) -> Relation: ...

    @abstractmethod
    def table(self, name: str, may_be_cte: bool = True) -> Relation: ...

    def new_id(self, name: str = "") -> str:
        """The name only makes EXPLAIN readable."""
        readable = re.sub(r"[^a-z0-9_]", "", name.lower()).lstrip("0123456789")
        return f"{readable[:30] or 'value'}__{next(self._numbers)}"

    def new_name(self, words: str) -> str:
        """For a subjob. Unlike an id, it does not depend on the tables' columns."""
        return f"{words} (#{next(self._names)})"

    def types(self, node: Node, expressions: list[str]) -> list[str]:
        outer = self.no_rows_with(id for id in node.free if not id.startswith(RECURSION))
        sql = f"SELECT {listed(expressions)} FROM ({outer}), ({_without_rows(node)})"
        return [each.type for each in columns_in(sql)]

    def no_rows_with(self, ids: Iterable[str]) -> str:
        """A query with these columns, which are those of tables in FROM."""
        types: dict[str, str] = {}
        for id in (wanted := sorted(ids)):
            if id not in types:
                if not (node := next((each for each in self.sources if id in each.columns), None)):
                    raise refusal("expanding an outer query's alias", "repeat its expression")
                own = [each for each in node.columns if each in wanted]
                types |= zip(own, self.types(node, own), strict=True)
        return no_rows(types) if types else "SELECT 1 WHERE false"

    def type_of(self, term: Term) -> str:
        node, term = lifted(Constant(()), term)
        self.sources.append(node)
        keys = ", ".join(sorted(term.refs)) or "()"  # It may have both aggregates and plain columns.
        return columns_in(f"SELECT {term.sql} FROM ({self.no_rows_with(term.refs)}) GROUP BY {keys}")[0].type

    def computed(self, words: str, node: Node, aggregate: Term) -> str | None:
        """As text, by a subjob."""
        if node.free or node.volatile:
            raise refusal(f"{words} over random rows, or in a correlated subquery,")
        group = Group((node,), [], {(id := self.new_id()): aggregate})
        text = Project(
            (group,), [], {(listed := self.new_id()): call("list_value", cast(column(id), "VARCHAR"))}
        )
        return self._results.rows(self.new_name(words), text, {listed: "VARCHAR[]"}, True).values[0]

    def define(self, node: Node) -> Definition:
        self.definitions.append(Definition(node))
        return self.definitions[-1]

    def repeatable(self, node: Node) -> Node:
        """The same rows, however often it is used."""
        if node.free and node.volatile:
            raise refusal("a correlated subquery that reads random rows twice")
        if node.free or not node.may_differ:
            return node
        return Shared((), self.define(node), {id: id for id in node.columns})


def _without_rows(node: Node) -> str:
    match node:
        case Scan(table=table):
            types = dict(zip(table.schema, columns_of(table), strict=True))
            return no_rows({id: types[name].type for id, name in node.stored.items()})
        case StepBefore():
            return no_rows({id: node.types[origin] for id, origin in node.origins.items()})
        case Shared():
            items = listed(f"{origin} AS {id}" for id, origin in node.origins.items())
            return f"SELECT {items} FROM ({_without_rows(node.definition.node)})"
    return node.sql(*map(_without_rows, node.children))
