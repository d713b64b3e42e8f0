"""Columns that another library, or a row step in between, would change without a word."""

import time
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ringmr


def test_a_batch_of_nulls_has_no_say_in_a_columns_type(ring, tmp_path):
    data = ring.from_items(pa.table({"s": ["x", "y", None, None]}))
    upper = data.map_batches(lambda b: b.assign(u=b.s.map(str.upper, na_action="ignore")), "pandas", size=2)
    upper.write(tmp_path / "out", "parquet")
    for table in (upper.to_arrow(), pq.read_table(tmp_path / "out")):
        assert table["u"].to_pylist() == ["X", "Y", None, None]


def test_embeddings_and_hashes_reach_a_batch_step_through_a_map(ring):
    vectors = pa.array([[0.5, 1], [2, 3]], pa.list_(pa.float32(), 2))
    table = pa.table({"vector": vectors, "hash": pa.array([2**64 - 1, 5], pa.uint64())})
    rows = ring.from_items(table).map(lambda row: {**row, "n": 1}).sort_by(lambda row: -row["hash"])
    seen = rows.map_batches(lambda b: {"kind": [str((b["vector"].shape[1:], b["vector"].dtype))]}, "numpy")
    assert set(seen.to_arrow()["kind"].to_pylist()) == {"((2,), dtype('float32'))"}
    assert rows.map_batches(lambda batch: batch).to_arrow().drop_columns("n") == table


def test_bytes_with_nul_and_masks_survive_numpy(ring):
    def made(_):
        return {"b": np.array([b"a\0b"]), "s": np.array(["a\0b"]), "m": np.ma.array([[1, 2]], mask=[[0, 1]])}

    assert ring.range(1).map_batches(made).collect() == [{"b": b"a\0b", "s": "a\0b", "m": [1, None]}]


@pytest.mark.parametrize("format", ["pandas", "polars", "numpy"])
def test_uuids_stay_uuids(ring, format):
    table = pa.table({"id": pa.array([uuid.UUID(int=7).bytes, None], pa.uuid())})
    assert ring.from_items(table).map_batches(lambda batch: batch, format).to_arrow() == table


@pytest.mark.parametrize("in_place", [True, False])
def test_sql_reads_half_floats(ring, tmp_path, in_place):
    halves = pa.array(np.array([0.5, 1.5], np.float16))
    table = pa.table({"x": halves, "v": pa.FixedSizeListArray.from_arrays(halves, 1)})
    pq.write_table(table, tmp_path / "in.parquet")
    data = ring.dataset(tmp_path / "in.parquet", in_place=in_place)
    assert ring.sql("FROM t ORDER BY x", tables={"t": data}).fetchall() == [(0.5, [0.5]), (1.5, [1.5])]


def test_a_join_with_no_matches_has_the_columns_of_one_with_some(ring):
    left, right = (ring.from_items(pa.table({"k": [k]})).key_by(lambda row: row["k"]) for k in (1, 2))
    for broadcast in True, False:
        names = [left.join(side, broadcast=broadcast).to_arrow().column_names for side in (left, right)]
        assert names == [["key", "value_1", "value_2"]] * 2


def test_a_batch_ends_early_when_rows_grow(ring):
    rows = ring.range(400).map(lambda n: {"data": bytes(1 << 19 if n >= 200 else 1)})
    sizes = rows.map_batches(lambda batch: {"bytes": [batch.nbytes]}).to_arrow()["bytes"].to_pylist()
    assert sum(sizes) > 100 << 20 and max(sizes) < 40 << 20


def test_reading_waits_behind_a_slow_call_when_records_are_large(ring):
    read = []

    def large(n):
        read.append(n)
        return bytes(4 << 20)

    def ahead(_):
        if len(read) <= 2 and not read.count(-1):
            read.append(-1)
            time.sleep(0.5)
            return len(read)
        return 0

    assert 2 < max(ring.range(240).map(large).map(ahead, concurrency=2).collect()) < 20


def test_reduce_names_the_error_that_left_it_no_result(ring):
    with pytest.raises(ringmr.JobFailed, match="ZeroDivisionError"):
        ring.range(6).reduce(lambda a, b: a + b + 0 // (b - 3), max_errors=2)
