"""`reuse=True` on real nodes. Each answer is compared with plain Python's."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import ringmr
from support.interfaces import eventually


def write_lines(path, first, count):
    lines = [f"k{number % 17} {number}" for number in range(first, first + count)]
    path.write_text("".join(f"{line}\n" for line in lines))
    os.utime(path, (1e9, 1e9))
    return lines


def totals_of(lines, factor=1):
    totals = Counter()
    for key, number in map(str.split, lines):
        totals[key] += int(number) * factor
    return dict(totals)


def totals(data, salt, factor=1):
    """`salt` keeps the tests on the shared ring from reusing one another's output."""

    def parse(line):
        ringmr.count("lines")
        if line.endswith("000"):
            print(line, salt)
        key, number = line.split()
        return key, int(number)

    return data.map(parse).reduce_by_key("sum").map_values(lambda total: total * factor)


def shares(job):
    """For each stage: whether all, some or none of its tasks were reused."""
    stages = job.status().stages
    return ["all" if each.reused == each.tasks else "some" if each.reused else "none" for each in stages]


@pytest.mark.parametrize("in_place", [False, True])
def test_a_rerun_an_edit_and_an_append_run_only_what_changed(ring, name, tmp_path, in_place):
    lines = write_lines(tmp_path / "1.txt", 0, 30_000)
    ring.put(name, tmp_path / "1.txt")
    data = ring.dataset(tmp_path if in_place else name)

    def run(factor=1):
        assert dict(totals(data, name, factor).collect(reuse=True)) == totals_of(lines, factor)
        job = ring.last_job
        assert job.counters == {"lines": len(lines)}
        assert job.logs() == "".join(f"{line} {name}\n" for line in lines if line.endswith("000"))
        return job

    assert shares(run()) == ["none", "none"]
    assert shares(run()) == ["all", "all"]
    assert "not reused: variable factor changed" in totals(data, name, 2).explain(reuse=True)
    assert shares(edited := run(2)) == ["all", "none"]
    assert edited.status().stages[1].changed == ["variable factor changed"]
    lines += write_lines(tmp_path / "2.txt", 30_000, 2_000)
    ring.put(name, tmp_path / "2.txt", append=True)
    scan = (appended := run()).status().stages[0]
    assert (scan.reused, scan.changed) == (edited.status().stages[0].tasks, ["its input changed"])
    assert "not the rest: its input changed" in appended.explain()
    totals(data, name).collect()
    assert shares(ring.last_job) == ["none", "none"]


@pytest.mark.slow
def test_a_file_that_is_rewritten_with_its_old_size_and_time_misses(ring, name, tmp_path):
    kept = write_lines(tmp_path / "1.txt", 100_000, 30_000)
    for first in (200_000, 200_017):
        lines = kept + write_lines(tmp_path / "2.txt", first, 30_000)
        assert dict(totals(ring.dataset(tmp_path), name).collect(reuse=True)) == totals_of(lines)


@pytest.mark.slow
def test_order_and_positions_hold_as_files_come_and_go(ring, name, tmp_path):
    data = ring.dataset(name).filter(lambda line: line != name)
    jobs = [
        data.sort_by(lambda line: line.split()[0]),
        data.zip_with_index(),
        data.sample(0.1, seed=1),
        data.limit(40_000),
        data.map(str.split).group_by_key().map_values(list).sort_by_key(),
        data.union(data),
    ]
    for number in range(4):
        write_lines(tmp_path / f"{number}.txt", number * 30_000, 30_000)
        ring.put(name, tmp_path / f"{number}.txt", append=True)
        if number == 3:
            ring.remove(name, files="0.txt")
        for job in jobs if number else ():
            assert job.collect(reuse=True) == job.collect()
    write_lines(tmp_path / "last.txt", 0, 3000)
    ring.put(name, tmp_path / "last.txt", append=True)
    assert jobs[0].collect(reuse=True) == jobs[0].collect()
    assert jobs[0].collect(reuse=True) and shares(ring.last_job) == ["all"] * 3


@pytest.mark.slow
def test_what_travels_with_a_job_counts(ring, name, tmp_path):
    (side := tmp_path / "side.txt").write_text("1")
    (table := tmp_path / "table.csv").write_text(f"a\n{name}\n" + "007\n" * 5000)
    given = {"params": {"p": 1}, "env": {"E": "1"}, "files": [side]}

    def run(shared, **changes):
        def seen(_):
            return (
                name,
                ringmr.params["p"],
                os.environ["E"],
                Path("side.txt").read_text(),
                sorted(shared.value),
            )

        (found,) = ring.range(1).map(seen).collect(reuse=True, **given | changes)
        return found[1:], ring.last_job.status().stages[0].changed

    shared = ring.broadcast({"a", "b"})
    assert run(shared)[0] == (1, "1", "1", ["a", "b"])
    assert run(ring.broadcast({"b", "a"})) == ((1, "1", "1", ["a", "b"]), [])
    assert run(shared, params={"p": 2}) == ((2, "1", "1", ["a", "b"]), ["the parameter p changed"])
    assert run(shared, env={"E": "2"}) == ((1, "2", "1", ["a", "b"]), ["`env` changed"])
    assert run(ring.broadcast({"c"}))[0] == (1, "1", "1", ["c"])
    side.write_text("2")
    assert run(shared) == ((1, "1", "2", ["a", "b"]), ["the file side.txt changed"])
    for options in ({}, {"with_path": "file"}, {"format": "text"}):
        rows = ring.dataset(table, in_place=True, **options).limit(2)
        assert rows.collect(reuse=True) == rows.collect()


def test_a_bucket_is_never_reused(ring, name):
    bucket = ring.bucket(name)
    for value in (1, 2):
        bucket.put("key", value)
        assert ring.dataset(bucket).map_values(abs).collect(reuse=True) == [("key", value)]
    assert ring.last_job.status().stages[0].changed == ["it cannot be reused, since it reads a bucket"]


@pytest.mark.slow
def test_what_cannot_be_fingerprinted_runs_each_time(ring, tmp_path):
    job = "numbers = (each for each in range(9))\ndef mapper(key, value):\n    yield key, next(numbers)\n"
    (tmp_path / "job.py").write_text(job)
    for _ in range(2):
        (stage,) = ring.submit("range:1", file=tmp_path / "job.py", reuse=True).wait().stages
    assert not stage.reused and "it cannot be reused, since global numbers" in stage.changed[0]


_CLASSES = """
import dataclasses, enum, sys, ringmr
class Kind(enum.Enum):
    EVEN, ODD = 0, 1
@dataclasses.dataclass
class Point:
    x: int
    kind: Kind
def is_odd(point):
    return type(point) is Point and point.kind is Kind.ODD
with ringmr.connect() as ring:
    power, salt = int(sys.argv[1]), sys.argv[2]
    points = ring.range(6).map(lambda x: (len(salt) + x % 2, Point(x, Kind(x % 2))) if salt else None)
    grouped = points.group_by_key()
    sums = grouped.map_values(lambda all: sum(p.x**power for p in all if is_odd(p)))
    assert sorted(sums.values().collect(reuse=True)) == [0, 1 + 3**power + 5**power]
    print(ring.last_job.status().stages[0].reused)
    in_order = [Point(x, Kind(x % 2)) for x in (0, 2, 4, 1, 3, 5)]
    assert points.sort_by_key().values().collect(reuse=True) == in_order
    assert points.sort_by_key().collect(reuse=True)[0][1] == Point(0, Kind.EVEN)
"""


@pytest.mark.slow
def test_reused_values_are_of_the_new_processes_classes(cli, name):
    def run(power):
        command = [sys.executable, "-c", _CLASSES, str(power), name]
        return subprocess.run(command, env=cli.environment, check=True, stdout=subprocess.PIPE).stdout

    assert (run(1), run(2)) == (b"0\n", b"1\n")


@pytest.mark.slow
def test_a_reused_result_outlasts_the_cache_and_the_job_that_made_it(tmp_path):
    with ringmr.local(3, workers=1) as ring:
        numbers = ring.range(50_000).map(lambda number: (number, str(number)))
        first = numbers.submit(reuse=True)
        first.wait()
        for _ in range(2):
            assert shares(numbers.save("twice", append=True, reuse=True)) == ["all"]
        numbers.group_by_key().count(reuse=True)
        assert ring.status().cache_bytes > 100_000
        first.delete()
        ring.clear_cache()
        assert ring.status().cache_bytes == 0
        eventually(lambda: not [path for node in ring.nodes for path in (node.data / "pieces").iterdir()])
        ring.remove("twice", files=ring.files("twice")[0].path)
        assert list(ring.records("twice")) == [(number, str(number)) for number in range(50_000)]
        ring.remove("twice")
        eventually(lambda: not [path for node in ring.nodes for path in (node.data / "blocks").iterdir()])


@pytest.mark.slow
@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_a_query_scans_only_what_was_appended(ring, name, tmp_path, in_place, format):
    expected = Counter()
    for number, count in enumerate([150_000, 500]):
        rows = [(at % 7, at, name * 2) for at in range(count)]
        lines = (
            json.dumps(dict(zip("kvs", row, strict=True))) if format == "jsonl" else "{},{},{}".format(*row)
            for row in rows
        )
        (path := tmp_path / f"{number}.{format}").write_text("k,v,s\n" * (format == "csv") + "\n".join(lines))
        os.utime(path, (1e9, 1e9))
        ring.put(name, path, append=True)
        for key, value, _ in rows:
            expected[key] += value
        tables = {"t": tmp_path if in_place else name}
        for is_again in (False, True):
            result = ring.sql("SELECT k, sum(v), max(s) FROM t GROUP BY k", tables=tables, reuse=True)
            assert {key: total for key, total, _ in result} == expected
            assert shares(result)[0] == ("all" if is_again else "some" if number else "none")


@pytest.mark.slow
@pytest.mark.parametrize("value", ["uuid()", "now()", "current_timestamp", "RANDOM /* */ ()"])
@pytest.mark.parametrize("table", ["", " FROM t"])
def test_a_volatile_function_is_never_reused(ring, value, table):
    query = f"SELECT ({value})::VARCHAR{table}"
    first, second = (ring.sql(query, tables={"t": [{"a": 1}]}, reuse=True).fetchall() for _ in range(2))
    assert first != second


@pytest.mark.slow
def test_the_command_line_and_http_share_the_cache(cli, http, ring, name, tmp_path):
    lines = write_lines(tmp_path / "1.txt", 0, 100)
    ring.put(name, tmp_path / "1.txt")
    job = f"def mapper(_, line):\n    yield line.split()[0], len({name!r})\nreducer = 'count'\n"
    (tmp_path / "job.py").write_text(job)
    first = cli("run", "job.py", f"dataset:{name}", "--reuse", "--json")
    assert dict(map(json.loads, first.splitlines())) == Counter(line.split()[0] for line in lines)
    reply = http(
        "POST", f"/jobs?input={name}&reuse=true", f"# A comment.\n{job}", {"Content-Type": "text/x-python"}
    )
    assert http("GET", f"/jobs/{reply.json()['id']}/result?wait=60").lines() == list(
        map(json.loads, first.splitlines())
    )
    assert "map: reused: its 1 task" in cli("job", reply.json()["id"])
    assert "`ringmr cache clear`" in cli("status") and http("GET", "/ring").json()["cache_bytes"]
    query = f'SELECT count(*) AS n FROM "{name}"'
    assert http("POST", "/sql?reuse=true", query, {"Content-Type": "application/sql"}).json()["rows"] == [
        [100]
    ]
    assert "reused 1 of 1 task" in cli.run("sql", query, "--reuse").stderr


@pytest.mark.slow
@pytest.mark.parametrize("format", ["parquet", "text"])
def test_a_folder_is_written_again_from_reused_rows(ring, name, tmp_path, format):
    import pyarrow as pa
    import pyarrow.parquet as pq

    columns = {
        "k": pa.array([1, 2, None], pa.int8()),
        "at": pa.array([0, 1, 2], pa.timestamp("ms")),
        name: [0.5] * 3,
    }
    pq.write_table(pa.table(columns), tmp_path / "in.parquet")
    rows = ring.dataset(tmp_path / "in.parquet")
    pairs = rows.key_by(lambda row: row["k"] or 3)
    jobs = [
        rows,
        rows.filter(lambda row: row["k"]),
        rows.filter(lambda row: False),
        rows.map_batches(lambda batch: batch.rename_columns(["a", "b", "c"])),
        pairs.join(pairs).filter(lambda pair: pair[0] > 1),
        pairs.map_values(len).reduce_by_key("sum"),
    ]

    def written(job, folder, **options):
        try:
            job.write(folder, format, **options)
        except ringmr.JobFailed as error:
            return error.message
        parts = sorted(folder.glob("part-*"))
        if format == "text":
            return sorted(b"".join(map(Path.read_bytes, parts)).splitlines())
        table = pq.read_table(parts)
        return table.schema, sorted(table.to_pylist(), key=repr)

    for at, job in enumerate(jobs):
        plain = written(job, tmp_path / f"plain-{at}")
        for turn in range(2):
            assert written(job, tmp_path / f"{at}-{turn}", reuse=True) == plain, job
        assert shares(ring.last_job)[0] == "all"
