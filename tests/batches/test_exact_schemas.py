from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

ROWS = 40
NANOSECONDS = [1_700_000_000_123_456_789 + n for n in range(ROWS)]


@pytest.fixture
def stored(tmp_path):
    numbers = range(ROWS)
    levels = pa.array(["low", "unused", "high"])
    columns = {
        "id": pa.array(numbers, pa.int32()),
        "ratio": pa.array([n / 10 if n else None for n in numbers], pa.float32()),
        "level": pa.DictionaryArray.from_arrays([2 * (n % 2) for n in numbers], levels, ordered=True),
        "at": pa.array(NANOSECONDS, pa.timestamp("ns", "Asia/Tokyo")),
        "times": pa.array([[each] for each in NANOSECONDS], pa.list_(pa.timestamp("ns"))),
        "coarse": pa.array(numbers, pa.timestamp("ms")),
        "day": [date(2026, 1, 1)] * ROWS,
        "price": pa.array([Decimal(n) / 4 for n in numbers], pa.decimal128(7, 2)),
        "unset": pa.nulls(ROWS, pa.string()),
        "text": pa.array(map(str, numbers), pa.large_string()),
        "vector": pa.array([[n, 0.1] for n in numbers], pa.list_(pa.float32(), 2)),
        "tags": pa.array([[("a", n)] for n in numbers], pa.map_(pa.string(), pa.int16())),
        "point": pa.array([{"x": n} for n in numbers], pa.struct({"x": pa.uint8()})),
    }
    table = pa.table(columns)
    table = table.cast(table.schema.set(0, table.field(0).with_nullable(False)))
    pq.write_table(table, tmp_path / "in.parquet")
    return pq.read_table(tmp_path / "in.parquet")


def joined(data):
    odd = data.filter(lambda row: row["id"] % 2).key_by(lambda row: row["id"])
    return data.key_by(lambda row: row["id"]).join(odd, broadcast=False).map(lambda pair: pair[1][0])


def test_a_csv_file_with_only_a_header_keeps_its_names(ring, tmp_path):
    (tmp_path / "in.csv").write_text("a,b\n")
    for in_place in (True, False):
        data = ring.dataset(tmp_path / "in.csv", in_place=in_place)
        assert data.filter(bool).to_arrow().column_names == ["a", "b"]
        assert data.map(len).collect() == []


STEPS = {
    "filter": (lambda data: data.filter(lambda row: row["id"] > 30), range(31, ROWS)),
    "limit": (lambda data: data.limit(3), range(3)),
    "union": (lambda data: data.limit(1).union(data), [0, *range(ROWS)]),
    "sort": (lambda data: data.sort_by(lambda row: (row["id"], row["at"]), reverse=True), range(ROWS)[::-1]),
    "join": (lambda data: joined(data).sort_by(lambda row: row["id"]), range(1, ROWS, 2)),
    "batches": (lambda data: data.filter(bool).map_batches(lambda batch: batch).filter(bool), range(ROWS)),
    "empty": (lambda data: data.filter(lambda _: False).sort_by(lambda row: row["id"]).limit(5), []),
    "limit 0": (lambda data: data.limit(0), []),
    "empty input": (lambda data: data.limit(0).cache().filter(bool).sort_by(lambda row: row["id"]), []),
}


@pytest.mark.parametrize("step", STEPS)
def test_rows_keep_their_schema(ring, stored, tmp_path, step):
    steps, rows = STEPS[step]
    data, expected = steps(ring.dataset(tmp_path / "in.parquet")), stored.take(pa.array(rows, pa.int64()))
    data.write(tmp_path / "out", "parquet")
    for found in (data.to_arrow(), pq.read_table(tmp_path / "out")):
        assert found.schema == expected.schema
        assert found.drop_columns("level").equals(expected.drop_columns("level"))
        assert found["level"].to_pylist() == expected["level"].to_pylist()


def test_a_sample_keeps_its_schema_in_a_dataset_and_a_file(ring, stored, tmp_path, name):
    data = ring.dataset(tmp_path / "in.parquet", in_place=False).sample(0.5, seed=1)
    data.save(name)
    ring.dataset(name).save(tmp_path / "out.parquet")
    found = ring.to_arrow(name)
    assert 0 < len(found) < ROWS and found.equals(stored.filter(pc.is_in(stored["id"], found["id"])))
    assert pq.read_table(tmp_path / "out.parquet").equals(found)
    assert ring.dataset(name).collect() == data.collect()


@pytest.mark.parametrize("broadcast", [False, True])
def test_the_sides_of_a_join_keep_their_own_types(ring, stored, tmp_path, broadcast):
    pq.write_table(other := pa.table({"id": pa.array([1], pa.int8())}), tmp_path / "other.parquet")
    left, right = (
        ring.dataset(tmp_path / f"{n}.parquet").key_by(lambda row: row["id"]) for n in ("in", "other")
    )
    found = left.join(right, "left", broadcast=broadcast).sort_by_key().to_arrow()
    assert found["value_1"].type == pa.struct(stored.schema)
    assert found["value_2"].type == pa.struct(other.schema)
    assert found["value_2"].to_pylist() == [None, {"id": 1}] + [None] * (ROWS - 2)


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("id", lambda old: old + (1 << 40)),
        ("id", lambda old: old + 0.5),
        ("id", bool),
        ("ratio", lambda old: 0.1),
        ("level", lambda old: "new"),
        ("price", lambda old: old + Decimal("0.001")),
        ("coarse", lambda old: old.replace(microsecond=1)),
        ("at", lambda old: old.replace(year=2000)),
        ("vector", lambda old: old.append(0.1) or old),
        ("point", lambda old: old.update(y="more") or old),
        ("text", str.encode),
    ],
)
@pytest.mark.slow
def test_a_predicate_that_changes_its_row_gives_the_changed_values(ring, stored, tmp_path, column, change):
    def changing(row):
        row[column] = change(row[column])
        return True

    data = ring.dataset(tmp_path / "in.parquet")
    expected, found = [change(row[column]) for row in data.collect()], data.filter(changing).to_arrow()
    assert found[column].to_pylist() == expected
    assert all(map(isinstance, found[column].to_pylist(), map(type, expected)))
    assert found.drop_columns(column).schema == stored.drop_columns(column).schema
