"""The package as users get it."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.interfaces import eventually

ROOT = Path(__file__).parent.parent
pytestmark = pytest.mark.slow


@pytest.mark.timeout(600)
def test_a_wheel_built_from_the_git_url_runs_outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, "-m", "venv", "venv"], check=True)
    subprocess.run(["venv/bin/pip", "wheel", "-q", "--no-deps", f"git+{ROOT.as_uri()}"], check=True)
    subprocess.run(["venv/bin/pip", "install", "-q", *map(str, tmp_path.glob("*.whl"))], check=True)
    Path("text.txt").write_text("a b a")
    assert (
        subprocess.check_output(["venv/bin/ringmr", "run", "wordcount", "text.txt", "--sort"])
        == b"a\t2\nb\t1\n"
    )
    assert list(tmp_path.glob("venv/lib/*/site-packages/ringmr/py.typed"))
    assert list(tmp_path.glob("venv/lib/*/site-packages/ringmr_node/server/dashboard/ring/picture.js"))


def test_honcho_starts_a_ring_of_three(fresh_cli, tmp_path):
    def alive():
        done = fresh_cli.run("status", "--json")
        return (
            not done.returncode
            and [node["state"] for node in json.loads(done.stdout)["nodes"]] == ["alive"] * 3
        )

    # Other ports, since a ring may be running here on the usual ones.
    procfile = (ROOT / "Procfile").read_text()
    with ExitStack() as held:
        for port in ("8701", "8702", "8703"):
            free = held.enter_context(socket.create_server(("127.0.0.1", 0)))
            procfile = procfile.replace(port, str(free.getsockname()[1]))
    (tmp_path / "Procfile").write_text(procfile)
    tools = Path(sys.executable).parent
    environment = {**fresh_cli.environment, "PATH": f"{tools}:{fresh_cli.environment['PATH']}"}
    with subprocess.Popen([tools / "honcho", "start"], cwd=tmp_path, env=environment) as honcho:
        try:
            eventually(alive)
        finally:
            honcho.terminate()
