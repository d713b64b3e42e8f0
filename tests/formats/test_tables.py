"""Blocks as Arrow tables: the schema and bounds in a manifest, and scans with a choice of columns."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

from ringmr import BadInput
from ringmr.data.formats.export import all_pairs
from ringmr.data.formats.tables import TablePacker, schema_of, table_of
from ringmr.model.schema import merged


def test_parquet_keeps_its_types_through_jobs_and_get(ring, name, tmp_path):
    table = pa.table(
        {
            "small": pa.array([1, None], pa.int8()),
            "price": pa.array([Decimal("1.50"), Decimal("-2.25")], pa.decimal128(15, 2)),
            "day": [date(2024, 2, 29), None],
            "at": pa.array([datetime(2024, 1, 1, tzinfo=UTC), None], pa.timestamp("ns", "UTC")),
            "kind": pa.array(["a", "b"]).dictionary_encode(),
            "nested": [{"tags": ["x"], "raw": b"\xff"}, None],
            "map": pa.array([{"k": 1}, {}], pa.map_(pa.string(), pa.int64())),
        }
    )
    rows = table.to_pylist(maps_as_pydicts="strict")
    pq.write_table(table, tmp_path / "in.parquet")
    ring.put(name, tmp_path / "in.parquet")
    job = ring.submit(name, lambda key, row: [(key, row)])
    assert list(job.result()) == [("in.parquet", row) for row in rows]
    ring.get(name, tmp_path / "out.parquet")
    back = pq.read_table(tmp_path / "out.parquet")
    assert back.to_pylist(maps_as_pydicts="strict") == rows
    assert back.schema.field("price").type == pa.decimal128(15, 2)


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_partition_folders_give_their_columns(ring, name, tmp_path, format):
    def write(rows, folder):
        table = pa.Table.from_pylist(rows)
        folders = table.column_names[1:]
        pyarrow.dataset.write_dataset(
            table, tmp_path / folder, format=format, partitioning=folders, partitioning_flavor="hive"
        )

    rows = [
        {"n": 1, "year": 2023, "zip": "01067", "town": "a/b c"},
        {"n": 2, "year": 2024, "zip": "80331", "town": None},
        {"n": 3, "year": 2025, "zip": "80331", "town": "7"},
    ]
    write(rows[:2], "old")
    write(rows[2:], "new")
    ring.put(name, tmp_path / "old")
    ring.put(name, tmp_path / "new", append=True)
    assert ring.dataset(name).collect() == ring.to_arrow(name).to_pylist() == rows
    write([{"n": 4, "year": "soon"}], "odd")
    with pytest.raises(BadInput, match="column 'year' has the type int"):
        ring.put(name, tmp_path / "odd", append=True)


def test_each_block_of_parquet_has_its_own_bounds(ring, name, tmp_path):
    count = 600_000
    numbers = pa.array(range(count))
    noise = pc.random(count, initializer=1)
    pq.write_table(pa.table({"n": numbers, "x": noise, "y": noise}), tmp_path / "big.parquet")
    ring.put(name, tmp_path / "big.parquet")
    manifest = ring.find(name)
    assert manifest.has_schema and manifest.schema == {"n": "int64", "x": "double", "y": "double"}
    assert len(manifest.blocks) > 1
    first = 0
    for block, data in zip(manifest.blocks, ring.blocks(name), strict=True):
        assert manifest.bounds[block.name]["n"] == (str(first), str(first + block.records - 1))
        assert table_of(data, {"n": "int64"}, 5, 8).to_pydict() == {"n": [first + 5, first + 6, first + 7]}
        assert len(table_of(data, {})) == block.records
        first += block.records
    assert first == count


def test_files_with_different_columns_make_one_table(ring, name, tmp_path):
    (tmp_path / "a.csv").write_text("id,x\n1,1\n")
    (tmp_path / "b.csv").write_text("x;note\n2,5;hi\n")
    pq.write_table(pa.table({"id": pa.array([7], pa.int32())}), tmp_path / "c.parquet")
    ring.put(name, tmp_path)
    assert ring.find(name).schema == {"id": "int64", "x": "double", "note": "string"}
    assert ring.to_arrow(name).to_pydict() == {
        "id": [1, None, 7],
        "x": [1, 2.5, None],
        "note": [None, "hi", None],
    }


def test_json_lines_have_a_schema_once_their_blocks_are_read(ring, name, tmp_path):
    rows = [{"a": 1, "b": {"c": [1]}, "m": 1}, {"a": 2.5, "b": {"d": "x"}, "m": "one"}]
    (tmp_path / "a.jsonl").write_text("\n\n".join(map(json.dumps, rows)))
    ring.put(name, tmp_path / "a.jsonl")
    assert not ring.find(name).has_schema
    [block] = ring.blocks(name)
    schema = reduce(merged, [schema_of(block)])
    assert schema == {"a": "double", "b": {"c": ["int64"], "d": "string"}, "m": "json"}
    assert table_of(block, schema).to_pylist() == [
        {"a": 1, "b": {"c": [1], "d": None}, "m": "1"},
        {"a": 2.5, "b": {"c": None, "d": "x"}, "m": '"one"'},
    ]


def test_a_packed_table_is_read_as_rows_and_an_empty_one_keeps_its_columns():
    packer = TablePacker()
    blocks = [*packer.add(pa.table({"a": [1, 2]})), *packer.flush()]
    assert list(all_pairs(block.data for block in blocks)) == [(None, {"a": 1}), (None, {"a": 2})]
    [empty] = [*packer.add(pa.table({"a": pa.array([], pa.string())})), *packer.flush()]
    assert (empty.records, schema_of(empty.data)) == (0, {"a": "string"})


def test_a_truncated_parquet_file_is_refused(ring, name, tmp_path):
    pq.write_table(pa.table({"a": range(100)}), path := tmp_path / "a.parquet")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(BadInput, match=r"cannot read a\.parquet as Parquet"):
        ring.put(name, path)
    assert ring.find(name) is None
