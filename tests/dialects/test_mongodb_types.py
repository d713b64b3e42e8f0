"""Extended JSON and 64-bit integers in mapReduce, against Python's exact numbers and written-out answers."""

import json
import re
from collections import Counter
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringmr.data.documents.extended_json import canonical, typed
from ringmr.errors import BadInput
from ringmr_node.frontends.mongodb.extended import DIALECT
from ringmr_node.frontends.mongodb.matching import matcher, rank
from ringmr_node.frontends.mongodb.ordering import encode
from ringmr_node.frontends.scripts import pcre
from ringmr_node.frontends.scripts.script import Function, Threw, load

BIG = 1234567890123456789
OID = "65920080aabbccddeeff0011"  # Made at the start of 2024.
COUNT = {"map": "function () { emit(this.a, 1) }", "reduce": "(key, values) => Array.sum(values)"}
PYTHON = {"language": "python", "map": "lambda d: [(d['a'], 1)]", "reduce": "lambda key, ones: sum(ones)"}

# In MongoDB's order. Each row has the spellings of one value, the first as results give it.
ASCENDING = [
    [{"$minKey": 1}],
    [None],
    [{"$numberDouble": "NaN"}, {"$numberDecimal": "NaN"}],
    [{"$numberDouble": "-Infinity"}],
    [-BIG, {"$numberLong": str(-BIG)}],
    [{"$numberDecimal": "0.1"}, {"$numberDecimal": "0.100"}],
    [0.1, {"$numberDouble": "0.1"}],
    [5, 5.0, {"$numberLong": "5"}, {"$numberInt": "5"}, {"$numberDecimal": "5.00"}],
    [2**60, 2.0**60, {"$numberLong": str(2**60)}],
    [BIG, {"$numberLong": str(BIG)}],
    [BIG + 1],
    [str(BIG)],
    [{"n": BIG}, {"n": {"$numberLong": str(BIG)}}],
    [{"$binary": {"base64": "AQ==", "subType": "00"}}, {"$binary": "AQ==", "$type": "0"}],
    [{"$binary": {"base64": "A" * 22 + "==", "subType": "04"}}, {"$uuid": "0" * 32}],
    [{"$oid": OID}, {"$oid": OID.upper()}],
    [True],
    [{"$date": "1969-12-31T23:59:59.999Z"}, {"$date": {"$numberLong": "-1"}}],
    [{"$date": "2024-01-01T00:00:00.000Z"}, {"$date": "2024-01-01T01:00:00+01:00"}, {"$date": 1704067200000}],
    [{"$date": {"$numberLong": "300000000000000"}}],
    [{"$timestamp": {"t": 1, "i": 9}}, {"$timestamp": {"i": 9, "t": 1}}],
    [{"$regularExpression": {"pattern": "a", "options": "i"}}],
    [{"$maxKey": 1}],
]
VALUES = [value for row in ASCENDING for value in row]
ROWS = [at for at, row in enumerate(ASCENDING) for _ in row]


def read(value):
    return typed(json.dumps(value).encode())


def called(source, *arguments):
    script = load(Function("f", "javascript", source, DIALECT))
    return json.loads(script.results([json.dumps(arguments).encode()])[0])


@pytest.fixture
def command(http, bucket):
    def run(values, **fields):
        bucket.put_many({f"{at:03}": {"a": value} for at, value in enumerate(values)})
        return http("POST", f"/buckets/{bucket.name}/mapreduce", COUNT | fields).json()

    return run


@pytest.mark.parametrize("language", [{}, PYTHON])
def test_keys_meet_and_sort_by_their_values(command, language):
    expected = [{"_id": row[0], "value": len(row)} for row in ASCENDING]
    assert json.dumps(command(VALUES, **language)["results"]) == json.dumps(expected)


def test_long_integers_stay_exact_through_scope_query_and_a_stored_result(command, ring, name):
    numbers = [BIG + step for step in (0, 1, 1, 2, 3)]
    fields = {
        "map": "function () { if (this.a !== left) emit(this.a, this.a) }",
        "scope": {"left": {"$numberLong": str(BIG + 2)}},
        "query": {"a": {"$lt": {"$numberLong": str(BIG + 3)}}},
        "out": {"reduce": f"{name}-out"},
    }
    for _ in range(2):
        assert command(numbers, **fields)["ok"]
    stored = {each["_id"]: each["value"] for _, each in ring.bucket(f"{name}-out").items()}
    assert stored == {number: 2 * number * count for number, count in Counter(numbers[:3]).items()}


def test_a_sort_and_a_comparison_go_by_type_and_value():
    documents = [read({"a": value}) for value in VALUES]
    ranks = [rank(document, {"a": 1}) for document in documents]
    assert [sorted(set(ranks)).index(each) for each in ranks] == ROWS
    brackets = [range(3, 11), range(13, 15), range(17, 20), range(len(ASCENDING))]
    for value, row in zip(VALUES, ROWS, strict=True):
        bracket = brackets[-1] if row in (0, ROWS[-1]) else next((b for b in brackets[:-1] if row in b), ())
        for operator, rows in {"$eq": [row], "$lt": [each for each in bracket if each < row]}.items():
            matches = matcher(json.dumps({"a": {operator: value}}).encode())
            assert [matches(each) for each in documents] == [each in rows for each in ROWS], (operator, value)


@pytest.mark.parametrize(
    ("condition", "value", "expected"),
    [
        ({"$type": "long"}, {"$numberLong": "5"}, True),
        ({"$type": "object"}, {"$oid": OID}, False),
        ({"$type": ["objectId", 9]}, {"$date": 0}, True),
        ({"$type": "number"}, {"$numberDecimal": "1.1"}, True),
        ({"$in": [{"$oid": OID.upper()}]}, [{"$oid": OID}], True),
        ({"$mod": [10, 9]}, {"$numberLong": str(BIG)}, True),
        ({"$regularExpression": {"pattern": "^a", "options": "i"}}, "Ab", True),
        ({"$nin": [{"$regularExpression": {"pattern": "^a", "options": ""}}]}, "ab", False),
        ({"$not": {"$regularExpression": {"pattern": "^a", "options": ""}}}, "ba", True),
    ],
)
def test_operators_on_wrapped_values(condition, value, expected):
    assert matcher(json.dumps({"a": condition}).encode())(read({"a": value})) is expected


NEAR = st.sampled_from([0, 2**53, -(2**60), 10**22]).flatmap(lambda n: st.integers(n - 2, n + 2))
DECIMALS = st.builds(
    lambda n, e: Decimal(f"{n}E{e}"), NEAR | st.integers(), st.sampled_from([0, -1, -400, 400])
)


@given(st.lists(NEAR | NEAR.map(float) | st.floats(-1e300, 1e300) | DECIMALS, min_size=2, max_size=6))
def test_numbers_of_any_type_compare_as_fractions(numbers):
    assert sorted(numbers, key=encode) == sorted(numbers, key=Fraction)
    texts = [json.dumps({"$numberDecimal": str(Decimal(each))}).encode() for each in numbers]
    assert (
        len(set(map(canonical, texts))) == len(set(map(encode, numbers))) == len(set(map(Fraction, numbers)))
    )


DIGITS = st.text('1.e"\\ :', max_size=3).map(lambda text: f"{text}{BIG}{text}")


@given(st.recursive(NEAR | st.floats(-1e300, 1e300) | DIGITS, lambda inner: st.lists(inner, max_size=3)))
def test_a_value_passes_through_javascript_unchanged(value):
    assert called("value => value", value) == value


@pytest.mark.parametrize(
    ("expression", "value", "expected"),
    [
        ("[v.str, v.$oid, v.equals(ObjectId(v.str))]", {"$oid": OID}, [OID, OID, True]),
        ("v.getTimestamp()", {"$oid": OID}, {"$date": "2024-01-01T00:00:00.000Z"}),
        ("[v.getTime(), +ISODate('19700101T0000')]", {"$date": {"$numberLong": "5"}}, [5, 0]),
        ("[`${v}`, v === NumberLong(String(v)), v / 1e9]", BIG, [str(BIG), True, float(BIG) / 1e9]),
        ("[Array.sum([v, 1, -2]), BigInt(String(v)) + 1n]", BIG, [BIG - 1, BIG + 1]),
        ("v + 1", 1e18, 1e18),
        ("Object.extend({}, {v}, true).v.getTime()", {"$date": 7}, 7),
        ("[v.t, v.i]", {"$timestamp": {"t": 1, "i": 2}}, [1, 2]),
    ],
)
def test_what_javascript_sees(expression, value, expected):
    assert called(f"v => {expression}", value) == expected


@pytest.mark.parametrize(
    ("expression", "value", "named"),
    [
        ("v + ':'", BIG, "would round the NumberLong"),
        ("Array.sum([v, v])", {"$numberDecimal": "1.10"}, "NumberDecimal"),
        ("v > 0", {"$date": "soon"}, "$date"),
        ("v.str", {"$oid": "12"}, "$oid"),
        ("v.code", {"$code": "1"}, "$code"),
    ],
)
def test_what_javascript_cannot_do_exactly_is_refused(expression, value, named):
    with pytest.raises(Threw, match=re.escape(named)):
        called(f"v => {expression}", value)


def test_python_gets_its_own_types():
    source = "lambda day, price, n: [day.replace(year=2000), price * 2, n + 1, float('inf'), b'a']"
    given = [{"$date": "2024-01-05T00:00:00Z"}, {"$numberDecimal": "0.10"}, {"$numberLong": str(BIG)}]
    (result,) = load(Function("f", "python", source, DIALECT)).results([json.dumps(given).encode()])
    assert json.loads(result) == [
        *({"$date": "2000-01-05T00:00:00.000Z"}, {"$numberDecimal": "0.20"}, BIG + 1),
        *({"$numberDouble": "Infinity"}, {"$binary": {"base64": "YQ==", "subType": "00"}}),
    ]


def test_a_value_that_cannot_be_read_is_refused_only_where_it_is_used(command):
    for fields in ({}, {"query": {"a": 1}}, {"sort": {"a": 1}}, {"sort": {"a.$code": 1}}):
        assert "$code" in command([{"$code": "1"}], **fields)["errmsg"]
    unused = {"map": "emit(1, 1)", "query": {"b": None}}
    assert command([{"$code": "1"}], **unused)["results"] == [{"_id": 1, "value": 1}]
    with pytest.raises(BadInput, match="names a type"):
        matcher(b'{"_id.$oid": "a"}')


def test_an_error_has_the_stack_of_the_users_functions(command):
    failed = command([1], map="function outer() { [1].forEach(function inner() { throw new Error(1) }) }")
    assert failed["errmsg"].endswith("Error: 1\n    at inner\n    at outer")


@pytest.mark.parametrize(
    ("language", "map"),
    [({}, "function () { emit(seen.push(1), 1) }"), (PYTHON, "lambda d: [(seen.append(1), 1)]")],
)
def test_a_change_to_the_scope_is_refused(command, language, map):
    assert "variable 'seen'" in command([1], **language | {"map": map, "scope": {"seen": []}})["errmsg"]


@pytest.mark.parametrize(
    ("pattern", "matching", "other"),
    [
        (r"^[[:alpha:]]+$", "ab", ":]"),
        (r"^[^[:digit:]x]$", "d", "5"),
        (r"^\d\w$", "1a", "٣é"),
        (r"^[\w.]+$", "a.b", "é"),
        (r"^[\W]$", "é", "_"),
        (r"\bé", "aé", " é"),
        (r"(?i)É", "é", "e"),
        (r"a\Z", "a\n", "a\n\n"),
        (r"a\z", "a", "a\n"),
        (r"^a{,2}$", "a{,2}", "aa"),
        (r"^[]&&[]\\d(?<n>x)", "&\\dx", "&\\1x"),
    ],
)
def test_a_regular_expression_is_read_as_pcre_reads_it(pattern, matching, other):
    assert pcre.compiled(pattern).search(matching) and not pcre.compiled(pattern).search(other)
