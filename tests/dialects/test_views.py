"""CouchDB's views over HTTP and in the client. Expected values are written by hand."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest

import ringmr

SALES = {
    "a": {"day": [2024, 1, 5], "amount": 10},
    "b": {"day": [2024, 1, 5], "amount": 5},
    "c": {"day": [2024, 2, 1], "amount": 1},
    "d": {"day": [2025, 1, 1], "amount": 100},
    "e": {"note": "no day"},
}
BY_DAY = "function (doc) { if (doc.day) emit(doc.day, doc.amount); }"
ASCENDING = [
    *(None, False, True, -1e300, -2, 0, 1, 1.5, 2, 10),
    *("", " ", "_", "-", "1", "10", "2", "a", "A", "á", "aa", "b", "B", "ba", "z", "я"),
    *([], [None], ["a"], ["b"], ["b", "c"], ["b", "c", "a"], ["b", "d"], ["b", {}], [[]]),
    *({}, {"a": 1}, {"a": 2}, {"b": 1}, {"b": 2}, {"b": 2, "a": 1}, {"b": 2, "c": 2}),
]


@pytest.fixture(scope="module")
def sales(ring):
    bucket = ring.bucket("view-sales")
    bucket.put_many(SALES)
    reducers = {
        "sum": "_sum",
        "count": "_count",
        "stats": "_stats",
        "distinct": "_approx_count_distinct",
        "script": "function (keys, values, again) { return again ? sum(values) : keys.length }",
        "rows": None,
    }
    bucket.views.define("d", {name: {"map": BY_DAY, "reduce": each} for name, each in reducers.items()})
    return bucket


def get(http, view, **parameters):
    query = {
        name: each if "doc" in name and name != "include_docs" else json.dumps(each)
        for name, each in parameters.items()
    }
    return http("GET", f"/buckets/view-sales/_design/d/_view/{view}?{urlencode(query)}")


def pairs(rows):
    return [(row.key, row.value) for row in rows]


def test_a_reply_has_couchdbs_shape(http, sales):
    row = {"id": "c", "key": [2024, 2, 1], "value": 1, "doc": {"_id": "c", **SALES["c"]}}
    assert get(http, "rows", key=[2024, 2, 1], include_docs=True).json() == {
        "total_rows": 4,
        "offset": 2,
        "rows": [row],
    }
    assert get(http, "sum").json() == {"rows": [{"key": None, "value": 116}]}
    assert get(http, "sum", key="absent").json() == {"rows": []}


@pytest.mark.parametrize(
    ("parameters", "ids", "offset"),
    [
        ({}, "abcd", 0),
        ({"descending": True}, "dcba", 0),
        ({"skip": 1, "limit": 2}, "bc", 1),
        ({"limit": 0}, "", 0),
        ({"skip": 9}, "", 4),
        ({"startkey": [2024], "endkey": [2024, {}]}, "abc", 0),
        ({"start_key": [2024, 2], "end_key": [2025, 1, 1], "inclusive_end": False}, "c", 2),
        ({"startkey": [2024, 2, 1], "descending": True}, "cba", 1),
        ({"endkey": [2024, 2, 1], "descending": True, "inclusive_end": False}, "d", 0),
        ({"startkey": [2024, 1, 5], "startkey_docid": "b"}, "bcd", 1),
        ({"endkey": [2024, 1, 5], "end_key_doc_id": "a"}, "a", 0),
        ({"startkey": [2024, 1, 5], "startkey_docid": "a", "descending": True}, "a", 3),
        ({"keys": [[2025, 1, 1], None, [2024, 1, 5], [2025, 1, 1]]}, "dabd", 3),
        ({"keys": []}, "", 0),
        ({"key": None}, "", 0),
    ],
)
def test_ranges(http, sales, parameters, ids, offset):
    reply = get(http, "rows", **parameters).json()
    assert ("".join(row["id"] for row in reply["rows"]), reply["offset"]) == (ids, offset)
    assert "".join(row.id for row in sales.views.query("d", "sum", reduce=False, **parameters)) == ids


def test_reducers_and_groups(sales):
    def query(view, **parameters):
        return pairs(sales.views.query("d", view, **parameters))

    assert query("sum", group=True) == [([2024, 1, 5], 15), ([2024, 2, 1], 1), ([2025, 1, 1], 100)]
    assert query("sum", group_level=1, descending=True) == [([2025], 100), ([2024], 16)]
    assert query("count", group_level=2, skip=1, limit=1) == [([2024, 2], 1)]
    assert query("script", group_level=1) == [([2024], 3), ([2025], 1)]
    assert query("sum", keys=[[2025, 1, 1], [2024, 1, 5]], group=True) == [
        ([2025, 1, 1], 100),
        ([2024, 1, 5], 15),
    ]
    assert query("stats", endkey=[2025]) == [
        (None, {"sum": 16, "count": 3, "min": 1, "max": 10, "sumsqr": 126})
    ]
    assert query("distinct") == [(None, 3)]


@pytest.mark.parametrize(
    ("view", "parameters", "named"),
    [
        ("sum", {"include_docs": True}, "include_docs"),
        ("rows", {"group": True}, "group"),
        ("rows", {"reduce": True}, "reduce"),
        ("rows", {"startkey": 2, "endkey": 1}, "startkey"),
        ("rows", {"startkey": 1, "endkey": 2, "descending": True}, "descending"),
        ("rows", {"keys": [1], "key": 1}, "keys"),
        ("sum", {"keys": [1, 2]}, "group=true"),
        ("rows", {"limit": -1}, "limit"),
        ("rows", {"conflicts": True}, "conflicts"),
    ],
)
def test_a_bad_query_is_refused_by_name(http, sales, view, parameters, named):
    reply = get(http, view, **parameters)
    assert (reply.status, reply.json()["error"]) == (400, "query_parse_error")
    assert named in reply.json()["reason"]


def test_keys_go_by_couchdbs_collation(bucket):
    bucket.put_many({f"k{at * 7 % 43}": {"key": key} for at, key in enumerate(ASCENDING)})
    for map, language in [("doc => emit(doc.key, 1)", None), ("lambda doc: [(doc['key'], 1)]", "python")]:
        rows = bucket.views.temporary(map, "_count", language, group=True)
        assert json.dumps(pairs(rows)) == json.dumps([(key, 1) for key in ASCENDING])


def test_sums_of_arrays_and_objects(bucket):
    values = [
        ("list", [1, 2]),
        ("list", 10),
        ("list", [0, 0, 3]),
        ("object", {"a": 1}),
        ("object", {"a": 2, "b": 5}),
    ]
    bucket.put_many({str(at): {"k": k, "v": v} for at, (k, v) in enumerate(values)})
    rows = bucket.views.temporary("d => emit(d.k, d.v)", "_sum", group=True)
    assert pairs(rows) == [("list", [11, 2, 3]), ("object", {"a": 3, "b": 5})]


def test_a_query_maps_only_what_changed(bucket):
    bucket.put_many({str(n): {"n": n} for n in range(50)})
    bucket.views.define("d", {"v": {"map": "doc => emit(doc.n, Math.random())"}})
    before = dict(pairs(bucket.views.query("d", "v")))
    bucket.put("3", {"n": 100})
    bucket.delete("4")
    assert dict(pairs(bucket.views.query("d", "v", update=False))) == before
    after = dict(pairs(bucket.views.query("d", "v")))
    del before[3], before[4], after[100]
    assert after == before


def test_design_documents(http, bucket):
    path = f"/buckets/{bucket.name}/_design/d"
    bucket.put("k", {"n": 2})
    views = {
        "lib": {"m": "exports.twice = n => 2 * n"},
        "v": {"map": "d => emit(require('views/lib/m').twice(d.n))"},
    }
    first = http("PUT", path, {"views": views, "note": 1})
    rev = first.json()["rev"]
    assert (first.status, http("GET", path).json()) == (
        201,
        {"_id": "_design/d", "_rev": rev, "views": views, "note": 1},
    )
    assert pairs(bucket.views.query("d", "v")) == [(4, None)]
    changed = {
        "_rev": rev,
        "views": {"v": {"map": "function id(d) { return d._id }\nfunction (d) { emit(id(d)) };"}},
    }
    assert [http("PUT", path, changed).status for _ in range(2)] == [201, 409]
    assert pairs(bucket.views.query("d", "v")) == [("k", None)]
    assert list(bucket.keys()) == ["k"]
    for bad, named in [
        ({"views": {"v": {"map": "function ("}}}, "SyntaxError"),
        ({"views": {"v": {"map": "d => 1", "reduce": "_top"}}}, "_top"),
        ({"language": "erlang"}, "erlang"),
        ({"validate_doc_update": "function ("}, "validation"),
    ]:
        reply = http("PUT", path, bad)
        assert reply.status == 400 and named in reply.json()["reason"]
    assert http("GET", f"{path}/_view/other").json()["error"] == "not_found"
    bucket.drop()
    assert http("GET", path).status == 404


def test_a_document_on_which_the_map_throws_is_skipped_and_counted(http, bucket):
    bucket.put_many({"good": {"a": {"b": 1}}, "bad": {}})
    bucket.views.define("d", {"v": {"map": "d => { emit('before'); emit(d.a.b) }"}})
    with pytest.warns(UserWarning, match="'bad': TypeError"):
        rows = bucket.views.query("d", "v")
    assert ([row.id for row in rows], rows.skipped) == (["good", "good"], 1)
    assert http("GET", f"/buckets/{bucket.name}/_design/d/_view/v").headers["Ringmr-Skipped"] == "1"
    assert bucket.views.info("d")["v"]["errors"][0]["id"] == "bad"
    bucket.put("bad", {"a": {}})
    assert bucket.views.info("d") == {"v": {"total_rows": 4, "skipped": 0, "errors": []}}


def test_a_reduce_error_names_the_document_and_spares_other_ranges(bucket):
    bucket.put_many({f"k{n}": {"n": n, "v": "text" if n == 7 else 1} for n in range(300)})
    bucket.views.define("d", {"v": {"map": "d => emit(d.n, d.v)", "reduce": "_sum"}})
    with pytest.raises(ringmr.RingError, match='"k7": _sum takes numbers'):
        bucket.views.query("d", "v")
    assert pairs(bucket.views.query("d", "v", startkey=8)) == [(None, 292)]


def test_python_functions_and_values_that_are_not_objects(bucket):
    def roots(doc):
        yield doc["_id"], math.sqrt(float(doc["value"]))

    def total(keys, values):
        return sum(values)

    bucket.put_many({"number": 9, "text": "16"})
    assert pairs(bucket.views.temporary(roots, total)) == [(None, 7)]
    with pytest.raises(ringmr.RingError, match="`SALES` from outside"):
        bucket.views.temporary(test_a_reply_has_couchdbs_shape)


def test_odd_text_and_linked_documents(bucket):
    bucket.put_many({"a\0b": {"s": "😀x\0y", "to": "other"}, "other": {"s": "", "to": "absent"}})
    rows = bucket.views.temporary("d => emit([d.s[0], d.s], {_id: d.to})", include_docs=True)
    assert [(row.id, row.key, row.doc and row.doc["_id"]) for row in rows] == [
        ("other", [None, ""], None),
        ("a\0b", ["\ud83d", "😀x\0y"], "other"),
    ]


def test_a_large_reply_is_whole_and_in_order(bucket):
    bucket.put_many({str(n): {"n": n} for n in range(300)})
    map = "d => { for (let i = 0; i < 50; i++) emit(i * 300 + d.n, 'x'.repeat(300)) }"
    assert [row.key for row in bucket.views.temporary(map)] == list(range(15_000))
    rows = bucket.views.temporary(map, "_count", group=True, descending=True, skip=10)
    assert pairs(rows) == [(n, 1) for n in reversed(range(14_990))]


def test_a_query_during_writes_has_every_document_once(bucket):
    keys = list(map(str, range(400)))
    bucket.put_many(dict.fromkeys(keys, 0))
    bucket.views.define("d", {"v": {"map": "d => emit(d.value)"}})

    def watch():
        while not writing.done():
            least = acknowledged[-1]
            rows = bucket.views.query("d", "v")
            assert sorted(row.id for row in rows) == sorted(keys) and rows[0].key >= least

    def write():
        for version in range(1, 12):
            bucket.put_many(dict.fromkeys(keys, version))
            acknowledged.append(version)

    acknowledged = [0]
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        for each in [writing, pool.submit(watch), pool.submit(watch)]:
            each.result()
    assert {row.key for row in bucket.views.query("d", "v")} == {11}


@pytest.mark.parametrize(("reducer", "value"), [("_sum", 1e308), ("_stats", 1e200)])
def test_a_sum_that_overflows_is_an_error_and_not_null(ring, name, reducer, value):
    (bucket := ring.bucket(name)).put_many({"a": {"n": value}, "b": {"n": value}})
    with pytest.raises(ringmr.RingError, match="too large"):
        bucket.views.temporary("doc => emit(null, doc.n)", reducer)


def test_descending_reverses_the_keys_too(sales):
    keys = [[2024, 1, 5], [2025, 1, 1], [2024, 2, 1]]
    assert [row.id for row in sales.views.query("d", "rows", keys=keys, descending=True)] == list("cdba")
    groups = sales.views.query("d", "sum", keys=keys, descending=True, group=True)
    assert [row.key for row in groups] == keys[::-1]


def test_parameters_are_read_as_couchdb_reads_them(http, sales):
    def ids(**parameters):
        return "".join(row["id"] for row in get(http, "rows", **parameters).json()["rows"])

    assert ids(startkey=[2024], key=[2024, 2, 1]) == "c"
    assert ids(key=[2024, 2, 1], startkey=[2024]) == "abc"
    assert ids(nonce=1, _=2, start_key=[2024, 1, 5], start_key_docid="b") == "bcd"
    assert "`startkey`" in get(http, "rows", startKey=1).json()["reason"]


def test_reducers_that_choose_values(bucket):
    rows = sorted(([n % 3, n // 7], f"k{n}", n * 37 % len(ASCENDING)) for n in range(400))
    bucket.put_many({id: {"key": key, "value": ASCENDING[at]} for key, id, at in rows})
    choices = {
        "_first": lambda ranks: ASCENDING[ranks[0]],
        "_last\nof each": lambda ranks: ASCENDING[ranks[-1]],
        "_top_30": lambda ranks: [ASCENDING[at] for at in sorted(set(ranks))[::-1][:30]],
        "_bottom_3": lambda ranks: [ASCENDING[at] for at in sorted(set(ranks))[:3]],
    }
    for reducer, choose in choices.items():
        found = bucket.views.temporary("d => emit(d.key, d.value)", reducer, group_level=1, descending=True)
        expected = [([group], choose([at for key, _, at in rows if key[0] == group])) for group in (2, 1, 0)]
        assert json.dumps(pairs(found)) == json.dumps(expected)


def test_long_integers_and_bytes_in_documents(bucket):
    bucket.put_many({"bytes": b"\xff", "long": 2**53 + 1})
    binary = {"$binary": {"base64": "/w==", "subType": "00"}}
    rows = bucket.views.temporary("d => emit(d._id, d.value)", include_docs=True)
    assert [(row.value, row.doc["value"]) for row in rows] == [(binary, binary), (2**53, 2**53 + 1)]
    rows = bucket.views.temporary("lambda d: [(d['_id'], d['value'])]", language="python")
    assert [row.value for row in rows] == [binary, 2**53 + 1]
