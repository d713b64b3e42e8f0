"""How a worker reads registers straight from its node's database, while the node goes on writing it.

`registers/storage.py` owns the schema, and this is the only other module that knows it. It never writes the
node's file, and imports nothing of the node. Finish with a transaction before running a user's code: the
node cannot reuse its log while a reader is in it.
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
_LIVE = f"FROM records WHERE seq > ? AND seq < ? AND head NOT NULL AND {IN_BOUNDS}"


class ShardRange(msgspec.Struct, frozen=True):
    """Where a shard's rows are in the database."""

    number: int
    space: int
    first: int
    end: int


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
                "CREATE TABLE records (seq INTEGER PRIMARY KEY, space INT, key TEXT, head BLOB, body BLOB,"
                " UNIQUE (space, key))"
            )
            rows = ((item.key, None if item.body is None else item.head, item.body) for item in changes)
            connection.executemany("REPLACE INTO records VALUES (NULL, 0, ?, ?, ?)", rows)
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
        query = "SELECT seq, key, head, body FROM records WHERE seq > ? AND seq < ? ORDER BY seq"
        with self._connection:
            (last,) = self._begin(shard, "last")
            with closing(self._connection.execute(query, (after, end))) as rows:
                yield last, rows

    def keys_of_space(self, space: int, bounds: Bounds, limit: int) -> list[str]:
        """From the index, and so with the deleted ones."""
        query = f"SELECT key FROM records WHERE space = ? AND {IN_BOUNDS} LIMIT ?"
        return [key for (key,) in self._connection.execute(query, (space, *bounds, limit))]

    def keys(self, shard: ShardRange, bounds: Bounds) -> list[str]:
        rows = self._connection.execute(f"SELECT key {_LIVE}", (shard.first, shard.end, *bounds))
        return [key for (key,) in rows]

    def items_between(self, shard: ShardRange, bounds: Bounds) -> AbstractContextManager[sqlite3.Cursor]:
        """Each live key with its head and body."""
        query = f"SELECT key, head, body {_LIVE}"
        return closing(self._connection.execute(query, (shard.first, shard.end, *bounds)))

    def items(self, shard: ShardRange, keys: list[str]) -> AbstractContextManager[sqlite3.Cursor]:
        marks = ",".join("?" * len(keys))
        query = f"SELECT key, head, body FROM records WHERE space = ? AND head NOT NULL AND key IN ({marks})"
        return closing(self._connection.execute(query, (shard.space, *keys)))

    def joined_json(self, shard: ShardRange) -> tuple[list[str], bytes]:
        """The keys with plain JSON, and their values joined by SEPARATOR, which halves the time to fetch."""
        keys, joined = self._connection.execute(
            # A literal: with char(30), SQLite takes a third longer.
            f"SELECT json_group_array(key), CAST(group_concat(body, '{SEPARATOR.decode()}') AS BLOB)"
            " FROM records WHERE seq > ? AND seq < ? AND head = x''",
            (shard.first, shard.end),
        ).fetchone()
        return msgspec.json.decode(keys), joined


def sync_log(path: str) -> None:
    """Call it before saving a seq. After a power cut the node gives unsynced changes' seqs to other ones."""
    with open(f"{path}-wal", "rb") as log:
        os.fsync(log.fileno())
