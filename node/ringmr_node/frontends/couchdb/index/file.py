"""The index file. It holds nothing that cannot be made again from the bucket.

A row's place is its collated key, its document's id and a number, so places sort as a view's rows do.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from ringmr.errors import BadInput, Conflict, DiskFull
from ringmr_node.frontends.couchdb.index.collation import view_keys
from ringmr_node.frontends.couchdb.index.connections import connected
from ringmr_node.frontends.couchdb.model import HIGHEST, Bound
from ringmr_node.frontends.scripts.collation import END, by_code_point

_TABLES = """
CREATE TABLE rows (place BLOB PRIMARY KEY, id BLOB, key BLOB, value BLOB) WITHOUT ROWID;
CREATE TABLE documents (shard INT, id TEXT, places BLOB, error TEXT, PRIMARY KEY (shard, id)) WITHOUT ROWID;
CREATE INDEX skipped ON documents (id) WHERE error NOT NULL;
CREATE TABLE shards (number INTEGER PRIMARY KEY, seq INT, reached INT);
CREATE TABLE spans (
    level INT, start BLOB, count INT, first BLOB, last BLOB, partial BLOB, PRIMARY KEY (level, start)
) WITHOUT ROWID;
CREATE TABLE stale (level INT, start BLOB, PRIMARY KEY (level, start)) WITHOUT ROWID;
CREATE TABLE state (share TEXT, skipped INT);
INSERT INTO state VALUES (NULL, 0);
"""


def id_part(id: str) -> bytes:
    return by_code_point(id) + END


def places_of(bounds: list[Bound]) -> list[bytes]:
    try:
        keys = view_keys([bound.key for bound in bounds])
    except RecursionError:
        raise BadInput("a key is nested too deeply") from None
    return [
        key + (b"" if bound.id is None else id_part(bound.id)) + (HIGHEST if bound.after else b"")
        for key, bound in zip(keys, bounds, strict=True)
    ]


def _create(path: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    _remove(f"{path}.new")
    with closing(sqlite3.connect(f"{path}.new")) as index:
        index.executescript(f"BEGIN; {_TABLES} COMMIT; PRAGMA journal_mode = WAL")
    _remove(path)
    os.rename(f"{path}.new", path)


def _remove(path: str) -> None:
    for suffix in ("", "-wal", "-shm", "-journal"):
        with suppress(FileNotFoundError):
            os.unlink(path + suffix)


@contextmanager
def opened(path: str) -> Iterator[sqlite3.Connection]:
    """In one transaction. A damaged index is removed, and the caller's next try builds a new one."""
    try:
        if not os.path.exists(path):
            _create(path)
        with connected(path) as index, index:
            index.execute("BEGIN")
            yield index
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_FULL:
            raise DiskFull("there is no room on the disk for a view's index") from None
        if code not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise
        _remove(path)
        raise Conflict(f"a view's index was damaged: {error}") from None
