"""A task's range of a bucket, read from the node's own database while the node goes on writing it.

Any runtime can take `rows(task)` for the stored bytes; `batches(task)` decodes them for Python. The range
is read in steps of positions, and no key is in two steps. Items are handed over only between transactions:
the node cannot reuse its log while a reader is in it, and a job's code may take any time.
"""

import sqlite3
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

from ringmr.data.encoding.items import json_values, values_of
from ringmr.data.formats.block_reader import Batch
from ringmr.model.buckets import Item
from ringmr.model.sources import POSITION_BITS
from ringmr_node.connectors.buckets.spec import BucketScan, ShardRange
from ringmr_node.worker.protocol import Damaged, Extent

if TYPE_CHECKING:
    from ringmr_node.worker.task import Task

_SPAN = 1 << POSITION_BITS
_STEP_SECONDS = 0.1  # A task can be split only between steps, so they shrink when they take longer.
_ROWS_BYTES = 256 << 10  # Handed over at a time.
_ROWS_KEYS = 500
_JOINED_BYTES = 32 << 10  # Decoded at a time, so that the objects are still in the cache for the mapper.
_JOINT = b"\x1e"  # Valid JSON cannot contain this byte.
_WHOLE_BYTES_MAX = 8 << 20  # Read in one transaction. A larger partition is read by its keys.
_NARROW_KEYS_MAX = 20_000  # A range with no more keys than this is looked up in the index.
_BETWEEN = "seq > :first AND seq < :end AND head NOT NULL AND key >= :start AND key < :stop"


class StoredItems(NamedTuple):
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


def rows(task: "Task") -> Iterator[StoredItems]:
    """Walk each with `task.cursor.walk(Batch(rows.position, rows.keys, ...))`, so that the task can split."""
    return (StoredItems(position, *found.apart()) for position, found in _scan(task))


def _scan(task: "Task") -> Iterator[tuple[int, _Found]]:
    assert isinstance(task.spec.scan, BucketScan)
    scan, cursor = task.spec.scan, task.cursor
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
                shard = _Shard(source, scan.shelves.get(partition), copy is None, scan, keys)
                while at < (end := cursor.claim(min(at + step, base + _SPAN))):
                    began, position = monotonic(), at
                    for found in shard.read(at - base, end - base):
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


class _Shard:
    """One partition of the bucket."""

    def __init__(
        self,
        database: sqlite3.Connection,
        place: ShardRange | None,
        live: bool,
        scan: BucketScan,
        keys: list[str] | None,
    ) -> None:
        self._database = database
        self._place = place if live else ShardRange(0, 0, 0, 1 << 62)
        self._live = live
        self._scan = scan
        self._listed = keys
        self._positioned: list[tuple[int, str]] | None = None
        self._bodies: dict[str, bytes] = {}  # Of a small partition that is read in several steps.

    def read(self, start: int, stop: int) -> Iterator[_Found]:
        if (place := self._place) is None:
            return
        if not self._live:
            yield from self._read(place, start, stop, 0)
            return
        with self._transaction(place) as (count, size):
            if size + 32 * count <= _WHOLE_BYTES_MAX:
                found, keys = list(self._read(place, start, stop, count)), []
            else:
                found, keys = [], self._keys(place, start, stop)
        yield from found
        for at in range(0, len(keys), _ROWS_KEYS):
            yield from self._fetched(place, keys[at : at + _ROWS_KEYS])

    @contextmanager
    def _transaction(self, place: ShardRange) -> Iterator[tuple[int, int]]:
        """Gives the partition's number of keys and its size."""
        with self._database:
            self._database.execute("BEGIN")
            query = "SELECT keys, size FROM shelves WHERE number = ?"
            if (totals := self._database.execute(query, [place.number]).fetchone()) is None:
                raise Damaged(Extent(self._scan.database, 0, 0, 0, 0))  # It has moved to other nodes.
            yield totals

    def _fetched(self, place: ShardRange, keys: list[str]) -> Iterator[_Found]:
        """In as many transactions as the size of their values asks for."""
        while keys:
            with self._transaction(place), closing(self._by_key(place, keys)) as parts:
                found, size = [], 0
                while size <= _WHOLE_BYTES_MAX and (part := next(parts, None)):
                    found.append(part)
                    size += sum(map(len, part.bodies))
            yield from found
            if size <= _WHOLE_BYTES_MAX:
                return
            taken = {key for part in found for key in part.keys}
            keys = [key for key in keys if key not in taken]

    def _read(self, place: ShardRange, start: int, stop: int, count: int) -> Iterator[_Found]:
        """With the `count` of its keys, the partition is small enough to be held whole."""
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
            yield from self._one_by_one(_BETWEEN, self._range(place))
            return
        keys = self._keys(place, start, stop)
        for at in range(0, len(keys), _ROWS_KEYS):
            some = keys[at : at + _ROWS_KEYS]
            if self._bodies:
                yield _Apart(some, [b""] * len(some), [self._bodies[key] for key in some])
            else:
                yield from self._by_key(place, some)

    def _by_key(self, place: ShardRange, keys: list[str]) -> Generator[_Apart, None, None]:
        chosen = f"space = ? AND head NOT NULL AND key IN ({','.join('?' * len(keys))})"
        return self._one_by_one(chosen, (place.space, *keys))

    def _range(self, place: ShardRange) -> dict[str, object]:
        return {"first": place.first, "end": place.end, **_bounds(self._scan)}

    def _keys(self, place: ShardRange, start: int, stop: int) -> list[str]:
        if self._positioned is None:
            keys = self._listed
            if keys is None:
                query = f"SELECT key FROM records WHERE {_BETWEEN}"
                keys = [key for (key,) in self._database.execute(query, self._range(place))]
            self._positioned = sorted(
                (xxh3_64_intdigest(key.encode()) >> 64 - POSITION_BITS, key)
                for key in self._scan.part.selection.among(keys)
            )
        low, high = (bisect_left(self._positioned, (end,)) for end in (start, stop))
        return [key for _, key in self._positioned[low:high]]

    def _one_by_one(
        self, chosen: str, arguments: "dict[str, object] | tuple[object, ...]"
    ) -> Generator[_Apart, None, None]:
        found = _Apart([], [], [])
        size = 0
        query = f"SELECT key, head, body FROM records WHERE {chosen}"
        with closing(self._database.execute(query, arguments)) as cursor:
            for key, head, body in cursor:
                found.keys.append(key)
                found.heads.append(head)
                found.bodies.append(body)
                if (size := size + len(key) + len(body)) > _ROWS_BYTES:
                    yield found
                    found, size = _Apart([], [], []), 0
        if found.keys:
            yield found

    def _all_json(self, place: ShardRange, count: int) -> Iterator[_Joined] | None:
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
