"""A value is written whole or refused. The formats' own readers say what was written."""

import csv
import io
import json
import math
from collections import deque
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringmr import BadInput
from ringmr.data.encoding.text import exact_json, finite_json, strict_json, text_field, to_json, value_lines
from ringmr.data.filesystems.files import SourceFile
from ringmr.data.formats.cutting import FileCut, PairCut
from ringmr.data.formats.export import all_pairs
from ringmr.data.formats.tables import to_pandas
from ringmr.data.formats.writing import OUTPUTS, parts_of, write


class Colour(Enum):
    RED = "red"


@dataclass
class Point:
    x: float


class Opaque:
    def __str__(self):
        return "the start of it..."


def written(values, format):
    write(
        parts_of(each.data for each in PairCut(("k", value) for value in values)),
        file := io.BytesIO(),
        format,
    )
    return file.getvalue()


def from_file(name, data):
    return [
        each.data
        for each in FileCut([SourceFile(name, len(data), lambda: io.BufferedReader(io.BytesIO(data)))], {})
    ]


def cells(values):
    return [row["value"] for row in csv.DictReader(io.StringIO(written(values, "csv").decode(), newline=""))]


def column(values):
    return pq.read_table(io.BytesIO(written(values, "parquet")))["value"].to_pylist()


@pytest.mark.parametrize("format", OUTPUTS)
@pytest.mark.parametrize(
    "value", [pd.DataFrame({"a": range(100)}), pd.Series({"a": 1}), pa.table({"a": [1]}), Opaque()], ids=type
)
def test_an_object_is_refused_by_its_type(value, format):
    for shape in (value, [1, {"deep": value}], {"field": value}):
        with pytest.raises(BadInput, match=f"the type {type(value).__name__} cannot be written"):
            written([shape], format)


@pytest.mark.parametrize("format", OUTPUTS)
@pytest.mark.parametrize("keys", [(1, "1"), (None, "null"), (date(2024, 1, 2), "2024-01-02"), ((1,), "[1]")])
def test_keys_that_would_merge_are_refused(keys, format):
    with pytest.raises(BadInput, match="the same in JSON"):
        written([[dict.fromkeys(keys, 0)]], format)
    for encode in (to_json, finite_json):
        with pytest.raises(BadInput, match="the same in JSON"):
            encode(dict.fromkeys(keys, 0))


@pytest.mark.parametrize(
    ("value", "plain"),
    [
        (np.arange(2000), list(range(2000))),
        ([np.float32(0.5), np.float64(2)], [0.5, 2.0]),
        (deque([np.int8(1)]), [1]),
        (range(3), [0, 1, 2]),
        ({7}, [7]),
        (pd.Series([1, 2]), [1, 2]),
        ([pd.NA, pd.NaT, 1], [None, None, 1]),
        ([Colour.RED, np.str_("a"), Path("/a"), UUID(int=0)], ["red", "a", "/a", str(UUID(int=0))]),
        ([Point(math.inf)], [{"x": math.inf}]),
        ([np.datetime64("12000-01-01"), np.timedelta64(1, "M")], ["12000-01-01", "1 months"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_has_a_plain_form_is_written_in_it(value, plain):
    assert json.loads(written([value], "jsonl")) == ["k", plain]
    assert json.loads(written([value], "text").partition(b"\t")[2]) == plain
    assert json.loads(cells([value])[0]) == plain
    assert column([value]) == [plain]


def test_nanoseconds_are_written_as_text_and_keep_their_type_in_a_table():
    value, plain = [pd.Timestamp("2024-01-02T00:00:00.000000001")], ["2024-01-02T00:00:00.000000001"]
    assert json.loads(written([value], "jsonl")) == ["k", plain]
    assert json.loads(cells([value])[0]) == plain
    assert column([value]) == [value]


def test_times_stay_times():
    noon = datetime(2024, 1, 2, 12)
    assert column([pd.Timestamp(noon).as_unit("ns"), noon]) == [noon, noon]
    assert json.loads(written([pd.Timestamp(noon)], "jsonl"))[1] == noon.isoformat()
    assert time.fromisoformat(json.loads(column([time(1, tzinfo=UTC)])[0])) == time(1, tzinfo=UTC)
    with pytest.raises(BadInput, match="the column 'value' has a value that duration"):
        column([timedelta.max])


_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(st.characters(), max_size=3)
    | st.just("\ud800"),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["a", "null", "\udc00", 1, 2.5, None]), inner, max_size=3)
    ),
    max_leaves=6,
)


@settings(max_examples=100)
@given(st.lists(_JSON, max_size=3))
def test_json_is_what_pythons_own_encoder_means(values):
    expected = repr(json.loads(json.dumps(values)))
    try:
        lines = value_lines(values, as_json=True)
    except BadInput:
        assert "null" in repr(values) and "None" in repr(values)
        return
    assert repr([json.loads(line) for line in lines.splitlines()]) == expected
    assert repr(json.loads(exact_json(values))) == expected


def test_nan_is_not_none():
    values = [math.nan, None, -math.inf, Decimal("NaN"), Decimal("0.12345678901234567890123")]
    assert exact_json(values) == b"[NaN,null,-Infinity,NaN,0.12345678901234567890123]"
    assert strict_json(values[:3]) == b'["NaN",null,"-Infinity"]'
    assert repr(json.loads(written(values[:2], "json"))) == "[['k', nan], ['k', None]]"
    assert column([math.inf, "x"]) == ["Infinity", '"x"']


def test_bytes_are_written_as_they_are():
    assert value_lines(["café".encode(), b"\xff\\", "é"], as_json=False) == b"caf\xc3\xa9\n\xff\\\n\xc3\xa9\n"
    assert written([b"\xff\t"], "text") == b"k\t\xff\\t\n"
    assert cells(["café".encode()]) == ["café"] and column([bytearray(b"\xff")]) == [b"\xff"]
    with pytest.raises(BadInput, match="not UTF-8 text, so CSV"):
        cells([b"\xff"])


@pytest.mark.parametrize("value", ["a\nb", "a\n", "a\rb", b"a\nb"])
def test_a_line_break_cannot_be_in_a_line(value):
    with pytest.raises(BadInput, match="has a line break"):
        value_lines(["fine", value], as_json=False)


@pytest.mark.parametrize("use", [cells, column, lambda values: value_lines(values, as_json=False)])
def test_a_lone_surrogate_is_refused_where_it_has_no_escape(use):
    with pytest.raises(BadInput, match="lone surrogate"):
        use(["a\ud800"])


def test_a_value_that_contains_itself():
    (loop := []).append(loop)
    with pytest.raises(BadInput, match="contains itself"):
        exact_json(loop)


def test_a_person_is_shown_anything():
    assert text_field([Opaque()]).startswith("[<") and text_field(b"\xff") == "b'\\xff'"


def test_no_field_is_lost_to_the_name_of_another():
    [row] = csv.DictReader(io.StringIO(written([{"key": 1, "value.key": 2}], "csv").decode()))
    assert row == {"key": "k", "value.key": "1", "value.value.key": "2"}


def test_a_row_of_spaces_comes_back():
    write(
        parts_of(each.data for each in PairCut((None, text) for text in ["a", " ", "b"])),
        file := io.BytesIO(),
        "csv",
    )
    assert [row["value"] for _, row in all_pairs(from_file("a.csv", file.getvalue()))] == ["a", " ", "b"]


def test_json_lines_become_an_array_or_columns_with_their_numbers():
    data = b'\xef\xbb\xbf{"a": 12345678901234567.89, "b": 1e999}\r\n\n{"a": "x", "b": 36893488147419103233}\n'
    write(parts_of(from_file("a.jsonl", data)), file := io.BytesIO(), "json")
    expected = [json.loads(line, parse_float=Decimal) for line in data.splitlines() if line]
    assert json.loads(file.getvalue().decode(), parse_float=Decimal) == expected
    write(parts_of(from_file("a.jsonl", data)), file := io.BytesIO(), "parquet")
    assert list(map(json.loads, pq.read_table(file)["b"].to_pylist())) == [math.inf, 2**65 + 1]


@pytest.mark.parametrize("format", ["jsonl", "text"])
def test_joined_files_have_no_mark_between(format):
    write(parts_of(from_file("a.jsonl", b"\xef\xbb\xbf1") * 2), file := io.BytesIO(), format)
    assert file.getvalue().decode("utf-8-sig") == "1\n1"


def test_pandas_gets_large_integers_whole():
    big = 2**60 + 1
    frame = to_pandas(pa.table({"a": [big, None], "b": [1, None], "c": [[big, None], []], "d": [big, 1]}))
    assert (int(frame["a"][0]), int(frame["c"][0][0])) == (big, big)
    assert (frame["b"].dtype, frame["d"].dtype) == (float, np.int64)


def test_a_refusal_reaches_every_interface_and_spares_the_old_file(ring, name, cli, http, tmp_path):
    ring.put_records(name, [*((n, "x" * 100) for n in range(3000)), (-1, pd.DataFrame({"a": [1]}))])
    (folder := tmp_path / "out").mkdir()
    for file in ("a.txt", "a.jsonl.gz", "a.csv", "a.parquet"):
        (folder / file).write_text("old")
        with pytest.raises(BadInput, match=r"DataFrame .*to_dict"):
            ring.get(name, folder / file, overwrite=True)
    with pytest.raises(BadInput, match=r"does not write \.xlsx"):
        ring.get(name, folder / "a.xlsx")
    assert [each.read_text() for each in folder.iterdir()] == ["old"] * 4
    assert "DataFrame" in cli.error("cat", name)
    reply = http("GET", f"/datasets/{name}")
    assert reply.status == 400 and b"DataFrame" in reply.body


def test_a_numpy_key_is_a_key(ring, tmp_path):
    job = ring.range(2).map(lambda n: (np.int64(n), n)).submit()
    job.save(tmp_path / "a.txt")
    assert list(job.result()) == [(0, 0), (1, 1)] and (tmp_path / "a.txt").read_text() == "0\t0\n1\t1\n"
