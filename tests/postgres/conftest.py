import psycopg
import pytest

import ringmr
from benchmarks.postgres_server import login_for, postgres_server, programs


@pytest.fixture(scope="session")
def oracle_login():
    if not programs():
        pytest.skip("PostgreSQL's server is not installed")
    with postgres_server() as login:
        yield login


@pytest.fixture
def oracle(oracle_login):
    with psycopg.connect(**oracle_login, autocommit=True) as connection:
        yield connection


@pytest.fixture
def login(ring):
    return login_for(ring)


@pytest.fixture
def db(login):
    with psycopg.connect(**login, autocommit=True) as connection:
        yield connection


@pytest.fixture(scope="session")
def browsed_ring():
    """For tests that list every table, and would otherwise read whatever the others have left."""
    with ringmr.local(nodes=1, workers=2) as own:
        yield own


@pytest.fixture(scope="module")
def shop(ring, tmp_path_factory):
    """A dataset with types, one of JSON, and a bucket."""
    ring.sql(
        """CREATE OR REPLACE TABLE shop_sales AS
        SELECT id::INTEGER AS id, city, price::DECIMAL(9, 2) AS price, sold::DATE AS sold,
            (sold || ' 10:30:00.5')::TIMESTAMP AS seen, id > 1 AS paid, id / 4 AS share,
            [id, 7]::BIGINT[] AS marks
        FROM (VALUES (1, 'Oslo', 3.5, '2024-01-01'), (2, 'Lima', 10.25, '2024-02-29'), (3, NULL, NULL, NULL))
            AS given(id, city, price, sold)"""
    )
    events = tmp_path_factory.mktemp("shop") / "events.jsonl"
    events.write_text('{"what": "click", "where": {"x": 1}}\n{"what": "scroll", "far": 2.5}\n')
    ring.put("shop_events", events, overwrite=True)
    ring.bucket("shop_people").put("ada", {"age": 36})
