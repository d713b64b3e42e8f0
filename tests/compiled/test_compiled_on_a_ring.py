"""Jobs give the same with and without the compiler, on every format, uploaded or read in place."""

import csv
import inspect
import json
import os
import random
import re
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ringmr
from ringmr.data.filesystems.access import access_for
from ringmr.data.formats import parquet
from ringmr.data.formats.block_reader import EVERY
from ringmr.data.formats.file_sets import file_set_of
from ringmr.data.formats.in_place import RangeReader
from ringmr.data.formats.snapshots.resolving import list_input
from ringmr.model.file_inputs import FileScan
from support import generated_functions as generated

ROWS = 16_000
FORMATS = ["txt", "jsonl", "csv", "parquet"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Large enough to be compiled. The awkward rows are in one stretch, so that most chunks have none."""
    folder, chance = tmp_path_factory.mktemp("compiled"), random.Random(1)
    rows = [generated.row(chance, 9000 < at < 9200) | {"n": at} for at in range(ROWS)]
    for row in rows:
        row |= {"unread": chance.randbytes(120).hex(), "s": row["s"].replace("\0", "")}
    (folder / "in.txt").write_text("".join(f"{r['n']} {r['unread']} {r['s']}\n" for r in rows))
    (folder / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    pq.write_table(pa.Table.from_pylist(rows), folder / "in.parquet", row_group_size=8000, compression="none")
    with open(folder / "in.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return {format: folder / f"in.{format}" for format in FORMATS}


def both_ways(data):
    found, expected = (repr(data.collect(compile=each)) for each in (True, False))
    return found == expected


def count_calls():
    def note(frame, event, _):
        if event == "call" and frame.f_code.co_name == "mapper":
            ringmr.count("calls")

    sys.setprofile(note)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.slow
def test_the_function_is_hardly_called(ring, files, name, format):
    def mapper(_, record):
        return [(record[:1] if format == "txt" else str(record["n"])[:1], 1)]

    ring.put(name, files[format])
    expected = {digit: sum(str(n)[0] == digit for n in range(ROWS)) for digit in "0123456789"}
    for source, compiles in (name, True), (files[format], True), (name, False):
        job = ring.submit(source, mapper=mapper, reducer="sum", setup=count_calls, compile=compiles)
        assert dict(job.result()) == expected
        counters = job.wait().counters
        assert set(counters) <= {"calls"}
        assert counters.get("calls", 0) < ROWS // 2 if compiles else counters["calls"] == ROWS


@pytest.mark.slow
def test_steps_on_text(ring, files):
    lines = ring.dataset(files["txt"])
    words = lines.flat_map(lambda line: line.lower().split()[2:])
    assert both_ways(words)
    assert both_ways(words.map(lambda word: (word, 1)).reduce_by_key(lambda a, b: a + b).sort_by_key())
    assert both_ways(
        lines.map(lambda line: (line[:2], int(line.split()[0]))).group_by_key().map_values(list).sort_by_key()
    )
    assert both_ways(lines.map(lambda line: line.split()[:2]).sort_by(lambda fields: fields[1][:3]))
    assert lines.filter(lambda line: "ZED" in line).count() == sum(
        b"ZED" in each for each in files["txt"].open("rb")
    )
    assert both_ways(words.sample(0.1, seed=3))
    assert words.take(3) == words.collect()[:3]


def record_of_failure(data):
    errors = []
    for compiles in True, False:
        with pytest.raises(ringmr.JobFailed, match="ZeroDivisionError") as caught:
            data.collect(compile=compiles)
        errors.append((caught.value.record, caught.value.line, caught.value.message, caught.value.traceback))
    assert errors[0] == errors[1]
    return errors[0][0]


@pytest.mark.parametrize("format", FORMATS[1:])
def test_an_error_names_its_whole_record(ring, files, format):
    rows = ring.dataset(files[format])
    data = rows.map(lambda r: (r["n"], 1 / (r["n"] - 15_000)))
    for failing in data, rows.map(lambda r: hash(1 / (r["n"] - 15_000))):  # The second is not compiled.
        record = record_of_failure(failing)
        assert record["n"] == 15_000
        assert "unread" in record
    assert len(data.collect(max_errors=1, retries=1)) == ROWS - 1


def test_bad_records_are_set_aside(ring, files, tmp_path):
    lines = files["jsonl"].read_text().splitlines(keepends=True)
    lines[5000], lines[5001] = '{"n": 1, "unread": oops}\n', "\n"
    (path := tmp_path / "bad.jsonl").write_text("".join(lines))
    job = ring.submit(path, mapper=lambda _, r: [("all", r["n"])], reducer="sum", max_bad_records=1)
    assert dict(job.result()) == {"all": sum(range(ROWS)) - 10_001}
    assert [bad.line for bad in job.bad_records()] == [5001]


def test_explain_says_what_is_compiled(ring, files):
    data = ring.dataset(files["jsonl"]).filter(lambda r: r["i"] > 0)
    assert (
        "Compiled for large files: filter, map. Fields decoded: 'i', 's'."
        in data.map(lambda r: r["s"]).explain()
    )
    assert "Not compiled: filter, map. In `map`, it calls `print`." in data.map(lambda r: print(r)).explain()
    assert "it calls `print`. Fields decoded: 'i', 'n'." in data.map(lambda r: print(r["n"])).explain()
    sums = data.map(lambda r: (r["s"], r["i"])).reduce_by_key("sum")
    assert "Compiled after a large `reduce_by_key`: map_values." in sums.map_values(abs).explain()
    assert "Not compiled: map_values. `group_by_key` gives" in sums.group_by_key().map_values(len).explain()
    assert "compiled together or not at all" in sums.join(sums).explain()
    assert "compiled together or not at all" not in sums.join(sums, broadcast=False).explain()


@pytest.mark.slow
@pytest.mark.parametrize("format", FORMATS)
def test_generated_jobs(ring, files, name, format, tmp_path):
    ring.put(name, files[format])
    for seed in range(8):
        source, outcomes = generated.job_source(random.Random(seed), format != "txt"), []
        for compiles in True, False:
            (path := tmp_path / "job.py").write_text(source)
            job = ring.submit(name if seed % 2 else files[format], file=path, compile=compiles)
            try:
                outcomes.append((repr(list(job.result())), job.wait().counters))
            except ringmr.JobFailed:
                outcomes.append(None)  # Which task fails first is a race.
        is_same = outcomes[0] == outcomes[1]
        assert is_same, source


def test_the_command_and_http_can_turn_it_off(ring, files, name, cli, http, tmp_path):
    source = (
        f"import ringmr, sys\n{inspect.getsource(count_calls)}\nsetup, reducer = count_calls, 'sum'\n"
        "def mapper(_, line):\n    return [(line[:1], 1)]\n"
    )
    (tmp_path / "job.py").write_text(source)
    ring.put(name, files["txt"])
    jobs = [http("POST", f"/jobs?input={name}&compile=false", source).json()["id"]]
    jobs += [cli("run", "job.py", name, "--detach", *flags).strip() for flags in (["--no-compile"], [])]
    assert [ring.job(job).wait().counters.get("calls") == ROWS for job in jobs] == [True, True, False]


@pytest.mark.slow
def test_a_slow_compiled_task_splits(ring, tmp_path, name):
    lines = [f"{n} {('a' if n < 16_000 else 'c') * 100}\n" for n in range(48_000)]
    (path := tmp_path / "in.txt").write_text("".join(lines))
    ring.put(name, path)
    data, pattern = ring.dataset(name), re.compile("a*a*[bd]")
    quick = data.map(lambda line: (int(line.split()[0]), 0)).submit()
    slow = data.map(lambda line: (int(line.split()[0]), len(pattern.findall(line)))).submit()
    assert list(slow.result()) == list(quick.result()) == [(n, 0) for n in range(48_000)]
    assert slow.wait().stages[0].tasks > quick.wait().stages[0].tasks


def mapper(pair):
    """Its name is the one whose calls are counted."""
    key, value = pair
    return (str(key)[-1:], key), value


def later_steps(data):
    pairs = data.map(lambda r: (r["n"] // 2, r["n"]))
    others = data.filter(lambda r: r["n"] % 3).map(lambda r: (r["n"] // 3 + 4000, (r["s"].split(), r["f"])))
    once = data.filter(lambda r: r["n"] % 5).map(lambda r: (r["n"], r["s"]))
    return {
        "sum": pairs.reduce_by_key("sum"),
        "mean": pairs.reduce_by_key("mean"),
        "sort": pairs.sort_by(lambda pair: pair[1] % 100, reverse=True),
        **{how: pairs.join(others, how, broadcast=False) for how in ("inner", "left", "right", "outer")},
        **{f"broadcast {how}": pairs.join(once, how, broadcast=True) for how in ("inner", "left")},
    }


@pytest.mark.parametrize(
    "kind",
    [
        "sum",
        "outer",
        *(
            pytest.param(each, marks=pytest.mark.slow)
            for each in ("mean", "sort", "inner", "left", "right", "broadcast inner", "broadcast left")
        ),
    ],
)
def test_steps_after_a_shuffle(ring, files, kind):
    data = later_steps(ring.dataset(files["jsonl"]))[kind].map(mapper)
    jobs = [data.submit(setup=count_calls, compile=each) for each in (True, False)]
    found, expected = (list(map(repr, job.result())) for job in jobs)
    assert found == expected if kind == "sort" else sorted(found) == sorted(expected)
    counters = jobs[0].wait().counters
    assert set(counters) <= {"calls"}
    assert counters.get("calls", 0) < len(expected)


@pytest.mark.slow
def test_an_error_after_a_shuffle_names_the_same_record(ring, files):
    steps = later_steps(ring.dataset(files["jsonl"]))
    for kind in "sum", "mean", "sort", "inner":
        assert record_of_failure(steps[kind].map(lambda pair: 1 / (pair[0] - 5000)).map(abs)) is not None


@pytest.mark.slow
def test_ranges_stored_pairs_and_folders(ring, files, name, tmp_path):
    numbers = ring.range(40_000)
    assert numbers.filter(lambda n: n % 3).map(lambda n: n * n).collect() == [
        n * n for n in range(40_000) if n % 3
    ]
    assert record_of_failure(numbers.map(lambda n: 1 / (n - 30_000))) == 30_000
    assert numbers.top(3, key=lambda n: n % 1000) == [999, 1999, 2999]

    lines = ring.dataset(files["txt"])
    lines.key_by(lambda line: int(line.split()[0])).save(name)
    stored = ring.dataset(name)
    assert both_ways(stored.flat_map_values(str.split))
    assert record_of_failure(stored.map(lambda pair: 1 / (pair[0] - 15_000)))[0] == 15_000

    for format, data in [
        ("text", lines.filter(lambda line: "ZED" in line)),
        ("jsonl", ring.dataset(files["jsonl"]).filter(lambda r: r["j"] == 7)),
        ("csv", lines.map(lambda line: {"n": int(line.split()[0]), "size": len(line)})),
    ]:
        written = []
        for compiles in True, False:
            data.write(str(folder := tmp_path / f"{format}{compiles}"), format=format, compile=compiles)
            written.append(b"".join(each.read_bytes() for each in sorted(folder.glob("part*"))))
        assert written[0] == written[1] != b""


@pytest.mark.parametrize("format", FORMATS[1:])
def test_counting_reads_no_field(ring, files, format):
    rows = ring.dataset(files[format])
    assert rows.count() == ROWS
    assert rows.map_batches(lambda batch: pa.Table.from_batches([batch] * 2)).count() == 2 * ROWS
    assert rows.filter(lambda r: hash(r["n"]) < 10).count() == 10


@pytest.mark.slow
def test_sorted_objects_stay_pairs_or_elements(ring, files, name):
    rows = ring.dataset(files["jsonl"])
    assert both_ways(rows.sort_by(lambda r: -r["n"]))
    pairs = rows.map(lambda r: (r["n"], {"f": [r["f"]], str(r["j"]): 1})).sort_by(lambda pair: -pair[0])
    pairs.save(name)
    assert list(ring.submit(name, mapper=lambda key, _: [(key, 0)]).result()) == [
        (n, 0) for n in reversed(range(ROWS))
    ]


def test_parquet_columns_that_no_function_reads_are_not_decoded(ring, files, tmp_path):
    data = bytearray(files["parquet"].read_bytes())
    metadata = pq.read_metadata(files["parquet"])
    for group in range(metadata.num_row_groups):
        chunk = metadata.row_group(group).column(metadata.schema.names.index("unread"))
        start = chunk.dictionary_page_offset or chunk.data_page_offset
        data[start : start + 64] = b"\xff" * 64
    (path := tmp_path / "in.parquet").write_bytes(data)
    os.utime(path, (0, 0))
    rows = ring.dataset(path)
    for function in lambda r: r["n"], lambda r: hash(r["n"]):  # The second is not compiled.
        assert rows.map(function).collect() == list(range(ROWS))
    with pytest.raises(ringmr.JobFailed, match="as Parquet"):
        rows.map(lambda r: len(r["unread"])).collect()


def test_a_record_has_one_position_whichever_columns_are_read(files, monkeypatch):
    def positions(needed):
        reader = RangeReader(FileScan(listed.reading, listed.ranges, access), 0, lambda: EVERY, needed=needed)
        spans = [range(each.position, EVERY, each.stride)[: each.span.records] for each in reader]
        return len(spans), [position for span in spans for position in span]

    monkeypatch.setattr(parquet, "TABLE_BYTES", 100_000)
    paths, access = access_for(files["parquet"])
    listed = file_set_of(list_input(paths, access, {}), {})
    (many, whole), (few, narrow) = positions(None), positions(["n"])
    assert few < many
    assert narrow == whole
    assert len(set(whole)) == ROWS


@pytest.mark.slow
@pytest.mark.parametrize("is_stored", [False, True])
def test_small_files_are_compiled_together_and_stay_apart(ring, tmp_path, name, is_stored):
    chance, expected = random.Random(2), []
    for number in range(600):
        lines = [f"{number}.{at} {'é' * (number % 50 == 0)}{'x' * 300}" for at in range(chance.randrange(60))]
        end = chance.choice(["\n", "\n", "\r\n"])
        text = chance.choice(["", "\ufeff"]) + end.join(lines) + chance.choice(["", end]) if lines else ""
        (path := tmp_path / f"{number:03}.txt").write_bytes(text.encode())
        os.utime(path, (0, 0))
        expected += [(path.name, line) for line in lines]
    source = ring.put(name, tmp_path).name if is_stored else tmp_path

    def mapper(path, line):
        return [(path, line)]

    job = ring.submit(source, mapper=mapper, setup=count_calls)
    assert list(job.result()) == expected
    assert job.wait().counters.get("calls", 0) < len(expected) // 10

    file, line = expected[-500]
    start = line.split()[0]
    with pytest.raises(ringmr.JobFailed, match="ZeroDivisionError") as caught:
        ring.dataset(source).map(lambda line: 1 / (line.split()[0] != start)).collect()
    assert (caught.value.file, caught.value.line) == (file, int(start.partition(".")[2]) + 1)


@pytest.mark.slow
def test_a_bad_line_among_small_files_is_named(ring, tmp_path, name):
    for number in range(400):
        lines = [json.dumps({"n": at, "unread": "x" * 500}) for at in range(40)]
        lines[7] = "{oops" if number == 300 else lines[7]
        (tmp_path / f"{number:03}.jsonl").write_text("\n".join(lines))
    ring.put(name, tmp_path)
    with pytest.raises(ringmr.JobFailed) as caught:
        ring.dataset(name).map(lambda row: (row["n"], 1)).reduce_by_key("sum").collect()
    assert (caught.value.file, caught.value.line) == ("300.jsonl", 8)
