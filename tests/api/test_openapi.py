"""The description against the routes, and the gate against all of them."""

import pickle
import re
from itertools import product
from urllib.parse import quote

import msgspec
import pytest
from openapi_spec_validator import OpenAPIV31SpecValidator

from ringmr.model.http import MSGPACK
from ringmr_node.server.routes import all_routes
from ringmr_node.web.description import description_of
from support.interfaces import Http

PLACEHOLDER = r"\{(\w+)(?::(?:[^{}]|\{[\d,]+\})+)?\}"
PUBLIC = {("GET", "/health"), ("GET", "/"), ("GET", "/dashboard/{file}"), ("POST", "/signin")}
PUBLIC |= {("POST", f"{root}/_session") for root in ("/couchdb", "/buckets", "")}
ROUTES = {(route.method, re.sub(PLACEHOLDER, r"{\1}", route.path)): route for route in all_routes()}


@pytest.fixture(scope="module")
def operations(ring):
    paths = Http(ring.urls[0], ring.token)("GET", "/openapi.json").json()["paths"]
    return {(method.upper(), path): each for path, listed in paths.items() for method, each in listed.items()}


def filled(path, **values):
    values = {"segment": "0" * 16, "block": "0-" + "0" * 16, "command": "_compact", **values}
    return re.sub(PLACEHOLDER, lambda found: values.get(found[1], "absent"), path)


def test_the_document_is_valid(http):
    OpenAPIV31SpecValidator(http("GET", "/openapi.json").json()).validate()


def test_the_document_has_every_route_and_no_other(operations):
    assert operations.keys() == ROUTES.keys()
    assert [key for key, operation in operations.items() if not operation["summary"]] == []


def test_a_parameter_that_is_not_described_is_refused(http):
    for method, path in ROUTES.keys() - PUBLIC:
        if re.search("/_(temp_)?view", path):  # As in CouchDB, a view's URL may have others.
            continue
        reply = http(method, filled(path) + "?undescribed=1")
        assert (reply.status, b"no parameter 'undescribed'" in reply.body) == (400, True), (method, path)


def test_a_described_parameter_is_read(http, operations, name):
    """Where its type leaves a value out, the route must notice that value."""
    job = http("POST", "/jobs", {"input": "range:1", "builtin": "sort"})
    values = {"id": job.json()["id"], "name": name, "design": "d", "view": "v"}
    http("GET", f"/jobs/{values['id']}?wait=60")
    http("PUT", f"/datasets/{name}", b"a\n")
    http("PUT", f"/buckets/{name}/_design/d", {"views": {"v": {"map": "function (doc) {}"}}})
    needs = {
        ("POST", "/jobs"): ("&input=range:1", "def mapper(key, value): pass"),
        ("PUT", "/datasets/{name}"): ("&filename=a.csv&overwrite=true", "a\n1\n"),
        ("POST", "/sql"): ("", {"query": "SELECT 1"}),
        ("POST", "/buckets/{name}/_temp_view"): ("", {"map": "function (doc) {}"}),
        ("POST", "/couchdb/{name}/_temp_view"): ("", {"map": "function (doc) {}"}),
    }
    checked = 0
    for (method, path), operation in operations.items():
        query, body = needs.get((method, path), ("", None))
        for parameter in operation["parameters"]:
            if parameter["in"] == "query" and not re.search("'string'|'array'", str(parameter["schema"])):
                reply = http(
                    method, f"{filled(path, **values)}?{quote(parameter['name'])}=wrong{query}", body
                )
                is_named = b"wrong" in reply.body or parameter["name"].encode() in reply.body
                assert (reply.status, is_named) == (400, True), (method, path, parameter, reply.body)
                checked += 1
    assert checked > 50


class _Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


@pytest.mark.parametrize(
    "credentials", [None, "Bearer wrong", "Bearer ", "Basic Og==", "Bearer session.9e99."]
)
def test_no_route_does_anything_without_the_token(ring, http, operations, tmp_path, credentials):
    public = {key for key, route in ROUTES.items() if description_of(route.handler).public}
    assert public == {key for key, operation in operations.items() if operation.get("security") == []}
    assert public == PUBLIC
    stranger, trap, jobs = Http(ring.urls[0], None), tmp_path / "ran", http("GET", "/jobs").json()
    headers = {"Authorization": credentials} if credentials else {}
    source = f"open({str(trap)!r}, 'w')"
    bodies = {
        "text/x-python": source,
        "application/json": {"input": "range:1", "source": source},
        MSGPACK: msgspec.msgpack.encode({"input": "range:1", "pickle": pickle.dumps(_Trap(trap))}),
    }
    for method, path in ROUTES:
        for kind, body in bodies.items():
            reply = stranger(method, filled(path), body, headers | {"Content-Type": kind})
            assert reply.status == 401 or (method, path) in PUBLIC, (method, path)
        if method == "GET" and (method, path) not in PUBLIC:
            assert stranger("HEAD", filled(path), None, headers).status == 401
    assert not trap.exists() and len(http("GET", "/jobs").json()) == len(jobs)
    http("POST", "/jobs", bodies["application/json"])
    assert trap.exists()


@pytest.mark.slow
def test_bytes_that_are_not_utf8_are_never_a_fault(lone_node, operations):
    """HTTP clients, and so schemathesis, cannot send them."""
    node, faults = lone_node(), []
    node("PUT", "/buckets/absent/_design/absent", {"views": {"absent": {"map": "function (doc) {}"}}})
    common = [
        "Accept",
        "Content-Type",
        "Content-Encoding",
        "Origin",
        "Ringmr-Ring",
        "Sec-Fetch-Site",
        "Upgrade",
    ]
    for (method, path), operation in operations.items():
        requests = [(filled(path), f"{name}: \xff\r\n") for name in common]
        for bad, each in product(["\xff", "%ff", "%00", "%ed%a0%80"], operation["parameters"]):
            name = each["name"]
            requests.append(
                {
                    "path": (filled(path, **{name: bad}), ""),
                    "query": (f"{filled(path)}?{name}={bad}", ""),
                    "header": (filled(path), f"{name}: {bad}\r\n"),
                }[each["in"]]
            )
        body = "[]" if "leases" in path else "{}"
        for target, header in requests:
            with node.socket() as connection:
                head = (
                    f"{method} {target} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {node.token}\r\n{header}"
                )
                connection.sendall(f"{head}Content-Length: 2\r\n\r\n{body}".encode("latin-1"))
                if connection.recv(12)[9:] in (b"", b"500"):
                    faults.append((method, target, header))
    assert faults == [] and node.serves()
