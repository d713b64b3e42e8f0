"""Text and delimited files give what Python's own readers give, or an error that names the cause."""

import csv
import io
import json
import math
import random
from decimal import Decimal

import pytest

from ringmr import BadInput, JobFailed
from ringmr.data.encoding import blocks
from ringmr.data.filesystems.files import SourceFile
from ringmr.data.formats import lines
from ringmr.data.formats.block_reader import Reader
from ringmr.data.formats.cutting import FileCut
from ringmr.data.formats.delimited import chunks
from ringmr.data.formats.export import all_pairs
from ringmr.data.formats.writing import parts_of, write


def blocks_of(name, text, **options):
    data = text.encode() if isinstance(text, str) else text
    source = SourceFile(name, len(data), lambda: io.BufferedReader(io.BytesIO(data)))
    return [packed.data for packed in FileCut([source], options)]


def records(name, text, **options):
    return [value for _, value in all_pairs(blocks_of(name, text, **options))]


def numbered(cut):
    batches = (batch for block in cut for batch in Reader().read(block))
    return [each for batch in batches for each in enumerate(batch.values, batch.line)]


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 48)
    monkeypatch.setattr(lines, "BATCH_BYTES", 5)
    monkeypatch.setattr(lines, "LINE_BYTES_MAX", 100)


@pytest.mark.parametrize("seed", range(40))
def test_lines_end_where_python_ends_them(seed, tiny_blocks):
    chance = random.Random(seed)
    ends = chance.choice([["\r"], ["\r\n"], ["\r", "\n", "\r\n"], ["\n"] * 20 + ["\r"]])
    text = "".join(chance.choices(["a", "é", "\f", "\x85", *ends], k=600))
    expected = [line.removesuffix("\n") for line in io.StringIO(text, newline=None)]
    cut = blocks_of("a.txt", text)
    assert numbered(cut) == list(enumerate(expected, 1))
    assert b"".join(content for _, _, content in parts_of(cut)) == text.encode()
    start, stop = sorted(chance.sample(range(len(expected)), 2))
    found, position = [], 0
    for block in cut:
        found += [value for batch in Reader().read(block, position, start, stop) for value in batch.values]
        position += sum(span.records for _, span, _ in parts_of([block]))
    assert found == expected[start:stop]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
@pytest.mark.parametrize("seed", range(10))
def test_json_lines_may_end_with_cr(name, seed, tiny_blocks):
    chance = random.Random(seed)
    values = [chance.choice([n, {"n": n}, [n], "a\r"]) for n in range(100)]
    text = "".join(json.dumps(value) + chance.choice(["\r"] * 9 + ["\r\r", "\n", "\r\n"]) for value in values)
    expected = [(at, json.loads(line)) for at, line in enumerate(text.splitlines(), 1) if line]
    cut = blocks_of(name, text)
    assert numbered(cut) == expected
    write(parts_of(cut), file := io.BytesIO(), "json")
    assert json.loads(file.getvalue()) == values
    write(parts_of(cut), file := io.BytesIO(), "jsonl")
    assert [json.loads(line) for line in file.getvalue().split(b"\n") if line.strip()] == values


def test_a_cr_inside_a_json_value_is_white_space():
    assert records("a.json", '{"a":\r1,\r"b": [\r2\r]}\n3\n') == [{"a": 1, "b": [2]}, 3]


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.jsonl", b"1\r2\r{\r4\r"), ("a.txt", b"a\r\r\xff\rb"), ("a.csv", b"a,b\r1,2\r3\r4,5\r")],
)
def test_an_error_counts_lines_that_end_with_cr(name, text):
    with pytest.raises(JobFailed) as failed:
        records(name, text)
    assert failed.value.line == 3


def test_one_lf_in_a_large_csv_of_crs(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 64)
    monkeypatch.setattr(chunks, "TAIL_BYTES", 32)
    monkeypatch.setattr(chunks, "LINE_BYTES_MAX", 512)
    text = 'a,b\r1,x\r2,"two\nlines"\r' + "3,y\r" * 500
    assert records("a.csv", text, types="text") == list(csv.DictReader(io.StringIO(text, newline="")))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize(
    "text", ["a,b\n1,2\n", "word", "привет мир\n", "你好世界\n再见了朋友\n", "上你好\n你好\n", "你好 2024"]
)
def test_wide_text_with_no_mark_names_its_encoding(encoding, text):
    with pytest.raises(BadInput, match=f"give --encoding {encoding}"):
        records("a.txt", text.encode(encoding))
    assert records("a.txt", text.encode(encoding), encoding=encoding) == text.splitlines()


@pytest.mark.parametrize("data", [b"one\0two\0three\0", b"log\n\0\0\0\0\0\0more\n", "a b\n".encode("utf-16")])
def test_other_nul_bytes_pass(data):
    assert records("a.txt", data) == data.decode("utf-16" if data[0] == 0xFF else "utf-8").splitlines()


@pytest.mark.parametrize("units", [",kg,", "-,[kg],[°C]", "(no.),(kg/m3),%", ",m/s^2,degC"])
def test_a_row_of_units_is_part_of_the_header(units):
    text = f"id,a,b\n{units}\n1,2.5,3\n2,3.5,4\n"
    assert numbered(blocks_of("a.csv", text)) == [
        (3, {"id": 1, "a": 2.5, "b": 3}),
        (4, {"id": 2, "a": 3.5, "b": 4}),
    ]
    assert records("a.csv", text, types="text") == list(csv.DictReader(io.StringIO(text)))


@pytest.mark.parametrize(
    "row", [",furlongs,stone", "Your name?,How old?,How tall?", "text,kg,cm", "x,(approx),"]
)
def test_a_row_that_may_be_a_second_header_is_a_bad_record(row):
    text = f"name,a,b\n{row}\nann,2.5,3\nbob,3.5,4\n"
    with pytest.raises(JobFailed, match="second header or a row of units") as failed:
        records("a.csv", text)
    assert (failed.value.line, failed.value.record) == (2, row)
    assert [row["a"] for _, row in numbered(blocks_of("a.csv", text))] == [2.5, 3.5]
    assert records("a.csv", text, types="a=text,b=text")[0]["a"] == row.split(",")[1]


@pytest.mark.parametrize(
    "row", [",unknown,", "cy,absent,", "cy,absent,absent", "cy,kg,5", ",A1,", "cy,NA,NA", ",-,-", "m,s,"]
)
def test_a_first_record_may_have_words_among_numbers(row):
    assert len(records("a.csv", f"name,a,b\n{row}\nann,2.5,3\nbob,3.5,4\n")) == 3


@pytest.mark.parametrize(
    "title",
    [
        "# by Ada, London",
        "#made by x,y",
        "// one, two",
        "Staff, by name",
        "Staff,",
        "Staff list,March\n",
        "a, b, c",
    ],
)
def test_a_title_above_a_table_of_text_is_never_its_header(title):
    table = "first,last\nAda,King\nAlan,Turing\nGrace,Hopper\n"
    skip = title.count("\n") + 1
    with pytest.raises(BadInput, match=f"--skip {skip}"):
        records("a.csv", f"{title}\n{table}")
    assert records("a.csv", f"{title}\n{table}", skip=skip) == list(csv.DictReader(io.StringIO(table)))


@pytest.mark.parametrize("title", ["# names\n", "Staff\n\n"])
def test_nor_is_a_title_above_one_column(title):
    with pytest.raises(BadInput, match="--skip"):
        records("a.csv", f"{title}name\nAda\nAlan\n")


@pytest.mark.parametrize("seed", range(30))
def test_quotes_between_tabs_are_read_as_written_or_refused(seed):
    chance, text = random.Random(seed), io.StringIO()
    fields = ["nail", "bolt", '"2', '3"', '5" long', '"so" long', '{"a": 1}']
    table = [[f"n{n}", chance.choice(fields), chance.choice(fields[:3])] for n in range(chance.randint(2, 4))]
    csv.writer(text, delimiter="\t").writerows([["n", "a", "b"], *table])
    assert [list(row.values()) for row in records("a.tsv", text.getvalue())] == table
    plain = "".join("\t".join(row) + "\n" for row in [["n", "a", "b"], *table])
    assert [list(row.values()) for row in records("a.tsv", plain, quote="none")] == table
    if any(field.startswith('"') for row in table for field in row):
        with pytest.raises((BadInput, JobFailed), match="--quote none"):
            records("a.tsv", plain)
    else:
        assert [list(row.values()) for row in records("a.tsv", plain)] == table


@pytest.mark.parametrize(
    ("text", "line"), [('a\tb\nx\ty\nnail\t"2\nbolt\t3"\n', 3), ('a\tb\n5" nail\tx\ny\t"Heroes"\n', 3)]
)
def test_the_user_settles_what_quotes_between_tabs_mean(text, line):
    with pytest.raises(BadInput, match=f"line {line}: a quote"):
        records("a.tsv", text)
    assert records("a.tsv", text, quote='"') == list(csv.DictReader(io.StringIO(text), delimiter="\t"))


@pytest.mark.parametrize(
    "field",
    [
        *("12E345", "-7e999", "1e-400", "3e-324", "1.23456e-320", "0." + "0" * 400 + "1"),
        *("12345678901234567.89", "9007199254740993.0", "1.0000000000000001", "123,456,789,012,345.678"),
        *("(12345678901234567.89)", " 0.1234567890123456789012"),
    ],
)
def test_a_number_that_a_float_cannot_hold_keeps_its_column_text(field):
    text = f'a,b\n1.5,x\n"{field}",y\n'
    assert [row["a"] for row in records("a.csv", text)] == ["1.5", field]
    assert type(records("a.csv", text, types="a=float")[1]["a"]) is float


def test_nor_can_it_with_a_decimal_comma():
    assert records("a.csv", "a;b\n12345678901234567,89;1,5\n") == [{"a": "12345678901234567,89", "b": 1.5}]


@pytest.mark.parametrize("style", ["{!r}", "{:.17g}", "{:.18e}", "{:.15E}", "{:.20f}", "{:.3f}"])
def test_floats_as_programs_print_them_stay_floats(style):
    chance = random.Random(style)
    numbers = [chance.uniform(-1, 1) * 10.0 ** chance.randint(-20, 14) for _ in range(500)]
    fields = [*map(style.format, [*numbers, 0.1, 0.0, 5e-324, math.inf]), "0.10000000000000000000", "NA"]
    found = [row["a"] for row in records("a.csv", "a,b\n" + "".join(f"{each},x\n" for each in fields))]
    assert found == [*map(float, fields[:-1]), None]


@pytest.mark.parametrize("seed", range(20))
def test_a_number_is_read_to_its_last_digit(seed):
    chance = random.Random(seed)
    field = f"{chance.randrange(10 ** chance.randint(10, 18))}.{chance.randrange(1000)}"
    [[value, _]] = (row.values() for row in records("a.csv", f"a,b\n{field},x\n"))
    assert value == field or round(Decimal(value), len(field.partition(".")[2])) == Decimal(field)


def test_files_of_crs_on_real_nodes(ring, name, tmp_path):
    (path := tmp_path / "a.txt").write_bytes(data := b"a\rb\r\nc\n\rd")
    assert ring.put(name, path).records == 5
    assert ring.dataset(name).collect() == ["a", "b", "c", "", "d"]
    ring.get(name, tmp_path / "back.txt")
    assert (tmp_path / "back.txt").read_bytes() == data


@pytest.mark.parametrize(
    ("first", "other"), [("1,ann,2.5", "2,bob,3"), ("7,,NA", "8,x,1"), ("2024-01-31,ann", "2024-02-01,bob")]
)
def test_a_file_with_no_header_loses_no_record(first, other):
    text = f"{first}\n{other}\n{other}\n"
    with pytest.raises(BadInput, match=r"line 1: .*--no-header"):
        records("a.csv", text)
    assert len(records("a.csv", text, header=False)) == 3 == len(records("a.csv", text, header=True)) + 1


@pytest.mark.parametrize("header", ["land,2020,2021", ",0,1", "land,1/22/20,1/23/20", "land,50,total"])
def test_figures_can_name_columns(header):
    [row] = records("a.csv", f"{header}\nDE,5,6\n")
    assert list(row.items())[1:] == list(zip(header.split(",")[1:], [5, 6], strict=True))


def test_an_empty_first_record_sets_off_no_title():
    assert records("a.csv", 'name\n""\nAda\nAlan\n') == [{"name": None}, {"name": "Ada"}, {"name": "Alan"}]


def test_a_field_may_end_with_a_nul():
    assert records("a.csv", "a,b\nname\0,1\n") == [{"a": "name\0", "b": 1}]


def test_a_document_named_as_lines_says_what_to_give():
    with pytest.raises(JobFailed, match="--format json"):
        records("a.jsonl", json.dumps([{"a": 1}], indent=1))
