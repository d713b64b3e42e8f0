"""A view's reduce function, built in or not, applied to many groups at a time. Most partials are JSON."""

import math
import re
import struct
from collections.abc import Callable, Sequence
from itertools import islice, zip_longest
from typing import Any

from ringmr.data.documents.extended_json import decoded
from ringmr.data.encoding.blocks import checksum
from ringmr.data.encoding.text import to_json
from ringmr.errors import BadInput, RingError
from ringmr.operators.reducing.sketches import Unique
from ringmr_node.frontends.couchdb.index.collation import group_prefix, view_keys
from ringmr_node.frontends.couchdb.model import WHOLE_KEY, Definition
from ringmr_node.frontends.scripts.script import Script, Stopped, Threw, library, load
from ringmr_node.frontends.scripts.texts import array

Emissions = list[tuple[bytes, bytes, bytes, bytes]]  # Each a place, an id, a key and a value.

_SKETCH_HASHES = 4096  # For a standard error of 1.6%, in a partial that is small enough to be kept.
_RANKED = re.compile(r"_(top|bottom)_([1-9][0-9]?|100)")
_NUMBERS = {int, float}
_STATS = ("sum", "count", "min", "max", "sumsqr")


class ReduceFailed(RingError):
    """It threw. Ranges without these rows can still be reduced."""


class Reducer:
    def of_rows(self, groups: list[Emissions]) -> list[bytes]:
        """By default, a row's value is a partial too."""
        return self.of_partials([[row[3] for row in rows] for rows in groups])

    def of_partials(self, groups: list[list[bytes]]) -> list[bytes]:
        raise NotImplementedError

    def finish(self, partial: bytes) -> bytes:
        return partial

    def reduced(self, groups: list[Emissions]) -> list[bytes]:
        try:
            return self.of_rows(groups)
        except Threw as error:
            rows = groups[error.index]
            if len(rows) > 1 and not isinstance(error, Stopped):
                self.reduced([[row] for row in rows])  # Blames one document, if one is enough.
            others = f" and {len(rows) - 1} more" if len(rows) > 1 else ""
            raise _failure(error, f"the document {rows[0][1].decode()}{others}") from None

    def merged(self, keys: list[bytes], groups: list[list[bytes]]) -> list[bytes]:
        several = [at for at, group in enumerate(groups) if len(group) > 1]
        try:
            results = iter(self.of_partials([groups[at] for at in several]))
        except Threw as error:
            key = keys[several[error.index]].decode()
            raise _failure(error, f"its own results for the key {key:.200}") from None
        return [next(results) if len(group) > 1 else group[0] for group in groups]


def _failure(error: Threw, what: str) -> RingError:
    kind = RingError if isinstance(error, Stopped) else ReduceFailed
    return kind(f"the reduce function failed on {what}: {error}")


class _Scripted(Reducer):
    def __init__(self, script: Script) -> None:
        self._script = script

    def of_rows(self, groups: list[Emissions]) -> list[bytes]:
        keys = (array([b"[%b,%b]" % (row[2], row[1]) for row in rows]) for rows in groups)
        values = (array([row[3] for row in rows]) for rows in groups)
        return self._script.results([b"[%b,%b,false]" % call for call in zip(keys, values, strict=True)])

    def of_partials(self, groups: list[list[bytes]]) -> list[bytes]:
        return self._script.results([b"[null,%b,true]" % array(group) for group in groups])


class _Folding(Reducer):
    """One whose results are values like any other."""

    def __init__(self, fold: Callable[[list[Any]], Any]) -> None:
        self._fold = fold

    def of_partials(self, groups: list[list[bytes]]) -> list[bytes]:
        results: list[bytes] = []
        try:
            for values in decoded(array(map(array, groups))):
                results.append(to_json(self._fold(values)))
        except (TypeError, OverflowError) as error:
            raise Threw(str(error), len(results)) from None
        return results


class _Count(_Folding):
    def of_rows(self, groups: list[Emissions]) -> list[bytes]:
        return [b"%d" % len(rows) for rows in groups]


class _Outermost(Reducer):
    """The value of the first or the last row. A partial begins with the row's place, and so sorts as it."""

    def __init__(self, choose: Callable[[list[Any]], Any]) -> None:
        self._choose = choose

    def of_rows(self, groups: list[Emissions]) -> list[bytes]:
        return [b"%b %b" % (row[0].hex().encode(), row[3]) for row in map(self._choose, groups)]

    def of_partials(self, groups: list[list[bytes]]) -> list[bytes]:
        return list(map(self._choose, groups))

    def finish(self, partial: bytes) -> bytes:
        return partial.partition(b" ")[2]


class _Ranked(Reducer):
    """The highest or the lowest distinct values, by the collation of keys. A partial has one on each line."""

    def __init__(self, count: int, highest: bool) -> None:
        self._count = count
        self._highest = highest

    def of_partials(self, groups: list[list[bytes]]) -> list[bytes]:
        values = [b"\n".join(group).split(b"\n") for group in groups]
        ranks = iter(view_keys([text for texts in values for text in texts]))
        results = []
        for texts in values:
            distinct = dict(zip(islice(ranks, len(texts)), texts, strict=True))
            best = sorted(distinct, reverse=self._highest)[: self._count]
            results.append(b"\n".join([distinct[rank] for rank in best]))
        return results

    def finish(self, partial: bytes) -> bytes:
        return array(partial.split(b"\n"))


class _Distinct(Reducer):
    """A partial is the start of the aggregator `unique`'s state: the smallest hashes of the keys."""

    def _packed(self, states: list[Sequence[int]]) -> bytes:
        hashes = Unique().merge(states)[:_SKETCH_HASHES]
        return struct.pack(f"<{len(hashes)}Q", *hashes)

    def _hashes(self, partial: bytes) -> Sequence[int]:
        return struct.unpack(f"<{len(partial) // 8}Q", partial)

    def of_rows(self, groups: list[Emissions]) -> list[bytes]:
        hashes = ([checksum(group_prefix(row[0], WHOLE_KEY)) for row in rows] for rows in groups)
        return [self._packed([each]) for each in hashes]

    def of_partials(self, groups: list[list[bytes]]) -> list[bytes]:
        return [self._packed(list(map(self._hashes, group))) for group in groups]

    def finish(self, partial: bytes) -> bytes:
        count = len(hashes := self._hashes(partial))
        return b"%d" % (count if count < _SKETCH_HASHES else (count - 1 << 64) // hashes[-1])


def _total(numbers: list[Any]) -> Any:
    """JSON has no infinity, so an overflow would come out as null."""
    if type(total := sum(numbers)) is float and not math.isfinite(total):
        raise OverflowError("a sum is too large for a 64-bit float")
    return total


def _sum(values: list[Any]) -> Any:
    kinds = set(map(type, values))
    if kinds <= _NUMBERS:
        return _total(values)
    if kinds == {dict}:
        names = dict.fromkeys(name for value in values for name in value)
        return {name: _sum([value[name] for value in values if name in value]) for name in names}
    if kinds <= {list, *_NUMBERS}:
        columns = zip_longest(*(each if type(each) is list else [each] for each in values), fillvalue=...)
        return [_sum([each for each in column if each is not ...]) for column in columns]
    raise TypeError(f"_sum takes numbers, and arrays or objects of them, not {to_json(values).decode():.100}")


def _stats(values: list[Any]) -> Any:
    kinds = set(map(type, values))
    if kinds <= _NUMBERS:
        squares = [each * each for each in values]
        figures = _total(values), len(values), min(values), max(values), _total(squares)
        return dict(zip(_STATS, figures, strict=True))
    if kinds == {list} and len(set(map(len, values))) == 1:
        return [_stats(list(column)) for column in zip(*values, strict=True)]
    parts = [_stats([each]) if type(each) in _NUMBERS else each for each in values]
    if all(type(part) is dict and {type(part.get(name)) for name in _STATS} <= _NUMBERS for part in parts):
        folds: list[Callable[[list[Any]], Any]] = [_total, sum, min, max, _total]
        return {name: fold([part[name] for part in parts]) for name, fold in zip(_STATS, folds, strict=True)}
    raise TypeError(f"_stats takes numbers, or arrays of one length, not {to_json(values).decode():.100}")


_BUILT_IN: dict[str, Callable[[], Reducer]] = {
    "_count": lambda: _Count(sum),
    "_sum": lambda: _Folding(_sum),
    "_stats": lambda: _Folding(_stats),
    "_approx_count_distinct": _Distinct,
    "_first": lambda: _Outermost(min),
    "_last": lambda: _Outermost(max),
}


def reducer_for(definition: Definition) -> Reducer:
    """A function is loaded anew, so that nothing passes to it from an earlier query."""
    if (name := definition.built_in) is None:
        return _Scripted(load(definition.function("reduce", definition.reduce or "")))
    if ranked := _RANKED.fullmatch(name):
        return _Ranked(int(ranked[2]), highest=ranked[1] == "top")
    if name not in _BUILT_IN:
        raise BadInput(
            f"there is no built-in reducer {name!r:.80}; "
            f"there are {', '.join(_BUILT_IN)}, and _top_N and _bottom_N for an N up to 100"
        )
    return _BUILT_IN[name]()


def check(definitions: dict[str, Definition]) -> None:
    library("duckdb")
    for name, definition in definitions.items():
        try:
            load(definition.function("map", definition.map))
            if definition.reduce is not None:
                reducer_for(definition)
        except BadInput as error:
            raise BadInput(f"in the view {name!r:.80}, {error}") from None
