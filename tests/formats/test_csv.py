"""CSV as people save it, cut and read in this process. The `csv` module writes the files."""

import csv
import io
import json
import random
from datetime import UTC, date, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringmr import BadInput, JobFailed, RingError
from ringmr.data.filesystems.files import SourceFile
from ringmr.data.formats.block_reader import Reader
from ringmr.data.formats.cutting import FileCut, PairCut
from ringmr.data.formats.delimited import chunks
from ringmr.data.formats.export import all_pairs
from ringmr.data.formats.writing import parts_of, write


def blocks_of(*files, **options):
    contents = [each.encode() if isinstance(each, str) else each for each in files]
    sources = [
        SourceFile(f"{at}.csv", len(data), lambda data=data: io.BufferedReader(io.BytesIO(data)))
        for at, data in enumerate(contents)
    ]
    return [packed.data for packed in FileCut(sources, options)]


def rows(*files, **options):
    return [row for _, row in all_pairs(blocks_of(*files, **options))]


CLEAN = 'zip,name,price,day,ok\n01234,"Zoë, M",1234.5,2024-01-31,true\n90210,,-2.25,2024-02-01,false\n'
RECORDS = [
    {"zip": "01234", "name": "Zoë, M", "price": 1234.5, "day": date(2024, 1, 31), "ok": True},
    {"zip": "90210", "name": None, "price": -2.25, "day": date(2024, 2, 1), "ok": False},
]
GERMAN = (
    "zip;name;price;day;ok\r\n01234;Zoë, M;1.234,50;31.01.2024;WAHR\r\n90210;;-2,25;01.02.2024;FALSCH\r\n"
)
SAVED = {
    "clean": CLEAN,
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "German": GERMAN,
    "sep line": "sep=;\r\n" + GERMAN,
    "Unicode text": GERMAN.replace(";", "\t").encode("utf-16"),
    "bars": GERMAN.replace(";", "|"),
    "American": CLEAN.replace("1234.5", '"1,234.50"')
    .replace("-2.25", "(2.25)")
    .replace("2024-01-31", "1/31/2024")
    .replace("2024-02-01", "2/1/2024"),
    "month names": CLEAN.replace("2024-01-31", "31-Jan-2024").replace("2024-02-01", "1 February 2024"),
    "title": "Prices\n\n" + CLEAN,
    "title in a sheet": "Prices,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("true\n", "true\n\n,,,,\n") + "\n",
    "last delimiter": CLEAN.replace("\n", ",\n"),
    "spaces": CLEAN.replace(",", ", ").replace(",  M", ", M"),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(saved):
    assert rows(SAVED[saved]) == RECORDS


@pytest.mark.parametrize(
    ("fields", "values"),
    [
        (["1", "NA", ""], [1, None, None]),
        (["1", "2.5"], [1.0, 2.5]),
        (["1", "x"], ["1", "x"]),
        (["NA", "null"], ["NA", "null"]),
        (["0x1F", "7"], ["0x1F", "7"]),
        (["+4930123456"], ["+4930123456"]),
        (["9223372036854775807"], [2**63 - 1]),
        (["9223372036854775808"], ["9223372036854775808"]),
        (["9007199254740993", "0.5"], ["9007199254740993", "0.5"]),
        (["1.234"], [1.234]),
        (["192.168.100.101"], ["192.168.100.101"]),
        (["2023-02-30"], ["2023-02-30"]),
        (
            ["2024-01-02", "2024-01-02T03:04:05.5"],
            [datetime(2024, 1, 2), datetime(2024, 1, 2, 3, 4, 5, 500000)],
        ),
        (
            ["1/13/2024 12:05 AM", "1/2/2024 1:05 PM"],
            [datetime(2024, 1, 13, 0, 5), datetime(2024, 1, 2, 13, 5)],
        ),
        (["2024-01-02T03:04:05+01:00"], [datetime(2024, 1, 2, 2, 4, 5, tzinfo=UTC)]),
        (["'-'", "x"], ["'-'", "x"]),
    ],
)
def test_a_column_has_one_type(fields, values):
    found = [row["v"] for row in rows("v,w\n" + "".join(f"{field},x\n" for field in fields))]
    assert [(type(each), each) for each in found] == [(type(each), each) for each in values]


def test_the_last_row_of_the_last_file_counts_for_the_type(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2048)
    monkeypatch.setattr(chunks, "TAIL_BYTES", 32)
    many = "a,b\n" + "1,2\n" * 3000
    found = rows(many, many.replace("a,b", "A,B") + "x,2.5\n")
    assert repr(found[0]) == "{'a': '1', 'b': 2.0}" and found[-1] == {"a": "x", "b": 2.5}


@pytest.mark.parametrize(
    ("text", "message", "options", "first"),
    [
        (
            "d,e\n01/02/2024,x\n",
            "line 2: '01/02/2024'.*--dates",
            {"dates": "dmy"},
            {"d": date(2024, 2, 1), "e": "x"},
        ),
        ("n;e\n5;x\n1.234;x\n", "line 3: '1.234'.*--decimal", {"decimal": ","}, {"n": 5, "e": "x"}),
        ('n,e\n"1,234",x\n', "line 2: '1,234'.*--decimal", {"decimal": "."}, {"n": 1234, "e": "x"}),
        ("a;b|c\nx;y|z\n", "--delimiter", {"delimiter": "|"}, {"a;b": "x;y", "c": "z"}),
        ("Staff\nfirst,last\nAda,King\n", "--skip 1", {"skip": 1}, {"first": "Ada", "last": "King"}),
        ("a,b\né,1\n".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, {"a": "é", "b": 1}),
        ('a\tb\n"x" y\t1\n', "--quote none", {"quote": "none"}, {"a": '"x" y', "b": 1}),
        ('a,b\n"say \\"hi\\"",1\n', "--escape", {"escape": "\\"}, {"a": 'say "hi"', "b": 1}),
        ("# by\n# Ada, 2024\na,b\nx,2\n", "--skip 2", {"skip": 2}, {"a": "x", "b": 2}),
        ("# by Ada, London\na,b\nx,2\n", "--skip 1", {"skip": 1}, {"a": "x", "b": 2}),
        ('a\tb\n"x\t1\n', "--quote none", {"quote": "none"}, {"a": '"x', "b": 1}),
    ],
)
def test_what_is_ambiguous_is_refused_and_names_the_option(text, message, options, first):
    with pytest.raises(RingError, match=message):
        rows(text)
    assert rows(text, **options)[0] == first


def test_options_override():
    assert rows("1,2\n", header=False) == [{"column1": 1, "column2": 2}]
    assert rows("a,b\n1,\n", types="text") == [{"a": "1", "b": ""}]
    assert repr(rows("a,b\n1,2\n", types={"a": str, "b": float})) == "[{'a': '1', 'b': 2.0}]"
    assert rows("a,b\n007,x\n", types="a=int") == [{"a": 7, "b": "x"}]
    with pytest.raises(BadInput, match="names 'c', but the columns are a, b"):
        rows("a,b\n1,2\n", types="c=int")


def test_a_header_may_begin_like_a_comment():
    assert rows("#id,name\n1,x\n2,y\n") == [{"#id": 1, "name": "x"}, {"#id": 2, "name": "y"}]


def test_addresses_are_not_grouped_digits():
    text = "ip;n\n192.168.100.200;1.200.100.150\n;7\n10.100.200.255;1.300.000\n"
    assert [tuple(row.values()) for row in rows(text)] == [
        ("192.168.100.200", 1_200_100_150),
        (None, 7),
        ("10.100.200.255", 1_300_000),
    ]
    assert rows(text, types="ip=int", decimal=",")[0]["ip"] == 192_168_100_200


@pytest.mark.parametrize("seed", range(5))
def test_escapes_are_read_as_they_were_written(seed, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 64)
    monkeypatch.setattr(chunks, "TAIL_BYTES", 32)
    chance, text = random.Random(seed), io.StringIO()
    table = [[str(n), "".join(chance.choices('ab",\\\n ', k=chance.randrange(9)))] for n in range(60)]
    csv.writer(text, escapechar="\\", doublequote=False).writerows([["n", "text"], *table])
    assert [list(row.values()) for row in rows(text.getvalue(), types="text", escape="\\")] == table


def test_no_column_is_lost_to_its_name():
    assert rows("a,a,,a_2\n1,2,3,4\n") == [{"a": 1, "a_3": 2, "column3": 3, "a_2": 4}]


@pytest.mark.parametrize(
    ("row", "message", "options"),
    [
        ("1\n", "has 1 field, not 2", {}),
        ("1,2,3\n", "has 3 fields, not 2", {}),
        ('1,"open\n', "quote is not closed", {}),
        ("a,b\n", "repeats the header", {}),
        ("Total,3\n", "is a total", {}),
        ("x,2\n", "'a' has the type int, which 'x' is not", {"types": "a=int"}),
    ],
)
def test_a_bad_record_is_named_by_its_line(row, message, options):
    with pytest.raises(JobFailed, match=message) as failed:
        rows('a,b\n1,"two\nlines"\n\n2,x\n' + row, **options)
    assert (failed.value.file, failed.value.line, failed.value.record) == ("0.csv", 6, row[:-1])


@pytest.mark.parametrize("seed", range(12))
def test_quoted_line_breaks_cross_spans_and_any_range_can_be_read(seed, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 64)
    monkeypatch.setattr(chunks, "TAIL_BYTES", 32)
    chance, text = random.Random(seed), io.StringIO()
    delimiter = chance.choice(",;\t")
    writer = csv.writer(text, delimiter=delimiter)
    table = [[str(n), "".join(chance.choices('ab",;\n\t é', k=chance.randrange(99)))] for n in range(40)]
    writer.writerows([["n", "text"], *table])
    [block] = blocks_of(text.getvalue(), types="text", delimiter=delimiter)
    start, stop = sorted(chance.sample(range(41), 2))
    batches = list(Reader().read(block, 0, start, stop))
    assert [list(row.values()) for batch in batches for row in batch.values] == table[start:stop]
    lines = text.getvalue().split("\n")
    assert all(lines[batch.line - 1].startswith(f"{batch.position}{delimiter}") for batch in batches)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*(bytes([each]) for each in b'a10,,;"\n\n\r .\t\xff'), b"\xef\xbb\xbf"])))
def test_any_bytes_give_records_or_a_clear_error(pieces):
    data = b"".join(pieces)
    try:
        blocks = blocks_of(data)
    except RingError:
        return
    counted = sum(span.records for _, span, _ in parts_of(blocks))
    read = sum(len(batch.values) + bool(batch.bad) for block in blocks for batch in Reader().read(block))
    assert read == counted
    assert b"".join(content for _, _, content in parts_of(blocks)) == data


def test_text_for_a_spreadsheet_stays_text_and_comes_back():
    texts = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|' /c calc'!A0", "\t=1", "'=already", "a\r\nb", "007", "-"]
    file = io.BytesIO()
    write(parts_of(each.data for each in PairCut((text, {"=n": -1}) for text in texts)), file, "csv")
    header, *written = csv.reader(io.StringIO(file.getvalue().decode(), newline=""))
    assert header == ["key", "'=n"]
    assert [row[0] for row in written] == [f"'{text}" for text in texts[:6]] + texts[6:]
    assert rows(file.getvalue()) == [{"key": text, "=n": -1} for text in texts]


@pytest.mark.slow
def test_csv_spectrum(ring, public_data):
    files = sorted((public_data / "csv-spectrum" / "csvs").iterdir())
    assert len(files) == 11
    for file in files:
        expected = json.loads((file.parents[1] / "json" / f"{file.stem}.json").read_bytes())
        job = ring.submit(file, lambda key, row: [(key, row)], types="text")
        assert [row for _, row in job.result()] == expected, file.name
