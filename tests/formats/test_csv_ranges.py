"""A CSV file that is scanned in ranges of any size reads as it does when it is scanned whole."""

import csv
import io
import random

import msgspec
import pytest

from ringmr import BadInput, RingError
from ringmr.data.formats.block_reader import EVERY
from ringmr.data.formats.delimited import chunks
from ringmr.data.formats.delimited.cutting import spans_of
from ringmr.data.formats.delimited.inference import TypeInference
from ringmr.data.formats.delimited.scanning import Scan, joined_scans, scan_file, scan_range
from ringmr.data.formats.delimited.spans import read_csv
from ringmr.data.formats.partitions import Partitions
from ringmr.data.formats.selection import Selection

EVERYTHING = Selection({}, Partitions([], {}, {}))
FIELDS = {
    "int": ["1", "-20", "300", ""],
    "float": ["1.5", "2", "-1e5", "1.234", ""],
    "comma": ["1,5", "1.234", "1.234,5", "7"],
    "grouped": ["1.234", "12", "NA"],
    "address": ["10.200.100.101", "192.168.100.200", "NA", ""],
    "day": ["01/02/2024", "03/04/2024", ""],
    "iso": ["2024-01-31", "2024-02-01 10:00:00"],
    "text": ["a b", "it's", "Zoë", "x;y", "'=1+1", ""],
    "lines": ["one\ntwo", 'say "so"\r\nthen', "1,2\n3,4\n5,6", "\n", "plain", "a\rb", "p\tq\nr\ts"],
}
RARE_FIELDS = ["=1+1", "13/04/2024", "0.12345678901234567891", "word", "1.234.567.890", "NULL", "007"]
RARE_LINES = ["", " ", "{d}", " {d} ", "short", 'a{d}"open', '"a"b{d}c', '5"{d}x', "\udcff{d}1", "{header}"]


def random_file(rng):
    kinds = rng.choices(list(FIELDS), k=rng.randint(1, 4))
    delimiter, end = rng.choice(",,;\t"), rng.choice(["\n", "\n", "\r\n", "\r"])
    header = delimiter.join(f"c{at}" for at in range(len(kinds)))
    lines, oddness = [header], rng.choice([0, 0.01, 0.08])
    for _ in range(rng.randint(0, 50)):
        row = [rng.choice(RARE_FIELDS if rng.random() < 0.01 else FIELDS[kind]) for kind in kinds]
        csv.writer(text := io.StringIO(), delimiter=delimiter).writerow(row)
        lines.append(text.getvalue()[:-2])
        if rng.random() < oddness:
            lines.append(rng.choice(RARE_LINES).format(d=delimiter, header=header))
    if rng.random() < 0.2:
        lines.append(delimiter.join(["Total", "9", "", ""][: len(kinds)]))
    above = rng.choice(["", "", "", "\ufeff", f"sep={delimiter}{end}", f"A title{end}{end}"])
    return (above + end.join(lines) + end * rng.choice([0, 1, 1, 3])).encode(errors="surrogateescape")


def scan_in_ranges(path, data, options, size, again=None):
    def scan(start, stop, is_sure=False):
        if is_sure and again is not None:
            again.append(start)
        found = scan_range(path, lambda at: io.BytesIO(data[at:]), "csv", options, start, stop, is_sure)
        return msgspec.msgpack.decode(msgspec.msgpack.encode(found), type=Scan)

    scans = [scan(start, start + size) for start in range(0, len(data) or 1, size)]
    return joined_scans(path, scans, lambda start, stop: scan(start, stop, True))


def outcome(files, options, size=None):
    """The columns and each record with its line, or else the refusal."""
    inference, scans, found = TypeInference(options, {}, EVERYTHING), {}, []
    try:
        for path, data in files.items():
            if size:
                scans[path] = scan_in_ranges(path, data, options, size)
            else:
                scans[path] = joined_scans(
                    path, [scan_file(path, io.BytesIO(data).read, "csv", options, map)]
                )
            inference.add(path, scans[path])
        schema = inference.conclude()
    except RingError as error:
        return str(error)
    for path, data in files.items():
        assert sum(part.size for part in scans[path].cuts) == len(data)
        file = io.BytesIO(data)
        for span in spans_of(path, inference.layouts()[inference.layout_of[path]], scans[path].cuts):
            content = file.read(span.size)
            for batch in read_csv(span, memoryview(content), 0, EVERY) if span.records else ():
                values = [str(batch.bad)] if batch.bad else batch.values
                found += [(path, line, value) for line, value in enumerate(values, batch.line)]
    return schema, found


@pytest.mark.parametrize("seeds", [range(25), pytest.param(range(25, 150), marks=pytest.mark.slow)])
def test_ranges_of_any_size_give_the_same_records_types_and_refusals(seeds):
    for seed in seeds:
        rng = random.Random(seed)
        files = {f"{at}.csv": random_file(rng) for at in range(rng.choice([1, 1, 2]))}
        options = rng.choice([{}, {}, {"dates": "dmy", "decimal": ","}, {"types": "text"}, {"escape": "\\"}])
        size = rng.choice([rng.randint(3, 30), rng.randint(30, 300), rng.randint(30, 300)])
        assert outcome(files, options, size) == outcome(files, options), (seed, size)


@pytest.mark.parametrize("size", [1, 2, 7, 64])
def test_lines_inside_quotes_that_look_like_rows(size, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 16)
    monkeypatch.setattr(chunks, "TAIL_BYTES", 8)
    text = 'a,b\r\n1,"x\r\n2,y\r\n3,"\r\n4,""""\r\n"5\n6,7\n",8\r\n9,z'
    reader, expected, line = csv.DictReader(io.StringIO(text, newline="")), [], 2
    for row in reader:
        expected.append(("a.csv", line, row))
        line = reader.line_num + 1
    assert outcome({"a.csv": text.encode()}, {"types": "text"}, size)[1] == expected


def test_ranges_seldom_guess_wrong_in_prose():
    rng, again = random.Random(1), []
    prose = ["Well, then", 'He said "no", twice', "and so on"]
    rows = [[at, "\n".join(rng.choices(prose, k=8))] for at in range(300)]
    csv.writer(text := io.StringIO()).writerows([["id", "text"], *rows])
    scan = scan_in_ranges("a.csv", text.getvalue().encode(), {}, 2000, again)
    assert sum(part.records for part in scan.cuts) == len(rows)
    assert len(again) <= 2


def test_a_record_that_is_too_long_is_refused_by_its_line_in_the_file(monkeypatch):
    for name, value in ("CHUNK_BYTES", 16), ("TAIL_BYTES", 8), ("LINE_BYTES_MAX", 200):
        monkeypatch.setattr(chunks, name, value)
    data = b"a,b\n" + b"1,x\n" * 30 + b'2,"open\n' + b"3,y\n" * 200
    with pytest.raises(RingError, match="line 32: the record exceeds"):
        scan_in_ranges("a.csv", data, {}, 50)


def test_an_ambiguous_field_is_named_by_its_line_in_the_file():
    data = b"n,day\n" + b"1,\n" * 40 + b"2,01/02/2024\n"
    inference = TypeInference({}, {}, EVERYTHING)
    inference.add("a.csv", scan_in_ranges("a.csv", data, {}, 20))
    with pytest.raises(BadInput, match=r"a\.csv, line 42: '01/02/2024'"):
        inference.conclude()
