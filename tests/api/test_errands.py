"""Code that never ends, in what a worker does for a request."""

from contextlib import closing

import psutil
import pytest

from support.interfaces import eventually

JOB = "def mapper(key, value):\n    yield key, value\n"
PATH, JOB_FILE = "/jobs?input=range:3", {"Content-Type": "text/x-python"}


def endless(mark, body="while True: pass"):
    return f"import os\nopen({str(mark)!r}, 'w').write(str(os.getpid()))\n{body}\n".encode()


def has_ended(mark):
    try:
        return psutil.Process(int(mark.read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    "body", ["while True: pass", pytest.param("sum(range(10**15))", marks=pytest.mark.slow)]
)
def test_a_job_file_that_never_loads_is_refused(lone_node, tmp_path, body):
    node, mark = lone_node(CALL_SECONDS_MAX=2), tmp_path / "pid"
    reply = node("POST", PATH, endless(mark, body), JOB_FILE)
    assert (reply.status, reply.json()["error"]) == (400, "loading the job ran past the time limit of 2 s")
    eventually(lambda: not mark.exists() or has_ended(mark))
    eventually(lambda: node("POST", PATH, JOB, JOB_FILE).status == 202)


def test_a_view_that_sleeps_for_ever_is_refused(lone_node):
    """Its calls have a limit on processor time, which this never reaches."""
    node = lone_node(BATCH_CALL_SECONDS_MAX=1)
    assert node("PUT", "/buckets/b/keys/k", {}).status == 204
    view = {"language": "python", "map": "lambda doc: __import__('time').sleep(10**6)"}
    reply = node("POST", "/buckets/b/_temp_view", view)
    assert reply.status == 400 and b"updating the view ran past the time limit of 1 s" in reply.body


def test_an_errand_ends_when_its_client_goes(lone_node, tmp_path):
    node = lone_node()
    for number in range(3):  # More than may run at a time.
        source = endless(mark := tmp_path / str(number))
        with closing(node.begin("POST", PATH, Content_Length=len(source))) as connection:
            connection.send(source)
            eventually(lambda mark=mark: mark.exists() and mark.read_text())
        eventually(lambda mark=mark: has_ended(mark))
    assert node("POST", PATH, JOB, JOB_FILE).status == 202
