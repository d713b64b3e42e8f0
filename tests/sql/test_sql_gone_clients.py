"""A query is cancelled when its client has gone, and not when its node has."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import ringmr
from support.interfaces import Cli, Http, eventually


def _endless(label):
    return f"SELECT '{label}', sleep_ms(600000)"


def _job(ring, label):
    (found,) = eventually(lambda: [each for each in ring.jobs() if f"'{label}'" in each.name])
    return ring.job(found.id)


def _posted(http, query, **headers):
    connection = http.connect()
    headers |= {"Authorization": f"Bearer {http.token}", "Content-Type": "application/sql"}
    connection.request("POST", "/sql", query, headers)
    return connection


def _assert_abandoned(job):
    eventually(lambda: job.status().state != "running")
    assert (job.status().state, job.status().error) == ("cancelled", "its client has gone")


def test_a_request_that_hangs_up_writes_no_table(ring, http, name):
    connection = _posted(http, f'CREATE TABLE "{name}" AS {_endless(name)}')
    job = _job(ring, name)
    connection.close()
    _assert_abandoned(job)
    assert (name,) not in ring.sql("SHOW TABLES").fetchall()


@pytest.mark.slow
def test_only_the_queries_of_dead_clients_that_waited_are_cancelled(tmp_path):
    with ringmr.local(nodes=2, workers=1) as ring:
        cli = Cli(tmp_path, RINGMR_URL=",".join(ring.urls), RINGMR_TOKEN=ring.token)

        def python(code):
            script = f"import ringmr; ring = ringmr.connect(); {code}"
            return subprocess.Popen([sys.executable, "-c", script], env=cli.environment)

        clients = {
            "paused": python(f"ring.sql({_endless('paused')!r})"),
            "detached": python(f"ring.sql({_endless('detached')!r}, wait=False).wait()"),
            "python": python(f"ring.sql({_endless('python')!r})"),
            "cli": cli.start("sql", _endless("cli")),
        }
        try:
            jobs = {label: _job(ring, label) for label in clients}
            clients["paused"].send_signal(signal.SIGSTOP)

            key = {"Idempotency-Key": "moved"}
            first, second = (_posted(Http(url, ring.token), _endless("moved"), **key) for url in ring.urls)
            jobs["moved"] = _job(ring, "moved")
            first.close()
            clients["detached"].kill()
            for label in ("python", "cli"):  # One after the other, so the rest have had ample time.
                clients[label].kill()
                _assert_abandoned(jobs[label])
            assert {jobs[label].status().state for label in ("paused", "detached", "moved")} == {"running"}
            second.close()
            _assert_abandoned(jobs["moved"])
        finally:
            for client in clients.values():
                client.kill()
                client.communicate()


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGTERM])
def test_the_end_of_the_accepting_node_cancels_nothing(sent, tmp_path):
    def gated(_, line):
        eventually((tmp_path / "open").exists, 120)
        yield line, 1

    (tmp_path / "in.txt").write_text("a\n")
    with ringmr.local(nodes=3, workers=1) as ring, ThreadPoolExecutor() as pool:
        gate = ring.submit(tmp_path / "in.txt", mapper=gated)
        plain = _posted(Http(ring.nodes[0].url, ring.token), f"SELECT 'plain' FROM \"job:{gate.id}\"")
        waiting = pool.submit(ring.sql, f"SELECT 'python' FROM \"job:{gate.id}\"")
        jobs = [_job(ring, "plain"), _job(ring, "python")]
        os.kill(ring.nodes[0].pid, sent)
        eventually(lambda: [node.state for node in ring.status().nodes].count("alive") == 2)
        (tmp_path / "open").touch()
        assert waiting.result().fetchall() == [("python",)]
        assert [job.wait().state for job in jobs] == ["done", "done"]
        plain.close()
