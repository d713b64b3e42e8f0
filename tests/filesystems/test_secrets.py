"""A job's secrets reach the storage, and nothing that a node shows or keeps."""

import base64
import math
import sqlite3
import traceback
import zlib
from contextlib import closing

import msgspec
import pytest

import ringmr
from ringmr.data.filesystems.access import access_for
from ringmr.trust.sealing import Secrets
from support.http_servers import Fault, free_port, proxy_to, web_site
from support.interfaces import Cli, Http, eventually
from support.s3 import use_only

pytestmark = pytest.mark.slow

SECRET_KEY, SESSION_TOKEN, PASSWORD, SIGNATURE = (
    f"hunter2{kind}" for kind in ("key", "token", "word", "sig")
)
BASIC = base64.b64encode(f"me:{PASSWORD}".encode())


@pytest.fixture
def own_ring(s3, monkeypatch):
    """Neither its nodes nor the client have settings that lead to the bucket."""
    use_only(monkeypatch, f"http://127.0.0.1:{free_port()}")
    with ringmr.local(2, workers=1) as ring:
        yield ring


def stored_values(ring):
    """Of every row that the nodes have now."""
    for node in ring.nodes:
        with closing(sqlite3.connect(f"file:{node.data}/node.sqlite?mode=ro", uri=True)) as database:
            for (table,) in database.execute(
                "SELECT name FROM sqlite_master WHERE type = 'table'"
            ).fetchall():
                for row in database.execute(f'SELECT * FROM "{table}"').fetchall():
                    yield from (value for value in row if isinstance(value, bytes))


def shown_and_kept(ring):
    """By where it was found."""
    found = {}
    for url in ring.urls:
        http = Http(url, ring.token)
        paths = ["/jobs", "/ring", "/activity", "/metrics", "/datasets"]
        for job in ring.jobs():
            paths += [f"/jobs/{job.id}{page}" for page in ("", "/logs", "/timeline", "/preview")]
            replay = http("GET", f"/jobs/{job.id}/replay")
            if replay.status == 200:
                code, case = msgspec.json.decode(replay.body, type=tuple[bytes, bytes])
                found[f"replay of {job.id}"] = code + zlib.decompress(case)
        found |= {url + path: http("GET", path).body for path in paths}
    for file in (file for node in ring.nodes for file in node.data.rglob("*")):
        try:
            found[str(file)] = file.read_bytes() if file.is_file() else b""
        except FileNotFoundError:
            continue
    return found


def leaks(found):
    return [where for where, data in found.items() if b"hunter2" in data or BASIC in data]


def options_for(proxy):
    return {"key": "id", "secret": SECRET_KEY, "token": SESSION_TOKEN, "endpoint_url": proxy.url}


def follow_secrets(ring, access, rows_of, submit, deny, tmp_path):
    """Through a job that succeeds, one whose code fails, and one that the storage refuses."""
    gate, sealed, errors = tmp_path / "gate", Secrets(ring.token).seal(access), []

    def waiting(line):
        import logging
        import time

        logging.basicConfig(level=logging.DEBUG)
        while not gate.exists():
            time.sleep(0.02)
        return str(line)

    def is_stored():
        return any(sealed in value for value in stored_values(ring))

    def fail(rows):
        with pytest.raises(ringmr.RingError) as caught:
            submit(rows).wait()
        errors.extend([*traceback.format_exception(caught.value), repr(rows), str(rows.explain())])

    job = submit(rows_of().map(waiting))
    eventually(is_stored)
    assert not leaks(shown_and_kept(ring))
    gate.touch()
    job.wait()
    fail(rows_of().map(lambda line: 1 / 0))
    deny()
    fail(rows_of().map(str))
    found = shown_and_kept(ring)
    assert any(where.startswith("replay") for where in found)
    assert not leaks(found | {"errors": "".join(errors).encode()})
    eventually(lambda: not is_stored())


def denial(proxy, when):
    return lambda: proxy.faults.append(Fault(403, code="AccessDenied", times=math.inf, when=when))


def test_the_secrets_of_an_output_folder(own_ring, s3, tmp_path):
    with proxy_to(s3.endpoint) as proxy:
        folder = ringmr.Folder(f"{s3.url}/out", "text", mode="overwrite", storage_options=options_for(proxy))
        follow_secrets(
            own_ring,
            access_for(s3.url, options_for(proxy))[1],
            lambda: own_ring.range(3),
            lambda rows: rows.submit(write=folder),
            denial(proxy, lambda seen: seen.method == "PUT"),
            tmp_path,
        )
        assert {seen.headers["X-Amz-Security-Token"] for seen in proxy.seen} == {SESSION_TOKEN}


@pytest.mark.parametrize("scheme", ["s3", "http"])
def test_the_secrets_of_an_input(own_ring, s3, tmp_path, scheme):
    with web_site({"a.txt": b"a\n"}) as site, proxy_to(s3.endpoint if scheme == "s3" else site.url) as proxy:
        if scheme == "s3":
            url, options = s3.put("a.txt", b"a\n"), options_for(proxy)
        else:
            url, options = f"{proxy.url.replace('//', f'//me:{PASSWORD}@')}/a.txt?sig={SIGNATURE}", None
        follow_secrets(
            own_ring,
            access_for(url, options)[1],
            lambda: own_ring.dataset(url, storage_options=options, in_place=True),
            lambda rows: rows.submit(),
            denial(proxy, lambda seen: "If-Match" in seen.headers and seen.headers["Range"] != "bytes=0-0"),
            tmp_path,
        )
        assert all("hunter2" in f"{seen.path} {seen.headers}" for seen in proxy.seen)


def test_the_secrets_of_a_job_that_comes_by_http_or_as_a_command(own_ring, s3, tmp_path):
    http, replies = Http(own_ring.urls[0], own_ring.token), []
    cli = Cli(tmp_path, RINGMR_URL=own_ring.urls[0], RINGMR_TOKEN=own_ring.token)
    with web_site({"a.txt": b"a\n"}) as site:
        base, options = site.url.replace("//", f"//me:{PASSWORD}@"), s3.options | {"token": SESSION_TOKEN}
        found, absent = (f"{base}/{name}?sig={SIGNATURE}" for name in ("a.txt", "absent.txt"))
        inputs = [found, {"paths": [s3.put("a.txt", b"a\n")], "storage_options": options}]
        for given in inputs:
            job = http("POST", "/jobs", {"input": [given], "builtin": "wordcount"}).json()["id"]
            assert list(own_ring.job(job).result()) == [("a", 1)]
        for given in (absent, {"paths": [s3.url], "storage_options": {"secrets": SECRET_KEY}}):
            replies.append(http("POST", "/jobs", {"input": [given], "builtin": "wordcount"}))
            assert replies[-1].status == 400
        assert cli("run", "wordcount", found) == "a\t1\n"
        assert cli("stream", "-input", found, "-mapper", "cat", "-output", "streamed") == ""
        refusal = cli.error("run", "wordcount", absent).encode()
    assert not leaks(
        shown_and_kept(own_ring) | {"errors": b"".join([refusal, *(each.body for each in replies)])}
    )
