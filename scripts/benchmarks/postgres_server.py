"""A real PostgreSQL server on loopback: the peer of a benchmark, and the tests' oracle."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit


def programs() -> Path | None:
    """The folder of the server's programs. Debian keeps it off the PATH."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    return Path(found[0]).parent if found[0] else None


def login_for(ring: Any, node: int = 0) -> dict[str, Any]:
    address = urlsplit(ring.urls[node])
    names = {"user": "ringmr", "dbname": "ringmr"}
    return {"host": address.hostname, "port": address.port, "password": ring.token, **names}


@contextmanager
def postgres_server() -> Iterator[dict[str, Any]]:
    """Gives the arguments of a connection to it."""
    if not (folder := programs()):
        raise RuntimeError("PostgreSQL's server is not installed; on Debian, install postgresql")
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory(dir="/tmp") as data:

        def run(program: str, *arguments: str) -> None:
            command = [folder / program, "-D", data, *arguments]
            subprocess.run(command, user=user, cwd="/", check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(data, user)
        run("initdb", "--no-sync", "--no-locale", "-A", "trust", "-U", "ringmr", "-E", "UTF8")
        options = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off -c TimeZone=UTC"
        run("pg_ctl", "start", "--wait", "-l", f"{data}/log", "-o", options)
        try:
            yield {"host": "127.0.0.1", "port": port, "user": "ringmr", "dbname": "postgres"}
        finally:
            run("pg_ctl", "stop", "--wait", "-m", "immediate")
