"""Rows that the compiler must have before it can go on, such as a pivot's values.

It raises `NeedsRows`, a subjob computes them, and the query is compiled again with the subjob's result.
"""

from dataclasses import dataclass

from ringmr_node.frontends.sql.compiler.nodes import Node
from ringmr_node.frontends.sql.model import Found


class NeedsRows(Exception):
    def __init__(self, name: str, node: Node, types: dict[str, str], is_read: bool) -> None:
        self.name = name
        self.node = node
        self.types = types  # Of the columns that are needed, by id.
        self.is_read = is_read  # If so, they are one list of text, which the compiler gets as `values`.


@dataclass(frozen=True)
class Results:
    """A name must mean the same rows on every node, whatever else that node would decide."""

    found: dict[str, Found]
    suffix: str = ""  # Tells apart the names of the queries that one statement needs.

    def rows(self, name: str, node: Node, types: dict[str, str], is_read: bool = False) -> Found:
        if (name := name + self.suffix) not in self.found:
            raise NeedsRows(name, node, types, is_read)
        return self.found[name]
