"""What a session promises: writes, cancelling, errors, streaming and TLS."""

import secrets
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import date
from decimal import Decimal

import psutil
import psycopg
import pytest
from psycopg import errors

from ringmr.launch.processes import NodeProcess
from ringmr.trust.tls import authority
from support.interfaces import eventually
from support.postgres import ENDLESS, RawClient, connect, message, query


def test_every_node_answers_on_its_one_port(ring, shop):
    for node in range(len(ring.urls)):
        with connect(ring, node) as db:
            cursor = db.execute("SELECT city, price, sold FROM public.shop_sales WHERE id = %s", [2])
            assert cursor.fetchall() == [("Lima", Decimal("10.25"), date(2024, 2, 29))]
            assert (cursor.description[1].precision, cursor.description[1].scale) == (9, 2)


def test_a_rollback_says_which_writes_stay(ring, login, name):
    with psycopg.connect(**login) as db:
        assert db.execute(f'CREATE TABLE "{name}" AS SELECT 1 AS a').rowcount == 1
        db.commit()
        db.execute("SELECT 1")
        db.rollback()
        assert (
            db.execute(f'INSERT INTO public."{name}" VALUES (%s), (%s)', [2, 3]).statusmessage == "INSERT 0 2"
        )
        with pytest.raises(
            errors.FeatureNotSupported, match=f"not undone: what was written to '{name}' stays"
        ):
            db.rollback()
        assert db.info.transaction_status.name == "IDLE"
    assert ring.sql(f'SELECT sum(a) FROM "{name}"').fetchall() == [(6,)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "steps",
    [
        ["BEGIN", "WRITE", "SELECT nothing", "COMMIT"],
        ["BEGIN", "SAVEPOINT a", "WRITE", "ROLLBACK TO a"],
        ["WRITE; SELECT nothing"],
        ["WRITE; ROLLBACK"],
    ],
)
def test_nothing_else_pretends_to_undo_a_write(db, name, steps):
    *before, last = (each.replace("WRITE", f'CREATE TABLE "{name}" AS SELECT 1') for each in steps)
    for step in before:
        db.pgconn.exec_(step.encode())
    with pytest.raises(psycopg.Error, match=f"'{name}' stays"):
        db.execute(last)
    db.close()


@pytest.mark.slow
def test_errors_have_their_states(db, shop):
    expected = {
        "SELEC 1": "42601",
        "FROM nowhere": "42P01",
        "SELECT nothing FROM shop_sales": "42703",
        "SELECT nothing(1)": "42883",
        "SELECT id, count(*) FROM shop_sales": "42803",
        "SELECT city::INT FROM shop_sales": "22P02",
        "SELECT 'soon'::DATE": "22007",
        "SELECT 2147483647 + id FROM shop_sales": "22003",
        "SELECT id // 0 FROM shop_sales": "22012",
        "CREATE TABLE shop_sales AS SELECT 1": "42P07",
        "UPDATE shop_sales SET id = 1": "0A000",
        "COPY shop_sales FROM STDIN": "0A000",
        "COPY shop_sales TO 'file'": "0A000",
        "SET TIME ZONE 'Europe/Oslo'": "0A000",
        "FROM read_text('pyproject.toml')": "42501",
        "SELECT * FROM pg_class, read_text('pyproject.toml')": "42501",
        "SELECT * FROM pg_class JOIN shop_sales ON true": "42P01",
        "SELECT 'nowhere'::regclass": "42P01",
        "SELECT current_setting('nothing')": "42704",
        "WITH shop_sales AS (SELECT 1) FROM public.shop_sales": "0A000",
        f"SELECT '{'x' * (5 << 20)}'": "54000",
    }
    found = {sql: db.pgconn.exec_(sql.encode()).error_field(ord("C")) for sql in expected}
    assert {sql[:60]: (state or b"").decode() for sql, state in found.items()} == {
        sql[:60]: state for sql, state in expected.items()
    }


@pytest.mark.slow
def test_parameters_stay_values_and_find_their_types(db, shop):
    hostile = "'); DROP TABLE x; -- $1 \\"
    assert db.execute("SELECT %s, %s::TEXT[]", [hostile, [hostile]]).fetchall() == [(hostile, [hostile])]
    assert db.execute("SELECT %s + 1, %s", ["1", "1"]).fetchall() == [(2, "1")]
    sql = "SELECT id FROM shop_sales WHERE city = ANY(%s) AND id = ANY(%s) AND sold > %s LIMIT %s"
    for prepare in (False, True, True):
        assert db.execute(sql, [["Lima", "a,b"], [1, 2], "2024-01-01", 5], prepare=prepare).fetchall() == [
            (2,)
        ]
    assert db.execute("SELECT %s::FLOAT, %s::NUMERIC", [0.1, Decimal("1.23456")]).fetchone() == (
        0.1,
        Decimal("1.23456"),
    )


@pytest.mark.slow
def test_only_what_is_cast_to_an_array_is_read_as_one(db):
    sql = "SELECT '{}'::JSON, [1], '{1.5,NULL}'::double precision[], '[2]'::INT[], 'b' = ANY('{a,b}')"
    assert db.execute(sql).fetchall() == [({}, [1], [1.5, None], [2], True)]


@pytest.mark.slow
def test_a_statement_whose_columns_have_changed_is_refused(ring, db, name):
    ring.sql(f'CREATE TABLE "{name}" AS SELECT 1 AS a')
    db.pgconn.prepare(b"s", f'FROM "{name}"'.encode())
    assert db.pgconn.describe_prepared(b"s").ftype(0) == 23
    ring.sql(f'CREATE OR REPLACE TABLE "{name}" AS SELECT 1.5::FLOAT AS a')
    assert b"must not change result type" in db.pgconn.exec_prepared(b"s", []).error_message


def _job(ring, name):
    return eventually(lambda: next((job for job in ring.jobs() if name in job.name), None))


@pytest.mark.slow
def test_only_the_right_key_cancels_and_the_job_ends(ring, login, db, name):
    with ThreadPoolExecutor() as threads:
        running = threads.submit(db.execute, f'{ENDLESS} AS "{name}"')
        _job(ring, name)
        with RawClient(socket.create_connection((login["host"], login["port"]))) as guess:
            guess.socket.sendall(message("", struct.pack("!iii", 80877102, db.info.backend_pid, 0)))
            assert guess.receive() is None
        assert _job(ring, name).state == "running"
        db.cancel()
        with pytest.raises(errors.QueryCanceled, match="user request"):
            running.result()
    assert _job(ring, name).state == "cancelled"
    assert db.execute("SELECT 1").fetchall() == [(1,)]


@pytest.mark.slow
def test_a_query_whose_client_has_gone_is_cancelled(ring, login, name):
    with RawClient.logged_in(login) as client:
        client.socket.sendall(query(f'CREATE TABLE "{name}" AS {ENDLESS}'))
        _job(ring, name)
    eventually(lambda: _job(ring, name).state == "cancelled")


@pytest.mark.slow
def test_a_statement_timeout_is_obeyed(ring, name):
    db = connect(ring, options="-c statement_timeout=500ms")
    with db, pytest.raises(errors.QueryCanceled, match="statement timeout"):
        db.execute(f'{ENDLESS} AS "{name}"')
    assert _job(ring, name).state == "cancelled"


@pytest.mark.slow
def test_a_large_result_waits_for_a_slow_client_in_little_memory(ring, login):
    rows = 150_000
    (node,) = (psutil.Process(each.pid) for each in ring.nodes if each.port == login["port"])
    with RawClient.logged_in(login) as client:
        client.ask(query("SELECT 1"))
        before = peak = node.memory_info().rss
        client.socket.sendall(query(f"SELECT range, repeat('x', 1000) FROM range({rows})"))
        assert client.receive()[0] == "T"
        for row in range(rows):
            assert client.receive()[1][6:-1004] == b"%d" % row
            peak = max(peak, node.memory_info().rss) if row % 2000 == 0 else peak
        assert client.receive() == ("C", b"SELECT %d\0" % rows)
    assert peak - before < 60 << 20  # The rows are 150 MB.


@pytest.mark.slow
def test_a_cursor_reads_across_blocks(login):
    with psycopg.connect(**login) as db, db.cursor("c", binary=True, scrollable=True) as cursor:
        cursor.execute("SELECT range, repeat(range::TEXT, 200) FROM range(%s)", [60_000])
        for place in (59_998, 0, 31_000, 17_000):
            cursor.scroll(place, "absolute")
            assert cursor.fetchmany(2) == [(each, str(each) * 200) for each in (place, place + 1)]
        assert [row[0] for row in cursor.fetchmany(20_000)] == list(range(17_002, 37_002))


@pytest.mark.slow
def test_a_node_with_tls_takes_nothing_else(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        token, port = secrets.token_hex(16), free.getsockname()[1]
    login = {"host": "127.0.0.1", "port": port, "user": "ringmr", "password": token}
    options = ["--workers", "1", "--advertise", f"https://127.0.0.1:{port}"]
    node = NodeProcess(tmp_path / "data", token, options, port, temporary=True)
    (ours := tmp_path / "ours.pem").write_text(authority(token, ["127.0.0.1", "localhost"]))
    (other := tmp_path / "other.pem").write_text(authority(token[::-1], ["127.0.0.1"]))
    with ExitStack() as stack:
        stack.callback(node.kill)
        eventually(lambda: "serves ring" in node.log.read_text())
        with pytest.raises(psycopg.OperationalError, match="speaks only TLS"):
            psycopg.connect(**login, sslmode="disable")
        with pytest.raises(psycopg.OperationalError, match="certificate verify failed"):
            psycopg.connect(**login, sslmode="verify-full", sslrootcert=other)
        checked = {"sslmode": "verify-full", "sslrootcert": ours, "channel_binding": "require"}
        psycopg.connect(**login | {"host": "localhost", "hostaddr": "127.0.0.1"}, **checked).close()
        threads = stack.enter_context(ThreadPoolExecutor())
        db = stack.enter_context(psycopg.connect(**login, **checked, autocommit=True))
        for way, cancel in {"in_clear_text": db.cancel, "over_tls": db.cancel_safe}.items():
            running = threads.submit(db.execute, f"{ENDLESS} AS {way}")
            eventually(lambda way=way: way in node.log.read_text())
            cancel()
            assert isinstance(running.exception(), errors.QueryCanceled)
    assert "Traceback" not in node.log.read_text()
