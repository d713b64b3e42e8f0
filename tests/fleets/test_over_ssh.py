"""`up --hosts` and `down` against an sshd on each of several network namespaces, and a name for them all."""

import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack, suppress

import psutil
import pytest

from ringmr.errors import BadInput
from ringmr.launch.hosts import hosts_in
from support.hosts import NAMES, Hosts
from support.interfaces import eventually

LAPTOP = 6
SERVER = """
HostKey {folder}/host_key
AuthorizedKeysFile {folder}/key.pub
PidFile none
StrictModes no
PermitUserRC no
PasswordAuthentication no
KbdInteractiveAuthentication no
SetEnv HOME={folder} RINGMR_HOME={folder}/remote
"""
CLIENT = """
Host alias
    HostName 10.77.0.3
Host *
    IdentityFile {folder}/key
    IdentitiesOnly yes
    IdentityAgent none
    UserKnownHostsFile {folder}/known_hosts
    GlobalKnownHostsFile /dev/null
    CheckHostIP no
"""


@pytest.mark.parametrize(
    "text", ["", "a,", "-oProxyCommand=x", "a b", "a;b", "$(a)", "a@", "a/b", "a:22", ".."]
)
def test_only_names_and_addresses_pass_for_hosts(text):
    assert hosts_in("a, me@b.example,fd00::5,a") == ["a", "me@b.example", "fd00::5"]
    with pytest.raises(BadInput, match="is not a host"):
        hosts_in(text)


def processes_in(folder):
    found = psutil.process_iter(["cmdline"])
    return [each for each in found if any(f"{folder}/" in word for word in each.info["cmdline"] or ())]


def nodes_in(folder):
    return [each for each in processes_in(folder) if "ringmr_node" in each.info["cmdline"]]


@pytest.fixture
def hosts(tmp_path):
    if not (all(map(shutil.which, ["ip", "ssh", "sshd"])) and os.path.exists("/dev/net/tun")):
        pytest.skip("needs network tools and Debian's openssh-server")
    with ExitStack() as stack:
        try:
            yield Hosts(tmp_path, stack, delay_seconds=0.001)
        finally:
            for node in nodes_in(tmp_path):
                with suppress(psutil.NoSuchProcess):
                    node.kill()


def serve_ssh(hosts, numbers):
    folder = hosts.folder
    for key in "key", "host_key":
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    (folder / "known_hosts").write_text(f"* {(folder / 'host_key.pub').read_text()}")
    (folder / "server").write_text(SERVER.format(folder=folder))
    (folder / "client").write_text(CLIENT.format(folder=folder))
    # It wants a folder in /run, and gets one that only it sees.
    command = (
        f"mount -t tmpfs none /run && mkdir -m 755 /run/sshd && exec {shutil.which('sshd')} -D -f server"
    )
    for number in numbers:
        hosts.start(number, f"{command} -E sshd{number}.log")
    for log in (folder / f"sshd{number}.log" for number in numbers):
        eventually(lambda log=log: log.exists() and "listening" in log.read_text())


def alive(hosts, variables=""):
    status = json.loads(hosts.run(LAPTOP, f"{variables} ringmr status --json", fails=None) or '{"nodes": []}')
    return {node["url"]: node["zone"] for node in status["nodes"] if node["state"] == "alive"}


@pytest.mark.slow
def test_up_and_down_over_ssh(hosts, tmp_path):
    serve_ssh(hosts, [1, 2, 3])
    data = tmp_path / "my $(touch run) 'data'"
    hosts.variables = {"DATA": str(data)}
    up = f"ringmr up --ssh 'ssh -F {tmp_path}/client' --workers 1"
    assert re.search("fourth: .*refused", hosts.run(LAPTOP, f"{up} --hosts first,fourth", fails=True))
    refusal = hosts.run(LAPTOP, f"{up} --hosts first --ringmr 'absent; touch run'", fails=True)
    assert "install ringmr there" in refusal
    data.mkdir()
    (data / "second").write_text("in the way")
    assert "second: " in hosts.run(LAPTOP, f'{up} --hosts first,second --data "$DATA"', fails=True)
    assert nodes_in(tmp_path) == []

    (data / "second").unlink()
    urls = hosts.run(LAPTOP, f'{up} --hosts first,root@second,alias --data "$DATA"').split()
    assert urls == ["https://first:8701", "https://second:8701", "https://10.77.0.3:8701"]
    zones = alive(hosts)
    assert set(zones) == set(urls) and len(set(zones.values())) == 1
    token = (tmp_path / f"home{LAPTOP}" / "token").read_text()
    assert not [each for each in processes_in(tmp_path) if token in " ".join(each.info["cmdline"])]
    (tmp_path / "input.txt").write_text("kept\n")
    hosts.run(LAPTOP, "ringmr put words input.txt")
    assert "on other machines" in hosts.run(LAPTOP, "ringmr up", fails=True)

    hosts.run(LAPTOP, "ringmr down")
    assert nodes_in(tmp_path) == []
    shutil.rmtree(data / "first")
    hosts.run(LAPTOP, "ringmr up --workers 1 --hosts first,second,alias")
    assert "founded" not in (data / "first" / "node.log").read_text()
    assert hosts.run(LAPTOP, "ringmr cat words") == "kept\n"
    hosts.run(LAPTOP, "ringmr down --purge")
    assert nodes_in(tmp_path) == list(data.iterdir()) == [] and not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.parametrize("join", ["--join fleet", "--join first --join second"])
def test_names_lead_every_host_to_one_ring(hosts, tmp_path, join):
    """The name for both comes to exist only after the first host has started."""
    hosts.variables = {"RINGMR_TOKEN": "x" * 20}
    command = f"exec ringmr node {join} --expect 2 --workers 1"
    first = hosts.start(1, command, stderr=subprocess.PIPE)
    assert any(b"waiting to join" in line for line in first.stderr)
    for number in NAMES:
        with (tmp_path / f"hosts{number}").open("a") as names:
            names.write("10.77.0.1 fleet\n10.77.0.2 fleet\nfd77::1 fleet\nfd77::2 fleet\n")
    hosts.start(2, command)
    eventually(lambda: len(alive(hosts, "RINGMR_URL=second")) == 2, 60)
