"""A client of the PostgreSQL protocol that sends whatever it is told to."""

import os
import socket
import struct

import psycopg

from benchmarks.postgres_server import login_for

# It runs for hours, unless it is cancelled.
ENDLESS = "SELECT sum(hash(range)) FROM range(10000000000000)"


def connect(ring, node=0, **options):
    return psycopg.connect(**login_for(ring, node) | {"autocommit": True} | options)


def message(kind, *parts):
    body = b"".join(part.encode() + b"\0" if isinstance(part, str) else part for part in parts)
    return kind.encode() + struct.pack("!i", len(body) + 4) + body


def startup(version=3 << 16, **options):
    return message("", struct.pack("!i", version), *(each for pair in options.items() for each in pair), "")


def _counted(code, items):
    return struct.pack(f"!h{len(items)}{code}", len(items), *items)


def query(text):
    return message("Q", text)


def parse(text, name="", types=()):
    return message("P", name, text, _counted("i", types))


def bind(*values, portal="", name="", formats=(), results=()):
    given = (
        struct.pack("!i", -1) if each is None else struct.pack("!i", len(each)) + each for each in values
    )
    counts = _counted("h", formats), struct.pack("!h", len(values))
    return message("B", portal, name, *counts, *given, _counted("h", results))


def describe(kind, name=""):
    return message("D", kind.encode(), name)


def close(kind, name=""):
    return message("C", kind.encode(), name)


def execute(portal="", rows=0):
    return message("E", portal, struct.pack("!i", rows))


SYNC, FLUSH = message("S"), message("H")


class RawClient:
    def __init__(self, opened):
        self.socket = opened
        self.socket.settimeout(60)
        self._file = opened.makefile("rb")

    @classmethod
    def logged_in(cls, login):
        with psycopg.connect(**login, sslmode="disable") as connection:
            opened = socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM)
            with open("/dev/null", "wb") as nowhere:  # The driver's farewell must not reach the server.
                os.dup2(nowhere.fileno(), connection.fileno())
        return cls(opened)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._file.close()
        self.socket.close()

    def receive(self):
        """A kind and a body, or None once the server has hung up. An error's body is its SQLSTATE."""
        try:
            if not (head := self._file.read(5)):
                return None
        except ConnectionResetError:
            return None
        kind, body = head[:1].decode(), self._file.read(int.from_bytes(head[1:]) - 4)
        if kind in "EN":
            return kind, next(field[1:].decode() for field in body.split(b"\0") if field.startswith(b"C"))
        return kind, body

    def until(self, last, count=1):
        replies = []
        while count and (reply := self.receive()):
            replies.append(reply)
            count -= reply[0] == last
        return replies

    def ask(self, *messages):
        self.socket.sendall(b"".join(messages))
        return self.until("Z", sum(each[:1] in b"QS" for each in messages))
