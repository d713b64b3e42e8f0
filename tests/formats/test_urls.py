"""A URL's password and signature reach its server, and nothing else."""

import base64
import threading
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import quote

import pytest

from ringmr import RingError


@pytest.fixture
def server():
    """Its address, and each request's path and credentials."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.path, base64.b64decode(self.headers.get("Authorization", "")[6:]).decode()))
            self.send_response(
                403 if "denied" in self.path else 302 if "moved" in self.path else 200, self.path
            )
            self.send_header("Location", "/a.txt")
            self.end_headers()
            self.wfile.write(b"line\n")

    with HTTPServer(("127.0.0.1", 0), Handler) as serving:
        threading.Thread(target=serving.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{serving.server_port}", seen
        serving.shutdown()


@pytest.mark.parametrize("password", ["hunter2", "hunter2@x", "hunter2/x#y", quote("hunter2:/@", "")])
def test_a_password_is_sent_and_not_stored(ring, http, name, server, password):
    address, seen = server
    url = f"http://me:{password}@{address}/a.txt?X-Amz-Signature=hunter2"
    assert ring.put(name, url).added == ["a.txt"]
    assert seen == [("/a.txt?X-Amz-Signature=hunter2", f"me:{password.replace('%3A%2F%40', ':/@')}")]
    assert ring.dataset(url).collect() == ["line"]
    for path in (f"/datasets/{name}/manifest", "/jobs"):
        assert b"hunter2" not in http("GET", path).body


def test_a_password_does_not_follow_a_redirect(ring, name, server):
    address, seen = server
    ring.put(name, f"http://me:hunter2@{address}/moved")
    assert seen == [("/moved", "me:hunter2"), ("/a.txt", "")]


def test_no_error_shows_a_password_or_a_signature(ring, name, server):
    address, _ = server
    urls = [
        f"http://me:hunter2@{address}/denied",
        f"http://{address}/denied?sig=hunter2",
        f"http://{address}/a b?sig=hunter2",
        f"http://{address}/a b?hunter2",
        f"http://me:hunter2@{address}x/a",
        f"http://me:hunter2@[{address}/a",
        f"nosuch://me:hunter2@{address}/a",
        "s3://me:hunter2/x@bucket/a",
        Path(f"http://me:hunter2@{address}/a?sig=hunter2"),
    ]
    ring.put_records(name, [(1, 2)])
    calls = [lambda url=url: ring.put(f"{name}-2", url) for url in urls]
    calls += [lambda url=url: ring.get(name, url) for url in urls[:-1]]
    for call in [*calls, lambda: ring.find(urls[0])]:
        with pytest.raises(RingError) as caught:
            call()
        assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_an_append_knows_a_url_by_its_query_but_not_by_its_signature(ring, name, server):
    queries = ["sig=1", "sig=2&expires=9", "day=1", "day=2", "day=1"]
    puts = [ring.put(name, f"http://{server[0]}/export?{query}", append=True) for query in queries]
    assert [len(put.added) for put in puts] == [1, 0, 1, 1, 0]
