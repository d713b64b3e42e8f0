"""Guesses at sizes, from row counts and bounds. A wrong guess costs time, and never changes an answer."""

from collections.abc import Iterable
from math import prod
from typing import NamedTuple

from ringmr_node.frontends.sql.compiler import nodes
from ringmr_node.frontends.sql.compiler.nodes import Node
from ringmr_node.frontends.sql.compiler.terms import Term, column, equated
from ringmr_node.frontends.sql.model import Survey, Table

_DOCUMENT_BYTES = 100  # In a bucket.
_TEXT_BYTES = 32
_NUMBER_BYTES = 8
_BLOCK_HEAD_BYTES = 4096  # At most, of what a block holds besides its rows.
_SHARES = {"=": 0.1, "LIKE": 0.1, "ILIKE": 0.1, "BETWEEN": 0.2, "<>": 0.9, "IS": 0.1}
_FEW_VALUES = 30
_DICTIONARY_BITS_MAX = 14
_BLOCKS_MIN = 4
_COARSE = {"date_part", "year", "quarter", "month", "day", "hour"}  # They give few values.
_STEPS = 4  # Of a recursion.
_OTHER_SHARE = 0.4
_HAVING_SHARE = 0.05  # A filter on groups mostly looks for the few that stand out.


class _Origin(NamedTuple):
    values: float  # At most so many different ones.
    rows: float  # Of its table.
    width: int


def width_of(kind: object) -> int:
    return (
        _NUMBER_BYTES if isinstance(kind, str) and kind not in ("string", "binary", "json") else _TEXT_BYTES
    )


def _width_in(table: Table, name: str) -> int:
    """The columns that are not numbers share what the numbers leave of a stored row."""
    widths = list(map(width_of, table.schema.values()))
    if width_of(table.schema[name]) == _NUMBER_BYTES:
        return _NUMBER_BYTES
    size = sum(block.size - _BLOCK_HEAD_BYTES for block in table.blocks)
    row = size // max(1, sum(block.records for block in table.blocks))
    if files := table.files:
        if facts := files.survey.facts.get(name):
            return _TEXT_BYTES // 2 + facts.size // max(1, files.survey.rows)
        row = files.source.size // max(1, files.survey.rows)
    extra = (row - sum(widths)) // widths.count(_TEXT_BYTES)
    return _TEXT_BYTES + max(0, extra)


def _values_in(survey: Survey, name: str) -> float:
    if not (facts := survey.facts.get(name)):
        return survey.few_values.get(name, float("inf"))
    if facts.low is not None and facts.high is not None:
        return facts.high - facts.low + 1
    bits = 8 * facts.size / max(1, survey.rows)  # So few can only be places in a dictionary.
    return 2**bits if bits <= _DICTIONARY_BITS_MAX else float("inf")


class Estimates:
    def __init__(self) -> None:
        self._rows: dict[Node, float] = {}
        self._origins: dict[str, _Origin] = {}
        self._scans: dict[str, nodes.Scan] = {}

    def rows(self, node: Node) -> float:
        if node not in self._rows:
            self._rows[node] = max(1.0, self._guess(node, [self.rows(child) for child in node.children]))
        return self._rows[node]

    def size(self, node: Node) -> float:
        rows = self.rows(node)
        return rows * max(1, sum(self._origin(id).width for id in node.columns))

    def values(self, terms: Iterable[Term]) -> float:
        """How many different combinations they may have, before any filter."""
        origins = [self._origin(id) for id in frozenset().union(*(term.refs for term in terms))]
        return min(prod(each.values for each in origins), max((each.rows for each in origins), default=1))

    def joined(self, left: float, right: float, pairs: list[tuple[Term, Term]]) -> float:
        """As if one side's keys were unique in its table, and the other's all among them."""
        if not pairs:
            return left * right
        values = min(self.values(side) for side in zip(*pairs, strict=True))
        return left * right / (values if values < float("inf") else min(left, right))

    def _origin(self, id: str) -> _Origin:
        if scan := self._scans.pop(id, None):
            name, table, rows = scan.stored[id], scan.table, self.rows(scan)
            ends = [end for bounds in table.bounds.values() for end in bounds.get(name, ())]
            values = rows
            if table.files:
                values = min(rows, _values_in(table.files.survey, name))
            elif ends and all(end.lstrip("-").isdecimal() for end in ends):
                values = min(rows, max(map(int, ends)) - min(map(int, ends)) + 1)
            elif len(ends) >= 2 * _BLOCKS_MIN and len(set(ends)) == 2:  # Every block has both extremes.
                values = min(rows, _FEW_VALUES)
            self._origins[id] = _Origin(values, rows, _width_in(table, name))
        return self._origins.get(id) or _Origin(float("inf"), float("inf"), _NUMBER_BYTES)

    def _guess(self, node: Node, children: list[float]) -> float:
        match node:
            case nodes.Scan(table=table):
                self._scans |= dict.fromkeys(node.columns, node)
                documents = sum(part.size for part in table.parts) / _DOCUMENT_BYTES
                if table.files:
                    return table.files.survey.rows
                return documents + sum(block.records for block in table.blocks)
            case nodes.Shared():
                rows = self.rows(node.definition.node)
                self._origins |= {id: self._origin(origin) for id, origin in node.origins.items()}
                return rows
            case nodes.Constant():
                return _generated(node.source) if node.source else 1
            case nodes.Filter() if isinstance(node.child, nodes.Group):
                return children[0] * _HAVING_SHARE
            case nodes.Filter():
                return children[0] * prod(map(_share, node.conditions))
            case nodes.Project():
                for id, term in node.values.items():
                    if len(term.refs) == 1:
                        origin, is_coarse = self._origin(*term.refs), not _COARSE.isdisjoint(term.calls)
                        self._origins[id] = origin._replace(values=_FEW_VALUES) if is_coarse else origin
            case nodes.Group():
                return min(children[0], self.values(map(column, node.kept)))
            case nodes.Join():
                return self._join(node, *children)
            case nodes.StepBefore():
                return self.rows(node.first)
            case nodes.Recursion():  # It may well come upon every row that it reads.
                scans = [
                    self.rows(each) for each in node.walk() if isinstance(each, nodes.Scan | nodes.Shared)
                ]
                return max([_STEPS * max(children), *scans])
            case nodes.Combine():
                self._origins |= {
                    id: self._origin(each[0])._replace(values=sum(children), rows=sum(children))
                    for id, each in node.origins.items()
                    if id != each[0]
                }
                return sum(children) if node.operator == "UNION ALL" else children[0]
            case nodes.Sort(limit=int(limit)):
                return min(children[0], limit)
        return children[0]

    def _join(self, node: nodes.Join, left: float, right: float) -> float:
        if node.kind == "ANTI" or node.kind.startswith("ASOF"):
            return left
        rows = self.joined(left, right, equated(node.conditions, *(each.columns for each in node.children)))
        return {"INNER": rows, "SEMI": min(left, rows), "LEFT": max(left, rows)}.get(
            node.kind, rows + left + right
        )


def _share(condition: Term) -> float:
    parts = condition.bare.parts
    match condition.bare.kind:
        case "AND":
            return prod(map(_share, parts))
        case "OR":
            return min(1, sum(map(_share, parts)))
        case "NOT":
            return max(0.5, 1 - _share(parts[0]))
        case "IN":
            return min(0.5, (len(parts) - 1) * _SHARES["="] / 2)
    return _SHARES.get(condition.bare.kind, _OTHER_SHARE)


def _generated(source: Term) -> float:
    if source.kind == "VALUES":
        return len(source.parts)
    return max((int(each.sql) for each in source.parts if each.sql.isdecimal()), default=10)
