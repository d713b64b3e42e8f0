import base64
import logging
import re
import socket
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ringmr
from faults.rig import Rig
from ringmr.trust import signin
from ringmr_node.monitoring.logs import LINE_LENGTH_MAX, Lines
from support.interfaces import Http, eventually

TOKEN = "0123456789abcdef" * 3
FORGED = "x\n2027-01-01 00:00:00,000 INFO forged\r\x1b[2J\u2028"


@pytest.fixture(scope="module")
def rig():
    with Rig(1) as rig:
        yield rig


def test_a_jobs_lines_name_it_and_its_text_forges_none(rig):
    def fail(_):
        raise ValueError(FORGED)

    node, start = rig.nodes[0], len(rig.nodes[0].log)
    job = rig.ring.range(1).map(fail).submit(name=FORGED)
    with pytest.raises(ringmr.JobFailed):
        job.wait()
    eventually(lambda: "failed after" in node.log)
    lines = node.log[start:].splitlines()
    assert all(re.match(rf"\S+ \S+ [A-Z]+ job {job.id}: ", line) and line.isprintable() for line in lines)
    assert "accepted" in lines[0] and any("ValueError" in line for line in lines)


def test_no_way_of_sending_the_token_brings_it_into_the_log(rig):
    node, token = rig.nodes[0], rig.token
    basic = base64.b64encode(f"user:{token}".encode()).decode()
    ticket = signin.link(node.url, token).partition("#")[2]
    stranger = Http(node.url, None)
    session = stranger("POST", "/signin", ticket).json()["session"]
    assert stranger("POST", "/signin", f"{ticket}0").status == 401
    assert stranger("GET", "/ring", headers={"Authorization": f"Basic {basic}"}).status == 200
    assert stranger("GET", "/jobs", headers={"Authorization": f"Token {token}"}).status == 401
    assert stranger("GET", f"/jobs/{token}?token={token}").status == 401
    assert stranger("GET", f"/{token}#{ticket}").status in (400, 401, 404)
    assert Http(node.url, token)("GET", "/datasets", headers={"Origin": f"http://{token}"}).status == 403
    for credential in (f"Bearer {token}", f"Basic {basic}", f"Bearer {session}"):
        with socket.create_connection(("127.0.0.1", node.port)) as raw:
            raw.sendall(f"GET /ring HTTP/1.1\r\nAuthorization {credential}\r\n\r\n".encode())
            assert b" 400 " in raw.recv(100)
    job = rig.ring.range(1).map(lambda _: int(token + "x")).submit(name=token)
    eventually(lambda: f"job {job.id}: failed" in node.log)
    assert "refused GET /jobs/{id} from 127.0.0.1 with 401" in node.log
    assert not [secret for secret in (token[:12], token[-12:], basic, ticket, session) if secret in node.log]


def test_a_flood_of_refusals_takes_few_lines(rig):
    for _ in range(100):
        assert Http(rig.nodes[0].url, "wrong")("GET", "/buckets").status == 401
    assert 1 <= rig.nodes[0].log.count("refused GET /buckets ") < 5


@given(st.lists(st.text() | st.sampled_from([TOKEN, TOKEN[:20], "\n", "x" * 1990])).map("".join))
def test_any_text_stays_inside_its_event(text):
    record = logging.LogRecord("", logging.ERROR, "", 0, "%s", (text,), (ValueError, ValueError(text), None))
    first, *rest = Lines(TOKEN).format(record).splitlines()
    assert rest and all(line.startswith("  | ") for line in rest)
    for line in (first, *rest):
        assert line.isprintable() and TOKEN[:12] not in line and len(line) <= 10 * LINE_LENGTH_MAX


def test_the_file_is_bounded_and_a_crash_lands_in_the_newest(tmp_path):
    program = (
        "import logging, pathlib; from ringmr_node.monitoring import logs\n"
        "logs.FILE_BYTES_MAX = 10_000; logs.start_log('token', pathlib.Path('logs/node.log'))\n"
        "for _ in range(30): logging.info('x' * 1900)\n"
        "raise SystemExit('the last words')"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == 1
    sizes = {path.name: path.stat().st_size for path in (tmp_path / "logs").iterdir()}
    assert sizes.keys() == {"node.log", "node.log.1"} and max(sizes.values()) <= 10_000
    assert (tmp_path / "logs/node.log").read_text().endswith("the last words\n")
