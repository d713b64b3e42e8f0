import asyncio
import json
import os
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import ringmr

ROWS = 300
TABLE = pa.table({"id": pa.array(range(ROWS), pa.int32()), "name": [f"n{n}" for n in range(ROWS)]})
DOUBLED = {
    "arrow": lambda batch: batch.append_column("twice", pc.add(batch["id"], batch["id"])),
    "pandas": lambda frame: frame.assign(twice=frame["id"] * 2),
    "polars": lambda frame: frame.with_columns(twice=frame["id"] * 2),
    "numpy": lambda arrays: {**arrays, "twice": arrays["id"] * 2},
}


@pytest.fixture
def file(tmp_path):
    pq.write_table(TABLE, path := tmp_path / "in.parquet", row_group_size=70)
    return path


@pytest.mark.parametrize("format", DOUBLED)
def test_each_format_keeps_the_columns_that_it_passes_on(ring, file, format):
    found = ring.dataset(file).map_batches(DOUBLED[format], format=format).to_arrow()
    assert found.equals(DOUBLED["arrow"](TABLE))


def test_every_source_gives_batches(ring, tmp_path, file, name):
    rows = TABLE.to_pylist()
    TABLE.to_pandas().to_csv(tmp_path / "in.csv", index=False)
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    ring.put(name, file)
    files = [ring.dataset(file, in_place=True), tmp_path / "in.csv", tmp_path / "in.jsonl"]
    for source in [*files, name, ring.sql(f'SELECT * FROM "{name}" ORDER BY id')]:
        found = ring.dataset(source).map_batches(DOUBLED["arrow"], size=64).collect()
        assert found == [{**row, "twice": 2 * row["id"]} for row in rows]
    (tmp_path / "in.txt").write_text("a\nbb\n")
    lengths = ring.dataset(tmp_path / "in.txt").map_batches(lambda b: {"n": pc.utf8_length(b["value"])})
    assert lengths.collect() == [{"n": 1}, {"n": 2}]
    squares = ring.range(5).map_batches(lambda b: {"n": b["value"] ** 2}, "numpy")
    assert squares.map(lambda row: row["n"]).collect() == [0, 1, 4, 9, 16]


def test_batches_have_their_size_across_row_groups_and_after_other_steps(ring, file):
    def sizes(data):
        return [row["n"] for row in data.map_batches(lambda b: {"n": np.array([len(b)])}, size=128).collect()]

    data = ring.dataset(file)
    assert sizes(data) == sizes(data.map_batches(lambda b: [b[:1], b[1:]], size=7)) == [128, 128, 44]
    assert sizes(data.filter(lambda row: row["id"] % 2)) == [128, 22]


def test_a_class_is_made_once_in_each_worker(ring, file):
    class Model:
        def __init__(self, factor, *, offset):
            self.factor, self.offset, self.made = factor, offset, os.urandom(8).hex()

        def __call__(self, frame):
            yield frame.assign(y=frame["id"] * self.factor + self.offset, made=self.made, pid=os.getpid())

    data = ring.dataset(file).map_batches(Model, "pandas", 16, args=[3], kwargs={"offset": 1})
    frame = data.union(data, data, data).to_pandas()
    assert frame["y"].tolist() == [3 * n + 1 for n in range(ROWS)] * 4
    assert frame["made"].nunique() == frame["pid"].nunique()


def test_batches_follow_a_shuffle_inline_too(ring):
    def pipeline(data):
        sums = data.reduce_by_key("sum").sort_by_key()
        return sums.map_batches(lambda b: {"half": b["value"] / 2, "key": b["key"]}, "numpy", 2)

    pairs, expected = [(n % 3, n) for n in range(9)], [{"half": (9 + 3 * k) / 2, "key": k} for k in range(3)]
    assert ringmr.run_inline(pairs, pipeline=pipeline) == expected
    assert pipeline(ring.range(9).map(lambda n: (n % 3, n))).collect() == expected


def test_tensors_stay_arrays_through_parquet_and_rows(ring, tmp_path):
    images = np.arange(20 * 6, dtype=np.float32).reshape(20, 2, 3)

    def embed(batch):
        return {"image": images[batch["value"]], "vector": images[batch["value"], 0]}

    def shapes(batch):
        return {"seen": [f"{batch['image'].shape} {batch['vector'].shape} {batch['vector'].dtype}"]}

    ring.range(20).map_batches(embed, "numpy", 8).write(tmp_path / "out", "parquet")
    stored = ring.dataset(tmp_path / "out")
    assert np.array_equal([row["image"] for row in stored.collect()], images)
    assert np.array_equal(np.stack(stored.to_pandas()["image"]), images)
    kept = stored.filter(lambda row: row["image"][0, 0] > 0).sort_by(lambda row: row["vector"][0])
    assert kept.map_batches(shapes, "numpy").collect() == [{"seen": "(19, 2, 3) (19, 3) float32"}]


def test_an_array_that_is_filled_again_changes_no_earlier_batch(ring):
    buffer = np.zeros(4, np.int64)

    def fill(batch):
        batch["value"] += 1
        buffer[:] = batch["value"]
        return {"n": buffer}

    assert ring.range(12).map_batches(fill, "numpy", 4).to_arrow()["n"].to_pylist() == list(range(1, 13))


def test_tables_pass_to_sql_and_back(ring, file):
    scored = ring.dataset(file).map_batches(DOUBLED["numpy"], "numpy")
    sums = ring.sql(
        "SELECT id % 2 AS odd, sum(twice) AS total FROM t GROUP BY 1 ORDER BY 1", tables={"t": scored}
    )
    expected = pd.DataFrame({"total": [sum(range(0, 2 * ROWS, 4)), sum(range(2, 2 * ROWS, 4))]})
    assert sums.to_pandas()[["total"]].equals(expected)
    assert ring.dataset(sums).map_batches(lambda f: f[["total"]], "pandas").to_pandas().equals(expected)
    assert ring.range(9).key_by(bool).reduce_by_key("sum").to_pandas()["value"].dtype == np.int64
    large = ring.range(4).map(lambda _: (0, 1 << 62)).reduce_by_key("sum")
    assert large.to_pandas()["value"].tolist() == [1 << 64]


@pytest.mark.parametrize("after", [lambda data: data, lambda data: data.filter(bool)], ids=["tables", "rows"])
@pytest.mark.slow
def test_a_failure_names_its_batch_and_replay_runs_it_again(ring, cli, file, after):
    def fussy(batch):
        print("ids from", batch["id"][0], "to", batch["id"][-1])
        assert 150 not in batch["id"].to_pylist(), "too round"
        return batch

    job = after(ring.dataset(file)).map_batches(fussy, size=100).submit()
    with pytest.raises(ringmr.JobFailed, match=r"(?s)too round.*rows 101 to 200 of in.parquet") as caught:
        job.wait()
    assert (caught.value.file, caught.value.line) == ("in.parquet", 101)
    replayed = cli.run("replay", job.id)
    assert replayed.stdout.decode().splitlines() == ["ids from 100 to 199"] and "too round" in replayed.stderr


def test_a_later_row_step_fails_by_the_batch(ring, file):
    data = (
        ring.dataset(file).map_batches(lambda batch: batch, size=100).map(lambda row: 1 / (row["id"] - 250))
    )
    with pytest.raises(ringmr.JobFailed, match=r"ZeroDivisionError.*rows 201 to 300 of in.parquet"):
        data.collect()


def test_bad_rows_are_set_aside_and_a_retry_doubles_nothing(ring, file):
    tried = set()

    def flaky(batch):
        yield batch[:1]
        ids = batch["id"].to_pylist()
        if 150 in ids or (ids[0] == 0 and not tried and not tried.add(0)):
            raise ValueError("no")
        yield batch[1:]

    job = ring.dataset(file).map_batches(flaky, size=100).submit(retries=1, max_errors=1)
    assert job.to_arrow()["id"].to_pylist() == [n for n in range(ROWS) if n != 150]
    (bad,) = job.bad_records()
    assert (bad.file, bad.line, bad.record) == ("in.parquet", 151, {"id": 150, "name": "n150"})
    assert bad.traceback.count("Traceback") == 1 and bad.traceback.count('File "') == 1


def test_async_calls_overlap_in_order(ring, file):
    running = []

    async def fetch(batch):
        running.append(None)
        await asyncio.sleep(0.05)
        most = len(running)
        running.pop()
        return batch.append_column("running", pa.repeat(most, len(batch)))

    found = ring.dataset(file).map_batches(fetch, size=10, concurrency=4).to_arrow()
    assert found["id"].to_pylist() == list(range(ROWS))
    assert 1 < pc.max(found["running"]).as_py() <= 4


@pytest.mark.slow
def test_a_few_slow_batches_spread(ring, file):
    def slow(batch):
        time.sleep(1)
        return batch.append_column("pid", pa.repeat(os.getpid(), len(batch)))

    found = ring.dataset(file).map_batches(slow, size=50).to_arrow()
    assert found["id"].to_pylist() == list(range(ROWS))
    assert len(set(found["pid"].to_pylist())) == 3


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (len, {"format": "torch"}, "`format` is one of"),
        (len, {"size": 0}, "`size` is a whole number"),
        (dict, {}, "needs a method `__call__"),
        (lambda batch: None, {}, "must return or yield a batch"),
        (lambda batch: {"a": [1], "b": [1, 2]}, {}, "what is no table"),
        (lambda batch: {"a": "text"}, {}, "a value for each row"),
    ],
)
def test_mistakes_are_named(function, options, message):
    with pytest.raises((ringmr.BadInput, ringmr.JobFailed), match=message):
        ringmr.run_inline([(1, 2)], pipeline=lambda data: data.map_batches(function, **options))


def test_tables_cross_to_the_stage_that_has_the_gpus(file):
    def device(batch):
        assert 150 not in batch["id"] or ringmr.params["passes"]
        return {**batch, "device": [os.environ["CUDA_VISIBLE_DEVICES"]] * len(batch["id"])}

    with ringmr.local(1, workers=2, gpus=1) as own:
        doubled = own.dataset(file).map_batches(DOUBLED["arrow"], size=100)
        data = doubled.map_batches(device, "numpy", 50, gpus=1)
        found = data.to_arrow(params={"passes": True})
        assert found.drop_columns("device").equals(DOUBLED["arrow"](TABLE))
        assert len(set(found["device"].to_pylist()) - {""}) == 1
        assert doubled.map(lambda row: row["twice"], gpus=1).collect() == list(range(0, 2 * ROWS, 2))
        with pytest.raises(ringmr.JobFailed, match=r"rows 101 to 200 of in\.parquet"):
            data.to_arrow(params={"passes": False})


def test_an_empty_dataset_has_its_columns_in_sql(ring, file):
    nothing = ring.dataset(file).map_batches(lambda batch: batch[:0])
    assert ring.sql("SELECT * FROM t", tables={"t": nothing}).to_arrow().schema == TABLE.schema


def test_parquet_has_dictionaries_only_for_values_that_repeat(ring, tmp_path):
    data = ring.range(10_000).map_batches(lambda b: {"all": b["value"], "few": b["value"] % 9}, "numpy")
    data.save(tmp_path / "out.parquet")
    group = pq.read_metadata(tmp_path / "out.parquet").row_group(0)
    assert [group.column(at).has_dictionary_page for at in range(2)] == [False, True]
