"""A folder's value replaces a row's own, however the files are read."""

import json
from datetime import date

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from ringmr.errors import RingError


def _write(path, columns):
    path.parent.mkdir(exist_ok=True)
    table = pa.table(columns)
    if path.suffix == ".jsonl":
        path.write_text("".join(f"{json.dumps(row)}\n" for row in table.to_pylist()))
    else:
        (pq.write_table if path.suffix == ".parquet" else pyarrow.csv.write_csv)(table, path)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("format", ["parquet", "jsonl", "csv"])
@pytest.mark.slow
def test_a_filter_keeps_the_rows_that_python_does(ring, tmp_path, format, in_place):
    _write(tmp_path / f"day=1/a.{format}", {"day": [2, None], "v": [1, 2]})
    _write(tmp_path / f"day=2/a.{format}", {"v": [3]})
    _write(tmp_path / f"outside.{format}", {"day": [2], "v": [4]})
    rows = [(1, 1), (1, 2), (2, 3), (2, 4)]
    assert [(row["day"], row["v"]) for row in ring.dataset(tmp_path, in_place=in_place).collect()] == rows
    for day in (1, 2):
        query = f"SELECT day, v FROM t WHERE day = {day} ORDER BY v"
        found = ring.sql(query, tables={"t": tmp_path}, in_place=in_place).fetchall()
        assert found == [row for row in rows if row[0] == day]


@pytest.mark.parametrize("in_place", [False, True])
def test_a_column_of_the_files_keeps_its_type(ring, tmp_path, in_place):
    def answer():
        query = "SELECT day FROM t WHERE day > DATE '2026-01-01'"
        return ring.sql(query, tables={"t": tmp_path}, in_place=in_place).fetchall()

    for day in (1, 2):
        _write(tmp_path / f"day=2026-01-0{day}/a.parquet", {"day": [date(2026, 1, 1)]})
    assert answer() == [(date(2026, 1, 2),)]
    _write(tmp_path / "day=31/a.parquet", {"day": [date(2026, 1, 31)]})
    with pytest.raises(RingError, match=r"'day' has the type date.*day=31"):
        answer()
