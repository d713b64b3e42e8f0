"""Jobs on files that the nodes read where they lie."""

import gzip
import io
import json
import os
import threading
import time
from collections import Counter

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ringmr
from support.http_servers import Fault, proxy_to, web_site

LINES = [f"line {at} of {at % 7}" for at in range(120_000)]
TEXT = "".join(f"{line}\n" for line in LINES).encode()
ROWS = [{"id": at, "name": f"user {at % 11}"} for at in range(60_000)]
JSON_LINES = "".join(f"{json.dumps(row)}\n" for row in ROWS).encode()


def parquet(rows, **options):
    pq.write_table(pa.Table.from_pylist(rows), file := io.BytesIO(), **options)
    return file.getvalue()


def collected(ring, path, **options):
    """Fails if a byte is uploaded."""
    uploaded = []
    elements = ring.dataset(path).collect(on_bytes=uploaded.append, **options)
    assert not uploaded
    return elements


@pytest.mark.parametrize(
    ("path", "data", "expected"),
    [
        ("a.txt", lambda: TEXT, LINES),
        ("a.txt.gz", lambda: gzip.compress(TEXT, 1), LINES),
        ("a.jsonl", lambda: JSON_LINES, ROWS),
        ("a.json", lambda: json.dumps(ROWS).encode(), ROWS),
        ("day=7/a.parquet", lambda: parquet(ROWS, row_group_size=7000), [row | {"day": 7} for row in ROWS]),
    ],
)
def test_files_that_every_node_sees_are_not_uploaded(ring, folder, path, data, expected):
    assert collected(ring, folder({path: data()})) == expected


def test_whole_files_and_many_small_ones(ring, folder):
    files = {f"{at:03}.bin": bytes([at]) * at for at in range(200)} | {"large.bin": os.urandom(9 << 20)}
    job = ring.submit(folder(files), lambda path, file: [(path, file.read())], format="file", in_place=True)
    assert dict(job.result()) == files


def test_a_seeded_sample_is_that_of_an_upload(ring, folder):
    path = folder({"a.txt": TEXT * 3, "b.txt.gz": gzip.compress(TEXT, 1), "c.parquet": parquet(ROWS)})
    uploaded = ring.dataset(path, in_place=False).sample(0.002, seed=5).collect()
    assert len(uploaded) > 500
    assert ring.dataset(path, in_place=True).sample(0.002, seed=5).collect() == uploaded


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.slow
def test_slow_records_after_quick_ones_are_handed_on(ring, folder, compress):
    lines = ["quick"] * 2000 + [f"slow {at}" for at in range(40)]
    data = "\n".join(lines).encode()
    path = folder({"a.txt.gz": gzip.compress(data)} if compress else {"a.txt": data})

    def mapper(_, line):
        time.sleep(0.06 * line.startswith("slow"))
        yield line, 1

    job = ring.submit(path, mapper, "sum", in_place=True)
    assert dict(job.result()) == Counter(lines)
    assert job.status().stages[0].tasks > 1


def test_an_error_names_its_line_and_can_be_replayed(ring, folder, cli):
    def mapper(_, line):
        yield line, 1 / (line != "line 110000 of 2")

    job = ring.submit(folder({"a.txt": TEXT}), mapper, in_place=True)
    with pytest.raises(ringmr.JobFailed, match="ZeroDivisionError") as failed:
        job.wait()
    assert (failed.value.file, failed.value.line, failed.value.record) == ("a.txt", 110_001, LINES[110_000])
    assert "ZeroDivisionError" in cli.run("replay", job.id).stderr


@pytest.mark.slow
@pytest.mark.parametrize(("harm", "message"), [(os.abort, "died"), (lambda: time.sleep(60), "time limit")])
def test_a_crash_and_a_time_limit_name_their_line(ring, folder, harm, message):
    def mapper(_, line):
        if line == "line 110000 of 2":
            harm()
        return ()

    with pytest.raises(ringmr.JobFailed, match=message) as failed:
        ring.submit(folder({"a.txt": TEXT}), mapper, in_place=True, task_timeout=1).wait()
    assert (failed.value.file, failed.value.line) == ("a.txt", 110_001)


def test_bad_records_name_their_lines(ring, folder):
    lines, bad = JSON_LINES.splitlines(), [3, 25_000, 25_001, 59_999]
    for at in bad:
        lines[at] = b"{oops"
    job = ring.dataset(folder({"a.jsonl": b"\n".join(lines)}), in_place=True).submit(max_bad_records=4)
    assert [(each.file, each.line) for each in job.wait().bad_records] == [("a.jsonl", at + 1) for at in bad]


@pytest.mark.parametrize(
    ("path", "damaged"),
    [
        ("b.jsonl.gz", lambda: gzip.compress(JSON_LINES)[:-5000]),
        ("b.parquet", lambda: parquet(ROWS)[:-9] * 4),
    ],
)
@pytest.mark.parametrize("in_place", [True, False])
def test_a_damaged_shard_fails_the_job_or_is_one_bad_record(ring, folder, path, damaged, in_place):
    rows = ring.dataset(folder({"a.jsonl": JSON_LINES, path: damaged()}), in_place=in_place)
    with pytest.raises(ringmr.JobFailed if in_place else ringmr.BadInput, match=path):
        rows.count()
    job = rows.map(lambda row: ("rows", 1)).reduce_by_key("sum").submit(max_bad_records=1)
    assert dict(job.result()) == {"rows": len(ROWS)}
    assert [each.file for each in job.status().bad_records] == [path]


@pytest.mark.parametrize("how", ["changed", "was deleted"])
def test_a_file_that_changes_under_a_job_fails_it_by_name(ring, folder, how):
    file = str(folder({"a.txt": b"one\n", "b.txt": b"two\n"}) / "b.txt")

    def mapper(_, line):
        if os.path.exists(file):
            os.truncate(file, 2) if how == "changed" else os.unlink(file)
        yield line, 1

    with pytest.raises(ringmr.JobFailed, match=f"b.txt {how}") as failed:
        ring.submit(f"file://{os.path.dirname(file)}", mapper, in_place=True).wait()
    assert failed.value.file == "b.txt"


def test_what_is_uploaded_and_why(ring, folder, tmp_path):
    path = folder(
        {"a.txt": TEXT, "tiny.txt": b"one\n", "fresh.txt": TEXT, "fresh.gz": gzip.compress(TEXT, 1)}
    )
    os.utime(path / "fresh.txt")
    os.utime(path / "fresh.gz")
    os.mkfifo(path / "pipe")
    for name, how in {
        "a.txt": "read in place",
        "fresh.gz": "read in place",
        "fresh.txt": "uploaded: fresh.txt was written in the last minute",
        "tiny.txt": "uploaded: it fits in the request",
        "pipe": "uploaded: pipe is not a regular file",
    }.items():
        assert f"{name} is {how}" in ring.dataset(path / name).explain()
    with pytest.raises(ringmr.BadInput, match="not a regular file"):
        ring.dataset(path / "pipe", in_place=True).count()


def test_a_caller_that_does_not_wait_may_delete_its_files(ring, folder):
    path = folder({"a.txt": TEXT})
    job = ring.submit(path, lambda _, line: [("lines", 1)], "sum")
    (path / "a.txt").unlink()
    assert dict(job.result()) == {"lines": len(LINES)}


def test_over_http(http, folder):
    path = folder({"a.log": b'{"n": 1}\n{"n": 2}\n'})
    source = "def mapper(key, value):\n    yield key, value\n"
    for given, first in [
        (f"file://{path}", '{"n": 1}'),
        ({"paths": [str(path)], "format": "jsonl"}, {"n": 1}),
    ]:
        job = http("POST", "/jobs", {"input": given, "source": source}).json()["id"]
        assert http("GET", f"/jobs/{job}/result?wait=30").lines()[0] == ["a.log", first]
    for given, problem in [
        (f"file://{path}/missing", "there is no file"),
        ({"paths": ["relative"]}, "whole path"),
        ({"paths": [str(path)], "options": {"colour": 1}}, "no option"),
        ({"paths": [str(path)], "options": {"encoding": 1}}, "encoding"),
        ({}, "needs `paths`"),
    ]:
        reply = http("POST", "/jobs", {"input": given, "source": source})
        assert (reply.status, problem in reply.body.decode()) == (400, True)


def test_from_the_command_line(cli, folder):
    path = folder({"a.txt": b"b a\nb\n"})
    for flag in ("--in-place", "--upload"):
        assert cli("run", "wordcount", path, "--sort", flag).split() == ["a", "1", "b", "2"]


def test_streaming_gives_each_part_of_a_file_a_mapper(cli, folder, tmp_path):
    path = folder({"a.txt": TEXT, "b.gz": gzip.compress(TEXT, 1), "c.txt": b"", "d.txt": b"x\ry"})
    mapper = """sh -c 'echo "$map_input_file" $(wc -l)'"""
    flags = "-mapper", mapper, "-D", "mapreduce.input.fileinputformat.split.maxsize=700000"
    cli("stream", "--in-place", "-input", path, "-output", "out", *flags)
    runs = [line.split() for line in (tmp_path / "out" / "part-00000").read_text().splitlines()]
    counts = {
        name: [int(lines) for file, lines in runs if file == str(path / name)] for name in os.listdir(path)
    }
    assert (len(parts := counts.pop("a.txt")), sum(parts)) == (3, len(LINES))
    assert counts == {"b.gz": [len(LINES)], "c.txt": [0], "d.txt": [2]}


def test_s3_is_read_by_the_nodes_with_the_clients_credentials(ring, s3):
    s3.put("logs/a.txt", TEXT)
    s3.put("logs/b.parquet", parquet(ROWS, row_group_size=20_000))
    assert collected(ring, f"{s3.url}/logs/") == LINES + ROWS


@pytest.mark.slow
def test_counts_are_remembered_through_any_node(ring, folder):
    path = folder({"a.txt": TEXT * 2, "b.txt": TEXT * 2})
    clients = [ringmr.connect(url, ring.token) for url in ring.urls[:2]]
    first, second = (client.dataset(path).sample(0.001, seed=1) for client in clients)
    assert first.submit(in_place=True).status().stages == []  # It is planned once its subjob has counted.
    expected = first.collect()
    assert second.submit(in_place=True).status().stages
    assert second.collect() == expected
    for client in clients:
        client.close()


@pytest.mark.slow
def test_a_slow_listing_goes_on_once_the_job_is_stored(ring, s3):
    s3.put("logs/a.txt", b"one\ntwo\n")
    with proxy_to(s3.options["endpoint_url"]) as proxy:
        proxy.before = (answers := threading.Event()).wait
        options = s3.options | {"endpoint_url": proxy.url}
        job = ring.dataset(f"{s3.url}/logs/", storage_options=options).map(lambda line: (line, 1)).submit()
        assert job.status().stages == []
        answers.set()
        assert list(job.result()) == [("one", 1), ("two", 1)]


def test_a_url_that_only_the_client_can_read_is_uploaded(ring, name):
    fsspec.filesystem("memory").pipe(f"/{name}/a.txt", b"one\ntwo\n")
    lines = ring.dataset(f"memory://{name}/")
    assert lines.collect() == ["one", "two"]
    with pytest.raises(ringmr.BadInput, match="the nodes cannot read memory:"):
        lines.collect(in_place=True)


def test_a_server_that_fails_is_not_taken_for_a_damaged_file(ring):
    with web_site({"a.txt": TEXT}) as site, proxy_to(site.url) as proxy:
        proxy.faults.append(Fault(400, times=99, when=lambda seen: len(proxy.seen) > 1))
        with pytest.raises(ringmr.JobFailed, match=r"cannot read .*a\.txt"):
            ring.dataset(f"{proxy.url}/a.txt").count(max_bad_records=5)
