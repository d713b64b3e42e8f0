"""Folders of CSV hold text as it is, and what cannot be written is refused by its cause."""

import csv

import duckdb
import pytest

from ringmr.errors import Conflict, RingError

ROWS = [{"=a": text, "'=b": f"'{text}"} for text in ["+49 1", "-5 x", "=1+1", "@bob", "'=2", "x;y|z"]]


@pytest.mark.parametrize(("format", "delimiter"), [("csv", ","), ("tsv", "\t")])
def test_text_is_written_and_read_back_exactly(ring, tmp_path, format, delimiter):
    rows, first, second = ROWS, tmp_path / "first", tmp_path / "second"
    ring.range(len(rows)).map(lambda at: rows[at]).write(first, format=format)
    ring.sql("FROM t", tables={"t": first}, in_place=True).write(second, format=format)
    for folder, in_place in ((first, False), (second, True)):
        lines = (file.read_text().splitlines() for file in sorted(folder.glob("part-*")))
        assert [row for each in lines for row in csv.DictReader(each, delimiter=delimiter)] == rows
        assert ring.dataset(folder, in_place=in_place).collect() == rows
    table = duckdb.read_csv(f"{first}/*.{format}", delimiter=delimiter, quotechar='"')
    assert table.fetchall() == [tuple(row.values()) for row in rows]
    ring.dataset(first).save(tmp_path / "sheet.csv")
    assert "\n'=1+1," in (tmp_path / "sheet.csv").read_text()


def test_an_append_names_another_delimiter(ring, tmp_path):
    (tmp_path / "a.csv").write_text("a;b\n1;2,5\n")
    with pytest.raises(Conflict, match=r"a\.csv separates its fields with ';'"):
        ring.sql("SELECT 3 AS a, 4.5 AS b").write(tmp_path, format="csv", mode="append")


@pytest.mark.parametrize("method", ["write", "save"])
def test_a_column_that_parquet_cannot_hold_is_named(ring, tmp_path, method):
    with pytest.raises(RingError, match="'pause'") as caught:
        getattr(ring.sql("SELECT 1 AS n, INTERVAL 1 DAY AS pause"), method)(tmp_path / "out.parquet")
    assert "ArrowNotImplementedError" not in str(caught.value)
