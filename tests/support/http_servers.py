"""A web server of files, and a proxy that records requests and injects faults. Both are on loopback."""

import re
import socket
import struct
import threading
import time
import zlib
from collections.abc import Callable
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def begin(self, status, headers):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def _serving(answer, tls=None):
    methods = {
        f"do_{method}": lambda self: answer(self) for method in ("GET", "HEAD", "PUT", "POST", "DELETE")
    }
    with _Server(("127.0.0.1", 0), type("Handler", (_Handler,), methods)) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@dataclass
class Site:
    """Change any field while it serves."""

    files: dict[str, bytes] = field(default_factory=dict)  # By path, with no slash in front.
    has_ranges: bool = True
    has_sizes: bool = True
    validator: str | None = "ETag"  # Or "Last-Modified".
    url: str = ""

    def answer(self, request):
        data = self.files.get(unquote(urlsplit(request.path).path[1:]))
        if data is None:
            return request.begin(404, {"Content-Length": 0})
        digest = zlib.crc32(data)
        versions = {"ETag": f'"{digest}"', "Last-Modified": request.date_time_string(digest >> 2)}
        status, headers = 200, {self.validator: versions[self.validator]} if self.validator else {}
        headers["Accept-Ranges"] = "bytes" if self.has_ranges else "none"
        if self.has_ranges and (
            asked := re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("Range", ""))
        ):
            start, stop = int(asked[1]), min(int(asked[2] or len(data)) + 1, len(data))
            status, span = (206, f"{start}-{stop - 1}") if start < stop else (416, "*")
            headers["Content-Range"], data = f"bytes {span}/{len(data)}", data[start:stop]
        request.begin(
            status, headers | ({"Content-Length": len(data)} if self.has_sizes else {"Connection": "close"})
        )
        request.wfile.write(data)


@contextmanager
def web_site(files=(), tls=None, **settings):
    site = Site(dict(files), **settings)
    with _serving(site.answer, tls) as site.url:
        yield site


@dataclass
class Seen:
    method: str
    path: str
    headers: dict[str, str]
    at: float
    sent: int = 0  # Bytes of the reply's body.


@dataclass
class Fault:
    """`kind` is an HTTP status, or else "reset", "cut" (a clean, early close) or "stall". Those three come
    `after` so many bytes of the body or, with None, before the request is passed on."""

    kind: int | str
    after: int | None = None
    times: float = 1
    when: Callable[[Seen], bool] = lambda seen: True
    headers: dict[str, str] = field(default_factory=dict)
    code: str = "SlowDown"  # In the body that goes with a status.


class Proxy:
    """Each request meets the first of `faults` that is for it and is not used up."""

    def __init__(self, target):
        self.url = ""
        self.faults: list[Fault] = []
        self.seen: list[Seen] = []
        self.delay = 0.0  # Seconds before each reply.
        self.before = lambda: None  # Called for each request, in its own thread.
        self.closing = threading.Event()
        self._target = urlsplit(target).netloc
        self._lock = threading.Lock()

    @property
    def bytes_sent(self):
        return sum(each.sent for each in self.seen)

    def answer(self, request):
        body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        seen = Seen(request.command, request.path, dict(request.headers), time.monotonic())
        with self._lock:
            self.seen.append(seen)
            if fault := next((each for each in self.faults if each.times > 0 and each.when(seen)), None):
                fault.times -= 1
        time.sleep(self.delay)
        self.before()
        if fault and isinstance(fault.kind, int):
            error = f"<Error><Code>{fault.code}</Code></Error>".encode()
            request.begin(fault.kind, fault.headers | {"Content-Length": len(error)})
            return request.wfile.write(b"" if seen.method == "HEAD" else error)
        if fault and fault.after is None:
            return self._break(request, fault.kind)
        with closing(HTTPConnection(self._target)) as connection:
            connection.request(seen.method, seen.path, body or None, seen.headers)
            reply = connection.getresponse()
            data = reply.read()
        headers = {name.lower(): value for name, value in reply.getheaders()}
        headers = {
            name: value for name, value in headers.items() if name not in ("connection", "transfer-encoding")
        }
        request.begin(reply.status, {"content-length": len(data)} | headers)
        data = data[: fault.after] if fault else data
        for start in range(0, len(data), 1 << 16):
            seen.sent = min(start + (1 << 16), len(data))
            request.wfile.write(data[start : seen.sent])
        if fault:
            self._break(request, fault.kind)

    def _break(self, request, kind):
        request.close_connection = True
        if kind == "stall":
            self.closing.wait()
        if kind == "reset":
            request.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            socket.close(request.connection.detach())


@contextmanager
def proxy_to(target):
    """Its `url` stands in for `target`, as an S3 endpoint or as a site."""
    proxy = Proxy(target)
    with _serving(proxy.answer) as proxy.url:
        try:
            yield proxy
        finally:
            proxy.closing.set()
