"""LIMIT with no ORDER BY gives the first rows, and does not depend on later ones."""


def test_sql_limits_read_a_prefix(ring, tmp_path):
    path = tmp_path / "wide.csv"
    path.write_text("n,text\n" + "".join(f"{n},{'x' * 300}\n" for n in range(40_000)))
    ring.put("wide_rows", path)

    def numbers(query):
        return [row["n"] for row in ring.sql(query).to_arrow().to_pylist()]

    assert numbers("SELECT n FROM wide_rows LIMIT 3 OFFSET 30000") == [30_000, 30_001, 30_002]
    assert numbers("SELECT n FROM wide_rows LIMIT 0") == []
    assert numbers("SELECT n FROM wide_rows WHERE n % 9000 = 1 LIMIT 4") == [1, 9001, 18_001, 27_001]
    united = "SELECT n FROM wide_rows WHERE n < 2 UNION ALL SELECT -n FROM wide_rows LIMIT 4"
    assert numbers(united) == [0, 1, 0, -1]
    joined = "SELECT b.n FROM (SELECT n FROM wide_rows LIMIT 3) a JOIN wide_rows b ON b.n = a.n + 39000"
    assert sorted(numbers(joined)) == [39_000, 39_001, 39_002]
    failing = "SELECT CASE WHEN n < 39000 THEN n ELSE error('too far') END AS n FROM wide_rows LIMIT 2"
    assert numbers(failing) == [0, 1]
