"""put, ls, cat, get and rm, through the command line, Python and HTTP."""

import gzip
import io
import json

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ringmr import BadInput, Conflict, NotFound
from ringmr.data.encoding.blocks import BLOCK_BYTES

FILES = {
    "a.txt": b"\xef\xbb\xbfone\r\ntwo",
    "empty.txt": b"",
    "sub/b.jsonl": b'{"a":  1}\n\n',
    "sub/c.csv": b'Title\n\na;b\r\n1,5;"x\ny"\r\n\r\n',
    "sub/d.tsv": "a\tb\n2\té\n".encode("utf-16"),
}


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_the_command_line_gives_back_the_bytes_that_were_put(cli, name, tmp_path):
    (tmp_path / "in" / "sub").mkdir(parents=True)
    for path, data in FILES.items():
        (tmp_path / "in" / path).write_bytes(data)
    cli("put", name, "in")
    [listed] = [each for each in json.loads(cli("ls", "--json")) if each["name"] == name]
    assert (listed["files"], listed["format"]) == (5, "csv+jsonl+text+tsv")
    cli("get", name, "out")
    assert files_in(tmp_path / "out") == FILES
    assert "exists" in cli.error("put", name, "in/a.txt")
    cli("put", name, "in/a.txt", "--overwrite")
    assert cli("cat", name).encode() == FILES["a.txt"]
    cli("rm", name)
    assert "no dataset" in cli.error("cat", name)


def test_a_file_of_several_blocks_comes_back_whole_and_compressed(ring, name, tmp_path):
    data = b"".join(b"%d %s\n" % (number, b"x" * 500) for number in range(2 * BLOCK_BYTES // 500))
    (tmp_path / "a.log.gz").write_bytes(gzip.compress(data, 1))
    assert ring.put(name, tmp_path / "a.log.gz").records == data.count(b"\n")
    ring.get(name, tmp_path / "plain")
    ring.get(name, f"{tmp_path}/out/")
    assert (tmp_path / "plain").read_bytes() == data
    assert gzip.decompress((tmp_path / "out" / "a.log.gz").read_bytes()) == data


def test_append_skips_what_is_there_and_keeps_the_types(ring, name, tmp_path):
    (tmp_path / "1.csv").write_text("zip,n,later\n01234,0.5,\n")
    ring.put(name, tmp_path, append=True)
    (tmp_path / "2.csv").write_text("zip,n,later\n90210,2,3\n")
    ring.put(name, tmp_path, append=True)
    assert ring.put(name, tmp_path, append=True).records == 2
    assert repr(ring.take(name, 2)[1]) == "('2.csv', {'zip': '90210', 'n': 2.0, 'later': 3})"
    assert ring.find(name).schema == {"zip": "string", "n": "double", "later": "int64"}
    (tmp_path / "3.csv").write_text("zip,n\n1,many\n")
    with pytest.raises(BadInput, match=r"'n' is float, and in 3\.csv it is not"):
        ring.put(name, tmp_path, append=True)
    (tmp_path / "1.csv").write_text("changed\n")
    with pytest.raises(Conflict, match=r"1\.csv"):
        ring.put(name, tmp_path, append=True)


def test_put_records_is_all_or_nothing(ring, name):
    def breaking():
        yield from ((number, "x" * 1000) for number in range(6000))
        raise KeyError("broken")

    with pytest.raises(KeyError):
        ring.put_records(name, breaking())
    assert ring.find(name) is None
    ring.put_records(name, [(1, {2})])
    ring.put_records(name, [((3,), b"4")], append=True)
    assert list(ring.records(name)) == [(1, {2}), ((3,), b"4")]
    ring.remove(name)
    with pytest.raises(NotFound):
        ring.remove(name)


def test_http_stores_streams_and_deletes(http, name):
    path = f"/datasets/{name}"
    assert http("PUT", path, "a").status == 201
    assert http("PUT", path, "b").status == 409
    assert http("PUT", f"{path}?append=true", gzip.compress(b"b\n")).json()["records"] == 2
    assert http("GET", path).body == b"a\nb\n"
    csv = "n;m\né;1,5\n".encode("cp1252")
    assert (
        http("PUT", f"{path}?overwrite=true&encoding=cp1252", csv, {"Content-Type": "text/csv"}).status == 200
    )
    assert http("PUT", f"{path}?append=true&format=csv", "n,m\n7,2\n").status == 200
    assert http("GET", f"{path}?format=jsonl").body.decode() == '{"n":"é","m":1.5}\n{"n":"7","m":2.0}\n'
    assert (
        "no parameter 'delimeter'" in http("PUT", f"{path}?overwrite=true&delimeter=,", "a").json()["error"]
    )
    assert http("DELETE", path).status == 204
    assert http("GET", path).status == 404


def test_http_takes_parquet_without_the_node_loading_pyarrow(ring, http, name):
    table, file = pa.table({"a": [1, 2]}), io.BytesIO()
    pq.write_table(table, file)
    assert http("PUT", f"/datasets/{name}?format=parquet", file.getvalue()[:-1]).status == 400
    assert http("PUT", f"/datasets/{name}?filename=t.parquet", file.getvalue()).status == 201
    assert pq.read_table(io.BytesIO(http("GET", f"/datasets/{name}").body)) == table
    for node in ring.nodes:
        assert not any("pyarrow" in each.path for each in psutil.Process(node.pid).memory_maps())


@pytest.mark.parametrize("format", ["text", "csv"])
def test_an_upload_that_breaks_off_leaves_no_dataset(http, name, format):
    connection = http.connect()
    connection.putrequest("PUT", f"/datasets/{name}?format={format}")
    connection.putheader("Authorization", f"Bearer {http.token}")
    connection.putheader("Content-Length", str(3 * BLOCK_BYTES))
    connection.endheaders(b"a,b\n" * (BLOCK_BYTES // 3))
    connection.close()
    assert http("GET", f"/datasets/{name}").status == 404
    assert http("PUT", f"/datasets/{name}", "whole\n").status == 201
    assert http("GET", f"/datasets/{name}").body == b"whole\n"
