"""A task's range of a bucket, read from the node's own database while the node goes on writing it.

Any runtime can take `rows(task)` for the stored bytes; `batches(task)` decodes them for Python. The range
is read in steps of positions. Each step sees one state of the database, and no key is in two steps.
"""

import sqlite3
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

from ringmr.encoding.items import json_values, values_of
from ringmr.formats.reading import Batch
from ringmr.plan import POSITION_BITS
from ringmr.protocol.buckets import Item
from ringmr_node.worker.buckets.orders import BucketOrder, BucketScan, ShelfPlace
from ringmr_node.worker.orders import Damaged, Extent

if TYPE_CHECKING:
    from ringmr_node.worker.task import Task

_SPAN = 1 << POSITION_BITS
_STEP_SECONDS = 0.1  # A task can be split only between steps, so they shrink when they take longer.
_ROWS_BYTES = 256 << 10  # Handed over at a time.
_ROWS_KEYS = 500
_JOINED_BYTES = 32 << 10  # Decoded at a time, so that the objects are still in the cache for the mapper.
_JOINT = b"\x1e"  # Valid JSON cannot contain this byte.
_WHOLE_BYTES_MAX = 8 << 20  # A partition up to this size is read in one piece.
_NARROW_KEYS_MAX = 20_000  # A range with no more keys than this is looked up in the index.
_BETWEEN = "seq > :first AND seq < :end AND head NOT NULL AND key >= :start AND key < :stop"


class Rows(NamedTuple):
    """Live keys with their values as they are stored. An empty head means plain JSON."""

    position: int  # Only a sign of progress.
    keys: list[str]
    heads: list[bytes]
    bodies: list[bytes]


class _Joined(NamedTuple):
    """Plain JSON values in one string, which decodes without an object for each body."""

    keys: list[str]
    text: bytes

    def apart(self) -> "_Apart":
        return _Apart(self.keys, [b""] * len(self.keys), self.text.split(_JOINT))

    def values(self) -> list[Any]:
        return json_values(self.text.replace(_JOINT, b",")) or self.apart().values()


class _Apart(NamedTuple):
    keys: list[str]
    heads: list[bytes]
    bodies: list[bytes]

    def apart(self) -> "_Apart":
        return self

    def values(self) -> list[Any]:
        return values_of(*self)


_Found = _Joined | _Apart


def batches(task: "Task") -> Iterator[Batch]:
    for position, found in _scan(task):
        yield Batch(position, found.keys, found.values())
        task.cursor.rest()


def rows(task: "Task") -> Iterator[Rows]:
    """Walk each with `task.cursor.walk(Batch(rows.position, rows.keys, ...))`, so that the task can split."""
    return (Rows(position, *found.apart()) for position, found in _scan(task))


def _scan(task: "Task") -> Iterator[tuple[int, _Found]]:
    assert isinstance(task.order, BucketOrder)
    scan, cursor = task.order.scan, task.cursor
    at, step = cursor.start, _SPAN >> 12
    with closing(sqlite3.connect(f"{Path(scan.database).absolute().as_uri()}?mode=ro", uri=True)) as database:
        listed = scan.part.keys if scan.part.keys is not None else _narrow_range(database, scan)
        while at < cursor.stop:
            index, base = at // _SPAN, at - at % _SPAN
            partition = list(scan.part.sizes)[index]
            with ExitStack() as stack:
                copy = scan.copies.get(partition)
                source = database if copy is None else _loaded(copy, task.scratch.folder, stack)
                keys = (
                    None if listed is None or (copy and scan.part.keys is None) else listed.get(partition, [])
                )
                shelf = _Shelf(source, scan.shelves.get(partition), copy is None, scan, keys)
                while at < (end := cursor.claim(min(at + step, base + _SPAN))):
                    began, position = monotonic(), at
                    for found in shelf.read(at - base, end - base):
                        yield position, found
                        position += len(found.keys)
                    took, at = monotonic() - began, end
                    if took > 2 * _STEP_SECONDS or took < _STEP_SECONDS / 4:
                        step = max(1, min(_SPAN, step * 8, int(step * _STEP_SECONDS / (took + 1e-6))))


def _bounds(scan: BucketScan) -> dict[str, str | bytes]:
    start, stop = scan.part.selection.bounds
    return {"start": start, "stop": b"" if stop is None else stop}  # Any text sorts below any blob.


def _narrow_range(database: sqlite3.Connection, scan: BucketScan) -> dict[int, list[str]] | None:
    """The keys of the selection's range by partition, if they are few."""
    if not scan.shelves or scan.part.selection.bounds == ("", None):
        return None
    found = database.execute(
        "SELECT key FROM records WHERE space = :space AND key >= :start AND key < :stop LIMIT :limit",
        {"space": next(iter(scan.shelves.values())).space, "limit": _NARROW_KEYS_MAX + 1, **_bounds(scan)},
    ).fetchall()
    keys = defaultdict(list)
    for (key,) in found:
        keys[xxh3_64_intdigest(key.encode()) % scan.partitions].append(key)
    return keys if len(found) <= _NARROW_KEYS_MAX else None


def _loaded(pages: list[Extent], folder: str, stack: ExitStack) -> sqlite3.Connection:
    """Another node's changes to a partition, replayed into a table like the node's own."""
    path = f"{stack.enter_context(TemporaryDirectory(dir=folder))}/copy.sqlite"
    database = stack.enter_context(closing(sqlite3.connect(path)))
    database.executescript(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
        "CREATE TABLE records (seq INTEGER PRIMARY KEY, space INT, key TEXT, head BLOB, body BLOB,"
        " UNIQUE (space, key))"
    )
    for page in pages:
        items = msgspec.msgpack.decode(page.read(), type=list[Item])
        found = ((item.key, None if item.body is None else item.head, item.body) for item in items)
        database.executemany("REPLACE INTO records VALUES (NULL, 0, ?, ?, ?)", found)
    database.commit()
    return database


class _Shelf:
    """One partition of the bucket."""

    def __init__(
        self,
        database: sqlite3.Connection,
        place: ShelfPlace | None,
        live: bool,
        scan: BucketScan,
        keys: list[str] | None,
    ) -> None:
        self._database = database
        self._place = place if live else ShelfPlace(0, 0, 0, 1 << 62)
        self._live = live
        self._scan = scan
        self._listed = keys
        self._positioned: list[tuple[int, str]] | None = None
        self._bodies: dict[str, bytes] = {}  # Of a small partition that is read in several steps.

    def read(self, start: int, stop: int) -> Iterator[_Found]:
        if (place := self._place) is None:
            return
        self._database.execute("BEGIN")
        count = self._count_if_small(place)
        found = self._read(place, start, stop, count)
        if count:  # The node cannot reuse its log while a reader is in it.
            found = iter(list(found))
            self._database.rollback()
        yield from found
        self._database.rollback()

    def _read(self, place: ShelfPlace, start: int, stop: int, count: int) -> Iterator[_Found]:
        arguments: dict[str, object] = {"first": place.first, "end": place.end, **_bounds(self._scan)}
        selection, is_whole = self._scan.part.selection, stop - start == _SPAN
        is_listed = self._listed is not None or selection.pattern is not None
        if count and not is_listed and selection.bounds == ("", None):
            if is_whole and (found := self._all_json(place, count)):
                yield from found
                return
            if not is_whole and self._positioned is None and (found := self._all_json(place, count)):
                # Once for all steps: that is cheaper than looking each step's keys up in the index.
                self._bodies = {
                    key: body
                    for part in found
                    for key, body in zip(part.keys, part.apart().bodies, strict=True)
                }
                self._listed = list(self._bodies)
        if is_whole and not is_listed:
            yield from self._one_by_one(_BETWEEN, arguments)
            return
        keys = self._keys(arguments, start, stop)
        for at in range(0, len(keys), _ROWS_KEYS):
            some = keys[at : at + _ROWS_KEYS]
            if self._bodies:
                yield _Apart(some, [b""] * len(some), [self._bodies[key] for key in some])
            else:
                chosen = f"space = ? AND head NOT NULL AND key IN ({','.join('?' * len(some))})"
                yield from self._one_by_one(chosen, (place.space, *some))

    def _count_if_small(self, place: ShelfPlace) -> int:
        """The number of keys if the partition may be read in one piece, and otherwise 0."""
        if not self._live:
            return 0
        for keys, size in self._database.execute(
            "SELECT keys, size FROM shelves WHERE number = ?", [place.number]
        ):
            return int(keys) if size + 32 * keys <= _WHOLE_BYTES_MAX else 0
        raise Damaged(Extent(self._scan.database, 0, 0, 0, 0))  # The partition has moved to other nodes.

    def _keys(self, arguments: dict[str, object], start: int, stop: int) -> list[str]:
        if self._positioned is None:
            keys = self._listed
            if keys is None:
                keys = [
                    key
                    for (key,) in self._database.execute(
                        f"SELECT key FROM records WHERE {_BETWEEN}", arguments
                    )
                ]
            self._positioned = sorted(
                (xxh3_64_intdigest(key.encode()) >> 64 - POSITION_BITS, key)
                for key in self._scan.part.selection.among(keys)
            )
        low, high = (bisect_left(self._positioned, (end,)) for end in (start, stop))
        return [key for _, key in self._positioned[low:high]]

    def _one_by_one(
        self, chosen: str, arguments: "dict[str, object] | tuple[object, ...]"
    ) -> Iterator[_Found]:
        found = _Apart([], [], [])
        size = 0
        for key, head, body in self._database.execute(
            f"SELECT key, head, body FROM records WHERE {chosen}", arguments
        ):
            found.keys.append(key)
            found.heads.append(head)
            found.bodies.append(body)
            if (size := size + len(key) + len(body)) > _ROWS_BYTES:
                yield found
                found, size = _Apart([], [], []), 0
        if found.keys:
            yield found

    def _all_json(self, place: ShelfPlace, count: int) -> Iterator[_Joined] | None:
        """Every row, if all are plain JSON. Joining them in SQLite is twice as fast as fetching each."""
        listed, joined = self._database.execute(
            # A literal: with char(30), SQLite takes a third longer.
            f"SELECT json_group_array(key), CAST(group_concat(body, '{_JOINT.decode()}') AS BLOB)"
            " FROM records WHERE seq > ? AND seq < ? AND head = x''",
            (place.first, place.end),
        ).fetchone()
        keys = msgspec.json.decode(listed)
        return _in_parts(keys, joined) if 0 < len(keys) == count else None


def _in_parts(keys: list[str], joined: bytes) -> Iterator[_Joined]:
    first = start = 0
    while start < len(joined):
        end = joined.find(_JOINT, start + _JOINED_BYTES)
        text = joined[start:] if end < 0 else joined[start:end]
        count = text.count(_JOINT) + 1
        yield _Joined(keys[first : first + count], text)
        first, start = first + count, start + len(text) + 1
