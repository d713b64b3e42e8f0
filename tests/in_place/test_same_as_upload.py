"""Files read in place give what their upload gives, however they are divided."""

import gzip
import io
import json
import random
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace

from ringmr.data.filesystems.finding import find
from ringmr.data.filesystems.pinning import list_files
from ringmr.data.formats import line_ranges
from ringmr.data.formats.block_reader import Reader
from ringmr.data.formats.cutting import FileCut
from ringmr.data.formats.damaged import TolerantCut
from ringmr.data.formats.file_sets import file_set_of
from ringmr.errors import JobFailed
from ringmr.model.file_inputs import UNCOUNTED, FileScan, LineCount
from ringmr.model.files import Access
from ringmr.operators.exchange.spill import Scratch
from ringmr_node.connectors.files import scan
from ringmr_node.connectors.files.calls import CountLines
from ringmr_node.planner.file_splits import cut_into, even_splits
from ringmr_node.worker.cursor import Cursor
from ringmr_node.worker.protocol import TaskSpec
from ringmr_node.worker.task import JobState, Task

BOM = "\ufeff"


def text(rng):
    ends = rng.choice([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n", "\r"]])
    words = ["", "a", "two words", "é€😀", BOM, "\x0b\x85\u2028", "long " * 1200]
    lines = rng.choices(words, [4, 9, 9, 5, 1, 1, 0.3], k=rng.randrange(40))
    return "".join(line + rng.choice(ends) for line in lines) + rng.choice(["", "last"])


def json_lines(rng):
    end = rng.choice(["\n", "\r\n", "\r"])
    values = ['{"a": [1, "é"]}', "7", '"x"', "", " ", "NaN", "{oops", "[1,\r2]" if end != "\r" else "[]"]
    return end.join(rng.choices(values, [9, 3, 3, 1, 1, 1, 1, 1], k=rng.randrange(40))) + rng.choice(
        ["", end]
    )


def document(rng):
    return json.dumps([{"n": at} for at in range(rng.randrange(30))], indent=rng.choice([None, 2]))


def table(rng):
    rows, file = rng.randrange(60), io.BytesIO()
    columns = {
        "n": pa.array(range(rows), pa.int64()),
        "s": pa.array([f"s{at % 3}" for at in range(rows)], "str"),
    }
    pq.write_table(
        pa.table(columns), file, row_group_size=rng.randint(1, 40), use_dictionary=rng.random() < 0.5
    )
    return file.getvalue()


def some_files(rng):
    encoding, files = rng.choice([None, None, None, "utf-8", "utf-16", "gb18030"]), {}
    for at in range(rng.randint(1, 4)):
        extension, make = rng.choice(
            [*[("txt", text), ("jsonl", json_lines)] * 3, ("json", document), ("pq", table)]
        )
        if isinstance(data := make(rng), str):
            codec = encoding or rng.choice([*["utf-8"] * 6, "utf-16"])
            data = (BOM * (codec != "utf-16" and rng.random() < 0.3) + data).encode(codec)
            if extension == "txt" and codec == "utf-8" and rng.random() < 0.2:
                data += b"not \xff UTF-8\nand on"
        if rng.random() < 0.2:
            data, extension = gzip.compress(data), extension + rng.choice(["", ".gz"])
        files[f"part={at}/{at}.{extension}"] = data
    return files, {"format": "file"} if rng.random() < 0.05 else {"encoding": encoding}


def records_in(batch):
    values = [value.read() if hasattr(value, "read") else value for value in batch.values]
    return [
        (key, batch.line + at, repr(value))
        for at, (key, value) in enumerate(zip(batch.keys, values, strict=False))
    ]


def stored(cut):
    reader, records, bad = Reader(), [], []
    for block in cut:
        for batch in reader.read(block.data):
            records += records_in(batch)
            bad += [(batch.bad.file, batch.bad.line, batch.bad.message)] if batch.bad else []
    return records, bad


def run_task(files, ranges, start, stop, scratch, max_bad_records=1000):
    spec = TaskSpec(job="", runtime="", start=start, stop=stop, max_bad_records=max_bad_records)
    spec = replace(spec, scan=FileScan(files.reading, ranges, Access()))
    task, records = Task(spec, JobState(b""), Cursor(start, stop, None), Scratch(scratch, 1 << 30)), []
    for batch in scan.batches(task):
        records += records_in(batch._replace(values=list(task.cursor.walk(batch))))
    return records, [(bad.file, bad.line, bad.message) for bad in task.bad_records]


def with_true_lines(files, given, found):
    lines = [line for _, line, _ in found if (line or 0) >= UNCOUNTED]
    true = (
        CountLines(FileScan(files.reading, [given], Access()), lines, LineCount()).run()[0] if lines else {}
    )
    return [(path, true.get(line, line), rest) for path, line, rest in found]


def in_place(folder, options, rng, scratch):
    """In ranges of any size, each handed on at any positions."""
    files, records, bad = file_set_of(list_files([str(folder)], Access()), options), [], []
    for whole in files.ranges:
        for given in cut_into(whole, rng.choice([1, 2, 7, 40])):
            cuts = sorted(rng.sample(range(1, given.positions), rng.choice([0, 1, 3])))
            for start, stop in pairwise([0, *cuts, given.positions]):
                own, own_bad = run_task(files, [given], start, stop, scratch)
                records += with_true_lines(files, given, own)
                bad += with_true_lines(files, given, own_bad)
    return records, bad


@pytest.mark.parametrize("seed", range(150))
def test_any_division_gives_the_records_keys_and_lines_of_an_upload(seed, folder, tmp_path, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(line_ranges, "LOCAL_CELL_BYTES", rng.choice([13, 100, 1 << 20]))
    files, options = some_files(rng)
    assert in_place(path := folder(files), options, rng, str(tmp_path)) == stored(
        FileCut(find(path), options)
    )


@pytest.mark.parametrize("seed", range(20))
def test_groups_of_files_hold_each_line_once_wherever_they_are_handed_on(seed, folder, tmp_path):
    rng = random.Random(seed)
    contents = {f"{at:02}.txt": ("start" + text(rng)).encode() for at in range(20)}
    files, found = file_set_of(list_files([str(folder(contents))], Access()), {}), []
    for split in even_splits(files.ranges, rng.choice([3000, 30_000, 300_000]), 0, 0):
        for start, stop in pairwise([0, *sorted(rng.sample(range(1, split.stop), 4)), split.stop]):
            found += [
                (path, value) for path, _, value in run_task(files, split.ranges, start, stop, tmp_path)[0]
            ]
    assert found == [
        (path, repr(line.decode())) for path, data in contents.items() for line in data.splitlines()
    ]


def test_a_line_is_found_at_every_cut(folder, tmp_path):
    data = b"\xef\xbb\xbfa\r\n\r\rb\n\nc\r\r\nd\r"
    files = file_set_of(list_files([str(folder({"a.txt": data}))], Access()), {})
    found = []
    for given in cut_into(files.ranges[0], len(data)):
        found += with_true_lines(files, given, run_task(files, [given], 0, given.positions, tmp_path)[0])
    assert found == [("a.txt", at, repr(line.decode())) for at, line in enumerate(data[3:].splitlines(), 1)]


@pytest.mark.parametrize("seed", range(5))
def test_a_damaged_row_group_is_left_out_whole(seed, folder, tmp_path):
    file = io.BytesIO()
    pq.write_table(pa.table({"n": range(300)}), file, row_group_size=100, write_page_checksum=True)
    chunk, data = pq.read_metadata(file).row_group(1).column(0), bytearray(file.getvalue())
    data[chunk.dictionary_page_offset + chunk.total_compressed_size - 1] ^= 1
    records, bad = in_place(folder({"a.parquet": data}), {}, random.Random(seed), tmp_path)
    assert [value for *_, value in records] == [repr({"n": n}) for n in (*range(100), *range(200, 300))]
    assert {each[:2] for each in bad} == {("a.parquet", None)}
    cut = TolerantCut(list_files([str(tmp_path / "in")], Access()), Access(), {})
    assert stored(cut) == (records, bad[:1])


def test_a_line_that_is_too_long_is_refused_by_its_number(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(line_ranges, "LINE_BYTES_MAX", 4 << 10)
    files = file_set_of(list_files([str(folder({"a.txt": b"ab\n" * 900 + b"x" * 20_000}))], Access()), {})
    first, holder, *inside = cut_into(files.ranges[0], 10)
    assert [run_task(files, [given], 0, given.positions, tmp_path) for given in inside] == [([], [])] * 8
    assert len(run_task(files, [first], 0, first.positions, tmp_path)[0]) == 757
    with pytest.raises(JobFailed, match="exceeds") as failed:
        run_task(files, [holder], 0, holder.positions, tmp_path)
    assert with_true_lines(files, holder, [("a.txt", failed.value.line, "")]) == [("a.txt", 901, "")]
