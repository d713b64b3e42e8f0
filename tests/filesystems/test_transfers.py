"""`put`, `get` and `save` with URLs and storage options."""

import fsspec
import pytest

import ringmr
from support.http_servers import Fault, free_port, proxy_to
from support.s3 import use_only


@pytest.fixture
def bucket(s3, monkeypatch):
    """Only its options lead to it."""
    use_only(monkeypatch, f"http://127.0.0.1:{free_port()}")
    return s3


def test_put_get_and_save_take_storage_options_and_outlast_faults(ring, name, bucket):
    bucket.put("in/a.txt", b"one\ntwo\n")
    with proxy_to(bucket.endpoint) as proxy:
        options = bucket.options | {"endpoint_url": proxy.url}
        proxy.faults += [Fault(503), Fault("cut", 5, when=lambda seen: seen.path.endswith("a.txt"))]
        assert ring.put(name, f"{bucket.url}/in", storage_options=options).added == ["a.txt"]
        assert ring.put(name, f"{bucket.url}/in/a.txt", storage_options=options, append=True).added == []
        proxy.faults.append(Fault("reset", when=lambda seen: seen.method == "PUT"))
        ring.get(name, f"{bucket.url}/copy/", storage_options=options)
        job = ring.dataset(name).map(str.upper).save(f"{bucket.url}/upper.txt", storage_options=options)
        for taken in ("upper.txt", "copy"):
            with pytest.raises(ringmr.Conflict, match="exists"):
                job.save(f"{bucket.url}/{taken}", storage_options=options)
    assert (bucket.get("copy/a.txt"), bucket.get("upper.txt")) == (b"one\ntwo\n", b"ONE\nTWO\n")


@pytest.mark.slow
def test_the_command_line_takes_them(bucket, cli, name):
    options = [f"--storage-option={option}={value}" for option, value in bucket.options.items()]
    options.append("--storage-option=client_kwargs.region_name=us-east-1")
    cli("put", name, bucket.put("a.txt", b"x x\n"), *options)
    cli("get", name, f"{bucket.url}/b.txt", *options)
    cli("run", "wordcount", name, "--save", f"{bucket.url}/c.txt", *options)
    assert (bucket.get("b.txt"), bucket.get("c.txt")) == (b"x x\n", b"x\t2\n")
    cli("sql", "SELECT 1 AS n", "--write", f"{bucket.url}/d", *options)
    cli("run", "wordcount", name, "--write", f"{bucket.url}/e", *options)
    assert {"d/_SUCCESS", "e/_SUCCESS"} < set(bucket.keys())
    refusal = cli.run("get", name, bucket.url, "--storage-option", "hunter2").stderr
    assert "NAME=VALUE" in refusal and "hunter2" not in refusal


def test_another_scheme_is_written_and_read_through_fsspec(ring, name):
    fsspec.filesystem("memory").pipe({f"/{name}/in/a.txt": b"a\n", f"/{name}/in/sub/b.txt": b"b\n"})
    ring.put(name, f"memory://{name}/in")
    ring.get(name, f"memory://{name}/out/")
    assert fsspec.filesystem("memory").cat(f"/{name}/out/sub/b.txt") == b"b\n"
