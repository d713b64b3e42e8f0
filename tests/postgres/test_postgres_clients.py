"""Real clients, unchanged."""

import shutil
import subprocess
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import asyncpg
import pandas
import psycopg2
import pytest
import sqlalchemy

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shop")]

JDBC = Path("/usr/share/java/postgresql.jar")
TABLES = ["shop_events", "shop_people", "shop_sales"]
COLUMNS = ["id", "city", "price", "sold", "seen", "paid", "share", "marks"]
LIMA = (
    2,
    "Lima",
    Decimal("10.25"),
    date(2024, 2, 29),
    datetime(2024, 2, 29, 10, 30, 0, 500_000),
    True,
    0.5,
    [2, 7],
)
VALUES = [
    *(-(2**40), 0.1, Decimal("-12345.678901"), "it's \\ é", b"\0\xffab", True, None, [1, None], ["a,b", '"']),
    *(date(2024, 2, 29), datetime(2024, 1, 2, 3, 4, 5, 6, UTC), timedelta(-1, 7, 8)),
]


@pytest.fixture(scope="module")
def ring(browsed_ring):
    return browsed_ring


def test_psql(login, tmp_path):
    if not shutil.which("psql"):
        pytest.skip("psql is not installed")

    def psql(*commands):
        target = " ".join(f"{name}={value}" for name, value in login.items())
        arguments = ["psql", "-XAt", "-v", "ON_ERROR_STOP=1", target, *(f"-c{each}" for each in commands)]
        done = subprocess.run(arguments, capture_output=True, text=True, cwd=tmp_path)
        assert (done.returncode, done.stderr) == (0, "")
        return [line.split("|") for line in done.stdout.splitlines()]

    assert psql(r"\dt shop_*") == [["public", name, "table", "ringmr"] for name in TABLES]
    types = ["integer", "text", "numeric(9,2)", "date", "timestamp without time zone", "boolean"]
    described = [list(each) for each in zip(COLUMNS, [*types, "double precision", "bigint[]"], strict=True)]
    assert [row[:2] for row in psql(r"\d shop_sales", r"\d+ public.shop_sales")] == described * 2
    assert [row[:2] for row in psql(r"\d shop_people")] == [["key", "text"], ["age", "bigint"]]
    assert [row[0] for row in psql(r"\l", r"\dn", r"\du")] == ["ringmr", "public", "ringmr"]
    assert set(TABLES) <= {row[1] for row in psql(r"\d+", r"\df", r"\dx", r"\dT")}
    psql(r"\copy (SELECT id, city FROM shop_sales ORDER BY id) TO 'out.csv' CSV HEADER")
    assert (tmp_path / "out.csv").read_text() == "id,city\n1,Oslo\n2,Lima\n3,\n"
    assert psql(r"\set FETCH_COUNT 2", "SELECT * FROM range(5)") == [[str(each)] for each in range(5)]


def test_jdbc(login):
    if not (shutil.which("javac") and JDBC.exists()):
        pytest.skip("Java or its PostgreSQL driver is not installed")
    url = "jdbc:postgresql://{host}:{port}/{dbname}".format(**login)
    quick = "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Duser.timezone=Asia/Kolkata"
    command = ["java", *quick, "-cp", JDBC, Path(__file__).with_name("Browse.java"), url, login["password"]]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    row = "2|10.25|2024-02-29|2024-02-29 10:30:00.5|true|0.5"
    assert dict(line.split(": ") for line in done.stdout.splitlines()) == {
        "session": "public2true",
        "catalogs": "ringmr",
        "schemas": "information_schema|pg_catalog|public",
        "tables": "|".join(TABLES),
        "columns": "id|int4|4|city|text|12|price|numeric|2|sold|date|91|seen|timestamp|93|paid|bool|-7|"
        "share|float8|8|marks|_int8|2003",
        "price": "9|2",
        "bucket": "key|age",
        "limits": "63true",
        "parameters": "date",
        "run 1": row,
        "run 7": row,
        "paged": "499500 57014",
    }


@pytest.mark.parametrize("options", ["", "UseDeclareFetch=1;Fetch=2;UseServerSidePrepare=0"])
def test_odbc(login, options):
    pyodbc = pytest.importorskip("pyodbc", exc_type=ImportError)
    if "PostgreSQL Unicode" not in pyodbc.drivers():
        pytest.skip("PostgreSQL's ODBC driver is not installed")
    target = (
        "Driver=PostgreSQL Unicode;Server={host};Port={port};Database={dbname};Uid={user};Pwd={password};"
    )
    db = pyodbc.connect(target.format(**login) + "BoolsAsChar=0;" + options)
    cursor = db.cursor()
    assert [row.table_name for row in cursor.tables("shop%", tableType="TABLE")] == TABLES
    columns = cursor.columns("shop_sales").fetchall()
    assert [row.column_name for row in columns] == COLUMNS
    assert columns[2][5:9:3] == ("numeric", 2)
    for call in (
        cursor.primaryKeys,
        cursor.foreignKeys,
        cursor.statistics,
        cursor.procedures,
        cursor.procedureColumns,
    ):
        assert call("shop_sales").fetchall() == []
    cursor.rowIdColumns("shop_sales").fetchall()
    assert cursor.getTypeInfo().fetchall()
    sql = "SELECT * FROM shop_sales WHERE " + " AND ".join(f"{column} = ?" for column in COLUMNS[:6])
    assert [row[:7] for row in cursor.execute(sql, LIMA[:6])] == [LIMA[:7]]
    assert [row[0] for row in cursor.execute("SELECT * FROM range(5) WHERE ? IS NULL", [None])] == [
        0,
        1,
        2,
        3,
        4,
    ]
    with pytest.raises(pyodbc.ProgrammingError, match="42P01"):
        cursor.execute("SELECT * FROM nowhere")
    assert cursor.execute("SELECT count(*) FROM shop_sales").fetchval() == 3
    db.close()


@pytest.mark.parametrize("style", ["%t", "%b"])
def test_psycopg(db, style):
    values = [*VALUES[:8], *VALUES[9:], UUID(int=7)]
    assert db.execute(
        "SELECT " + ", ".join([style] * len(values)), values, binary=style == "%b"
    ).fetchone() == tuple(values)
    with db.pipeline():
        cursors = [db.execute(f"SELECT * FROM shop_sales WHERE id = {style}", [id]) for id in (2, 9)]
    assert [each.fetchall() for each in cursors] == [[LIMA], []]


def test_psycopg2(login):
    db = psycopg2.connect(**login)
    with db, db.cursor() as cursor, db.cursor("named") as named:
        cursor.execute("SELECT " + ", ".join(["%s"] * len(VALUES)), VALUES)
        found = list(cursor.fetchone())
        assert [found[0], float(found[1]), *found[2:4], bytes(found[4]), *found[5:]] == VALUES
        named.execute("SELECT * FROM shop_sales WHERE id IN %s AND NOT id = ANY(%s)", [(2, 9), []])
        assert list(named) == [LIMA]
    db.close()


async def test_asyncpg(login, name):
    arguments = {key.replace("dbname", "database"): value for key, value in login.items()}
    async with asyncpg.create_pool(**arguments, min_size=1, max_size=1) as pool:
        sql = """SELECT * FROM shop_sales WHERE id + $1 = 3 AND city LIKE $2 AND price BETWEEN $3 AND $4
            AND sold IN ($5) AND seen - $6 < $7 AND id = ANY($8) AND share * $9 > 0.7 LIMIT $10"""
        given = 1, "L%", Decimal("10.249"), 11, LIMA[3], timedelta(1), LIMA[4], [2, 9], 1.5, 5
        assert list(map(tuple, await pool.fetch(sql, *given))) == [LIMA]
        assert tuple(
            await pool.fetchrow(
                "SELECT $1::int, $2, $3::numeric, $4::uuid", 1, "a", Decimal("0.12345"), UUID(int=1)
            )
        ) == (1, "a", Decimal("0.12345"), UUID(int=1))
        assert await pool.fetchval("SELECT what FROM shop_events WHERE far > $1", 2.25) == "scroll"
        assert await pool.fetchval("SELECT key FROM shop_people WHERE age = $1", 36) == "ada"
        assert await pool.fetchval("SELECT $1::int + $2 + count(*) FROM generate_series(1, $3)", 1, 2, 3) == 6
        pivoted = await pool.fetchrow(
            "PIVOT (SELECT city, id FROM shop_sales WHERE id < 3) ON city USING max(id)"
        )
        assert dict(pivoted) == {"Lima": 2, "Oslo": 1}
        await pool.execute(f'CREATE TABLE "{name}" AS SELECT 1 AS a, current_date AS b')
        await pool.executemany(f'INSERT INTO "{name}" VALUES ($1, $2)', [(2, LIMA[3]), (3, None)])
        async with pool.acquire() as db, db.transaction():
            assert [row["a"] async for row in db.cursor(f'FROM "{name}" ORDER BY a', prefetch=2)] == [1, 2, 3]


async def test_clients_read_no_table_that_they_do_not_ask_about(ring, login, name):
    ring.bucket(name).put("a", {"b": 1})
    engine = sqlalchemy.create_engine("postgresql+psycopg://", connect_args=login)
    sqlalchemy.Table("shop_sales", sqlalchemy.MetaData(), autoload_with=engine)
    engine.dispose()
    db = await asyncpg.connect(**{key.replace("dbname", "database"): value for key, value in login.items()})
    assert await db.fetchval("SELECT [1]") == [1]  # It looks up the array's type.
    await db.close()
    assert not any(name in job.name for job in ring.jobs())


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_sqlalchemy_and_pandas(login, driver):
    engine = sqlalchemy.create_engine(f"postgresql+{driver}://", connect_args=login)
    inspector = sqlalchemy.inspect(engine)
    assert inspector.get_schema_names() == ["information_schema", "public"]
    assert set(TABLES) <= set(inspector.get_table_names("public"))
    assert (inspector.has_table("shop_people"), inspector.has_table("nowhere")) == (True, False)
    for call in (
        inspector.get_view_names,
        inspector.get_sequence_names,
        inspector.get_enums,
        inspector.get_domains,
    ):
        assert call() == []
    (metadata := sqlalchemy.MetaData()).reflect(engine, only=TABLES)
    sales = metadata.tables["shop_sales"]
    types = ["INTEGER", "TEXT", "NUMERIC(9, 2)", "DATE", "TIMESTAMP", "BOOLEAN", "DOUBLE PRECISION", "ARRAY"]
    assert [(each.name, str(each.type)) for each in sales.columns] == list(zip(COLUMNS, types, strict=True))
    chosen = sales.select().where(sales.c.city.in_(["Lima"]), sales.c.price > Decimal(4)).limit(5).offset(0)
    with engine.connect() as db:
        assert db.execute(chosen).all() == [LIMA]
    assert pandas.read_sql("SELECT sum(id) AS n FROM shop_sales", engine).n.tolist() == [6]
    assert pandas.read_sql_table("shop_sales", engine, schema="public").id.tolist() == [1, 2, 3]
    assert pandas.read_sql("shop_events", engine)["where"][0] == {"x": 1}
    engine.dispose()
