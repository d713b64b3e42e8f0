"""CouchDB's own clients, unchanged."""

import base64
import json
import os
import random
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import aiocouch
import cloudant
import couchdb
import pycouchdb
import pytest
from couchdb.design import ViewDefinition

from support.interfaces import Http

BY_KIND = {"map": "function (doc) { emit(doc.kind, doc) }", "reduce": "_count"}


def url_of(ring, root="/couchdb", node=0):
    return ring.urls[node].replace("//", f"//admin:{ring.token}@") + root


@pytest.fixture
def db(ring, name):
    return couchdb.Server(url_of(ring)).create(name)


@pytest.mark.parametrize("root", ["/couchdb", "/buckets/"])
def test_databases_documents_and_revisions(ring, name, root):
    server = couchdb.Server(url_of(ring, root))
    assert name not in server and len(set(server.uuids(3))) == 3
    db = server.create(name)
    with pytest.raises(couchdb.PreconditionFailed):
        server.create(name)
    assert name in list(server) and couchdb.Server(url_of(ring)).version_info() >= (3,)
    db["a/b é+"] = doc = {"n": 1}
    stale = dict(doc)
    assert db.save(doc | {"n": 2})[1].startswith("2-") and doc["_rev"].startswith("1-")
    for attempt in (lambda: db.save(stale), lambda: db.delete(stale), lambda: db.save({"_id": doc["_id"]})):
        with pytest.raises(couchdb.ResourceConflict):
            attempt()
    assert [each["n"] for each in db.revisions(doc["_id"])] == [2]
    made, rev = db.save({})
    assert db[made] == {"_id": made, "_rev": rev} and len(db) == 2 and db.compact()
    del db[doc["_id"]]
    with pytest.raises(couchdb.ResourceNotFound, match="deleted"):
        db[doc["_id"]]
    assert db.save({"_id": doc["_id"]})[1].startswith("4-")
    for bad, named in [
        ({"_x": 1}, "_x"),
        ({"_attachments": {"a": {}}}, "_attachments"),
        ({"_id": "_b"}, "_b"),
    ]:
        with pytest.raises(couchdb.ServerError, match=named):
            db.save(bad)
    with pytest.raises(couchdb.ServerError, match="_find"):
        db.find({"selector": {}})
    del server[name]
    with pytest.raises(couchdb.ResourceNotFound, match="no bucket"):
        db.save({})


def test_a_password_and_accept_do_not_change_the_replies_below_buckets(ring, name):
    password = base64.b64encode(f"me:{ring.token}".encode()).decode()
    headers = {"Authorization": f"Basic {password}", "Accept": "application/json"}

    def ask(method, path="", body=None):
        return Http(ring.urls[0], None)(method, f"/buckets/{name}{path}", body, headers)

    assert [ask("PUT").status for _ in range(2)] == [204, 204]
    ring.bucket(name).put("a", {"kind": "a"})
    assert ask("GET").json().keys() == {"name", "keys", "size"}
    assert [ask("PUT", "/_design/d", {"views": {"v": BY_KIND}}).status for _ in range(2)] == [201, 201]
    (row,) = ask("GET", "/_design/d/_view/v?reduce=false&include_docs=true").json()["rows"]
    assert row["doc"] == {"_id": "a", "kind": "a"}
    assert ask("DELETE", "/_design/d").status == 200
    assert ask("DELETE").status == 204
    assert name in ask("GET").json()["error"]


def test_a_value_that_another_client_wrote_is_a_document_with_a_revision(ring, db):
    bucket = ring.bucket(db.name)
    bucket.put("keys", {"n": 1})
    db.save(doc := db["keys"] | {"n": 2})
    bucket.update("keys", lambda value: value | {"n": 3})
    with pytest.raises(couchdb.ResourceConflict):
        db.save(doc)
    (row,) = db.query("doc => emit(null, doc)")
    db.save(row.value | {"n": row.value["n"] + 1})
    assert bucket.get("keys")["n"] == 4


def test_no_increment_is_lost_among_writers_on_different_nodes(ring, db):
    db["counter"] = {"n": 0}

    def add_five(node):
        own, added = couchdb.Server(url_of(ring, node=node))[db.name], 0
        while added < 5:
            with suppress(couchdb.ResourceConflict):
                own.save((doc := own["counter"]) | {"n": doc["n"] + 1})
                added += 1

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(add_five, range(3)))
    assert (db["counter"]["n"], db["counter"].rev[:3]) == (15, "16-")


def test_bulk_writes_and_all_docs_agree_with_a_sorted_list(db):
    ids = [*"AZaz~é", "a b", "ab", "0", "_design/d"]
    docs = [{"_id": id} for id in [*ids, "gone"]]
    assert all(ok for ok, _, _ in db.update(docs))
    outcomes = db.update([{"_id": "a"}, docs[-1] | {"_deleted": True}, docs[0], dict(docs[0])])
    assert [ok for ok, _, _ in outcomes] == [False, True, True, False]
    assert isinstance(outcomes[0][2], couchdb.ResourceConflict) and list(db) == sorted(ids)
    rows = list(db.view("_all_docs", keys=["A", "gone", "never", 1, "_design/d"], include_docs=True))
    assert [row.doc and row.doc.rev for row in rows] == [docs[0]["_rev"], None, None, None, docs[-2]["_rev"]]
    assert rows[1].value["deleted"] and rows[2].error == rows[3].error == "not_found"
    chance = random.Random(1)
    for _ in range(40):
        backward, closed, skip, limit = (
            *chance.choices([True, False], k=2),
            *chance.choices([0, 1, 3, 20], k=2),
        )
        first, last = sorted(chance.choices([*ids, "", "b"], k=2), reverse=backward)
        order = sorted(ids, reverse=backward)
        before = [id for id in order if (id > first if backward else id < first)]
        within = [id for id in order[len(before) :] if (id > last if backward else id < last)]
        within += [last] * (closed and last in ids)
        result = db.view(
            "_all_docs",
            startkey=first,
            endkey=last,
            descending=backward,
            inclusive_end=closed,
            skip=skip,
            limit=limit,
        )
        assert [row.id for row in result] == within[skip:][:limit]
        assert (result.total_rows, result.offset) == (len(ids), min(len(ids), len(before) + skip))


def test_design_documents_keep_their_other_members_and_validate(db):
    db.update([{"kind": kind} for kind in "aab"])
    design = {
        "views": {"by_kind": BY_KIND},
        "filters": {"all": "function () { return true }"},
        "shows": {},
        "options": {"partitioned": False},
        "validate_doc_update": """function (doc, old) {
            if (!doc._deleted && !doc.kind) throw {forbidden: 'no kind'};
            if (old && old.kind == 'b') throw {unauthorized: 'frozen'} }""",
    }
    db["_design/d"] = dict(design)
    with pytest.raises(couchdb.ResourceConflict):
        db["_design/d"] = dict(design)
    ViewDefinition("d", "ids", "function (doc) { emit(doc._id) }").sync(db)
    assert db["_design/d"]["filters"] == design["filters"] and len(list(db.iterview("d/ids", 2))) == 3
    assert [(row.key, row.value) for row in db.view("d/by_kind", group=True)] == [("a", 2), ("b", 1)]
    rows = list(db.view("d/by_kind", reduce=False, include_docs=True))
    with pytest.raises(couchdb.Forbidden, match="no kind"):
        db.save({})
    with pytest.raises(couchdb.Unauthorized, match="frozen"):
        db.delete(rows[2].doc)
    assert [ok for ok, _, _ in db.update([rows[0].value, rows[1].doc | {"kind": None}])] == [True, False]
    db.save(db["_design/d"] | {"options": {"local_seq": True}})
    with pytest.raises(couchdb.ServerError, match="local_seq"):
        list(db.view("d/ids"))
    del db["_design/d"]
    db.save({})


@pytest.mark.parametrize(("root", "method"), [("/couchdb/", "basic"), ("/buckets", "session")])
def test_pycouchdb(ring, name, root, method):
    server = pycouchdb.Server(url_of(ring, root), authmethod=method)
    db = server.create(name)
    docs = db.save_bulk([{"kind": "a"}, {"kind": "b"}])
    db.save({"_id": "_design/d", "views": {"v": BY_KIND}})
    db.save(docs[0])
    with pytest.raises(pycouchdb.exceptions.Conflict):
        db.save(docs[0])
    db.delete_bulk(docs[1:])
    assert list(db.query("d/v", group="true")) == [{"key": "a", "value": 1}]
    assert {row["id"] for row in db.all()} == {docs[0]["_id"], "_design/d"} and len(db) == 2
    server.delete(name)


def test_cloudant(ring, name):
    with cloudant.couchdb("admin", ring.token, url=f"{ring.urls[0]}/couchdb") as client:
        db = client.create_database(name)
        doc = db.create_document({"_id": "x", "kind": "a"})
        doc["kind"] = "b"
        doc.save()
        with cloudant.design_document.DesignDocument(db, "d") as design:
            design.add_view("v", BY_KIND["map"], "_count")
        assert db.get_view_result("d", "v", group=True)[:] == [{"key": "b", "value": 1}]
        assert [each["_id"] for each in db] == ["_design/d", "x"] and client.session()["ok"]
        doc.delete()
        client.delete_database(name)


async def test_aiocouch(ring, name):
    async with aiocouch.CouchDB(f"{ring.urls[0]}/couchdb", user="admin", password=ring.token) as server:
        await server.check_credentials()
        db = await server.create(name)
        async with db.create_docs(["x", "y"]) as bulk:
            async for doc in bulk:
                doc["kind"] = "a"
        await (await db.design_doc("d")).create_view("v", map_function=BY_KIND["map"])
        async for doc in db.view("d", "v").docs(["a"]):
            await doc.delete()
        assert [id async for id in db.akeys()] == ["_design/d"]


NANO = """
const [url, name, password, view] = process.argv.slice(1);
const server = require("nano")({url, parseUrl: false});
(async () => {
  await server.auth("admin", password);
  await server.db.create(name);
  const db = server.use(name);
  await db.bulk({docs: [{_id: "x", kind: "a"}, {_id: "y", kind: "a"}]});
  await db.insert({views: {v: JSON.parse(view)}}, "_design/d");
  const conflict = await db.insert({_id: "x"}).catch((error) => error.statusCode);
  await db.destroy("y", (await db.get("y"))._rev);
  const fetched = (await db.fetch({keys: ["x"]})).rows[0].doc.kind, reduced = await db.view("d", "v");
  console.log(JSON.stringify([conflict, fetched, reduced.rows, (await db.list()).total_rows]));
})();
"""


@pytest.mark.slow
def test_nano(ring, name):
    if not (shutil.which("node") and "NODE_PATH" in os.environ):
        pytest.skip("it needs node, and nano in NODE_PATH")
    command = ["node", "-e", NANO, "--", f"{ring.urls[0]}/couchdb", name, ring.token, json.dumps(BY_KIND)]
    assert json.loads(subprocess.check_output(command)) == [409, "a", [{"key": None, "value": 1}], 2]


def test_a_cookie_needs_the_token_and_serves_neither_browsers_nor_other_routes(ring):
    stranger, login = Http(ring.urls[0], None), {"name": "admin", "password": ring.token}
    assert stranger("POST", "/couchdb/_session", login | {"password": "wrong"}).status == 401
    pair, *attributes = stranger("POST", "/couchdb/_session", login).headers["Set-Cookie"].split("; ")
    assert {"Path=/couchdb", "HttpOnly", "SameSite=Strict"} < set(attributes) and ring.token not in pair
    cookie, value = {"Cookie": pair}, pair.partition("=")[2]
    assert stranger("GET", "/couchdb/_all_dbs", None, cookie).status == 200
    assert stranger("GET", "/couchdb/_all_dbs", None, {"Cookie": pair[:-1]}).status == 401
    assert (
        stranger("GET", "/jobs", None, cookie).status
        == Http(ring.urls[0], value)("GET", "/jobs").status
        == 401
    )
    for browser in (
        {"Origin": "http://localhost:1"},
        {"Origin": ring.urls[0]},
        {"Sec-Fetch-Site": "same-site"},
    ):
        refused = stranger("POST", "/couchdb/_session", login, browser)
        assert refused.status == 403 and "Set-Cookie" not in refused.headers
        assert stranger("GET", "/couchdb/_all_dbs", None, cookie | browser).status in (401, 403)
