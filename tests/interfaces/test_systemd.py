"""The unit file: systemd's own check of it, and its command run as systemd would run it."""

import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import ringmr
from ringmr.settings import new_token

COMMAND = Path(sys.executable).with_name("ringmr")
UNIT = (Path(__file__).parents[2] / "docs/ringmr.service").read_text()
UNIT = UNIT.replace("/opt/ringmr/bin/ringmr", str(COMMAND))


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    def complaints(text):
        (unit := tmp_path / "ringmr.service").write_text(text)
        done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
        return done.returncode, [line for line in done.stderr.splitlines() if "ringmr" in line]

    assert complaints(UNIT) == (0, [])
    assert "KillMood" in complaints(UNIT.replace("KillMode", "KillMood"))[1][0]


def test_the_units_command_says_when_it_is_ready_runs_jobs_and_stops_cleanly(tmp_path):
    (tmp_path / "token").write_text(f"{(token := new_token())}\n")
    unit = UNIT.replace("%S", str(tmp_path)).replace("%d", str(tmp_path))
    unit = dict(re.findall(r"^(\w+)=(.*)", unit, re.MULTILINE))
    command = shlex.split(unit["ExecStart"].replace("$OPTIONS", "--port 0 --workers 1 --zone rack1"))
    environment = {**os.environ, **dict(each.split("=") for each in shlex.split(unit["Environment"]))}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(name := f"\0ringmr-{new_token()}")
        manager.settimeout(60)
        environment["NOTIFY_SOCKET"] = f"@{name[1:]}"
        with subprocess.Popen(command, env=environment, cwd="/", stderr=subprocess.PIPE, text=True) as node:
            try:
                assert manager.recv(100) == b"READY=1"
                url = next(line for line in node.stderr if "serves ring" in line).split()[-1]
                with ringmr.connect(url, token, patience=0) as ring:
                    assert [each.zone for each in ring.status().nodes] == ["rack1"]
                    assert sum(ring.range(5).map(lambda number: number * number).collect()) == 30
            finally:
                node.terminate()
    assert node.returncode == 0
    assert (tmp_path / "ringmr/node/node.sqlite").exists()
