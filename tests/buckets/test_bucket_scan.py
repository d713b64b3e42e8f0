"""A task's scan of a database that is written between any two of its batches."""

import random
import sqlite3
from types import SimpleNamespace

import pytest

from ringmr.model.buckets import Selection
from ringmr.model.sources import POSITION_BITS, BucketPart
from ringmr_node.connectors.buckets import scan
from ringmr_node.connectors.buckets.spec import BucketScan
from ringmr_node.store.reader import ShardRange
from ringmr_node.worker.cursor import Cursor
from ringmr_node.worker.protocol import Damaged

KEYS = [f"k{n}" for n in range(1500)]


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "_ROWS_BYTES", 1000)
    made = sqlite3.connect(tmp_path / "node", timeout=0, isolation_level=None)
    made.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; CREATE TABLE shelves (number, keys, size);"
        "CREATE TABLE records (seq INTEGER PRIMARY KEY, space, key, head, body, UNIQUE (space, key));"
        "CREATE VIEW keys AS SELECT 0 AS run, key, seq FROM records;"
        "CREATE VIEW runs AS SELECT 0 AS space, 0 AS number; CREATE TABLE superseded (seq, replaced);"
        f"INSERT INTO shelves VALUES (1, {len(KEYS)}, {100 * len(KEYS)})"
    )
    for key in KEYS:
        write(made, key)
    yield made
    made.close()


def write(database, key):
    database.execute("REPLACE INTO records VALUES (NULL, 0, ?, x'', ?)", (key, b"1" * 100))


def scanned(folder):
    part = BucketPart("b", "s", 0, ("n",), {0: 1}, Selection())
    spec = SimpleNamespace(
        scan=BucketScan(part, 1, str(folder / "node"), {0: ShardRange(1, 0, 0, 1 << 40)}, {})
    )
    return scan.rows(SimpleNamespace(spec=spec, cursor=Cursor(0, 1 << POSITION_BITS, None)))


@pytest.mark.parametrize("whole_bytes", [3000, 1 << 20])
def test_each_key_comes_once_and_the_log_can_always_be_emptied(database, tmp_path, monkeypatch, whole_bytes):
    monkeypatch.setattr(scan, "_WHOLE_BYTES_MAX", whole_bytes)
    chance, seen = random.Random(0), []
    for rows in scanned(tmp_path):
        seen += rows.keys
        for key in chance.sample(KEYS, 5):
            write(database, key)
        assert database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0)
    assert sorted(seen) == sorted(KEYS)


def test_a_partition_that_leaves_during_the_last_step_is_noticed(database, tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "_WHOLE_BYTES_MAX", 3000)
    seen = 0
    with pytest.raises(Damaged):
        for rows in scanned(tmp_path):
            if (seen := seen + len(rows.keys)) > len(KEYS) - 200:
                database.executescript("DELETE FROM records; DELETE FROM shelves")
