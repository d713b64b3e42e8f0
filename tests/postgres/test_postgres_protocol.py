"""The messages themselves: their order beside a real PostgreSQL's, the login, limits and fuzzing."""

import random
import socket
import struct

import psycopg
import pytest

from ringmr_node.frontends.sql.postgres.catalog.rewriting import for_duckdb
from ringmr_node.frontends.sql.postgres.data_types import BY_OID
from ringmr_node.frontends.sql.postgres.errors import PostgresError
from ringmr_node.frontends.sql.postgres.parameters import decoded
from ringmr_node.frontends.sql.postgres.protocol.messages import MESSAGE_BYTES_MAX, Decoder, Malformed
from ringmr_node.frontends.sql.postgres.protocol.scram import Exchange, Keys
from ringmr_node.frontends.sql.postgres.statements.commands import Login
from ringmr_node.frontends.sql.postgres.statements.parser import commands_in
from support.postgres import (
    FLUSH,
    SYNC,
    RawClient,
    bind,
    close,
    describe,
    execute,
    message,
    parse,
    query,
    startup,
)

FIVE = "SELECT n FROM (VALUES (1), (2), (3), (4), (5)) AS t(n) ORDER BY n"
MOVES = (
    *("NEXT", "2", "PRIOR", "BACKWARD 5", "RELATIVE 2", "0", "LAST", "NEXT", "BACKWARD 2", "ABSOLUTE -2"),
    *("ABSOLUTE 9", "-1", "FIRST", "ALL", "BACKWARD ALL", "FORWARD 5", "RELATIVE -1", "ABSOLUTE 0"),
)
CONVERSATIONS = {
    "simple": [query(""), query(" ; -- none"), query("SELECT 1 AS a; SELECT 'x;y' AS b /* ; /* ; */ */;")],
    "quotes": [
        query(r"SELECT E'a\n\x41\'\u00e9' AS a, $x$it's $$ ;$x$ AS b, 'c\' AS c, '\x00ff'::bytea AS d")
    ],
    "error in a batch": [query("SELECT 1 AS a; SELECT * FROM nowhere; SELECT 2 AS b"), query("SELECT 'open")],
    "describe first": [
        *(
            parse(f"SELECT n + $3 AS m FROM ({FIVE}) AS t WHERE n > $1 AND $2 = 'x' ORDER BY 1", "s"),
            describe("S", "s"),
        ),
        *(bind(b"3", b"x", b"1", name="s", results=[1]), describe("P"), execute(), close("S", "s"), SYNC),
    ],
    "row limits": [
        *(parse(FIVE), bind(portal="a"), bind(portal="b", results=[1]), execute("a", 2), execute("b", 5)),
        *(execute("a", 2), execute("b", 1), execute("a", 2), execute("a"), SYNC, execute("a"), SYNC),
    ],
    "portal in a transaction": [
        *(query("BEGIN"), parse(FIVE), bind(portal="p"), execute("p", 2), SYNC, execute("p", 1), SYNC),
        *(query("FETCH 1 FROM p"), query("COMMIT"), execute("p"), SYNC),
    ],
    "recovery": [
        *(parse("SELECT 1 AS a"), bind(), execute(), bind(name="none"), execute(), parse(FIVE), FLUSH, SYNC),
        *(
            parse(FIVE, "s"),
            parse(FIVE, "s"),
            SYNC,
            bind(b"1", name="s"),
            SYNC,
            parse("SELECT 1; SELECT 2"),
            SYNC,
        ),
        *(
            describe("S", "none"),
            SYNC,
            describe("P", "none"),
            SYNC,
            close("P", "none"),
            close("S", "none"),
            SYNC,
        ),
    ],
    "bad parameters": [
        *(parse("SELECT $1 AS a", "s", [23]), bind(b"x", name="s"), SYNC, bind(b"9" * 12, name="s"), SYNC),
        *(bind(b"\xff", name="s"), SYNC, bind(b"1", name="s", formats=[0, 0]), SYNC, query("SELECT $1")),
        *(bind(None, name="s"), describe("P"), execute(), SYNC),
    ],
    "no rows": [
        parse(""),
        bind(),
        describe("P"),
        execute(),
        parse("BEGIN"),
        describe("S"),
        bind(),
        execute(),
        SYNC,
    ],
    "failed transaction": [
        *map(
            query,
            ["BEGIN", "BEGIN", "SAVEPOINT a", "SELECT nothing", "SELECT 1", "ROLLBACK TO b", "ROLLBACK TO a"],
        ),
        *map(
            query,
            ["RELEASE a", "SELECT nothing", "COMMIT", "COMMIT", "SAVEPOINT a", "START TRANSACTION READ ONLY"],
        ),
        *map(
            query, ["ABORT AND CHAIN", "SHOW transaction_read_only", "CREATE TABLE never AS SELECT 1", "END"]
        ),
    ],
    "settings": [
        *map(
            query, ["SET application_name = 'a b'", "BEGIN", "SET application_name TO c", "ROLLBACK", "BEGIN"]
        ),
        *map(
            query, ["SET LOCAL my.own = 1", "SHOW my.own", "COMMIT", "SHOW application_name", "SHOW nothing"]
        ),
        *map(query, ["SET nothing = 1", "SET TIME ZONE 'UTC'", "SHOW TIME ZONE", "SET server_version = 1"]),
        *map(
            query,
            ["RESET ALL", "SHOW TRANSACTION ISOLATION LEVEL", "DEALLOCATE none", "UNLISTEN *", "DISCARD ALL"],
        ),
    ],
    "cursor": [
        query(f"DECLARE c SCROLL CURSOR WITH HOLD FOR {FIVE}"),
        *(query(f"FETCH {move} FROM c") for move in MOVES),
        *map(query, ["MOVE 3 IN c", "FETCH c", "CLOSE c", "FETCH c", "CLOSE ALL"]),
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CONVERSATIONS)
def test_replies_are_those_of_postgresql(login, oracle_login, name):
    with RawClient.logged_in(login) as ours, RawClient.logged_in(oracle_login) as theirs:
        assert ours.ask(*CONVERSATIONS[name]) == theirs.ask(*CONVERSATIONS[name])


def _stranger(login):
    return RawClient(socket.create_connection((login["host"], login["port"])))


def test_a_wrong_password_is_refused(login):
    with pytest.raises(psycopg.OperationalError, match="the password is the ring's token"):
        psycopg.connect(**login | {"password": login["password"][:-1]})


@pytest.mark.parametrize(
    ("sent", "state"),
    [
        (startup(user="a") + query("CREATE TABLE intruder AS SELECT 1"), "08P01"),
        (startup(user="a") + message("p", "PLAIN", bytes(4)), "08P01"),
        (startup(user="a") + b"p" + (10_001).to_bytes(4), "54000"),
        ((1 << 20).to_bytes(4) + bytes(4), "54000"),
        (startup(2 << 16, user="a"), "0A000"),
        (message("", struct.pack("!i", 3 << 16), b"user\0a"), "08P01"),
    ],
    ids=["query", "mechanism", "long password", "long start", "old protocol", "unended"],
)
def test_a_stranger_gets_one_error(ring, login, sent, state):
    with _stranger(login) as client:
        client.socket.sendall(sent)
        assert [reply for reply in client.until("Z") if reply[0] != "R"] == [("E", state)]
    assert not any("intruder" in job.name for job in ring.jobs())


def test_a_newer_client_is_told_which_protocol_to_speak(login):
    with _stranger(login) as client:
        client.socket.sendall(startup(3 << 16 | 2, user="a", **{"_pq_.more": "1"}))
        assert client.receive() == ("v", struct.pack("!ii", 3 << 16, 1) + b"_pq_.more\0")
        assert client.receive() == ("R", b"\0\0\0\x0aSCRAM-SHA-256\0\0")


def test_a_message_that_is_too_long_is_refused_by_its_header(login):
    with RawClient.logged_in(login) as client:
        assert client.ask(b"Q" + (MESSAGE_BYTES_MAX + 1).to_bytes(4)) == [("E", "54000")]


def test_a_login_is_bound_to_the_certificate():
    keys = Keys.of("token", b"salt")
    with pytest.raises(PostgresError, match="disagree about channel binding"):
        Exchange(keys, b"n", b"ours").challenge("SCRAM-SHA-256", b"y,,n=,r=a")
    exchange = Exchange(keys, b"n", b"ours")
    nonce = exchange.challenge("SCRAM-SHA-256-PLUS", b"p=tls-server-end-point,,n=,r=a").split(b",")[0]
    with pytest.raises(PostgresError, match="another certificate"):
        exchange.outcome(b"c=cD10bHMtc2VydmVyLWVuZC1wb2ludCwsdGhlaXJz,%b,p=AAAA" % nonce)


MESSAGES = [each for conversation in CONVERSATIONS.values() for each in conversation]


def _damaged(draw, data):
    data = bytearray(data)
    for _ in range(draw.randint(1, 3)):
        at = draw.randint(0, len(data))
        data[at : at + draw.choice([0, 1, 1, 4])] = draw.choice([b"", b"\0", b"\xff" * 4, draw.randbytes(1)])
    return bytes(data)


def _decoded(chunks, phase):
    decoder, found = Decoder(), []
    try:
        for chunk in chunks:
            decoder.feed(chunk)
            for each in iter(getattr(decoder, phase), None):
                found.append(each.error.message if isinstance(each, Malformed) else each)
    except PostgresError as error:
        found.append(error.message)
    return found


def test_any_bytes_decode_alike_however_they_are_cut():
    draw = random.Random(1)
    for _ in range(3000):
        phase, given = draw.choice(
            [("message", MESSAGES), ("opening", [startup(user="a", options="-c a=b")])]
        )
        data = _damaged(draw, b"".join(draw.choices(given, k=3)))
        cut = draw.randint(0, len(data))
        assert _decoded([data], phase) == _decoded([data[:cut], data[cut:]], phase)


WORDS = """
    select from where with as ( ) ( ) [ ] , , ; . :: * - = $1 $0 $$ ' " 'a' '{1,"b"}' E'\\xff' /* */ -- 1
    9e9 x set show begin copy to stdout csv header null delimiter force_quote declare cursor for fetch all
    absolute local transaction time zone public pg_catalog information_schema pg_class regclass cast
    operator collate like any set_config current_user version bytea jsonb substring string_to_array rollback
    ringmr
""".split()  # noqa: SIM905


def test_any_text_parses_or_is_refused():
    draw, parsed = random.Random(2), 0
    for _ in range(6000):
        text = " ".join(draw.choices(WORDS, k=draw.randint(1, 8)))
        try:
            parsed += bool(commands_in(text, Login("ringmr", "ringmr", 1)))
            for_duckdb(text)
        except PostgresError:
            pass
    assert 1000 < parsed < 6000


def test_any_parameter_decodes_or_is_refused():
    draw, refused = random.Random(3), 0
    array = struct.pack("!7i", 1, 0, 23, 1, 1, 4, 7)
    for kind in draw.choices(list(BY_OID.values()), k=6000):
        is_binary = draw.random() < 0.5
        sound = draw.choice([array, draw.randbytes(max(kind.size, 8))]) if is_binary else kind.sample.encode()
        try:
            decoded(draw.choice([sound, _damaged(draw, sound)]), kind.oid, is_binary)
        except PostgresError:
            refused += 1
    assert 1000 < refused < 5000


@pytest.mark.slow
def test_a_session_outlives_damaged_messages(login):
    draw = random.Random(4)
    with RawClient.logged_in(login) as client:
        for _ in range(250):
            picked = [each for each in draw.choices(MESSAGES, k=4) if b"CREATE" not in each and each != SYNC]
            sent = [
                message(chr(each[0]), _damaged(draw, each[5:])) if draw.random() < 0.7 else each
                for each in picked
            ]
            client.socket.sendall(b"".join([*sent, SYNC, query("ROLLBACK; SHOW DateStyle")]))
            while (reply := client.receive()) != ("D", b"\0\1\0\0\0\x08ISO, MDY"):
                assert reply not in (None, ("E", "XX000")), sent
            assert client.until("Z")[-1] == ("Z", b"I")
