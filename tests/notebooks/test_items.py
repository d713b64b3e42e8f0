"""Python values and DataFrames as input, and caches."""

import os
import time
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ringmr

ROWS = [
    {"id": at, "name": f"n{at}", "day": date(2026, 1, at + 1), "price": Decimal(at) / 4} for at in (2, 0, 1)
]


def test_values_keep_their_order_and_types(ring):
    @dataclass
    class Point:
        x: int

    values = [1, 1.0, True, None, "a", b"b", (1.0, 2), (True, 3), [1, 2], {1}, {"a": ()}, 10**30, Point(1)]
    values += [datetime(2026, 1, 1, tzinfo=UTC), ([], 1), ((1.0, True), 0)]
    data = ring.from_items(iter(values))
    assert data.map(lambda value: type(value).__name__).collect() == [type(each).__name__ for each in values]
    assert data.collect() == values
    assert repr(data.filter(lambda value: type(value) is not Point).collect()) == repr(
        values[:12] + values[13:]
    )


def test_a_large_generator_that_reuses_its_value(ring):
    def rows():
        row = {}
        for at in range(20_000):
            row["at"], row["pad"] = at, os.urandom(1000)
            yield row

    assert ring.from_items(rows()).map(lambda row: row["at"]).collect() == list(range(20_000))


def test_a_few_slow_items_spread(ring):
    pids = ring.from_items(range(6)).map(lambda _: time.sleep(0.5) or os.getpid()).collect()
    assert len(set(pids)) > 1


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.Table.from_pylist, list])
def test_tables_are_rows_and_sql_tables(ring, make):
    assert ring.from_items(make(ROWS)).collect() == ROWS
    result = ring.sql("SELECT id, day, price FROM t WHERE id > 0 ORDER BY id", tables={"t": make(ROWS)})
    assert result.fetchall() == sorted((row["id"], row["day"], row["price"]) for row in ROWS if row["id"])


def test_a_named_index_is_a_column_and_an_empty_frame_keeps_its_columns(ring):
    frame = pd.DataFrame(ROWS)[["name", "id"]]
    assert ring.from_items(frame.set_index("name")[1:]).collect() == frame[1:].to_dict("records")
    assert ring.from_items(frame[frame.id < 2]).collect() == frame[1:].to_dict("records")
    assert ring.sql("SELECT * FROM t", tables={"t": frame[:0]}).columns == ["name", "id"]
    assert ring.from_items(frame[:0]).collect() == []


def test_hints(ring):
    for values in (pd.DataFrame(ROWS), pl.DataFrame(ROWS), [1, 2], ROWS, [("a", 1)]):
        with pytest.raises(ringmr.BadInput, match="from_items"):
            ring.put("hinted", values)
        with pytest.raises(ringmr.RingError, match="from_items"):
            ring.dataset(values).count()
    for name in ("events.csv", "logs/today"):
        with pytest.raises(ringmr.RingError, match=rf"Path\('{name}'\)"):
            ring.dataset(name).count()
    with pytest.raises(ringmr.BadInput, match=r"Path\('events.csv'\)"):
        ring.sql("FROM t", tables={"t": "events.csv"})


def test_a_loop_releases_each_round_while_the_next_still_waits_for_it(ring):
    data = first = ring.range(6).map(lambda number: time.sleep(0.05) or number).cache()
    for _ in range(3):
        data, before = data.map(lambda number: time.sleep(0.02) or number * 2).cache(), data
        before.release()
    assert data.collect() == [number * 8 for number in range(6)]
    assert first.vertex.source.job.id not in [job.id for job in ring.jobs()]
    first.release()
    with pytest.raises(ringmr.NotFound, match="released"):
        first.map(str).count()
    with pytest.raises(ringmr.BadInput, match="cache"):
        data.map(str).release()


@pytest.mark.parametrize(
    "odd", [np.zeros((2, 3), "f4"), np.zeros((2, 3)), np.ones((3, 2), "f4").T, np.ones(6), 1]
)
def test_cached_arrays_come_back_as_they_were_after_a_round_that_changes_them(ring, odd):
    arrays = [*np.arange(60, dtype="f4").reshape(10, 2, 3), odd]
    cached = ring.from_items([arrays]).flat_map(iter).cache()
    assert cached.limit(10).map(lambda array: array.fill(7)).count() == 10
    assert repr(cached.collect()) == repr(arrays)


def test_a_table_keeps_its_exact_types_through_the_steps_that_pass_rows_on(ring):
    table = pa.table({"n": pa.array([3, 1, 3], pa.int8()), "x": pa.array([0.5, None, 2], pa.float32())})
    data = ring.from_items(table)
    assert data.schema == data.filter(lambda row: False).schema == table.schema
    assert data.cache().repartition(1).to_arrow() == table
    assert data.distinct(key=lambda row: row["n"]).to_arrow().sort_by("x") == table[:2]
    assert data.repartition(5).map_batches(lambda batch: batch).to_arrow() == table
