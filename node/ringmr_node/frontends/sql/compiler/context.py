"""What the parts of one query share while they are bound."""

import re
from abc import ABC, abstractmethod
from datetime import UTC, datetime
from itertools import count

from ringmr_node.frontends.sql.compiler.dialect import Syntax, refusal
from ringmr_node.frontends.sql.compiler.nodes import Definition, Node, Shared
from ringmr_node.frontends.sql.compiler.scopes import Relation, Scope


class Context(ABC):
    """Expressions and FROM clauses ask it for the queries and tables in them, and do not bind those."""

    def __init__(self) -> None:
        self.definitions: list[Definition] = []  # Each may read those before it.
        self.now = datetime.now(UTC)
        self._numbers = count(1)

    @abstractmethod
    def query(self, syntax: Syntax, outer: Scope | None) -> Relation: ...

    @abstractmethod
    def table(self, name: str) -> Relation: ...

    def new_id(self, name: str = "") -> str:
        """The name only makes EXPLAIN readable."""
        readable = re.sub(r"[^a-z0-9_]", "", name.lower()).lstrip("0123456789")
        return f"{readable[:30] or 'value'}__{next(self._numbers)}"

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
