"""The two stages that write a folder, in this process and with tiny limits. `save`'s writer is the oracle."""

import io
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import chain
from random import Random
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import msgpack

from ringmr.data.encoding.blocks import Span
from ringmr.data.encoding.frames import NO_KEY, Columns
from ringmr.data.folders.chunks import chunk_of_table
from ringmr.data.folders.local import LocalFolder
from ringmr.data.formats import arrow
from ringmr.data.formats.writing import write
from ringmr.errors import Conflict
from ringmr.model.folders import Staged
from ringmr.model.plan import Output
from ringmr.model.sinks import FolderTarget
from ringmr.operators.exchange.arrow_batch import ArrowBatch
from ringmr.operators.exchange.spill import Scratch
from ringmr_node.connectors.folders import calls, merging, staging, writer
from ringmr_node.worker.cursor import Cursor
from ringmr_node.worker.protocol import Extent, TaskSpec
from ringmr_node.worker.task import JobState, Task

SLOTS = 2
VALUES = [
    *(np.datetime64("2026-01-05T00:00:00.000000001"), datetime(2026, 1, 5)),
    *(
        None,
        1,
        2.5,
        "a",
        "=1,\n",
        "",
        True,
        date(2026, 1, 5),
        datetime(2026, 1, 5, tzinfo=UTC),
        Decimal("1.50"),
    ),
    *(
        Decimal("2.5"),
        [],
        [1],
        [1.5, None],
        (1, "a"),
        {"x": 1},
        {"x": None, "y": "b"},
        {"y": "c", "x": 2},
        1 << 70,
    ),
]


def staged_by(target, tasks):
    """Each task is a list of batches."""

    def run(work, **fields):
        spec = TaskSpec(
            job="0" * 16,
            runtime="",
            stop=1,
            output=Output("target", target=target),
            inline_bytes_max=1 << 30,
            **fields,
        )
        work(task := Task(spec, JobState(b""), Cursor(0, 1, None), Scratch(target.path, 1 << 40)))
        data = task.close()
        return task.note, [(each.slot, data[each.offset : each.offset + each.size]) for each in task.pieces]

    def feed(task):
        out = writer.FolderWriter(task)
        for batch in tasks[task.spec.unit]:
            out.write_pairs(batch, False) if isinstance(batch, Columns) else out.write(ArrowBatch(batch))
        out.close()

    LocalFolder(target.path, target.staging).begin()
    done, files = [run(feed, unit=unit, width=len(tasks), slots=SLOTS) for unit in range(len(tasks))], []
    for slot in range(SLOTS):
        own = [
            Extent("", 0, len(data), 0, 0, data) for _, pieces in done for at, data in pieces if at == slot
        ]
        _, lists = run(merging.run, unit=slot, shuffles=[own], notes=[note for note, _ in done])
        files += [file for _, data in lists for file in msgpack.decode(data, type=list[Staged])]
    return files


def steps_for(folder, tasks, format="jsonl", partition_by=(), mode="overwrite", staging="_ringmr-a"):
    compression = "snappy" if format == "parquet" else ""
    target = FolderTarget(str(folder), format, list(partition_by), mode, compression, staging=staging)
    place = calls.Place(target, None)
    return calls.steps_of(place, calls.Decide(place, staged_by(target, tasks)).run())


def written(folder, *arguments):
    for step in steps_for(folder, *arguments):
        step.run()
    return sorted(folder.rglob("part-*"))


def elements(rows):
    return Columns([NO_KEY] * len(rows), rows)


def saved(batches, format):
    parts = [
        ("pairs", Span("", 1, len(each), 0), memoryview(each.encode()))
        if isinstance(each, Columns)
        else ("arrow", Span("", 1, len(each), 0), memoryview(arrow.encode(each)))
        for each in batches
    ]
    with patch("ringmr.data.formats.writing.guarded", str):  # A folder has no guards.
        write(parts, file := io.BytesIO(), format)
    return file.getvalue()


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_tasks_that_infer_other_schemas_give_the_table_that_save_does(format, tmp_path, monkeypatch):
    for seed in range(40):
        random = Random(seed)
        monkeypatch.setattr(writer, "DIRECT_BYTES", random.choice([1, 1, 40, 1 << 20]))
        monkeypatch.setattr(writer, "_HELD_BYTES_MAX", random.choice([1, 3000]))
        monkeypatch.setattr(staging, "FILE_BYTES", random.choice([1, 1 << 20]))
        pools = {name: random.sample(VALUES, random.randint(1, 3)) for name in "abc"}

        def batch(random=random, pools=pools):
            own = {
                name: random.choices(pools[name], k=random.randint(1, 2)) for name in random.sample("abc", 2)
            }
            return elements([{name: random.choice(pool) for name, pool in own.items()} for _ in range(3)])

        tasks = [[batch() for _ in range(random.randint(1, 3))] for _ in range(random.randint(1, 4))]
        files, expected = written(tmp_path / str(seed), tasks, format), saved(chain(*tasks), format)
        if format == "parquet":
            assert pa.concat_tables(map(pq.read_table, files)) == pq.read_table(io.BytesIO(expected)), seed
        else:
            headers, _, bodies = zip(*(file.read_bytes().partition(b"\n") for file in files), strict=True)
            assert b"%b\n%b" % (*set(headers), b"".join(bodies)) == expected, seed


_COLUMNS = {
    pa.int64(): st.integers(-(1 << 63), (1 << 63) - 1),
    pa.float64(): st.floats()
    | st.sampled_from([1.0, 1e-4, 1e10, 1e15, 1e16, 123456.0])
    | st.floats(-1e6, 1e6),
    pa.string(): st.text(" \t,\"'=-+@1.\r\n\\aé\0\x7f\u2028", max_size=4),
    pa.bool_(): st.booleans(),
    pa.date32(): st.dates(),
    pa.timestamp("us"): st.datetimes(),
    pa.decimal128(9, 2): st.decimals(-1000, 1000, places=2),
    pa.list_(pa.int32()): st.lists(st.integers(0, 9), max_size=2),
}


@settings(max_examples=80)
@given(st.data(), st.sampled_from(["csv", "tsv", "jsonl"]))
def test_arrow_becomes_the_text_that_save_writes(data, format):
    kinds = data.draw(st.lists(st.sampled_from(list(_COLUMNS)), min_size=1, max_size=3))
    columns = [
        pa.array(data.draw(st.lists(_COLUMNS[kind] | st.none(), min_size=3, max_size=3)), kind)
        for kind in kinds
    ]
    table = pa.table(columns, ["a", 'b"', "c"][: len(kinds)])
    expected = saved([table], format)
    assert chunk_of_table(table, format, {}).body == (
        expected if format == "jsonl" else expected.partition(b"\n")[2]
    )


@pytest.mark.parametrize("as_arrow", [False, True])
def test_many_partitions_get_one_file_each_in_order(as_arrow, tmp_path):
    rows = [{"p": n % 300, "q": None if n % 2 else "x", "n": n} for n in range(1800)]
    make = pa.Table.from_pylist if as_arrow else elements
    files = written(
        tmp_path / "out", [[make(rows[at : at + 600])] for at in (0, 600, 1200)], "csv", ["p", "q"]
    )
    assert {
        str(file.parent.relative_to(tmp_path / "out")): file.read_text().split()[1:] for file in files
    } == {
        f"p={p}/q={'__HIVE_DEFAULT_PARTITION__' if p % 2 else 'x'}": list(map(str, range(p, 1800, 300)))
        for p in range(300)
    }
    assert len(files) == 300


def test_a_committer_that_wakes_at_any_step_changes_nothing(tmp_path):
    def state():
        return {path: path.stat().st_ino for path in out.rglob("*") if "_ringmr" not in str(path)}

    (out := tmp_path / "out").mkdir()
    for name in ("_SUCCESS", "part-00000"):
        (out / name).touch()
    steps = steps_for(out, [[elements([{"p": 1, "n": 1}])]], partition_by="p")
    for step in steps:
        step.run()
    committed = state()
    for step in steps:
        step.run()
        assert state() == committed
    folder = LocalFolder(str(out), "_ringmr-a")
    folder.discard(folder.leftovers(), False)
    for step in steps_for(out, [[elements([2])]], staging="_ringmr-b"):
        step.run()
    (out / "part-00000").touch()
    later = state()
    for step in steps:
        try:
            step.run()
        except Conflict as error:
            assert "is gone" in str(error)
        assert state() == later
