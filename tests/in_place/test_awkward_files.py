"""Files and folders that look like others, and URLs that must not be shown."""

import os

import pyarrow as pa
import pyarrow.parquet as pq

from support.http_servers import web_site


def test_a_file_that_is_rewritten_with_its_size_and_time_is_inspected_again(ring, tmp_path):
    file, rows = tmp_path / "a.csv", []
    for header in ("a,b", "b,a"):
        file.write_text(f"{header}\n1,2\n")
        os.utime(file, (0, 0))
        rows += ring.dataset(file, in_place=True).collect()
    assert rows == [{"a": 1, "b": 2}, {"b": 1, "a": 2}]


def test_a_partition_is_replaced_however_its_writer_escaped_it(ring, tmp_path):
    cities = ["New York", "Zürich", "Oslo"]
    pq.write_to_dataset(pa.table({"city": cities, "v": [1, 1, 1]}), tmp_path, partition_cols=["city"])
    rows = ring.range(2).map(lambda at: {"city": cities[at], "v": 2})
    rows.write(tmp_path, partition_by=["city"], mode="replace_partitions")
    found = sorted((row["city"], row["v"]) for row in pq.read_table(tmp_path).to_pylist())
    assert found == [("New York", 2), ("Oslo", 1), ("Zürich", 2)]


def test_the_secrets_of_a_url_in_a_query_are_not_stored(ring, cli):
    with web_site({"a.csv": b"n\n1\n2\n"}) as site:
        url = site.url.replace("//", "//me:hunter2@") + "/a.csv?sig=hunter2"
        assert cli("sql", f"SELECT sum(n) AS total FROM '{url}'").split() == ["total", "3"]
    assert any("a.csv" in job.name for job in ring.jobs())
    assert "hunter2" not in str(ring.jobs())
    for node in ring.nodes:
        assert not any(b"hunter2" in file.read_bytes() for file in node.data.glob("node.*"))
