"""One node's index, under many more changes than a ring could take in the time, against a plain list."""

import json
import random
import sqlite3
from functools import cmp_to_key
from itertools import groupby

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringmr.errors import Conflict
from ringmr_node.frontends.couchdb.calls import Finish, Locate, Read, Refresh
from ringmr_node.frontends.couchdb.index import query as index_query
from ringmr_node.frontends.couchdb.index import refreshing, spans
from ringmr_node.frontends.couchdb.index.collation import COUCHDB, group_prefix
from ringmr_node.frontends.couchdb.model import Bound, Definition, Reading, Row
from ringmr_node.frontends.scripts.collation import encode
from ringmr_node.frontends.scripts.texts import document

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text("\0\1ab", max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab", max_size=2), inner, max_size=2),
    max_leaves=6,
)
RANKS = {type(None): 0, bool: 1, int: 2, float: 2, str: 3, list: 4, dict: 5}


def compare(a, b):
    if RANKS[type(a)] != RANKS[type(b)] or a is None:
        return RANKS[type(a)] - RANKS[type(b)]
    if isinstance(a, dict):
        a, b = ([list(member) for member in each.items()] for each in (a, b))
    if isinstance(a, list):
        return next(filter(None, map(compare, a, b)), len(a) - len(b))
    return (a > b) - (a < b)


@given(st.lists(VALUES, max_size=8))
def test_encoded_keys_sort_as_the_values_do(values):
    values += [2**53, 2**53 + 1, 2.0**53 + 2, -0.0, 0]
    assert sorted(values, key=lambda value: encode(value, COUCHDB)) == sorted(values, key=cmp_to_key(compare))


@given(VALUES, st.integers(1, 3))
def test_a_groups_prefix_is_that_of_the_shortened_key(key, level):
    cut = isinstance(key, list) and len(key) >= level
    expected = encode(key[:level], COUCHDB)[:-1] if cut else encode(key, COUCHDB)
    assert group_prefix(encode(key, COUCHDB) + b"id", level) == expected


@given(VALUES, st.text(), st.sampled_from([None, 1]), st.sampled_from(["", " \n"]))
def test_any_json_becomes_a_document(value, key, indent, space):
    text = space + json.dumps(value, indent=indent) + space
    members = value if isinstance(value, dict) else {"value": value}
    assert json.loads(document(key, b"", text.encode())) == {"_id": key, **members}


class PartitionStorage:
    """The tables of a node's database that an index reads."""

    def __init__(self, folder):
        self.index, self.path = str(folder / "index"), str(folder / "node")
        self.database = sqlite3.connect(self.path)
        self.database.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE shelves (number INTEGER PRIMARY KEY, last INT);"
            "CREATE TABLE records (seq INTEGER PRIMARY KEY, key TEXT UNIQUE, head BLOB, body BLOB);"
            "CREATE TABLE superseded (seq, replaced)"
        )
        self.last = {number: number << 20 for number in (1, 2, 3)}
        self.documents = {}

    def write(self, n, value):
        self.documents[n] = value
        self.last[shard := n % 3 + 1] += 1
        row = self.last[shard], str(n), value and b"", value and json.dumps(value).encode()
        self.database.execute("REPLACE INTO records VALUES (?, ?, ?, ?)", row)

    def refresh(self, view, chosen):
        self.database.executemany("REPLACE INTO shelves VALUES (?, ?)", self.last.items())
        self.database.commit()
        shards = {n: (n << 20, n + 1 << 20, self.last[n]) for n in chosen}
        return Refresh(view, self.index, self.path, str(chosen), shards).run().done

    def read(self, view, chosen, reading):
        return Read(view, self.index, str(chosen), reading, "").run()


@pytest.mark.parametrize("seed", range(4))
def test_an_index_equals_the_view_from_scratch(tmp_path, monkeypatch, seed):
    # A deep tree from few rows, and a refresh that stops at every chance.
    monkeypatch.setattr(spans, "WIDTH", 3)
    monkeypatch.setattr(spans, "_BATCH_CHILDREN", 60)
    monkeypatch.setattr(refreshing, "_BATCH_DOCUMENTS", 90)
    monkeypatch.setattr(refreshing, "_SLICE_SECONDS", -1 if seed % 2 else 9)
    rng, storage = random.Random(seed), PartitionStorage(tmp_path)
    reduce = "_sum" if seed < 2 else "(keys, values) => sum(values)"
    view = Definition("javascript", "d => d.keys.forEach(key => emit(key, d.n))", reduce)
    for _ in range(8):
        around, deleting = rng.randrange(20), rng.random()
        for n in rng.sample(range(300), rng.choice([1, 10, 300])):
            keys = [[around + rng.randrange(4), rng.randrange(9)] for _ in range(rng.randrange(3))]
            storage.write(n, None if rng.random() < deleting else {"keys": keys, "n": rng.randrange(99)})
        storage.refresh(view, [rng.randint(1, 3)] if rng.random() < 0.3 else [1, 2, 3])
        chosen = rng.choice([[1, 2, 3], [1, 2, 3], [1, 3]])
        while not storage.refresh(view, chosen):
            pass
        live = {str(n): doc for n, doc in storage.documents.items() if doc and n % 3 + 1 in chosen}
        rows = sorted((key, id, doc["n"]) for id, doc in live.items() for key in doc["keys"])
        for _ in range(4):
            low, high = sorted([rng.randrange(24), rng.randrange(9)] for _ in range(2))
            bounds = [
                Bound(msgspec.json.encode(low), None, False),
                Bound(msgspec.json.encode(high), None, True),
            ]
            ranges, step, level = [tuple(Locate(bounds).run())], rng.choice([1, -1]), rng.randrange(3)
            inside = [row for row in rows if low <= row[0] <= high][::step]
            answer = storage.read(view, chosen, Reading(ranges, step < 0))
            assert [json.loads(row.text) for row in answer.rows] == [
                {"id": id, "key": key, "value": value} for key, id, value in inside
            ]
            before = sum(row[0] < low if step > 0 else row[0] > high for row in rows)
            assert (answer.total, answer.offset) == (len(rows), before)
            groups = storage.read(view, chosen, Reading(ranges, step < 0, level)).rows
            assert [(json.loads(row.text), int(row.more)) for row in groups] == [
                (key, sum(row[2] for row in run))
                for key, run in groupby(inside, lambda row, level=level: row[0][:level] or None)
            ]


def test_reducing_a_range_reads_few_rows(tmp_path):
    storage = PartitionStorage(tmp_path)
    view = Definition("javascript", "d => emit(d.n, 1)", "_sum")
    for n in range(5000):
        storage.write(n, {"n": n})
    while not storage.refresh(view, [1, 2, 3]):
        pass
    with sqlite3.connect(storage.index) as index:  # Only a query that reads a row can see this.
        index.execute("UPDATE rows SET value = ?", [b"1000001"])
    places = Locate([Bound(b"100", None, False), Bound(b"4899", None, True)]).run()
    (group,) = storage.read(view, [1, 2, 3], Reading([tuple(places)], group_level=0)).rows
    rows_read, total = divmod(int(group.more), 10**6)
    assert total == 4800 and rows_read < 4 * spans.WIDTH


def test_a_damaged_index_is_built_again(tmp_path):
    storage, view = PartitionStorage(tmp_path), Definition("javascript", "d => emit(d.n)")
    storage.write(0, {"n": 1})
    (tmp_path / "index").write_bytes(b"not a database" * 100)
    with pytest.raises(Conflict, match="damaged"):
        storage.refresh(view, [1])
    assert storage.refresh(view, [1]) and storage.read(view, [1], Reading([])).total == 1


# It writes to a database, and tells whether the log can then be emptied, which an open reader prevents.
IS_FREE = """
def is_free(path):
    import sqlite3
    database = sqlite3.connect(path, timeout=0)
    database.execute("PRAGMA user_version = 1")
    return not database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
"""


def test_no_reader_holds_a_log_while_a_function_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(refreshing, "_BATCH_DOCUMENTS", 2)
    monkeypatch.setattr(index_query, "_PAGE_BYTES", 100)
    storage, querying = PartitionStorage(tmp_path), tmp_path / "querying"
    map = f"{IS_FREE}\nlambda d: [([d['n'], is_free({storage.path!r})], 1)]"
    reduce = f"import os\n{IS_FREE}\nlambda: os.path.exists('{querying}') and is_free({storage.index!r})"
    view = Definition("python", map, reduce)
    for n in range(12):
        storage.write(n, {"n": n})
    while not storage.refresh(view, [1, 2, 3]):
        pass
    querying.touch()
    order = Read(view, storage.index, "[1, 2, 3]", Reading([(b"", b"\xff")], group_level=2), f"{querying}")
    answer = order.run()
    rows = answer.rows + [
        row
        for start, size in answer.pages
        for row in msgspec.msgpack.decode(querying.read_bytes()[start : start + size], type=list[Row])
    ]
    assert [(json.loads(row.text), row.more) for row in rows] == [([n, True], b"true") for n in range(12)]


def test_distinct_keys_are_estimated_from_kept_partials(tmp_path):
    storage = PartitionStorage(tmp_path)
    map = "d => { for (let n = 0; n < 20000; n++) emit(n % 15000) }"
    view = Definition("javascript", map, "_approx_count_distinct")
    storage.write(0, {"n": 1})
    while not storage.refresh(view, [1]):
        pass
    with sqlite3.connect(storage.index) as index:
        index.execute("DELETE FROM rows")
    (group,) = storage.read(view, [1], Reading([(b"", b"\xff")], group_level=0)).rows
    (row,) = Finish(view, [(group.text, [group.more] * 2)]).run()
    assert json.loads(row)["value"] == pytest.approx(15000, rel=0.05)
