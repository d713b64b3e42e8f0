"""The tables that hold registers. `store.reader` reads them too."""

from collections.abc import Iterator, Sequence
from typing import Any

from ringmr_node.cluster.database import Database

CHANGE_BITS = 36  # A seq is its shard's number, followed by so many bits that count the shard's changes.
LISTED_NAME = "space < 0 AND length(head) > 0"
ROW = "seq, space, key, epoch, counter, writer, version, writes, marks, head, segments, body"
VALUES = ", ".join("?" * len(ROW.split()))

_CACHE_KIB = 16 << 10
_DIRTY_KIB_MAX = 28 << 10  # Enough for a flush. Past this, a transaction may write a page twice.
_KEYS_AT_ONCE = 512
_REGISTER = (
    "space INT, key TEXT, epoch INT, counter INT, writer INT, version INT, writes BLOB, marks TEXT,"
    " head BLOB, segments TEXT, body BLOB"
)
_TABLES = (
    "shelves (number INTEGER PRIMARY KEY, space TEXT, partition INT, space_number INT, last INT, digest INT,"
    " keys INT, size INT)",
    f"records (seq INTEGER PRIMARY KEY, {_REGISTER})",
    # See `bucket_rows`.
    f"recent (arrival INTEGER PRIMARY KEY, seq INT, {_REGISTER})",
    "superseded (seq INTEGER PRIMARY KEY, replaced INT)",
    # See `key_index`.
    "runs (space INT, number INT, size INT, target INT, is_stale INT, PRIMARY KEY (space, number))"
    " WITHOUT ROWID",
    "keys (run INT, key TEXT, seq INT, PRIMARY KEY (run, key)) WITHOUT ROWID",
)

Row = tuple[Any, ...]  # With the columns `ROW`.


def rows_among(database: Database, query: str, owner: int, keys: Sequence[str]) -> Iterator[Any]:
    """`query` takes a space or a run, and has {} in place of the keys."""
    for at in range(0, len(keys), _KEYS_AT_ONCE):
        some = keys[at : at + _KEYS_AT_ONCE]
        width = 1 << (len(some) - 1).bit_length()  # Few widths, so that the statements stay prepared.
        marks = "?," * (width - 1) + "?"
        yield from database.walk(query.format(marks), owner, *some, *some[: width - len(some)])


def replace_rows(database: Database, rows: list[Row]) -> None:
    database.write_many(f"REPLACE INTO records VALUES ({VALUES})", rows)


def define_tables(database: Database) -> None:
    database.define(f"PRAGMA cache_size = -{_CACHE_KIB}")
    database.define(f"PRAGMA cache_spill = -{_DIRTY_KIB_MAX}")
    for table in _TABLES:
        database.define(f"CREATE TABLE IF NOT EXISTS {table}")
    if database.read("SELECT 1 FROM sqlite_master WHERE name = 'by_key'"):
        _migrate(database)
    database.define("CREATE UNIQUE INDEX IF NOT EXISTS names ON records (space, key) WHERE space < 0")
    database.define("CREATE INDEX IF NOT EXISTS referring ON records (segments) WHERE segments != ''")
    database.define(f"CREATE INDEX IF NOT EXISTS listed ON records (space, key) WHERE {LISTED_NAME}")


def _migrate(database: Database) -> None:
    """`ringmr 1` had one index of all keys. Each bucket's part of it becomes a run, in one transaction."""
    rows = "FROM records INDEXED BY by_key WHERE space > 0"
    database.write(f"INSERT INTO runs SELECT space, space, count(*), 0, 0 {rows} GROUP BY space")
    database.write(f"INSERT INTO keys SELECT space, key, seq {rows} ORDER BY space, key")
    database.write("DROP INDEX by_key")
