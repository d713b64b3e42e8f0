"""Buckets through the Python clients and the command line."""

import asyncio
import json
import random
from dataclasses import make_dataclass
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ringmr
from ringmr.data.encoding.item_lines import line_reader, lines_for
from ringmr.data.encoding.items import head_for
from ringmr.model.buckets import BATCH_KEYS, Item, Selection, parse_reference, reference

VALUES = {
    "object": {"a": [1, 2.5, None]},
    "text": "é\n",
    "bytes": b"\0\xff",
    "none": None,
    "big": 1 << 70,
    "": "",
}
EDGY_TEXT = st.text("a+%&=?\0\ud7ff\ue000\U0010ffff", max_size=3)


def test_values_keep_their_types(ring, name):
    bucket = ring.bucket(name)
    assert bucket.get("text", "default") == "default"
    for key, value in VALUES.items():
        bucket.put(key, value)
    assert {key: bucket.get(key, "default") for key in VALUES} == VALUES == dict(bucket.items())
    etag = bucket.put("page", "é", content_type="text/html; charset=latin-1", link="<a>")
    assert bucket.fetch("page") == ("é", etag, "text/html; charset=latin-1", "<a>")


@pytest.mark.parametrize(
    ("key", "value", "error"),
    [
        (1, 1, ringmr.BadInput),
        ("\ud800", 1, ringmr.BadInput),
        ("k" * 4097, 1, ringmr.KeyTooLong),
        ("k", [float("nan")], ringmr.BadInput),
        ("k", {"a": Decimal("NaN")}, ringmr.BadInput),
        ("k", {float("inf")}, ringmr.BadInput),
        ("k", make_dataclass("Point", ["x"])(float("nan")), ringmr.BadInput),
        ("k", object(), ringmr.BadInput),
        ("k", bytes(33 << 20), ringmr.TooLarge),
    ],
    ids=range(9),
)
def test_what_cannot_be_stored_is_refused(ring, name, key, value, error):
    with pytest.raises(error):
        ring.bucket(name).put(key, value)
    assert name not in [each.name for each in ring.buckets()]


def test_random_operations_agree_with_a_dict(ring, name):
    bucket, model, chance = ring.bucket(name), {}, random.Random(5)
    for step in range(150):
        keys = [f"{chance.choice('ab')}{chance.randrange(12)}" for _ in range(chance.randint(1, 90))]
        match chance.randrange(5):
            case 0:
                model[keys[0]] = step
                bucket.put(keys[0], step)
            case 1:
                model.pop(keys[0], None)
                bucket.delete(keys[0])
            case 2:
                pairs = [(key, [step, at]) for at, key in enumerate(keys)]
                model.update(pairs)
                assert bucket.put_many(iter(pairs)) == len(pairs)
            case 3:
                model = {key: value for key, value in model.items() if key not in keys[:9]}
                bucket.delete_many(keys[:9])
        assert bucket.get_many(keys) == {key: model[key] for key in keys if key in model}
    assert list(bucket.items("a", end="a5")) == sorted(pair for pair in model.items() if pair[0] < "a5")
    assert bucket.info().keys == len(model)


def test_the_last_of_equal_keys_counts_across_batches(ring, name):
    (bucket := ring.bucket(name)).put_many((f"k{n % 9000}", n) for n in range(27_000))
    assert dict(bucket.items()) == {f"k{n}": n + 18_000 for n in range(9000)}


def test_large_values_come_a_few_at_a_time(ring, name):
    values = {f"k{n}": bytes([n]) * (3 << 20) for n in range(5)}
    (bucket := ring.bucket(name)).put_many(values)
    assert bucket.get_many(values) == values == dict(bucket.items())
    sizes = ring.submit(bucket, lambda key, value: [(key, len(value))]).result()
    assert dict(sizes) == dict.fromkeys(values, 3 << 20)
    bucket.drop()


@pytest.mark.slow
async def test_many_writers_on_one_key_lose_nothing(ring, name):
    async def add(url):
        async with ringmr.aio.connect(url, ring.token) as own:
            for _ in range(10):
                await own.bucket(name).update("count", lambda count: count + 1, 0)
                await own.bucket(name).put("last", url)

    await asyncio.gather(*map(add, ring.urls * 3))
    async with ringmr.aio.connect(ring.urls, ring.token) as own:
        bucket = own.bucket(name)
        assert await bucket.get("count") == 90
        with pytest.raises(ringmr.Changed):
            await bucket.put("count", 0, if_absent=True)
        assert [key async for key in bucket.keys(end="z")] == ["count", "last"]


def test_a_write_that_arrives_too_late_to_be_recognised_does_nothing(ring, http, name):
    first = {"item": ["k", "", "MQ=="], "id": "first", "since": 0}
    assert http("POST", f"/buckets/{name}/write", first).json()["too_late"] is None
    for number in range(2, 40):
        ring.bucket(name).put("k", number)
        http("POST", f"/buckets/{name}/write", first)
        assert ring.bucket(name).get("k") == number


def test_csv_is_loaded_by_a_key_field(ring, name, tmp_path):
    (file := tmp_path / "a.csv").write_text("zip;day;n\n00501;2024-01-02;1\n10001;2024-01-03;\n")
    bucket = ring.bucket(name)
    assert bucket.load(file, "zip", delimiter=";") == bucket.load(file, "day") == 2
    first, second = (
        {"zip": "00501", "day": "2024-01-02", "n": 1},
        {"zip": "10001", "day": "2024-01-03", "n": None},
    )
    assert dict(bucket.items()) == {
        "00501": first,
        "2024-01-02": first,
        "10001": second,
        "2024-01-03": second,
    }


@pytest.mark.parametrize(
    "keys", [["1.10", "1.1"], ["2024-01-02 10:00:00", "2024-01-02 11:00:00"], ["TRUE", "false"], ["NA", "DE"]]
)
def test_csv_keys_are_kept_as_written(ring, name, tmp_path, keys):
    (file := tmp_path / "a.csv").write_text("id,n,m\n" + "".join(f"{key},1,2\n" for key in keys))
    ring.bucket(name).load(file, "id", types="n=text")
    assert dict(ring.bucket(name).items()) == {key: {"id": key, "n": "1", "m": 2} for key in keys}


def test_a_load_that_stops_says_what_it_wrote(ring, name, tmp_path):
    (file := tmp_path / "dump").write_text(
        "".join(f'{{"id": {n}}}\n' for n in range(BATCH_KEYS + 5)) + "{}\n"
    )
    with pytest.raises(
        ringmr.BadInput, match=f"line {BATCH_KEYS + 6}: .*first {BATCH_KEYS} items were written"
    ):
        ring.bucket(name).load(file, "id")
    assert dict(ring.bucket(name).items()) == {str(n): {"id": n} for n in range(BATCH_KEYS)}


def test_loaded_text_is_stored_in_its_charset(ring, http, name):
    line = '\ufeff{"key": "k", "text": "é", "content_type": "text/plain; charset=latin-1"}'
    http("POST", f"/buckets/{name}/items", line.encode())
    assert ring.bucket(name).get("k") == "é"


def test_a_job_pairs_each_key_with_its_value_when_partitions_are_decoded_in_parts(ring, name):
    chance = random.Random(3)
    values = {f"k{n}": [n, "\x1e," * chance.choice([0, 9, 3000])] for n in range(1000)}
    (bucket := ring.bucket(name)).put_many(values)
    for n in range(9):  # Too large a number for the quick decoder.
        bucket.put(f"huge{n}", b"[1e999,\n0]", content_type="application/json")
        values[f"huge{n}"] = [float("inf"), 0]
    assert sorted(ring.submit(bucket, lambda key, value: [(key, value)]).result()) == sorted(values.items())
    bucket.drop()


@pytest.mark.slow
def test_the_command_line(ring, cli, name):
    (cli.folder / "a.jsonl").write_text('{"id": 7, "word": "a"}\n{"id": "x\\ty", "word": "b"}\n')
    cli("bucket", "load", name, "a.jsonl", "--key", "id")
    etag = cli("bucket", "put", name, "raw", stdin=b"\0\n").strip()
    assert cli("bucket", "get", name, "raw") == "\0\n"
    assert cli("bucket", "keys", name) == "7\nraw\nx\\ty\n"
    (cli.folder / "export").write_text(cli("bucket", "export", name))
    cli("bucket", "load", f"{name}-copy", "export")
    assert dict(ring.bucket(f"{name}-copy").items()) == dict(ring.bucket(name).items())
    cli("bucket", "rm", name, "raw", "--if-match", etag)
    assert "no key 'raw'" in cli.error("bucket", "get", name, "raw")
    assert "a.jsonl, line 1" in cli.error("bucket", "load", name, "a.jsonl", "--key", "other")
    (cli.folder / "job.py").write_text("def mapper(key, value):\n    yield value['word'], key\n")
    cli("run", "job.py", f"bucket:{name}?prefix=7", "--out", f"bucket:{name}", "--out-mode", "replace")
    assert json.loads(cli("bucket", "get", name, "a", "--json"))["text"] == "7"
    cli("bucket", "drop", name)
    assert name not in [each["name"] for each in json.loads(cli("bucket", "ls", "--json"))]


@given(EDGY_TEXT, EDGY_TEXT, st.none() | EDGY_TEXT, st.none() | st.lists(EDGY_TEXT), st.lists(EDGY_TEXT))
def test_a_selection_survives_its_reference_and_chooses_the_right_keys(prefix, start, end, listed, keys):
    selection = Selection(prefix, start, end, "a+|", listed)
    assert parse_reference(reference("b", selection)) == ("b", selection)
    expected = [key for key in keys if key.startswith(prefix) and key >= start and (end is None or key < end)]
    assert selection.among(keys) == expected


@given(st.text(), st.sampled_from(["text/plain", "text/csv; charset=utf-16", "a/b"]), st.binary())
def test_an_exported_item_loads_unchanged(key, content_type, body):
    item = Item(key, head_for(content_type, "<a>"), body)
    (line,) = lines_for([item]).splitlines()
    assert line_reader(None)(line) == item


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from([*'{}[]:,1"', '"key"', '"value"', '"base64"', '"link"', "\\ud800", "\xff", "null"])
    )
)
def test_any_line_is_an_item_or_a_clear_refusal(parts):
    for field in (None, "key"):
        try:
            assert isinstance(line_reader(field)("".join(parts).encode("latin-1")).key, str)
        except ringmr.BadInput as error:
            assert str(error)


def test_an_update_that_raises_stop_iteration_fails_and_does_not_hang(ring, name):
    with pytest.raises(RuntimeError, match="StopIteration"):
        ring.bucket(name).update("key", lambda old: next(iter(old)), default=[])
