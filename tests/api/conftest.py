import os
import secrets
import socket
from contextlib import suppress

import psutil
import pytest

from ringmr.launch.processes import NodeProcess
from ringmr.trust.dialing import tls_options
from support.interfaces import Http, eventually


class LoneNode(Http):
    """A real node, alone in its ring, that a test may harm."""

    may_log_faults = False

    def __init__(self, data, options, tls):
        token, port = secrets.token_hex(16), 0
        if tls:
            with socket.create_server(("127.0.0.1", 0)) as free:
                port = free.getsockname()[1]
            options = [*options, "--advertise", f"https://127.0.0.1:{port}"]
        self.process = NodeProcess(data, token, ["--workers", "1", *options], port, temporary=True)
        self.usage = psutil.Process(self.process.pid)
        super().__init__(self.process.url.replace("http", "https" if tls else "http"), token)

    def socket(self, source="127.0.0.1"):
        return socket.create_connection(("127.0.0.1", self.process.port), 30, (source, 0))

    def connect(self):
        connection = super().connect()
        if tls := tls_options(self.url, self.token):
            connection.sock = tls["ssl"].wrap_socket(self.socket(), server_hostname=tls["server_hostname"])
        return connection

    def begin(self, method, path, **headers):
        """A connection on which the head of a request has been sent."""
        connection = self.connect()
        connection.putrequest(method, path)
        for name, value in {"Authorization": f"Bearer {self.token}", **headers}.items():
            connection.putheader(name.replace("_", "-"), value)
        connection.endheaders()
        return connection

    def serves(self):
        self.process.check()
        with suppress(OSError):
            return self("GET", "/ring").status == 200

    @property
    def log(self):
        return self.process.log.read_text()


@pytest.fixture
def lone_node(tmp_path_factory, monkeypatch):
    """Starts a node. Keywords change constants of `limits`, so that a test need not wait for minutes."""
    started = []

    def start(*options, tls=False, descriptors=None, **limits):
        folder = tmp_path_factory.mktemp("lone")
        (folder / "sitecustomize.py").write_text(
            f"import resource, ringmr.model.limits\nvars(ringmr.model.limits).update({limits})\n"
            + (f"resource.setrlimit(resource.RLIMIT_NOFILE, {descriptors})" if descriptors else "")
        )
        with monkeypatch.context() as patch:
            patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
            started.append(node := LoneNode(folder / "data", options, tls))
        eventually(node.serves)
        return node

    yield start
    logs = [node.log for node in started if not node.may_log_faults]
    for node in started:
        node.process.kill()
    assert not any("Traceback" in log for log in logs), logs
