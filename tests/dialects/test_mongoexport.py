"""Files as `mongoexport` writes them. MongoDB's own `bson` package writes the Extended JSON."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from bson import Decimal128, Int64, ObjectId, json_util

from ringmr.data.documents.loading import Loader

MODES = {"relaxed": json_util.RELAXED_JSON_OPTIONS, "canonical": json_util.CANONICAL_JSON_OPTIONS}
START = datetime(1969, 12, 1, tzinfo=UTC)  # Before 1970, even a relaxed date is a number.
IDS = [7, Int64(1 << 60), 2.5, None, "7", "text", {"a": 1}, START, Decimal128(Decimal("1.1")), b"\0"]
ORDERS = [
    {"_id": id, "at": START + timedelta(days=3 * n, milliseconds=n), "user": f"u{n % 3}", "cents": n}
    for n, id in enumerate([*IDS, *(ObjectId(f"{n:024x}") for n in range(20))])
]


def exported(documents, mode, is_array=False):
    texts = [json_util.dumps(each, json_options=MODES[mode], separators=(",", ":")) for each in documents]
    return f"[{','.join(texts)}]\n" if is_array else "".join(f"{text}\n" for text in texts)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("is_array", [False, True])
def test_an_export_loads_and_is_queried_by_date(ring, http, name, tmp_path, mode, is_array):
    (file := tmp_path / "orders.json").write_text(exported(ORDERS, mode, is_array))
    assert ring.bucket(name).load(file, "_id") == ring.bucket(name).info().keys == len(ORDERS)
    assert http("POST", f"/buckets/{name}-2/items?key=_id", file.read_bytes()).status == 200
    assert dict(ring.bucket(f"{name}-2").items()) == dict(ring.bucket(name).items())
    first, last = ORDERS[4]["at"], ORDERS[20]["at"]
    command = {
        "map": "function () { emit(this._id, this.cents + this.at.getUTCFullYear()) }",
        "reduce": "function (key, values) { return Array.sum(values) }",
        "query": {"at": {"$gte": first, "$lt": last}},
    }
    reply = http("POST", f"/buckets/{name}/mapreduce", exported([command], mode))
    found = json_util.loads(reply.body, json_options=MODES[mode].with_options(tz_aware=True, tzinfo=UTC))
    expected = [
        (each["cents"] + each["at"].year, each["_id"]) for each in ORDERS if first <= each["at"] < last
    ]
    assert sorted((each["value"], each["_id"]) for each in found["results"]) == expected


def keys_of(ids, mode, field="_id"):
    loader, lines = Loader(field), exported([{field: id} for id in ids], mode).encode().splitlines()
    return [item.key for line in lines for item in loader.items_in(line)]


def test_keys_do_not_depend_on_the_spelling_and_never_collide():
    assert keys_of(IDS, "relaxed") == keys_of(IDS, "canonical")
    assert keys_of([1, "1", "one"], "canonical") == ["1", '"1"', "one"]
    assert keys_of(["1", 1, "2"], "relaxed") == ["1", '{"_id":1}', "2"]
    assert keys_of([5, Int64(6)], "canonical", "number") == ["5", "6"]


def test_a_job_merges_into_a_loaded_collection(ring, http, name):
    http("POST", f"/buckets/{name}/items?key=_id", exported(ORDERS, "canonical"))
    command = {"map": "function () { emit(this._id, 1) }", "reduce": "(k, v) => 1", "out": {"merge": name}}
    assert http("POST", f"/buckets/{name}/mapreduce", command).status == 200
    assert [each["value"] for _, each in ring.bucket(name).items()] == [1] * len(ORDERS)
