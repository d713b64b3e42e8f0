"""What a job appends cannot change the type of a table's column."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ringmr.errors import BadInput, JobFailed


def _append(ring, name, *rows):
    ring.range(len(rows)).map(lambda at: rows[at]).save(name, append=True)


def test_the_columns_of_files(ring, name, tmp_path):
    (tmp_path / "a.csv").write_text("c,x\n9,0.5\n10,1.5\n")
    ring.put(name, tmp_path)
    pq.write_table(pa.table({"c": ["n/a"]}), tmp_path / "b.parquet")
    with pytest.raises(BadInput, match="'c' is string in the files, but int64"):
        ring.put(name, tmp_path / "b.parquet", append=True)
    _append(ring, name, {"c": None, "x": 2, "new": "yes"})
    for misfit in ("n/a", 0.5):
        with pytest.raises(JobFailed, match=r"'c' is \w+ in the rows, but int64"):
            _append(ring, name, {"c": 11}, {"c": misfit})
    with pytest.raises(JobFailed, match="cannot hold it exactly"):
        _append(ring, name, {"x": 2**53 + 1})
    assert ring.sql(f'SELECT max(c), sum(x), count(*) FROM "{name}"').fetchall() == [(10, 4.0, 3)]


def test_the_columns_of_a_query(ring, name):
    ring.sql(f'CREATE TABLE "{name}" AS SELECT 1.5::DECIMAL(4, 1) AS d, 1::INT AS n')
    _append(ring, name, {"d": Decimal("2.5"), "n": 2})
    for misfit in (0.5, Decimal("0.25")):
        with pytest.raises(JobFailed, match="'d' is"):
            _append(ring, name, {"d": misfit})
    ring.sql(f'INSERT INTO "{name}" VALUES (1, 3)')
    assert ring.sql(f'SELECT sum(d), sum(n) FROM "{name}"').fetchall() == [(Decimal(5), 6)]
