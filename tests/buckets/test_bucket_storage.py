"""A node's rows against a dict, through flushes, merges, sweeps, removals and crashes."""

import random
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from ringmr_node.cluster.database import Database
from ringmr_node.store.reader import Reader, ShardRange
from ringmr_node.store.registers import bucket_rows, key_index, storage
from ringmr_node.store.registers.storage import EMPTY_REGISTER, NO_STAMP, Entry, PartitionStorage, Register

SPACES = ("keys/a", "keys/b")
KEYS = ["", "é", "a\0b", "\U0001f600", *(f"{n * 37 % 400}" for n in range(400))]


class Node:
    def __init__(self, path, partitions):
        self.path, self.partitions = path, partitions
        self.start()

    def start(self):
        self.connection = sqlite3.connect(self.path)
        self.connection.executescript(
            "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
            "PRAGMA wal_autocheckpoint = 0"
        )
        view = SimpleNamespace(partitions=self.partitions)
        self.storage = PartitionStorage(SimpleNamespace(database=Database(self.connection), view=view))

    def put(self, space, registers):
        stamps = self.storage.stamps(space, list(registers))
        self.storage.put(space, [(key, stamps.get(key, NO_STAMP), each) for key, each in registers.items()])

    def tidy(self):
        while self.storage.tidy():
            pass

    def count(self, table):
        return self.connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]

    def partition_of(self, key):
        return xxh3_64_intdigest(key.encode()) % self.partitions


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(bucket_rows, "_RECENT_BYTES_MAX", 3000)
    monkeypatch.setattr(bucket_rows, "_RECENT_ROWS_MAX", 40)
    monkeypatch.setattr(storage, "_LARGE_BYTES", 100)
    for name, value in {"_OPEN_KEYS_MAX": 10, "_FANOUT": 3, "_STEP_KEYS": 16, "_RUNS_MAX": 12}.items():
        monkeypatch.setattr(key_index, name, value)


def new_register(rng):
    entry = rng.choice([None, Entry(b"", b"1" * 500), *[Entry(b"", b"%d" % rng.randrange(999))] * 8])
    return Register((1, rng.randrange(99), rng.getrandbits(62) | 1), 1, rng.randbytes(8), entry)


def check_keys(node, space, expected):
    assert node.storage.registers(space, KEYS, 1 << 30) == [expected.get(key, EMPTY_REGISTER) for key in KEYS]


def check_ranges(node, space, expected, rng):
    start, stop, limit = rng.choice(KEYS), rng.choice([None, *KEYS[:9]]), rng.choice([-1, 1, 30])
    listed = sorted(key for key in expected if start <= key and (stop is None or key < stop))
    assert node.storage.heads(space, start, stop, limit) == [
        (key, expected[key].ballot, expected[key].entry and b"")
        for key in listed[: None if limit < 0 else limit]
    ]
    node.connection.commit()
    for partition, shard in node.storage.spaces.get(space, {}).items():
        own = {key: each for key, each in expected.items() if node.partition_of(key) == partition}
        assert [change[1:] for change in node.storage.changes(shard, 0)] == list(own.items())
        assert [key for _, key, _ in node.storage.older(shard, 2, 5)] == list(own)[::-1][:5]
        digest = sum((xxh3_64_intdigest(key.encode()) | 1) * each.ballot[2] for key, each in own.items())
        assert shard.digest == digest % (1 << 63)
        live = [(key, b"", each.entry.body) for key, each in own.items() if each.entry]
        place = ShardRange(shard.number, shard.space_number, shard.first, shard.end)
        with closing(Reader.of_node(node.path)) as reader:
            with reader.transaction(place) as sizes, reader.items_between(place, ("", None)) as rows:
                assert (sizes, list(rows)) == ((len(live), sum(len(body) for *_, body in live)), live)
            with reader.items(place, [key for key in KEYS if node.partition_of(key) == partition]) as rows:
                assert sorted(rows) == sorted(live)
            with reader.changes(shard.number, shard.first, shard.end) as (last, rows):
                assert (last, [row[1] for row in rows]) == (shard.last, list(own))
            assert set(own) <= set(reader.keys_of_space(place.space, ("", None), -1))


@pytest.mark.parametrize("seed", range(6))
async def test_every_read_gives_what_was_last_written(tmp_path, small, monkeypatch, seed):
    monkeypatch.setattr(key_index, "_FILTERS_BYTES_MAX", 1 << 20 if seed % 2 else 200)
    rng, node = random.Random(seed), Node(tmp_path / "node", 3)
    model, committed = ({space: {} for space in SPACES} for _ in range(2))
    for _ in range(300):
        space = rng.choice(SPACES)
        (action,) = rng.choices(
            ["put", "tidy", "read", "commit", "crash", "remove"], [50, seed * 8, 8, 20, 4, 1]
        )
        if action == "put":
            keys = rng.sample(KEYS[: rng.choice([40, 999])], rng.choice([1, 1, 5, 30]))
            node.put(space, written := {key: new_register(rng) for key in keys})
            model[space] = {key: each for key, each in model[space].items() if key not in written} | written
        elif action == "tidy":
            for _ in range(rng.randrange(8)):
                node.storage.tidy()
        elif action == "read":
            check_keys(node, space, model[space])
            check_ranges(node, space, model[space], rng)
        elif action == "crash":
            node.connection.close()
            node.start()
            model = dict(committed)
            check_keys(node, space, model[space])
        elif action == "remove" and (shard := node.storage.find(space, gone := rng.randrange(3))):
            node.storage.remove(shard)
            model[space] = {key: each for key, each in model[space].items() if node.partition_of(key) != gone}
        if action in ("read", "commit"):
            node.connection.commit()
            committed = dict(model)
    for space in SPACES:
        check_ranges(node, space, model[space], rng)
    for shard in node.storage.within(range(3)):
        node.storage.remove(shard)
    node.tidy()
    assert [node.count(table) for table in ("records", "recent", "superseded", "runs", "keys")] == [0] * 5
    node.connection.close()


async def test_rewriting_the_same_keys_takes_no_more_and_more_space(tmp_path, small):
    rng, node = random.Random(0), Node(tmp_path / "node", 3)
    for _ in range(200):
        node.put("keys/a", {key: new_register(rng) for key in rng.sample(KEYS, 30)})
        node.tidy()
        assert node.count("records") <= 1.5 * len(KEYS) and node.count("keys") <= 2 * len(KEYS)
        assert node.count("recent") < 50
    node.connection.close()


async def test_keys_that_come_in_order_extend_one_run(tmp_path, small):
    rng, node, written = random.Random(0), Node(tmp_path / "node", 3), {}
    for at in range(0, len(KEYS), 40):
        batch = {key: new_register(rng) for key in sorted(KEYS)[at : at + 40]}
        node.put("keys/a", batch)
        node.storage.flush("keys/a")
        node.tidy()
        check_keys(node, "keys/a", written := written | batch)
    assert node.count("runs") <= 2  # The last batch is too short.
    node.connection.close()


@pytest.mark.slow
async def test_scattered_keys_cost_a_few_times_their_size(tmp_path):
    node, count = Node(tmp_path / "node", 256), 300_000
    register = Register((1, 1, 1 << 61 | 1), 1, b"12345678", Entry(b"", b"1" * 100))
    for at in range(0, count, 1000):
        node.put("keys/a", {xxh3_128_hexdigest(b"%d" % n): register for n in range(at, at + 1000)})
        node.connection.commit()
        while node.storage.tidy():
            node.connection.commit()
    # The log is never emptied here. A checkpoint writes no page more often than the log has it.
    assert (tmp_path / "node-wal").stat().st_size < 6 * count * (32 + 100)
    node.connection.close()
