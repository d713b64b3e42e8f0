"""Nodes on separate hosts: their addresses, TLS, and a ring of five with delay, cuts and a capture."""

import json
import os
import shutil
import socket
import subprocess
from collections import Counter
from contextlib import ExitStack

import pytest

import ringmr
from ringmr import settings
from ringmr.trust import tls
from ringmr_node.server.address import public_url, zone_of
from support.hosts import Hosts
from support.interfaces import eventually

CURL = 'curl -sSf --noproxy "*" -u ":$RINGMR_TOKEN"'
LINES = [f"confidential{number % 7} word" for number in range(200)]
JOB = """
import time
reducer = 'sum'
def mapper(key, line):
    time.sleep(PAUSE)
    yield from ((word, 1) for word in line.split())
"""


def test_the_token_is_never_sent_in_clear_text_to_a_network():
    with pytest.raises(ringmr.BadInput, match="clear text"):
        ringmr.connect("http://somewhere.invalid:8701", "token")


def test_a_short_token_is_refused_on_a_network():
    with pytest.raises(ringmr.BadInput, match="at least 20"):
        tls.server_context("short", [], None)


def test_the_token_can_come_from_a_file(tmp_path, monkeypatch):
    monkeypatch.setenv("RINGMR_TOKEN_FILE", str(file := tmp_path / "secret"))
    with pytest.raises(ringmr.BadInput, match="cannot read the token file"):
        settings.token()
    file.write_text("\n")
    with pytest.raises(ringmr.BadInput, match="is empty"):
        settings.token()
    file.write_text("the token\n")
    assert settings.token() == "the token"


def test_an_advertised_name_gets_the_nodes_port_and_is_not_its_zone():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = public_url(listener, "db.invalid", None)
        assert url == f"https://db.invalid:{listener.getsockname()[1]}"
        assert public_url(listener, "[fd77::1]:9", None) == "https://[fd77::1]:9"
        with pytest.raises(ringmr.BadInput, match="at which others reach"):
            public_url(listener, "0.0.0.0", None)
    assert zone_of(None, url) == zone_of(None, "https://10.77.0.1:1") != zone_of(None, "http://127.0.0.1:1")
    assert zone_of("eu/rack-1", url) == "eu/rack-1"
    assert zone_of(None, "http://127.0.0.1:1") == zone_of(None, "http://[::1]:2")
    for label in ("", "two words", "x" * 65):
        with pytest.raises(ringmr.BadInput, match="not a zone"):
            zone_of(label, url)


@pytest.fixture
def hosts(tmp_path):
    """20 ms apart each way. All have the first one's token, and clients know only that host."""
    if not (all(map(shutil.which, ["ip", "tcpdump", "openssl", "curl"])) and os.path.exists("/dev/net/tun")):
        pytest.skip("needs network tools")
    (tmp_path / "input.txt").write_text("".join(f"{line}{' ' * 1000}\n" for line in LINES))
    (tmp_path / "slow.py").write_text(JOB.replace("PAUSE", "0.08"))
    (tmp_path / "quick.py").write_text(JOB.replace("PAUSE", "0"))
    with ExitStack() as stack:
        hosts = Hosts(tmp_path, stack, delay_seconds=0.02)
        hosts.variables = {"RINGMR_TOKEN": hosts.run(1, "ringmr token").strip(), "RINGMR_URL": "first"}
        yield hosts


def start_node(hosts, host, options):
    return hosts.start(host, f"exec ringmr node {options}")


def await_nodes(hosts, addresses):
    """The zone of each."""

    def zones():
        status = json.loads(hosts.run(6, "ringmr status --json", fails=None) or '{"nodes": []}')
        alive = {node["url"]: node["zone"] for node in status["nodes"] if node["state"] == "alive"}
        found = [alive.pop(url, None) for url in map(settings.node_url, addresses)]
        return all(found) and not alive and status["settled"] and found

    return eventually(zones, 60)


def check_counts(hosts, job):
    found = dict(map(json.loads, hosts.run(6, f"ringmr cat job:{job} --json").splitlines()))
    assert found == Counter(" ".join(LINES).split())


def count_words(hosts):
    check_counts(hosts, hosts.run(6, "ringmr run quick.py input.txt --detach").strip())


def secrets_in(hosts, captured):
    return [text for text in (hosts.variables["RINGMR_TOKEN"], "confidential") if text.encode() in captured]


@pytest.mark.slow
def test_five_hosts_with_delay_cuts_and_a_capture(hosts):
    names = "-subj /CN=own -addext subjectAltName=DNS:second"
    hosts.run(2, f"openssl req -x509 -newkey rsa:2048 -nodes {names} -keyout own.key -out own.pem")
    with hosts.capture(range(1, 7), "eth0") as captured:
        start_node(hosts, 1, "--join first")
        start_node(hosts, 2, "--join first --cert own.pem --key own.key")
        start_node(hosts, 3, "--join first --advertise third --port 8703")
        start_node(hosts, 4, "--join [fd77::1]:8701 --zone rack")
        mover = start_node(hosts, 5, "--join 10.77.0.1:8701 --data moving")
        staying = ["first", "10.77.0.2", "third:8703", "[fd77::4]"]
        zones = await_nodes(hosts, [*staying, "10.77.0.5"])
        assert zones.pop(3) == "rack" and len(set(zones)) == 1  # As containers do, they share a machine.

        with hosts.cut([1], [2]):
            count_words(hosts)
        job = hosts.run(6, "ringmr run slow.py input.txt --detach").strip()
        with hosts.cut([3], [1, 2, 4, 5, 6]):
            mover.terminate()
            mover.wait()
            assert "--join" in hosts.run(6, "ringmr node --data moving", fails=True)
            start_node(hosts, 6, "--join second --data moving")
            check_counts(hosts, job)
        await_nodes(hosts, [*staying, "10.77.0.6"])

        hosts.run(6, "ringmr certificate first fd77::4 > ring.pem")
        for trusted, address in ("ring", "first:8701"), ("ring", "[fd77::4]:8701"), ("own", "second:8701"):
            assert job in hosts.run(6, f"{CURL} -g --cacert {trusted}.pem https://{address}/jobs")
        hosts.run(6, f"{CURL} https://first:8701/jobs", fails=True)
        hosts.run(6, 'curl -sSf --noproxy "*" http://first:8701/health', fails=True)
        for command in ("ls", "node --join first"):
            assert "did not prove" in hosts.run(5, f"RINGMR_TOKEN= ringmr {command}", fails=True)
    assert len(captured) > 900_000
    assert secrets_in(hosts, captured) == []


@pytest.mark.slow
def test_a_capture_shows_both_secrets_where_there_is_no_tls(hosts):
    hosts.variables["RINGMR_URL"] = "localhost"
    start_node(hosts, 6, "--workers 1")
    await_nodes(hosts, ["127.0.0.1"])
    with hosts.capture([6], "lo") as captured:
        count_words(hosts)
    assert len(secrets_in(hosts, captured)) == 2


@pytest.mark.slow
def test_a_node_that_others_could_not_reach_says_so_and_does_not_join(hosts):
    start_node(hosts, 1, "--join first --advertise 10.77.0.1 --workers 1")
    lost = {
        "cannot reach this node at https://third:8701": "--join first --advertise third",
        "first node needs this --join too": "--join fifth --port 8702",
        "no firewall drops that port": "--join 10.77.0.9 --port 8703",
    }
    nodes = [hosts.start(2, f"exec ringmr node {each}", stderr=subprocess.PIPE) for each in lost.values()]
    assert "use --advertise fourth" in hosts.run(4, "ringmr node --host fourth", fails=True)
    for advice, node in zip(lost, nodes, strict=True):
        assert any(advice in line.decode() for line in node.stderr)
    await_nodes(hosts, ["10.77.0.1"])

    founder = hosts.start(3, "exec ringmr node --workers 1", stderr=subprocess.PIPE)
    assert any(b"serves ring" in line for line in founder.stderr)
    founder.terminate()
    founder.wait()
    refusal = hosts.run(3, "ringmr node --workers 1 --join first", fails=True)
    assert "another ring" in refusal and "Traceback" not in refusal
