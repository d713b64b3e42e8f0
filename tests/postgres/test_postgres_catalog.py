"""The catalog beside a real PostgreSQL's with the same table, by queries such as BI tools begin with."""

import pytest

from ringmr_node.frontends.sql.postgres.definitions.names import table_columns

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shop")]

_ON_THE_PATH = """
    SELECT CASE WHEN trim(parts[i]) = '"$user"' THEN user ELSE trim(parts[i]) END
    FROM string_to_array(current_setting('search_path'), ',') parts,
        generate_series(1, array_upper(string_to_array(current_setting('search_path'), ','), 1)) AS i"""
QUERIES = [
    "SELECT current_schema(), session_user, current_schemas(true), pg_is_in_recovery()",
    "SELECT current_setting('server_version_num')::int / 10000 AS major, current_setting('no.such', true)",
    "SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'",
    "SELECT * FROM pg_catalog.pg_enum WHERE 1 <> 1 LIMIT 1",
    "SELECT name, setting FROM pg_settings WHERE name = 'standard_conforming_strings'",
    "SELECT 'public.shop_sales'::regclass::text AS a, 23::regtype::text AS b, to_regclass('no') AS c",
    r"SELECT tablename, schemaname FROM pg_tables WHERE tablename LIKE 'shop\_s%' AND schemaname !~ '^pg_'",
    f"""SELECT quote_ident(column_name), data_type, udt_name, ordinal_position, is_nullable,
        numeric_precision, numeric_precision_radix, numeric_scale, datetime_precision, column_default
    FROM information_schema.columns
    WHERE table_name = (parse_ident('public."shop_sales"'))[2] AND table_schema IN ({_ON_THE_PATH})
    ORDER BY ordinal_position""",
    """SELECT table_schema, table_type, has_table_privilege(current_user, table_name, 'select') AS select
    FROM information_schema.tables WHERE table_name = ANY('{shop_sales,other}')""",
    """SELECT FORMAT('%s %I.%I %L', "c"."ordinal_position" - 1, "c"."table_schema", 'A b', "c"."udt_name"),
        COL_DESCRIPTION(CAST(CAST("c"."table_name" AS REGCLASS) AS OID), "c"."ordinal_position"),
        "keys"."column_name" IS NOT NULL AS "is key?"
    FROM "information_schema"."columns" AS "c"
    LEFT JOIN "information_schema"."key_column_usage" AS "keys" USING ("table_name", "column_name")
    WHERE "c"."table_name" = 'shop_sales' ORDER BY 1""",
    """SELECT a.attname, a.attnum, a.atttypid, a.attlen, a.atttypmod, format_type(a.atttypid, a.atttypmod),
        a.attnotnull, c.relkind, d.description, pg_get_partkeydef(c.oid), pg_get_expr(c.relpartbound, c.oid)
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid
    LEFT OUTER JOIN pg_description d ON d.objoid = c.oid AND d.classoid = 'pg_class'::regclass
    WHERE c.relnamespace = 2200 AND c.relname = 'shop_sales' AND a.attnum > 0 ORDER BY a.attnum""",
    """SELECT oid, typname, typlen, typelem, typarray, typcategory, typreceive::text, format_type(oid, NULL),
        typinput = 'pg_catalog.array_in'::regproc AS is_array
    FROM pg_type WHERE oid IN (16, 17, 20, 25, 114, 701, 1007, 1082, 1184, 1186, 1700, 2950) ORDER BY oid""",
    "SELECT typname FROM pg_type WHERE typreceive != 0 AND typlen <> 0 AND oid = 16",
    "SELECT pg_size_pretty(10239::int8), pg_size_pretty(10240::int8), pg_size_pretty(123456789::int8)",
]


@pytest.fixture(scope="module")
def ring(browsed_ring):
    return browsed_ring


@pytest.mark.parametrize("sql", QUERIES, ids=range(len(QUERIES)))
def test_the_catalog_answers_as_postgresql_does(db, oracle, sql):
    oracle.execute(
        """CREATE TABLE IF NOT EXISTS shop_sales (id int, city text, price numeric(9, 2), sold date,
        seen timestamp, paid bool, share float8, marks bigint[])"""
    )
    found, expected = db.execute(sql), oracle.execute(sql)
    assert [each.name for each in found.description] == [each.name for each in expected.description]
    assert found.fetchall() == expected.fetchall()


def test_every_table_has_the_columns_of_postgresql(db, oracle):
    for table in table_columns():
        found, expected = (
            each.execute(f"SELECT * FROM {table} LIMIT 1").description for each in (db, oracle)
        )
        assert [each.name for each in found] == [each.name for each in expected], table


def test_a_query_about_one_table_reads_no_other(ring, db, name):
    ring.bucket(name).put("a", {"first": 1})
    db.execute("SELECT attname FROM pg_attribute WHERE attrelid = 'shop_sales'::regclass")
    db.execute("SELECT column_name FROM information_schema.columns WHERE table_name = %s", ["shop_sales"])
    db.execute(
        "SELECT attname FROM pg_class JOIN pg_attribute ON attrelid = oid WHERE relname = 'shop_sales'"
    )
    assert not any(name in job.name for job in ring.jobs())
    sql = "SELECT column_name FROM information_schema.columns WHERE table_name = %s ORDER BY ordinal_position"
    assert db.execute(sql, [name]).fetchall() == [("key",), ("first",)]
    ring.bucket(name).put("b", {"second": 2})
    assert {*db.execute(sql, [name])} == {("key",), ("first",), ("second",)}


def test_a_query_about_a_column_reads_every_table(db):
    sql = "SELECT table_name FROM information_schema.columns WHERE column_name IN ('far', 'age')"
    assert {("shop_events",), ("shop_people",)} <= {*db.execute(sql)}
