"""How a worker reads registers straight from its node's database, while the node goes on writing it.

`registers/schema.py` has the tables, and this is the only module outside that package that knows them. It
never writes the node's file, and imports nothing of the node. It sees what is flushed and committed.
Finish with a transaction before running a user's code: the node cannot reuse its log while a reader is in it.
"""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

import msgspec

from ringmr.errors import Conflict
from ringmr.model.buckets import Item

SEPARATOR = b"\x1e"  # Valid JSON cannot contain this byte.
Bounds = tuple[str, str | None]  # The first key, and the first that is left out.


IN_BOUNDS = "key >= ? AND key < ifnull(?, x'')"  # SQLite sorts any text below any blob.
# The current rows between two seqs, which it takes twice.
IN_RANGE = "seq > ? AND seq < ? AND seq NOT IN (SELECT replaced FROM superseded WHERE seq > ? AND seq < ?)"
_IN_SPACE = "run IN (SELECT number FROM runs WHERE space = ?)"
_LIVE = f"FROM records WHERE {IN_RANGE} AND head NOT NULL AND {IN_BOUNDS}"


class ShardRange(msgspec.Struct, frozen=True):
    """Where a shard's rows are in the database."""

    number: int
    space: int
    first: int
    end: int

    @property
    def seqs(self) -> tuple[int, ...]:
        """For `IN_RANGE`."""
        return (self.first, self.end) * 2


COPY = ShardRange(0, 0, 0, 1 << 62)  # The one shard of a database that `Reader.of_copy` made.


class ShardMoved(Conflict):
    """The node has dropped the shard, since its partition is now on other nodes."""


class Reader:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.close = connection.close

    @classmethod
    def of_node(cls, path: str) -> "Reader":
        return cls(sqlite3.connect(f"{Path(path).absolute().as_uri()}?mode=ro", uri=True))

    @classmethod
    def of_copy(cls, path: str, changes: Iterable[Item]) -> "Reader":
        """Replays another node's changes to a shard into a new file."""
        with (connection := sqlite3.connect(path)):
            connection.executescript(
                "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
                "CREATE TABLE records (seq INTEGER PRIMARY KEY, key TEXT UNIQUE, head BLOB, body BLOB);"
                "CREATE VIEW keys AS SELECT 0 AS run, key, seq FROM records;"
                "CREATE VIEW runs AS SELECT 0 AS space, 0 AS number;"
                "CREATE TABLE superseded (seq, replaced)"
            )
            rows = ((item.key, None if item.body is None else item.head, item.body) for item in changes)
            connection.executemany("REPLACE INTO records VALUES (NULL, ?, ?, ?)", rows)
        return cls(connection)

    def _begin(self, shard: int, columns: str) -> tuple[int, ...]:
        self._connection.execute("BEGIN")
        query = f"SELECT {columns} FROM shelves WHERE number = ?"
        found: tuple[int, ...] | None = self._connection.execute(query, [shard]).fetchone()
        if found is None:
            raise ShardMoved("a partition has moved")
        return found

    @contextmanager
    def transaction(self, shard: ShardRange) -> Iterator[tuple[int, ...]]:
        """Gives the shard's number of keys and its size."""
        with self._connection:
            yield self._begin(shard.number, "keys, size")

    @contextmanager
    def changes(self, shard: int, after: int, end: int) -> Iterator[tuple[int, sqlite3.Cursor]]:
        """In one transaction: the shard's last seq, and each change's seq, key, head and body in order."""
        query = f"SELECT seq, key, head, body FROM records WHERE {IN_RANGE} ORDER BY seq"
        with self._connection:
            (last,) = self._begin(shard, "last")
            with closing(self._connection.execute(query, (after, end) * 2)) as rows:
                yield last, rows

    def keys_of_space(self, space: int, bounds: Bounds, limit: int) -> list[str]:
        """From the index, and so with the deleted ones."""
        query = f"SELECT DISTINCT key FROM keys WHERE {_IN_SPACE} AND {IN_BOUNDS} LIMIT ?"
        return [key for (key,) in self._connection.execute(query, (space, *bounds, limit))]

    def keys(self, shard: ShardRange, bounds: Bounds) -> list[str]:
        rows = self._connection.execute(f"SELECT key {_LIVE}", (*shard.seqs, *bounds))
        return [key for (key,) in rows]

    def items_between(self, shard: ShardRange, bounds: Bounds) -> AbstractContextManager[sqlite3.Cursor]:
        """Each live key with its head and body."""
        query = f"SELECT key, head, body {_LIVE}"
        return closing(self._connection.execute(query, (*shard.seqs, *bounds)))

    def items(self, shard: ShardRange, keys: list[str]) -> AbstractContextManager[sqlite3.Cursor]:
        marks = ",".join("?" * len(keys))
        newest = f"SELECT max(seq) FROM keys WHERE {_IN_SPACE} AND key IN ({marks}) GROUP BY key"
        query = f"SELECT key, head, body FROM records WHERE head NOT NULL AND seq IN ({newest})"
        return closing(self._connection.execute(query, (shard.space, *keys)))

    def joined_json(self, shard: ShardRange) -> tuple[list[str], bytes]:
        """The keys with plain JSON, and their values joined by SEPARATOR, which halves the time to fetch."""
        keys, joined = self._connection.execute(
            # A literal: with char(30), SQLite takes a third longer.
            f"SELECT json_group_array(key), CAST(group_concat(body, '{SEPARATOR.decode()}') AS BLOB)"
            f" FROM records WHERE {IN_RANGE} AND head = x''",
            shard.seqs,
        ).fetchone()
        return msgspec.json.decode(keys), joined


def sync_log(path: str) -> None:
    """Call it before saving a seq. After a power cut the node gives unsynced changes' seqs to other ones."""
    with open(f"{path}-wal", "rb") as log:
        os.fsync(log.fileno())
