"""Partial reductions: a tree over the rows, so that any range is counted or reduced from few values.

A span of level 1 covers the rows from its start to the next span's, and a higher one the spans below it.
A change only marks its span as stale. Mending works upwards, and divides spans that have grown.
"""

import sqlite3
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import islice
from time import monotonic
from typing import Any, NamedTuple

from ringmr_node.frontends.couchdb.index.reducers import Emissions, ReduceFailed, Reducer
from ringmr_node.frontends.couchdb.model import HIGHEST

LEVELS = 5
WIDTH = 16  # Of a new span. Wider ones take less space, and make changes and a range's ends cost more.
_PARTIAL_BYTES_MAX = 64 << 10  # A larger one is not kept: the function is collecting, not reducing.
_BATCH_CHILDREN = 4096
_BATCH_BYTES = 4 << 20

_ROWS = "SELECT * FROM rows WHERE place >= ? AND place < ? ORDER BY place"
_AROUND = (
    "SELECT (SELECT max(start) FROM spans WHERE level = ?1 AND start <= ?2),"
    " (SELECT min(start) FROM spans WHERE level = ?1 AND start > ?2)"
)
_SPANS = (
    "SELECT start, count, first, last, partial FROM spans"
    " WHERE level = ? AND start >= ? AND start < ? ORDER BY start"
)


class Span(NamedTuple):
    start: bytes
    rows: int
    first: bytes  # The places of its outermost rows.
    last: bytes
    partial: bytes | None  # None where the function failed. Whoever needs it then meets the error below.


class Spans:
    def __init__(self, index: sqlite3.Connection, reducer: Reducer | None) -> None:
        self._index = index
        self._reducer = reducer

    def mark(self, places: list[bytes], level: int = 1) -> None:
        """The places must be in order."""
        at, starts = 0, []
        while at < len(places):
            start, end = self._index.execute(_AROUND, (level, bytearray(places[at]))).fetchone()
            starts.append((level, start or b""))
            at = bisect_left(places, end or HIGHEST, at)
        self._index.executemany("INSERT OR IGNORE INTO stale VALUES (?, ?)", starts)

    def mend(self, deadline: float) -> bool:
        """Whether nothing is stale any more."""
        for level in range(1, LEVELS + 1):
            query = "SELECT start FROM stale WHERE level = ? ORDER BY start LIMIT ?"
            while stale := self._index.execute(query, (level, _BATCH_CHILDREN // WIDTH)).fetchall():
                self._mend_some(level, [start for (start,) in stale])
                if monotonic() > deadline:
                    return False
        return True

    def _mend_some(self, level: int, starts: list[bytes]) -> None:
        groups: list[tuple[bytes, list[Any]]] = []
        budget, bytes_left = _BATCH_CHILDREN, _BATCH_BYTES
        for start in starts:
            if budget <= 0 or bytes_left <= 0:
                break
            self._index.execute("DELETE FROM stale WHERE level = ? AND start = ?", (level, start))
            children = self._children(level, start)
            group = list(islice(children, 2 * WIDTH))
            while len(group) == 2 * WIDTH and budget > 0 and bytes_left > 0:
                groups.append((start, group[:WIDTH]))
                budget, bytes_left = budget - WIDTH, bytes_left - _size(group[:WIDTH])
                start, group = group[WIDTH][0], [*group[WIDTH:], *islice(children, WIDTH)]
            groups.append((start, group))
            budget, bytes_left = budget - len(group), bytes_left - _size(group)
            if len(group) == 2 * WIDTH:  # The rest is for the next batch.
                self._index.execute("INSERT INTO stale VALUES (?, ?)", (level, start))
        spans = self._of_rows(groups) if level == 1 else self._of_spans(groups)
        self._index.executemany(f"REPLACE INTO spans VALUES ({level}, ?, ?, ?, ?, ?)", spans)
        if level < LEVELS:
            self.mark([span.start for span in spans], level + 1)

    def _children(self, level: int, start: bytes) -> Iterator[Any]:
        end = self._index.execute(_AROUND, (level, start)).fetchone()[1] or HIGHEST
        if level == 1:
            return self._index.execute(_ROWS, (start, end))
        # The first child stays even when empty, so that every span starts where one below it does.
        self._index.execute(
            "DELETE FROM spans WHERE level = ? AND start > ? AND start < ? AND count = 0",
            (level - 1, start, end),
        )
        return self._index.execute(_SPANS, (level - 1, start, end))

    def _of_rows(self, groups: list[tuple[bytes, Emissions]]) -> list[Span]:
        reduce = self._reducer.reduced if self._reducer else None
        partials = _partials(reduce, [rows for _, rows in groups])
        return [
            Span(start, len(rows), rows[0][0], rows[-1][0], partial) if rows else _empty(start)
            for (start, rows), partial in zip(groups, partials, strict=True)
        ]

    def _of_spans(self, groups: list[tuple[bytes, list[Any]]]) -> list[Span]:
        """The children are plain tuples, which are several times cheaper to make than Spans."""
        filled = [[span for span in spans if span[1]] for _, spans in groups]
        below = [[span[4] for span in spans] for spans in filled]
        reducer = self._reducer
        merge = (lambda some: reducer.merged([b"null"] * len(some), some)) if reducer else None
        partials = _partials(merge, [[] if None in each else each for each in below])
        return [
            Span(start, sum([span[1] for span in spans]), spans[0][2], spans[-1][3], partial)
            if spans
            else _empty(start)
            for (start, _), spans, partial in zip(groups, filled, partials, strict=True)
        ]

    def cover(
        self, low: bytes, high: bytes, descending: bool, usable: Callable[[Span], bool]
    ) -> Iterator[Span | Emissions]:
        """The range in order, as the largest usable spans and the rows between them."""

        def walk(level: int, start: bytes, end: bytes) -> Iterator[Span | Emissions]:
            if not level:
                if rows := self._index.execute(_ROWS, (max(start, low), min(end, high))).fetchall():
                    yield rows[::-1] if descending else rows
                return
            found = self._index.execute(_SPANS, (level, start, min(end, high))).fetchall()
            for each in reversed(found) if descending else found:
                if each[1] and each[3] >= low and each[2] < high:
                    span = Span._make(each)
                    if low <= span.first and span.last < high and usable(span):
                        yield span
                    else:
                        yield from walk(level - 1, span.start, span.last + b"\0")

        return walk(LEVELS, b"", HIGHEST)

    def count(self, low: bytes, high: bytes) -> int:
        parts = self.cover(low, high, False, lambda span: True)
        return sum([part.rows if isinstance(part, Span) else len(part) for part in parts])


def _empty(start: bytes) -> Span:
    return Span(start, 0, start, start, None)


def _size(children: list[Any]) -> int:
    return sum([len(child[-1] or b"") for child in children])


def _partials(reduce: Callable[[list[Any]], list[bytes]] | None, groups: list[Any]) -> list[bytes | None]:
    """None for a group that is empty, or on which the function throws."""
    if reduce is None:
        return [None] * len(groups)
    try:
        results = iter(reduce([group for group in groups if group]))
    except ReduceFailed:
        return [None] if len(groups) == 1 else [_partials(reduce, [group])[0] for group in groups]
    found = (next(results) if group else None for group in groups)
    return [each if each and len(each) <= _PARTIAL_BYTES_MAX else None for each in found]
