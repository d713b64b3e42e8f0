"""Requests that schemathesis makes from the description, valid and invalid, on a ring of their own.

They cannot harm the nodes or make them call anyone. Routes that remove a node or open a link are left out.
Whatever would be run (code, commands, SQL) is replaced by a harmless text from below, and whatever could
name packages or a command's environment is dropped. A node never takes an input for a URL.
"""

import os
import re
from random import Random

import msgspec
import pytest
import schemathesis
from hypothesis import Phase, given, seed, settings
from schemathesis import GenerationMode
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

import ringmr
from ringmr.model.http import MSGPACK
from support.interfaces import Http

pytestmark = pytest.mark.slow

EXAMPLES = int(os.environ.get("RINGMR_FUZZ_EXAMPLES", 6))  # For each operation and mode.
SEED = int(os.environ.get("RINGMR_FUZZ_SEED", 0))
LEFT_OUT = {"POST /ring/leave", "POST /ring/nodes/{node}/leave", "DELETE /ring/nodes/{node}", "GET /peer"}
LEFT_OUT |= {"POST /backup", "POST /restore"}  # They would use any path of this machine.
JOB = "def mapper(key, value):\n    yield key, 1\n"
SCRIPTS = ["function (doc) { emit(1, 1) }", "function (a, b) { return [1] }", "("]
QUERIES = ["SELECT 1 AS a", "SELECT ? AS a", "SELECT $a", "SELECT count(*) FROM known", "FROM t", "SELEC"]
HARMLESS = {
    "text/x-python": [JOB],
    "application/sql": QUERIES,
    "source": [JOB, JOB, *SCRIPTS],
    "query": QUERIES,
    **dict.fromkeys(["map", "reduce", "finalize"], SCRIPTS),
    **dict.fromkeys(["mapper", "combiner", "reducer"], ("cat",)),
}
DROPPED = {"pickle", "bundle", "environment", "settings", "lib"}
KNOWN = {"input": "known", "inputs": "known", "builtin": None, "name": "known"}


@schemathesis.serializer(MSGPACK)
def _as_msgpack(context, value):
    try:
        return msgspec.msgpack.encode(value)
    except (OverflowError, UnicodeError, TypeError):
        return b""


@schemathesis.serializer("application/x-ndjson", "application/sql", "text/x-python")
def _as_text(context, value):
    return value if isinstance(value, bytes) else str(value).encode(errors="replace")


def tamed(value, field, random):
    """Also makes most names ones that exist, so that requests get past the first check."""
    if field in HARMLESS and (isinstance(value, str | bytes) or "/" in field):
        return random.choice(HARMLESS[field])
    if isinstance(value, dict):
        return {key: tamed(each, key, random) for key, each in value.items() if key not in DROPPED}
    if isinstance(value, list):
        return [tamed(each, field, random) for each in value]
    return KNOWN[field] if field in KNOWN and isinstance(value, str) and random.random() < 0.8 else value


def furnish(http):
    """What the known names name. An earlier operation may have removed it."""
    http("PUT", "/datasets/known?overwrite=true&format=jsonl", b'{"a": 1}\n{"a": 2}\n')
    http("PUT", "/buckets/known/keys/known", {"a": 1})
    http("PUT", "/buckets/known/_design/known", {"views": {"known": {"map": SCRIPTS[0], "reduce": "_sum"}}})
    job = http("POST", "/jobs", {"input": "known", "source": JOB}).json()["id"]
    assert http("GET", f"/jobs/{job}?wait=60").json()["state"] == "done"
    return dict.fromkeys(["name", "key", "design", "view", "document"], "known") | {"id": job}


def exercise(operation, mode, http, faults):
    known, random = furnish(http), Random(SEED)

    @seed(SEED)
    @settings(max_examples=EXAMPLES, phases=[Phase.generate])
    @given(operation.as_strategy(generation_mode=mode))
    def send(case):
        if case.media_type:
            case.body = tamed(case.body, case.media_type, random)
        if operation.label == "POST /jobs" and case.media_type != "text/x-python":
            case.query = {}  # With a query, any body is taken for a job file.
        elif case.query:
            case.query = tamed(dict(case.query), "", random)
        if case.path_parameters and random.random() < 0.7:
            case.path_parameters = {key: known.get(key, each) for key, each in case.path_parameters.items()}
        reply = case.call(http.url, headers={"Authorization": f"Bearer {http.token}"}, timeout=30)
        try:
            # Riak, MongoDB and CouchDB answer 500 when the user's function fails, and so do their routes.
            assert b"a fault in ringmr" not in reply.content, reply.text
            case.validate_response(
                reply, checks=[status_code_conformance, content_type_conformance, response_schema_conformance]
            )
        except (AssertionError, BaseExceptionGroup) as fault:
            faults.setdefault(
                (operation.label, reply.status_code), f"{fault}\n{reply.text:.300}\n{case.body!r:.600}"
            )

    send()


@pytest.mark.timeout(180 + 10 * EXAMPLES)
def test_replies_conform_and_no_node_faults():
    with ringmr.local(nodes=2, workers=1) as ring:
        http, faults = Http(ring.urls[0], ring.token), {}
        schema = schemathesis.openapi.from_dict(http("GET", "/openapi.json").json())
        for operation in (each.ok() for each in schema.get_all_operations()):
            is_alias = "couchdb" in operation.tags and not operation.path.startswith("/couchdb")
            if operation.label not in LEFT_OUT and not is_alias:
                exercise(operation, GenerationMode.POSITIVE, http, faults)
                if operation.body or operation.query:
                    exercise(operation, GenerationMode.NEGATIVE, http, faults)
        for node in ring.nodes:
            node.check()
            assert not re.findall(r"Traceback.*\n(?: .*\n)+.*", node.log.read_text())
        assert not faults, "\n".join(map(str, faults.items()))
