"""MongoDB's mapReduce. Expected values are written by hand."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringmr.errors import BadInput
from ringmr_node.frontends.mongodb import reducing
from ringmr_node.frontends.mongodb.extended import DIALECT
from ringmr_node.frontends.mongodb.matching import matcher, rank
from ringmr_node.frontends.scripts.script import Function, load

ORDERS = {
    "1": {"who": "ann", "price": 10, "tags": ["x", "y"]},
    "2": {"who": "bob", "price": 7, "tags": []},
    "3": {"who": "ann", "price": 30, "tags": ["y"]},
    "4": {"who": "ann", "price": 2},
}
SUM = {
    "map": "function () { emit(this.who, this.price) }",
    "reduce": "function (key, values) { return Array.sum(values) }",
}


@pytest.fixture(scope="module", autouse=True)
def _orders(ring):
    ring.bucket("mongo-orders").put_many(ORDERS)


@pytest.fixture
def command(http):
    return lambda bucket="mongo-orders", **fields: http(
        "POST", f"/buckets/{bucket}/mapreduce", SUM | fields
    ).json()


def pairs(reply):
    assert reply["ok"] == 1, reply
    return [(each["_id"], each["value"]) for each in reply["results"]]


def test_inline(command, bucket):
    results = [{"_id": "ann", "value": 42}, {"_id": "bob", "value": 7}]
    assert command(out={"inline": 1}) == {"results": results, "ok": 1}
    assert pairs(command(query={"tags": "y", "_id": {"$ne": "1"}})) == [("ann", 30)]
    assert pairs(command(sort={"price": -1}, limit=2)) == [("ann", 40)]
    assert pairs(command(sort={"price": 1}, reduce="(key, values) => values.join()")) == [
        ("ann", "2,10,30"),
        ("bob", "7"),
    ]
    assert pairs(command(scope={"rate": 2}, finalize="(key, total) => total * rate")) == [
        ("ann", 84),
        ("bob", 14),
    ]
    python = {"map": "def map(doc):\n    yield doc['who'], 1", "reduce": "lambda key, values: sum(values)"}
    assert pairs(command(language="python", **python)) == [("ann", 3), ("bob", 1)]
    assert pairs(command(bucket.name)) == pairs(command(query={"who": "nobody"})) == []


def test_keys_are_equal_and_ordered_as_in_mongodb(command, ring, name):
    keys = [None, 1, "1", "B", "a", {"a": 1, "b": 2}, {"b": 2, "a": 1}, [1], False, True]
    map = f"function () {{ {json.dumps(keys[::-1])}.forEach(key => emit(key, 1)); emit(1.0, 1) }}"
    expected = [(key, 8 if at == 1 else 4) for at, key in enumerate(keys)]
    assert json.dumps(pairs(command(map=map))) == json.dumps(expected)
    command(map=map, out=name)
    assert ring.bucket(name).get("1") == {"_id": 1, "value": 8}
    assert json.dumps(pairs(command(name, map="function () { emit(this._id, this.value) }"))) == json.dumps(
        expected
    )


def test_nan_and_dates_survive_between_calls(command):
    lengths = "function () { emit('all', {n: this.tags?.length + 0}); emit('all', {n: 1}) }"
    total = "(key, values) => ({n: Array.sum(values.map(value => value.n))})"
    assert pairs(command(map=lengths, reduce=total)) == [("all", {"n": {"$numberDouble": "NaN"}})]
    dates = "function () { emit(new Date(0), new Date(this.price)) }"
    latest = "(key, dates) => new Date(Math.max(...dates.map(date => date.getTime())))"
    assert pairs(command(map=dates, reduce=latest)) == [
        ({"$date": "1970-01-01T00:00:00.000Z"}, {"$date": "1970-01-01T00:00:00.030Z"})
    ]


def test_out_modes(command, bucket):
    def stored():
        return {key: document["value"] for key, document in bucket.items()}

    bucket.put_many({"ann": {"value": 100}, "cy": {"value": 1}})
    assert command(out={"reduce": bucket.name}, finalize="(key, total) => -total") == {
        "result": bucket.name,
        "ok": 1,
    }
    assert stored() == {"ann": -142, "bob": -7, "cy": 1}
    command(out={"merge": bucket.name}, query={"who": "ann"})
    assert stored() == {"ann": 42, "bob": -7, "cy": 1}
    command(out={"replace": bucket.name}, query={"who": "bob"})
    assert dict(bucket.items()) == {"bob": {"_id": "bob", "value": 7}}
    command(out=bucket.name, query={"who": "nobody"})
    assert stored() == {}


def test_a_resent_command_reduces_once(http, ring, bucket):
    for url in ring.urls[:2]:
        http.url = url
        body = SUM | {"out": {"reduce": bucket.name}}
        assert (
            http("POST", "/buckets/mongo-orders/mapreduce", body, {"Idempotency-Key": bucket.name}).status
            == 200
        )
    assert bucket.get("ann")["value"] == 42


def test_errors(command, bucket):
    bucket.put("kept", 1)
    failed = command(map="function () { emit(this.tags.length, 1) }", out=bucket.name)
    assert (failed["ok"], failed["codeName"], bucket.get("kept")) == (0, "JSInterpreterFailure", 1)
    assert "document '4': TypeError" in failed["errmsg"]
    assert 'key "bob": no' in command(reduce="(key) => { if (key == 'bob') throw 'no' }")["errmsg"]
    assert command("mongo-absent")["codeName"] == "NamespaceNotFound"
    for fields, named in [
        ({"collation": {}}, "collation"),
        ({"out": {"merge": "a", "db": "b"}}, "db"),
        ({"out": {}}, "out"),
        ({"query": {"$where": "true"}}, "$where"),
        ({"query": {"a": {"$gt": {"$date": "soon"}}}}, "$date"),
        ({"finalize": "function ("}, "SyntaxError"),
    ]:
        assert named in command(**fields)["errmsg"]


def test_a_key_with_many_values_is_reduced_in_parts(monkeypatch):
    monkeypatch.setattr(reducing, "_CALL_BYTES", 1000)
    script = load(
        Function("f", "javascript", "(key, values) => values.length > 20 ? NaN : Array.sum(values)", DIALECT)
    )
    assert reducing.reduced(script, [b"1", b"2"], [[b"1"], [b"2"] * 500]) == [b"1", b"1000"]


DOCUMENTS = [
    {},
    {"a": None},
    {"a": 1},
    {"a": True},
    {"a": "1"},
    {"a": [1, 9]},
    {"a": []},
    {"a": {"b": 5, "c": 1}},
    {"a": [{"b": 5}, {"c": 1}]},
    {"a": [[1], "X"]},
]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"a": 1}, "25"),
        ({"a": True}, "3"),
        ({"a": None}, "01"),
        ({"a": [1]}, "9"),
        ({"a": {"c": 1, "b": 5}}, ""),
        ({"a": {"$ne": 1}}, "01346789"),
        ({"a": {"$gt": 0}}, "25"),
        ({"a": {"$gte": ""}}, "49"),
        ({"a": {"$lte": None}}, "01"),
        ({"a": {"$gt": 2, "$lt": 8}}, "5"),
        ({"a": {"$elemMatch": {"$gt": 2, "$lt": 8}}}, ""),
        ({"a": {"$elemMatch": {"$eq": 1}}}, "5"),
        ({"a": {"$elemMatch": {"b": 5, "c": 1}}}, ""),
        ({"a": {"$elemMatch": {"b": {"$gte": 5}}}}, "8"),
        ({"a.b": 5, "a.c": 1}, "78"),
        ({"a.1": 9}, "5"),
        ({"a.0.b": {"$exists": True}}, "8"),
        ({"a.b": None}, "012348"),
        ({"a": {"$in": [None, 9]}}, "015"),
        ({"a": {"$nin": [None, 1.0]}}, "346789"),
        ({"a": {"$exists": False}}, "0"),
        ({"a": {"$all": [9, 1]}}, "5"),
        ({"a": {"$all": []}}, ""),
        ({"a": {"$size": 0}}, "6"),
        ({"a": {"$type": ["bool", 2]}}, "349"),
        ({"a": {"$mod": [4, 1]}}, "25"),
        ({"a": {"$regex": "^x", "$options": "i"}}, "9"),
        ({"a": {"$not": {"$type": "array"}}}, "012347"),
        ({"$or": [{"a": 9}, {"$and": [{"a": "1"}]}]}, "45"),
        ({"$nor": [{"a": {"$exists": 1}}]}, "0"),
    ],
)
def test_queries(query, expected):
    matches = matcher(json.dumps(query).encode())
    assert "".join(str(at) for at, document in enumerate(DOCUMENTS) if matches(document)) == expected


def test_sort_order():
    def order(direction):
        return "".join(map(str, sorted(range(10), key=lambda at: rank(DOCUMENTS[at], {"a": direction}))))

    assert (order(1), order(-1)) == ("6012549873", "3987452016")


NAMES = (
    "a a.b a.0 $eq $ne $gt $in $nin $and $or $not $exists $type $mod $regex $options $all $elemMatch $size"
)
QUERIES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text("a(i", max_size=2),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(NAMES.split()), inner, max_size=2)
    ),
    max_leaves=5,
)


@given(QUERIES)
def test_any_condition_is_refused_or_is_the_opposite_of_its_negation(condition):
    try:
        matches = matcher(json.dumps({"a": condition}).encode())
    except BadInput:
        return
    opposite = matcher(json.dumps({"$nor": [{"a": condition}]}).encode())
    assert all(matches(document) is not opposite(document) for document in DOCUMENTS)


@pytest.mark.parametrize("path", ["$natural", "", "tags."])
def test_a_sort_by_what_is_no_field_is_refused(command, path):
    assert f"{path!r} is not supported" in command(sort={path: -1}, limit=1)["errmsg"]
