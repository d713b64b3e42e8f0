"""Results and datasets as files and tables."""

import asyncio
import gzip
import io
import json
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ringmr
from ringmr import BadInput, Conflict, JobFailed

PAIRS = [(("a", 1), {"n": 1, "day": date(2024, 1, 2)}), (("b\tc", 2), {"n": 2.5, "key_1": "own"})]
ROWS = [
    {"key_1": "a", "key_2": 1, "n": 1.0, "day": date(2024, 1, 2), "value.key_1": None},
    {"key_1": "b\tc", "key_2": 2, "n": 2.5, "day": None, "value.key_1": "own"},
]
CSV = "key_1,key_2,n,day,value.key_1\na,1,1,2024-01-02,\nb\tc,2,2.5,,own\n"
AS_JSON = [[["a", 1], {"n": 1, "day": "2024-01-02"}], [["b\tc", 2], {"n": 2.5, "key_1": "own"}]]


@pytest.fixture
def job(ring, name):
    ring.put_records(name, PAIRS)
    return ring.submit(name, lambda key, value: [(key, value)])


def test_a_result_is_saved_by_its_extension(job, tmp_path):
    for file in ("r.csv", "r.csv.gz", "r.jsonl", "r.json", "r.parquet", "r.arrow", "r.txt"):
        job.save(tmp_path / file)
    assert (
        (tmp_path / "r.csv").read_text()
        == CSV
        == gzip.decompress((tmp_path / "r.csv.gz").read_bytes()).decode()
    )
    assert list(map(json.loads, (tmp_path / "r.jsonl").read_text().splitlines())) == AS_JSON
    assert json.loads((tmp_path / "r.json").read_text()) == AS_JSON
    assert pq.read_table(tmp_path / "r.parquet").to_pylist() == ROWS
    assert pa.ipc.open_file(tmp_path / "r.arrow").read_all().to_pylist() == ROWS
    assert (tmp_path / "r.txt").read_text().startswith('["a",1]\t{"n":1,')
    with pytest.raises(Conflict, match="exists"):
        job.save(tmp_path / "r.csv")


def test_take_to_arrow_and_to_pandas(ring, job, name):
    assert job.take(1) == PAIRS[:1] and ring.take(name, 5) == PAIRS
    assert job.to_arrow().to_pylist() == ROWS
    assert job.to_pandas()["n"].sum() == 3.5

    async def from_asyncio():
        async with ringmr.aio.connect(ring.urls, ring.token) as other:
            return await other.job(job.id).to_arrow()

    assert asyncio.run(from_asyncio()).to_pylist() == ROWS


def test_the_command_line_and_http_convert(job, cli, http, name, tmp_path):
    assert cli("cat", name, "--format", "csv") == CSV
    cli("get", f"job:{job.id}", "r.parquet")
    assert pq.read_table(tmp_path / "r.parquet").to_pylist() == ROWS
    assert http("GET", f"/jobs/{job.id}/result?format=csv").body.decode() == CSV
    reply = http("GET", f"/datasets/{name}?format=parquet")
    assert pq.read_table(io.BytesIO(reply.body)).to_pylist() == ROWS
    assert http("GET", f"/datasets/{name}?format=xml").status == 400


@pytest.mark.parametrize(
    ("values", "column"),
    [
        ([None] * 20_000 + [1] * 20_000 + [0.5], [None] * 20_000 + [1.0] * 20_000 + [0.5]),
        ([1, "1"], ["1", '"1"']),
        ([2**70], [str(2**70)]),
        ([Decimal("1.5"), Decimal("0.125")], [Decimal("1.500"), Decimal("0.125")]),
        ([[("a", 1)], []], [[{"1": "a", "2": 1}], []]),
        ([{1: 2}], ['{"1":2}']),
        ([], []),
    ],
)
def test_a_column_holds_every_value_exactly(ring, name, values, column):
    ring.put_records(name, enumerate(values))
    assert ring.to_arrow(name)["value"].to_pylist() == column


def test_an_integer_is_never_rounded_into_a_float(ring, name):
    ring.put_records(name, enumerate([2**60 + 1, 0.5]))
    with pytest.raises(BadInput, match="cannot hold it exactly"):
        ring.to_arrow(name)


def test_a_failed_conversion_leaves_no_file(ring, name, tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n3\n")
    ring.put(name, tmp_path / "a.csv")
    with pytest.raises(JobFailed, match="line 3"):
        ring.get(name, tmp_path / "out" / "a.parquet")
    assert list((tmp_path / "out").iterdir()) == []
    with pytest.raises(BadInput, match="no output format"):
        ring.get(name, tmp_path / "a", "xml")


def test_a_private_file_stays_private_when_it_is_overwritten(job, tmp_path):
    (path := tmp_path / "out.csv").touch(0o600)
    job.save(path, overwrite=True)
    assert (path.read_text(), path.stat().st_mode & 0o777) == (CSV, 0o600)


@pytest.mark.parametrize(
    "start",
    [
        pd.Timestamp("2024-01-01"),
        pd.Timestamp("2024-01-01", tz="UTC"),
        pd.Timedelta(1, "s"),
        np.datetime64("2024-01-01", "ns"),
        np.timedelta64(0, "ns"),
    ],
)
def test_a_table_keeps_nanoseconds(ring, start, tmp_path):
    times = [start + np.timedelta64(step, "ns") for step in (0, 1)]
    expected, array = pa.array(pd.array(times)), np.array(times)
    ring.range(2).map(lambda at: {"one": times[at], "all": array}).save(tmp_path / "out.parquet")
    table = pq.read_table(tmp_path / "out.parquet")
    assert table["one"].combine_chunks() == table["all"][0].values == expected


def test_numpy_times_in_nanoseconds_stay_times(ring, name, tmp_path):
    noon, finer = np.datetime64("2024-01-02T12:00", "ns"), np.datetime64("2024-01-02T12:00:00.000000001")
    record = {"at": noon, "finer": finer, "all": np.array([noon, "NaT"], "M8[ns]")}
    as_json = {"at": "2024-01-02T12:00:00", "finer": str(finer), "all": ["2024-01-02T12:00:00", None]}
    ring.put_records(name, [(None, record)])
    ring.get(name, tmp_path / "out.jsonl")
    assert json.loads((tmp_path / "out.jsonl").read_text()) == [None, as_json]
    assert ring.to_arrow(name)["at"].to_pylist() == [datetime(2024, 1, 2, 12)]
    assert ring.sql("SELECT ?", [noon]).fetchall() == [(datetime(2024, 1, 2, 12),)]
    (bucket := ring.bucket(f"{name}-bucket")).put("key", record)
    assert bucket.get("key") == as_json
