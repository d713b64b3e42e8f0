"""Folders that real nodes write, as other programs read them."""

import asyncio
import base64
import csv
import gzip
import io
import json
import os
import shutil
import zlib
from datetime import date
from pathlib import Path

import duckdb
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import ringmr
from support.interfaces import eventually

ROWS = [{"n": n, "day": f"d{n % 3}", "text": f"row {n}"} for n in range(60)]
ODD = ["a/b", "..", "x=y", "100%", "é ü", "a\nb", "NULL", "__HIVE_DEFAULT_PARTITION__", "a:b*?", "+1", None]


def rows(ring, count=60):
    return ring.range(count).map(lambda n: {"n": n, "day": f"d{n % 3}", "text": f"row {n}"})


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())


def parts(folder):
    assert (folder / "_SUCCESS").exists() and not list(folder.glob("_ringmr*"))
    found = [folder / name for name in names(folder) if name != "_SUCCESS"]
    assert all(path.name.startswith("part-") for path in found)
    return found


def by_arrow(folder):
    return sorted(ds.dataset(folder, partitioning="hive").to_table().to_pylist(), key=lambda row: row["n"])


@pytest.mark.parametrize("format", ["parquet", "jsonl", "csv"])
def test_each_format_is_read_back_in_partitions(ring, tmp_path, format):
    job = rows(ring).write(tmp_path / "out", format=format, partition_by="day")
    assert [path.parent.name for path in parts(tmp_path / "out")] == ["day=d0", "day=d1", "day=d2"]
    found = duckdb.execute(
        "SELECT n, day, text FROM query_table(?) ORDER BY n", [f"{tmp_path}/out/*/*.{format}"]
    )
    assert found.fetchall() == [tuple(row.values()) for row in ROWS]
    assert os.listdir(tmp_path) == ["out"]
    with pytest.raises(ringmr.Conflict, match="wrote to"):
        job.take(1)


@pytest.mark.parametrize("format", ["jsonl", "csv", "text"])
def test_a_sorted_job_gives_the_bytes_that_save_does(ring, tmp_path, format):
    data = ring.range(3000).map(lambda n: (-n, [n, f"={n}"])).sort_by_key()
    data.write(tmp_path / "out", format=format, compression="gzip")
    data.save(tmp_path / "one", format=format)
    files = [gzip.decompress(path.read_bytes()).splitlines() for path in parts(tmp_path / "out")]
    header = files[0][:1] if format == "csv" else []
    lines = [line for file in files for line in file[len(header) :]]
    assert header + lines == (tmp_path / "one").read_bytes().splitlines()


def test_partition_values_stay_text_and_inside_the_folder(ring, tmp_path):
    odd = ODD
    ring.range(len(odd)).map(lambda n: {"n": n, "p": odd[n]}).write(tmp_path / "out", partition_by=["p"])
    assert {path.parent.parent for path in parts(tmp_path / "out")} == {tmp_path / "out"}
    found = duckdb.execute(
        "SELECT p FROM read_parquet(?) ORDER BY n", [f"{tmp_path}/out/*/*.parquet"]
    ).fetchall()
    assert [p for (p,) in found] == ODD
    assert [
        row["p"] for row in sorted(ring.dataset(tmp_path / "out").collect(), key=lambda row: row["n"])
    ] == ODD


def test_the_modes(ring, tmp_path):
    out, more = tmp_path / "out", ring.range(2).map(lambda n: {"text": None, "n": 100 + n, "day": "d1"})
    rows(ring).write(out, partition_by="day")
    with pytest.raises(ringmr.Conflict, match="already exists"):
        more.write(out, partition_by="day")
    more.write(out, partition_by="day", mode="append")
    assert by_arrow(out) == ROWS + more.collect()
    assert len({pq.read_schema(path) for path in parts(out)}) == 1
    more.write(out, partition_by="day", mode="replace_partitions")
    assert by_arrow(out) == [row for row in ROWS if row["day"] != "d1"] + more.collect()
    ring.dataset(out).filter(lambda row: row["n"] < 5).write(out, mode="overwrite")
    assert [row["n"] for row in by_arrow(out)] == [0, 2, 3]
    assert not list(out.glob("day=*"))


def test_what_fails_or_does_not_fit_leaves_the_old_contents(ring, tmp_path):
    rows(ring).write(out := tmp_path / "out")
    before = names(out)
    for row, problem in [({"n": "one"}, "'n' is string in the rows"), ({"other": 1}, "column 'other'")]:
        with pytest.raises(ringmr.JobFailed, match=problem):
            ring.range(1).map(lambda n, row=row: row).write(out, mode="append")
    with pytest.raises(ringmr.JobFailed, match="ZeroDivision"):
        ring.range(9).map(lambda n: 1 / (8 - n)).write(out, mode="overwrite")
    with pytest.raises(ringmr.JobFailed, match="no column 'dya'"):
        rows(ring).write(out, mode="overwrite", partition_by="dya")
    with pytest.raises(ringmr.Conflict, match="csv cannot be added"):
        rows(ring).write(out, mode="append", format="csv")
    with pytest.raises(ringmr.Conflict, match="partitioned by nothing"):
        rows(ring).write(out, mode="append", partition_by="day")
    assert names(out) == before and parts(out)


def test_a_running_job_keeps_others_out_until_it_is_cancelled(ring, tmp_path):
    job = ring.range(1).map(lambda n: __import__("time").sleep(60)).submit(write=tmp_path / "a=1" / "b=1")
    for path in (tmp_path / "a=1", tmp_path / "a=1/b=1", tmp_path / "a=1/b=1/c=1"):
        with pytest.raises(ringmr.Conflict, match=f"job {job.id} is still writing"):
            rows(ring).write(path, mode="overwrite")
    assert job.cancel().state == "cancelled"
    assert os.listdir(tmp_path / "a=1") == []


def test_bad_targets_are_refused_before_any_job(ring, tmp_path, monkeypatch):
    for name in ("file", "project/main.py", "data/other/a.csv", "table/_delta_log/0.json", "cwd/a.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path / "cwd")
    before, last = names(tmp_path), ring.jobs()[:1]
    refusals = {
        "../file": "not a folder",
        "../file/out": "not a folder",
        "../project": "main.py",
        "../data": "other/",
        "../table": "table with a log",
        ".": "working directory",
        "s3://bucket/": "bucket's root",
        "http://127.0.0.1/out": "s3://",
    }
    for path, cause in refusals.items():
        with pytest.raises((ringmr.BadInput, ringmr.Conflict), match=cause):
            rows(ring).write(path, mode="overwrite")
    for options in (
        {"format": "xlsx"},
        {"mode": "upsert"},
        {"compression": "rar"},
        {"mode": "replace_partitions"},
    ):
        with pytest.raises(ringmr.BadInput):
            rows(ring).write("out", **options)
    for path, cause in {
        "a.csv": "exists",
        "a.xlsx": "does not write",
        "../file/a.csv": "not a folder",
    }.items():
        with pytest.raises((ringmr.BadInput, ringmr.Conflict), match=cause):
            rows(ring).save(Path(path))
    assert (names(tmp_path), [job.id for job in ring.jobs()[:1]]) == (before, [job.id for job in last])


def test_a_folder_that_the_nodes_do_not_share_with_the_client_is_refused(http, tmp_path):
    write = {"path": str(tmp_path / "out"), "proof": str(tmp_path / ".ringmr-proof-elsewhere")}
    reply = http("POST", "/sql", {"query": "SELECT 1", "write": write})
    assert reply.status == 400 and b"not the folder that the client sees" in reply.body
    assert not os.listdir(tmp_path)


def test_queries_and_finished_jobs_write_too(ring, tmp_path):
    query = (
        "SELECT range::INTEGER AS n, DATE '2026-01-01' + (range % 2)::INTEGER AS day FROM range(6) ORDER BY n"
    )
    ring.sql(query).write(tmp_path / "after", partition_by="day")
    ring.sql(query, write=ringmr.Folder(tmp_path / "at once", partition_by="day"))
    for folder in ("after", "at once"):
        assert by_arrow(tmp_path / folder) == [
            {"n": n, "day": str(date(2026, 1, 1 + n % 2))} for n in range(6)
        ]
        assert str(pq.read_schema(parts(tmp_path / folder)[0]).field("n").type) == "int32"
    rows(ring).submit().write(tmp_path / "job")
    assert by_arrow(tmp_path / "job") == ROWS


def test_an_empty_result_keeps_its_columns_until_rows_come(ring, tmp_path):
    out = tmp_path / "out"
    ring.sql("SELECT 1::BIGINT AS n, 'a' AS day, 'b' AS text WHERE false").write(out, partition_by="day")
    assert sorted(ds.dataset(out).schema.names) == ["day", "n", "text"] and by_arrow(out) == []
    rows(ring).write(out, partition_by="day", mode="append")
    rows(ring, 0).write(out, partition_by="day", mode="append")
    assert by_arrow(out) == ROWS and len(parts(out)) == 3
    rows(ring, 0).write(out, format="jsonl", mode="overwrite")
    assert ring.dataset(out).collect() == []


def test_the_command_line_http_and_asyncio(ring, cli, http, tmp_path, name):
    (tmp_path / "in.txt").write_text("b a b\n")
    cli("run", "wordcount", "in.txt", "--sort", "--write", "words", "--write-format", "csv")
    assert [row for path in parts(tmp_path / "words") for row in csv.DictReader(path.open())] == [
        {"key": "a", "value": "1"},
        {"key": "b", "value": "2"},
    ]
    cli(
        "sql",
        "SELECT 1 AS n, 'x' AS p",
        "--write",
        "words",
        "--partition-by",
        "p",
        "--write-mode",
        "overwrite",
    )
    assert by_arrow(tmp_path / "words") == [{"n": 1, "p": "x"}]
    assert "goes with --write" in cli.error("run", "wordcount", "in.txt", "--partition-by", "p")
    reply = http("POST", "/sql", {"query": "SELECT 2 AS n", "write": {"path": str(tmp_path / "sql")}})
    assert reply.status == 200 and by_arrow(tmp_path / "sql") == [{"n": 2}]
    source, path = "def mapper(key, n):\n    yield n % 2, n\n", tmp_path / "job"
    reply = http("POST", f"/jobs?input=range:4&write={path}&write_format=jsonl&partition_by=key", source)
    ring.job(reply.json()["id"]).wait()
    assert [json.loads(line) for line in parts(path)[1].open()] == [{"value": 1}, {"value": 3}]

    async def write():
        async with ringmr.aio.connect(ring.urls, ring.token) as other:
            await rows(other).write(tmp_path / "aio")

    asyncio.run(write())
    assert by_arrow(tmp_path / "aio") == ROWS


@pytest.mark.slow
def test_s3_gets_large_files_of_one_schema_and_keeps_no_upload(ring, http, s3):
    def row(n):
        return {"n": n, "late": 0.5 if n >= 19_000 else None, "text": f"{n:01000}"}

    s3.put("out/part-old.parquet", b"old")
    ring.range(20_000).map(row).write(f"{s3.url}/out/", mode="overwrite", storage_options=s3.options)
    marker, *keys = s3.keys()
    tables = [pq.read_table(io.BytesIO(s3.get(key))) for key in keys]
    assert marker == "out/_SUCCESS" and len({table.schema for table in tables}) == 1
    assert [each for table in tables for each in table.to_pylist()] == list(map(row, range(20_000)))
    ring.range(1).map(row).write(f"{s3.url}/out", mode="append")
    with pytest.raises(ringmr.JobFailed):
        failing = ring.range(9000).map(lambda n: f"{n:01000}" if n < 8999 else 1 / 0)
        failing.write(f"{s3.url}/out", format="text", mode="overwrite")
    eventually(lambda: not s3.uploads())
    case = zlib.decompress(base64.b64decode(http("GET", f"/jobs/{ring.jobs()[0].id}/replay").json()[1]))
    assert s3.options["secret"].encode() not in case and s3.name.encode() not in case
    assert len(s3.keys()) == len(keys) + 2
    with pytest.raises((ringmr.BadInput, ringmr.Conflict), match="bucket 'missing' does not exist"):
        rows(ring).write("s3://missing/out")
    with pytest.raises(ringmr.BadInput, match="bucket 'missing' does not exist"):
        rows(ring).save("s3://missing/out.csv")


@pytest.mark.slow
def test_streaming_writes_hadoops_layout_to_s3(cli, s3, tmp_path):
    cli.environment |= {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    (tmp_path / "in.txt").write_text("b\t1\n")
    flags = "stream", "-input", "in.txt", "-output", f"{s3.url}/out", "-mapper", "cat", "-numReduceTasks", "2"
    cli(*flags)
    assert s3.keys() == ["out/_SUCCESS", "out/part-00000", "out/part-00001"] and not s3.uploads()
    assert sorted(map(s3.get, s3.keys())) == [b"", b"", b"b\t1\n"]
    assert "already exists" in cli.error(*flags)


@pytest.mark.slow
def test_spark_reads_it(ring, tmp_path, monkeypatch):
    session = pytest.importorskip("pyspark.sql").SparkSession
    if not shutil.which("java"):
        pytest.skip("java is not installed")
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    odd = [value for value in ODD if value != "a\nb"]
    data = ring.range(len(odd)).map(lambda n: {"n": n, "p": odd[n], "x": n if n % 2 else n / 2})
    for format in ("parquet", "csv", "jsonl"):
        data.write(tmp_path / format, format=format, partition_by="p")
    ring.sql("SELECT 1 AS n WHERE false").write(tmp_path / "empty")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
    }
    with session.builder.master("local[1]").config(map=settings).getOrCreate() as spark:
        for folder, format in {"parquet": "parquet", "csv": "csv", "jsonl": "json"}.items():
            frame = spark.read.load(str(tmp_path / folder), format, header=True, inferSchema=True)
            assert [row.asDict() for row in frame.orderBy("n").collect()] == data.collect()
        assert spark.read.parquet(str(tmp_path / "empty")).columns == ["n"]
