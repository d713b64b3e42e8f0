"""Values of a query that Python, pandas or Parquet lack."""

import duckdb
import pytest

from ringmr.errors import BadInput


def test_to_pandas(ring):
    query = "SELECT 1, '24:00:00'::TIME, 'infinity'::DATE, '12:00:00.123456789'::TIME_NS"
    assert list(ring.sql(query).to_pandas().itertuples(index=False)) == duckdb.sql(query).fetchall()


@pytest.mark.parametrize(("value", "named"), [("{}", "struct"), ("INTERVAL 1 MONTH", "interval")])
def test_parquet_refuses_by_name(value, named, ring, tmp_path):
    with pytest.raises(BadInput, match=named):
        ring.sql(f"SELECT {value} AS v").save(tmp_path / "v.parquet")
