import base64
import re
from random import Random

import pytest

from ringmr_node.cluster.sockets import LINK_PATH, PROTOCOL, TO_HEADER
from support.interfaces import Http

SOURCE = "def mapper(key, line):\n    for word in line.split():\n        yield word, 1\nreducer = 'sum'\n"
SLEEPER = "import time\ndef mapper(key, line):\n    time.sleep(600)\n"
PYTHON = {"Content-Type": "text/x-python"}


@pytest.fixture
def stored(http, name):
    assert http("PUT", f"/datasets/{name}?format=text", b"a b a\nc\n").status == 201
    return name


def result_of(http, submitted):
    assert submitted.status == 202, submitted.body
    job = submitted.json()["id"]
    status = http("GET", f"/jobs/{job}?wait=60").json()
    assert (status["state"], status["stored"], status["error"]) == ("done", True, None)
    return sorted(http("GET", f"/jobs/{job}/result").lines())


def test_a_job_as_json_or_as_the_file_itself(http, stored):
    expected = [["a", 2], ["b", 1], ["c", 1]]
    assert result_of(http, http("POST", "/jobs", {"input": stored, "source": SOURCE})) == expected
    assert result_of(http, http("POST", f"/jobs?input={stored}&sort=true", SOURCE, PYTHON)) == expected
    grep = {"input": stored, "builtin": "grep", "params": {"pattern": "^c"}}
    assert result_of(http, http("POST", "/jobs", grep)) == [[stored, "c"]]


def test_a_resend_with_its_key_starts_nothing_new(ring, stored):
    body, key = {"input": stored, "source": SOURCE, "out": f"{stored}-out"}, {"Idempotency-Key": stored}
    nodes = [Http(url, ring.token) for url in ring.urls]
    first = nodes[0]("POST", "/jobs", body, key)
    result_of(nodes[0], first)
    assert [node("POST", "/jobs", body, key).json() for node in nodes] == [first.json()] * 3
    assert nodes[1]("POST", "/jobs", {"input": stored, "source": SLEEPER}, key).status == 409


def test_delete_cancels_and_then_deletes(http, stored):
    path = f"/jobs/{http('POST', '/jobs', {'input': stored, 'source': SLEEPER}).json()['id']}"
    assert http("GET", f"{path}/result").status == 409
    assert http("DELETE", path).json()["state"] == "cancelled"
    assert http("GET", f"{path}/result").status == 409
    assert http("DELETE", path).status == 204
    assert http("GET", path).status == 404


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        ({"source": "def mapper(:\n"}, 400, "line 1: SyntaxError"),
        ({"source": "def map(key, value): pass"}, 400, "`map`; it must be called `mapper`"),
        ({"source": SOURCE.replace("reducer", "reduce")}, 400, "`reduce`; it must be called `reducer`"),
        ({"source": "import no_such_module"}, 400, "no_such_module"),
        ({"source": "import os; os._exit(1)"}, 400, "died"),
        ({"input": "absent"}, 404, "no dataset 'absent'"),
        ({"out": "a/b"}, 400, "cannot be a name"),
        ({"sorce": ""}, 400, "sorce"),
        ({"source": None}, 400, "source"),
    ],
)
def test_a_bad_submission_is_refused_with_its_cause(http, stored, change, status, message):
    reply = http("POST", "/jobs", {"input": stored, "source": SOURCE, **change})
    assert (reply.status, message in reply.json()["error"]) == (status, True), reply.body


def test_invalid_utf8_fails_the_job_at_its_line(http, name):
    http("PUT", f"/datasets/{name}", b"fine\nbad \xff\n")
    job = http("POST", "/jobs", {"input": name, "source": SOURCE}).json()["id"]
    status = http("GET", f"/jobs/{job}?wait=60").json()
    assert (status["state"], status["line"], "UTF-8" in status["error"]) == ("failed", 2, True)


@pytest.mark.parametrize("token", [None, "wrong", "é"])
def test_only_health_answers_without_the_token(ring, token):
    stranger = Http(ring.urls[0], token)
    assert stranger("GET", "/health").status == 200
    for method, path in [("GET", "/ring"), ("POST", "/jobs"), ("PUT", "/datasets/x"), ("GET", "/nothing")]:
        assert stranger(method, path).status == 401
    assert stranger("GET", LINK_PATH, headers={"Upgrade": PROTOCOL, TO_HEADER: ""}).status == 401


def test_the_token_works_as_a_password_but_not_for_other_sites(ring):
    basic = {"Authorization": "Basic " + base64.b64encode(f"anyone:{ring.token}".encode()).decode()}
    browser = Http(ring.urls[0], None)
    assert [node["state"] for node in browser("GET", "/ring", headers=basic).json()["nodes"]] == ["alive"] * 3
    assert browser("POST", "/jobs", {}, basic | {"Origin": "http://elsewhere.example"}).status == 403
    assert "Basic" in browser("GET", "/ring").headers["WWW-Authenticate"]
    assert "WWW-Authenticate" not in browser("GET", "/ring", headers={"Sec-Fetch-Site": "cross-site"}).headers


def test_another_protocol_version_is_refused_by_name(http):
    reply = http("GET", LINK_PATH, headers={"Upgrade": "ringmr/999", TO_HEADER: ""})
    assert re.search(f"{PROTOCOL}.*ringmr/999", reply.json()["error"])


def test_damaged_bodies_get_an_error_and_never_a_fault(http, stored):
    random, body = (
        Random(3),
        f'{{"input": ["{stored}"], "builtin": "sort", "params": {{"a": [1]}}, "sort": true}}',
    )
    for _ in range(60):
        damaged = bytearray(body.encode())
        damaged[random.randrange(len(body))] = random.randrange(256)
        kind = random.choice(["application/json", "application/msgpack"])
        assert http("POST", "/jobs", bytes(damaged), {"Content-Type": kind}).status < 500
    assert http("POST", "/jobs", '{"input": "a", "params": {"a": ' + "[" * 100_000).status == 400


def test_a_wrong_path_or_method_says_what_there_is(http):
    assert "/openapi.json" in http("GET", "/job").json()["error"]
    refused = http("POST", "/datasets/any")
    assert refused.status == 405 and "PUT" in refused.headers["Allow"] and "PUT" in refused.json()["error"]
