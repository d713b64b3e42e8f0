"""Riak's /mapred. Expected values are written by hand."""

import email
import json

import pytest

from ringmr.errors import BadInput
from ringmr_node.frontends.riak.key_filters import key_filter
from ringmr_node.frontends.riak.objects import links_in

NUMBERS = {"n-1": 1, "n-2": 2, "n-3": 3, "n-10": 10, "other-2": 2}
VALUES = {"map": {"language": "javascript", "name": "Riak.mapValuesJson"}}


def phase(kind, function, **more):
    if function.startswith(f"{kind}_"):
        return {kind: {"language": "erlang", "module": "riak_kv_mapreduce", "function": function, **more}}
    return {kind: {"name" if function.startswith("Riak.") else "source": function, **more}}


@pytest.fixture(scope="module", autouse=True)
def _numbers(ring):
    ring.bucket("riak-numbers").put_many(NUMBERS)


@pytest.fixture
def mapred(http):
    def run(inputs, *query):
        reply = http("POST", "/mapred", {"inputs": inputs, "query": query})
        assert reply.status == 200, reply.body
        return reply.json()

    return run


@pytest.mark.parametrize(
    ("phases", "expected"),
    [
        ([phase("reduce", "Riak.reduceSum")], [18]),
        ([phase("reduce", "Riak.reduceMin", keep=True), phase("reduce", "Riak.reduceMax")], [[1], [1]]),
        ([phase("reduce", "Riak.reduceMax")], [10]),
        ([phase("reduce", "Riak.reduceSort")], [1, 10, 2, 2, 3]),
        ([phase("reduce", "Riak.reduceSort", arg="function (a, b) { return b - a }")], [10, 3, 2, 2, 1]),
        ([phase("reduce", "Riak.reduceNumericSort"), phase("reduce", "Riak.reduceLimit", arg=3)], [1, 2]),
        ([phase("reduce", "reduce_sort"), phase("reduce", "Riak.reduceSlice", arg=[2, 4])], [2, 3]),
        ([phase("reduce", "reduce_set_union"), phase("reduce", "reduce_sum")], [16]),
        ([phase("reduce", "values => values.map(String)"), phase("reduce", "reduce_count_inputs")], [5]),
        ([phase("reduce", "(values, arg) => [values.length * arg]", arg=2)], [10]),
        (
            [phase("reduce", "values => values.map(n => ['all', n])"), phase("reduce", "reduce_plist_sum")],
            [["all", 18]],
        ),
        (
            [phase("reduce", "lambda values: [sum(values)]", language="python", arg={"do_prereduce": True})],
            [18],
        ),
    ],
)
def test_reduce_phases(mapred, phases, expected):
    assert mapred("riak-numbers", VALUES, *phases) == expected


def test_input_forms(mapred):
    filtered = {"bucket": "riak-numbers", "key_filters": [["tokenize", "-", 2], ["string_to_int"], ["eq", 2]]}
    assert sorted(mapred(filtered)) == [["riak-numbers", "n-2"], ["riak-numbers", "other-2"]]
    assert mapred("riak-absent", VALUES, phase("reduce", "values => [values]")) == [[]]
    assert mapred([], VALUES) == []
    listed = [["riak-numbers", "n-3", {"times": 2}], ["riak-numbers", "n-1"], ["riak-numbers", "gone", 7]]
    map = "(object, keydata, arg) => [[object.bucket, object.key, object.values[0].data, keydata, arg]]"
    assert mapred(listed, phase("map", map, arg="A")) == [
        ["riak-numbers", "n-3", "3", {"times": 2}, "A"],
        ["riak-numbers", "n-1", "1", "undefined", "A"],
        {"not_found": {"bucket": "riak-numbers", "key": "gone", "keydata": 7}},
    ]
    assert mapred(listed, phase("map", "map_object_value"), phase("reduce", "reduce_string_to_integer")) == [
        3,
        1,
    ]
    assert mapred(listed, VALUES, phase("reduce", "Riak.filterNotFound")) == [3, 1]


def test_links_and_maps_that_feed_maps(http, mapred, name):
    people = {
        "ann": f'</buckets/{name}/keys/b%20b>; riaktag="friend", </riak/{name}/cy>; riaktag="boss"',
        "b%20b": f'</riak/{name}/cy>; riaktag="friend", </riak/riak-numbers/n-3>; riaktag="friend"',
        "cy": "",
    }
    for key, link in people.items():
        http("PUT", f"/buckets/{name}/keys/{key}", {"name": key, "lucky": "n-10"}, {"Link": link})
    friends = {"link": {"bucket": name, "tag": "friend", "keep": True}}
    lucky = phase("map", "o => [['riak-numbers', Riak.mapValuesJson(o)[0].lucky]]")
    assert mapred([[name, "ann"]], friends, friends, lucky, VALUES) == [
        [[name, "b b", "friend"]],
        [[name, "cy", "friend"]],
        [10],
    ]
    assert len(mapred(name, {"link": {}})) == 4
    assert mapred(name, phase("map", "Riak.mapByFields", arg={"name": "cy"})) == [
        {"name": "cy", "lucky": "n-10"}
    ]


def test_a_large_job_in_chunks(http, bucket):
    bucket.put_many({str(n): n for n in range(3000)})
    query = [
        phase("map", "o => [[o.bucket, String(2999 - o.key), 'x'.repeat(400)]]", keep=True),
        VALUES,
        phase("reduce", "Riak.reduceSum"),
    ]
    reply = http("POST", "/mapred?chunked=true", {"inputs": bucket.name, "query": query})
    message = email.message_from_bytes(
        f"Content-Type: {reply.headers['Content-Type']}\r\n\r\n".encode() + reply.body
    )
    parts = [json.loads(part.get_payload()) for part in message.get_payload()]
    assert sorted(int(each[1]) for part in parts if part["phase"] == 0 for each in part["data"]) == list(
        range(3000)
    )
    assert [part for part in parts if part["phase"]] == [{"phase": 2, "data": [2999 * 1500]}]


def test_errors(http):
    def post(inputs="riak-numbers", query=(VALUES,), **more):
        reply = http("POST", "/mapred", {"inputs": inputs, "query": query, **more})
        return reply.status, reply.json()

    status, error = post(query=[phase("map", "o => { if (o.key == 'n-3') throw Error('no!'); return [] }")])
    assert (status, error["phase"], error["input"]) == (500, 0, ["riak-numbers", "n-3"])
    assert "Error: no!" in error["error"]
    assert "must return a list" in post(query=[phase("map", "o => 1")])[1]["error"]
    assert "[bucket, key]" in post(query=[VALUES, VALUES])[1]["error"]
    assert post(query=[phase("map", "o => { for (;;); }")], timeout=200) == (500, {"error": "timeout"})
    for refused, named in [
        (post({"bucket": "b", "index": "age_int"}), "index"),
        (post({"bucket": "b", "key_filters": [["shiny"]]}), "shiny"),
        (post(query=[phase("map", "Riak.absent")]), "not a function"),
        (post(query=[phase("reduce", "reduce_more")]), "reduce_more"),
        (post(query=[{"map": {"language": "erlang", "source": "fun"}}]), "Erlang"),
        (post(extra=1), "extra"),
    ]:
        assert refused[0] == 400 and named in refused[1]["error"]


KEYS = ["ab-1", "ab-20", "AC--3.5", "a+b%21"]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ([["tokenize", "-.", 2], ["string_to_int"], ["between", 1, 3]], "02"),
        ([["tokenize", "-", 2], ["string_to_float"], ["between", 1, 20, False]], "2"),
        ([["tokenize", "-.", 2], ["string_to_int"], ["int_to_string"], ["greater_than", "2"]], "12"),
        ([["tokenize", "-", 2], ["string_to_float"], ["float_to_string"], ["ends_with", ".0"]], "01"),
        ([["to_lower"], ["starts_with", "ac"]], "2"),
        ([["to_upper"], ["set_member", "AB-1", "x"]], "0"),
        ([["urldecode"], ["eq", "a b!"]], "3"),
        ([["matches", "b-2"]], "1"),
        ([["similar_to", "ab-2", 1]], "01"),
        ([["and", [["greater_than_eq", "ab-1"]], [["neq", "ab-20"]]]], "0"),
        ([["or", [["less_than", "a"]], [["not", [["less_than_eq", "ab-1"]]]]]], "12"),
    ],
)
def test_key_filters(filters, expected):
    passes = key_filter(json.dumps(filters).encode())
    assert "".join(str(at) for at, key in enumerate(KEYS) if passes(key)) == expected


@pytest.mark.parametrize("filters", [[["to_upper"]], [["matches", "("]], [["eq"]], [["not", 1]], [3]])
def test_bad_key_filters(filters):
    with pytest.raises(BadInput):
        key_filter(json.dumps(filters).encode())


def test_only_tagged_links_to_keys_count():
    header = '</riak/b>; rel="up", </buckets/b/keys/k,1>; a="x,y"; riaktag=t, </riak/b/k>'
    assert links_in(f"text/plain\n{header}".encode()) == [("b", "k,1", "t")]


@pytest.mark.slow
def test_the_published_word_counts(mapred, bucket, public_data):
    folder = public_data / "riak-alice"
    bucket.put_many({path.stem: path.read_text() for path in folder.glob("p*.txt")})
    map = r"o => o.values[0].data.toLowerCase().match(/\w+/g).map(word => ({[word]: 1}))"
    reduce = """function (counts) {
        var all = {};
        for (var i in counts) for (var word in counts[i]) all[word] = (all[word] || 0) + counts[i][word];
        return [all];
    }"""
    (counts,) = mapred(
        [[bucket.name, key] for key in ("p1", "p2", "p5")], phase("map", map), phase("reduce", reduce)
    )
    assert [counts] == json.loads((folder / "expected_counts.json").read_text())


@pytest.mark.parametrize(("name", "expected"), [("Riak.reduceMin", [1]), ("Riak.reduceMax", [10])])
def test_a_missing_key_does_not_displace_an_extreme(mapred, name, expected):
    inputs = [["riak-numbers", key] for key in ("n-10", "n-1", "missing", "n-2")]
    assert mapred(inputs, VALUES, phase("reduce", name)) == expected
    assert mapred(inputs[2:3], VALUES, phase("reduce", name)) == []


@pytest.mark.parametrize("name", ["Riak.reduceLimit", "Riak.reduceSlice"])
def test_a_built_in_without_its_argument_fails(http, name):
    reply = http("POST", "/mapred", {"inputs": "riak-numbers", "query": [VALUES, phase("reduce", name)]})
    assert f"{name} needs an `arg`" in reply.json()["error"]


def test_what_would_differ_from_riak_is_refused(http, bucket):
    bucket.put("latin", b"caf\xe9")
    for inputs, query, named in [
        (bucket.name, [phase("map", "Riak.mapValues")], '"latin"]: its value is not text'),
        ("riak-numbers", [VALUES, phase("reduce", "reduce_count_inputs")], "use reduce_sum"),
    ]:
        assert named in http("POST", "/mapred", {"inputs": inputs, "query": query}).json()["error"]


def test_a_key_is_matched_by_its_bytes():
    passes = key_filter(rb'[["matches", "^[[:lower:]]\\W.$"]]')
    assert [passes(key) for key in ("aé", "a-b", "a-é", "A-b")] == [True, True, False, False]
