"""The limits on a request's body: size, nesting, compression, pace and memory."""

import bz2
import gzip
import json
import select
import zlib
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from pathlib import Path
from random import Random

import msgspec
import psutil
import pytest

import ringmr
from ringmr.data.encoding.blocks import BLOCK_BYTES_MAX
from ringmr.model import limits
from ringmr.model.buckets import VALUE_BYTES_MAX
from ringmr.model.http import MSGPACK
from support.interfaces import Http

GZIP = {"Content-Encoding": "gzip"}
LINE = b"x" * 1023 + b"\n"
LIMITED = [
    ("POST", "/jobs", limits.BODY_BYTES_MAX),
    ("POST", "/sql", limits.BODY_BYTES_MAX),
    ("POST", "/mapred", limits.RIAK_JOB_BYTES_MAX),
    ("PUT", "/buckets/b/_design/d", limits.DESIGN_BYTES_MAX),
    ("PUT", "/buckets/b/keys/k", VALUE_BYTES_MAX),
    ("PUT", f"/blocks/{'0' * 16}/0-{'0' * 16}", BLOCK_BYTES_MAX),
    ("POST", "/signin", limits.PUBLIC_BODY_BYTES_MAX),
]


def refusal(reply):
    error = json.loads(reply.read() if hasattr(reply, "read") else reply.body)
    return reply.status, error.get("reason", error["error"])


def bomb(compress, mebibytes):
    """Members of one mebibyte each, which makes it quick to build."""
    return compress(b"\n" * (1 << 20)) * mebibytes


def test_a_stated_length_past_the_limit_is_refused_before_the_body_is_sent(lone_node):
    node = lone_node()
    for method, path, limit in LIMITED:
        with closing(node.begin(method, path, Content_Length=limit + 1)) as connection:
            status, message = refusal(connection.getresponse())
        assert (status, "body exceeds" in message) == (413, True), path


def test_a_body_of_no_stated_length_is_refused_at_the_limit(http):
    parts = (bytes(1 << 20) for _ in range(5))
    assert refusal(http("PUT", "/buckets/b/_design/d", parts)) == (413, "the request's body exceeds 4 MiB")


@pytest.mark.parametrize(("method", "path", "limit"), LIMITED[2:5] + LIMITED[6:])
def test_the_limit_counts_decompressed_bytes(http, method, path, limit):
    assert http(method, path, bomb(gzip.compress, (limit >> 20) + 1), GZIP).status == 413


def test_the_limit_also_counts_bytes_that_expand_to_nothing(http):
    assert http("POST", "/signin", iter([gzip.compress(b"") * 4000]), GZIP).status == 413


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("gzip", gzip.compress),
        ("gzip", lambda data: gzip.compress(data[:1000]) + gzip.compress(data[1000:])),
        ("deflate", zlib.compress),
    ],
)
def test_a_compressed_body_is_stored_whole_or_not_at_all(http, name, encoding, compress):
    data = Random(1).randbytes(100_000).hex("\n", 50).encode() + b"\n" + LINE * 3000
    sent, headers = compress(data), {"Content-Encoding": encoding}
    for path in (f"/datasets/{name}", f"/buckets/{name}/keys/k"):
        for damaged in (sent[:-1], sent[: len(sent) // 2], sent + b"junk", b""):
            status, message = refusal(http("PUT", path, damaged, headers))
            assert (status, "decompressed" in message, http("GET", path).status) == (400, True, 404)
        assert http("PUT", path, sent, headers).status in (201, 204)
        assert http("GET", path).body == data


def test_an_unknown_encoding_is_refused(http, name):
    status, message = refusal(http("PUT", f"/datasets/{name}", b"data", {"Content-Encoding": "br"}))
    assert (status, "'br'" in message) == (415, True)


@pytest.mark.parametrize("path", ["/datasets/{}", "/buckets/{}/keys/k"])
def test_a_form_is_refused_and_not_stored_with_its_boundaries(http, name, path):
    form = b'--b\r\nContent-Disposition: form-data; name="f"; filename="a.txt"\r\n\r\nline\n\r\n--b--\r\n'
    sent = http("PUT", path.format(name), form, {"Content-Type": "multipart/form-data; boundary=b"})
    assert (sent.status, "--data-binary" in sent.json()["error"]) == (415, True)
    assert http("GET", path.format(name)).status == 404


@pytest.mark.parametrize(("path", "media"), [("/jobs", "text/x-python"), ("/sql", "application/sql")])
def test_text_that_was_read_as_json_is_told_its_content_type(http, path, media):
    as_curl = {"Content-Type": "application/x-www-form-urlencoded"}
    assert media in http("POST", path, b"not json", as_curl).json()["error"]
    assert media not in http("POST", path, {"unknown": 1}).json()["error"]


@pytest.mark.slow
def test_a_stream_that_expands_too_far_is_refused(lone_node):
    node = lone_node(EXPANSION_FREE_BYTES=4 << 20)
    gz, mild = bomb(gzip.compress, 1000), gzip.compress(b"".join(b"%099d\n" % n for n in range(80_000)), 1)
    for method, path, body, headers in [
        ("PUT", "/datasets/d", gz, GZIP),
        ("PUT", "/datasets/d", gz, {}),
        ("PUT", "/datasets/d", gzip.compress(gz), GZIP),
        ("PUT", "/datasets/d?filename=a.bz2", bomb(bz2.compress, 1000), {}),
        ("PUT", "/datasets/d?filename=a.json.gz", gz, {}),
        ("POST", "/buckets/b/items", gzip.compress(b" " * ((1 << 20) - 1) + b"\n") * 1000, GZIP),
    ]:
        status, message = refusal(node(method, path, body, headers))
        assert (status, "expands" in message) == (413, True), path
    assert node("PUT", "/datasets/d", mild).json()["records"] == 80_000


@pytest.mark.parametrize("depth", [limits.NESTING_MAX + 1, 900, 100_000])
def test_deep_nesting_is_refused(http, depth):
    deep = "[" * depth + "]" * depth
    packed = msgspec.msgpack.encode({"input": "a", "params": {"a": msgspec.Raw(b"\x91" * depth + b"\x90")}})
    for path, body, headers in [
        ("/jobs", f'{{"input": "a", "params": {{"a": {deep}}}}}', {}),
        ("/jobs", packed, {"Content-Type": MSGPACK}),
        ("/sql", f'{{"query": "SELECT ?", "params": {deep}}}', {}),
        ("/mapred", f'{{"inputs": {deep}, "query": []}}', {}),
        ("/buckets/b/mapreduce", f'{{"map": "", "reduce": "", "query": {{"a": {deep}}}}}', {}),
        ("/buckets/b/_temp_view", f'{{"map": "", "key": {deep}}}', {}),
    ]:
        status, message = refusal(http("POST", path, body, headers))
        assert (status, "nested more than 200 deep" in message) == (400, True), path


@pytest.mark.parametrize("encode", [msgspec.json.encode, msgspec.msgpack.encode])
def test_nesting_up_to_the_limit_reaches_the_job(ring, http, encode):
    value = ['"[' * 500]
    for _ in range(limits.NESTING_MAX - 3):
        value = [value]
    source = "import ringmr\ndef mapper(key, value):\n    yield 0, ringmr.params['a']\n"
    body = encode({"input": "range:1", "source": source, "params": {"a": value}})
    job = http("POST", "/jobs", body, {"Content-Type": MSGPACK} if body[0] > 127 else {}).json()["id"]
    assert list(ring.job(job).result()) == [(0, value)]


@pytest.mark.slow
def test_a_body_that_stalls_or_trickles_is_refused_and_a_slow_one_is_not(lone_node):
    node = lone_node(STALL_SECONDS=1.5)
    paths = ["/datasets/stalls", "/buckets/b/keys/trickles", "/datasets/slow"]
    with ExitStack() as stack:
        stalls, trickles, slow = (
            stack.enter_context(closing(node.begin("PUT", path, Transfer_Encoding="chunked")))
            for path in paths
        )
        stalls.send(b"%x\r\n%b\r\n" % (len(LINE) * 200, LINE * 200))
        while not select.select([trickles.sock], [], [], 0.1)[0]:
            trickles.send(b"1\r\nx\r\n")
            slow.send(b"%x\r\n%b\r\n" % (len(LINE), LINE))
        slow.send(b"0\r\n\r\n")
        assert [each.getresponse().status for each in (stalls, trickles, slow)] == [408, 408, 201]
    assert [node("GET", path).status for path in paths] == [404, 404, 200]


def test_stalled_uploads_that_hold_all_the_memory_hold_up_no_others(lone_node):
    node, data = lone_node("--memory", "200MB"), Random(2).randbytes(3_000_000).hex("\n", 50).encode() + b"\n"
    with ExitStack() as stack:
        stalled = [
            stack.enter_context(closing(node.begin("PUT", f"/datasets/{n}", Content_Length=len(data))))
            for n in range(4)
        ]
        for connection in stalled:
            connection.send(data[:1_000_000])
        for path in ("/datasets/d", "/buckets/b/keys/k"):
            assert node("PUT", path, data).status in (201, 204)
            assert node("GET", path).body == data
        for n, connection in enumerate(stalled):  # Some go on from a file.
            connection.send(data[1_000_000:])
            assert connection.getresponse().status == 201
            assert node("GET", f"/datasets/{n}").body == data


@pytest.mark.slow
def test_readers_that_stall_take_little_memory_and_get_everything_later(lone_node):
    node, data = lone_node("--memory", "200MB"), b"".join(b"%0999d\n" % n for n in range(14_000))
    node("PUT", "/datasets/d", data)
    before = node.usage.memory_info().rss
    with ExitStack() as stack:
        readers = [stack.enter_context(closing(node.begin("GET", "/datasets/d"))) for _ in range(20)]
        replies = [reader.getresponse() for reader in readers]
        assert node("GET", "/datasets/d").body == data
        assert node.usage.memory_info().rss < before + 60_000_000
        assert replies[0].read() == replies[-1].read() == data


def resident(node):
    process = psutil.Process(node.pid)
    peak = int(Path(f"/proc/{node.pid}/status").read_text().split("VmHWM:")[1].split()[0]) << 10
    return peak + sum(worker.memory_info().rss for worker in process.children(recursive=True))


@pytest.mark.slow
@pytest.mark.parametrize("path", ["/datasets/d{}", "/datasets/d{}.csv", "/buckets/b/keys/k{}"])
def test_the_memory_budget_holds_with_fifty_uploads_at_once(path):
    data = LINE * (16_000 if path == "/datasets/d{}" else 5_000)
    with ringmr.local(nodes=3, workers=1, memory="400MB") as ring, ThreadPoolExecutor(50) as pool:
        http = Http(ring.nodes[0].url, ring.token)
        uploads = [pool.submit(http, "PUT", path.format(n), data) for n in range(50)]
        assert {each.result().status for each in wait(uploads).done} <= {201, 204}
        assert http("GET", path.format(49)).body == data
        assert max(map(resident, ring.nodes)) < 400_000_000
