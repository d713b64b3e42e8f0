"""Every kind of input, through real nodes."""

import bz2
import gzip
import hashlib
import json
import lzma
import random
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow as pa
import pytest

from ringmr import BadInput, JobFailed
from ringmr.data.encoding.blocks import BLOCK_BYTES

COMPRESS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def values(ring, input, **options):
    return [value for _, value in ring.submit(input, lambda key, value: [(key, value)], **options).result()]


@pytest.mark.parametrize("suffix", COMPRESS)
def test_every_member_of_a_compressed_file_is_read_and_a_truncated_one_fails(ring, name, tmp_path, suffix):
    data = COMPRESS[suffix](b"a,b\n1,") + COMPRESS[suffix](b"x\n2,y\n")
    (path := tmp_path / f"t.CSV.{suffix}").write_bytes(data)
    assert values(ring, path) == [{"a": 1, "b": "x"}, {"a": 2, "b": "y"}]
    for size in (len(data) - 3, 0):
        path.write_bytes(data[:size])
        with pytest.raises(BadInput, match=r"(?i)cannot read t\.csv.*truncated"):
            ring.put(name, path)
    assert ring.find(name) is None


@pytest.mark.parametrize(
    ("text", "records"),
    [
        ('\ufeff[\r\n {"a": "x\\ny"},\r\n {"a":\n [1]}\n]', [{"a": "x\ny"}, {"a": [1]}]),
        ('{\n"a": 1\n}\n', [{"a": 1}]),
        ('{"a": 1}\n{"a": 2}\n', [{"a": 1}, {"a": 2}]),
        ("[]", []),
    ],
)
def test_json_is_an_array_one_value_or_lines(ring, tmp_path, text, records):
    (path := tmp_path / "a.json").write_bytes(text.encode())
    assert values(ring, path) == records


def test_broken_json_is_refused_by_line(ring, name, tmp_path):
    (path := tmp_path / "a.json").write_text('[\n{"a": 1},\n{"a": oops}\n]')
    with pytest.raises(BadInput, match=r"a\.json, line 3"):
        ring.put(name, path)


def test_folders_skip_hidden_files_and_markers(ring, name, tmp_path):
    for file in ("part-0", "_SUCCESS", "_committed_42", "_started_42", ".part-0.crc", "_own"):
        (tmp_path / file).write_text(file)
    assert values(ring, tmp_path) == ["_own", "part-0"] == values(ring, tmp_path / "*")


def test_whole_files_of_any_size_reach_the_mapper_and_come_back(ring, name, tmp_path):
    sizes = {"a.gz": 10, "b.bin": 2 * BLOCK_BYTES + 5, "c": 0, "d.bin": BLOCK_BYTES, "e.csv": 70_000}
    files = {file: random.Random(size).randbytes(size) for file, size in sizes.items()}
    (tmp_path / "in").mkdir()
    for file, data in files.items():
        (tmp_path / "in" / file).write_bytes(data)

    def mapper(key, file):
        counted = subprocess.run(["wc", "-c", file.path], capture_output=True, check=True).stdout
        yield key, (hashlib.sha256(file.read()).digest(), int(counted.split()[0]), file.path.endswith(key))

    assert ring.put(name, tmp_path / "in", format="file").records == 5
    expected = [(file, (hashlib.sha256(data).digest(), len(data), True)) for file, data in files.items()]
    assert list(ring.submit(name, mapper).result()) == expected
    assert {key: file.read() for key, file in ring.records(name)} == files
    ring.get(name, tmp_path / "out")
    assert {file.name: file.read_bytes() for file in (tmp_path / "out").iterdir()} == files


@pytest.mark.slow
def test_a_whole_file_of_a_gigabyte(ring, name, tmp_path):
    with (path := tmp_path / "big").open("wb") as file:
        file.seek(10**9 - 3)
        file.write(b"end")
    job = ring.submit(path, lambda key, file: [(file.seek(-3, 2), file.read())], format="file")
    assert list(job.result()) == [(10**9 - 3, b"end")]
    job.delete()


@pytest.mark.slow
def test_stdin(cli, name):
    assert cli("run", "wordcount", "-", "--sort", stdin=gzip.compress(b"b a b\n")) == "a\t1\nb\t2\n"
    for _ in range(2):
        cli("put", name, "-", "--append", "--format", "csv", "--no-header", "--types", "text", stdin=b"1;2\n")
    assert cli("cat", name, "--json") == '{"column1":"1","column2":"2"}\n' * 2


@pytest.mark.slow
def test_bad_records_are_limited_over_the_whole_job_and_kept(ring, name, tmp_path, cli):
    good = (json.dumps({"pad": "x" * 1000}) + "\n") * 1000
    (tmp_path / "a.jsonl").write_text(f"oops\n{good}{{\n")
    (tmp_path / "b.csv").write_text("a,b\n1,2\n3\n")
    (tmp_path / "c.txt").write_bytes(b"fine\n\xff\n")
    ring.put(name, tmp_path)

    def count(limit):
        return ring.submit(name, lambda key, value: [(key, 1)], "sum", max_bad_records=limit)

    job = count(4)
    assert dict(job.result()) == {"a.jsonl": 1000, "b.csv": 1, "c.txt": 1}
    assert job.counters == {"bad_records": 4}
    assert [(bad.file, bad.line, bad.record) for bad in job.bad_records()] == [
        ("a.jsonl", 1, "oops"),
        ("a.jsonl", 1002, "{"),
        ("b.csv", 3, "3"),
        ("c.txt", 2, "\\xff"),
    ]
    with pytest.raises(JobFailed, match="more than 3 bad records"):
        count(3).wait()
    assert "c.txt, line 2" in cli.error("run", "wordcount", "c.txt")
    done = cli.run("run", "wordcount", "c.txt", "--max-bad-records", 1)
    assert done.stdout == b"fine\t1\n" and "set aside c.txt, line 2" in done.stderr


def test_an_http_url_is_read_and_a_short_download_fails(ring, name, short_pauses):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(404 if "absent" in self.path else 200)
            self.send_header("Content-Length", "99" if "short" in self.path else "8")
            self.end_headers()
            self.wfile.write(b"a,b\n1,2\n")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        base = f"http://127.0.0.1:{server.server_port}"
        try:
            job = ring.submit(f"{base}/d/my%20t.csv?x=1", lambda key, row: [(key, row)])
            assert list(job.result()) == [("my t.csv", {"a": 1, "b": 2})]
            for path, message in ("short", "broke off"), ("absent", "404"):
                with pytest.raises(BadInput, match=message):
                    ring.put(name, f"{base}/{path}")
        finally:
            server.shutdown()


@pytest.mark.slow
def test_s3_in_and_out(cli, name, tmp_path):
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
        cli.environment |= {key.upper(): value for key, value in keys.items()}
        cli.environment |= {"AWS_ENDPOINT_URL": url, "AWS_EC2_METADATA_DISABLED": "true"}
        cli.environment |= {"AWS_DEFAULT_REGION": "us-east-1", "FSSPEC_S3_ENDPOINT_URL": url}
        s3 = boto3.client("s3", "us-east-1", endpoint_url=url, **keys)
        s3.create_bucket(Bucket="data")
        for key, body in {"a.txt": b"x y\n", "sub/b.txt.gz": gzip.compress(b"y\n"), "_SUCCESS": b"z"}.items():
            s3.put_object(Bucket="data", Key=f"logs/{key}", Body=body)
        run = ("run", "wordcount", "s3://data/logs/", "--sort", "--save", "s3://data/out/counts.csv")
        cli(*run)
        assert s3.get_object(Bucket="data", Key="out/counts.csv")["Body"].read() == b"key,value\nx,1\ny,2\n"
        assert "exists" in cli.error(*run)
        cli("put", name, "s3://data/logs/*.txt")
        cli("get", name, "s3://data/copy/")
        assert s3.get_object(Bucket="data", Key="copy/a.txt")["Body"].read() == b"x y\n"
        assert "no file matches" in cli.error("put", f"{name}-2", "s3://data/nothing")
    finally:
        server.stop()


def test_without_the_optional_libraries_lines_work_and_the_rest_names_its_extra(tmp_path):
    script = """
import sys
sys.modules.update(pyarrow=None, botocore=None)
from ringmr import BadInput
from ringmr.data.formats import cutting
from ringmr.data.formats import export
from ringmr.data.filesystems.finding import find
for path in "a.jsonl", "a.csv", "a.parquet", "s3://bucket/a":
    try:
        print(*export.all_pairs(each.data for each in cutting.FileCut(find(path), {})))
    except BadInput as error:
        print(str(error).split()[-1])
"""
    for suffix in ("jsonl", "csv", "parquet"):
        (tmp_path / f"a.{suffix}").write_text("1\n")
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["('a.jsonl', 1)", *["'ringmr[tables]'"] * 2, "'ringmr[s3]'"], (
        done.stderr
    )


def test_a_glob_passes_over_what_spark_left_behind(ring, tmp_path):
    for path in ("part-0.txt", "_temporary/0/part-0.txt", "~$part-0.txt"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(path)
    assert values(ring, tmp_path / "**" / "*.txt") == ["part-0.txt"]
    assert values(ring, tmp_path / "**" / "_temporary" / "*" / "*.txt") == ["_temporary/0/part-0.txt"]
    assert values(ring, tmp_path / "~$part-0.txt") == ["~$part-0.txt"]
