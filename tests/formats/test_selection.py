"""`columns`, `with_path` and `key=value` folders mean the same in every format, uploaded and in place."""

import csv
import gzip
import json
import subprocess
import sys

import fastavro
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from ringmr import BadInput, JobFailed, RingError
from ringmr.data.formats.cutting import FileCut
from ringmr.data.formats.export import all_pairs
from ringmr.data.formats.snapshots.resolving import find_input
from ringmr.model.dataset_files import Present
from support.reading import both_ways, in_ranges, uploaded

FORMATS = ["csv", "jsonl", "json", "parquet", "arrow", "orc", "avro"]


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.Table.from_pylist(rows)
    match path.suffix:
        case ".csv":
            with open(path, "w", newline="") as file:
                csv.writer(file).writerows([rows[0].keys(), *map(dict.values, rows)])
        case ".jsonl":
            path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        case ".json":
            path.write_text(json.dumps(rows))
        case ".parquet":
            pq.write_table(table, path)
        case ".orc":
            pyarrow.orc.write_table(table, path)
        case ".arrow":
            with pa.ipc.new_file(path, table.schema) as writer:
                writer.write_table(table, 1000)
        case ".avro":
            fields = [{"name": n, "type": "long" if type(v) is int else "string"} for n, v in rows[0].items()]
            with open(path, "wb") as file:
                fastavro.writer(file, {"type": "record", "name": "Row", "fields": fields}, rows)


def two_days(folder, format):
    write(folder / f"day=1/kind=a%20b/x.{format}", [{"n": 1, "word": "one"}, {"n": 2, "word": "two"}])
    write(folder / f"day=2/kind=7/x.{format}", [{"n": 3, "word": "three", "late": "yes"}])
    return [f"day=1/kind=a%20b/x.{format}"] * 2 + [f"day=2/kind=7/x.{format}"]


def items(rows):
    return [list(row.items()) for row in rows]


@pytest.mark.parametrize("format", FORMATS)
def test_columns_folders_and_paths(tmp_path, format):
    paths = two_days(tmp_path, format)
    assert both_ways(tmp_path) == [
        {"n": 1, "word": "one", "day": 1, "kind": "a b"},
        {"n": 2, "word": "two", "day": 1, "kind": "a b"},
        {"n": 3, "word": "three", "late": "yes", "day": 2, "kind": "7"},
    ]
    assert items(both_ways(tmp_path, columns=["late", "day", "n"], with_path="word")) == [
        [("late", late), ("day", day), ("n", n), ("word", path)]
        for late, day, n, path in zip([None, None, "yes"], [1, 1, 2], [1, 2, 3], paths, strict=True)
    ]
    assert both_ways(tmp_path, columns="file", with_path="file") == [{"file": path} for path in paths]
    for name in "word", "day":
        for read in uploaded, lambda path, **options: in_ranges(path, 1 << 20, **options):
            with pytest.raises(RingError, match=f"there is a column '{name}' already"):
                read(tmp_path, with_path=name)


@pytest.mark.parametrize(
    "format", [*FORMATS[:2], *(pytest.param(f, marks=pytest.mark.slow) for f in FORMATS[2:])]
)
def test_on_a_ring(ring, tmp_path, format):
    paths = two_days(tmp_path, format)
    for in_place in True, False:
        rows = ring.dataset(tmp_path, columns=["late", "day"], with_path="file", in_place=in_place).collect()
        expected = zip([None, None, "yes"], [1, 1, 2], paths, strict=True)
        assert [tuple(row.values()) for row in rows] == list(expected)
        with pytest.raises(
            BadInput, match="`columns` names 'm', but the columns are day, kind, n, word, late"
        ):
            ring.dataset(tmp_path, columns=["n", "m"], in_place=in_place).collect()


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"columns": []}, "one or more names"),
        ({"columns": 5}, "one or more names"),
        ({"columns": "a,a"}, "'a' twice"),
        ({"with_path": True}, "the name of a new column"),
        ({"with_path": "file", "format": "text"}, "gets the file's path as its key"),
        ({"version": 1}, "a table's folder"),
    ],
)
def test_options_that_are_refused(tmp_path, options, problem):
    write(tmp_path / "a.csv", [{"a": 1}])
    with pytest.raises(BadInput, match=problem):
        uploaded(tmp_path, **options)


def test_json_keeps_its_bytes(ring, http, name, tmp_path):
    text = b'{"day": "own"}\n\n[1]\r\n{"n": 1.0}'
    assert http("PUT", f"/datasets/{name}?filename=day%3D1/a.jsonl", text).status < 300
    expected = [{"day": 1}, [1], {"n": 1.0, "day": 1}]
    assert [row for _, row in ring.records(name)] == expected
    assert list(map(json.loads, http("GET", f"/datasets/{name}").body.splitlines())) == expected
    ring.get(name, tmp_path / "a.jsonl")
    assert (tmp_path / "a.jsonl").read_bytes() == text
    query = "filename=a.jsonl&columns=value,n&with_path=file&overwrite=true"
    assert http("PUT", f"/datasets/{name}?{query}", text).status < 300
    assert ring.sql("SELECT n, file FROM t WHERE n > 0", tables={"t": name}).fetchall() == [(1.0, "a.jsonl")]


def test_an_append_of_json_keeps_the_shape_of_the_rows(ring, name, tmp_path):
    write(tmp_path / "day=x/a.jsonl", [{"n": 1}])
    write(tmp_path / "day=2/a.jsonl", [{"n": 2}])
    for day in "x2":
        ring.put(name, tmp_path / f"day={day}", append=True)
    assert [row for _, row in ring.records(name)] == [{"n": 1, "day": "x"}, {"n": 2, "day": "2"}]
    without_columns = Present("jsonl", partitions=("day",))
    blocks = FileCut(find_input(tmp_path, {}), {}, without_columns)
    assert [row for _, row in all_pairs(each.data for each in blocks)] == [{"n": 2}, {"n": 1}]


def test_json_under_folders_needs_no_table_library(tmp_path):
    two_days(tmp_path, "jsonl")
    code = (
        "import sys; sys.modules['pyarrow'] = None\n"
        "from ringmr.data.filesystems.finding import find\n"
        "from ringmr.data.formats import cutting, export\n"
        "blocks = (each.data for each in cutting.FileCut(find(sys.argv[1]), {}))\n"
        "print(next(export.all_pairs(blocks))[1]['day'])"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path]) == b"1\n"


@pytest.mark.parametrize("format", ["arrow", "orc", "avro"])
def test_a_dataset_is_got_back_in_a_format_that_its_name_tells(ring, name, tmp_path, format):
    write(tmp_path / f"in/a.{format}", rows := [{"n": 1}])
    ring.put(name, tmp_path / "in")
    (tmp_path / "out").mkdir()
    ring.get(name, tmp_path / "out")
    assert uploaded(tmp_path / "out") == rows


@pytest.mark.slow
@pytest.mark.parametrize("format", ["csv", "avro", "arrow"])
def test_a_large_file_is_divided_and_a_failure_has_its_line(ring, tmp_path, format):
    text = "so,\nand so " * 50
    write(tmp_path / f"a.{format}", [{"n": n, "text": text} for n in range(18_000)])
    rows = ring.dataset(tmp_path, in_place=True)
    assert rows.map(lambda row: row["n"] * (row["text"] == text)).collect() == list(range(18_000))
    with pytest.raises(JobFailed, match="ZeroDivisionError") as failed:
        rows.map(lambda row: 1 / (row["n"] - 17_000)).collect()
    assert failed.value.line == (2 + 17_000 * 51 if format == "csv" else 17_001)


def test_csv_that_cannot_be_divided_and_a_damaged_shard(ring, tmp_path):
    (tmp_path / "a.csv").write_text("n;word\n1;é\n", "utf-16")
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(b"n,word\n2.5,b\n"))
    (tmp_path / "c.csv").touch()
    expected = [{"n": 1.0, "word": "é"}, {"n": 2.5, "word": "b"}]
    assert both_ways(tmp_path) == expected
    (tmp_path / "d.csv.gz").write_bytes(gzip.compress(b"n,word\n" + b"3,c\n" * 500)[:-9])
    with pytest.raises(JobFailed, match=r"d\.csv\.gz: it is truncated"):
        ring.dataset(tmp_path, in_place=True).collect()
    assert ring.dataset(tmp_path, in_place=True).collect(max_bad_records=1) == expected


def test_a_table_on_a_ring(ring, name, tmp_path):
    for rows in [{"n": 1, "day": "01"}], [{"n": 2, "day": "02"}, {"n": 3, "day": "03"}]:
        write_deltalake(tmp_path, pa.Table.from_pylist(rows), partition_by=["day"], mode="overwrite")
    assert ring.dataset(tmp_path).collect() == rows
    assert ring.dataset(tmp_path, version=0, columns=["day"]).collect() == [{"day": "01"}]
    assert ring.sql("SELECT n FROM t WHERE day = '03'", tables={"t": tmp_path}).fetchall() == [(3,)]
    ring.put(name, tmp_path)
    assert ring.to_arrow(name).to_pylist() == rows
    with pytest.raises(BadInput, match="a table cannot be appended"):
        ring.put(name, tmp_path, append=True)
    write_deltalake(tmp_path, pa.Table.from_pylist(rows)[:0], mode="overwrite")
    assert ring.dataset(tmp_path).collect() == []
    assert ring.sql("SELECT count(n) FROM t", tables={"t": tmp_path}).fetchall() == [(0,)]


def test_sql_skips_the_partitions_of_a_table(ring, tmp_path):
    table = pa.table({"n": [1, 2, 3], "day": ["01", "02", None]})
    write_deltalake(tmp_path, table, partition_by=["day"], configuration={"delta.columnMapping.mode": "name"})
    for query, rows in ("count(*), sum(n) FROM t", [(3, 6)]), ("n FROM t WHERE day IS NULL", [(3,)]):
        assert ring.sql(f"SELECT {query}", tables={"t": tmp_path}).fetchall() == rows
    for path in tmp_path.glob("??/*.parquet"):
        if pq.read_table(path)[0].to_pylist() != [2]:
            path.write_bytes(bytes(path.stat().st_size))
    assert ring.sql("SELECT n FROM t WHERE day = '02'", tables={"t": tmp_path}).fetchall() == [(2,)]
